"""A visitor's latest runs, sweeps and calibrations.

An entry is a small JSON file. It refers to its results and its inputs where they lie, and leases
them, so removing an entry never takes a file from a page that is using it.
"""

import json
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from components.files import FileLeases, cache_folder, hashed_name
from components.live.results import SavedRun
from pipelines import InputError
from pipelines.core.recipe import RECORD_KEYS
from pipelines.files import writing

MAX_ENTRIES = 24
VIEWS_FILE = "views.json"

InputPaths = Mapping[str, Sequence[Path]]  # by the key of the knob that takes them


@dataclass(frozen=True)
class HistoryEntry:
    """One thing that a visitor made."""

    run: SavedRun  # of a sweep, its cells; of a calibration, its profile
    inputs: InputPaths = field(default_factory=dict)
    type: Literal["run", "sweep", "calibration"] = "run"
    is_draft: bool = False  # the next position of the same slider may take its place
    time: int = field(default_factory=time.time_ns)

    @property
    def name(self) -> str:
        """What the page calls it. A run has the same name whenever it is made or opened again."""
        if self.type != "run":
            return hashed_name(self.run.key or str(self.run.files[0].parent))
        fields = {key: value for key, value in self.run.fields.items() if value}
        return hashed_name(json.dumps(fields, sort_keys=True))

    @property
    def files(self) -> list[Path]:
        """Its results and its inputs."""
        return [*self.run.files, *(path for paths in self.inputs.values() for path in paths)]

    def write_views(self, views: Mapping[str, str]) -> None:
        """Keep the HTML that shows a sweep or a calibration, beside its files."""
        path = self.run.files[0].with_name(VIEWS_FILE)
        writing.write_to_target(json.dumps(views).encode(), path, VIEWS_FILE)

    def read_views(self) -> dict[str, str]:
        """Return what `write_views` kept."""
        try:
            return dict(json.loads(self.run.files[0].with_name(VIEWS_FILE).read_bytes()))
        except OSError:
            raise InputError("That result has expired.") from None


ENTRY_JSON = TypeAdapter(HistoryEntry)


class History:
    """The history of the visitor whose browser keeps a secret, and their leases on files."""

    def __init__(self, secret: object, username: str | None = None) -> None:
        self.visitor = f"visitor {secret} {username}"
        self.leases = FileLeases(self.visitor)
        self._folder = cache_folder() / "histories" / hashed_name(self.visitor)

    def entries(self) -> list[HistoryEntry]:
        """Return the entries whose results are still there, the newest first."""
        entries = []
        for path in self._folder.glob("*.json"):
            with suppress(OSError, ValidationError):  # it has just expired, or is another release's
                entries.append(ENTRY_JSON.validate_json(path.read_bytes()))
        whole = [entry for entry in entries if entry.run.exists]
        return sorted(whole, key=lambda entry: entry.time, reverse=True)

    def fingerprint(self) -> set[tuple[str, int]]:
        """Return something that changes when any of this visitor's pages changes an entry."""
        stamps = set()
        for path in self._folder.glob("*.json"):
            with suppress(OSError):  # it has just been removed
                stamps.add((path.name, path.stat().st_mtime_ns))
        return stamps

    def find(self, name: object) -> HistoryEntry:
        """Return the named entry, if it is in this history."""
        for entry in self.entries():
            if entry.name == name:
                return entry
        raise InputError("That result has expired.")

    def add(self, entry: HistoryEntry, moved_knob: str | None = None) -> None:
        """Put an entry at the top. One of the same name moves there.

        `moved_knob` is the slider that started its run. The entry then takes the place of a draft
        that differs only in that knob, or one slider would soon push out all else.
        """
        others = self.entries()
        for same in (other for other in others if other.name == entry.name):
            is_draft = entry.is_draft and same.is_draft
            entry = replace(entry, inputs={**same.inputs, **entry.inputs}, is_draft=is_draft)
        newest = others[0] if others else None
        if newest and newest.is_draft and _differences(newest, entry) == {moved_knob}:
            self._path_of(others.pop(0)).unlink(missing_ok=True)
        for oldest in [other for other in others if other.name != entry.name][MAX_ENTRIES - 1 :]:
            self._path_of(oldest).unlink(missing_ok=True)
        self._write(entry)

    def keep(self, result: Path) -> None:
        """Make a result's entry no draft, because the visitor has gone on to use it."""
        for entry in self.entries():
            if entry.is_draft and result in entry.run.files:
                self._write(replace(entry, is_draft=False))

    def clear(self) -> None:
        """Remove every entry, and delete every file of this visitor's that no other has."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self.leases.release_all()

    def _write(self, entry: HistoryEntry) -> None:
        writing.write_to_target(ENTRY_JSON.dump_json(entry), self._path_of(entry), "")
        self.leases.add(entry.files)

    def _path_of(self, entry: HistoryEntry) -> Path:
        return self._folder / f"{entry.name}.json"


def _differences(first: HistoryEntry, second: HistoryEntry) -> set[str]:
    before: Mapping[str, Any] = first.run.fields
    after: Mapping[str, Any] = second.run.fields
    keys = {*before, *after}.difference(RECORD_KEYS)
    return {key for key in keys if before.get(key) != after.get(key)}
