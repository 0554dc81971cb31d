"""The brush, and a mask in the form that it takes and gives: a PNG's data: address."""

import math
from base64 import b64decode
from pathlib import Path

from PIL import Image

from components.files import keep_as_upload
from components.views.rendering import data_address
from pipelines import InputError
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.picture_files import open_picture_file
from pipelines.files.pictures import read_size
from pipelines.flow.masks import load_mask

PNG_ADDRESS = "data:image/png;base64,"
MAX_PIXELS = 13_000_000  # it is decoded before any queue; a 12-megapixel photo's fits
MAX_ADDRESS_LENGTH = 4 * 10**6  # it is sent with each of the visitor's actions


def to_address(mask_file: Path, image_file: Path | None = None) -> str:
    """Return a mask as the brush paints one: white where to repaint, and clear elsewhere.

    `image_file` is the picture to repaint, of which the mask may be a copy with an erased hole.
    """
    if math.prod(read_size(mask_file)) > MAX_PIXELS:
        raise InputError(
            f"The page takes a mask of up to {MAX_PIXELS:,} pixels. Scale it down: it may be "
            "smaller than its image."
        )
    picture = None
    if image_file and math.prod(read_size(image_file)) <= MAX_PIXELS:
        picture = open_picture_file(image_file)
    with DECODER_SEMAPHORE:
        mask = load_mask(mask_file, picture).image.convert("L")
        address = data_address(Image.merge("LA", (mask, mask)), lossless=True)
    if len(address) > MAX_ADDRESS_LENGTH:
        raise InputError("This mask has too much fine detail for the page. Scale it down.")
    return address


def to_file(address: str) -> Path:
    """Return a file in the page's cache that holds the brush's mask. Equal masks share one."""
    try:
        content = b64decode(address.removeprefix(PNG_ADDRESS), validate=True)
    except ValueError:
        raise InputError("The mask cannot be read. Clear it, and paint it again.") from None
    return keep_as_upload(content, "mask.png")
