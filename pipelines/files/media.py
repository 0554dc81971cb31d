"""Opening a file of sound or video with PyAV, so that nothing but its own bytes is read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import av
from av.container import InputContainer

from pipelines.core.errors import InputError
from pipelines.files.paths import read_error

# FFmpeg's names. "mov" also reads MP4 and M4A, and "matroska" WebM. No playlist is among them.
CONTAINERS = "wav,w64,aiff,au,caf,flac,mp3,aac,ogg,mov,matroska,avi"
RECIPE_TAG = "triptych"
WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)  # reading gives none of them


@contextmanager
def open_media(
    path: Path, noun: str, unreadable: str, max_pixels: int = 1
) -> Iterator[InputContainer]:
    """Open a file for reading. Errors in reading it, while it is open, become an `InputError`.

    Args:
        path: The file. Its content tells its format, and FFmpeg never sees its name.
        noun: What errors call the file, such as "clip".
        unreadable: The error's message if the content is damaged or of another format.
        max_pixels: FFmpeg decodes a picture of each stream to learn about it, but none larger.
    """
    try:
        with (
            open(path, "rb") as named_file,  # noqa: PTH123
            open(named_file.fileno(), "rb", closefd=False) as file,  # named only by its number
            av.open(
                file,
                "r",
                options={"max_pixels": str(max_pixels)},
                container_options={"format_whitelist": CONTAINERS, "protocol_whitelist": "none"},
                io_open=_refuse_to_open,
                metadata_errors="replace",
            ) as container,
        ):
            yield container
    except (av.FFmpegError, OSError) as error:
        if error.errno in WRITE_ERRORS:  # about a file that the caller writes meanwhile
            raise
        if isinstance(error, av.FFmpegError):
            raise InputError(unreadable) from None
        raise read_error(path, noun, error) from None


def read_recipe_tag(path: Path, unreadable: str) -> str | None:
    """Return the text of a file's recipe tag, or None if it has none."""
    with open_media(path, "recipe in", unreadable) as container:
        # Ogg keeps its tags with the stream, and Matroska writes their names in capitals.
        for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
            for name, text in tags.items():
                if name.lower() == RECIPE_TAG:
                    return text
    return None


def _refuse_to_open(*request: Any) -> NoReturn:
    raise InputError("This file refers to other files. Give the sound or the video itself.")
