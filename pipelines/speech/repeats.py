"""Finding the text that subtitles show again, though it is said only once.

Automatic and broadcast captions roll: a cue starts with the last lines of the cue before. Live
captions grow word by word. Karaoke redraws a line for each word, and ASS draws one in layers.
A line that is truly said twice has none of their signs, and stays.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from pipelines.files.subtitles import Subtitle

MAX_GAP_SECONDS = 0.25  # between two cues that follow each other on the screen without a break
FLASH_SECONDS = 0.15  # too short to say a line in; YouTube puts a cue of 10 ms between two lines
MIN_TELLING_WORDS = 3  # fewer may well be said again
MAX_GROWTH_WORDS = 2  # more at once are a line of their own
MAX_GROWN_CHARACTERS = 200
# A style that starts or ends between two words. YouTube's <c> and its times are no style.
STYLE_BETWEEN_WORDS = re.compile(
    r"\w[ ,.!?]{0,3}(?:</?(?:[biu]|font|c\.)[^<>]{0,60}>|\{[^{}]{1,60}\}){1,4} ?\w"
)


def without_repeats(subtitles: Sequence[Subtitle]) -> list[Subtitle]:
    """Return the subtitles, which are in the order of their starts, with only their new text."""
    return list(_unroll(_merge_redrawn(subtitles)))


def _merge_redrawn(subtitles: Sequence[Subtitle]) -> list[Subtitle]:
    """Make one subtitle of those that draw the same line in layers, or with a moving highlight."""
    merged: list[Subtitle] = []
    last_drawn: dict[tuple[str, str], tuple[int, Subtitle]] = {}  # with its place in `merged`
    for subtitle in subtitles:
        key = (subtitle.voice, subtitle.text)
        index, earlier = last_drawn.get(key, (0, None))
        if earlier and _is_redrawn(earlier, subtitle, first_start=merged[index].start):
            merged[index] = merged[index]._replace(end=max(merged[index].end, subtitle.end))
        else:
            index = len(merged)
            merged.append(subtitle)
        last_drawn[key] = (index, subtitle)
    return merged


def _is_redrawn(earlier: Subtitle, later: Subtitle, first_start: float) -> bool:
    gap = later.start - earlier.end
    if gap > MAX_GAP_SECONDS:
        return False
    is_a_layer = later.start == earlier.start or gap < -MAX_GAP_SECONDS
    is_animated = _is_a_flash(earlier) and (_is_a_flash(later) or first_start < earlier.start)
    highlight_moves = earlier.source != later.source and any(
        STYLE_BETWEEN_WORDS.search(each.source) for each in (earlier, later)
    )
    return is_a_layer or is_animated or highlight_moves


def _unroll(subtitles: list[Subtitle]) -> Iterator[Subtitle]:
    """Yield what each subtitle adds. One that adds no line lengthens the one before."""
    if not subtitles:
        return
    last = subtitles[0]
    for subtitle, length in zip(subtitles[1:], _rolled_lengths(subtitles), strict=True):
        new = subtitle.text[length:]
        has_grown = (
            length
            and not new.startswith("\n")
            and len(new.split()) <= MAX_GROWTH_WORDS
            and len(last.text) < MAX_GROWN_CHARACTERS
        )
        if has_grown:
            last = last._replace(text=last.text + new, end=max(last.end, subtitle.end))
        else:
            yield last
            last = subtitle._replace(text=new.strip())
    yield last


def _rolled_lengths(subtitles: list[Subtitle]) -> list[int]:
    """Return, for each subtitle but the first, how many of its characters have been said."""
    pairs = list(pairwise(subtitles))
    lengths = [0]
    for earlier, later in pairs:
        lengths.append(_carried_length(earlier, later, lengths[-1]))
    carries = list(zip(pairs, lengths[1:], strict=True))

    # Each unbroken run of cues that carry text over is judged as a whole.
    runs = [list(run) for _, run in groupby(carries, key=lambda carry: carry[1] > 0)]
    verdicts = [_is_rolling(run) for run in runs]
    rolling_count = sum(len(run) for run, verdict in zip(runs, verdicts, strict=True) if verdict)
    mostly_rolls = 2 * rolling_count > len(pairs)
    return [
        length if verdict or mostly_rolls else 0
        for run, verdict in zip(runs, verdicts, strict=True)
        for _, length in run
    ]


def _carried_length(earlier: Subtitle, later: Subtitle, earlier_carried: int) -> int:
    """Return how many characters of `later` repeat the last lines of `earlier`."""
    old = earlier.text.replace("\n", " ")
    new = later.text.replace("\n", " ")
    line_starts = [match.end() for match in re.finditer("\n", earlier.text)]
    # Some converters join a cue's lines. Its new part still starts where the carried part ends.
    starts = sorted({0, *line_starts, earlier_carried + 1 if earlier_carried else 0})
    lengths = [
        len(old) - start
        for start in starts
        if new.startswith(old[start:]) and _is_between_words(new, len(old) - start)
    ]
    if _is_a_flash(later) or old != new:
        return max(lengths, default=0)
    # The same text again, for long enough to be said. Unless it is held, a line was said twice.
    return next((length for length in lengths if length < len(new)), len(new) if line_starts else 0)


def _is_rolling(run: list[tuple[tuple[Subtitle, Subtitle], int]]) -> bool:
    """Whether a run of pairs of cues, each with its carried length, shows the signs of rolling."""
    added_count = 0
    for (earlier, later), length in run:
        if not length or later.start - earlier.end > MAX_GAP_SECONDS:
            continue
        carried = later.text[:length]
        adds_text = length < len(later.text)
        added_count += adds_text
        is_mid_sentence = len(carried.split()) >= MIN_TELLING_WORDS and carried[-1].isalnum()
        has_scrolled = length < len(earlier.text) and later.text[length : length + 1] == "\n"
        if _is_a_flash(later) or (adds_text and (is_mid_sentence or has_scrolled)):
            return True
    return added_count > 1


def _is_between_words(text: str, position: int) -> bool:
    """False inside a word. Chinese and Japanese have no spaces, so any place there counts."""
    following = text[position : position + 1]
    return position > 0 and (not following.isalnum() or following > "\u2e7f")


def _is_a_flash(subtitle: Subtitle) -> bool:
    return subtitle.end - subtitle.start < FLASH_SECONDS
