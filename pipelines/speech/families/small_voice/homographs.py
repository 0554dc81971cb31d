"""Choosing how to say a homograph, such as "wind" or "record", from the words around it.

A tagger gives the chance of each part of speech. Phrases and topic words, from homographs.toml,
then raise the odds of the readings that they speak for.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from pipelines.speech.families.small_voice.checkpoint import load_tagger
from pipelines.speech.families.small_voice.tagger import TAGS
from pipelines.speech.families.small_voice.text import Word
from pipelines.speech.reading.phonemes import add_s

TABLE = Path(__file__).with_name("homographs.toml")
TAG_WITH_S = {"noun": "plural", "verb": "third_person"}
# An unknown word before a noun looks much like an adjective, so a noun gets some of that chance.
NOUN_TAGS = {"noun": 1.0, "adjective": 0.5}
ADJECTIVE_TAGS = {"noun": 1.0, "adjective": 1.0}
VERB_TAGS = {"verb": 2.0}  # the tagger has met most of these words more often as nouns

# By how much each kind of evidence multiplies a reading's odds.
PHRASE_ODDS = 100
TOPIC_ODDS = 6  # for each word in the sentence
EARLIER_TOPIC_ODDS = 3  # for any in the sentence before
MAX_TOPIC_WORDS = 2


@dataclass(frozen=True)
class Reading:
    """One way to say a homograph. homographs.toml explains the fields."""

    name: str
    phonemes: tuple[str, ...]
    tags: Mapping[str, float]
    phrases: Sequence[str] = ()
    topic: str = ""
    is_name: bool = False


def disambiguate(words: Sequence[Word], earlier: Sequence[Word]) -> list[tuple[str, ...]]:
    """Return phonemes for each word of a sentence: those given, a homograph's, or else none.

    `earlier` is the sentence before.
    """
    readings = choose_readings(words, earlier)
    return [
        readings[index].phonemes if index in readings else word.phonemes
        for index, word in enumerate(words)
    ]


def choose_readings(words: Sequence[Word], earlier: Sequence[Word] = ()) -> dict[int, Reading]:
    """Return the likeliest reading of each homograph in a sentence, by its place."""
    table = homographs()
    places = [index for index, word in enumerate(words) if word.text in table and not word.phonemes]
    if not places:
        return {}
    tag_chances = _tag_chances([word.text for word in words])

    def odds(reading: Reading, place: int) -> float:
        by_tags = sum(share * tag_chances[place][tag] for tag, share in reading.tags.items())
        return by_tags * _phrase_odds(reading, words, place) * _topic_odds(reading, words, earlier)

    return {
        place: max(table[words[place].text], key=lambda reading: odds(reading, place))
        for place in places
    }


@cache
def homographs() -> dict[str, list[Reading]]:
    """Return each homograph's readings."""
    sections = tomllib.loads(TABLE.read_text("utf-8"))
    table = {}
    for name, tags in (("noun", NOUN_TAGS), ("adjective", ADJECTIVE_TAGS)):
        for word, (phonemes, verb_phonemes) in sections[f"{name}_or_verb"].items():
            table[word] = [
                Reading(name, tuple(phonemes.split()), tags),
                Reading("verb", tuple(verb_phonemes.split()), VERB_TAGS),
            ]
    for word, phonemes in sections["one_reading"].items():
        table[word] = [Reading("usual", tuple(phonemes.split()), tags={})]
    for word, senses in sections["senses"].items():
        table[word] = [
            Reading(name, **fields | {"phonemes": tuple(fields["phonemes"].split())})
            for name, fields in senses.items()
        ]
    return dict(_forms_with_s(table)) | table


def _forms_with_s(table: Mapping[str, list[Reading]]) -> Iterator[tuple[str, list[Reading]]]:
    for word, readings in table.items():
        inflected = [
            replace(
                reading,
                phonemes=add_s(reading.phonemes),
                tags={
                    new: reading.tags[old] for old, new in TAG_WITH_S.items() if old in reading.tags
                },
            )
            for reading in readings
        ]
        if any(reading.tags for reading in inflected):
            yield word + ("es" if word.endswith(("s", "x", "sh")) else "s"), inflected
        nouns = [
            replace(reading, tags={"other": reading.tags["plural"]})  # as any possessive is tagged
            for reading in inflected
            if "plural" in reading.tags
        ]
        if nouns:
            yield f"{word}'s", nouns


@torch.inference_mode()
def _tag_chances(words: Sequence[str]) -> list[dict[str, float]]:
    """Tag each word twice: by its context alone, and with the word, whose usual tag then counts."""
    tagger = load_tagger()
    ids = torch.tensor([tagger.encode(words)] * 2)
    is_shown = torch.tensor([[False], [True]]).expand_as(ids)
    chances = tagger(ids, is_shown).mean(0).softmax(-1)
    return [dict(zip(TAGS, row, strict=True)) for row in chances.tolist()]


def _phrase_odds(reading: Reading, words: Sequence[Word], place: int) -> float:
    texts = ["_" if index == place else word.text for index, word in enumerate(words)]
    sentence = f" {' '.join(texts)} "
    is_in_phrase = any(re.search(rf"(?<!\S){phrase}(?!\S)", sentence) for phrase in reading.phrases)
    is_a_name = reading.is_name and place > 0 and words[place].typed.istitle()
    return PHRASE_ODDS if is_in_phrase or is_a_name else 1


def _topic_odds(reading: Reading, words: Sequence[Word], earlier: Sequence[Word]) -> float:
    topic = set(reading.topic.split())
    count = min(len(topic & _stems(words)), MAX_TOPIC_WORDS)
    return float(TOPIC_ODDS**count * (EARLIER_TOPIC_ODDS if topic & _stems(earlier) else 1))


def _stems(words: Sequence[Word]) -> set[str]:
    endings = ("s", "es", "'s", "d", "ed", "ing")
    return {word.text.removesuffix(ending) for word in words for ending in ("", *endings)}
