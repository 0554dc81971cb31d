"""Dates such as 3/4/2025, whose month only the rest of the text can tell."""

import pytest

from pipelines.speech.families.small_voice.reader import Reader
from pipelines.speech.reading.prose import ProseReader

DAY_FIRST = "the third of april twenty twenty five"
MONTH_FIRST = "march fourth twenty twenty five"
NUMBERS = "three four twenty twenty five"


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ("", NUMBERS),
        ("It ends on 25/12/2025.", DAY_FIRST),
        ("It ends on 25-12-25.", DAY_FIRST),
        ("It ends on 25.12.2025.", DAY_FIRST),
        ("It ends on 25/12.", DAY_FIRST),
        ("It ends on 12/25/2025.", MONTH_FIRST),
        ("It ends on 9 May 2025.", DAY_FIRST),
        ("It ends on May 9, 2025.", MONTH_FIRST),
        ("It ends on May 9, 2025 or 25/12/2025.", DAY_FIRST),
        ("It ends on 25/12/2025 or 12/26/2025.", NUMBERS),
        ("It ends on 5/6/2025 or 2025-12-25.", NUMBERS),
        ("We are on 24/7, with version 1.13.2024, and 5/16 of it is done.", NUMBERS),
        ("In March 12 people came.", NUMBERS),
        ("```\n25/12/2025\n```", NUMBERS),
    ],
)
def test_a_date_follows_the_others(others, said, say):
    spoken, _ = say(f"The course starts 3/4/2025.\n\n{others}")
    assert spoken.startswith(f"the course starts {said}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("It is due on 3/4.", "it is due on three four"),
        ("It is due on 03-04-25.", "it is due on three four twenty five"),
        ("It is due on 4/4/2025.", "it is due on april fourth twenty twenty five"),
        ("3/4/25–15/4/25", "the third of april twenty five to the fifteenth of april twenty five"),
        ("It is due on 25/12.", "it is due on the twenty fifth of december"),
    ],
)
def test_a_date_alone(text, said, say):
    assert say(text)[0] == said


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ("", "三、四、二零二五年"),
        ("到25/12/2025结束。", "二零二五年四月三日"),
        ("到12/25/2025结束。", "二零二五年三月四日"),
    ],
)
def test_a_date_in_chinese(others, said, prepare):
    assert prepare(f"会议在3/4/2025举行。{others}")[0].startswith(f"会议在{said}举行")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("2025-03-04T14:30:00Z", f"{MONTH_FIRST} at fourteen thirty u t c"),
        ("2025-03-04 14:30:00,000+00", f"{MONTH_FIRST} at fourteen thirty u t c"),
        ("2025-03-04T14:30Z", f"{MONTH_FIRST} at fourteen thirty u t c"),
        ("2025-03-04T14:30:00.000", f"{MONTH_FIRST} at fourteen thirty"),
        ("2025-03-04 14:30:10", f"{MONTH_FIRST} at fourteen thirty and ten seconds"),
        ("2025-03-04T14:30-05:00", f"{MONTH_FIRST} at fourteen thirty u t c minus five"),
        ("2025-03-04 14:30:00 +0530", f"{MONTH_FIRST} at fourteen thirty u t c plus five thirty"),
        ("2025-03-04 09:15-10:15", f"{MONTH_FIRST} at nine fifteen to ten fifteen"),
        ("3/4/2025, 14:30:01.5", f"{NUMBERS} fourteen thirty and one point five seconds"),
        ("March 4, 2025 14:30:00", f"{MONTH_FIRST} fourteen thirty"),
        ("14:30:00 Eastern", "fourteen thirty eastern"),
        ("In 2019 2:03:00 won", "in twenty nineteen two hours and three minutes won"),
        ("1:00:00-02:00:00", "one hour to two hours"),
        ("Valid 12/25", "valid twelve twenty five"),
        ("Closed: 12/24-12/26", "closed twelve twenty four to twelve twenty six"),
        ("It says 03/27", "it says three twenty seven"),
        ("The chance is 12/25", "the chance is twelve twenty fifths"),
        ("Cut through 2/3 of it", "cut through two thirds of it"),
    ],
)
def test_timestamps_and_short_dates(text, said, say):
    assert say(text)[0] == said


def test_a_timestamp_keeps_its_full_stop(voice):
    assert len(Reader(voice).read("Logged at 2025-03-04T14:30:00Z. Then we left.")) == 2


def test_a_cue_follows_the_dates_of_its_script(voice):
    script = "We start on 3/4/2025.\nWe end on 25/12/2025."
    reader = Reader(voice, script)
    reader.read("3/4/2025")
    assert reader.spoken == [f"{DAY_FIRST}."]
    assert ProseReader(script).read("3/4/2025").lower() == DAY_FIRST
