"""What `replay` and `sweep` share: the options that complete a stored recipe, and opening it."""

from typing import Annotated, Any, NamedTuple

import typer

from components.commands.downloads import confirm_stored_model
from components.commands.terminal import print_notes
from pipelines import FlowRecipe
from pipelines.catalog import registry
from pipelines.core.recipe import Recipe, is_unset
from pipelines.sharing.stored import StoredRecipe, read_source

FLOW_KNOBS = FlowRecipe.knobs()
FROM_THE_RECIPE = "[default: the recipe's]"

Source = Annotated[str, typer.Argument(help="A result or a JSON file made here, or a link.")]
Images = Annotated[list[str] | None, typer.Option(help="Its input images, in order.")]
Mask = Annotated[str | None, typer.Option(help="Its mask.")]
Voice = Annotated[str | None, typer.Option(help="Its voice clip.")]
Faces = Annotated[str | None, typer.Option(help="Its face vectors.")]
Video = Annotated[str | None, typer.Option(help="The video that it dubs.")]
Speakers = Annotated[list[str] | None, typer.Option(help="NAME=FILE: each speaker's clip.")]
Model = Annotated[
    str | None, typer.Option(help=f"{FLOW_KNOBS['model'].flag_help}  {FROM_THE_RECIPE}")
]
Lora = Annotated[str | None, typer.Option(help=FLOW_KNOBS["lora"].flag_help)]
Seed = Annotated[int | None, typer.Option(help=FROM_THE_RECIPE)]
StoredPrecision = Annotated[str | None, typer.Option(help=FROM_THE_RECIPE)]


class Opened(NamedTuple):
    """A recipe that a file or a link held."""

    recipe: Recipe
    sweep: dict[str, str]  # its axes, seeds and metrics, if it is a sweep's
    fields: dict[str, Any]  # only those that the source and the flags gave


def open_stored_recipe(source: str, changes: dict[str, Any], supplied: dict[str, Any]) -> Opened:
    """Return the recipe in a file or a link.

    Args:
        source: The file or the link.
        changes: Settings that replace the stored ones, before those are checked.
        supplied: What no file or link holds: the input files and the device.

    In both, None stands for a flag that was not given.
    """
    fields = read_source(source)
    for key, value in changes.items():
        if value is not None:
            add_to_catalog = registry.ADD_FUNCTIONS.get(key)
            fields[key] = add_to_catalog(value) if add_to_catalog else value
    if changes.get("model") and fields.get("kind") == FlowRecipe.kind_name():
        _drop_knobs_that_the_model_lacks(fields, asked_for=changes)

    stored = StoredRecipe.from_fields(fields)
    recipe = stored.to_recipe(**{key: value for key, value in supplied.items() if value})
    print_notes(stored.notes_on_other_files(recipe))
    if not changes.get("model"):
        confirm_stored_model(recipe)
    return Opened(recipe.read_from(source), stored.sweep, fields)


def _drop_knobs_that_the_model_lacks(fields: dict[str, Any], asked_for: dict[str, Any]) -> None:
    """A stored recipe spells out every knob of its own model, and another family has others."""
    entry = FlowRecipe.find_model(fields["model"])
    knobs = FlowRecipe.knobs(entry)
    dropped = [
        key
        for key in FlowRecipe.unused_by(entry)
        if asked_for.get(key) is None and not is_unset(fields.get(key), knobs[key].default)
    ]
    for key in dropped:
        del fields[key]
    if dropped:
        print_notes([f"Left out, since {entry.name} does not take them: {', '.join(dropped)}."])
