"""Resizing input images as BAGEL does. Nothing is cropped, so their shape shifts a little."""

import math

from PIL import Image

from pipelines.flow.family import Size

MAX_PIXELS = 1_806_336
VAE_SHORTEST_SHARE = 1 / 2  # of the longest side
# The published SigLIP sees sides of 16 to 70 patches. One of another size keeps that proportion.
VISION_SHORTEST_SHARE = 16 / 70


def fit_for_vae(image: Image.Image, longest: int, patch_size: int) -> Image.Image:
    """Resize an image to whole patches, with sides from half of `longest` up to it if it can."""
    return image.resize(size_for_vae(image.size, longest, patch_size), Image.Resampling.BICUBIC)


def size_for_vae(size: Size, longest: int, patch_size: int) -> Size:
    """Return the size that `fit_for_vae` gives to an image of this size."""
    return _fit(size, longest, round(longest * VAE_SHORTEST_SHARE), patch_size)


def fit_for_vision(image: Image.Image, longest_in_patches: int, patch_size: int) -> Image.Image:
    """Resize the image that the VAE sees again, for SigLIP."""
    shortest_in_patches = math.ceil(round(longest_in_patches * VISION_SHORTEST_SHARE, 6))
    size = _fit(
        image.size, longest_in_patches * patch_size, shortest_in_patches * patch_size, patch_size
    )
    return image.resize(size, Image.Resampling.BICUBIC)


def _fit(size: Size, longest: int, shortest: int, stride: int) -> Size:
    def scaled(size: Size, factor: float) -> Size:
        width, height = (
            max(stride, stride * round(round(side * factor) / stride)) for side in size
        )
        return width, height

    size = scaled(size, max(min(longest / max(size), 1), shortest / min(size)))
    if math.prod(size) > MAX_PIXELS:
        size = scaled(size, MAX_PIXELS / math.prod(size))  # upstream takes no square root
    if max(size) > longest:
        size = scaled(size, longest / max(size))
    return size
