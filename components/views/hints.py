"""What the page says around the controls before a run: the model's words, and the run's cost."""

from collections.abc import Collection, Sequence
from pathlib import Path

from components.views.rendering import render
from pipelines.catalog import hub
from pipelines.checkpoints.vocabulary import ParsedPrompt, Vocabulary
from pipelines.core.entry import ModelEntry, format_bytes

FIRST_THINGS = ("cat", "fox", "panda", "owl", "pizza", "rocket", "house", "tree")
EDIT_VERBS = ("add", "remove", "replace")


def render_line(text: str) -> str:
    """Return one quiet line of text."""
    return render("hints", "line", text=text)


def render_terms(entry: ModelEntry) -> str:
    """Say what choosing a model involves. It asks nothing of the network."""
    if entry.built_in:
        return render_line("Built in: small, and ready on any machine.")
    missing_bytes = sum(file.size for file in hub.missing_files(entry.files.values()))
    cost = "Ready on this machine."
    if missing_bytes:
        cost = f"The first run downloads {format_bytes(missing_bytes)}."
    return render_line(f"{cost} Licence: {entry.licence}.")


def render_words(
    vocabulary: Vocabulary | None, reading: ParsedPrompt | None, can_edit: bool
) -> str:
    """Offer the words that a built-in model knows, and show how it reads the prompt."""
    if vocabulary is None or reading is None:
        return ""
    things = vocabulary.emoji
    others = [word for word in vocabulary.words if word not in [*things, *vocabulary.colours]]
    return render(
        "hints",
        "words",
        first_things=FIRST_THINGS,
        things=things,
        colours=vocabulary.colours,
        others=[word for word in others if can_edit or word not in EDIT_VERBS],
        reading=reading,
    )


def render_cost(cost: str, live_note: str, input_images: Sequence[Path] = ()) -> str:
    """Say where a run would go and how long it would take, and whether it would be an edit."""
    return render("hints", "cost", text=cost, live_note=live_note, input_images=input_images)


def render_control_states(
    kind: str,
    hidden: Collection[str],
    dimmed: Collection[str] = (),
    in_strip: str | None = None,
    off_defaults: Collection[str] = (),
    marked_folds: Collection[str] = (),
) -> str:
    """Return the style rules that hide, dim and mark controls. Folds are given by their ids."""
    return render(
        "hints",
        "control_states",
        kind=kind,
        hidden=sorted(hidden),
        dimmed=sorted(dimmed),
        in_strip=in_strip,
        off_defaults=off_defaults,
        marked_folds=sorted(marked_folds),
    )
