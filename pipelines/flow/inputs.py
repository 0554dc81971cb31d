"""The sizes that a run's input images are used at, and the size that it draws at."""

from PIL import Image

from pipelines.flow.family import Size, family_of
from pipelines.flow.settings import FlowSettings


def fit_input_images(settings: FlowSettings) -> list[Image.Image]:
    """Return the input images at the sizes that the model will see."""
    family = family_of(settings.entry)
    images = [family.fit_input(settings, picture.image) for picture in settings.image]
    if settings.mask:  # the result is laid over the whole image, so none of it may be cropped off
        images[0] = settings.image[0].image.resize(images[0].size, Image.Resampling.BICUBIC)
    return images


def drawing_size(settings: FlowSettings, input_sizes: list[Size]) -> Size:
    """Return the size that the model draws at, given those of the fitted input images."""
    if settings.starts_from_image:
        return input_sizes[0]
    if input_sizes and settings.match_input_size:
        return input_sizes[family_of(settings.entry).size_giving_input]
    return settings.width, settings.height


def estimate_drawn_pixels(settings: FlowSettings) -> int:
    """Return about how many pixels the model draws, without resizing any image."""
    sizes = []
    for picture in settings.image:
        scale = min(1, settings.max_input_size / max(picture.size))
        width, height = (max(1, round(side * scale)) for side in picture.size)
        sizes.append((width, height))
    width, height = drawing_size(settings, sizes)
    return width * height


def describe_sizes(settings: FlowSettings) -> list[str]:
    """Return sentences on the size that each input image is used at, and on the result's size."""
    originals = [picture.size for picture in settings.image]
    fitted = [family_of(settings.entry).fitted_size(settings, size) for size in originals]
    sentences = [
        f"The {original[0]} x {original[1]} image is used at {used[0]} x {used[1]}."
        for original, used in zip(originals, fitted, strict=True)
    ]
    width, height = originals[0] if settings.mask else drawing_size(settings, fitted)
    return [*sentences, f"The result will be {width} x {height}."]
