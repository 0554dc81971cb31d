"""Reading recipes from a table, as spreadsheets save it and as people type it."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from io import StringIO
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from pipelines.core.errors import InputError
from pipelines.core.knobs import Knob, normalise_key
from pipelines.core.recipe import RECORD_KEYS
from pipelines.kinds import RECIPE_CLASSES
from pipelines.tools.batch.lines import Line

DELIMITERS = ",;\t|"
MAX_HEADER_ROW = 30  # a spreadsheet may have a title above its header
MISSPELLING_LIKENESS = 0.85  # from which a heading is taken for a setting's, misspelt

WITH_THOUSANDS_SEPARATOR = re.compile(r"\d{1,3}([.,]\d{3})+")
NO_VALUE = ("null", "none", "na", "n/a")  # as databases, Python and R write an empty cell
OTHER_QUOTES = {"\u201c": "\u201d", "\u201e": "\u201c", "\u2018": "\u2019", "'": "'"}  # and ends


class Header(NamedTuple):
    """The row that names the settings."""

    number: int
    delimiter: str
    keys: list[str]


def known_keys() -> set[str]:
    """Return every key that a recipe of any kind may have, with those of the loaded plug-ins."""
    return {"version", "kind", *RECORD_KEYS, *_all_knobs()}


def read_csv(
    text: str, file_name: str, ignored: list[str], own_keys: Collection[str]
) -> Iterator[Line]:
    """Yield each row's recipe, and add the headings that are no settings to `ignored`."""
    lines = [line.lstrip("\ufeff") for line in StringIO(text, newline="")]
    knobs = _all_knobs()
    known = known_keys()
    header = _find_header(lines, known, file_name)
    _check_header(header, known, file_name)
    kept_keys = known.union(own_keys)
    ignored += [key for key in header.keys if key and key not in kept_keys]

    free_text_keys = {key for key, knob in knobs.items() if knob.free_text}
    has_comments = header.keys[0] in known - free_text_keys
    for number, cells in enumerate(_split_rows(lines, header.delimiter), start=1):
        if number <= header.number:
            continue
        if isinstance(cells, InputError):
            yield Line(number, cells)
            continue
        is_comment = has_comments and cells and cells[0].startswith("#")
        is_header_again = _to_keys(cells) == header.keys  # as in files that were joined
        if not (is_comment or is_header_again):
            fields = _parse_row(header, cells, knobs, kept_keys)
            if fields:  # else it is blank, or has only a remark
                yield Line(number, fields)


def _all_knobs() -> dict[str, Knob]:
    return {key: knob for each in RECIPE_CLASSES for key, knob in each.knobs().items()}


def _split_rows(lines: Sequence[str], delimiter: str) -> Iterator[list[str] | InputError]:
    """Yield each row's cells. A quotation mark that is left open costs only its own line."""
    # `csv` is strict about any character after a closing quotation mark, even a space.
    space_after_quote = re.compile(rf'" +(?=[{delimiter}\r\n]|$)')
    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    start = 0
    while start < len(lines):
        rest = (space_after_quote.sub('"', lines[index]) for index in range(start, len(lines)))
        checker = csv.reader(rest, strict=True, **options)
        try:
            next(checker)
            cells = next(csv.reader(lines[start : start + checker.line_num], **options))
        except csv.Error as error:
            yield InputError(f"This row's quotation marks do not pair up: {error}.")
            start += 1
        else:
            yield cells
            start += checker.line_num


def _find_header(lines: Sequence[str], known: set[str], file_name: str) -> Header:
    """Find the delimiter and the row that name the most settings. Of equals, take the first."""
    candidates = [
        Header(number, delimiter, _to_keys(cells))
        for delimiter in DELIMITERS
        for number, cells in enumerate(islice(_split_rows(lines, delimiter), MAX_HEADER_ROW), 1)
        if isinstance(cells, list) and known.intersection(_to_keys(cells))
    ]
    if not candidates:
        raise InputError(
            f"{file_name} has no header that names settings, such as kind,prompt,seed."
        )
    return max(candidates, key=lambda header: len(known.intersection(header.keys)))


def _to_keys(cells: Sequence[str]) -> list[str]:
    return [normalise_key(cell.strip().lstrip("#-")) for cell in cells]


def _check_header(header: Header, known: set[str], file_name: str) -> None:
    absent = sorted(known.difference(header.keys, RECORD_KEYS))
    for key in header.keys:
        if key in known:
            if header.keys.count(key) > 1:
                raise InputError(f"{file_name} has two columns for {key}.")
            continue
        # Ignoring a misspelt setting would run every row with the wrong value.
        similar = get_close_matches(key[:40], absent, n=1, cutoff=MISSPELLING_LIKENESS)
        if similar:
            raise InputError(
                f"{file_name} has the column {key!r:.40}, which is no setting. "
                f"Did you mean {similar[0]}? If not, rename it."
            )


def _parse_row(
    header: Header, cells: Sequence[str], knobs: Mapping[str, Knob], kept_keys: Collection[str]
) -> dict[str, Any] | InputError:
    values = [cell.strip() for cell in cells]
    if _is_split_inside_other_quotes(values):
        return InputError('Only plain quotation marks, ", keep a cell with delimiters together.')

    # Columns before the first heading, such as pandas' index, can hold no overflow of a cell.
    first_heading = next(index for index, key in enumerate(header.keys) if key)
    fields = {}
    for key, value in islice(zip_longest(header.keys, values, fillvalue=""), first_heading, None):
        knob = knobs.get(key)
        if not value or (value.lower() in NO_VALUE and not (knob and knob.free_text)):
            continue  # it takes the model's default
        if not key:
            return InputError(f"{value!r:.40} is under no heading. Quote cells with delimiters.")
        if knob and (knob.decimal or knob.type is int):
            value = unicodedata.normalize("NFKC", value)  # East Asian keyboards' wide digits
        if knob and knob.type is int and WITH_THOUSANDS_SEPARATOR.fullmatch(value):
            return InputError(f"{key} is {value}. Write it without a thousands separator.")
        if key in kept_keys:
            fields[key] = value
    return fields


def _is_split_inside_other_quotes(values: Sequence[str]) -> bool:
    """Whether one cell opens a curly or single quotation that only a later cell closes."""
    for index, value in enumerate(values):
        closing = OTHER_QUOTES.get(value[:1])
        if closing and closing not in value[1:]:
            later_cells = values[index + 1 :]
            if any(later.endswith(closing) and later[0] != value[0] for later in later_cells):
                return True
    return False
