"""Parsing the `tokens` knob: speech token ids as people paste them."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby

from pipelines.core.errors import InputError
from pipelines.core.sizes import MAX_ITEMS, has_more_matches
from pipelines.speech.layout import TokenRows, check_layout, id_rows

MAX_CHARACTERS = 1_000_000
ID_OR_ROW = re.compile(r"[^\s,;\[]+|\[")
MARK = re.compile(r"[a-z]+=[^\s,;]*")


def parse_tokens(value: object) -> TokenRows:
    """Read ids and marks from text, a list, a list of lists, or JSON with the key `tokens`."""
    if isinstance(value, str):
        value = parse_if_json(value)
    if isinstance(value, Mapping):
        return _tokens_in_json(value)
    return _parse_rows(value)


def _tokens_in_json(content: Mapping[str, object]) -> TokenRows:
    """Return the tokens with their layout, which `--json` prints beside their flat list."""
    listed = _parse_rows(content.get("tokens"))
    recipe = content.get("decoding_recipe")
    if not isinstance(recipe, Mapping):
        return listed
    laid_out = _parse_rows(recipe.get("tokens"))
    ids = [token for row in id_rows(laid_out) for token in row]
    listed_ids = [token for row in listed for token in row]
    run_recipe = content.get("recipe")
    may_end_in_eos = isinstance(run_recipe, Mapping) and run_recipe.get("include_eos")
    is_unedited = ids == listed_ids or (may_end_in_eos and ids == listed_ids[:-1])
    return laid_out if is_unedited else listed


def _parse_rows(value: object) -> TokenRows:
    if isinstance(value, str):
        value = _split_text(value)
    if not isinstance(value, list | tuple):
        raise InputError("tokens must be a list of ids, such as 12, 40, 7.")

    is_nested = all(isinstance(row, list | tuple) for row in value)
    rows = value if is_nested else [value]
    parsed = tuple(part for row in rows for part in _split_at_marks(row))
    check_layout(parsed)
    return parsed


def _split_at_marks(row: Iterable[object]) -> TokenRows:
    """Give marks that were typed among ids a row of their own."""
    items = (_parse_item(item) for item in row)
    return tuple(tuple(group) for _, group in groupby(items, key=type))


def require_in_vocabulary(rows: TokenRows, vocab_size: int) -> None:
    """Refuse an id that the model does not have."""
    for row in id_rows(rows):
        for token in row:
            if token >= vocab_size:
                raise InputError(f"Token ids go from 0 to {vocab_size - 1}; {token} is not one.")


def parse_if_json(text: str) -> object:
    """Return what a text of tokens holds if it is JSON, and else the text."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"tokens may have {MAX_CHARACTERS} characters, not {len(text)}.")
    if has_more_matches(ID_OR_ROW, text, MAX_ITEMS):
        raise InputError(f"tokens is too long: it has over {MAX_ITEMS:,} items.")
    stripped = text.lstrip("\ufeff").strip()
    if not stripped.startswith(("[", "{")):
        return text
    try:
        return json.loads(stripped)
    except (ValueError, RecursionError):
        raise InputError("tokens starts like JSON, but is cut short or damaged.") from None


def _split_text(text: str) -> list[list[str]]:
    """Split at commas and spaces, with a semicolon or a new line between passages."""
    rows = [re.findall(r"[^\s,\ufeff]+", line) for line in re.findall(r"[^;\r\n]+", text)]
    rows = [row for row in rows if row]
    is_spreadsheet_column = ";" not in text and all(len(row) == 1 for row in rows)
    return [[row[0] for row in rows]] if is_spreadsheet_column else rows


def _parse_item(value: object) -> int | str:
    if isinstance(value, str) and MARK.fullmatch(value):
        return value
    if not re.fullmatch(r"[0-9]{1,9}", str(value)):
        raise InputError(f"tokens must be whole numbers from 0 up, not {value!r:.40}.")
    return int(str(value))
