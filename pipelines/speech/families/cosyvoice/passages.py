"""Cutting a long text into passages that the models can say in one go."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise

from pipelines.core.unicode_forms import to_form
from pipelines.speech.reading.language import HAN
from pipelines.speech.reading.sentences import CLOSING_MARKS, SENTENCE_END

MAX_PASSAGE_TOKENS = 80  # of text
MIN_LAST_PASSAGE = 20  # tokens, or in Chinese characters
STOPS = tuple(".?!;:\u2026\u3002\uff1f\uff01\uff1b\uff1a")
COMMAS = ",\uff0c\u3001"
CHINESE_FULL_STOP = "\u3002"

# The places to cut after, from the best to the worst.
BREAKS = (
    SENTENCE_END,
    r"[,;:]\s+|[\uff0c\uff1b\uff1a\u3001]",  # a clause
    r"\s+",  # a word
    r"\[\w{1,16}\]|.",  # any character, but a tag such as [breath] stays whole
)

# An easy pace.
CHINESE_CHARACTERS_PER_SECOND = 4.5
WORDS_PER_SECOND = 2.7
SILENCE_SECONDS = 0.4


def split_passages(text: str, count_tokens: Callable[[str], int]) -> list[str]:
    """Pack whole sentences into passages, as many as fit. Only extra white space is lost."""

    def fits(piece: str) -> bool:
        return count_tokens(piece.strip()) <= MAX_PASSAGE_TOKENS

    pieces = _cut_until_fitting(tidy_text(text), fits, BREAKS)
    passages = []
    start = 0
    while start < len(pieces):
        end = start + _count_fitting(pieces, start, fits)
        passages.append("".join(pieces[start:end]).strip())
        start = end
    return [passage for passage in passages if passage]


def _count_fitting(pieces: Sequence[str], start: int, fits: Callable[[str], bool]) -> int:
    """Return how many pieces from `start` fit into one passage, and at least 1.

    It doubles and then bisects. Adding one at a time would tokenize a passage again for each.
    """

    def is_too_many(count: int) -> bool:
        return start + count > len(pieces) or not fits("".join(pieces[start : start + count]))

    fitting = 1
    while not is_too_many(2 * fitting):
        fitting *= 2
    return fitting + bisect_left(range(fitting + 1, 2 * fitting), True, key=is_too_many)


def with_final_stop(text: str) -> str:
    """End a text with a full stop, unless it has a mark that ends a sentence.

    CosyVoice3's own front end does, so the model has seen little text without one.
    """
    text = text.rstrip(COMMAS + " ")
    if text.rstrip(CLOSING_MARKS).endswith(STOPS):
        return text
    return text + (CHINESE_FULL_STOP if HAN.search(text) else ".")


def join_short_last_passage(passages: list[str], count_tokens: Callable[[str], int]) -> list[str]:
    """Add a short last passage to the one before, as CosyVoice3's own front end does."""
    if len(passages) < 2:
        return passages
    *earlier, before_last, last = passages
    is_chinese = HAN.search(last)
    length = len(last) if is_chinese else count_tokens(last)
    if length >= MIN_LAST_PASSAGE:
        return passages
    space = "" if is_chinese else " "
    return [*earlier, before_last + space + last]


def _cut_until_fitting(
    text: str, fits: Callable[[str], bool], breaks: tuple[str, ...]
) -> list[str]:
    """Cut at every break of the best kind, and cut what is still too long at the next best."""
    if not breaks or fits(text):
        return [text]
    cuts = [match.end() for match in re.finditer(breaks[0], text)]
    pieces = []
    for start, end in pairwise([0, *cuts, len(text)]):
        pieces += _cut_until_fitting(text[start:end], fits, breaks[1:])
    return pieces


def tidy_text(text: str) -> str:
    """Give a text one Unicode form and single spaces, whichever editor it was typed in."""
    return " ".join(to_form("NFC", text).replace("\ufeff", "").split())


def estimate_seconds(text: str) -> float:
    """Guess how long a text takes to say."""
    characters = len(HAN.findall(text))
    words = len(re.findall(rf"(?:(?!{HAN.pattern})\w)+(?:'\w+)?", text))
    return SILENCE_SECONDS + characters / CHINESE_CHARACTERS_PER_SECOND + words / WORDS_PER_SECOND
