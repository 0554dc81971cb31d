"""Reading a line of English. Whatever is no plain word goes to the first rule that fits it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pipelines.speech.reading import abbreviations, addresses, dates, maths, measures, money, roman
from pipelines.speech.reading.pronunciations import PhonemeOverride
from pipelines.speech.reading.rule import Rule

# A rule sees no more than this many characters, so one that fails has not scanned the whole line.
MAX_STRETCH = 400
# What is taken as it is when no rule matches: a word, or else one character.
PLAIN = re.compile(r"[^\W\d_⁰¹²³⁴-ⁿπ]+(?:'[^\W\d_]+)*|.", re.DOTALL)


class Piece(NamedTuple):
    """A stretch of a line, and the words for it."""

    typed: str
    words: str | None  # None if it is said as it is typed
    phonemes: tuple[str, ...] = ()  # if the text gives them


def rules_for(date_order: dates.DateOrder | None) -> tuple[Rule, ...]:
    """Return the rules for one text. The more particular a kind is, the earlier it comes."""
    return (
        *addresses.WEB_RULES,
        dates.numeric_date_rule(date_order),
        *dates.RULES,
        *money.RULES,
        *measures.RULES,
        *addresses.NUMBER_RULES,
        *roman.RULES,
        *abbreviations.RULES,
        *maths.RULES,
    )


def read_english(
    line: str, rules: Sequence[Rule], given: Iterable[PhonemeOverride] = ()
) -> Iterator[Piece]:
    """Cut a tidy line into pieces, whose typed texts join into the line again."""
    position = 0
    for word in given:
        yield from _read_between(line, position, word.start, rules)
        yield Piece(line[word.start : word.end], None, word.phonemes)
        position = word.end
    yield from _read_between(line, position, len(line), rules)


def _read_between(line: str, position: int, end: int, rules: Sequence[Rule]) -> Iterator[Piece]:
    while position < end:
        piece = _read_at(line, position, end, rules)
        position += len(piece.typed)
        yield piece


def _read_at(line: str, position: int, end: int, rules: Sequence[Rule]) -> Piece:
    for rule in rules:
        match = rule.pattern.match(line, position, min(end, position + MAX_STRETCH))
        words = rule.say(match) if match and match[0] else None
        if match and words is not None:
            return Piece(match[0], words)
    plain = PLAIN.match(line, position, end)
    assert plain is not None
    return Piece(plain[0], None)


def left_out(pieces: Iterable[Piece]) -> list[str]:
    """Return the typed texts that a rule chose not to say, such as footnote marks."""
    return [piece.typed.strip() for piece in pieces if piece.words == ""]
