"""Writing 16-bit mono sound as WAV, FLAC, MP3 or Ogg, and reading back a result's sound."""

from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from pipelines.files import riff
from pipelines.files.media import RECIPE_TAG, open_media
from pipelines.files.spool import Samples, iterate_blocks

RECIPE_CHUNK = b"trip"  # a WAV file's tag


class SoundFormat(NamedTuple):
    """How to write one kind of file, in FFmpeg's names."""

    container: str
    codec: str
    bit_rate: int | None = None  # a lossless codec has none
    sample_rate: int | None = None  # if the codec does not take the speech's own


SOUND_FORMATS = {
    ".wav": SoundFormat("wav", "pcm_s16le"),
    ".flac": SoundFormat("flac", "flac"),
    ".mp3": SoundFormat("mp3", "libmp3lame", 64_000),
    ".ogg": SoundFormat("ogg", "libopus", 48_000, sample_rate=48_000),
}


class _GuardedFile:
    """A file that keeps its first error back, such as that of a full disk.

    FFmpeg goes on writing after an error, and PyAV prints a traceback for each further one.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def write(self, content: bytes) -> int:
        self._attempt(self._file.write, content)
        return len(content)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._attempt(self._file.seek, offset, whence)

    def tell(self) -> int:
        return self._attempt(self._file.tell)

    def raise_error(self) -> None:
        """Raise the error that was kept back, if any."""
        if self._error:
            raise self._error

    def _attempt(self, method: Callable[..., int], *arguments: object) -> int:
        try:
            return 0 if self._error else method(*arguments)
        except OSError as error:
            self._error = error
            return 0


def write_sound(
    file: BinaryIO, samples: Samples, sample_rate: int, suffix: str, recipe: str | None = None
) -> None:
    """Write samples to an empty file, in the format of this suffix. `recipe` goes into a tag."""
    sound_format = SOUND_FORMATS[suffix]
    options = {"fflags": "+bitexact"}  # no encoder's name or random serial number in the file
    guarded = _GuardedFile(file)
    with av.open(guarded, "w", sound_format.container, container_options=options) as container:
        if recipe and suffix != ".wav":
            container.metadata[RECIPE_TAG] = recipe
        stream = add_sound_stream(container, sound_format, sample_rate)
        for frame in to_frames(samples, sample_rate):
            container.mux(stream.encode(frame))
            guarded.raise_error()
        container.mux(stream.encode(None))
    guarded.raise_error()
    if recipe and suffix == ".wav":
        riff.append_chunk(file, RECIPE_CHUNK, recipe.encode())


def add_sound_stream(
    container: OutputContainer, sound_format: SoundFormat, sample_rate: int
) -> av.AudioStream:
    """Add the stream that encodes mono sound of this sample rate in this format."""
    stream = container.add_stream(
        sound_format.codec, rate=sound_format.sample_rate or sample_rate, layout="mono"
    )
    stream = cast(av.AudioStream, stream)
    if sound_format.bit_rate:
        stream.bit_rate = sound_format.bit_rate
    return stream


def encode_wav(samples: Samples, sample_rate: int, recipe: str | None = None) -> bytes:
    """Return a 16-bit WAV file of these samples."""
    buffer = BytesIO()
    write_sound(buffer, samples, sample_rate, ".wav", recipe)
    return buffer.getvalue()


def to_frames(samples: Samples, sample_rate: int, position: int = 0) -> Iterator[av.AudioFrame]:
    """Yield the samples as PyAV's frames. `position` samples have come before them."""
    for block in iterate_blocks(samples):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block)[None], "s16", "mono")
        frame.sample_rate = sample_rate
        frame.pts = position
        position += len(block)
        yield frame


def read_sound(path: Path, sample_rate: int) -> NDArray[np.float32]:
    """Return the sound of a result's file, as mono at this rate, with values from -1 to 1."""
    resampler = av.AudioResampler("flt", "mono", sample_rate)
    with open_media(path, "result", f"{path.name} is cut short or damaged.") as container:
        blocks = [
            resampled.to_ndarray()[0]
            for frame in chain(container.decode(audio=0), [None])
            for resampled in resampler.resample(frame)
        ]
    return np.concatenate(blocks, dtype=np.float32)
