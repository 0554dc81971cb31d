"""A result as the content of an MCP answer, within the size that clients accept."""

import json
from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from mcp import types
from PIL import Image

import pipelines
from components import files
from pipelines.core.events import Output
from pipelines.core.transparency import flatten
from pipelines.files.sound import SOUND_FORMATS, write_sound
from pipelines.sharing.recipe_files import encode_png, encode_wav

# Claude Desktop refuses a whole answer of over 1,048,576 characters, and its URLs with it.
MAX_ANSWER_CHARACTERS = 1_000_000
MAX_FACTS_CHARACTERS = 200_000
PREVIEW_SIDES = (2048, 1024, 512, 256, 128)
PREVIEW_QUALITY = 85
REDUCED = "What is included here is compressed to fit. The URLs have the full quality."
LEFT_OUT = "The result is too large to include. Fetch its URL."

Media = types.ImageContent | types.AudioContent
Content = types.TextContent | Media


def to_content(result: pipelines.Result, facts: dict[str, Any], page: str) -> list[Content]:
    """Return the files' URLs, the facts as JSON, and then each picture or the sound."""
    paths = pipelines.save(result, files.passing_folder())
    urls = "\n".join(f"{page}/{files.file_address(path)}" for path in paths)
    facts = _without_the_largest(facts)
    outputs = result.outputs()
    characters_each = (MAX_ANSWER_CHARACTERS - _length([urls, json.dumps(facts)])) // len(outputs)
    max_bytes = characters_each * 3 // 4  # base64 takes four characters for three bytes

    fitted = [_fit(output, max_bytes) for output in outputs]
    media = [each for each in fitted if each]
    if len(media) < len(outputs):
        facts["notes"] = [*facts["notes"], LEFT_OUT]
    elif any(each.mimeType not in ("image/png", "audio/wav") for each in media):
        facts["notes"] = [*facts["notes"], REDUCED]
    return [as_text(urls), as_text(json.dumps(facts)), *media]


def as_text(text: str) -> types.TextContent:
    """Return text as a part of an answer."""
    return types.TextContent(type="text", text=text)


def _length(value: object) -> int:
    return len(json.dumps(value))


def _without_the_largest(facts: dict[str, Any]) -> dict[str, Any]:
    """Leave out facts, such as a long text's tokens, until the rest fit. A note names them."""
    kept = dict(facts)
    dropped = []
    # They are sent as JSON inside JSON, so their quotes are escaped once more.
    while _length(json.dumps(kept)) > MAX_FACTS_CHARACTERS:
        dropped.append(max(kept, key=lambda key: _length(kept[key])))
        del kept[dropped[-1]]
    notes = [f"Too large to include: {', '.join(dropped)}."] if dropped else []
    return kept | {"notes": [*kept.get("notes", []), *notes]}


def _fit(output: Output, max_bytes: int) -> Media | None:
    """Return the best form of an output that is no larger than this, if any is."""
    if isinstance(output.content, pipelines.Sound):
        forms = _sound_forms(output.content, output.fields, max_bytes)
    else:
        forms = _picture_forms(output.content, output.fields)
    for media_type, content in forms:
        if len(content) > max_bytes:
            continue
        data = b64encode(content).decode()
        if media_type.startswith("audio/"):
            return types.AudioContent(type="audio", data=data, mimeType=media_type)
        return types.ImageContent(type="image", data=data, mimeType=media_type)
    return None


def _picture_forms(image: Image.Image, fields: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    yield "image/png", encode_png(image, fields)
    preview = flatten(image)
    for side in PREVIEW_SIDES:
        preview.thumbnail((side, side), Image.Resampling.LANCZOS)
        file = BytesIO()
        preview.save(file, "jpeg", quality=PREVIEW_QUALITY)
        yield "image/jpeg", file.getvalue()


def _sound_forms(
    sound: pipelines.Sound, fields: dict[str, Any], max_bytes: int
) -> Iterator[tuple[str, bytes]]:
    """Yield only the forms that may fit, since an hour of sound takes long to encode."""
    if sound.samples.nbytes <= max_bytes:
        yield "audio/wav", encode_wav(sound, fields)
    seconds = len(sound.samples) / sound.sample_rate
    if seconds * (SOUND_FORMATS[".mp3"].bit_rate or 0) / 8 <= max_bytes:
        file = BytesIO()
        write_sound(file, sound.samples, sound.sample_rate, ".mp3")
        yield "audio/mpeg", file.getvalue()
