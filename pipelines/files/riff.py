"""WAV files with a chunk of our own inside. Players skip the chunks that they do not know."""

import os
import struct
from io import BytesIO
from typing import BinaryIO

CHUNK_HEADER = struct.Struct("<4sI")  # a four-letter name, and the size of the content
MAX_CHUNK_BYTES = 4 * 2**20  # of a chunk of our own
UNKNOWN_SIZE = 0x7FFF_0000  # programs that write to a pipe give this size or a larger one
FILE_HEADER_SIZE = 12  # "RIFF", the file's size and "WAVE"


def append_chunk(file: BinaryIO, name: bytes, content: bytes) -> None:
    """Add a chunk at the end of an open WAV file."""
    padding = bytes(len(content) % 2)  # every chunk takes an even number of bytes
    file.seek(0, os.SEEK_END)
    file.write(CHUNK_HEADER.pack(name, len(content)) + content + padding)
    body_size = file.tell() - CHUNK_HEADER.size
    file.seek(0)
    file.write(CHUNK_HEADER.pack(b"RIFF", body_size))


def add_chunk(wav: bytes, name: bytes, content: bytes) -> bytes:
    """Return the WAV file with one more chunk at its end."""
    file = BytesIO(wav)
    append_chunk(file, name, content)
    return file.getvalue()


def is_cut_short(file: BinaryIO) -> bool:
    """Whether a WAV file is smaller than its header says. One written to a pipe says nothing."""
    file.seek(0)
    _, body_size = CHUNK_HEADER.unpack(file.read(CHUNK_HEADER.size))
    return bool(file.seek(0, os.SEEK_END) < body_size < UNKNOWN_SIZE)


def read_chunk(file: BinaryIO, name: bytes) -> bytes | None:
    """Return the content of the named chunk. None if it is absent, or the file is not a WAV.

    One that is too large to be ours is cut short, so that it is taken for damaged.
    """
    file.seek(0)
    if not file.read(FILE_HEADER_SIZE).startswith(b"RIFF"):
        return None
    while True:
        header = file.read(CHUNK_HEADER.size)
        if len(header) < CHUNK_HEADER.size:
            return None
        chunk_name, size = CHUNK_HEADER.unpack(header)
        if chunk_name == name:
            return file.read(min(size, MAX_CHUNK_BYTES))
        file.seek(size + size % 2, os.SEEK_CUR)
