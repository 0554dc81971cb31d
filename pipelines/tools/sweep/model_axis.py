"""Carrying a recipe over to another model, which keeps its defaults for all that was not set."""

from collections.abc import Collection, Mapping
from typing import Any

from pipelines.core.entry import ModelEntry
from pipelines.core.recipe import Recipe


def typed_keys(fields: Mapping[str, Any], recipe: Recipe) -> list[str]:
    """Return the knobs that someone named in a recipe's fields.

    A result's file or link spells out every knob, so there a name says nothing.
    """
    is_spelled_out = fields.keys() >= {"version", "model", "seed", "precision", "offload_model"}
    if is_spelled_out:
        return []
    return [key for key in recipe.knobs() if fields.get(key) is not None]


def pinned_defaults(base: Recipe, keys: Collection[str]) -> list[str]:
    """Of some knobs, return those whose value alone would not show that they were set."""
    changed = _changed_keys(base)
    return [key for key in base.knobs() if key in keys and key not in changed and key != "device"]


def settings_for_model(
    base: Recipe, held: Collection[str], entry: ModelEntry
) -> tuple[dict[str, Any], list[str]]:
    """Return the settings that carry over to a model, and the keys of those that it does not take.

    A setting carries over if it is not the base model's default, or if its key is in `held`.
    """
    keys = {*_changed_keys(base), *held, "device"}
    current = base.by_key()
    dropped = [key for key in base.unused_by(entry) if key in keys]
    settings = {key: value for key, value in current.items() if key in keys and key not in dropped}
    return settings | {"model": entry.name}, dropped


def _changed_keys(base: Recipe) -> set[str]:
    """Return the keys of the model, the seed, and every setting that is not the model's default."""
    # Hashing an input file would decode it, and only its presence matters here.
    fields = base.model_dump(mode="json", by_alias=True, exclude=set(base.input_files))
    fields |= {key: True for key in base.input_files if getattr(base, key)}
    return set(base.essential_settings(fields))
