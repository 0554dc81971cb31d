"""Adding what FFmpeg does not write to a finished MP4 or MOV file, by ISO 14496-12."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

NO_FLAGS = bytes(4)
UTF8_IN_ANY_LOCALE = struct.pack(">II", 1, 0)


def append_tags(path: Path, tags: Mapping[str, str]) -> None:
    """Add tags of any name, in a box at the file's end that is laid out as QuickTime's metadata.

    FFmpeg writes either the tags that players show, such as the title and the cover, or tags of any
    name, such as the recipe's. It reads both, so it is left to write the first kind.
    """
    handler = _box(b"hdlr", NO_FLAGS, bytes(4), b"mdta", bytes(13))
    names = [_box(b"mdta", name.encode()) for name in tags]
    values = [
        _box(struct.pack(">I", number), _box(b"data", UTF8_IN_ANY_LOCALE, value.encode()))
        for number, value in enumerate(tags.values(), start=1)
    ]
    keys = _box(b"keys", NO_FLAGS, struct.pack(">I", len(names)), *names)
    with path.open("ab") as file:
        file.write(_box(b"meta", NO_FLAGS, handler, keys, _box(b"ilst", *values)))


def end_picture_at(path: Path, seconds: float) -> None:
    """Shorten the first track's edit list, which FFmpeg always lets run to the last frame."""
    with path.open("r+b") as file:
        movie = _enter(file, 0, b"moov")
        width = _enter_versioned(file, movie, b"mvhd")
        file.seek(2 * width, 1)  # when it was made and changed
        length = int(round(seconds * int.from_bytes(file.read(4)), 3))
        file.write(length.to_bytes(width))

        track = _enter(file, movie, b"trak")
        width = _enter_versioned(file, track, b"tkhd")
        file.seek(2 * width + 8, 1)  # those times, its id and a reserved field
        file.write(length.to_bytes(width))

        width = _enter_versioned(file, _enter(file, track, b"edts"), b"elst")
        for _ in range(int.from_bytes(file.read(4)) - 1):  # a delay comes before the frames' entry
            length -= int.from_bytes(file.read(2 * width + 4)[:width])
        file.write(length.to_bytes(width))


def _enter(file: BinaryIO, position: int, name: bytes) -> int:
    """Find the first box of a name from a position on, and return where its content starts."""
    while True:
        file.seek(position)
        size, found = struct.unpack(">I4s", file.read(8))
        if found == name:
            return position + 8
        position += size


def _enter_versioned(file: BinaryIO, position: int, name: bytes) -> int:
    """Go to the fields of a box that has a version, and return the bytes in each of its times."""
    _enter(file, position, name)
    return 8 if file.read(4)[0] else 4


def _box(name: bytes, *parts: bytes) -> bytes:
    content = b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), name) + content
