"""Keeping the trim of an MP4 or a MOV file.

Such a file can be cut between two keyframes. It keeps the frames that the first shown ones are
decoded from, and its edit list hides them. Matroska has no edit list, so there the frames between
a cut and the next keyframe are encoded again. All the others are still copied.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, groupby
from typing import Any, NamedTuple, TypeAlias, cast

import av
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer
from av.stream import Stream

Packet: TypeAlias = "av.Packet[Any]"  # generic only for the type checker

MAX_ENCODED_SECONDS = 30
QUALITY = "10"  # the encoders' constant rate factor; about 18 is already taken to look lossless


class Reencoding(NamedTuple):
    """How to put newly encoded frames among one codec's packets."""

    encoder: str
    options: dict[str, str]
    in_band_filter: str  # repeats the stream's parameters at each IDR frame
    idr_frame: re.Pattern[bytes]  # nothing after such a frame needs a frame before it


REENCODINGS = {
    "h264": Reencoding("libx264", {}, "h264_mp4toannexb", re.compile(rb"\0\0\x01[\x25\x45\x65]")),
    "hevc": Reencoding(
        "libx265",
        {"x265-params": "log-level=none"},
        "hevc_mp4toannexb",
        re.compile(rb"\0\0\x01[\x26\x28]"),
    ),
}


def can_cut(picture: av.VideoStream) -> bool:
    """Whether `cut` can remove the hidden frames by encoding only a short stretch again."""
    reencoding = REENCODINGS.get(picture.codec_context.name)
    if not reencoding or reencoding.encoder not in av.codecs_available:
        return False
    formats = av.Codec(reencoding.encoder, "w").video_formats or []
    if picture.pix_fmt not in [each.name for each in formats]:
        return False

    seconds = Fraction(0)
    for group in _groups(picture, BitStreamFilterContext(reencoding.in_band_filter, picture)):
        frames = [(each.is_discard, (each.duration or 0) * each.time_base) for each in group]
        if any(is_hidden for is_hidden, _ in frames):
            seconds += sum(duration for is_hidden, duration in frames if not is_hidden)
    return seconds <= MAX_ENCODED_SECONDS


def cut(picture: av.VideoStream, copy: Stream) -> Iterator[Packet]:
    """Return packets for only the frames that are shown. `copy`'s header is set up at once."""
    in_band = BitStreamFilterContext(
        REENCODINGS[picture.codec_context.name].in_band_filter, picture, copy
    )
    groups = _groups(picture, in_band)
    return (packet for group in groups for packet in _cut_group(list(group), picture))


def _groups(picture: av.VideoStream, in_band: BitStreamFilterContext) -> Iterator[Iterator[Packet]]:
    """Read a picture's packets in groups, each of which starts with an IDR frame."""
    idr_frame = REENCODINGS[picture.codec_context.name].idr_frame
    idr_count = 0

    def group_number(packet: Packet) -> int:
        nonlocal idr_count
        idr_count += packet.is_keyframe and bool(idr_frame.search(bytes(packet)))
        return idr_count

    stored = cast(InputContainer, picture.container).demux(picture)
    packets = (filtered for packet in stored if packet.size for filtered in in_band.filter(packet))
    return (group for _, group in groupby(packets, group_number))


def _cut_group(group: list[Packet], picture: av.VideoStream) -> list[Packet]:
    """Return a group without its hidden frames. If it has any, the others are encoded again."""
    shown = [packet for packet in group if not packet.is_discard]
    if shown and len(shown) < len(group):
        in_order = sorted(shown, key=lambda packet: packet.pts or 0)
        shown = list(_encode(group, picture))
        for new, old in zip(shown, in_order, strict=False):  # no B-frames, so they are in order
            new.time_base, new.pts, new.duration = old.time_base, old.pts, old.duration

    # Matroska stores no decoding times, but FFmpeg wants ones that never fall, even at a cut.
    times = [packet.pts or 0 for packet in reversed(shown)]
    for packet, earliest_to_come in zip(reversed(shown), accumulate(times, min), strict=True):
        packet.dts = earliest_to_come
        packet.stream = picture
    return shown


def _encode(group: list[Packet], picture: av.VideoStream) -> Iterator[Packet]:
    reencoding = REENCODINGS[picture.codec_context.name]
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(picture.codec_context.name, "r"))
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(reencoding.encoder, "w"))
    encoder.options = {"crf": QUALITY, "preset": "fast", "bf": "0", **reencoding.options}
    encoder.time_base = group[0].time_base
    encoder.framerate = picture.guessed_rate or Fraction(25)
    colours = ("color_range", "color_primaries", "color_trc", "colorspace")
    for name in ("width", "height", "pix_fmt", *colours):
        setattr(encoder, name, getattr(picture.codec_context, name))
    if picture.sample_aspect_ratio:
        encoder.sample_aspect_ratio = picture.sample_aspect_ratio

    for packet in [*group, None]:
        for frame in decoder.decode(packet):  # it leaves out the hidden ones
            frame.pict_type = av.video.frame.PictureType.NONE
            frame.time_base = encoder.time_base
            yield from encoder.encode(frame)
    yield from encoder.encode(None)
