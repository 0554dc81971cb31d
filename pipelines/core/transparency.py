"""Showing a picture that may be partly clear where only colours will do."""

from PIL import Image


def flatten(image: Image.Image, background: str = "white") -> Image.Image:
    """Return a picture in RGB, with the background showing through any clear parts."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    backdrop = Image.new("RGBA", image.size, background)
    return Image.alpha_composite(backdrop, image.convert("RGBA")).convert("RGB")
