"""A mask: the part of the first input image to repaint. Once it is read, that part is white."""

from functools import lru_cache, partial
from pathlib import Path

from PIL import Image

from pipelines.core.errors import InputError
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.picture_files import PictureFile, open_picture_file, with_pixels
from pipelines.files.pictures import Decoded, Picture, decode
from pipelines.flow import mask_regions

MAX_SHAPE_MISMATCH = 0.02  # of the aspect ratio, beside a pixel of rounding


class MaskFile(PictureFile):
    """A mask that stays in its file. A recipe has it read beside its first input image."""


def load_mask(source: object, picture: Picture | PictureFile | None = None) -> Picture:
    """Read a mask as pure black and white.

    `picture` is the one to repaint. It tells a copy with an erased hole from paint on a layer.
    """
    if isinstance(source, Picture):  # such as the mask of another recipe
        marked = mask_regions.find_region(Decoded(source.cut_out or source.image), picture)
        return Picture(marked.image, marked.remarks or source.remarks)
    return mask_regions.find_region(decode(source), picture)


def load_clear_area(source: object, picture: PictureFile | None = None) -> Picture:
    """Read a mask whose clear part is the one to repaint whatever its colours, as OpenAI's is."""
    original = with_pixels(picture) if picture else None
    return Picture(mask_regions.transparent_region(decode(source).image, original))


def find_stored_region(source: object, stored_hash: str) -> Picture | None:
    """Return a mask's white part or its clear part, if a stored recipe was made with that one."""
    if isinstance(source, Picture | PictureFile):
        return None
    image = decode(source).image
    readings = (
        Picture(read(image))
        for read in (mask_regions.white_region, mask_regions.transparent_region)
    )
    return next((reading for reading in readings if reading.hash == stored_hash), None)


def open_mask(source: object, picture: Picture | PictureFile | None) -> Picture | PictureFile:
    """Return a recipe's mask, given its first input image. An upload stays in its file."""
    if not isinstance(source, PictureFile):
        return load_mask(source, picture)
    if not isinstance(source, MaskFile):  # whoever opened it has said how to read it
        return source
    if isinstance(picture, Picture):
        return load_mask(source.path, picture)
    return open_mask_file(source.path, picture)


@lru_cache(maxsize=256)  # the page makes a recipe at every key press
def open_mask_file(path: Path, picture: PictureFile | None = None) -> MaskFile:
    """Check a mask's file, and leave its pixels in it."""
    file = open_picture_file(path)
    mask = MaskFile(path, partial(load_mask, picture=picture), file.size, file.file_hash)
    if picture and picture.is_small and mask.is_small:
        with DECODER_SEMAPHORE:
            with_pixels(mask)  # to refuse an ambiguous one before it waits in a queue
    return mask


def open_clear_area_file(path: Path, picture: PictureFile | None = None) -> PictureFile:
    """Check a file whose clear part is the one to repaint, and leave its pixels in it."""
    file = open_picture_file(path)
    return PictureFile(path, partial(load_clear_area, picture=picture), file.size, file.file_hash)


def has_clear_area(path: Path) -> bool:
    """Whether any part of a picture is clear. This decodes it."""
    with DECODER_SEMAPHORE:
        return load_clear_area(path).image.getbbox() is not None


def require_same_shape(mask_size: tuple[int, int], image_size: tuple[int, int]) -> None:
    """Refuse a mask that is not of the image's shape. It may be larger or smaller."""
    scale = max(mask_size) / max(image_size)
    for mask_side, image_side in zip(mask_size, image_size, strict=True):
        if abs(mask_side - scale * image_side) > 1 + MAX_SHAPE_MISMATCH * mask_side:
            raise InputError(
                f"The mask is {mask_size[0]} x {mask_size[1]}, and the first image is "
                f"{image_size[0]} x {image_size[1]}. They may differ in size, but not in shape."
            )


def paste_repainted(original: Picture, drawn: Image.Image, mask: Image.Image) -> Image.Image:
    """Return the original with its masked part taken from a drawing. No other pixel changes.

    A cut-out keeps its alpha outside the mask, and is opaque inside it.
    """
    kept = original.cut_out or original.image
    drawn = drawn.resize(kept.size, Image.Resampling.LANCZOS).convert(kept.mode)
    return Image.composite(drawn, kept, mask.resize(kept.size, Image.Resampling.NEAREST))
