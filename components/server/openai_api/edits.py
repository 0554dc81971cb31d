"""POST /v1/images/edits: reading its form, and finding what it asks to repaint."""

from collections.abc import Sequence
from typing import Any

import anyio
from PIL import Image
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from components import files
from components.live.services import Services
from components.server.arguments import MAX_FILES, Endpoint, find_upload
from components.server.guard import MAX_UPLOAD_BYTES, MB, is_multipart
from components.server.openai_api.fields import Reply, choose_model
from components.server.openai_api.images import ImageFields, reply_with_pictures, to_recipe
from components.server.plain_calls import read_json_object
from pipelines import InputError
from pipelines.core.sizes import MAX_KEYS
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.picture_files import PictureFile, open_picture_file
from pipelines.flow.masks import has_clear_area, load_clear_area, open_clear_area_file

ROUTE = "/v1/images/edits"


async def read_edit(request: Request) -> dict[str, Any]:
    """Return a request's fields, from a form or from JSON. `image` is a list of input files."""
    if not is_multipart(request.scope):
        return _from_json(await read_json_object(request))
    _refuse_other_websites(request)
    async with request.form(max_files=MAX_FILES, max_fields=MAX_KEYS) as form:
        return await anyio.to_thread.run_sync(_from_form, form)


def reply_with_edit(
    body: dict[str, Any], endpoints: Sequence[Endpoint], services: Services, request: Request
) -> Reply:
    """Check a request for an edit, and return its reply."""
    if not body.get("image"):
        raise InputError("image is missing. Send the picture to edit, such as -F image=@fox.png.")
    fields = ImageFields.parse(body)
    editors = [each for each in endpoints if "image" in each.recipe_class.input_files]
    endpoint, entry = choose_model(editors, fields.model)
    mask = _find_clear_area(fields)
    opened = {"mask": mask} if mask else {}
    recipe = to_recipe(fields, endpoint, entry, opened)
    return reply_with_pictures(recipe, fields, services, request, "image_edit.completed")


def _refuse_other_websites(request: Request) -> None:
    """Any website can make its visitor's browser post a form, but not with an API key."""
    origin = request.headers.get("origin")
    if origin is None or "authorization" in request.headers:
        return
    if origin.partition("://")[2] != request.headers.get("host"):
        raise InputError("A form from another website needs the header Authorization.")


def _from_form(form: FormData) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for name, part in form.multi_items():
        value = _keep(name, part) if isinstance(part, UploadFile) else part
        key = name.partition("[")[0]  # clients write a list's items as image[] or image[0]
        if key in ("image", "images"):
            body.setdefault("image", []).append(value)
        elif key in body:
            raise InputError(f"The form has {key!r:.40} twice.")
        elif value or key not in (*ImageFields.model_fields, "mask"):  # a form has no null
            body[key] = value
    return body


def _keep(name: str, part: UploadFile) -> str:
    """Put a form's file among the uploads, and return its path. An empty part is no file."""
    if (part.size or 0) > MAX_UPLOAD_BYTES:
        raise InputError(f"{name:.40} is too large: a file may have {MAX_UPLOAD_BYTES // MB} MB.")
    if not part.size and not part.filename:
        return ""
    return str(files.keep_as_upload(part.file.read(), "mask" if "mask" in name else "image"))


def _from_json(body: dict[str, Any]) -> dict[str, Any]:
    """In JSON, OpenAI's files are `images` and `mask`, each as {"image_url": "data:..."}."""

    def unwrap(file: Any) -> Any:
        return file.get("image_url", file) if isinstance(file, dict) else file

    given = body.pop("images", None) or body.get("image") or []
    images = [unwrap(file) for file in (given if isinstance(given, list) else [given])]
    return body | {"image": images, "mask": unwrap(body.get("mask"))}


def _find_clear_area(fields: ImageFields) -> PictureFile | None:
    """Return the clear area to repaint, if there is one. An opaque mask is left to the recipe.

    With no mask, it is a hole in the first picture. A clear area that reaches most of the edges
    is a cut-out's background, except to DALL-E, which takes any as its mask.
    """
    path = find_upload("image", fields.knobs["image"][0])
    if "mask" in fields.knobs:
        mask = find_upload("mask", fields.knobs["mask"])
        return open_clear_area_file(mask, open_picture_file(path)) if has_clear_area(mask) else None

    with DECODER_SEMAPHORE:
        clear = load_clear_area(path).image
    is_dall_e = "dall-e" in fields.model.lower()
    if clear.getbbox() and (is_dall_e or _is_hole(clear)):
        return open_clear_area_file(path)
    return None


def _is_hole(clear: Image.Image) -> bool:
    """Whether the white of a mask touches at most two of its four edges."""
    left, top, right, bottom = clear.getbbox() or (0, 0, *clear.size)
    return sum((left == 0, top == 0, right == clear.width, bottom == clear.height)) <= 2
