"""Writing a dubbed video: all that the old file has, with a new default sound track."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream
from numpy.typing import NDArray

from pipelines.core.events import Dub, Sound
from pipelines.files import containers, matroska, mp4, trims
from pipelines.files.containers import VIDEO_FORMATS, VideoFormat
from pipelines.files.media import RECIPE_TAG
from pipelines.files.sound import to_frames
from pipelines.files.trims import Packet
from pipelines.files.video import Video, open_video, start_seconds

TRACK_RATE = 48_000
TRACK_BIT_RATE = 128_000
MAX_DRIFT_SECONDS = 0.05  # between the old sound's timestamps and its count of samples
# They are about the old file, and not about what it shows.
FILE_TAGS = (RECIPE_TAG, "major_brand", "minor_version", "compatible_brands", "encoder")

Stereo = NDArray[np.float32]  # [2, samples] at TRACK_RATE


def write_dubbed_video(target: Path, speech: Sound, dub: Dub, suffix: str, recipe: str) -> None:
    """Write the video with the speech as its default sound track, in the format of this suffix."""
    video_format = VIDEO_FORMATS[suffix]
    video = Video.load(dub.video)
    video.require_container(suffix)
    with ExitStack() as stack:

        def open_source() -> InputContainer:
            """Open one more reader. Each goes at its own pace, so no packets pile up."""
            return stack.enter_context(open_video(dub.video))

        source = open_source()
        start = start_seconds(source)
        blocks = _speech_blocks(speech)
        if dub.original_volume and video.has_sound:
            blocks = _mix(blocks, _original_blocks(open_source(), start), dub.original_volume)

        output = stack.enter_context(video_format.open(target))
        tags = {key: text for key, text in source.metadata.items() if key.lower() not in FILE_TAGS}
        tags[RECIPE_TAG] = recipe
        output.metadata.update(tags)
        _copy_chapters(source, output, start)
        track, copies = _add_streams(source, output, suffix, dub.video)
        aspect_ratios = _reserve_aspect_ratios(source, copies) if video_format.is_matroska else {}

        inputs = [source.demux()]
        if video.is_trimmed and video_format.is_matroska:
            picture = containers.require_video_stream(open_source(), video.path)
            inputs = [
                trims.cut(picture, copies[picture.index]),
                (packet for packet in source.demux() if packet.stream.index != picture.index),
            ]
        copied = [_retime(packets, copies, start, video_format) for packets in inputs]
        for packet in heapq.merge(*copied, _sound_packets(blocks, track), key=_decoding_time):
            output.mux(packet)

    if aspect_ratios:
        matroska.set_aspect_ratios(target, aspect_ratios)
    if not video_format.is_matroska:
        if video.is_trimmed:
            mp4.end_picture_at(target, video.seconds)
        mp4.append_tags(target, tags)


def _copy_chapters(source: InputContainer, output: OutputContainer, start: Fraction) -> None:
    chapters = source.chapters()
    for chapter in chapters:
        shift = round(start / (chapter["time_base"] or 1))
        chapter["start"] = max(0, chapter["start"] - shift)
        chapter["end"] = max(chapter["start"], chapter["end"] - shift)
    output.set_chapters(chapters)


def _add_streams(
    source: InputContainer, output: OutputContainer, suffix: str, path: Path
) -> tuple[av.AudioStream, dict[int, Stream]]:
    """Return the new sound track, and by their old indices the streams to copy packets to."""
    video_format = VIDEO_FORMATS[suffix]
    picture = containers.require_video_stream(source, path)
    copies = {picture.index: containers.add_copy(output, picture, video_format)}

    track = output.add_stream(video_format.sound_codec, rate=TRACK_RATE, layout="stereo")
    track = cast(av.AudioStream, track)
    track.bit_rate = TRACK_BIT_RATE
    track.disposition = Disposition.default

    others = containers.other_streams(source, picture)
    # Matroska wants attached files and covers after its tracks.
    others.sort(key=lambda old: old.type == "attachment" or containers.is_cover(old))
    for old in others:
        if not containers.can_hold(suffix, old):
            continue
        if old.type == "attachment":
            output.add_stream_from_template(old)
        elif containers.is_cover(old) and video_format.is_matroska:
            _attach_cover(output, old, path)
        else:
            copies[old.index] = containers.add_copy(output, old, video_format)
            if old.type == "audio":
                copies[old.index].disposition = old.disposition & ~Disposition.default
    return track, copies


def _attach_cover(output: OutputContainer, cover: Stream, path: Path) -> None:
    """Add a cover as Matroska keeps it, which is as an attached file."""
    with open_video(path) as reader:
        content = bytes(next(reader.demux(reader.streams[cover.index])))
    kind = cover.codec_context.name.replace("mjpeg", "jpeg")
    name = cover.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
    output.add_attachment(name, cover.metadata.get("mimetype", f"image/{kind}"), content)


def _reserve_aspect_ratios(
    source: InputContainer, copies: dict[int, Stream]
) -> dict[int, Fraction]:
    """Make room for `matroska.set_aspect_ratios`, and return the ratios that it must write."""
    ratios = {}
    for old in source.streams.video:
        if old.sample_aspect_ratio and (new := copies.get(old.index)):
            ratios[new.index] = old.sample_aspect_ratio
            new.metadata["title"] = new.metadata.get("title", "") + matroska.TITLE_PADDING
    return ratios


def _retime(
    packets: Iterable[Packet], copies: dict[int, Stream], start: Fraction, video_format: VideoFormat
) -> Iterator[Packet]:
    """Yield the packets that have a new stream to go to, on a clock that starts at 0."""
    for packet in packets:
        stream = packet.stream
        if stream.index not in copies or not packet.size:  # an empty one ends its stream
            continue
        shift = 0 if containers.is_cover(stream) else round(start / packet.time_base)
        if packet.pts is not None:
            packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
        # What lies before 0 is hidden by MP4's edit list. In Matroska it would delay every stream.
        is_left_out = video_format.is_matroska if (packet.pts or 0) < 0 else packet.is_discard
        if stream.type == "video" or not is_left_out:
            packet.stream = copies[stream.index]
            yield packet


def _sound_packets(blocks: Iterable[Stereo], track: av.AudioStream) -> Iterator[Packet]:
    position = 0
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", "stereo")
        frame.sample_rate = TRACK_RATE
        frame.pts = position
        position += frame.samples
        yield from track.encode(frame)
    yield from track.encode(None)


def _decoding_time(packet: Packet) -> Fraction:
    return (packet.dts or 0) * packet.time_base


def _speech_blocks(speech: Sound) -> Iterator[Stereo]:
    resampler = av.AudioResampler("fltp", "mono", TRACK_RATE)
    for frame in chain(to_frames(speech.samples, speech.sample_rate), [None]):
        for resampled in resampler.resample(frame):
            yield cast(Stereo, resampled.to_ndarray().repeat(2, axis=0))


def _original_blocks(source: InputContainer, start: Fraction) -> Iterator[Stereo]:
    """Yield the default sound from the video's start, with silence wherever it has a gap."""
    resampler = av.AudioResampler("fltp", "stereo", TRACK_RATE)
    position = 0
    track = containers.default_audio_stream(source)
    assert track is not None  # the video has sound
    for frame in source.decode(track):
        gap = 0 if frame.time is None else round((frame.time - start) * TRACK_RATE) - position
        if gap > MAX_DRIFT_SECONDS * TRACK_RATE:
            position += gap
            for done in range(0, gap, TRACK_RATE):
                yield np.zeros((2, min(TRACK_RATE, gap - done)), np.float32)
        for resampled in resampler.resample(frame):
            position += resampled.samples
            yield cast(Stereo, resampled.to_ndarray())


def _mix(speech: Iterable[Stereo], original: Iterator[Stereo], volume: float) -> Iterator[Stereo]:
    """Add the old sound to the speech at this volume, for as long as the speech's track lasts."""
    waiting = np.zeros((2, 0), np.float32)
    for block in speech:
        length = block.shape[1]
        pieces = [waiting]
        available = waiting.shape[1]
        while available < length:
            pieces.append(next(original, np.zeros((2, length), np.float32)))
            available += pieces[-1].shape[1]
        old, waiting = np.split(np.concatenate(pieces, axis=1), [length], axis=1)
        yield (block + np.float32(volume) * old).clip(-1, 1)
