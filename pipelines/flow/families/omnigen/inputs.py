"""Resizing input images as OmniGen does."""

from PIL import Image

from pipelines.flow.family import Size


def fit_input_image(image: Image.Image, max_side: int, patch_size: int) -> Image.Image:
    """Scale an image to fit within `max_side`, and crop its centre to a whole number of patches."""
    width, height = fitted_size(image.size, max_side, patch_size)
    for size, resampling in _resizings(image.size, max_side, patch_size):
        image = image.resize(size, resampling)
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def fitted_size(size: Size, max_side: int, patch_size: int) -> Size:
    """Return the size that `fit_input_image` gives to an image of this size."""
    resizings = _resizings(size, max_side, patch_size)
    width, height = resizings[-1][0] if resizings else size
    return width // patch_size * patch_size, height // patch_size * patch_size


def _resizings(size: Size, max_side: int, patch_size: int) -> list[tuple[Size, Image.Resampling]]:
    """Return each size that an image passes through, and the filter that takes it there."""
    resizings = []
    while min(size) >= 2 * max_side:
        size = (size[0] // 2, size[1] // 2)
        resizings.append((size, Image.Resampling.BOX))
    if max(size) > max_side:
        size = _scale(size, max_side / max(size))
        resizings.append((size, Image.Resampling.BICUBIC))
    if min(size) < patch_size:
        size = _scale(size, patch_size / min(size))
        resizings.append((size, Image.Resampling.BICUBIC))
    return resizings


def _scale(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
