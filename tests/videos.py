"""Small videos for tests, with the parts that people's files have."""

import struct
from fractions import Fraction
from io import BytesIO

import av
import numpy as np
from av.stream import Disposition
from PIL import Image

RATE = 48_000
FRAME_COUNT = 40  # at 10 a second, with a keyframe every second
MILLISECOND = Fraction(1, 1000)
CHAPTERS = [("Gate", 0, 2), ("Pond", 2, 4)]
ENCODER_OPTIONS = {
    "libx264": {"g": "10", "sc_threshold": "0"},
    "libx265": {"x265-params": "log-level=none:keyint=10:scenecut=0:open-gop=0"},
}


def write_video(path, *extras, codec="libx264", start=0, times=range(FRAME_COUNT)):
    """Write a video. Each extra adds to its header, and returns the packets that it needs."""
    with av.open(path, "w") as container:
        picture = container.add_stream(codec, 10, ENCODER_OPTIONS.get(codec))
        picture.width, picture.height = 64, 48
        packets = [packet for extra in extras for packet in extra(container) or []]
        for index in times:
            pixels = np.full((48, 64, 3), 5 * index, np.uint8)
            pixels[:, index : index + 8] = 255
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = 10 * start + index
            packets += picture.encode(frame)
        container.mux(packets + picture.encode(None))
    return path


def tone(pitch, disposition):
    def add(container):
        track = container.add_stream("aac", RATE, layout="mono")
        track.disposition = disposition
        wave = 0.5 * np.sin(2 * np.pi * pitch * np.arange(4 * RATE) / RATE, dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        return track.encode(frame) + track.encode(None)

    return add


def one_packet(stream, content, milliseconds):
    packet = av.Packet(content)
    packet.stream, packet.time_base = stream, MILLISECOND
    packet.pts = packet.dts = milliseconds
    packet.duration = 1000
    return [packet]


def subtitles(codec, start=0):
    def add(container):
        stream = container.add_mux_stream(codec, time_base=MILLISECOND)
        stream.metadata["language"] = "fra"
        stream.disposition = Disposition.default | Disposition.forced
        content = b"\0\5Salut" if codec == "mov_text" else b"Salut"
        return one_packet(stream, content, 1000 * start + 500)

    return add


def chapters_and_tags(start=0):
    def add(container):
        container.metadata.update(title="Jardin d'été", artist="Ann")
        container.set_chapters(
            [
                dict(id=last, start=start + first, end=start + last, time_base=Fraction(1))
                | {"metadata": {"title": title}}
                for title, first, last in CHAPTERS
            ]
        )

    return add


def png():
    buffer = BytesIO()
    Image.new("RGB", (8, 8), "red").save(buffer, "PNG")
    return buffer.getvalue()


def cover(container):
    stream = container.add_mux_stream("png", width=8, height=8, time_base=MILLISECOND)
    stream.disposition = Disposition.attached_pic
    return one_packet(stream, png(), 0)


def set_edits(path, *stretches):
    """Replace the edit list of an MP4 with one track. Each stretch is a start and a length."""
    content = bytearray(path.read_bytes())
    at = content.rindex(b"elst") - 4
    old_size, first_frame = struct.unpack_from(">I16xi", content, at)
    with av.open(path) as container:
        ticks = container.streams.video[0].time_base.denominator
    movie_ticks = int.from_bytes(content[content.rindex(b"mvhd") + 16 :][:4])
    entries = b"".join(
        struct.pack(">IiI", round(length * movie_ticks), first_frame + round(start * ticks), 2**16)
        for start, length in stretches
    )
    box = struct.pack(">I4sII", 16 + len(entries), b"elst", 0, len(stretches)) + entries
    for parent in (b"moov", b"trak", b"edts"):
        place = content.rindex(parent, 0, at) - 4
        (size,) = struct.unpack_from(">I", content, place)
        struct.pack_into(">I", content, place, size + len(box) - old_size)
    content[at : at + old_size] = box
    path.write_bytes(content)
    return path
