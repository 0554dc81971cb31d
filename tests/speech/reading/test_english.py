"""Everyday English, as the built-in voice reads it. The readings in lines.tsv are model-labelled.

A reading has no commas and no last full stop. A capital is a letter's name, " . " ends a sentence,
and where people differ it is a regular expression, such as "(an|per) hour".
"""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.speech.families.small_voice.text import as_spoken, normalise_text
from pipelines.speech.reading.prose import ProseReader

ROWS = Path(__file__).with_name("lines.tsv").read_text("utf-8").splitlines()[1:]
LINES = [row.split("\t") for row in ROWS]
SIGNS = [*"0123456789 .,:/-$€£%°'\"#<>=+*^~&@[]()\n½²⁶−±×٣", "am", "km", "St", "IV", "May ", "000"]


@pytest.mark.parametrize(("kind", "typed", "said"), LINES, ids=[line[1] for line in LINES])
def test_a_line_is_read_as_a_person_would(kind, typed, said, dictionary):
    normalised = normalise_text(typed.replace("\\n", "\n"), dictionary)
    spoken = as_spoken(normalised.sentences, dictionary).replace(",", "")
    spoken = re.sub(r"[.?!]\s+", " . ", spoken)[:-1]
    spoken = re.sub(r"(?<![\w'])[b-hj-z](?![\w'])", lambda match: match[0].upper(), spoken)
    expected = re.sub(r"\bi\b", "I", said).replace(". ", r"\. ")
    assert re.fullmatch(expected, spoken), kind
    assert not normalised.unspeakable


@pytest.mark.parametrize(
    ("typed", "left_out"),
    [
        ("Read [the guide](https://example.com/a) first.", ["https://example.com/a"]),
        ("It opened in 1998² and grew.[4]", ["²", "[4]"]),
        ("Try Acme™ soap. <!-- cut this -->", ["<!-- cut this -->", "™"]),
    ],
)
def test_what_is_not_read_aloud_is_listed(typed, left_out, dictionary):
    assert normalise_text(typed, dictionary).left_out == left_out


@given(pieces=st.lists(st.sampled_from(SIGNS), max_size=14))
def test_no_mixture_of_signs_fails_or_leaves_a_digit(pieces, dictionary):
    typed = "".join(pieces)
    normalised = normalise_text(typed, dictionary)
    assert not re.search(r"\d", "".join(normalised.unspeakable))
    assert not re.search(r"\d", ProseReader("It is English.").read(typed))
