"""`triptych flow`, `tokens` and `speech`. Each has one flag for each knob of its recipe."""

import inspect
import keyword
from collections.abc import Callable
from typing import Annotated, Any, cast

import typer

from components.commands.downloads import choose_default_model
from components.commands.options import AsJson, BaseUrl, Output, TraceFile
from components.commands.terminal import run_and_report
from pipelines.catalog import registry
from pipelines.core.knobs import Knob
from pipelines.core.recipe import Recipe
from pipelines.sharing.links import LOCAL_PAGE


def make_command(
    recipe_class: type[Recipe], own_command: Callable[..., None] | None = None
) -> Callable[..., None]:
    """Return the command that runs one kind of recipe.

    A kind that has more options than its knobs brings `own_command`, which ends in `**flags`.
    """

    def usual_command(
        output: Output = None,
        as_json: AsJson = False,
        base_url: BaseUrl = LOCAL_PAGE,
        trace: TraceFile = None,
        **flags: Any,
    ) -> None:
        run_and_report(recipe_from_flags(recipe_class, flags), output, as_json, base_url, trace)

    command = own_command or usual_command
    parameters = list(inspect.signature(command).parameters.values())[:-1]  # all but `**flags`
    knobs = recipe_class.knobs(recipe_class.find_model()).values()
    return with_parameters(
        lambda **flags: command(**flags), [*parameters, *map(knob_parameter, knobs)]
    )


def with_parameters(command: Any, parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Set a command's signature, from which Typer reads its flags."""
    command.__signature__ = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return cast(Callable[..., None], command)


def recipe_from_flags(recipe_class: type[Recipe], flags: dict[str, Any]) -> Recipe:
    """Make a recipe from its knobs' flags, of which those that were not given are None."""
    settings = given_settings(flags)
    if "model" not in settings:
        device = settings.get("device", "auto")
        settings["model"] = choose_default_model(recipe_class.models(), device).name
    return recipe_class(**settings)


def given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that were given, by their knobs' keys. Any model's path becomes a name."""
    settings = {name.removesuffix("_"): value for name, value in flags.items() if value is not None}
    for key, value in settings.items():
        if key in registry.ADD_FUNCTIONS:
            settings[key] = registry.ADD_FUNCTIONS[key](value)
    return settings


def knob_parameter(knob: Knob) -> inspect.Parameter:
    """Describe a knob to Typer. Its default is None, so that the chosen model's default applies."""
    value_type: Any = list[str] if knob.repeatable else knob.type
    declaration = typer.Argument(help=knob.flag_help) if knob.positional else _option(knob)
    return inspect.Parameter(
        f"{knob.key}_" if keyword.iskeyword(knob.key) else knob.key,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value_type | None, declaration],
    )


def _option(knob: Knob) -> Any:
    help_text = knob.flag_help
    if knob.default not in (None, "", ()) and knob.key != "model":
        help_text += f"  [default: {str(knob.default).lower()}]"
    names = f"{knob.flag}/{knob.negative_flag}" if knob.type is bool else knob.flag
    return typer.Option(names, help=help_text, metavar="|".join(knob.choices) or None)
