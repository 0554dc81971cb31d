"""Finding the text that subtitles show again, though it is said only once.

Automatic and broadcast captions roll: a cue starts with the last lines of the cue before. Live
captions grow word by word. Karaoke redraws a line for each word, and ASS draws one in layers.
People repeat words too, so rolling is judged on the file or a long stretch, never on one pair.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from pipelines.files.subtitles import Subtitle

MAX_GAP_SECONDS = 0.25  # between two cues that follow each other on the screen without a break
FLASH_SECONDS = 0.15  # too short to say a line in; YouTube puts a cue of 10 ms between two lines
ROLLING_SHARE = 0.3  # of a file's cues; the screen is also cleared, as at a pause
MIN_ROLLING_STRETCH = 4  # cues in a row that carry text over, in a file that does not roll
MAX_GROWTH_WORDS = 2  # more at once are a line of their own
MAX_GROWN_CHARACTERS = 200
# A style that starts or ends between two words. YouTube's <c> and its times are no style.
STYLE_BETWEEN_WORDS = re.compile(
    r"\w[ ,.!?]{0,3}(?:</?(?:[biu]|font|c\.)[^<>]{0,60}>|\{[^{}]{1,60}\}){1,4} ?\w"
)


class _CarryOver(NamedTuple):
    """Two cues in a row, and how many characters of the later one repeat the earlier."""

    earlier: Subtitle
    later: Subtitle
    length: int

    @property
    def suggests_rolling(self) -> bool:
        """Whether text stays on the screen, without a break, while the rest of it changes."""
        is_unbroken = self.later.start - self.earlier.end <= MAX_GAP_SECONDS
        changes = self.earlier.text != self.later.text or _is_a_flash(self.later)
        return self.length > 0 and is_unbroken and changes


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
            end = max(last.end, subtitle.end)
            last = last._replace(text=last.text + new, end=end, rolls=True)
        else:
            yield last
            last = subtitle._replace(text=new.strip(), rolls=length > 0)
    yield last


def _rolled_lengths(subtitles: list[Subtitle]) -> list[int]:
    """Return, for each subtitle but the first, how many of its characters have been said."""
    pairs = list(pairwise(subtitles))
    lengths = [0]
    for earlier, later in pairs:
        lengths.append(_carried_length(earlier, later, lengths[-1]))
    carries = [_CarryOver(*pair, length) for pair, length in zip(pairs, lengths[1:], strict=True)]

    change_count = sum(earlier.text != later.text for earlier, later in pairs)
    sign_count = sum(carry.suggests_rolling for carry in carries)
    file_rolls = sign_count - 1 > ROLLING_SHARE * change_count  # one may be chance

    rolled = []
    for _, group in groupby(carries, key=lambda carry: carry.length > 0):
        stretch = list(group)
        stretch_rolls = sum(carry.suggests_rolling for carry in stretch) >= MIN_ROLLING_STRETCH
        for carry in stretch:
            adds_nothing = carry.length == len(carry.later.text)
            is_only_held = carry.suggests_rolling and adds_nothing and _is_a_flash(carry.later)
            rolled.append(carry.length if file_rolls or stretch_rolls or is_only_held else 0)
    return rolled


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


def _is_between_words(text: str, position: int) -> bool:
    """False inside a word. Chinese and Japanese have no spaces, so any place there counts."""
    following = text[position : position + 1]
    return position > 0 and (not following.isalnum() or following > "\u2e7f")


def _is_a_flash(subtitle: Subtitle) -> bool:
    return subtitle.end - subtitle.start < FLASH_SECONDS
