"""Finding the part that a mask marks, in each of the ways that people and programs mark one.

A *part* is a picture in mode L that is 255 inside and 0 outside.
"""

from functools import reduce

import numpy as np
from PIL import Image, ImageChops

from pipelines.core.errors import InputError
from pipelines.core.transparency import flatten
from pipelines.files.picture_files import PictureFile, with_pixels
from pipelines.files.pictures import Decoded, Picture

# In levels of 255.
WHITE_FROM = 128  # so that a JPEG's noise and a soft brush's fringe count as what they look like
WHITE_PAINT_FROM = 224
DARK_BELOW = 96
TOLERANCE = 24  # two colours that are no further apart in any channel count as one

FADED_BELOW = 0.75  # of the greatest opacity; an eraser at half strength makes a hole too
MAX_LABELS = 32  # a mask with more colours has soft edges or noise
MAX_PAINTS = 8
SAMPLE_SIZE = (256, 256)  # enough to judge shapes and likeness by

# Shares of the pixels.
NEARLY_ALL = 0.9
MOST = 0.6
MIN_BACKGROUND = 0.05

READ_AS_PAINT = "is read as paint on a clear layer, so its clear part is kept"
READ_AS_HOLE = "is read as having an erased hole, so its clear part is repainted"
ADVICE = "Give a mask that is white where to repaint, and black elsewhere."


def find_marks(mask: Decoded, picture: Picture | PictureFile | None) -> Picture:
    """Return the part that a mask marks, with a remark if the other part may have been meant."""
    if mask.image.has_transparency_data:
        layer = mask.image.convert("RGBA")
        least_alpha, most_alpha = _range(layer.getchannel("A"))
        if least_alpha < FADED_BELOW * most_alpha:
            return _marks_of_a_layer(layer, picture)
    return Picture(_marks_of_an_opaque_mask(mask, picture))


def white_part(mask: Image.Image) -> Image.Image:
    """Return the part that is at least half as bright as white, with clear counted as black."""
    return _at_least(flatten(mask, "black").convert("L"), WHITE_FROM)


def clear_part(mask: Image.Image) -> Image.Image:
    """Return the part that is more clear than opaque."""
    return ImageChops.invert(_at_least(mask.convert("RGBA").getchannel("A"), WHITE_FROM))


def _marks_of_a_layer(layer: Image.Image, picture: Picture | PictureFile | None) -> Picture:
    """Return either the paint of a partly clear mask, or its hole."""
    alpha = layer.getchannel("A")
    paint = _upper_half(alpha)
    hole = ImageChops.invert(paint)
    colours = layer.convert("RGB")
    # Many programs darken a stroke's fringe, so only its core tells its colour.
    core = _at_least(alpha, NEARLY_ALL * _range(alpha)[1])
    darkest, brightest = _range(_brightness(colours), core)
    is_grey = _is_grey(colours, core)

    if is_grey and darkest >= WHITE_PAINT_FROM:
        white = white_part(layer)
        return Picture(white if white.getbbox() else paint)  # the paint may be faint

    is_one_colour = all(_spread(band, core) <= TOLERANCE for band in colours.split())
    original = with_pixels(picture) if picture else None
    if original and _shows(original, colours, core):
        hole = _without_its_own_clear_part(hole, original)
        # Paint of one colour may happen to match what lies under it.
        return _choose_by_shape(paint, hole) if is_one_colour else Picture(hole)

    if is_grey and darkest < DARK_BELOW and brightest >= WHITE_PAINT_FROM:
        levels = _sample(_brightness(colours))[_sample(core) > 0]
        midtones = (levels >= DARK_BELOW) & (levels < WHITE_PAINT_FROM)
        if midtones.sum() <= (1 - MOST) * len(levels):  # white on black, with a clear margin
            return Picture(white_part(layer))
    is_black_or_shaded = is_grey and (brightest < DARK_BELOW or not is_one_colour)
    if is_black_or_shaded or not _has_few_colours(colours, core):
        return _choose_by_shape(paint, hole)
    if _share_of_border(paint) >= NEARLY_ALL:
        raise InputError(
            "The mask is coloured all round a clear part, and is no copy of the image, so either "
            f"part could be the one to repaint. {ADVICE}"
        )
    return Picture(paint, (READ_AS_PAINT,) if _share_of_area(paint) >= MOST else ())


def _choose_by_shape(paint: Image.Image, hole: Image.Image) -> Picture:
    """Return the part that is not the background, which holds the border or most of the area."""
    share = _share_of_border(paint)
    if 1 - NEARLY_ALL < share < NEARLY_ALL:
        share = (share + _share_of_area(paint)) / 2
    if share >= MOST:
        return Picture(hole, (READ_AS_HOLE,))
    if share <= 1 - MOST:
        return Picture(paint, (READ_AS_PAINT,))
    raise InputError(
        "The mask is about half clear, and its other half is not white, so either half could be "
        f"the one to repaint. {ADVICE}"
    )


def _without_its_own_clear_part(hole: Image.Image, original: Picture) -> Image.Image:
    """Return what was erased from a copy of a cut-out. If nothing was, return all that is clear."""
    if original.cut_out is None:
        return hole
    alpha = original.cut_out.getchannel("A").resize(hole.size, Image.Resampling.BOX)
    # In a copy of another size, the cut-out's edge is blurred, and must not pass for a hole.
    was_opaque = _at_least(alpha, WHITE_FROM if hole.size == original.size else 255)
    erased = ImageChops.darker(hole, was_opaque)
    return erased if erased.getbbox() else hole


def _marks_of_an_opaque_mask(mask: Decoded, picture: Picture | PictureFile | None) -> Image.Image:
    """Return what stands out from the background: white, a colour, or labels."""
    colours = flatten(mask.image, "black")
    brightness = _brightness(colours)
    darkest, brightest = _range(brightness)
    has_labels = colours.getcolors(MAX_LABELS) is not None
    indices = _palette_indices(mask.image)

    if darkest == brightest == 0 and indices and _range(indices)[0] == 0:
        return _at_least(indices, 1)  # its labels were given no colours
    is_grey = _is_grey(colours)
    was_stretched = bool(mask.remarks)
    if has_labels and darkest == 0 and is_grey and (brightest < WHITE_FROM or was_stretched):
        return _at_least(brightness, 1)
    if is_grey:
        is_dim_paint = darkest + TOLERANCE < brightest < WHITE_FROM
        return _upper_half(brightness) if is_dim_paint else white_part(colours)

    paint = _at_least(brightness, darkest + 1) if has_labels else _upper_half(brightness)
    original = with_pixels(picture) if picture else None
    if original and original.image.tobytes() == colours.tobytes():
        return Image.new("L", colours.size)  # nothing was erased from this copy
    is_copy = original and _shows(original, colours, paint)
    if not is_copy and (has_labels or _has_few_colours(colours, paint)):
        background = ImageChops.invert(paint)
        is_on_dark = darkest < DARK_BELOW and _share_of_area(background) >= MIN_BACKGROUND
        if is_on_dark or (has_labels and darkest == 0):
            return paint
        if has_labels and indices and _share_of_border(_at_least(indices, 1)) <= 1 - MOST:
            return _at_least(indices, 1)
    raise InputError(
        "The mask is a colour picture with no clear part and no plain black background, so it "
        f"does not say what to repaint. {ADVICE} A JPEG cannot hold an erased hole."
    )


def _shows(original: Picture, colours: Image.Image, part: Image.Image) -> bool:
    """Whether a part of a mask is mostly a copy of the picture, at any size."""
    own, copied = (
        np.asarray(image.resize(SAMPLE_SIZE, Image.Resampling.BOX), int)
        for image in (original.image, colours)
    )
    is_inside = np.asarray(part.resize(SAMPLE_SIZE, Image.Resampling.BOX)) == 255
    is_alike = np.abs(own - copied).max(axis=-1) <= TOLERANCE
    return bool(is_inside.any() and is_alike[is_inside].mean() >= MOST)


def _has_few_colours(colours: Image.Image, part: Image.Image) -> bool:
    """Whether a part is nearly all in a few colours, as paint is and a photograph is not."""
    pixels = _sample(colours)[_sample(part) > 0]
    _, counts = np.unique(pixels // TOLERANCE, axis=0, return_counts=True)
    return bool(np.sort(counts)[-MAX_PAINTS:].sum() >= NEARLY_ALL * len(pixels))


def _is_grey(colours: Image.Image, part: Image.Image | None = None) -> bool:
    weakest_channel = reduce(ImageChops.darker, colours.split())
    return _range(ImageChops.subtract(_brightness(colours), weakest_channel), part)[1] <= TOLERANCE


def _brightness(colours: Image.Image) -> Image.Image:
    """Return each pixel's strongest channel, by which pure blue is as bright as white."""
    return reduce(ImageChops.lighter, colours.split())


def _palette_indices(image: Image.Image) -> Image.Image | None:
    return Image.frombytes("L", image.size, image.tobytes()) if image.mode == "P" else None


def _range(levels: Image.Image, part: Image.Image | None = None) -> tuple[int, int]:
    """Return the lowest and the highest level, in a part or in the whole."""
    present = np.flatnonzero(levels.histogram(part))
    return int(present[0]), int(present[-1])


def _spread(levels: Image.Image, part: Image.Image) -> int:
    lowest, highest = _range(levels, part)
    return highest - lowest


def _at_least(levels: Image.Image, threshold: float) -> Image.Image:
    return levels.point(lambda level: 255 if level >= threshold else 0)


def _upper_half(levels: Image.Image) -> Image.Image:
    """Return the part that is nearer to the highest level than to the lowest."""
    return _at_least(levels, sum(_range(levels)) / 2)


def _sample(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize(SAMPLE_SIZE, Image.Resampling.NEAREST))


def _share_of_area(part: Image.Image) -> float:
    return float(_sample(part).mean() / 255)


def _share_of_border(part: Image.Image) -> float:
    sample = _sample(part)
    return float(np.mean([sample[0], sample[-1], sample[:, 0], sample[:, -1]]) / 255)
