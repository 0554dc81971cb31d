"""Keeping the trim of an MP4 or a MOV file.

Such a file can be cut between two keyframes. It keeps the frames that the first shown ones are
decoded from, and its edit list hides them. Matroska has no edit list, so there the frames between
a cut and the next keyframe are encoded again. All the others are still copied.
"""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias, cast

import av
from av.bitstream import BitStreamFilterContext

Packet: TypeAlias = "av.Packet[Any]"  # generic only for the type checker

MAX_ENCODED_SECONDS = 30
QUALITY = "10"  # the encoders' constant rate factor; about 18 is already taken to look lossless


class Recoding(NamedTuple):
    """How to put newly encoded frames among one codec's packets."""

    encoder: str
    options: dict[str, str]
    in_band_filter: str  # repeats the stream's parameters at each fresh start
    fresh_start: re.Pattern[bytes]  # an IDR frame: nothing after it needs a frame before it


RECODINGS = {
    "h264": Recoding("libx264", {}, "h264_mp4toannexb", re.compile(rb"\0\0\x01[\x25\x45\x65]")),
    "hevc": Recoding(
        "libx265",
        {"x265-params": "log-level=none"},
        "hevc_mp4toannexb",
        re.compile(rb"\0\0\x01[\x26\x28]"),
    ),
}


def can_cut(picture: av.VideoStream, packets: Iterable[Packet]) -> bool:
    """Whether `Cutter` can remove the hidden frames by encoding only a short stretch again."""
    recoding = RECODINGS.get(picture.codec_context.name)
    if not recoding or not _can_encode(recoding, picture):
        return False
    in_band = BitStreamFilterContext(recoding.in_band_filter, picture)
    encoded_seconds = group_seconds = Fraction(0)
    group_is_cut = False
    for packet in packets:
        for filtered in in_band.filter(packet) if packet.size else []:
            if _starts_afresh(filtered, recoding):
                encoded_seconds += group_is_cut * group_seconds
                group_seconds, group_is_cut = Fraction(0), False
            group_is_cut |= filtered.is_discard
            if not filtered.is_discard:
                group_seconds += (filtered.duration or 0) * filtered.time_base
    return encoded_seconds + group_is_cut * group_seconds <= MAX_ENCODED_SECONDS


class Cutter:
    """Turns a trimmed picture's packets into packets for only the frames that are shown."""

    def __init__(self, old: av.VideoStream, new: av.VideoStream) -> None:
        self._old = old
        self._recoding = RECODINGS[old.codec_context.name]
        self._in_band = BitStreamFilterContext(self._recoding.in_band_filter, old, new)
        self._group: list[Packet] = []  # since the last fresh start

    def add(self, packet: Packet) -> Iterator[Packet]:
        """Take the next packet, and yield those that are ready."""
        for filtered in self._in_band.filter(packet):
            if _starts_afresh(filtered, self._recoding):
                yield from self.flush()
            self._group.append(filtered)

    def flush(self) -> Iterator[Packet]:
        """Yield the packets that are waiting for the next fresh start."""
        group, self._group = self._group, []
        shown = [packet for packet in group if not packet.is_discard]
        if shown and len(shown) < len(group):
            in_order = sorted(shown, key=lambda packet: packet.pts or 0)
            shown = list(self._encode(group))
            for new, old in zip(shown, in_order, strict=False):  # no B-frames, so they are in order
                new.time_base, new.pts, new.duration = old.time_base, old.pts, old.duration

        # Matroska stores no decoding times, but FFmpeg wants ones that never fall, even at a cut.
        times = [packet.pts or 0 for packet in reversed(shown)]
        for packet, earliest_to_come in zip(reversed(shown), accumulate(times, min), strict=True):
            packet.dts = earliest_to_come
        yield from shown

    def _encode(self, group: list[Packet]) -> Iterator[Packet]:
        old = self._old.codec_context
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(old.name, "r"))
        encoder = cast(av.VideoCodecContext, av.CodecContext.create(self._recoding.encoder, "w"))
        encoder.options = {"crf": QUALITY, "preset": "fast", "bf": "0", **self._recoding.options}
        encoder.time_base = group[0].time_base
        encoder.framerate = self._old.guessed_rate or Fraction(25)
        colours = ("color_range", "color_primaries", "color_trc", "colorspace")
        for name in ("width", "height", "pix_fmt", *colours):
            setattr(encoder, name, getattr(old, name))
        if self._old.sample_aspect_ratio:
            encoder.sample_aspect_ratio = self._old.sample_aspect_ratio

        for packet in [*group, None]:
            for frame in decoder.decode(packet):  # it leaves out the hidden ones
                frame.pict_type = av.video.frame.PictureType.NONE
                frame.time_base = encoder.time_base
                yield from encoder.encode(frame)
        yield from encoder.encode(None)


def _starts_afresh(packet: Packet, recoding: Recoding) -> bool:
    return packet.is_keyframe and bool(recoding.fresh_start.search(bytes(packet)))


def _can_encode(recoding: Recoding, picture: av.VideoStream) -> bool:
    if recoding.encoder not in av.codecs_available:
        return False
    formats = av.Codec(recoding.encoder, "w").video_formats or []
    return picture.pix_fmt in [each.name for each in formats]
