"""Collecting sound of any length in level memory. What is too long for memory goes to disk."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pipelines.core.errors import GenerationError

MAX_BYTES_IN_MEMORY = 2**24  # about six minutes
BLOCK_SAMPLES = 2**16
SAMPLE_BYTES = 2

Samples = NDArray[np.int16]  # mono


class _MappedSamples(np.memmap):
    """Samples that lie in a temporary file, which is deleted with them."""

    file: IO[bytes] | None = None  # a slice or a copy has none


class SampleSpool:
    """Samples, appended piece by piece."""

    def __init__(self) -> None:
        self.length = 0
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._closer = weakref.finalize(self, _discard, self._file)  # a run may be stopped

    def append(self, samples: Samples) -> None:
        """Add samples at the end."""
        with report_spool_errors():
            for block in iterate_blocks(samples):
                self._file.write(block.astype(np.int16, copy=False).tobytes())
            self._file.flush()
        self.length += len(samples)

    def finish(self) -> Samples:
        """Return all the samples as one array. A long one is a map of the file."""
        self._file.seek(0)
        if self.length * SAMPLE_BYTES <= MAX_BYTES_IN_MEMORY:
            return np.frombuffer(self._file.read(), np.int16).copy()
        samples = _MappedSamples(self._file, np.int16, "r+", shape=(self.length,))
        samples.file = self._file
        self._closer.detach()
        weakref.finalize(samples, self._file.close)
        return samples


@contextmanager
def report_spool_errors() -> Iterator[None]:
    """Turn the `OSError` of a temporary file into an error that names the cause and the folder."""
    try:
        yield
    except OSError as error:
        # On a disk that was full from the start, Python finds no folder that takes its trial file.
        folder = tempfile.tempdir or "the temporary folder"
        cause = error.strerror if tempfile.tempdir else "the disk is full, or closed to writing"
        raise GenerationError(
            f"Cannot keep the sound in a temporary file: {cause}.",
            host_advice=f"Make room in {folder}, or set TMPDIR to a folder on another disk.",
        ) from None


def iterate_blocks(samples: Samples) -> Iterator[Samples]:
    """Yield samples a few seconds at a time, without bringing a spooled sound into memory."""
    file = samples.file if isinstance(samples, _MappedSamples) else None
    for start in range(0, len(samples), BLOCK_SAMPLES):
        if file is None:
            yield samples[start : start + BLOCK_SAMPLES]
        else:  # pages that are read through the map would stay resident
            file.seek(start * SAMPLE_BYTES)
            yield np.frombuffer(file.read(BLOCK_SAMPLES * SAMPLE_BYTES), np.int16)


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries once more to write what a full disk refused
        file.close()
