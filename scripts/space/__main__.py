"""The command line of `python -m scripts.space`."""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from components.commands.demo import Examples, Models, Tabs, Title, read_demo, split_models
from pipelines import InputError, TriptychError
from pipelines.catalog import registry
from pipelines.methods import plugins
from scripts.space.files import write_space
from scripts.space.upload import ZERO_GPU, require_login, upload_space

SPACE_NAME = re.compile(r"(https://huggingface\.co/spaces/)?(?P<name>\w[\w.-]*/\w[\w.-]*)/?")

command = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@command.command()
def publish(
    space: Annotated[str, typer.Argument(metavar="USER/NAME", show_default=False)] = "",
    models: Models = "",
    title: Title = "",
    description: Annotated[
        str, typer.Option(help="For the README and the card.  [default: A demo of MODELS]")
    ] = "",
    tabs: Tabs = "",
    examples: Examples = None,
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Files with methods of your own, with commas between."),
    ] = None,
    hardware: Annotated[str, typer.Option(help="For a new Space, such as cpu-basic.")] = ZERO_GPU,
    private: Annotated[bool, typer.Option(help="Make a new Space private.")] = False,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the files here, and upload nothing."),
    ] = None,
) -> None:
    """Upload the last commit as a Hugging Face Space, which is created if need be."""
    named = SPACE_NAME.fullmatch(space.strip())
    if to is None:
        if not named:
            raise InputError("Name the Space as USER/NAME, such as: make space SPACE=ann/triptych")
        require_login()
    elif to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"--to must be a new or empty folder, and {to} is not.")

    plugin_files = _load_plugins(plugin or [])
    sources = split_models(models)
    demo = read_demo(title, tabs, examples, [registry.add_model_or_lora(each) for each in sources])
    if to is not None:
        write_space(to, demo, sources, plugin_files, description)
    elif named:
        with TemporaryDirectory() as folder:
            write_space(Path(folder), demo, sources, plugin_files, description)
            print(upload_space(Path(folder), named["name"], hardware, private))


def _load_plugins(values: list[str]) -> list[Path]:
    """Load the files in TRIPTYCH_PLUGINS and then these, as the Space will, and return them all."""
    plugins.load_from_environment()
    named = [name for value in values for name in plugins.split_files(value)]
    for name in named:
        plugins.load_file(name)
    names = [*plugins.split_files(os.environ.get(plugins.VARIABLE, "")), *named]
    return list(dict.fromkeys(Path(name).expanduser().resolve() for name in names))


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Triptych's own errors become a message on standard error."""
    try:
        command(arguments, prog_name="python -m scripts.space")
    except TriptychError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
