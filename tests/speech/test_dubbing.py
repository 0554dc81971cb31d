"""Dubbing with the built-in voice: the cues' times, and the video that comes back."""

import json
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import pipelines
from pipelines import InputError, SpeechRecipe
from pipelines.core.entry import ASSETS
from pipelines.files import video
from pipelines.files.sound import read_sound
from tests.support import ROOT, run
from tests.videos import chapters_and_tags, subtitles, write_video

SCRIPT = ASSETS / "examples" / "lines.srt"
VIDEO = ASSETS / "examples" / "clip.mp4"
RATE = 22_050
AUDIBLE = 0.01  # of full scale
TOO_LONG = "The train to the city leaves early in the morning."


def dubbed(*cues, **settings):
    blocks = [f"00:{start:06.3f} --> 00:{end:06.3f}\n{text}" for start, end, text in cues]
    script = "\n\n".join(["WEBVTT", *blocks])
    return run(dict(kind="speech", script=script, seed=1), **settings)


def heard(samples, start, end):
    """Return when the sound between two times begins and ends."""
    (audible,) = np.nonzero(np.abs(samples[round(start * RATE) : round(end * RATE)]) > AUDIBLE)
    return start + audible[0] / RATE, start + audible[-1] / RATE


def picture_packets(path):
    with av.open(path) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        times = [float(packet.pts * packet.time_base) for packet in packets]
        return [bytes(packet) for packet in packets], times


@pytest.fixture(scope="module")
def example():
    return run(dict(kind="speech", script=SCRIPT, video=VIDEO, seed=1))


def test_a_cue_starts_at_its_time_and_is_fitted_to_its_length():
    line = "How much are the tickets?"  # it takes about 1.2 s
    result = dubbed((0, 0.9, line), (2, 3.4, line), (5, 9, line))
    samples = result.samples / 32768
    assert len(samples) == 9 * RATE
    assert not result.notes
    assert heard(samples, 0, 1.5) == pytest.approx((0, 0.9), abs=0.1)
    assert heard(samples, 1.5, 4) == pytest.approx((2, 3.4), abs=0.1)
    start, end = heard(samples, 4, 9)
    assert start == pytest.approx(5, abs=0.1)
    assert end < 7  # it is not drawn out to fill all that time


def test_a_cue_that_cannot_fit_is_named_and_never_runs_over_the_next():
    result = dubbed((0, 0.5, TOO_LONG), (0.6, 2, "Yes."), (3, 3.5, TOO_LONG))
    alone = dubbed((0, 0.5, "[music]"), (0.6, 2, "Yes."))
    assert "cut short: cue 1 at 0.0 s" in result.notes[0]
    assert "end late: cue 3 at 3.0 s" in result.notes[1]
    second_cue = slice(round(0.6 * RATE), 2 * RATE)
    assert np.array_equal(result.samples[second_cue], alone.samples[second_cue])
    assert abs(result.samples[second_cue.start - 1]) < 10  # it is faded, so it does not click
    assert alone.notes == [
        "Taken as sounds, remarks, signs or lyrics, and not read aloud: [music]."
    ]


def test_cues_that_overlap_are_spoken_one_after_another():
    first = (0.5, 4, "I think we should paint the fence green.")
    result = dubbed(first, (1, 4, "Blue is better."), (6, 8, "Good night."), (6, 8, "Sleep well."))
    assert not result.notes
    assert [caption.text for caption in result.captions] == [
        first[2],
        "Blue is better.",
        "Good night.",
        "Sleep well.",
    ]
    times = [(each.start, each.start + each.duration) for each in result.captions]
    assert all(end <= start for (_, end), (start, _) in pairwise(times))
    assert [times[0][0], times[2][0]] == pytest.approx([0.5, 6], abs=0.1)
    assert times[1][1] <= 4 and times[3][1] <= 8


def test_cues_that_each_overlap_the_next_keep_their_starts():
    result = dubbed(*[(2 * index, 2 * index + 4, f"Take {index} cups.") for index in range(4)])
    assert not result.notes
    assert [each.start for each in result.captions] == pytest.approx([0, 2, 4, 6], abs=0.12)


def test_a_cue_of_no_length_is_spoken_whole():
    result = dubbed((0, 1, "Ready?"), (1, 1, "Yes."), (1, 2.5, "Good."), (3, 3, "Find two cups."))
    assert not result.notes
    assert [each.text for each in result.captions] == ["Ready?", "Yes.", "Good.", "Find two cups."]


def test_a_tag_that_a_cue_talks_about_is_spoken():
    result = dubbed((0, 3, "Use the <table> element."))
    assert (result.spoken, result.notes) == ("use the table element.", [])


def test_cues_that_have_no_time_are_named():
    cues = [(1, 2, "Two."), (3, 4, "猫"), (11, 12, "Late.")]
    result = dubbed(*cues, video=VIDEO)
    notes = " ".join(result.notes)
    assert "can say: cue 2" in notes
    assert "has ended: cue 3" in notes
    assert result.spoken == "two."
    with pytest.raises(InputError, match="No cue of the script could be spoken"):
        dubbed(cues[-1], video=VIDEO)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_the_picture_is_copied_and_the_speech_is_on_time(example, suffix, tmp_path):
    (path,) = pipelines.save(example, tmp_path / f"dubbed{suffix}")
    packets, times = picture_packets(path)
    old_packets, old_times = picture_packets(VIDEO)
    assert packets == old_packets
    assert times == pytest.approx(old_times, abs=0.03)

    samples = read_sound(path, RATE)
    assert len(samples) / RATE == pytest.approx(10, abs=0.1)
    for cue in example.recipe.cues:
        start, end = heard(samples, cue.start - 0.4, cue.end + 0.4)
        assert start == pytest.approx(cue.start, abs=0.1)
        assert end < cue.end + 0.03
    assert pipelines.open_recipe(path, video=VIDEO, device="cpu") == example.recipe


def test_the_old_sound_is_lowered_as_asked(tmp_path):
    result = dubbed((0, 1, "Yes."), video=VIDEO, original_volume=0.25)
    (path,) = pipelines.save(result, tmp_path)
    assert path.name == "speech-1.mp4"
    quiet_part = slice(3 * RATE, 9 * RATE)
    old, new = (read_sound(each, RATE)[quiet_part] for each in (VIDEO, path))
    assert new.std() / old.std() == pytest.approx(0.25, rel=0.05)
    assert np.corrcoef(old, new)[0, 1] > 0.99


def test_a_target_that_would_lose_something_is_refused(example, tmp_path):
    with pytest.raises(InputError, match="would replace the video"):
        pipelines.save(example, VIDEO)
    with pytest.raises(InputError, match=r"A \.webm file cannot hold the picture"):
        pipelines.save(example, tmp_path / "dubbed.webm")


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_BYTES", 1000, "a video may have 1,000"), ("MAX_SECONDS", 5, "which is the limit")],
)
def test_a_video_past_a_limit_is_refused(limit, value, message, monkeypatch, tmp_path):
    monkeypatch.setattr(video, limit, value)
    (tmp_path / "big.mp4").write_bytes(VIDEO.read_bytes())
    with pytest.raises(InputError, match=message):
        SpeechRecipe(script=SCRIPT, video=tmp_path / "big.mp4")


def test_a_video_with_chapters_and_subtitles_is_dubbed_from_its_automatic_captions(tmp_path):
    source = write_video(tmp_path / "tour.mkv", subtitles("subrip"), chapters_and_tags())
    result = dubbed(
        (0, 1.99, " \nopen<00:00:00.500><c> the</c><00:00:01.000><c> gate</c>"),
        (1.99, 2, "open the gate\n "),
        (2, 3.99, "open the gate\nsee<00:00:02.500><c> the</c><00:00:03.000><c> pond</c>"),
        (3.99, 4, "see the pond\n "),
        video=source,
    )
    assert result.spoken == "open the gate.\nsee the pond."
    assert [note.partition(":")[0] for note in result.notes] == ["Taken as rolling captions"]
    with pytest.raises(InputError, match=r"cannot hold the subtitles .* Use \.mkv\."):
        pipelines.save(result, tmp_path / "dubbed.mp4")
    (path,) = pipelines.save(result, tmp_path)
    with av.open(path) as container:
        assert (len(container.chapters()), len(container.streams.subtitles)) == (2, 1)
    assert pipelines.open_recipe(path, video=source, device="cpu") == result.recipe


@pytest.mark.parametrize(
    ("name", "codec", "tag", "suffix"),
    [("phone.mov", "libx265", "hvc1", ".mp4"), ("browser.webm", "libvpx", None, ".webm")],
)
def test_other_codecs_are_copied_into_a_file_that_plays_them(name, codec, tag, suffix, tmp_path):
    def set_tag(container):
        if tag:
            container.streams.video[0].codec_context.codec_tag = tag

    source = write_video(tmp_path / name, set_tag, codec=codec)
    result = dubbed((0, 1, "Yes."), video=source, original_volume=0.5)
    assert result.notes == ["The video has no sound of its own to keep."]
    (path,) = pipelines.save(result, tmp_path)
    assert path.suffix == suffix
    assert picture_packets(path)[0] == picture_packets(source)[0]
    with av.open(source) as old, av.open(path) as new:
        assert new.streams.video[0].codec_tag == old.streams.video[0].codec_tag


def test_a_picture_whose_order_is_unknown_is_refused(tmp_path):
    with pytest.raises(InputError, match="an AVI with B-frames"):
        SpeechRecipe(script=SCRIPT, video=write_video(tmp_path / "old.avi"))


def test_version_1_opens_whole():
    recipe = pipelines.open_recipe(ROOT / "tests" / "formats" / "dubbed-1.mp4", video=VIDEO)
    assert (recipe.seed, recipe.original_volume) == (7, 0.3)
    assert [(cue.speaker, cue.end) for cue in recipe.cues] == [("Ann", 2.5), ("Ben", 6), ("Ann", 9)]


def test_a_video_that_was_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.mp4").write_bytes(VIDEO.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"cut\.mp4 is not a whole video"):
        SpeechRecipe(script=SCRIPT, video=tmp_path / "cut.mp4")


def test_the_command(triptych, example):
    line = f"speech --script '{SCRIPT}' --video '{VIDEO}' -o dubbed.mp4 --seed 1 --device cpu"
    code, output, errors = triptych(f"{line} --json")
    assert code == 0, errors
    report = json.loads(output)
    assert report["files"] == ["dubbed.mp4"]
    assert report["tokens"] == example.tokens
    assert report["spoken"].splitlines()[1] == "they are twelve dollars and fifty cents each."
    assert "not read aloud: Ann, Ben" in errors

    code, _, errors = triptych("replay dubbed.mp4")
    assert code == 2
    assert "needs its video" in errors
    code, _, errors = triptych(f"replay dubbed.mp4 --video '{VIDEO}' -o again.mp4 --device cpu")
    assert code == 0, errors
    assert np.array_equal(read_sound(Path("again.mp4"), RATE), read_sound(Path("dubbed.mp4"), RATE))
