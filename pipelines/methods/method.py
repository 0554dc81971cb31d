"""What is known of one declared method, and what it is told of the run's progress."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pipelines.core.knobs import Knob

Role = Literal["cut", "guidance", "solver"]
ROLE_NOUNS = {"cut": "cut", "guidance": "guidance rule", "solver": "solver"}


@dataclass(frozen=True, eq=False)
class Method:
    """A cut, a guidance rule or a solver."""

    role: Role
    function: Callable[..., Any]
    knobs: Mapping[str, Knob]  # by the name of the function's parameter
    kinds: tuple[str, ...]  # of the recipes that it serves
    fingerprint: str  # of its source
    after_temperature: bool = False  # for a cut
    evaluations: int = 0  # for a solver: of the velocity in one step, to estimate a run's time
    takes_step: bool = False  # for a solver: whether it has a fifth parameter, for the `Step`

    @property
    def name(self) -> str:
        """What recipes call it: its function's name."""
        return self.function.__name__

    @property
    def file(self) -> Path:
        """The file that declares it."""
        return Path(self.function.__code__.co_filename)

    @property
    def module(self) -> str:
        """The name of the module that declares it. Empty for code that `runpy` or `exec` ran."""
        return (self.function.__module__ or "").removeprefix("<run_path>")

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of Triptych's own, and so no plug-in."""
        return self.module.startswith(f"{__package__}.")

    @property
    def keys(self) -> list[str]:
        """Its knobs' keys."""
        return [knob.key for knob in self.knobs.values()]

    def arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return its knobs' values as keyword arguments, given a recipe's settings by key."""
        return {name: settings.get(knob.key, knob.default) for name, knob in self.knobs.items()}

    def is_off_default(self, settings: Mapping[str, Any]) -> bool:
        """Whether any of its knobs is off the default that it declares."""
        return self.arguments(settings) != self.arguments({})

    def is_used(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run with these settings calls it."""
        if self.role == "cut":
            return self.is_off_default(settings)
        return settings.get(self.role) == self.name

    def is_chosen_or_set(self, settings: Mapping[str, Any]) -> bool:
        """Whether a recipe with these settings names it, or has one of its knobs off default."""
        return self.is_used(settings) or self.is_off_default(settings)

    def __str__(self) -> str:
        return f"{ROLE_NOUNS[self.role]} {self.name}"


@dataclass(frozen=True)
class Step:
    """Where a run stands when a guidance rule or a solver is called."""

    index: int  # of the denoising step, or of the cell that is drawn, from 0
    count: int
    x: Any = None  # the latents; None for image tokens
    state: dict[Any, Any] = field(default_factory=dict)  # the method's own; it lasts for one run
    time: float | None = None  # from 0, noise, to 1, the picture; None for image tokens
    is_edit: bool = False  # whether the run has input images

    @property
    def progress(self) -> float:
        """The share of the steps that are done."""
        return self.index / self.count
