"""Rewriting SRT, WebVTT and SBV, as tools and people write them, into the SRT that pysubs2 reads.

Left alone, pysubs2 takes times in any other form for text, a number on a cue's last line for the
next cue's, and WebVTT's comments for a part of the cue before them.
"""

import re

from pipelines.core.errors import InputError

ARROW = "-->"  # between a cue's start and its end
# SRT has no escapes. This invisible character keeps a reader from taking text for markup or times.
WORD_JOINER = "\u2060"

# What a translation service makes of the signs in a line of times, and marks of text direction.
PLAIN_SIGNS = str.maketrans(
    "\uff1a\uff0c\uff0e\uff1e\u060c\u066b\u2013\u2014\u2212\uff0d",
    ":,.>,,----",
    "\u200e\u200f\u202a\u202b\u202c",
)
# Hours and the fraction are optional. After a colon, only three digits are surely no frame count.
TIME = r"(?:(\d{1,3}) ?: ?)?(\d{1,3}) ?: ?(\d{1,2})(?:(?: ?[.,] ?|:(?=\d{3}))(\d{1,9}))?(?![\d:])"
ANY_ARROW = r"(?:- ?){1,3}(?:>|&gt;)|\u2192"
# Whisper prints its times in brackets, with the text after them.
TIMES = re.compile(rf"(?:\d+ |\[)??{TIME} ?({ANY_ARROW}|[,-]) ?{TIME}(?![.,]\d)\]?(.*)")
CUE_SETTING = re.compile(r"(?:align|line|position|region|size|vertical|[ADLST]|[XY][12]):\S+")
LONG_TIME = re.compile(r"\w ?: ?\w\w? ?[:.,] ?\d")
WEBVTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?: |$)")
READ_AS_MARKUP = re.compile(r"[&\\\d]")  # by pysubs2, or by `html.unescape`


def to_regular_srt(content: str) -> str:
    """Return the cues as SRT with full times and no numbers. `html.unescape` restores each text."""
    lines = [" ".join(line.split()) for line in content.split("\n")]
    is_webvtt = content.lstrip().upper().startswith("WEBVTT")
    regular: list[str] = []
    since_times: list[str] = []  # the lines after the last line of times
    last_number: int | None = None  # of the last cue that had one
    for line_number, line in enumerate(lines, start=1):
        times = _read_times(line)
        if times is None:
            if _is_meant_as_times(line, since_times[-2:]):
                raise InputError(
                    f"The times on line {line_number} of the script, {line!r:.80}, must be "
                    "written as 00:00:01,000 --> 00:00:03,500."
                )
            since_times.append(line)
            continue

        label = _pop_label(since_times, last_number, is_webvtt, is_first=not regular)
        last_number = int(label) if _is_number(label) else last_number
        if regular:
            regular += _cue_text(since_times, is_webvtt)
        regular_times, text = times
        regular.append(regular_times)
        since_times = [text] if text else []

    if not regular:
        return ""
    if sum(map(bool, since_times)) > 1:
        _pop_next_number(since_times, last_number)  # of a file that was cut short there
    return "\n".join(regular + _cue_text(since_times, is_webvtt))


def _read_times(line: str) -> tuple[str, str] | None:
    """Return a line's times as SRT has them, and any text after them. None if it has no times."""
    match = TIMES.fullmatch(line.translate(PLAIN_SIGNS))
    if not match:
        return None
    start, separator, end = match.groups()[:4], match[5], match.groups()[5:9]
    text = CUE_SETTING.sub("", match[10]).strip()
    is_long = all(hours or fraction for hours, _, _, fraction in (start, end))
    if separator != ARROW and (text or not is_long):  # such as the words "10:30 - 11:00"
        return None
    return f"{_full_time(*start)} {ARROW} {_full_time(*end)}", text


def _full_time(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> str:
    more_hours, minute = divmod(int(minutes), 60)
    hour = min(99, int(hours or 0) + more_hours)
    milliseconds = int((fraction or "").ljust(3, "0")[:3])
    return f"{hour:02}:{minute:02}:{int(seconds):02},{milliseconds:03}"


def _is_meant_as_times(line: str, above: list[str]) -> bool:
    """Whether a line that could not be read as times stands where they do, or looks like them."""
    if WORD_JOINER in line:
        return False
    line = line.translate(PLAIN_SIGNS)
    has_words = re.search(r"[^\W\d]{3}", CUE_SETTING.sub("", line))
    has_arrow = re.search(ANY_ARROW, line)
    time_count = len(LONG_TIME.findall(line))
    if len(above) == 2 and not above[0] and _is_number(above[1]):
        return bool(has_arrow or (time_count and not has_words))
    if has_words:
        return bool(has_arrow and time_count and re.match(r"\W?\d", line))
    return bool(has_arrow and ":" in line) or (time_count > 1 and above[-1:] == [""])


def _pop_label(lines: list[str], last_number: int | None, is_webvtt: bool, is_first: bool) -> str:
    """Remove and return the number or name of the cue whose times follow these lines, if any."""
    if is_first:
        return next((line for line in reversed(lines) if line), "")
    follows_a_gap = lines[-2:-1] == [""]
    if lines and _is_number(lines[-1]) and (follows_a_gap or last_number is not None):
        return lines.pop()
    if is_webvtt and follows_a_gap and lines[-1]:
        return lines.pop()
    return _pop_next_number(lines, last_number)


def _pop_next_number(lines: list[str], last_number: int | None) -> str:
    """Remove and return the next cue's number where empty lines stand on both of its sides."""
    while lines and not lines[-1]:
        lines.pop()
    if last_number is not None and lines[-2:] == ["", str(last_number + 1)]:
        return lines.pop()
    return ""


def _cue_text(lines: list[str], is_webvtt: bool) -> list[str]:
    """Return the lines of a cue's text, escaped, and without the comments that follow it."""
    text = []
    is_comment = False
    for above, line in zip([None, *lines], lines, strict=False):
        if above == "":
            is_comment = is_webvtt and bool(WEBVTT_BLOCK.match(line))
        if line and not is_comment:
            text.append(READ_AS_MARKUP.sub(lambda match: f"&#{ord(match[0])};", line))
    return text


def _is_number(line: str) -> bool:
    return line.isdecimal() and len(line) < 10
