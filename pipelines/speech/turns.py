"""Splitting a cue's text into its speakers' turns, and taking their labels off."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipelines.speech.descriptions import MODEL_TAG, SOUND_WORD

MAX_NAME_WORDS = 3
TRANSCRIPT_SHARE = 0.6  # of the cues start with a likely name, in a meeting's transcript

TURN_MARK = re.compile(r"(?:[-\u2010\u2013\u2014](?![\d-])|>{2,}) ?")
INLINE_TURN = re.compile(r"(?<=\S) (?=>>)|(?<=[.!?]) (?=- \w|[^\W\d_][\w ]{0,29}: )")
NAME = r"[^\W\d_][\w .,'\u2019#@&-]{0,39}"
REMARK = r"\([^()]{0,40}\)|\[[^\[\]]{0,40}\]"  # such as (on radio), or Zoom's (she/her)
COLON = r" ?(?::(?: |$)|\uff1a)"
LABEL = re.compile(
    rf"(?:(?P<before>{REMARK}) ?)?(?P<name>[\w+][^:\uff1a!?]{{0,79}}?) ?(?P<after>{REMARK})?{COLON}"
)
ENCLOSED_LABEL = re.compile(
    rf"[\[(\u3010](?P<name>{NAME})[\])\u3011](?!\((?:/|http))(?P<colon>{COLON})?"
)
LETTER_OR_PHONE_NUMBER = re.compile(r"[^\W\d_]|\d{3}[ .-]?\d{2} ?\d{2}(?<!\d{4}-\d{4})")
POSSESSION = re.compile(r"['\u2019]s [a-z]\w*")  # as in "ann's laptop"
NUMBERED_SPEAKER = re.compile(r"(?:speaker|spk)[ _-]?(?:\d+|[a-z])", re.IGNORECASE)
PARTICLES = set("al and bin da de del der di du la le of van von".split())
# What comes before a colon in speech, and is nobody's name.
OPENER = re.compile(
    r"(?:(?:also|answer|attention|bonus|but|caution|conclusion|correction|danger|date|error|example"
    r"|fact|finally|first|fun fact|goal|hint|important|ingredients|last|listen|look|next|note"
    r"|notice|now|okay|one|p\.?s\.?|please note|pro tip|problem|question|reason|remember|reminder"
    r"|result|second|so|solution|source|spoiler|summary|then|third|three|time|tip|today|tomorrow"
    r"|total|two|update|warning)"
    r"|(?:chapter|day|episode|example|lesson|level|number|option|part|question|round|rule|step|tip)"
    r" \S+|.* (?:asked|said|says))",
    re.IGNORECASE,
)


class Turn(NamedTuple):
    """What one speaker has in one cue."""

    speaker: str  # empty if it has no label
    text: str  # with its line breaks
    remarks: tuple[str, ...] = ()  # in its label, such as (on radio)


def find_names(texts: Sequence[str]) -> set[str]:
    """Return the labels that the script as a whole shows to be names.

    Where most cues have a label, as Zoom writes them, people give themselves any name, such as
    "ann's laptop" or a phone number.
    """
    matches = [LABEL.match(text.replace("\n", " ")) for text in texts]
    labels = [match for match in matches if match and _could_be_a_name(match["name"])]
    counts = Counter(label["name"] for label in labels)
    recurring = {name for name, count in counts.items() if count > 1}
    if recurring and len(labels) == len(texts):
        return set(counts)

    before_a_sentence = {label["name"] for label in labels if _starts_a_sentence(label)}
    likely = recurring | {name for name in before_a_sentence if not _is_a_phrase(name)}
    if len(likely) > 1 and sum(counts[name] for name in likely) > TRANSCRIPT_SHARE * len(texts):
        return likely
    return {name for name in before_a_sentence if _looks_like_a_name(name)}


def split_turns(text: str, voice: str, known_names: set[str]) -> list[Turn]:
    """Return a cue's turns. `voice` is the speaker whom its format names, if any."""
    turns: list[Turn] = []
    for line in text.split("\n"):
        for index, part in enumerate(INLINE_TURN.split(line)):
            mark = TURN_MARK.match(part)
            unmarked = part[mark.end() :] if mark else part
            turn = _take_label(unmarked, voice, known_names)
            name = turn.speaker
            if not turns or mark or (name and _starts_a_turn(name, turns[-1], index > 0)):
                turns.append(turn._replace(speaker=voice or name))
            else:
                separator = " " if index else "\n"
                turns[-1] = turns[-1]._replace(text=f"{turns[-1].text}{separator}{part}".strip())
    return turns


def _starts_a_turn(name: str, last: Turn, is_mid_line: bool) -> bool:
    """Whether a label after a cue's start is one. A wrapped sentence can look the same."""
    if name.isupper() or NUMBERED_SPEAKER.fullmatch(name) or last.speaker:
        return True
    return not is_mid_line and not last.text[-1:].isalnum()


def _take_label(line: str, voice: str, known_names: set[str]) -> Turn:
    """Split "Ann: Hello" into the name and the rest. The name is empty if there is none."""
    if (label := LABEL.match(line)) and _is_a_speaker(label, voice, known_names):
        remarks = tuple(remark for remark in label.group("before", "after") if remark)
        return Turn(label["name"], line[label.end() :].strip(), remarks)
    if (label := ENCLOSED_LABEL.match(line)) and _is_an_enclosed_speaker(label):
        return Turn(label["name"].strip(), line[label.end() :].strip())
    return Turn("", line)


def _is_a_speaker(label: re.Match[str], voice: str, known_names: set[str]) -> bool:
    """Whether what stands before a colon is a name, and not "Price" in "Price: too high."."""
    name = label["name"]
    is_plain_name = _could_be_a_name(name) and _looks_like_a_name(name)
    if is_plain_name and (name.isupper() or NUMBERED_SPEAKER.fullmatch(name)):
        return True
    if voice:
        return name.casefold() == voice.casefold()
    return name in known_names or (is_plain_name and _starts_a_sentence(label))


def _is_an_enclosed_speaker(label: re.Match[str]) -> bool:
    """True for [Nora], but not for the sounds [Laughs] and [DOOR OPENS]."""
    name = label["name"].strip()
    if label["colon"] or NUMBERED_SPEAKER.fullmatch(name):
        return not (name.islower() and SOUND_WORD.search(name))
    is_a_sound = SOUND_WORD.search(name) or re.search(r"(?:ing|ly)\b", name)
    is_a_name = name.istitle() and _looks_like_a_name(name) and not is_a_sound
    return is_a_name and not re.match(MODEL_TAG, label.string)


def _starts_a_sentence(label: re.Match[str]) -> bool:
    """False if lower case or a number follows the label, as when one sentence goes on."""
    first = label.string[label.end() :].lstrip("\"'\u201c$\u00a3\u20ac ")[:1]
    return not (first.islower() or first.isdigit())


def _could_be_a_name(name: str) -> bool:
    """False for "Note" and "1984", in any script."""
    return bool(LETTER_OR_PHONE_NUMBER.search(name)) and not OPENER.fullmatch(name)


def _is_a_phrase(name: str) -> bool:
    """True for "Here is the plan", which has ordinary words in lower case."""
    words = [word for word in POSSESSION.sub("", name).split() if word not in PARTICLES]
    return len(words) > 1 and any(word.islower() and word[0].isalpha() for word in words)


def _looks_like_a_name(name: str) -> bool:
    """Whether it is a name such as a film's subtitles give, of a few words and no punctuation."""
    words = [word for word in name.split() if word not in PARTICLES]
    is_plain = re.fullmatch(NAME, name) and not re.search(r",|\w{5}\. ", name)
    is_short = 0 < len(words) <= MAX_NAME_WORDS
    return bool(is_plain) and is_short and not _is_a_phrase(name) and not POSSESSION.search(name)
