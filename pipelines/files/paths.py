"""Checking the path of an input file, and saying why the file cannot be read."""

from pathlib import Path

from pipelines.core.errors import InputError
from pipelines.core.knobs import HASH_PREFIX


def input_path(source: object, noun: str) -> Path:
    """Return the path that a setting gives. `noun` is what errors call the file, such as "clip"."""
    if not isinstance(source, str | Path):
        raise InputError(f"The {noun} must be given as a path, not as {type(source).__name__}.")
    if str(source).startswith(HASH_PREFIX):
        raise InputError(f"A saved recipe has only hashes of its files. Supply the {noun}.")
    return Path(source).expanduser()


def read_error(path: Path, noun: str, error: Exception) -> InputError:
    """Return the error to raise for a file that the system or a decoder has failed on."""
    reason = getattr(error, "strerror", None) or error
    return InputError(f"Cannot read the {noun} {path.name[:60]}: {reason}.")
