"""An input picture that stays in its file until a run needs its pixels.

A server keeps uploads in this form. A file of a few kilobytes can hold 64 million pixels, and many
requests may be waiting.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.pictures import Picture, read_size

MAX_PIXELS_CHECKED_AT_ONCE = 2048 * 2048  # damage to a larger picture is found only by its run

Decode = Callable[[Path], Picture]


@dataclass(frozen=True)
class PictureFile:
    """Stands for a `Picture`, and holds no pixels. Its file must not change."""

    path: Path
    decode: Decode
    size: tuple[int, int]  # once it is upright
    file_hash: str

    @property
    def image(self) -> Image.Image:
        """The pixels, decoded anew each time."""
        return self.decode(self.path).image

    @property
    def is_small(self) -> bool:
        """Whether it may be decoded before its run's turn has come."""
        return self.size[0] * self.size[1] <= MAX_PIXELS_CHECKED_AT_ONCE

    @property
    def hash(self) -> str:
        """The `Picture`'s hash. The first time, this decodes it."""
        return self._hash_and_remarks[0]

    @property
    def remarks(self) -> tuple[str, ...]:
        """The `Picture`'s remarks. The first time, this decodes it."""
        return self._hash_and_remarks[1]

    @cached_property
    def _hash_and_remarks(self) -> tuple[str, tuple[str, ...]]:
        picture = self.decode(self.path)
        return picture.hash, picture.remarks

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a `Picture`, since a worker on another machine does not have the file."""
        picture = self.decode(self.path)
        return Picture, (picture.image, picture.remarks, picture.cut_out)


@lru_cache(maxsize=256)  # the page makes a recipe at every key press
def open_picture_file(path: Path, decode: Decode = Picture.load) -> PictureFile:
    """Check a picture by its header, or by decoding it if it is small."""
    with DECODER_SEMAPHORE:
        size = read_size(path)
        if size[0] * size[1] <= MAX_PIXELS_CHECKED_AT_ONCE:
            size = decode(path).size
        with path.open("rb") as file:
            file_hash = hashlib.file_digest(file, "sha256").hexdigest()
    return PictureFile(path, decode, size, file_hash)


def with_pixels(picture: Picture | PictureFile) -> Picture:
    """Return a picture itself, or the one that a file holds."""
    return picture.decode(picture.path) if isinstance(picture, PictureFile) else picture
