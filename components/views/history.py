"""The list of a visitor's latest results, and the button that opens it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from components.files import HOUR, MAX_AGE_SECONDS
from components.live.history import MAX_ENTRIES, HistoryEntry
from components.live.results import SavedRun
from components.live.session import Session, View
from components.views.rendering import render
from components.views.result import describe_subject, describe_value, differ_in, link_query, setting
from pipelines import InputError
from pipelines.kinds import find_recipe_class

MAX_ROWS = 2 * MAX_ENTRIES
MAX_VALUE_LENGTH = 30
BUTTON_VIEW = "history-button"
LIST_VIEW = "history"
SHOWN_ANYWAY = ("model", "seed", "prompt", "text", "class", "script")


class Row(NamedTuple):
    """One row of the list: a sweep, a calibration, or one picture or sound of a run."""

    name: str  # that Restore sends
    type: str
    run: SavedRun
    title: str
    settings: list[str]  # that tell it from the other rows
    query: str | None  # of its link


class HistoryDrawer:
    """The history on one open page. Its list is drawn only while it is open."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_open = False
        self._latest = (0, False)

    def follow(self, sequence: int, is_open: bool) -> None:
        """Take the browser's word that it has opened or closed, unless a later one has come.

        Opening has the number of the action before it, so of two equal numbers it is the later.
        """
        self._latest = max(self._latest, (sequence, is_open))
        self.is_open = self._latest[1]

    def views(self) -> dict[str, View]:
        """Derive the button and the list from the history."""
        history = self.session.history
        facts = history.fingerprint()
        views = {
            BUTTON_VIEW: View(facts, lambda: render_button(len(history.entries())), is_slow=True)
        }
        listed = View(facts, lambda: _render_list(history.entries()))
        return views | {LIST_VIEW: listed if self.is_open else View(None, str)}

    def files(self) -> Iterable[Path]:
        """Return no file: each entry holds its own."""
        return ()


def render_button(entry_count: int) -> str:
    """Return the button that opens the list."""
    return render("history", "button", entry_count=entry_count)


def _render_list(entries: Sequence[HistoryEntry]) -> str:
    rows = list(islice(_rows(entries), MAX_ROWS))
    hours = MAX_AGE_SECONDS // HOUR
    return render("history", "items", rows=rows, max_entries=MAX_ENTRIES, hours=hours)


def _rows(entries: Sequence[HistoryEntry]) -> Iterator[Row]:
    for entry in entries:
        run = entry.run
        if entry.type == "calibration":
            yield Row(entry.name, entry.type, run, "TeaCache calibration", [], None)
            continue
        subject = describe_subject(run.fields)
        settings = _telling_settings(run.fields, [other.run.fields for other in entries])
        if entry.type == "sweep":
            axes = " and ".join(str(run.fields[axis]) for axis in ("x", "y") if axis in run.fields)
            title = f"Sweep of {axes or 'seeds'}: {subject}"
            yield Row(entry.name, entry.type, run, title, settings, link_query(run.fields))
            continue
        for index in range(len(run.files)):
            alone = run.only(index)
            name = f"{entry.name}/{index}"
            yield Row(name, entry.type, alone, subject, settings, link_query(alone.fields))


def _telling_settings(fields: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> list[str]:
    """Describe the settings that are not the defaults, or that differ between variants of a row."""
    recipe_class = find_recipe_class(fields["kind"])
    knobs = recipe_class.knobs()
    keys: set[str] = set()
    with suppress(InputError):  # its model is no longer listed
        keys |= recipe_class.essential_settings(fields).keys()
    same_subject = ("kind", "model", "prompt", "text", "class")
    for other in others:
        if all(other.get(key) == fields.get(key) for key in same_subject):
            keys |= {key for key, knob in knobs.items() if differ_in(knob, fields, other)}
    precisions = {other.get("precision") for other in others if other["model"] == fields["model"]}
    if len(precisions - {"auto", None}) < 2:  # a result names the one that "auto" stood for
        keys.discard("precision")
    keys -= recipe_class.idle_keys(fields)
    keys -= {str(fields[axis]).partition("=")[0] for axis in ("x", "y") if axis in fields}
    return [
        f"{knob.label} {describe_value(setting(fields, knob), MAX_VALUE_LENGTH)}"
        for key, knob in knobs.items()
        if key in keys and key not in (*SHOWN_ANYWAY, "count")
    ]
