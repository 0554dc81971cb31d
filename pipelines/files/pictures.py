"""Reading an input picture in any usual format, as upright 8-bit sRGB."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffImagePlugin, UnidentifiedImageError

from pipelines.core.errors import InputError
from pipelines.core.knobs import HASH_PREFIX
from pipelines.core.transparency import flatten
from pipelines.files.high_bit_depth import open_tiff, read_samples, to_levels
from pipelines.files.paths import input_path, read_error

MAX_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF", "BMP")
# The decoders have no common error for a damaged file.
DECODING_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    RuntimeError,
    LookupError,
    struct.error,
    zlib.error,
)
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)  # in EXIF
UNSIGNED_SAMPLES = (1,)  # the default of a TIFF's SampleFormat tag

pi_heif.register_heif_opener(thumbnails=False)


@dataclass(frozen=True)
class Picture:
    """An input picture, ready for a model."""

    image: Image.Image
    # What its user may not expect. Each completes the sentence "The picture ...".
    remarks: tuple[str, ...] = ()
    # In RGBA, if it is partly clear. `image` is then this picture laid on white.
    cut_out: Image.Image | None = None

    @classmethod
    def load(cls, source: object) -> "Picture":
        """Make one from a file's path or from a PIL image."""
        if isinstance(source, Picture):
            return source
        image, remarks = decode(source)
        flat = _without_metadata(flatten(image))
        cut_out = image.convert("RGBA") if image.has_transparency_data else None
        if cut_out is None or cut_out.getchannel("A").getextrema() == (255, 255):
            return cls(flat, remarks)
        if flat.getcolors(maxcolors=1) and not remarks:
            remarks = ("is blank once its clear parts are white. Give it a background first",)
        return cls(flat, remarks, _without_metadata(cut_out))

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        return self.image.size

    @property
    def hash(self) -> str:
        """A hash of the pixels that a model sees, however the file was saved."""
        digest = hashlib.sha256(repr(self.image.size).encode())
        digest.update(self.image.tobytes())
        return HASH_PREFIX + digest.hexdigest()


class Decoded(NamedTuple):
    """A picture that is upright and in 8-bit sRGB, with its palette and its transparency."""

    image: Image.Image
    remarks: tuple[str, ...] = ()  # there is one if its levels had to be stretched


def decode(source: object) -> Decoded:
    """Read a file's path or a PIL image."""
    if isinstance(source, Image.Image):
        return _decode_image(source)
    if not isinstance(source, str | Path):
        raise InputError(f"image must be a path or a PIL image, not {type(source).__name__}.")
    path = input_path(source, "image")
    with _report_unreadable(path):
        try:
            with Image.open(path, formats=FORMATS) as image:
                return _decode_image(image)
        except UnidentifiedImageError:
            with open_tiff(path) as page:
                return _from_deep_samples(read_samples(page))


def read_size(path: Path) -> tuple[int, int]:
    """Return a picture's width and height once it is upright, from its header alone."""
    with _report_unreadable(path):
        try:
            with Image.open(path, formats=FORMATS) as image:
                _require_allowed_size(*image.size)
                return image.size[::-1] if _lies_on_its_side(image) else image.size
        except UnidentifiedImageError:
            with open_tiff(path) as page:
                return page.imagewidth, page.imagelength


def _lies_on_its_side(image: Image.Image) -> bool:
    if image.format == "TIFF":  # Pillow has already swapped its sides
        return False
    exif = Image.Image.getexif(image)  # a PNG's own method would decode it
    return exif.get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS


def _require_allowed_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(
            f"The picture is {width} x {height}; it needs from 1 to {MAX_PIXELS:,} pixels."
        )


@contextmanager
def _report_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path.name} has over {MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path.name} is not a picture in a readable format, such as PNG, JPEG or HEIC."
        ) from None
    except DECODING_ERRORS as error:
        raise read_error(path, "picture", error) from None


def _decode_image(image: Image.Image) -> Decoded:
    """Apply the picture's rotation and colour profile."""
    _require_allowed_size(*image.size)
    upright = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        return Decoded(_to_srgb(upright))

    samples = np.asarray(upright)  # deep grey, which Pillow would clip to 0 and 255
    if _is_unsigned_32_bit_tiff(image):
        samples = samples.view(np.uint32)
    return _from_deep_samples(samples[..., np.newaxis])


def _is_unsigned_32_bit_tiff(image: Image.Image) -> bool:
    """Pillow reads such a file as signed, so that its brighter half is negative."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or image.mode != "I":
        return False
    return image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, UNSIGNED_SAMPLES) == UNSIGNED_SAMPLES


def _from_deep_samples(samples: np.ndarray) -> Decoded:
    """Make a picture from [height, width, channels]: grey or RGB, and then perhaps alpha."""
    colour_channels = 3 if samples.shape[-1] >= 3 else 1
    levels, remark = to_levels(samples[..., :colour_channels])
    image = Image.fromarray(levels if colour_channels == 3 else levels[..., 0])
    if samples.shape[-1] > colour_channels:
        alpha, _ = to_levels(samples[..., -1])
        image.putalpha(Image.fromarray(alpha))
    return Decoded(image, (remark,) if remark else ())


def _without_metadata(image: Image.Image) -> Image.Image:
    """Drop the file's profile and EXIF, which would be saved with a result made from it."""
    image.info = {}
    return image


def _to_srgb(image: Image.Image) -> Image.Image:
    """Convert from the embedded colour profile, such as a phone's Display P3 or a printer's."""
    embedded = image.info.get("icc_profile")
    if not embedded or image.mode not in ("RGB", "RGBA", "CMYK"):
        return image
    try:
        profile = ImageCms.ImageCmsProfile(BytesIO(embedded))
        if "sRGB" in ImageCms.getProfileDescription(profile):
            return image
        srgb = ImageCms.createProfile("sRGB")
        mode = "RGB" if image.mode == "CMYK" else image.mode
        return ImageCms.profileToProfile(image, profile, srgb, outputMode=mode) or image
    except (OSError, ImageCms.PyCMSError):  # viewers ignore a damaged profile too
        return image
