"""Finding the region that a mask marks, however a person or a program has marked it.

A *region* is a picture in mode L that is 255 inside and 0 outside.
"""

from functools import reduce

import numpy as np
from PIL import Image, ImageChops, ImageFilter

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
EDGE_WIDTH = 3  # in such a sample; grey this near to white is the white's edge

# Shares of the pixels.
NEARLY_ALL = 0.9
MOST = 0.6
MIN_BACKGROUND = 0.05

READ_AS_PAINT = "is read as paint on a clear layer, so its clear part is kept"
READ_AS_HOLE = "is read as having an erased hole, so its clear part is repainted"
READ_AS_LABELS = "is read as labels, so every label but the background's is repainted"
READ_AS_EDGE = "is read as white with a grey edge, so what is under half brightness is kept"
ADVICE = "Give a mask that is white where to repaint, and black elsewhere."


def find_region(mask: Decoded, picture: Picture | PictureFile | None) -> Picture:
    """Return the region that a mask marks, with a remark if the rest may have been meant."""
    if mask.image.has_transparency_data:
        layer = mask.image.convert("RGBA")
        least_alpha, most_alpha = _range(layer.getchannel("A"))
        if least_alpha < FADED_BELOW * most_alpha:
            return _region_of_a_layer(layer, picture)
    return _region_of_an_opaque_mask(mask, picture)


def white_region(mask: Image.Image) -> Image.Image:
    """Return the region that is at least half as bright as white, with clear counted as black."""
    return _at_least(flatten(mask, "black").convert("L"), WHITE_FROM)


def transparent_region(mask: Image.Image, original: Picture | None = None) -> Image.Image:
    """Return what is more transparent than opaque. In a cut-out's copy, only what was erased."""
    paint = _at_least(mask.convert("RGBA").getchannel("A"), WHITE_FROM)
    clear = ImageChops.invert(paint)
    if original and original.cut_out and _shows(original, mask.convert("RGB"), paint):
        return _erased_region(clear, original)
    return clear


def _region_of_a_layer(layer: Image.Image, picture: Picture | PictureFile | None) -> Picture:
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
        white = white_region(layer)
        return Picture(white if white.getbbox() else paint)  # the paint may be faint

    is_one_colour = all(_spread(band, core) <= TOLERANCE for band in colours.split())
    original = with_pixels(picture) if picture else None
    if original and _shows(original, colours, core):
        return _region_of_a_copy(paint, original, is_one_colour)

    if is_grey and darkest < DARK_BELOW and brightest >= WHITE_PAINT_FROM:
        levels = _sample(_brightness(colours))[_sample(core) > 0]
        midtones = (levels >= DARK_BELOW) & (levels < WHITE_PAINT_FROM)
        if midtones.sum() <= (1 - MOST) * len(levels):  # white on black, with a clear margin
            return Picture(white_region(layer))
    is_black_or_shaded = is_grey and (brightest < DARK_BELOW or not is_one_colour)
    if is_black_or_shaded or not _has_few_colours(colours, core):
        return _choose_by_shape(paint, hole)
    if _share_of_border(paint) >= NEARLY_ALL:
        raise InputError(
            "The mask is coloured all round a clear part, and is no copy of the image, so either "
            f"part could be the one to repaint. {ADVICE}"
        )
    return Picture(paint, (READ_AS_PAINT,) if _share_of_area(paint) >= MOST else ())


def _region_of_a_copy(kept: Image.Image, original: Picture, is_one_colour: bool) -> Picture:
    """Return what was erased from a copy of the picture, given the region that is still opaque."""
    clear = ImageChops.invert(kept)
    hole = _erased_region(clear, original)
    is_mostly_erased = _share_of_area(hole) > _share_of_area(kept)
    if is_one_colour and (is_mostly_erased or not original.cut_out):
        return _choose_by_shape(kept, hole)  # paint may happen to match what lies under it
    if original.cut_out:  # its border is clear already
        is_a_piece = is_mostly_erased and hole is not clear and _surrounds(hole, kept)
    else:
        is_a_piece = _share_of_border(hole) >= NEARLY_ALL
    if is_a_piece:
        raise InputError(
            "The mask is a piece of the image with clear all round it, so either the piece or its "
            f"surroundings could be the part to repaint. {ADVICE}"
        )
    return Picture(hole, (READ_AS_HOLE,) if is_mostly_erased else ())


def _choose_by_shape(paint: Image.Image, hole: Image.Image) -> Picture:
    """Return the region that is not the background, which holds the border or most of the area."""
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


def _erased_region(hole: Image.Image, original: Picture) -> Image.Image:
    """Return what was erased from a copy of a cut-out. If nothing was, return all that is clear."""
    if original.cut_out is None:
        return hole
    alpha = original.cut_out.getchannel("A").resize(hole.size, Image.Resampling.BOX)
    # In a copy of another size, the cut-out's edge is blurred, and must not pass for a hole.
    was_opaque = _at_least(alpha, WHITE_FROM if hole.size == original.size else 255)
    erased = ImageChops.darker(hole, was_opaque)
    return erased if erased.getbbox() else hole


def _region_of_an_opaque_mask(mask: Decoded, picture: Picture | PictureFile | None) -> Picture:
    """Return what stands out from the background: white, a colour, or labels."""
    colours = flatten(mask.image, "black")
    brightness = _brightness(colours)
    darkest, brightest = _range(brightness)
    has_labels = colours.getcolors(MAX_LABELS) is not None
    indices = _palette_indices(mask.image)

    if darkest == brightest == 0 and indices and _range(indices)[0] == 0:
        return Picture(_at_least(indices, 1))  # its labels were given no colours
    if not _is_grey(colours):
        return Picture(_coloured_paint(colours, has_labels, indices, picture))

    is_dim = brightest < WHITE_FROM
    was_stretched = bool(mask.remarks)
    if has_labels and darkest == 0 and (is_dim or was_stretched):
        return Picture(_at_least(brightness, 1), mask.remarks)
    if has_labels and is_dim and darkest < brightest <= MAX_LABELS:
        return _all_but_the_background(brightness)
    if is_dim and darkest + TOLERANCE < brightest:
        return Picture(_upper_half(brightness))
    if has_labels and not is_dim and _has_dim_areas(brightness):
        if not _is_a_grey_edge(brightness):
            return _all_but_the_background(brightness)
        return Picture(white_region(colours), (READ_AS_EDGE,))
    return Picture(white_region(colours))


def _has_dim_areas(levels: Image.Image) -> bool:
    """Whether the greys under half brightness are flat areas, and not noise or a thin fringe."""
    if np.count_nonzero(levels.histogram()[WHITE_PAINT_FROM:]) > 1:
        return False  # the white has noise, as in a JPEG
    is_small = max(levels.size) < max(SAMPLE_SIZE)  # enlarging would make its fringe an area
    sample = np.asarray(levels) if is_small else _sample(levels)
    is_dim = (sample > sample.min()) & (sample < WHITE_FROM)
    is_flat = _highest_nearby(sample, 1) == 255 - _highest_nearby(255 - sample, 1)
    is_area = is_dim & is_flat & (_highest_nearby(sample, EDGE_WIDTH) < WHITE_FROM)
    return bool(is_area.sum() > is_dim.sum() / 2)


def _is_a_grey_edge(levels: Image.Image) -> bool:
    """Whether a visible grey lies between the white and the black wherever they would meet."""
    sample = _sample(levels)
    is_visible = sample[sample < WHITE_FROM].max() > TOLERANCE
    beside_black = _highest_nearby(sample, 1)[sample == sample.min()]
    return bool(is_visible and beside_black.max() < WHITE_FROM)


def _all_but_the_background(labels: Image.Image) -> Picture:
    """Return every label but the background's, which is 0, or else the one on the border."""
    counts = np.bincount(_border(labels))
    background = 0 if _range(labels)[0] == 0 else int(counts.argmax())
    if background and counts[background] < MOST * counts.sum():
        raise InputError(
            "The mask has labels, but no label 0 and none that holds most of its border, so any "
            f"could be the background. {ADVICE}"
        )
    return Picture(labels.point(lambda label: 0 if label == background else 255), (READ_AS_LABELS,))


def _coloured_paint(
    colours: Image.Image,
    has_labels: bool,
    indices: Image.Image | None,
    picture: Picture | PictureFile | None,
) -> Image.Image:
    """Return the paint or the labels of an opaque mask in colour, on black or on white."""
    original = with_pixels(picture) if picture else None
    if original and original.image.tobytes() == colours.tobytes():
        return Image.new("L", colours.size)  # nothing was erased from this copy

    brightness = _brightness(colours)
    darkest = _range(brightness)[0]
    whiteness = _whiteness(colours)
    white = _at_least(whiteness, WHITE_PAINT_FROM)
    is_on_white = darkest > TOLERANCE and _share_of_border(white) >= MOST
    levels = ImageChops.invert(whiteness) if is_on_white else brightness
    paint = _at_least(levels, _range(levels)[0] + 1) if has_labels else _upper_half(levels)

    is_copy = original and _shows(original, colours, paint)
    if not is_copy and (has_labels or _has_few_colours(colours, paint)):
        background = ImageChops.invert(paint)
        is_on_dark = darkest < DARK_BELOW and _share_of_area(background) >= MIN_BACKGROUND
        if is_on_white or is_on_dark or (has_labels and darkest == 0):
            return paint
        if has_labels and indices and _share_of_border(_at_least(indices, 1)) <= 1 - MOST:
            return _at_least(indices, 1)
    raise InputError(
        "The mask is a colour picture with no clear part, and is not paint on plain black or "
        f"white, so it does not say what to repaint. {ADVICE} If you erased a hole, save the file "
        "with its transparency."
    )


def _shows(original: Picture, colours: Image.Image, region: Image.Image) -> bool:
    """Whether a region of a mask is mostly a copy of the picture, at any size."""
    own, copied = (
        np.asarray(image.resize(SAMPLE_SIZE, Image.Resampling.BOX), int)
        for image in (original.image, colours)
    )
    is_inside = np.asarray(region.resize(SAMPLE_SIZE, Image.Resampling.BOX)) == 255
    is_alike = np.abs(own - copied).max(axis=-1) <= TOLERANCE
    return bool(is_inside.any() and is_alike[is_inside].mean() >= MOST)


def _has_few_colours(colours: Image.Image, region: Image.Image) -> bool:
    """Whether a region is nearly all in a few colours, as paint is and a photograph is not."""
    pixels = _sample(colours)[_sample(region) > 0]
    _, counts = np.unique(pixels // TOLERANCE, axis=0, return_counts=True)
    return bool(np.sort(counts)[-MAX_PAINTS:].sum() >= NEARLY_ALL * len(pixels))


def _is_grey(colours: Image.Image, region: Image.Image | None = None) -> bool:
    saturation = ImageChops.subtract(_brightness(colours), _whiteness(colours))
    return _range(saturation, region)[1] <= TOLERANCE


def _whiteness(colours: Image.Image) -> Image.Image:
    """Return each pixel's weakest channel, by which pure yellow is as far from white as black."""
    return reduce(ImageChops.darker, colours.split())


def _brightness(colours: Image.Image) -> Image.Image:
    """Return each pixel's strongest channel, by which pure blue is as bright as white."""
    return reduce(ImageChops.lighter, colours.split())


def _palette_indices(image: Image.Image) -> Image.Image | None:
    return Image.frombytes("L", image.size, image.tobytes()) if image.mode == "P" else None


def _range(levels: Image.Image, region: Image.Image | None = None) -> tuple[int, int]:
    """Return the lowest and the highest level, in a region or in the whole."""
    present = np.flatnonzero(levels.histogram(region))
    return int(present[0]), int(present[-1])


def _spread(levels: Image.Image, region: Image.Image) -> int:
    lowest, highest = _range(levels, region)
    return highest - lowest


def _at_least(levels: Image.Image, threshold: float) -> Image.Image:
    return levels.point(lambda level: 255 if level >= threshold else 0)


def _upper_half(levels: Image.Image) -> Image.Image:
    """Return the region that is nearer to the highest level than to the lowest."""
    return _at_least(levels, sum(_range(levels)) / 2)


def _sample(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize(SAMPLE_SIZE, Image.Resampling.NEAREST))


def _share_of_area(region: Image.Image) -> float:
    return float(_sample(region).mean() / 255)


def _share_of_border(region: Image.Image) -> float:
    return float(_border(region).mean() / 255)


def _border(levels: Image.Image) -> np.ndarray:
    sample = _sample(levels)
    return np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])


def _highest_nearby(sample: np.ndarray, radius: int) -> np.ndarray:
    return np.asarray(Image.fromarray(sample).filter(ImageFilter.MaxFilter(2 * radius + 1)))


def _surrounds(outer: Image.Image, inner: Image.Image) -> bool:
    """Whether one region reaches as far as another on all four sides."""
    return ImageChops.lighter(outer, inner).getbbox() == outer.getbbox()
