"""Turning a sentence's words into phonemes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from pipelines.speech.reading.phonemes import MARKS, START, Phoneme

# CMUdict gives these as they sound alone; inside a sentence they lose their stress.
UNSTRESSED_WORDS = frozenset(
    "a am an and are as at be been but by can could did do does for from had has have he her him "
    "his if in is it its me of on or she should than that the their them they to us was we were "
    "will with would you your".split()
)


def pronounce(
    words: Iterable[str],
    phonemes_of: Callable[[str], Sequence[str]],
    overrides: Iterable[Sequence[str]] = (),
) -> list[Phoneme]:
    """Return the phonemes of one sentence, given as lower-case words and punctuation marks.

    `overrides` has an entry for each of them: symbols that are already chosen, or none.
    """
    phonemes = [Phoneme(START)]
    for word, override in zip_longest(words, overrides):
        if word in MARKS:
            phonemes.append(Phoneme(word))
            continue
        symbols = override or phonemes_of(word)
        if word in UNSTRESSED_WORDS and not override:
            symbols = [symbol.replace("1", "0") for symbol in symbols]  # 1 marks the main stress
        for position, symbol in enumerate(symbols, start=1):
            phonemes.append(Phoneme(symbol, ends_word=position == len(symbols)))
    return phonemes
