"""POST /v1/images/generations, and the fields and the reply that edits share with it."""

import json
import re
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import closing
from io import BytesIO
from typing import Any, Literal

from PIL import Image, ImageOps
from pydantic import Field
from starlette.requests import Request

import pipelines
from components import files
from components.gradio_internals import page_address, route_path
from components.live.services import Services
from components.server.arguments import Endpoint
from components.server.calls import as_gradio_request, describe_result, run_in_turn
from components.server.login import sign
from components.server.openai_api.fields import (
    EVENT_STREAM,
    Chunks,
    OpenAIFields,
    Reply,
    choose_model,
    server_sent_event,
)
from pipelines.core.entry import ModelEntry
from pipelines.core.events import Output
from pipelines.core.knobs import Range
from pipelines.core.recipe import MAX_COUNT, Recipe
from pipelines.core.transparency import flatten
from pipelines.files import writing
from pipelines.sharing.recipe_files import encode_png

ROUTE = "/v1/images/generations"
SIZE = re.compile(r"([1-9][0-9]{0,5}) *[x\u00d7] *([1-9][0-9]{0,5})")
MAX_SIDE = 4096
MAX_PIXELS = 20_000_000  # of all of a request's pictures: ten of OpenAI's 1792 x 1024

Size = tuple[int, int]  # the width and the height


class ImageFields(OpenAIFields):
    """A request for pictures."""

    prompt: str = ""  # a class may take its place
    n: int = Field(default=1, ge=1, le=MAX_COUNT)
    size: str = "auto"
    response_format: Literal["url", "b64_json"] | None = None
    output_format: Literal["png", "jpeg", "webp", "gif"] = "png"
    output_compression: int = Field(default=100, ge=0, le=100)
    stream: bool = False
    # Clients send these, and they change nothing here.
    background: Any = None
    complexity: Any = None
    input_fidelity: Any = None
    moderation: Any = None
    partial_images: Any = None
    quality: Any = None
    safety_identifier: Any = None
    style: Any = None


def reply_with_images(
    body: dict[str, Any], endpoints: Sequence[Endpoint], services: Services, request: Request
) -> Reply:
    """Check a request for pictures, and return its reply."""
    fields = ImageFields.parse(body)
    endpoint, entry = choose_model(endpoints, fields.model)
    recipe = to_recipe(fields, endpoint, entry, opened={})
    return reply_with_pictures(recipe, fields, services, request, "image_generation.completed")


def to_recipe(
    fields: ImageFields, endpoint: Endpoint, entry: ModelEntry, opened: Mapping[str, object]
) -> Recipe:
    """Return a request's recipe. `opened` has the input files that are open already."""
    size = _parse_size(fields.size)
    recipe = endpoint.to_recipe(_to_arguments(fields, size, endpoint, entry), **opened)
    if size and size[0] * size[1] * recipe.output_count > MAX_PIXELS:
        raise pipelines.InputError(
            f"size is too large: the pictures may have {MAX_PIXELS:,} pixels together."
        )
    return recipe


def reply_with_pictures(
    recipe: Recipe, fields: ImageFields, services: Services, request: Request, event_type: str
) -> Reply:
    """Return the reply that runs a recipe. If it is streamed, each picture is such an event."""
    size = _parse_size(fields.size)

    def make_pictures() -> Chunks:
        with closing(run_in_turn(recipe, services, as_gradio_request(request))) as events:
            for event in events:
                if isinstance(event, pipelines.Result):
                    result = event
                yield b""

        outputs = result.outputs()
        width, height = _image_of(outputs[0]).size
        notes = describe_result(recipe, result, services)["notes"]
        if size and size != (width, height):
            notes.append(f"{recipe.model} drew {width}x{height}, which was scaled to fit the size.")
        is_clear = _image_of(outputs[0]).has_transparency_data and fields.output_format != "jpeg"
        facts = {
            "model": recipe.model,
            "size": "{}x{}".format(*size or (width, height)),
            "background": "transparent" if is_clear else "opaque",
            "output_format": fields.output_format,
            "notes": notes,
        }
        page = page_address(request, route_path(request.scope))
        items = _describe_pictures(outputs, size, fields, page)
        now = int(time.time())
        if not fields.stream:
            yield json.dumps({"created": now, "data": items} | facts).encode()
            return
        for item in items:
            completed = {"type": event_type, "created_at": now, "quality": "auto"}
            yield server_sent_event(completed | facts | item, is_named=True)

    media_type = EVENT_STREAM if fields.stream else "application/json"
    return Reply(media_type, make_pictures(), is_streamed=fields.stream)


def _parse_size(text: str) -> Size | None:
    """Return the size that is asked for, or None to leave it to the model."""
    tidied = text.strip().lower()
    if tidied in ("", "auto"):
        return None
    match = SIZE.fullmatch(tidied)
    if not match or max(int(match[1]), int(match[2])) > MAX_SIDE:
        raise pipelines.InputError(
            f"size must be auto, or like 1024x1024 with sides up to {MAX_SIDE}, not {text!r:.40}."
        )
    return int(match[1]), int(match[2])


def _to_arguments(
    fields: ImageFields, size: Size | None, endpoint: Endpoint, entry: ModelEntry
) -> dict[str, Any]:
    """Put OpenAI's fields into our knobs. A knob that is given by its own name has the last say."""
    arguments: dict[str, Any] = {"model": entry.name, "count": fields.n}
    # The client insists on a prompt, even beside a class.
    if not fields.knobs.keys() & {"class", "class_"}:
        reads_text = "prompt" not in endpoint.recipe_class.unused_by(entry)
        arguments["prompt" if reads_text else "class"] = fields.prompt

    knobs = endpoint.recipe_class.knobs(entry)
    if size and "width" in knobs and knobs["width"].range:
        width, height = _nearest_size(size, knobs["width"].range)
        arguments |= {"width": width, "height": height}
    return arguments | fields.knobs


def _nearest_size(size: Size, sides: Range) -> Size:
    """Return the size within a model's limits that is most like this one, in scale and shape."""
    scale = min(max(1, sides.low / min(size)), sides.high / max(size))
    width, height = (max(sides.low, round(scale * side / sides.step) * sides.step) for side in size)
    return int(width), int(height)


def _describe_pictures(
    outputs: Sequence[Output], size: Size | None, fields: ImageFields, page: str
) -> list[dict[str, Any]]:
    """Return the JSON of each picture.

    With no `response_format` it has both forms, since OpenAI's default differs by model.
    """
    has_data = fields.stream or fields.response_format != "url"
    has_url = not fields.stream and fields.response_format != "b64_json"
    folder = files.passing_folder() if has_url else None
    items = []
    for output in outputs:
        content = _encode(output, size, fields)
        item = {"seed": output.fields["seed"]}
        if has_data:
            item["b64_json"] = b64encode(content).decode()
        if folder:
            name = f"{output.fields['kind']}-{output.fields['seed']}.{fields.output_format}"
            path = writing.write_new_file(content, folder / name)
            item["url"] = f"{page}/{sign(files.file_address(path))}"
        items.append(item)
    return items


def _encode(output: Output, size: Size | None, fields: ImageFields) -> bytes:
    image = _image_of(output)
    if size and size != image.size:
        image = ImageOps.fit(image, size, Image.Resampling.LANCZOS)
    if fields.output_format == "png":
        return encode_png(image, output.fields)
    if fields.output_format == "jpeg":
        image = flatten(image)
    file = BytesIO()
    image.save(file, fields.output_format, quality=fields.output_compression)
    return file.getvalue()


def _image_of(output: Output) -> Image.Image:
    assert isinstance(output.content, Image.Image)
    return output.content
