"""The tagger's corpus: openly licensed English, with parts of speech from spaCy."""

import json
import re
from collections.abc import Iterator
from typing import Any

from training import RUNS

FILE = RUNS / "tagged-text.json"
TEACHER = "en_core_web_md"
BOOKS = (
    "austen-persuasion",
    "bryant-stories",
    "burgess-busterbrown",
    "carroll-alice",
    "chesterton-ball",
    "chesterton-brown",
    "chesterton-thursday",
    "edgeworth-parents",
)
MAX_WORDS = 36
TAG_OF_PENN_TAG = {
    **dict.fromkeys(["NN", "NNP"], "noun"),
    **dict.fromkeys(["NNS", "NNPS"], "plural"),
    **dict.fromkeys(["JJ", "JJR", "JJS", "RB", "RBR", "RBS"], "adjective"),
    **dict.fromkeys(["VB", "VBP"], "verb"),
    "VBZ": "third_person",
    "VBD": "past",
    "VBN": "participle",
    "VBG": "gerund",
}

TaggedSentence = list[tuple[str, str]]  # each word with its tag


def load() -> list[TaggedSentence]:
    """Return the corpus, and tag it first if it is not on disk yet."""
    if not FILE.exists():
        import spacy

        teacher = spacy.load(TEACHER, enable=["tok2vec", "tagger"])
        tagged = map(_as_the_voice_reads, teacher.pipe(_sentences(), batch_size=128))
        FILE.parent.mkdir(parents=True, exist_ok=True)
        FILE.write_text(json.dumps([words for words in tagged if 3 <= len(words) <= MAX_WORDS]))
    sentences: list[TaggedSentence] = json.loads(FILE.read_text())
    return sentences


def _sentences() -> Iterator[str]:
    from nltk import sent_tokenize
    from nltk.corpus import gutenberg, masc_tagged, state_union, wordnet

    for synset in wordnet.all_synsets():
        for example in synset.examples():
            yield example[:1].upper() + example[1:] + "." * example[-1:].isalnum()

    sentences = [" ".join(words) for words in masc_tagged.sents()]
    for text in (state_union.raw(), *(gutenberg.raw(f"{book}.txt") for book in BOOKS)):
        sentences += sent_tokenize(" ".join(text.split()))
    yield from (sentence for sentence in sentences if len(sentence.split()) <= MAX_WORDS)


def _as_the_voice_reads(tokens: Any) -> TaggedSentence:
    """Join contractions, put a word for each number, and keep only the voice's four marks."""
    words: TaggedSentence = []
    for token in tokens:
        text = token.text.lower().replace("\u2019", "'")
        if words and re.fullmatch(r"n't|'(?:s|d|m|ll|re|ve)", text):
            words[-1] = (words[-1][0] + text, "other")
        elif re.search(r"\d", text):
            words.append(("twenty", "other"))
        elif re.fullmatch(r"[a-z][a-z']*\.?", text):
            words.append((text.rstrip("."), TAG_OF_PENN_TAG.get(token.tag_, "other")))
        elif words and words[-1][0] != "," and text in (*",;:()", "--"):
            words.append((",", "other"))
    if words and words[-1][0] == ",":
        words.pop()
    return [*words, ("?" if "?" in tokens.text[-4:] else ".", "other")]
