"""Splitting a cue's text into its speakers' turns, and taking their labels off."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipelines.speech.descriptions import MODEL_TAG, SOUND_WORD

MAX_NAME_WORDS = 3
MIN_TRANSCRIPT_CUES = 4
TRANSCRIPT_SHARE = 0.8  # of the cues have a label, in a meeting's transcript

TURN_MARK = re.compile(r"(?:[-\u2010\u2013\u2014](?![\d-])|>{2,}) ?")
INLINE_TURN = re.compile(r"(?<=\S) (?=>>)|(?<=[.!?]) (?=- \w|[^\W\d_][\w ]{0,29}: )")
NAME = r"[^\W\d_][\w .,'\u2019#@&-]{0,39}"
REMARK = r"\([^()]{0,40}\)|\[[^\[\]]{0,40}\]"  # such as (on radio), or Zoom's (she/her)
COLON = r" ?(?::(?: |$)|\uff1a)"
LABEL = re.compile(
    rf"(?P<before>(?:{REMARK}) ?)??(?P<name>{NAME})(?P<after>{REMARK})?{COLON}"
    rf"|[\[(\u3010](?P<enclosed>{NAME})[\])\u3011](?!\((?:/|http))(?P<colon>{COLON})?"
)
NUMBERED_SPEAKER = re.compile(r"(?:speaker|spk)[ _-]?(?:\d+|[a-z])", re.IGNORECASE)
PARTICLES = {"al", "and", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"}
# What comes before a colon in speech, and is nobody's name.
OPENER = re.compile(
    r"(?:(?:also|answer|attention|bonus|but|caution|conclusion|correction|danger|date|error|example"
    r"|fact|finally|first|fun fact|goal|hint|important|ingredients|last|listen|look|next|note"
    r"|notice|now|okay|one|p\.?s\.?|please note|pro tip|problem|question|reason|remember|reminder"
    r"|result|second|so|solution|source|spoiler|summary|then|third|three|time|tip|today|tomorrow"
    r"|total|two|update|warning)"
    r"|(?:chapter|day|episode|example|lesson|level|number|option|part|question|round|rule|step|tip)"
    r" \S+)",
    re.IGNORECASE,
)


class Turn(NamedTuple):
    """What one speaker has in one cue."""

    speaker: str  # empty if it has no label
    text: str  # with its line breaks


def transcript_names(texts: Sequence[str]) -> set[str]:
    """Return the labels of a script in which nearly every cue has one, as Zoom writes them.

    People give themselves any name in a meeting, such as "ann's laptop".
    """
    matches = [match for text in texts if (match := LABEL.match(text.partition("\n")[0]))]
    counts = Counter(match["name"].strip() for match in matches if match["name"])
    if counts.total() < TRANSCRIPT_SHARE * len(texts):
        return set()
    is_long = len(texts) >= MIN_TRANSCRIPT_CUES and max(counts.values()) > 1
    return {name for name, count in counts.items() if count > 1 or is_long}


def split_turns(text: str, voice: str, known_names: set[str]) -> list[Turn]:
    """Return a cue's turns. `voice` is the speaker whom its format names, if any."""
    turns: list[Turn] = []
    for line in text.split("\n"):
        for index, part in enumerate(INLINE_TURN.split(line)):
            mark = TURN_MARK.match(part)
            unmarked = part[mark.end() :] if mark else part
            name, words = _take_label(unmarked, known_names)
            if voice and name.casefold() != voice.casefold() and not name.isupper():
                name, words = "", unmarked  # what looked like a name is part of the words
            if not turns or mark or (name and _starts_a_turn(name, turns[-1], index > 0)):
                turns.append(Turn(voice or name, words))
            else:
                separator = " " if index else "\n"
                turns[-1] = turns[-1]._replace(text=f"{turns[-1].text}{separator}{part}".strip())
    return turns


def _starts_a_turn(name: str, last: Turn, is_mid_line: bool) -> bool:
    """Whether a label after a cue's start is one. A wrapped sentence can look the same."""
    if name.isupper() or NUMBERED_SPEAKER.fullmatch(name) or last.speaker:
        return True
    return not is_mid_line and not last.text[-1:].isalnum()


def _take_label(line: str, known_names: set[str]) -> tuple[str, str]:
    """Split "Ann: Hello" into the name and the rest. The name is empty if there is none."""
    match = LABEL.match(line)
    if not match:
        return "", line
    name = (match["name"] or match["enclosed"]).strip()
    rest = line[match.end() :].strip()
    if match["name"]:
        is_a_name = name in known_names or _looks_like_a_name(name)
        is_a_label = is_a_name and not OPENER.fullmatch(name)
        remarks = (match["before"], match["after"])
        rest = " ".join(part.strip() for part in (*remarks, rest) if part)
    elif match["colon"] or NUMBERED_SPEAKER.fullmatch(name):
        is_a_label = not (name.islower() and SOUND_WORD.search(name))
    else:  # [Nora] is a name, but [Laughs] and [DOOR OPENS] are sounds
        is_a_sound = SOUND_WORD.search(name) or re.search(r"(?:ing|ly)\b", name)
        is_a_name = name.istitle() and _looks_like_a_name(name) and not is_a_sound
        is_a_label = is_a_name and not re.match(MODEL_TAG, line)
    return (name, rest) if is_a_label else ("", line)


def _looks_like_a_name(name: str) -> bool:
    """False for a phrase, as in "Here is the plan: we wait."."""
    words = [word for word in name.split() if word not in PARTICLES]
    is_a_phrase = len(words) > 1 and any(word[0].islower() for word in words)
    is_a_phrase |= "," in name or bool(re.search(r"\w{5}\. ", name))
    return 0 < len(words) <= MAX_NAME_WORDS and not is_a_phrase
