"""Telling a word from letters that are said by their names, as in "US", "GPUs" and "plan A"."""

import re
from collections.abc import Mapping

MAX_ACRONYM_LENGTH = 5
# In capitals these are mostly stressed words. Any other two capitals are letters.
TWO_LETTER_WORDS = frozenset(
    "an as at be by do go he hi if in is me my no of oh on or so to up we".split()
)
# The dictionary has these as words, but in capitals they are mostly letters.
INITIALISMS = frozenset(
    "ada ama api ceo cia cio cod coo doe dos dui epa era esp est eta faq gi ira irs pac pos rip "
    "roi sat suv ufo ups url usa uv vat vip".split()
)
SAID_AS_WORDS = frozenset("covid gif jpeg json captcha fomo yolo hvac wifi".split())
SENTENCE_BREAK = r"[.!?]\s"


def read_word(word: str, before: str, after: str, dictionary: Mapping[str, str]) -> list[str]:
    """Return a typed word as the dictionary's words or letters, given the text on each side."""
    if word.islower() or word.lower() in SAID_AS_WORDS:
        is_variable = word == "a" and re.match(r" ?[-+*=<>≤≥≠^²³] ?(?:\d|[a-z]\b)", after)
        is_label = word == "a" and before[-1:].isdecimal()
        return ["a."] if is_variable or is_label else [word.lower()]
    if word == "A":
        return ["a"] if _is_article(before, after) else ["a."]

    acronym = re.fullmatch(r"([A-Z]{2,})('?s|'S)?", word)
    if acronym and _is_said_as_letters(acronym[1], before, after, dictionary):
        if word.lower() in dictionary and sounds_like_its_letters(acronym[1].lower(), dictionary):
            return [word.lower()]
        letters = [f"{letter}." for letter in acronym[1].lower()]
        return [*letters[:-1], letters[-1] + ("'s" if acronym[2] else "")]

    parts = re.findall(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z']+|[A-Z]", word)  # as in "OpenAI"
    if len(parts) > 1 and word.lower() not in dictionary and "'" not in word:
        return [each for part in parts for each in read_word(part, "a ", "", dictionary)]
    return [word.lower()]


def is_spelled_out(word: str) -> bool:
    """Whether a word from `read_word` is a letter's name."""
    return word[1:2] == "."


def sounds_like_its_letters(word: str, dictionary: Mapping[str, str]) -> bool:
    """Whether the dictionary pronounces a word letter by letter, as it does "bbc"."""
    if len(word) > MAX_ACRONYM_LENGTH or word not in dictionary:
        return False
    letters = " ".join(dictionary.get(f"{letter}.", "?") for letter in word)
    return re.sub(r"\d", "", letters) == re.sub(r"\d", "", dictionary[word])


def _is_said_as_letters(word: str, before: str, after: str, dictionary: Mapping[str, str]) -> bool:
    lower = word.lower()
    if lower in SAID_AS_WORDS:
        return False
    if lower not in dictionary:
        return len(word) <= MAX_ACRONYM_LENGTH or not re.search("[AEIOUY]", word)
    if sounds_like_its_letters(lower, dictionary):
        return True
    if _is_shouted(before, after):
        return False
    is_after_the = bool(re.search(r"(?i)\bthe $", before))
    if len(word) == 2:
        return lower not in TWO_LETTER_WORDS or is_after_the
    return (
        lower in INITIALISMS or (lower == "who" and is_after_the) or not re.search("[AEIOUY]", word)
    )


def _is_shouted(before: str, after: str) -> bool:
    """Whether the rest of the sentence is in capitals too, so that they mean nothing."""
    rest = re.split(SENTENCE_BREAK, before)[-1] + re.split(SENTENCE_BREAK, after)[0]
    is_among_capitals = re.search(r"\b[A-Z]{3,} $", before) and re.match(r" [A-Z]{2,}\b", after)
    return rest.isupper() or bool(is_among_capitals)


def _is_article(before: str, after: str) -> bool:
    """Tell the "A" of "A cat" and of "Once Upon A Time" from the letter."""
    following = re.match(r" [\"'$€£]?(\w+)", after)
    if not following or following[1] in ("is", "and", "or", "was", "to"):
        return not following and not before.strip() and after[:1] in (" ", ".")
    starts_sentence = not re.search(r"[\w,&/-] ?$", before)
    is_in_title = following[1][0].isupper() and re.search(r"\b[A-Z]\w* $", before)
    return starts_sentence or bool(is_in_title)
