"""Pronunciations that a text gives for its own words, as in "[wind](/W IH1 N D/)"."""

import re
from typing import NamedTuple

from pipelines.core.errors import InputError
from pipelines.speech.reading.phonemes import CONSONANTS, MARKS, SYMBOLS, VOWELS, add_s
from pipelines.speech.reading.rule import Match, any_of

MAX_PHONEMES = 60  # for one word or name
PHONEMES = frozenset(SYMBOLS) - frozenset(MARKS)
VOWEL = any_of(VOWELS)
IPA_LETTER = "[\u0250-\u02ff\u00e6\u00f0\u014b\u03b8]"

LINK = re.compile(
    r"\[(?P<word>[^\[\]]{1,200})\]\( ?/(?P<phonemes>[^/()\[\]]*+)/ ?\)"
    r"(?P<ending>['\u2019]?s\b)?"
)
# What tells phonemes, right or wrong, from the address in a link such as "[docs](/docs/)".
NOT_AN_ADDRESS = re.compile(rf"\s|^$|^{VOWEL}$|{VOWEL}\d|^(?i:{VOWEL})\d$|{IPA_LETTER}")


class PhonemeOverride(NamedTuple):
    """Where a word lies in its line, and how to say it."""

    start: int
    end: int
    phonemes: tuple[str, ...]


def without_pronunciations(text: str, left_out: list[str]) -> str:
    """Return a text with just the words, and put their phonemes into `left_out`."""

    def word_alone(link: Match) -> str:
        if not _is_pronunciation(link):
            return link[0]
        left_out.append(f"/{link['phonemes']}/")
        return _word(link)

    return LINK.sub(word_alone, text)


def check_pronunciations(text: str) -> str:
    """Refuse a bad phoneme. Return the text with spaces that keep Markdown from seeing links."""

    def checked(link: Match) -> str:
        if not _is_pronunciation(link):
            return link[0]
        phonemes = add_s(_phonemes(link)) if link["ending"] else _phonemes(link)
        return f"[{_word(link)}](/ {' '.join(phonemes)} /)"

    return LINK.sub(checked, text)


def take_pronunciations(line: str) -> tuple[str, list[PhonemeOverride]]:
    """Return a line with just the words, and those of them that had phonemes."""
    given = []
    removed = 0

    def word_alone(link: Match) -> str:
        nonlocal removed
        if not _is_pronunciation(link):
            return link[0]
        start = link.start() - removed
        given.append(PhonemeOverride(start, start + len(_word(link)), _phonemes(link)))
        removed += len(link[0]) - len(_word(link))
        return _word(link)

    return LINK.sub(word_alone, line), given


def _word(link: Match) -> str:
    return " ".join(link["word"].split()) + (link["ending"] or "")


def _is_pronunciation(link: Match) -> bool:
    return link["phonemes"] in PHONEMES or bool(NOT_AN_ADDRESS.search(link["phonemes"]))


def _phonemes(link: Match) -> tuple[str, ...]:
    symbols = link["phonemes"].split()
    start = f'The pronunciation of "{link["word"]:.40}"'
    if not any(character.isalnum() for character in link["word"]):
        raise InputError(f"{start} must be for a word, with a letter or a digit.")
    if not 1 <= len(symbols) <= MAX_PHONEMES:
        raise InputError(f"{start} must have 1 to {MAX_PHONEMES} phonemes, not {len(symbols)}.")
    for symbol in symbols:
        if symbol.upper() in VOWELS:
            raise InputError(
                f"{start} has the vowel {symbol} without its stress. Write {symbol}1 for the main "
                f"stress, {symbol}2 for a lesser one, or {symbol}0 for none."
            )
        if symbol.upper() not in PHONEMES:
            raise InputError(
                f'{start} has "{symbol:.20}", which is no ARPAbet phoneme. Put spaces between '
                f"consonants ({' '.join(CONSONANTS)}) and vowels ({' '.join(VOWELS)}), and a "
                "stress of 0, 1 or 2 after each vowel, as in [wind](/W IH1 N D/)."
            )
    return tuple(symbol.upper() for symbol in symbols)
