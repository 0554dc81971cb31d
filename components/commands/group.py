"""The subcommands as one Typer app, and how their errors end the process."""

import sys

import typer

import pipelines
from components.commands import (
    batch,
    calibrate,
    check,
    generate,
    models,
    replay,
    save_voice,
    serve,
    sweep,
)
from components.commands.speech import speech
from pipelines.kinds import RECIPE_CLASSES

EXIT_RUN_FAILED = 1
EXIT_BAD_INPUT = 2
OWN_COMMANDS = {"speech": speech}  # of the kinds that have more options than their knobs

commands = typer.Typer(
    help="Run generative models and see what their decoding settings do.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for recipe_class in RECIPE_CLASSES:
    generate.add_command(commands, recipe_class, OWN_COMMANDS.get(recipe_class.kind_name()))
commands.command()(replay.replay)
commands.command()(sweep.sweep)
commands.command()(batch.batch)
commands.command()(calibrate.calibrate)
commands.command("models")(models.list_models)
commands.command()(check.check)
commands.command()(save_voice.save_voice)
commands.command()(serve.serve)


def run_subcommand(arguments: list[str] | None) -> None:
    """Run a subcommand. Triptych's own errors, and the system's, become one line."""
    try:
        commands(arguments, prog_name="triptych")
    except pipelines.TriptychError as error:
        print(f"Error: {error}", file=sys.stderr)
        run_failed = isinstance(error, pipelines.GenerationError | pipelines.DownloadError)
        sys.exit(EXIT_RUN_FAILED if run_failed else EXIT_BAD_INPUT)
    except OSError as error:  # such as a full disk, under a library's cache or temporary files
        place = f": {error.filename}" if error.filename else ""
        print(f"Error: {error.strerror or error}{place}.", file=sys.stderr)
        sys.exit(EXIT_RUN_FAILED)
