"""What the server knows of a tab's controls, whose values only the browser holds.

    SENT        the server has set them, and waits for the browser to send them back
    SETTLED     the last `ControlsSnapshot` is what they hold
    DRAGGING    the same, but a slider is held at another value

Beside that, the controls may be in a lesson: an example has lent them some of its settings.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from components.live.history import InputPaths
from components.live.results import SavedRun
from pipelines.checkpoints.vocabulary import ParsedPrompt
from pipelines.core.entry import ModelEntry
from pipelines.core.recipe import Recipe
from pipelines.core.values import is_same_value
from pipelines.sharing.stored import StoredRecipe


class Trigger(StrEnum):
    """The actions that send the controls to the server, by their names in controls.js."""

    GENERATE = "generate"
    RELEASE = "release"  # a slider was let go, or a switch or a file has changed
    CHOOSE = "choose"  # a sample, a word, a candidate or a new seed
    TYPE = "type"
    OPEN = "open"  # the tab has come into view, or the server has set its controls


class Submission(NamedTuple):
    """The controls' values, as one action sent them."""

    sequence: int
    trigger: Trigger
    touched: str | None  # the key of the control that the action was about
    values: Mapping[Any, Any]  # by widget
    version: int  # of the controls that the server had set by then


class Origin(Enum):
    """Why the server set the controls. That decides whether their result is played and listed."""

    FIRST_VISIT = auto()  # to the example that the page opens on: neither
    EXAMPLE = auto()  # played, and listed as a draft
    HISTORY = auto()  # played, and listed already
    VISITOR = auto()  # played and listed: a link, an edit, a model, a profile or a reset


@dataclass(frozen=True)
class SentControls:
    """What to do once the browser sends back the controls that the server has set."""

    origin: Origin = Origin.VISITOR
    notes: list[str] = field(default_factory=list)
    stored: StoredRecipe | None = None  # that they were set from
    result: SavedRun | None = None  # of that recipe, to show without running it
    may_run: bool = True  # false if they lack an input file
    refusal: str = ""  # why a link could not set them


@dataclass(frozen=True, eq=False)
class ControlsSnapshot:
    """What the controls held at one moment, and all that follows from that."""

    entry: ModelEntry
    recipe: Recipe | None = None  # None if they hold no valid one
    key: str | None = None  # of that recipe
    settings: Mapping[str, Any] = field(default_factory=dict)  # its JSON
    error: str = ""  # why there is none
    subject: object = None  # the prompt, class or text in use
    inputs: InputPaths = field(default_factory=dict)
    words: ParsedPrompt | None = None  # what a built-in model makes of the prompt
    hidden: frozenset[str] = frozenset()
    dimmed: frozenset[str] = frozenset()
    off_defaults: tuple[str, ...] = ()  # the keys of the knobs that are not at the model's defaults
    # What the hidden controls of the guidance rules and solvers that are not chosen hold, by key.
    idle_values: Mapping[str, Any] = field(default_factory=dict)
    is_quick: bool = False  # its result is cached, or cheap to make
    is_live: bool = False  # letting go of a slider runs it
    live_note: str = ""  # why not, although Live is ticked


@dataclass
class ActiveExample:
    """An example that the controls are set to."""

    label: str
    text: str  # what to look for
    temporary: dict[str, Any]  # its settings that the visitor has not touched, by key


class Correction(NamedTuple):
    """A control's value that has ended, although the browser may still send it."""

    ended: Any
    replacement: Any


class UndoState(NamedTuple):
    """What the controls held before the server set them, which Undo puts back."""

    values: Mapping[Any, Any]  # by widget
    files: InputPaths
    lesson: ActiveExample | None  # whose settings among them must still end with it


@dataclass
class ControlsState:
    """One tab's controls."""

    subject: object  # the prompt, class or text that the lesson and any forced cells are for
    lesson: ActiveExample | None
    sent: SentControls | None
    version: int = 0  # of the controls that the server last set; the browser keeps a copy
    updates: dict[Any, Any] = field(default_factory=dict)  # that set them, by widget
    latest: Submission | None = None
    # An older one that the browser reported after an answer: two answers may have changed places.
    stale_version: int | None = None
    last_sequence: int = 0  # of the latest action that asked for a run, or for a stop
    snapshot: ControlsSnapshot | None = None
    dragged: dict[str, Any] = field(default_factory=dict)
    own: dict[str, Any] = field(default_factory=dict)  # the knobs that the visitor has set, by key
    is_edited: bool = False  # by the visitor, since the server last set them
    replaced: UndoState | None = None  # the last edited controls that the server overwrote
    corrections: dict[str, Correction] = field(default_factory=dict)

    def receive(self, new: Submission) -> list[Submission]:
        """Return what to obey, in order, now that this has arrived.

        Typing and opening ask for nothing, so they do not cancel an action that they overtook.
        """
        latest = self.latest
        if new.trigger in (Trigger.TYPE, Trigger.OPEN):
            is_wanted = new.sequence > self.last_sequence
        else:
            is_wanted = self.accept(new.sequence)
        if not is_wanted:
            return []
        if latest and latest.sequence > new.sequence:
            return [new, latest] if new.version == latest.version else []
        self.latest = new
        if new.version >= self.version:
            self.stale_version = None
        elif new.trigger == Trigger.OPEN:
            self.stale_version = new.version
        return [new]

    def accept(self, sequence: int) -> bool:
        """Whether to obey an action. One that a later action has overtaken is not obeyed."""
        is_latest = sequence > self.last_sequence
        self.last_sequence = max(sequence, self.last_sequence)
        return is_latest

    def send(self, sent: SentControls, version: int, subject: object) -> None:
        """Any state -> SENT: the server has set the controls, which ends any lesson."""
        self.sent = sent
        self.version = version
        self.latest = self.stale_version = None
        self.subject = subject
        self.lesson = None
        self.dragged = {}
        self.corrections = {}
        self.is_edited = False
        if sent.origin != Origin.EXAMPLE:  # which only lends its settings
            self.own = {}

    def drag(self, sequence: int, values: Mapping[str, Any]) -> None:
        """SETTLED -> DRAGGING. A drag that its own release has overtaken is over."""
        is_latest = sequence > max(self.last_sequence, self.latest.sequence if self.latest else 0)
        if is_latest and self.sent is None:
            self.dragged = dict(values)

    def settle(self, snapshot: ControlsSnapshot, may_confirm: bool) -> SentControls | None:
        """Any state -> SETTLED, with what the browser sent. Return what was waiting for that.

        Unless `may_confirm`, these are not yet the controls that the server set, and SENT stays.
        """
        self.snapshot = snapshot
        self.dragged = {}
        if not may_confirm:
            return None
        sent, self.sent = self.sent, None
        return sent

    def follow_subject(
        self,
        subject: object,
        values: Mapping[str, Any],
        touched: object,
        defaults: Mapping[str, Any],
        tied: Mapping[str, Any],
    ) -> dict[str, Any]:
        """End the lesson if the subject is new. Return the values to use in place of ended ones.

        Args:
            subject: The prompt, class or text that the controls now hold.
            values: What they hold, by key.
            touched: The key of the control that the visitor has just set, if any.
            defaults: What a lent setting goes back to, unless the visitor had set it before. One
                that is not in here stays.
            tied: The defaults of the settings that always end with their subject.
        """

        def is_untouched(key: str, value: object) -> bool:
            return key != touched and is_same_value(values[key], value)

        self.corrections = {
            key: each for key, each in self.corrections.items() if is_untouched(key, each.ended)
        }
        temporary = self.lesson.temporary if self.lesson else {}
        for key in [key for key, value in temporary.items() if not is_untouched(key, value)]:
            del temporary[key]
            self.own.pop(key, None)
        if isinstance(touched, str) and touched in defaults and touched not in tied:
            self.own[touched] = values[touched]

        if subject != self.subject:
            for key, replacement in {**self.endings(values, defaults), **tied}.items():
                if key != touched and not is_same_value(values[key], replacement):
                    self.corrections[key] = Correction(values[key], replacement)
            self.subject = subject
            self.lesson = None
        return {key: each.replacement for key, each in self.corrections.items()}

    def endings(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return what each control would go back to, if the lesson ended now."""
        temporary = self.lesson.temporary if self.lesson else {}
        before = {**defaults, **self.own}
        endings = {
            key: Correction(temporary[key], before[key]) for key in temporary if key in defaults
        }
        return {
            key: each.replacement
            for key, each in (endings | self.corrections).items()
            if is_same_value(values[key], each.ended)
        }
