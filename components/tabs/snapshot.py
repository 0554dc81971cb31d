"""Reading a tab's controls: the recipe that they describe, and whether it may run unasked."""

from contextlib import suppress
from dataclasses import replace

from components.controls import Values, is_empty
from components.live.results import quick_fields, recipe_key
from components.live.services import Services
from components.state.controls import ControlsSnapshot
from components.tabs.tab import Tab
from pipelines import InputError, TriptychError
from pipelines.core.errors import wrap_unexpected_errors
from pipelines.core.recipe import Recipe

TOO_SLOW = "Live is off until a run takes under 2 s."
NOT_FREE = "Live never downloads, nor spends your quota."


def read_controls(
    tab: Tab, services: Services, values: Values, seed: int | None
) -> ControlsSnapshot:
    """Return what the controls hold. `seed` stands in for an empty box; None draws a new one."""
    widget_values = tab.widget_values(values)
    entry = tab.controls.entry(widget_values["model"])
    hidden = frozenset(tab.hidden_controls(widget_values, entry))
    snapshot = ControlsSnapshot(
        entry,
        subject=tab.subject(widget_values),
        words=tab.read_prompt(values),
        hidden=hidden,
        dimmed=frozenset(tab.dimmed_controls(widget_values, entry)),
        off_defaults=tuple(key for key in tab.off_defaults(widget_values) if key not in hidden),
        idle_values={key: widget_values[key] for key in tab.recipe_class.idle_keys(widget_values)},
    )
    with suppress(InputError):  # the recipe's error says why
        snapshot = replace(snapshot, inputs=tab.input_paths(values))

    if seed is not None and is_empty(widget_values["seed"]):
        values = {**values, **tab.by_widget({"seed": str(seed)})}
    try:
        with wrap_unexpected_errors():
            recipe = tab.recipe(values)
    except TriptychError as error:
        return replace(snapshot, error=error.visitor_message)

    key = recipe_key(recipe)
    is_cheap = services.is_cheap(recipe)
    live_note = _why_not_live(recipe, services) if values[tab.live] and not is_cheap else ""
    return replace(
        snapshot,
        recipe=recipe,
        key=key,
        settings=quick_fields(recipe),
        dimmed=snapshot.dimmed | ({"live"} if live_note else set()),
        is_quick=is_cheap or services.results.get(key) is not None,
        is_live=bool(values[tab.live]) and not live_note,
        live_note=live_note,
    )


def _why_not_live(recipe: Recipe, services: Services) -> str:
    """Say why Live, though it is ticked, does not run a recipe that is not cheap."""
    if not services.is_free(recipe):
        return NOT_FREE
    # With any other model it starts unticked, so the visitor has asked for it.
    return TOO_SLOW if recipe.entry.built_in else ""
