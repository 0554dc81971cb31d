"""The files that a recipe was read from, which saving its result must not replace."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

MAX_PATH_LENGTH = 4096


@dataclass(frozen=True)
class Sources:
    """Absolute paths, by the key of the setting that each gave. "" is for the whole recipe.

    Where a recipe came from does not change its result, so any two of these are equal.
    """

    paths: Mapping[str, tuple[Path, ...]] = field(default_factory=dict, compare=False)


def find_files(value: object) -> Iterator[Path]:
    """Yield the existing files that a setting's unchecked value names, or was opened from."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from find_files(item)
        return

    # A video and an upload have a `path`. A picture that Pillow has opened has a `filename`.
    name = getattr(value, "path", None) or getattr(value, "filename", None) or value
    if not isinstance(name, str | os.PathLike) or len(str(name)) > MAX_PATH_LENGTH:
        return
    text = os.fspath(name)
    for candidate in (text, text.partition("=")[2].strip()):  # a speaker's clip is NAME=FILE
        # Unlike Path's methods, these raise no error for text that could be no file's name.
        expanded = candidate if "\0" in candidate else os.path.expanduser(candidate)  # noqa: PTH111
        if os.path.isfile(expanded):  # noqa: PTH113
            yield Path(expanded).absolute()
