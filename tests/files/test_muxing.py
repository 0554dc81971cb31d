"""A dub changes a video's sound and nothing else, or its container is refused."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

from pipelines import InputError
from pipelines.core.events import Dub, Sound
from pipelines.files import trims
from pipelines.files.media import read_recipe_tag
from pipelines.files.muxing import write_dubbed_video
from pipelines.files.sound import read_sound
from pipelines.files.video import Video
from tests.videos import (
    CHAPTERS,
    RATE,
    chapters_and_tags,
    cover,
    png,
    set_edits,
    subtitles,
    tone,
    write_video,
)


def dub(source, suffix, original_volume=0):
    silence = np.zeros(round(Video.load(source).seconds * RATE), np.int16)
    target = source.with_name(f"dub-of-{source.stem}{suffix}")
    dubbed = Dub(source, original_volume, suffix)
    write_dubbed_video(target, Sound(silence, RATE), dubbed, suffix, f'"{target.name}"')
    assert read_recipe_tag(target, "") == f'"{target.name}"'
    return target


def frames(path):
    with av.open(path) as container:
        decoded = list(container.decode(video=0))
    return [each.time for each in decoded], np.array([each.to_ndarray() for each in decoded], int)


def packets(path, **stream):
    with av.open(path) as container:
        found = [packet for packet in container.demux(**stream) if packet.size > 2]
        return [(float((each.pts or 0) * each.time_base), bytes(each)) for each in found]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_the_pictures_shape_colours_and_uneven_times_stay(suffix, tmp_path):
    def shape(container):
        picture = container.streams.video[0]
        picture.codec_context.sample_aspect_ratio = Fraction(32, 27)
        picture.codec_context.color_primaries = picture.codec_context.colorspace = 9
        picture.set_display_rotation(90)

    codec = "libvpx-vp9" if suffix == ".webm" else "libx264"
    source = write_video(tmp_path / "a.mp4", shape, codec=codec, times=[0, 1, 2, 7, 8, 20, 21])
    # VP9 has no ratio of its own. The second dub starts from Matroska's.
    for path in (dub(source, suffix), dub(dub(source, ".mkv"), suffix)):
        with av.open(path) as container:
            picture = container.streams.video[0]
            assert picture.sample_aspect_ratio == Fraction(32, 27)
            assert (picture.color_primaries, picture.colorspace) == (9, 9)
            assert "title" not in picture.metadata
            assert next(container.decode(picture)).rotation == 90
        assert frames(path)[0] == pytest.approx([0, 0.1, 0.2, 0.7, 0.8, 2, 2.1])


@pytest.mark.parametrize(
    ("suffix", "codec", "subtitle_codec", "start"),
    [
        (".mkv", "libx264", "subrip", 0),
        (".mkv", "libx264", "subrip", 5),
        (".webm", "libvpx", "webvtt", 0),
        (".mp4", "libx264", "mov_text", 0),
    ],
)
def test_subtitles_chapters_and_tags_stay(suffix, codec, subtitle_codec, start, tmp_path):
    extras = (subtitles(subtitle_codec, start), chapters_and_tags(start))
    source = write_video(tmp_path / f"a{suffix}", *extras, codec=codec, start=start)
    assert (Video.load(source).suffixes[0], Video.load(source).left_out) == (suffix, ())
    path = dub(source, suffix)
    with av.open(path) as container:
        tags = {key.lower(): text for key, text in container.metadata.items()}
        assert (tags["title"], tags["artist"]) == ("Jardin d'été", "Ann")
        assert [
            (
                each["metadata"]["title"],
                *(each[key] * each["time_base"] for key in ("start", "end")),
            )
            for each in container.chapters()
        ] == CHAPTERS
        (track,) = container.streams.subtitles
        assert track.language == "fra"
        assert track.disposition == Disposition.default | Disposition.forced
    ((time, content),) = packets(path, subtitles=0)
    assert (time, content[-5:], frames(path)[0][0]) == (0.5, b"Salut", 0)


def test_covers_and_attached_files_stay(tmp_path):
    source = write_video(tmp_path / "a.mp4", cover)
    for path in (dub(source, ".mp4"), dub(source, ".mkv"), dub(dub(source, ".mkv"), ".mp4")):
        assert [content for _, content in packets(path, video=1)] == [png()]

    def font(container):
        container.add_attachment("a.ttf", "font/ttf", b"glyphs")

    source = write_video(tmp_path / "b.mkv", font)
    assert Video.load(source).suffixes == (".mkv",)
    with av.open(dub(source, ".mkv")) as container:
        (attached,) = container.streams.attachments
        assert (attached.name, attached.data) == ("a.ttf", b"glyphs")


@pytest.mark.parametrize(
    ("name", "extra", "suffix", "message"),
    [
        ("a.mkv", subtitles("subrip"), ".mp4", r"the subtitles \(subrip\) of a.mkv. Use .mkv."),
        ("a.mp4", subtitles("mov_text"), ".mkv", r"\(mov_text\) of a.mp4. Use .mp4."),
        ("a.mp4", cover, ".mov", "the cover picture of a.mp4. Use .mp4 or .mkv."),
    ],
    ids=range(3),
)
def test_a_container_that_would_lose_a_part_is_refused(name, extra, suffix, message, tmp_path):
    with pytest.raises(InputError, match=message):
        dub(write_video(tmp_path / name, extra), suffix)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_default_track_is_dubbed_and_the_others_stay(suffix, tmp_path):
    tracks = (tone(3000, Disposition.comment), tone(5000, Disposition.default))
    source = write_video(tmp_path / "a.mkv", *tracks)
    path = dub(source, suffix, original_volume=0.5)
    assert np.abs(np.fft.rfft(read_sound(path, RATE)[:RATE])).argmax() == 5000
    with av.open(path) as container:
        flags = [track.disposition for track in container.streams.audio]
    assert flags == [Disposition.default, Disposition.comment]
    old, new = packets(source, audio=0), packets(path, audio=1)
    assert [content for _, content in new[-100:]] == [content for _, content in old[-100:]]
    assert new[-1][0] == pytest.approx(old[-1][0], abs=0.002)


@pytest.mark.parametrize(
    ("codec", "stretches", "suffix"),
    [
        ("libx264", [(0.4, 3.6)], ".mkv"),
        ("libx264", [(0.4, 2.1)], ".mp4"),
        ("libx264", [(0.4, 2.1)], ".mov"),
        ("libx264", [(0.4, 2.1)], ".mkv"),
        ("libx265", [(0.4, 2.1)], ".mkv"),
        ("libx264", [(0.3, 1.2), (2.5, 1.2)], ".mkv"),
    ],
)
def test_a_trim_stays(codec, stretches, suffix, tmp_path):
    source = set_edits(write_video(tmp_path / "a.mp4", codec=codec), *stretches)
    seconds = sum(length for _, length in stretches)
    path = dub(source, suffix)
    (old_times, old), (new_times, new) = frames(source), frames(path)
    assert len(new) == len(old) == round(10 * seconds)
    assert new_times == pytest.approx(old_times)
    errors = np.abs(new - old).mean(axis=(1, 2))
    assert errors.max() < 1 if suffix == ".mkv" else not errors.any()
    if len(stretches) == 1:
        assert not errors[6:16].any()  # a whole group of frames is copied
    with av.open(path) as container:
        assert container.duration / av.time_base == pytest.approx(old_times[-1] + 0.1, abs=0.05)


def test_a_trim_that_a_container_cannot_keep_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"cannot hold the trim of a\.mp4\. Use \.mkv\."):
        dub(set_edits(write_video(tmp_path / "a.mp4"), (0.3, 1.2), (2.5, 1.2)), ".mp4")
    monkeypatch.setattr(trims, "MAX_ENCODED_SECONDS", 0.5)
    with pytest.raises(InputError, match=r"cannot hold the trim of b\.mp4\. Use \.mp4 or \.mov\."):
        dub(set_edits(write_video(tmp_path / "b.mp4"), (0.4, 3.6)), ".mkv")
