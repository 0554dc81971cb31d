"""A tab's sweep: the one that is running, or the last one's findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from components.live.history import InputPaths
from components.state.task import Task
from pipelines.tools.sweep.measuring import FinishedRun
from pipelines.tools.sweep.plan import Sweep


@dataclass(eq=False)
class SweepRequest(Task):
    """A task that runs a sweep. One from the history has its HTML, and no plan."""

    sweep: Sweep | None = None
    inputs: InputPaths = field(default_factory=dict)
    # The settings that all its cells share. None until the controls that describe it are read.
    shared_settings: Mapping[str, Any] | None = None
    swept_keys: frozenset[str] = frozenset()
    finished: dict[int, FinishedRun] = field(default_factory=dict)  # by number
    files: list[Path] = field(default_factory=list)
    table: str = ""  # HTML of its cells
    findings: str = ""  # HTML of the buttons, the summary and the plot, once all runs have ended

    def belongs_to(self, settings: Mapping[str, Any]) -> None:
        """Record the settings that it is a sweep of."""
        self.shared_settings = self._without_swept(settings)

    def is_earlier_than(self, settings: Mapping[str, Any]) -> bool:
        """Whether its cells were made with other settings than these, the swept ones aside."""
        if not self.table or self.shared_settings is None:
            return False
        return self.shared_settings != self._without_swept(settings)

    def _without_swept(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key not in self.swept_keys}
