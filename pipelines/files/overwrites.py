"""The check that no output of a run replaces one of its inputs, or another of its outputs."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipelines.core.errors import InputError

IGNORES_LETTER_CASE = sys.platform in ("darwin", "win32")  # as their usual file systems do


def refuse_overwrites(
    inputs: Mapping[Path, str],
    files: Iterable[Path | None],
    folders: Iterable[Path | None] = (),
) -> None:
    """Raise an error if an output is an input or another output, by any spelling or link.

    Args:
        inputs: The files that the run reads, each with what to call it, such as "mask".
        files: The outputs that are one file each. None and an existing folder are passed over,
            since a file that is written there gets a name that is not yet taken.
        folders: The outputs that are folders, whether they exist yet or not.
    """
    named_files = [path for path in files if path and not path.is_dir()]
    outputs = [*named_files, *filter(None, folders)]
    for output in outputs:
        for source, noun in inputs.items():
            if is_same_file(output, source):
                raise InputError(
                    f"Writing {output} would replace the {noun} {source.name}. Choose another name."
                )

    for index, file in enumerate(named_files):
        for other in outputs[:index] + outputs[index + 1 :]:
            if is_same_file(file, other):
                raise InputError(f"Two outputs cannot both be {file}. Give each its own name.")
            if _real_path(file) in _real_path(other).parents:
                raise InputError(f"{file} cannot be both a file and the folder of {other}.")


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    try:
        return first.resolve().samefile(second.resolve())
    except (OSError, RuntimeError):  # one is missing, or is a loop of links
        return _real_path(first) == _real_path(second)


def _real_path(path: Path) -> Path:
    real = os.path.realpath(path)
    return Path(real.casefold() if IGNORES_LETTER_CASE else real)
