"""Asking in a terminal before a large download that the command did not name.

A script has nobody to ask, so there the download goes ahead, after its size is announced.
"""

import sys
from collections.abc import Sequence

from pipelines import InputError
from pipelines.catalog import hub
from pipelines.core.entry import ModelEntry, ModelFile, format_bytes
from pipelines.core.recipe import Recipe
from pipelines.engines.preparation import default_model

ASK_FROM_BYTES = 10**9


def choose_default_model(entries: Sequence[ModelEntry], device: str) -> ModelEntry:
    """Return the device's default model, or the built-in one if its download is declined."""
    entry = default_model(entries, device)
    built_in = entries[0]
    situation = f"No --model was given, and the default on this GPU is {entry.name}"
    if _may_download(entry, list(entry.files.values()), situation):
        return entry
    print(f"Using {built_in.name}. Name a model with --model to skip this.", file=sys.stderr)
    return built_in


def confirm_stored_model(recipe: Recipe) -> None:
    """Ask before downloading the model that a link or a file names, and refuse after a no."""
    situation = f"This recipe needs {recipe.model}"
    if not _may_download(recipe.entry, recipe.model_files(), situation):
        raise InputError("Nothing was downloaded. --model runs the recipe on another model.")


def _may_download(entry: ModelEntry, files: Sequence[ModelFile], situation: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return True
    size = sum(file.size for file in hub.missing_files(files))
    if size < ASK_FROM_BYTES:
        return True
    # Not typer.confirm, which writes a space to standard output, where the files' paths go.
    question = f"{situation} ({entry.licence}). Download {format_bytes(size)}? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
