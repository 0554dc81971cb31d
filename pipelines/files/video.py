"""Checking a video that is to be dubbed. Its pictures are never decoded."""

import hashlib
import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from pipelines.core.errors import InputError
from pipelines.core.knobs import HASH_PREFIX
from pipelines.files import containers, trims
from pipelines.files.containers import VIDEO_FORMATS
from pipelines.files.decoders import DECODER_SEMAPHORE
from pipelines.files.media import open_media
from pipelines.files.paths import input_path, read_error

MAX_BYTES = 2 * 10**9
MAX_SECONDS = 2 * 3600
MAX_PICTURE_STREAMS = 4  # covers and thumbnails among them
MAX_PROBED_PIXELS = 10_000_000  # a 4K picture fits


class Frames(NamedTuple):
    """What a picture's packets say about the frames that are shown."""

    seconds: float
    is_trimmed: bool  # an edit list hides some frames
    is_cut_inside: bool  # and not only at the start or the end


@dataclass(frozen=True)
class Video:
    """A video file, which stays on disk until it is copied into a result."""

    path: Path
    hash: str  # of its bytes
    seconds: float  # of its picture
    has_sound: bool
    is_trimmed: bool
    unsupported: tuple[tuple[str, str], ...]  # a suffix, and a part that its format cannot hold
    left_out: tuple[str, ...]  # the parts that no format can hold

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The suffixes of the formats that can hold its dub, the best first."""
        return tuple(suffix for suffix in VIDEO_FORMATS if suffix not in dict(self.unsupported))

    def require_container(self, suffix: str) -> None:
        """Refuse a video format that would lose a part of it, and name those that would not."""
        parts = [part for blocked, part in self.unsupported if blocked == suffix]
        if parts:
            raise InputError(
                f"A {suffix} file cannot hold {' or '.join(parts)} of {self.path.name}. Use "
                f"{' or '.join(self.suffixes)}."
            )

    @classmethod
    def load(cls, source: object) -> "Video":
        """Make one from a path."""
        if isinstance(source, Video):
            return source
        path = input_path(source, "video").absolute()
        try:
            status = path.stat()
        except (OSError, ValueError) as error:
            raise read_error(path, "video", error) from None
        if status.st_size > MAX_BYTES:
            raise InputError(
                f"{path.name} has {status.st_size:,} bytes; a video may have {MAX_BYTES:,}."
            )
        return _inspect(path, status.st_size, status.st_mtime_ns)


def _unreadable(path: Path) -> str:
    """Return the message for a file that is no video."""
    return f"{path.name} is not a whole video in a readable format: MP4, MOV, WebM, MKV or AVI."


def open_video(path: Path) -> AbstractContextManager[InputContainer]:
    """Open a video so that its picture can be copied."""
    with open_media(path, "video", _unreadable(path)) as container:
        stream_count = len(container.streams.video)
    if stream_count > MAX_PICTURE_STREAMS:
        raise InputError(
            f"{path.name} has {stream_count} streams of pictures; a video may have "
            f"{MAX_PICTURE_STREAMS}."
        )
    return open_media(path, "video", _unreadable(path), MAX_PROBED_PIXELS)


def start_seconds(container: InputContainer) -> Fraction:
    """Return the timestamp at which a player starts. Sound before 0 only primes its decoder."""
    return Fraction(max(0, container.start_time or 0), av.time_base)


@lru_cache(maxsize=16)  # the page makes a recipe at every key press
def _inspect(path: Path, size: int, modified: int) -> Video:
    """Read a video's facts. `size` and `modified` only tell the cache that the file has changed."""
    with DECODER_SEMAPHORE, open_video(path) as container:
        picture = containers.require_video_stream(container, path)
        if picture.codec_context and not picture.width:  # FFmpeg has refused to look at it
            raise InputError(f"The picture of {path.name} is damaged, or is larger than 4K.")
        _check_length((container.duration or 0) / av.time_base, path)
        if container.format.name == "avi" and picture.codec_context.has_b_frames:
            raise InputError(
                f"{path.name} is an AVI with B-frames. It does not say when each is shown, so its "
                "picture cannot be copied. Convert it to MP4 first."
            )
        formats = [suffix for suffix in VIDEO_FORMATS if containers.can_hold(suffix, picture)]
        if not formats:
            raise InputError(f"The picture of {path.name} is of a kind that cannot be copied.")
        frames = _read_frames(container, picture, path)
        unsupported, left_out = _find_unsupported(container, picture, formats)
        unsupported += [(suffix, "the trim") for suffix in _losing_the_trim(frames, formats, path)]
        has_sound = containers.default_audio_stream(container) is not None
        with path.open("rb") as file:
            digest = HASH_PREFIX + hashlib.file_digest(file, "sha256").hexdigest()

    video = Video(
        path,
        digest,
        frames.seconds,
        has_sound,
        frames.is_trimmed,
        tuple(dict.fromkeys(unsupported)),
        tuple(dict.fromkeys(left_out)),
    )
    if not video.suffixes:
        reasons = "; ".join(f"{suffix} loses {part}" for suffix, part in dict(unsupported).items())
        raise InputError(f"No container can hold all of {path.name}: {reasons}. Convert it first.")
    return video


def _find_unsupported(
    container: InputContainer, picture: av.VideoStream, formats: list[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return `Video.unsupported` and `Video.left_out`, given the formats that hold the picture."""
    unsupported = [
        (suffix, containers.describe(picture)) for suffix in VIDEO_FORMATS if suffix not in formats
    ]
    left_out = []
    for stream in containers.other_streams(container, picture):
        blocked = [suffix for suffix in formats if not containers.can_hold(suffix, stream)]
        if blocked == formats:
            left_out.append(containers.describe(stream))
        else:
            unsupported += [(suffix, containers.describe(stream)) for suffix in blocked]
    return unsupported, left_out


def _losing_the_trim(frames: Frames, formats: list[str], path: Path) -> list[str]:
    """Return those of the formats that would show frames which the video hides."""
    if not frames.is_trimmed:
        return []
    with open_video(path) as container:
        can_cut = trims.can_cut(containers.require_video_stream(container, path))
    # FFmpeg writes an edit list with one stretch.
    return [
        suffix
        for suffix in formats
        if (not can_cut if VIDEO_FORMATS[suffix].is_matroska else frames.is_cut_inside)
    ]


def _read_frames(container: InputContainer, picture: av.VideoStream, path: Path) -> Frames:
    """Find where the picture ends from its packets. A browser's recording states no length."""
    start = start_seconds(container)
    seconds = last_shown = 0.0
    first_hidden_inside = math.inf
    is_trimmed = False
    packet_count = 0
    for packet in container.demux(picture):
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is None:  # the empty packet that ends a stream
            continue
        packet_count += 1
        time = float(timestamp * packet.time_base - start)
        if packet.is_discard:
            is_trimmed = True
            if time >= 0 or (seconds > 0 and packet.is_keyframe):
                first_hidden_inside = min(first_hidden_inside, time)
            continue
        last_shown = max(last_shown, time)
        seconds = max(seconds, time + float((packet.duration or 0) * packet.time_base))
        _check_length(seconds, path)
    is_cut_short = container.format.name.startswith("mov") and packet_count < 0.9 * picture.frames
    if not seconds or (is_cut_short and seconds < (container.duration or 0) / av.time_base - 1):
        raise InputError(_unreadable(path))
    return Frames(seconds, is_trimmed, is_cut_inside=first_hidden_inside <= last_shown)


def _check_length(seconds: float, path: Path) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"{path.name} lasts over {MAX_SECONDS // 3600} hours, which is the limit.")
