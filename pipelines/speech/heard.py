"""Telling what was heard of a text from what a limit, or the end of a cue's time, cut away."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate, pairwise

from pipelines.core.traces import TimedToken
from pipelines.speech.tracing import TextSpan, time_text

LETTER = re.compile(r"[^\W_]")
PARAGRAPH_BREAK = "\n\n"
ROUNDING_SECONDS = 1e-6


class Heard(Enum):
    """How much of a word or a passage is heard."""

    WHOLE = auto()
    PARTLY = auto()  # a passage whose model does not tell which of its words were reached
    NOT = auto()


def mark_as_cut(text: str) -> str:
    """Write a passage of which only an unknown first part was spoken."""
    return f"[Cut off in: {text}]"


def judge_span(span: TextSpan, tokens: Sequence[TimedToken], cut_at: float) -> Heard:
    """Return how much of a span is heard, in a sound that is cut short at a time or at infinity."""
    if not span.draws:
        return Heard.NOT
    last = tokens[span.draws[-1]]
    is_whole = not span.hit_limit and last.start + last.duration < cut_at - ROUNDING_SECONDS
    if span.is_word:
        return Heard.WHOLE if is_whole else Heard.NOT
    if not time_text(span.text, span.draws, tokens).duration:
        return Heard.NOT
    return Heard.WHOLE if is_whole else Heard.PARTLY


def heard_part(text: str, pieces: Sequence[tuple[str, Heard]]) -> str:
    """Return what was heard of a text, given its first words or passages in order.

    They have the text's letters and digits, but need not have its case, spaces or punctuation.
    """
    letters = [match.start() for match in LETTER.finditer(text)]
    counts = accumulate((len(LETTER.findall(piece)) for piece, _ in pieces), initial=0)
    cuts = [_cut_before(text, letters, count) for count in counts]
    kept: list[str] = []
    for (start, end), (_, heard) in zip(pairwise(cuts), pieces, strict=True):
        part = text[start:end]
        if heard is Heard.WHOLE:
            kept.append(part)
        elif heard is Heard.PARTLY:
            words = part.rstrip()
            kept.append(mark_as_cut(words) + part[len(words) :])
        elif kept and part.endswith(PARAGRAPH_BREAK):
            kept[-1] = kept[-1].rstrip() + PARAGRAPH_BREAK
    return "".join(kept).strip()


def _cut_before(text: str, letters: Sequence[int], index: int) -> int:
    """Return where the word starts that begins with one of a text's letters, with any quote."""
    if index == 0:
        return 0
    if index >= len(letters):
        return len(text)
    after_previous = letters[index - 1] + 1
    last_space = max(text.rfind(space, after_previous, letters[index]) for space in " \n")
    return last_space + 1 if last_space >= 0 else letters[index]
