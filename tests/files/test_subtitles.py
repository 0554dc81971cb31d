"""Subtitle files as tools and people write them, and the SRT that we write."""

import pysubs2
import pytest

from pipelines import InputError
from pipelines.core.traces import TimedText
from pipelines.files.subtitles import WORD_JOINER, format_srt, parse_subtitles
from pipelines.speech.script import parse_script

ASS_HEAD = "[Script Info]\n\n[V4+ Styles]\nStyle: Default,Arial,big\n\n[Events]\n"


def read(content):
    return [(each.start, each.end, each.text) for each in parse_subtitles(content)]


@pytest.mark.parametrize(
    "times",
    [
        "00:01:04 --> 00:01:06,5",
        "01:04,000 --> 01:06,500",
        "0:1:4.0-->0:1:6.50",
        "00:01:04:000 --> 00:01:06:500",
        "01:04:000 --> 01:06:500",
        "00：01：04，000 --> 00：01：06，500",
        "00: 01: 04,000 -> 00: 01: 06,500",
        "00:01:04,000 —> 00:01:06,5000",
        "00:01:04,000 --> 00:01:06,500  X1:40 X2:600 Y1:20 Y2:50",
        "0:01:04.000,0:01:06.500",
    ],
)
def test_times(times):
    content = f"1\n00:00:01,000 --> 00:00:02,000\nOne.\n\n2\n{times}\nTwo.\n"
    assert read(content) == [(1, 2, "One."), (64, 66.5, "Two.")]


@pytest.mark.parametrize(
    "times",
    [
        "00:00:04,000 --> soon",
        "00:00:19werwer,580 --> 00:00:21,000",
        "00:00:04:12 --> 00:00:06:00",
        "00:00:04,000 00:00:06,000",
        "-00:00:04,000 --> 00:00:06,000",
        "OO:00:04,000 --> 00:00:06,000",
    ],
)
@pytest.mark.parametrize("number", ["2", ""])
def test_times_that_cannot_be_read_are_named_and_never_spoken(number, times):
    with pytest.raises(InputError, match="times on line 6 "):
        parse_subtitles(f"1\n00:00:01,000 --> 00:00:02,000\nOne.\n\n{number}\n{times}\nTwo.\n")


@pytest.mark.parametrize(
    "layout",
    [
        "1\n{0}\nRoom\n214\n\n2\n{1}\n3\n",
        "1\n{0}\nRoom\n214\n2\n{1}\n3",
        "1\n\n{0}\n\nRoom\n\n214\n\n\n2\n\n{1}\n\n3\n\n",
        "{0}\nRoom\n214\n\n{1}\n3\n",
        "WEBVTT\n\na\n{0}\nRoom\n214\n\nNOTE a\ncomment\n\nb\n{1}\n3\n",
    ],
    ids=range(5),
)
def test_a_number_in_a_cue_is_not_taken_for_the_next_cues(layout):
    content = layout.format("00:00:01.000 --> 00:00:02.000", "00:00:03.000 --> 00:00:04.000")
    assert read(content) == [(1, 2, "Room\n214"), (3, 4, "3")]


def test_what_whisper_prints():
    content = "[00:01.000 --> 00:02.000]  One.\n[00:00:03.000 --> 00:00:04.000]  Two."
    assert read(content) == [(1, 2, "One."), (3, 4, "Two.")]


def test_empty_cues_are_skipped_and_the_rest_is_sorted():
    cues = parse_script(
        "1\n00:00:05,000 --> 00:00:06,000\nLast.\n\n2\n00:00:00,000 --> 00:00:00,000\n\n"
        "3\n00:00:01,000 --> 00:00:02,000\nFirst.\n\n4\n00:00:09,000 --> 00:00:00,000\n"
    )
    assert [(cue.number, cue.text) for cue in cues] == [(3, "First."), (1, "Last.")]


def test_ass_gives_each_line_of_dialogue_once():
    cues = parse_script(
        ASS_HEAD + r"Dialogue: 0,0:00:00.50,0:00:03.00,Default,Ann,0,0,0,,{\i1}Well,{fix}\hit\Nis."
        "\n"
        r"Dialogue: 1,0:00:00.50,0:00:03.00,Glow,Ann,0,0,0,,{\blur3}Well, it\Nis."
        "\nComment: 0,0:00:03.00,0:00:03.40,Default,,0,0,0,,check this\n"
        r"Dialogue: 0,0:00:03.00,0:00:04.00,Sign,,0,0,0,,{\pos(1,2)\p1}m 0 0 l 9 9"
        "\n"
        r"Dialogue: Marked=0,0:00:04.00,0:00:06.00,Default,Ben,0,0,0,,{\p1}m 0 0{\p0}Off."
    )
    assert [cue[1:5] for cue in cues] == [(0.5, 3, "Ann", "Well, it is."), (4, 6, "Ben", "Off.")]


@pytest.mark.parametrize(
    ("style_and_name", "is_sign"),
    [
        *[(fields, True) for fields in ("Sign,", "signs_2,", "EpTitle,", "Default,SIGN")],
        *[(fields, False) for fields in ("Default,", "Design,", "Subtitle,", "Top,Signora")],
    ],
)
def test_a_sign_is_left_out_where_the_file_calls_it_one(style_and_name, is_sign):
    line = rf"Dialogue: 0,0:00:00.00,0:00:09.00,{style_and_name},0,0,0,,{{\pos(9,9)}}Exit"
    cues = parse_script(f"{line}\nDialogue: 0,0:00:01.00,0:00:03.00,Default,,0,0,0,,Run.")
    first = ("", ("Exit",)) if is_sign else ("Exit", ())
    assert [(cue.text, cue.descriptions) for cue in cues] == [first, ("Run.", ())]
    assert parse_script(line)[0].text == "Exit"  # it is all that this script has


@pytest.mark.parametrize("line", ["0,soon,0:00:03.00,Default,,0,0,0,,Hi", "0,0:00:01.00,Hi"])
def test_a_broken_line_of_ass_is_named(line):
    with pytest.raises(InputError, match="Line 7 of the script"):
        parse_subtitles(f"{ASS_HEAD}Dialogue: {line}\n")


@pytest.mark.parametrize(
    "text",
    [r"Open C:\new or D:\New\home.", "Use {name} if a < b --> c & d.", "Say " + 35 * "a" + ", 214"],
)
def test_text_is_written_as_it_is(text):
    written = format_srt([TimedText(text, 1, 1.5)])
    assert written == f"1\n00:00:01,000 --> 00:00:02,500\n{text}\n\n"


@pytest.mark.parametrize(
    "text",
    [
        r"Type <b>, {\an8} and &amp; there.",
        "One.\n\n2\n00:00:05,000 --> 00:00:06,000\nTwo.",
        "00:00:05,000 --> 00:00:06,000",
    ],
)
def test_text_that_looks_like_markup_reads_back_as_text(text):
    written = format_srt([TimedText(text, 1, 1)])
    (event,) = pysubs2.SSAFile.from_string(written, "srt")
    (subtitle,) = parse_subtitles(written)
    assert event.text.replace(r"\N", " ").replace(WORD_JOINER, "").split() == text.split()
    assert subtitle.text.split() == text.split()
