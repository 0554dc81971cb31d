"""Setting a tab from a stored recipe: a link's, a file's, or one in the history."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from components.controls import Updates, Values
from components.live.history import History, HistoryEntry, InputPaths
from components.live.session import Session
from components.state.controls import Origin, SentControls
from components.tabs.tab_controller import TabController
from pipelines import InputError
from pipelines.core.recipe import Recipe
from pipelines.sharing.stored import StoredRecipe


def check_stored(controller: TabController, fields: Mapping[str, object]) -> StoredRecipe:
    """Return the recipe in some fields, if it is valid and its model is on offer."""
    entry = controller.tab.controls.entry(fields.get("model"))
    return StoredRecipe.from_fields({**fields, "model": entry.name})


def restore(
    controller: TabController,
    session: Session,
    values: Values,
    stored: StoredRecipe,
    inputs: InputPaths,
    made: HistoryEntry | None = None,
) -> Updates:
    """Return the updates that set a tab to a stored recipe.

    Args:
        controller: The recipe's tab.
        session: The open page.
        values: What its widgets hold.
        stored: The recipe.
        inputs: Those of its input files that are at hand.
        made: Its entry in the history, whose result is shown without being run.
    """
    tab = controller.tab
    entry = tab.controls.entry(stored.settings["model"])
    at_hand = {key: paths for key, paths in inputs.items() if all(map(Path.exists, paths))}
    missing = {key: noun for key, noun in stored.missing_files.items() if not at_hand.get(key)}
    result = made.run if made and made.type == "run" else None
    notes = [f"Add this recipe's {noun}: no link or file holds it." for noun in missing.values()]
    sent = SentControls(
        Origin.HISTORY if made or stored.sweep else Origin.VISITOR,
        notes,
        stored,
        result,
        may_run=not missing,
    )
    if stored.sweep:
        controller.sweep.form.reset(entry, stored.sweep)  # refuses it before anything has changed

    files = {key: list(at_hand.get(key, [])) for key in tab.recipe_class.input_files}
    updates = controller.set_controls(session, values, stored.settings | files, sent)
    if stored.sweep:
        updates |= controller.sweep.open_stored(session, entry, stored.sweep, made)
    return updates | tab.unfold(*missing)


def find_inputs(
    controller: TabController, history: History, values: Values, stored: StoredRecipe
) -> InputPaths:
    """Find a stored recipe's input files by their hashes: in the history, or in the controls."""
    found: dict[str, Sequence[Path]] = {}
    for entry in history.entries() if stored.hashes else ():
        for key, paths in entry.inputs.items():
            is_same = entry.run.fields.get(key) == stored.to_fields().get(key)
            if key in stored.hashes and is_same and all(map(Path.exists, paths)):
                found.setdefault(key, paths)

    loaded = {}
    with suppress(InputError):  # one has expired
        loaded = controller.tab.loaded_files(values)
    candidates = {key: loaded.get(key, []) for key in stored.hashes} | found
    if candidates == found:
        return found
    with suppress(InputError):  # some are missing, or do not suit it
        recipe = stored.to_recipe(**_as_arguments(controller.tab.recipe_class, candidates))
        if not stored.notes_on_other_files(recipe):
            return candidates
    return found


def _as_arguments(recipe_class: type[Recipe], inputs: InputPaths) -> dict[str, object]:
    arguments: dict[str, object] = {}
    for key, paths in inputs.items():
        input_file = recipe_class.input_files[key]
        files = [input_file.open_upload(path) for path in paths]
        arguments[key] = files if input_file.takes_several else next(iter(files), None)
    return arguments
