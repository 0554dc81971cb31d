"""Rules for dates, decades and times of day."""

import re
from decimal import Decimal
from functools import partial
from typing import Literal

from pipelines.speech.reading.number_words import (
    say_integer,
    say_number,
    say_ordinal,
    say_pair,
    say_year_or_number,
)
from pipelines.speech.reading.rule import (
    Match,
    Rule,
    any_of,
    is_before_noun,
    previous_word,
    rule,
    text_after,
    text_before,
)

DateOrder = Literal["day first", "month first"]

MONTHS = (
    "January February March April May June July August September October November December"
).split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
FULL_NAMES = {name[:length]: name for name in MONTHS + WEEKDAYS for length in (3, len(name))}
FULL_NAMES |= {"Sept": "September", "Tues": "Tuesday", "Thur": "Thursday", "Thurs": "Thursday"}
ALSO_WORDS = ("Jan", "Mar", "Sat", "Sun", "Wed", "May")  # these are dates only beside another
BEFORE_A_DATE = {"on", "due", "until", "till", "since", "before", "after", "dated", "born"}
TIME_ZONES = "UTC GMT BST CET CEST EST EDT CST CDT MST MDT PST PDT ET PT CT IST JST".split()
RATIO_WORDS = r"(?i)\b(?:ratio|scale|mix|mixed|mixture|dilute|diluted|dilution|odds|aspect)\b"

MONTH = any_of(short for short, name in FULL_NAMES.items() if name in MONTHS)
WEEKDAY = any_of(short for short, name in FULL_NAMES.items() if name in WEEKDAYS)
TIME_ZONE = any_of([*TIME_ZONES, "Eastern", "Pacific", "Central"])
DAY = r"(?:3[01]|[12]\d|0?[1-9])"
ORDINAL_END = r"(?:st|nd|rd|th)?\b(?![:/%]|[.,]\d)"
# After a short name, a dot that ends no sentence is the name's own.
OWN_DOT = r"(?:\.(?= [a-z\d]|[,-]))?"
HOUR = r"(?:[01]?\d|2[0-4])"
# The last dot of "p.m." is left to end the sentence, unless more of the time follows.
HALF_OF_DAY = (
    r" ?(?P<half>[AaPp])(?:\. ?[Mm]\b|[Mm]\b)"
    rf"(?:(?<=[. ][Mm])\.(?!\s*$| [A-Z])|\.(?= (?:{WEEKDAY}|{MONTH}|{TIME_ZONE})\b))?"
)
CLOCK = rf"{HOUR}(?:[:.][0-5]\d)?"
# Only one with slashes may lack its year.
NUMERIC_DATE = (
    r"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)"
    r"(?:(?P=separator)(?P<year>\d{4}|\d\d)(?![\dA-Za-z])(?![/.]\d|-\d++(?![/.]\d))"
    r"|(?:(?<=/\d)|(?<=/\d\d))\b(?!/| of\b))"
)
DATE_IN_TEXT = re.compile(rf"(?<![\dA-Za-z/.]){NUMERIC_DATE}")
# After these, 12/25 may be a day or a year, but is no fraction.
BEFORE_A_DAY_OR_YEAR = (
    r"(?i)\b(?:valid|exp|expir\w+|thru|through|effective|date|deadline|starts|ends|closed)"
    r"[.:]? (?:is |from )?(?:[\d/]+ ?(?:-|to) ?)?$"
)
# A time as programs write it. With neither seconds nor a "T", 09:00-10:00 is a range.
TIMESTAMP = (
    r"(?:(?<=\dT)|(?=\d\d?:\d\d[:Z]))(?P<hours>\d\d?):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+|,\d{3})?))?"
    r"(?P<zone>Z|(?: (?=.\d\d:?\d\d))?(?P<sign>[-+])(?P<offset>[01]\d(?::?[0-5]\d)?))?"
    r"(?=\b|[AaPp][Mm]\b)(?!:\d)"
)
BEFORE_A_TIME = rf"(?:\b[Aa]t|\d[-/.]\d+[-/.]\d+|{MONTH}\.? (?:\d\d?,? )?\d+)(?:T|,? )$"
AFTER_A_TIME = rf" {TIME_ZONE}\b|{HALF_OF_DAY}"
# With a year or an ordinal's ending, since "in March 12 people came" has no date.
WRITTEN_DATES: dict[DateOrder, str] = {
    "day first": rf"\b{DAY}(?:(?:st|nd|rd|th) {MONTH}\b| {MONTH}\.?,? \d{{4}}\b)",
    "month first": rf"\b{MONTH}\.? {DAY}(?:st|nd|rd|th|,? \d{{4}})\b",
}


def _month_name(text: str) -> str:
    return FULL_NAMES[text.title()]


def _say_date(month: int, day: int, year: str | None, is_day_first: bool) -> str | None:
    if not (1 <= month <= len(MONTHS) and 1 <= day <= 31):
        return None
    name = MONTHS[month - 1]
    words = f"the {say_ordinal(day)} of {name}" if is_day_first else f"{name} {say_ordinal(day)}"
    return f"{words} {_say_year(year)}".strip()


def _say_year(year: str | None) -> str:
    if not year:
        return ""
    return say_pair(year) if len(year) == 2 else say_year_or_number(year)


def _say_iso_date(match: Match) -> str | None:
    words = _say_date(int(match[3]), int(match[4]), match[1], is_day_first=False)
    return f"{words} at" if words and match[0].endswith(("T", " ")) else words


def _is_numeric_date(match: Match) -> bool:
    """Tell a match of NUMERIC_DATE from a version number, a fraction and "24/7"."""
    word = previous_word(match)
    if not match["year"]:
        follows_date_word = word.lower() in BEFORE_A_DATE or word in WEEKDAYS
        is_fraction = is_before_noun(match) and int(match["first"]) < int(match["second"]) <= 8
        return follows_date_word and not is_fraction and match[0] != "24/7"
    is_short = len(match["year"]) == 2 and len(match[0]) < len("01.02.03")
    return not (match["separator"] == "." and is_short) and word.lower() != "version"


def _own_order(match: Match) -> DateOrder | None:
    """Return the order of a numeric date that has only one, as 25/12/2024 has."""
    first = int(match["first"])
    second = int(match["second"])
    if 1 <= min(first, second) <= len(MONTHS) < max(first, second) <= 31:
        return "day first" if first > second else "month first"
    return None


def _say_numeric_date(match: Match, text_order: DateOrder | None) -> str | None:
    """Say a date such as 3/4/2025 in the text's order, or else as its numbers."""
    first = int(match["first"])
    second = int(match["second"])
    is_possible = 1 <= min(first, second) <= len(MONTHS) and max(first, second) <= 31
    if not (is_possible and _is_numeric_date(match)):
        return None
    order = _own_order(match) or text_order
    if order == "day first" or (order is None and match["separator"] == "."):
        return _say_date(second, first, match["year"], is_day_first=True)
    if order == "month first" or first == second:
        return _say_date(first, second, match["year"], is_day_first=False)
    return f"{say_integer(first)} {say_integer(second)} {_say_year(match['year'])}".strip()


def _say_day_or_year(match: Match) -> str | None:
    """Say "valid 12/25" and 03/27 as their numbers."""
    is_date = re.search(BEFORE_A_DAY_OR_YEAR, text_before(match)) and not is_before_noun(match)
    if is_date or re.match("0[1-9]", match[0]):
        return f"{say_integer(int(match[1]))} {say_integer(int(match[2]))}"
    return None


def with_chinese_dates(line: str, text_order: DateOrder | None) -> str:
    """Write a Chinese line's dates such as 3/4/2025 so that wetext has no month to guess."""

    def rewrite(match: Match) -> str:
        first, second, year = match.group("first", "second", "year")
        if len(year or "") != 4:
            return match[0]
        order = _own_order(match) or text_order
        if order is None:
            return f"{int(first)}\u3001{int(second)}\u3001{year}年"
        month, day = (second, first) if order == "day first" else (first, second)
        return f"{year}年{int(month)}月{int(day)}日"

    return DATE_IN_TEXT.sub(rewrite, line)


def date_order(text: str) -> DateOrder | None:
    """Return the order that a text's dates show. None if none shows one, or if they disagree.

    Dates that name their month count only if no numeric date shows an order.
    """
    numeric_dates = DATE_IN_TEXT.finditer(text)
    orders = {_own_order(match) for match in numeric_dates if _is_numeric_date(match)} - {None}
    if not orders:
        orders = {order for order, pattern in WRITTEN_DATES.items() if re.search(pattern, text)}
    return orders.pop() if len(orders) == 1 else None


def _say_days(match: Match) -> str:
    days = (say_ordinal(int(day)) for day in (match["day"], match["last_day"]) if day)
    return " to ".join(days)


def _say_month_then_day(match: Match) -> str:
    return f"{_month_name(match['month'])} {_say_days(match)}"


def _say_day_then_month(match: Match) -> str:
    article = "" if previous_word(match).lower() == "the" else "the "
    days = _say_days(match).replace(" to ", " to the ")
    return f"{article}{days} of {_month_name(match['month'])}"


def _say_name(match: Match) -> str | None:
    """Say a short name of a month or a weekday in full."""
    name = match[0].rstrip(".")
    context = match.string[match.end() : match.end() + 12]
    is_beside_date = re.match(rf",? (?:\d|{MONTH}\b)", context)
    is_after_date_word = previous_word(match).lower() in ("on", "in", "every", "next", "until")
    if name == FULL_NAMES[name] or (
        name in ALSO_WORDS and not (is_beside_date or is_after_date_word)
    ):
        return None
    return FULL_NAMES[name]


def _say_decade(match: Match) -> str:
    words = say_year_or_number(match[1])
    if match[1] in ("100", "1000"):
        words = words.removeprefix("one ")
    return "two thousands" if match[1] == "00" else f"{re.sub('y$', 'ie', words)}s"


def _say_clock(clock: str, has_half_of_day: bool) -> str:
    hours, _, minutes = clock.replace(".", ":").partition(":")
    words = say_integer(int(hours))
    if minutes.strip("0"):
        return f"{words} {say_pair(minutes)}"
    if has_half_of_day or not minutes:
        return words
    if int(hours) in (0, 24):
        return "midnight"
    return f"{words} o'clock" if int(hours) <= 12 else f"{words} hundred"


def _say_time_with_half_of_day(match: Match) -> str | None:
    if match["clock"].isdecimal() and not 1 <= int(match["clock"]) <= 12:
        return None
    words = f"{_say_clock(match['clock'], True)} {match['half'].upper()}.M."
    return f"{_say_clock(match['start'], True)} to {words}" if match["start"] else words


def _say_time(match: Match) -> str | None:
    context = text_before(match) + match.string[match.end() : match.end() + 20]
    if re.search(RATIO_WORDS, context) and previous_word(match).lower() not in ("by", "until"):
        is_after_at = previous_word(match).lower() == "at"
        if not is_after_at or match[0].startswith("1:"):
            return None
    return _say_clock(match[0].replace("h", ":"), has_half_of_day=False)


def _say_timestamp(match: Match) -> str:
    """Say 1:05:30 as a duration, or beside "at", a date or a time zone as a time of day."""
    counts = {
        unit: Decimal((match[f"{unit}s"] or "0").replace(",", "."))
        for unit in ("hour", "minute", "second")
    }
    parts = [
        f"{say_number(f'{count.normalize():f}')} {unit}{'s' * (count != 1)}"
        for unit, count in counts.items()
        if count
    ]
    has_zone_or_half = match["zone"] or re.match(AFTER_A_TIME, text_after(match))
    if not (has_zone_or_half or re.search(BEFORE_A_TIME, text_before(match))):
        *earlier, last = parts or ["zero seconds"]
        return f"{' '.join(earlier)} and {last}" if earlier else last

    words = _say_clock(f"{match['hours']}:{match['minutes']}", has_half_of_day=False)
    if counts["second"]:
        words += f" and {parts[-1]}"
    if match["zone"]:
        words += " U.T.C"
    offset = (match["offset"] or "").replace(":", "")
    if offset.strip("0"):
        sign = "plus" if match["sign"] == "+" else "minus"
        words += f" {sign} {_say_clock(f'{offset[:2]}:{offset[2:]}', has_half_of_day=True)}"
    return words


def numeric_date_rule(text_order: DateOrder | None) -> Rule:
    """Return the rule for dates such as 3/4/2025, in a text whose `date_order` is given."""
    return rule(NUMERIC_DATE, partial(_say_numeric_date, text_order=text_order))


RULES = (
    rule(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ](?=\d\d:\d)|\b(?![-/.]\d))", _say_iso_date),
    rule(
        rf"(?:(?P<start>{CLOCK}) ?- ?)?(?P<clock>{CLOCK}){HALF_OF_DAY}", _say_time_with_half_of_day
    ),
    rule(
        rf"(?P<month>{MONTH}|{MONTH.upper()})(?:(?<![a-z]{{4}})\.)? (?P<day>{DAY})"
        rf"(?:(?:st|nd|rd|th)? ?- ?(?P<last_day>{DAY}))?{ORDINAL_END}(?! ?[ap]\.?m\b)",
        _say_month_then_day,
    ),
    rule(
        rf"(?P<day>{DAY})(?: ?- ?(?P<last_day>{DAY}))?(?:st|nd|rd|th)?(?: of |[ -])"
        rf"(?P<month>{MONTH})\b(?! {DAY}\b){OWN_DOT}",
        _say_day_then_month,
    ),
    rule(
        rf"({WEEKDAY}|{MONTH})\.? ?(?:-|to) ?({WEEKDAY}|{MONTH})\b(?! \d\d?\b(?![:ap-]| [ap]))"
        + OWN_DOT,
        lambda match: f"{FULL_NAMES[match[1]]} to {FULL_NAMES[match[2]]}",
    ),
    rule(rf"(?:{WEEKDAY}|{MONTH})\b(?:\.(?= {MONTH}\b)|{OWN_DOT})", _say_name),
    rule(r"'?((?:1\d|20)\d0|[0-9]0|100)'?s\b", _say_decade),
    rule(r"(?<!\w)'(\d\d)\b(?!')", lambda match: say_pair(match[1])),
    rule(r"(?<!/)(\d\d?)/(\d\d?)\b(?!/|[.,]\d| of\b)", _say_day_or_year),
    rule(TIMESTAMP, _say_timestamp),
    rule(rf"{HOUR}[:h][0-5]\d(?![\d:])", _say_time),
)
