"""Reading the face vectors of a video from an .npz file."""

import hashlib
import math
import zipfile
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from pipelines.core.errors import InputError
from pipelines.core.knobs import HASH_PREFIX
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.paths import input_path, read_error

FACE_SIZE = 512  # numbers in one face's vector
MAX_FACES = 30_000  # one for each frame of 20 minutes
MAX_HEADER_BYTES = 10_000  # of one array in the file


@dataclass(frozen=True)
class Faces:
    """A face's vector for some of a video's frames."""

    frames: tuple[int, ...]  # their numbers
    vectors: bytes  # float32, FACE_SIZE for each of those frames

    @classmethod
    def load(cls, source: object) -> "Faces":
        """Make one from the path of an .npz file with `frames` [N] and `vectors` [N, FACE_SIZE]."""
        if isinstance(source, Faces):
            return source
        path = input_path(source, "faces")
        try:
            with DECODER_SEMAPHORE:
                return _read_file(path)
        except OSError as error:
            raise read_error(path, "faces", error) from None
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{path.name} must be an .npz file with `frames` [N] from 0 up, and finite "
                f"`vectors` [N, {FACE_SIZE}]."
            ) from None

    @property
    def hash(self) -> str:
        """A hash of the frames and vectors, which does not depend on how the file was saved."""
        digest = hashlib.sha256(repr(self.frames).encode())
        digest.update(self.vectors)
        return HASH_PREFIX + digest.hexdigest()

    def excerpt(self, first_frame: int, frame_count: int) -> "Faces":
        """Return the faces of some frames in a row, with the first of those counted as 0."""
        frames = np.array(self.frames, int) - first_frame
        is_kept = (frames >= 0) & (frames < frame_count)
        vectors = np.frombuffer(self.vectors, "<f4").reshape(-1, FACE_SIZE)
        return Faces(tuple(frames[is_kept].tolist()), vectors[is_kept].tobytes())


def _read_file(path: Path) -> Faces:
    with zipfile.ZipFile(path) as archive:
        face_count = _count_numbers(archive, "frames")
        if face_count > MAX_FACES:
            raise InputError(f"{path.name} has {face_count:,} faces; it may have {MAX_FACES:,}.")
        if _count_numbers(archive, "vectors") != face_count * FACE_SIZE:
            raise ValueError("not one vector for each frame")

        with archive.open("frames.npy") as file:
            frames = npy.read_array(file).astype(int)
        with archive.open("vectors.npy") as file:
            vectors = npy.read_array(file).astype("<f4", copy=False)
    if frames.ndim != 1 or (frames < 0).any() or not np.isfinite(vectors).all():
        raise ValueError("wrong frames or vectors")
    return Faces(tuple(frames.tolist()), vectors.tobytes())


def _count_numbers(archive: zipfile.ZipFile, name: str) -> int:
    """Return how many numbers an array has, from its header alone."""
    with archive.open(f"{name}.npy") as file:
        start = BytesIO(file.read(MAX_HEADER_BYTES))
    is_first_version = npy.read_magic(start) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(start)
    if dtype.kind not in "biuf" or dtype.itemsize > np.dtype(np.float64).itemsize:
        raise ValueError("not plain numbers")
    return math.prod(shape)
