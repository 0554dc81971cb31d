"""Files that carry their recipe: lossless PNG, sound, video and JSON."""

import json
import re
import struct
from collections.abc import Mapping
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, PngImagePlugin

from pipelines.core.errors import InputError
from pipelines.core.events import Output, Sound
from pipelines.core.knobs import normalise_key
from pipelines.core.sizes import has_too_many_values
from pipelines.files import riff, sound
from pipelines.files.containers import VIDEO_FORMATS
from pipelines.files.media import read_recipe_tag
from pipelines.files.muxing import write_dubbed_video
from pipelines.files.text import MAX_TEXT_BYTES, read_text
from pipelines.files.writing import Content
from pipelines.speech.settings import CUT_OFF_KEY

PNG_KEY = "triptych"
# What may come before a JSON file's first brace: spaces, byte-order marks and UTF-16's zeros.
LEADING_BYTES = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"
# How a typed recipe begins: as JSON, or with a comment or a Markdown fence, which get an error.
TEXT_OPENINGS = (b"{", b"[", b"/", b"#", b"`")
JSON_OBJECT = re.compile(r"""\A\s*\{|["']kind["']""")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
PNG_CHECKSUM_BYTES = 4
NO_RECIPE = (
    "{} has no recipe in it. Triptych's own pictures, sounds, videos and JSON files have one, but "
    "editors and chat apps often remove it."
)


class NoRecipeError(InputError):
    """A file is whole, as far as can be told, but it is not one that carries a recipe."""


def default_suffix(output: Output) -> str:
    """Return the suffix of an output's file when the user names none."""
    if output.dub:
        return output.dub.suffix
    return ".wav" if isinstance(output.content, Sound) else ".png"


def write_output(output: Output, suffix: str, path: Path) -> None:
    """Write one of a result's outputs in the format of this suffix, with its recipe inside."""
    content = output.content
    recipe = json.dumps(output.fields)
    if not isinstance(content, Sound):
        path.write_bytes(encode_png(content, output.fields))
    elif output.dub and suffix in VIDEO_FORMATS:
        write_dubbed_video(path, content, output.dub, suffix, recipe)
    else:
        with path.open("wb") as file:
            sound.write_sound(file, content.samples, content.sample_rate, suffix, recipe)


def encode_output(output: Output) -> Content:
    """Return what `writing` needs to make an output's file, in its default format."""
    return partial(write_output, output, default_suffix(output))


def encode_png(image: Image.Image, fields: Mapping[str, Any] | None = None) -> bytes:
    """Return a PNG file, with the recipe inside if one is given."""
    chunks = PngImagePlugin.PngInfo()
    if fields:
        chunks.add_text(PNG_KEY, json.dumps(fields))
    buffer = BytesIO()
    # One with no recipe is a preview, for which speed matters more than size.
    image.save(buffer, "PNG", pnginfo=chunks, compress_level=6 if fields else 1)
    return buffer.getvalue()


def encode_wav(piece: Sound, fields: Mapping[str, Any] | None = None) -> bytes:
    """Return a short sound as a WAV file, with the recipe inside if one is given."""
    recipe = json.dumps(fields) if fields else None
    return sound.encode_wav(piece.samples, piece.sample_rate, recipe)


def read_fields(source: str | Path) -> dict[str, Any]:
    """Return the recipe in a file, unchecked. The content tells the format, not the name."""
    return {key: value for key, value in _read_all(source).items() if key != CUT_OFF_KEY}


def is_cut_off(source: str | Path) -> bool:
    """Whether a result's file says that a limit ended its speech."""
    return bool(_read_all(source).get(CUT_OFF_KEY))


def _read_all(source: str | Path) -> dict[str, Any]:
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            start = file.read(1024)
            is_json = start.lstrip(LEADING_BYTES).startswith(TEXT_OPENINGS)
            embedded = None if is_json else _read_embedded(file, start, path)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        reason = getattr(error, "strerror", None) or "it is cut short or damaged"
        raise InputError(f"Cannot read the recipe in {path.name[:60]}: {reason}.") from None
    text = read_text(path, "recipe") if is_json else embedded
    return _parse_fields(text, path.name)


def _read_embedded(file: BinaryIO, start: bytes, path: Path) -> str | bytes | None:
    """Return the JSON inside a picture, a sound or a video, without decoding any of it."""
    if start.startswith(PNG_SIGNATURE):
        return _read_png_text(file)
    if start.startswith(b"RIFF"):
        recipe = riff.read_chunk(file, sound.RECIPE_CHUNK)
        if recipe is None and riff.is_cut_short(file):  # the recipe comes after the samples
            raise InputError(f"{path.name} is cut short. Download it again.")
        return recipe
    try:
        return read_recipe_tag(path, unreadable="")
    except InputError:  # it is neither sound nor video
        return None


def _read_png_text(file: BinaryIO) -> str | None:
    """Return a PNG's recipe, which ImageMagick and others move to after the pixels.

    Pillow's own `text` would decode the whole picture to get there.
    """
    file.seek(len(PNG_SIGNATURE))
    chunks = PngImagePlugin.PngStream(file)
    while PNG_KEY not in chunks.im_text:
        name, position, length = chunks.read()
        if name == b"IEND":
            return None
        if name in PNG_TEXT_CHUNKS and length <= MAX_TEXT_BYTES:
            chunks.im_text.clear()  # other programs' texts, which need not pile up
            chunks.call(name, position, length)
        file.seek(position + length + PNG_CHECKSUM_BYTES)
    return chunks.im_text[PNG_KEY]


def _parse_fields(text: str | bytes | None, file_name: str) -> dict[str, Any]:
    if not text:
        raise NoRecipeError(NO_RECIPE.format(file_name))
    if len(text) > MAX_TEXT_BYTES or has_too_many_values(text):
        raise InputError(f"The recipe in {file_name} is far longer than any of Triptych's.")
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(text, str) and not JSON_OBJECT.search(text):  # such as Markdown
            raise NoRecipeError(NO_RECIPE.format(file_name)) from None
        place = ""
        if isinstance(error, json.JSONDecodeError):
            place = f" at line {error.lineno}, column {error.colno}"
        raise InputError(
            f"The recipe in {file_name} is not JSON: it is cut short or has a mistake{place}."
        ) from None
    if isinstance(parsed, list) and parsed and all(isinstance(item, dict) for item in parsed):
        if len(parsed) > 1:
            raise InputError(
                f"{file_name} is a list of {len(parsed)} recipes. `triptych batch` runs them all."
            )
        parsed = parsed[0]
    if isinstance(parsed, dict):
        parsed = parsed.get("recipe", parsed)  # what --json prints has it under this key
    if not isinstance(parsed, dict):
        raise NoRecipeError(NO_RECIPE.format(file_name))
    return {normalise_key(key): value for key, value in parsed.items()}
