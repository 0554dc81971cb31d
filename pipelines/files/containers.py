"""The containers that a dub can be saved in, and which of a video's streams each can hold."""

from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from pipelines.core.errors import InputError


class VideoFormat(NamedTuple):
    """How to write one kind of video file, in FFmpeg's names."""

    container: str
    sound_codec: str
    options: dict[str, str]

    @property
    def is_matroska(self) -> bool:
        """True for MKV and WebM, and false for MP4 and MOV."""
        return self.container in ("matroska", "webm")

    def open(self, target: Path | BytesIO) -> OutputContainer:
        """Open a new file of this format."""
        # A path is opened by name, since "faststart" opens the file a second time.
        file = f"file:{target.absolute()}" if isinstance(target, Path) else target
        return av.open(file, "w", self.container, container_options=self.options)


# "faststart" lets a player start before it has the whole file. Without "unofficial", FFmpeg leaves
# out the boxes for Dolby Vision and for 360-degree pictures.
MOV_OPTIONS = {"movflags": "+faststart", "strict": "unofficial"}
MATROSKA_OPTIONS = {"write_crc32": "0"}  # `matroska.py` changes the header afterwards
VIDEO_FORMATS = {
    ".mp4": VideoFormat("mp4", "aac", MOV_OPTIONS),
    ".webm": VideoFormat("webm", "libopus", MATROSKA_OPTIONS),
    ".mov": VideoFormat("mov", "aac", MOV_OPTIONS),
    ".mkv": VideoFormat("matroska", "aac", MATROSKA_OPTIONS),
}
MP4_COVER_CODECS = ("mjpeg", "png", "bmp")


def require_video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    """Return the first video stream. A sound file's cover is not one."""
    for stream in container.streams.video:
        if not is_cover(stream):
            return stream
    raise InputError(f"{path.name} has no picture, so it is not a video.")


def default_audio_stream(container: InputContainer) -> av.AudioStream | None:
    """Return the sound track that a player would choose, which is the one that a dub replaces."""
    side_track = Disposition.comment | Disposition.visual_impaired

    def rank(track: av.AudioStream) -> tuple[bool, bool]:
        return not track.disposition & Disposition.default, bool(track.disposition & side_track)

    tracks = [track for track in container.streams.audio if track.codec_context]
    return min(tracks, key=rank, default=None)


def other_streams(container: InputContainer, picture: Stream) -> list[Stream]:
    """Return all that a dub should carry over, besides the picture."""
    handled = (picture, default_audio_stream(container))
    return [
        stream
        for stream in container.streams
        if stream not in handled and not _is_rewritten(stream, container)
    ]


def is_cover(stream: Stream) -> bool:
    """Whether a stream is one still picture, such as a poster."""
    return bool(stream.disposition & Disposition.attached_pic)


def describe(stream: Stream) -> str:
    """Name a stream for a message, such as "the subtitles (subrip)"."""
    if is_cover(stream):
        return "the cover picture"
    if stream.type == "attachment":
        return "the attached files"
    nouns = {"video": "picture", "audio": "other sound track", "subtitle": "subtitles"}
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else ""
    return f"the {nouns.get(stream.type, 'data track')}" + (f" ({codec})" if codec else "")


def can_hold(suffix: str, stream: Stream) -> bool:
    """Whether a file of this format can take a stream as it is, found by writing its header."""
    if stream.type == "attachment":
        return suffix == ".mkv"
    if not stream.codec_context or stream.disposition & Disposition.timed_thumbnails:
        return False
    if suffix == ".mov" and stream.type == "subtitle" and stream.disposition & Disposition.forced:
        return False  # it has no such flag, so they would be off
    if is_cover(stream):
        if suffix == ".mkv":
            return True
        if suffix != ".mp4" or stream.codec_context.name not in MP4_COVER_CODECS:
            return False
    video_format = VIDEO_FORMATS[suffix]
    try:
        with av.open(BytesIO(), "w", video_format.container) as output:
            add_copy(output, stream, video_format)
            output.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


def add_copy(output: OutputContainer, old: Stream, video_format: VideoFormat) -> Stream:
    """Add a stream for the packets of another file's, with its tags, flags and shape."""
    new: Stream = output.add_stream_from_template(old, opaque=True)
    new.disposition = old.disposition
    new.metadata.update(old.metadata)
    if "name" in new.metadata:  # what FFmpeg calls a track's title when it reads MP4
        new.metadata.setdefault("title", new.metadata.pop("name"))
    if isinstance(old, av.VideoStream) and isinstance(new, av.VideoStream):
        if old.sample_aspect_ratio:  # the container's, which overrules the codec's
            new.codec_context.sample_aspect_ratio = old.sample_aspect_ratio
        # FFmpeg would choose a tag for HEVC that Apple refuses, and another profile's for ProRes.
        stays_mov = old.container.format.name.startswith("mov") and not video_format.is_matroska
        if (old.name == "prores" or (old.name == "hevc" and stays_mov)) and old.codec_tag.isalnum():
            new.codec_context.codec_tag = old.codec_tag
    return new


def _is_rewritten(stream: Stream, container: InputContainer) -> bool:
    """Whether a stream is MP4's track of chapters or its timecode, which FFmpeg writes anew."""
    is_chapters = stream.discard == av.stream.Discard.all and bool(container.chapters())
    return stream.type == "data" and (is_chapters or "timecode" in stream.metadata)
