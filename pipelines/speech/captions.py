"""Turning timed words, or whole timed passages, into captions of a length that people can read."""

import textwrap
from collections.abc import Iterator, Sequence

from pipelines.core.traces import TimedText
from pipelines.speech.heard import mark_as_cut
from pipelines.speech.reading.sentences import split_sentences

MAX_CAPTION_LENGTH = 80  # characters: two lines
MAX_CUT_EXCERPT = 60  # characters that name a cut passage, and fit one caption with its mark


def caption_words(words: Sequence[TimedText], typed: Sequence[str]) -> list[TimedText]:
    """Return the captions of a sentence's first words, given what was typed for all its words.

    Of several words for one price or date, the first has the typed text, and the others none.
    """
    texts = list(typed[: len(words)])
    stops_within_a_price = len(words) < len(typed) and not typed[len(words)]
    if stops_within_a_price:
        first = max((index for index, text in enumerate(texts) if text), default=0)
        texts[first:] = [f"{word.text} " for word in words[first:]]
    pieces = [word._replace(text=text) for word, text in zip(words, texts, strict=True)]
    return make_captions([piece for piece in pieces if piece.duration])


def caption_passage(passage: TimedText, is_cut: bool) -> list[TimedText]:
    """Return the captions of a passage whose words have no times. A cut one gets only one."""
    if not is_cut:
        return make_captions([passage])
    text = passage.text
    if len(text) > MAX_CUT_EXCERPT:
        text = textwrap.wrap(text, MAX_CUT_EXCERPT)[0] + "\u2026"
    return [passage._replace(text=mark_as_cut(text))]


def make_captions(pieces: Sequence[TimedText]) -> list[TimedText]:
    """Return the captions of one passage, given its pieces of text in order.

    A piece with no text lengthens the one before it, as do the later words of "$12.50".
    """
    if len(pieces) == 1:
        return list(_split_evenly(pieces[0]))

    captions: list[TimedText] = []
    for piece in pieces:
        if captions and len((captions[-1].text + piece.text).strip()) <= MAX_CAPTION_LENGTH:
            last = captions.pop()
            duration = piece.start + piece.duration - last.start
            captions.append(TimedText(last.text + piece.text, last.start, duration))
        elif piece.text:
            captions.append(piece)
    return [caption._replace(text=caption.text.strip()) for caption in captions]


def _split_evenly(passage: TimedText) -> Iterator[TimedText]:
    """Split a passage whose words have no times, and share its time out by their lengths."""
    texts = [
        text
        for sentence in split_sentences(passage.text)
        for text in textwrap.wrap(sentence, MAX_CAPTION_LENGTH, break_on_hyphens=False)
    ]
    total_length = sum(len(text) for text in texts)
    start = passage.start
    for text in texts:
        duration = passage.duration * len(text) / total_length
        yield TimedText(text, start, duration)
        start += duration
