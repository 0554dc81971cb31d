"""The symbols that the built-in voice reads: ARPAbet phonemes with stress, and a few marks."""

from typing import NamedTuple

VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
START = "^"  # begins every sentence
MARKS = (START, ",", ".", "?", "!")

# A symbol's place here is its row in the trained tables: append, never reorder.
SYMBOLS = (*MARKS, *CONSONANTS, *(vowel + stress for vowel in VOWELS for stress in "012"))
SYMBOL_IDS = {symbol: index for index, symbol in enumerate(SYMBOLS)}


class Phoneme(NamedTuple):
    """One of SYMBOLS, and whether a word ends with it."""

    symbol: str
    ends_word: bool = False

    @property
    def id(self) -> int:
        """Both fields in one number, whose lowest bit is `ends_word`."""
        return 2 * SYMBOL_IDS[self.symbol] + self.ends_word


def add_s(symbols: tuple[str, ...]) -> tuple[str, ...]:
    """Return a word's phonemes with the ending of a plural, a possessive or a third person."""
    if symbols[-1] in ("S", "Z", "SH", "ZH", "CH", "JH"):
        return (*symbols, "IH0", "Z")
    return (*symbols, "S" if symbols[-1] in ("P", "T", "K", "F", "TH") else "Z")
