"""Reading the names, shapes and types of a safetensors file's tensors, and none of their data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from pipelines.core.errors import CheckpointError, DamagedFileError, FileTooLargeError


def tensor_shapes(path: Path) -> dict[str, list[int]]:
    """Return each tensor's shape by its key. The file may be larger than the machine's memory."""
    with _open(path) as file:
        keys = file.keys()
        return {key: file.get_slice(key).get_shape() for key in keys}


def tensor_types(path: Path) -> set[str]:
    """Return the number formats in a file as safetensors names them, such as "F16" and "BF16"."""
    with _open(path) as file:
        keys = file.keys()
        return {file.get_slice(key).get_dtype() for key in keys}


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except SafetensorError as error:
        raise DamagedFileError(path) from error
    except MemoryError as error:
        raise FileTooLargeError(path) from error
    except OSError as error:
        raise CheckpointError(f"Cannot read {path.name}: {error.strerror or error}.") from error
