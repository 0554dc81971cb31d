"""The kinds of model that Triptych runs. This is the one shared file that names them all."""

from collections.abc import Mapping
from typing import Any

from pipelines.catalog import registry
from pipelines.core.errors import InputError
from pipelines.core.recipe import Recipe
from pipelines.flow.recipe import FlowRecipe
from pipelines.speech.recipe import SpeechRecipe
from pipelines.tokens.recipe import TokensRecipe

RECIPE_CLASSES: tuple[type[Recipe], ...] = (FlowRecipe, TokensRecipe, SpeechRecipe)

# Not in the catalog itself: a family imports its kind's settings, which import the catalog.
registry.list_releases(recipe_class.kind_name() for recipe_class in RECIPE_CLASSES)


def find_recipe_class(kind: object) -> type[Recipe]:
    """Return the recipe class of a kind, whose name may be in any letter case."""
    name = str(kind).strip().lower()
    for recipe_class in RECIPE_CLASSES:
        if recipe_class.kind_name() == name:
            return recipe_class
    choices = ", ".join(recipe_class.kind_name() for recipe_class in RECIPE_CLASSES)
    raise InputError(f"kind must be one of {choices}, not {name:.40}.")


def as_recipe(recipe: Recipe | Mapping[str, Any]) -> Recipe:
    """Check a dict of settings and return it as a recipe. A recipe is returned as it is."""
    if not isinstance(recipe, Mapping):
        return recipe
    recipe_class = find_recipe_class(recipe.get("kind"))
    settings = {**recipe, "kind": recipe_class.kind_name()}
    return recipe_class(**settings)
