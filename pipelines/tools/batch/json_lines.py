"""Reading recipes from JSON: one list of them, or one after another, as in JSON Lines."""

import json
import re
from collections.abc import Collection, Iterator
from io import StringIO
from typing import Any

from pipelines.core.errors import InputError
from pipelines.core.knobs import normalise_key
from pipelines.tools.batch.csv_lines import known_keys
from pipelines.tools.batch.lines import Line

COMMENT_MARKS = ("#", "//")
LIST_START = re.compile(r'\s*(\{\s*"\w+"\s*:\s*)?\[\s*(\{|$)')  # bare, or as an object's value
# Keys for people's own remarks. Any other that is no setting is taken for a mistake.
REMARK_KEY = re.compile(r"notes?|comments?|remarks?|description|id|name|title|[_#$/].*")


def read_json(
    text: str, file_name: str, ignored: list[str], own_keys: Collection[str]
) -> Iterator[Line]:
    """Yield each recipe, and add the keys of any remarks to `ignored`."""
    # Files that were joined have a byte-order mark in each part.
    lines = [line.lstrip("\ufeff").rstrip() for line in StringIO(text, newline=None)]
    lines = ["" if line.lstrip().startswith(COMMENT_MARKS) else line for line in lines]
    document = "\n".join(lines)
    whole = _parse(document, first_line=1)
    listed = whole if isinstance(whole, list) else _wrapped_list(whole)
    if LIST_START.match(document) and isinstance(whole, InputError):
        raise InputError(f"{file_name}: {whole}")

    items = enumerate(listed, start=1) if listed is not None else _read_objects(lines)
    kept_keys = known_keys().union(own_keys)  # a plug-in's knob may have a remark's name
    for number, item in items:
        fields = item if isinstance(item, InputError) else _to_fields(item, ignored, kept_keys)
        yield Line(number, fields)


def _read_objects(lines: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield each value, or why it cannot be read, with the number of the line that it starts on.

    An object that its first line leaves open goes on until the next one opens at its indent.
    """
    lines_by_start: dict[int, list[str]] = {}
    start = 0
    opening = ""  # the indent and the brace of an object that is still open
    for number, line in enumerate(lines, start=1):
        if opening and not line.startswith(opening):
            lines_by_start[start].append(line)
        elif line:
            start = number
            lines_by_start[start] = [line]
            is_open = line.lstrip().startswith("{") and not line.endswith("}")
            opening = line[: line.index("{") + 1] if is_open else ""
    for start, own_lines in lines_by_start.items():
        yield start, _parse("\n".join(own_lines).rstrip(), start)


def _parse(text: str, first_line: int) -> Any:
    """Return a text's value, or an error that says where in the file its mistake is."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        return InputError(f"This is not JSON at {place}: {error.msg.removesuffix(' at')}.")
    except (ValueError, RecursionError):
        return InputError("This JSON is too deep, or has a number that is too long.")


def _wrapped_list(value: Any) -> list[Any] | None:
    """Return the recipes of an object such as {"recipes": [...]}, or None for any other value."""
    if isinstance(value, dict) and len(value) == 1:
        (inner,) = value.values()
        if isinstance(inner, list) and all(isinstance(item, dict) for item in inner):
            return inner
    return None


def _to_fields(
    item: Any, ignored: list[str], kept_keys: Collection[str]
) -> dict[str, Any] | InputError:
    if isinstance(item, dict):
        item = item.get("recipe", item)  # what --json prints has it under this key
    if not isinstance(item, dict):
        return InputError("This line is not a JSON recipe: it is no object.")
    fields = {}
    for name, value in item.items():
        key = normalise_key(name)
        if key in kept_keys or not REMARK_KEY.fullmatch(key):
            fields[key] = value
        elif key not in ignored:
            ignored.append(key)
    return fields
