"""From text as people type it to the built-in voice's sentences of lower-case words and marks."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from anyascii import anyascii

from pipelines.speech.families.small_voice.capitals import (
    is_spelled_out,
    read_word,
    sounds_like_its_letters,
)
from pipelines.speech.reading import english
from pipelines.speech.reading.blocks import without_blocks
from pipelines.speech.reading.dates import DateOrder, date_order
from pipelines.speech.reading.markup import plain_lines
from pipelines.speech.reading.pronunciations import check_pronunciations, take_pronunciations
from pipelines.speech.reading.typography import normalise_typography

MAX_SENTENCE_WORDS = 28  # the voice learned from few sentences that were longer
SENTENCE_ENDS = (".", "?", "!")
PAUSE_MARKS = set(",;:()[]{}\u2013\u2014")  # each becomes a comma
SILENT_MARKS = set("\"'«»-_/¿¡")  # punctuation that makes no sound
LETTER_WORD_OR_MARK = re.compile(r"(?P<letter>\b[A-Z]\.(?:'s)?)|[A-Za-z]+(?:'[A-Za-z]+)*|\S")
WORD_OR_MARK = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*|\S")


class Word(NamedTuple):
    """A word or a mark, and what was typed for it."""

    text: str  # as the dictionary has it; a letter's name has a dot, such as "a."
    typed: str  # with its punctuation; of several words for one price or date, the first has it
    phonemes: tuple[str, ...] = ()  # in place of the dictionary's, if the text gives them

    @property
    def is_mark(self) -> bool:
        """Whether it is a comma or one of SENTENCE_ENDS."""
        return self.text in (",", *SENTENCE_ENDS)


class Sentence(NamedTuple):
    """Words and commas, and at the end one of SENTENCE_ENDS."""

    words: list[Word]
    starts_paragraph: bool


class NormalisedText(NamedTuple):
    """What the voice will say, and what it will not."""

    sentences: list[Sentence]
    unspeakable: list[str]  # characters that it cannot say
    left_out: list[str]  # what no reader would say, such as a link's address


def normalise_text(
    text: str, dictionary: Mapping[str, str], script_date_order: DateOrder | None = None
) -> NormalisedText:
    """Split a text, or a script's cue, into speakable sentences.

    `dictionary` tells words from acronyms.
    """
    normalised = NormalisedText([], [], [])
    text = normalise_typography(check_pronunciations(without_blocks(text, normalised.left_out)))
    rules = english.rules_for(script_date_order or date_order(text))
    starts_paragraph = False
    for line in plain_lines(text, normalised.left_out):
        starts_paragraph |= line.starts_paragraph
        typed, given = take_pronunciations(line.text)
        pieces = list(english.read_english(typed, rules, given))
        normalised.left_out.extend(english.left_out(pieces))
        words = _words_of_line(pieces, typed, dictionary, normalised.unspeakable)
        for sentence in _split_sentences(words):
            for part in _split_if_long(sentence):
                normalised.sentences.append(Sentence(part, starts_paragraph))
                starts_paragraph = False
    return normalised


def as_spoken(sentences: Sequence[Sentence], dictionary: Mapping[str, str]) -> str:
    """Write sentences for people to read: words in lower case, and letters' names as capitals."""
    parts = []
    for sentence in sentences:
        parts.append("\n\n" if sentence.starts_paragraph else " ")
        texts = [_as_written(word, dictionary) for word in sentence.words]
        parts.append(re.sub(r" (?=[,.?!])", "", " ".join(texts)))
    return "".join(parts).strip()


def _as_written(word: Word, dictionary: Mapping[str, str]) -> str:
    if word.is_mark or word.phonemes:
        return word.text
    if is_spelled_out(word.text):
        return word.text[0].upper() + word.text[2:]
    if word.text == "i" or word.text.startswith("i'"):
        return word.text.capitalize()
    if word.text != "a" and sounds_like_its_letters(word.text, dictionary):
        return " ".join(word.text.upper())
    return word.text


def _words_of_line(
    pieces: Sequence[english.Piece], line: str, dictionary: Mapping[str, str], skipped: list[str]
) -> list[Word]:
    """Return a line's words and marks. The characters that cannot be said go into `skipped`."""
    texts: list[str] = []
    starts: list[int | None] = []  # where in the line each one's typed text begins
    phonemes: list[tuple[str, ...]] = []
    position = 0
    for piece in pieces:
        first = len(texts)
        if piece.phonemes:
            texts.append(piece.typed.lower())
        elif piece.words is None:
            texts += _read_typed(piece.typed, line, position, dictionary, skipped)
        else:
            texts += _read_words(piece.words, skipped)
        starts += [None] * (len(texts) - first)
        phonemes += [piece.phonemes] * (len(texts) - first)
        if len(texts) > first and (piece.phonemes or texts[first][0].isalpha()):
            starts[first] = position
        position += len(piece.typed)
    return list(map(Word, texts, _cut_typed_text(line, starts), phonemes))


def _read_typed(
    typed: str, line: str, position: int, dictionary: Mapping[str, str], skipped: list[str]
) -> Iterator[str]:
    before = line[max(0, position - 80) : position]
    after = line[position + len(typed) : position + len(typed) + 80]
    if typed == "-" and before.endswith(" ") and after.startswith(" "):  # typed for a dash
        yield ","
        return
    for text in WORD_OR_MARK.findall(_to_plain_letters(typed)):
        if text[0].isascii() and text[0].isalpha():
            yield from read_word(text, before, after, dictionary)
        else:
            yield from _read_mark(text, skipped)


def _read_words(words: str, skipped: list[str]) -> Iterator[str]:
    """Split the words that a rule gave."""
    for match in LETTER_WORD_OR_MARK.finditer(_to_plain_letters(words)):
        if match["letter"] or (match[0].isascii() and match[0][0].isalpha()):
            yield match[0].lower()
        else:
            yield from _read_mark(match[0], skipped)


def _read_mark(mark: str, skipped: list[str]) -> Iterator[str]:
    if mark in SENTENCE_ENDS:
        yield mark
    elif mark in PAUSE_MARKS:
        yield ","
    elif mark not in SILENT_MARKS and not unicodedata.category(mark).startswith("M"):
        skipped.append(mark)


def _to_plain_letters(text: str) -> str:
    """Write Latin letters without accents or strokes. Other scripts stay, and cannot be said."""
    return "".join(
        anyascii(char) if unicodedata.name(char, "").startswith("LATIN") else char for char in text
    )


def _cut_typed_text(line: str, starts: Sequence[int | None]) -> list[str]:
    """Share a line out among the words that have a start. An opening quote goes with its word."""
    cuts = {}
    previous = None
    for index, start in enumerate(starts):
        if start is not None:
            space = line.rfind(" ", previous or 0, start)
            cuts[index] = 0 if previous is None else space + 1 if space >= 0 else start
            previous = start
    ends = dict(zip(cuts, [*list(cuts.values())[1:], len(line)], strict=False))
    return [
        line[cuts[index] : ends[index]] if index in cuts else "" for index in range(len(starts))
    ]


def _split_sentences(words: list[Word]) -> Iterator[list[Word]]:
    """Split at the ends of sentences, and keep only the commas that stand between two words."""
    sentence: list[Word] = []
    for word in [*words, Word(".", "")]:
        ends_with_word = bool(sentence) and not sentence[-1].is_mark
        if word.text in SENTENCE_ENDS:
            if sentence:
                yield [*(sentence if ends_with_word else sentence[:-1]), word]
            sentence = []
        elif not word.is_mark or ends_with_word:
            sentence.append(word)


def _split_if_long(sentence: list[Word]) -> Iterator[list[Word]]:
    """Split a long sentence near its middle, at a comma if it has one, until all parts fit."""
    waiting = [sentence]  # the last is next
    while waiting:
        words = waiting.pop()
        if len(words) <= MAX_SENTENCE_WORDS + 1:
            yield words
            continue
        middle = len(words) // 2
        commas = [index for index, word in enumerate(words) if word.text == ","]
        cut = min(commas, key=lambda index: abs(index - middle), default=middle)
        waiting.append(words[cut + 1 :] if commas else words[cut:])
        waiting.append([*words[:cut], Word(".", "")])
