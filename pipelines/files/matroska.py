"""Stating a picture's aspect ratio in a Matroska file, for which PyAV has no setting.

FFmpeg takes the ratio from a field of the stream that PyAV does not expose. So the track's title is
written with padding, and in the finished file the display size takes the padding's place. Nothing
else moves. The elements are those of RFC 9559.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

TITLE_PADDING = "\x7f" * 64

SEGMENT = b"\x18\x53\x80\x67"
TRACKS = b"\x16\x54\xae\x6b"
TRACK_ENTRY = b"\xae"
TRACK_NUMBER = b"\xd7"
NAME = b"\x53\x6e"
VIDEO = b"\xe0"
DISPLAY_WIDTH = b"\x54\xb0"
DISPLAY_HEIGHT = b"\x54\xba"
DISPLAY_UNIT = b"\x54\xb2"  # left out, it means pixels
PIXEL_HEIGHT = b"\xba"
PIXEL_WIDTH = b"\xb0"
PIXEL_CROPS = ((b"\x54\xcc", b"\x54\xdd"), (b"\x54\xbb", b"\x54\xaa"))  # sides; top and bottom
VOID = b"\xec"
SIZE_BYTES = 4  # of the elements that are written here


def set_aspect_ratios(path: Path, sample_aspect_ratios: Mapping[int, Fraction]) -> None:
    """Give pictures their ratios, by their streams' indices. Each title ends in `TITLE_PADDING`."""
    with path.open("r+b") as file:
        next(size for name, size in _walk(file) if name == SEGMENT)
        next(size for name, size in _walk(file) if name == TRACKS)
        for name, size in _walk(file):
            if name != TRACK_ENTRY:
                break
            position = file.tell()
            track = _parse(file.read(size))
            ratio = sample_aspect_ratios.get(int.from_bytes(dict(track)[TRACK_NUMBER]) - 1)
            if ratio:
                content = b"".join(_rewrite(name, value, ratio) for name, value in track)
                spare = size - len(content) - len(VOID) - SIZE_BYTES
                file.seek(position)
                file.write(content + _element(VOID, bytes(spare)))


def _rewrite(name: bytes, value: bytes, ratio: Fraction) -> bytes:
    """Return one element of a picture's track, as it should be."""
    if name == NAME:
        title = value.removesuffix(TITLE_PADDING.encode())
        return _element(NAME, title) if title else b""
    if name == VIDEO:
        video = dict(_parse(value))
        width, height = (
            int.from_bytes(video[side]) - sum(int.from_bytes(video.get(each, b"")) for each in crop)
            for side, crop in zip((PIXEL_WIDTH, PIXEL_HEIGHT), PIXEL_CROPS, strict=True)
        )
        video.pop(DISPLAY_UNIT, None)
        display_width = width * ratio
        # Players take only the ratio from these, so it is kept exact where the width is not whole.
        scale = display_width.denominator if display_width.numerator < 2**24 else 1
        video[DISPLAY_WIDTH] = round(scale * display_width).to_bytes(4)
        video[DISPLAY_HEIGHT] = (scale * height).to_bytes(4)
        value = b"".join(_element(*child) for child in video.items())
    return _element(name, value)


def _element(name: bytes, value: bytes) -> bytes:
    size_bytes = 1 if len(value) < 127 and name != VOID else SIZE_BYTES
    return name + (1 << 7 * size_bytes | len(value)).to_bytes(size_bytes) + value


def _parse(content: bytes) -> list[tuple[bytes, bytes]]:
    file = BytesIO(content)
    return [(name, file.read(size)) for name, size in _walk(file)]


def _walk(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each element's id and size, with the file at the start of its content."""
    while name := _read_number(file):
        coded_size = _read_number(file)
        size = int.from_bytes(coded_size) - (1 << 7 * len(coded_size))
        end = file.tell() + size
        yield name, size
        file.seek(end)


def _read_number(file: BinaryIO) -> bytes:
    """Read a number whose first byte has one leading zero for each byte that follows."""
    first = file.read(1)
    return first and first + file.read(8 - first[0].bit_length())
