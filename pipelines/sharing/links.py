"""A recipe as a link to the page, in readable query parameters."""

import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pipelines.core.errors import InputError
from pipelines.core.recipe import RECIPE_VERSION, Recipe
from pipelines.methods.registry import all_methods

LOCAL_PAGE = "http://127.0.0.1:7860"
MAX_QUERY_LENGTH = 8000  # characters that servers and proxies can be trusted to pass on
CHECKSUM_KEY = "check"
LAST_KEY = "version"  # its value is one digit, so a cut cannot shorten it unseen
# How the parameters begin that others add: Gradio, the Hub, and sites that links are posted on.
FOREIGN_PREFIXES = ("_", "utm_", "fbclid", "gclid", "ref", "view", "logs")
CUT_SHORT = "This link was cut short. Ask for the whole link, or for the file."

# The keys that began a stored link before links had a checksum.
UNCHECKED_STARTS = (
    "version kind model seed offload_model",
    "version kind model seed precision offload_model",
)
# Such a link ended with `precision`. The oldest went on at least as far as these.
OLDEST_LAST_KEYS = {"flow": "count", "tokens": "count", "speech": "speed"}


def to_link(fields: Mapping[str, Any], base_url: str = LOCAL_PAGE) -> str:
    """Return a link that opens the page at `base_url` with this recipe in its controls."""
    return f"{base_url.rstrip('/')}/?{to_query(fields)}"


def to_query(fields: Mapping[str, Any]) -> str:
    """Return the part of a recipe's link that follows the question mark."""
    texts = {key: format_value(value) for key, value in fields.items() if value is not None}
    texts[LAST_KEY] = texts.pop(LAST_KEY, str(RECIPE_VERSION))
    return urlencode({CHECKSUM_KEY: _checksum(texts)} | texts, safe=",:")


def from_link(link: str) -> dict[str, str]:
    """Return the fields in a link, with their values unchecked. Refuse one that was cut short."""
    try:
        parameters = parse_qsl(urlsplit(link.strip()).query, keep_blank_values=True)
    except ValueError:
        parameters = []
    fields = from_query(dict(parameters))
    if not fields:
        raise InputError(
            "This link has no recipe in it, or was cut short before it. Make one with Copy link."
        )
    return fields


def from_query(query: Mapping[str, str]) -> dict[str, str]:
    """Return the fields among a link's parameters, or raise an error if it was cut short.

    With no `kind`, there are none.
    """
    # HTML writes & as &amp;, and a sentence's punctuation sticks to a link's end.
    by_key = {key.lower().removeprefix("amp;"): value for key, value in query.items()}
    method_keys = {key for method in all_methods() for key in method.keys}  # such as "refine"
    fields = {
        key: value
        for key, value in by_key.items()
        if key in method_keys or not key.startswith(FOREIGN_PREFIXES)
    }
    if LAST_KEY in fields:
        fields[LAST_KEY] = fields[LAST_KEY].rstrip(".,;:!?)]>\"'")
    checksum = fields.pop(CHECKSUM_KEY, None)
    if checksum is not None:
        _require_checksum(fields, checksum)
    elif fields and _is_cut_without_checksum(fields):
        raise InputError(CUT_SHORT)
    return fields if "kind" in fields else {}


def _checksum(keys: Iterable[str]) -> str:
    """Return eight digits for a link's keys. Its values are left out, so people may edit them."""
    return f"{zlib.crc32('&'.join(sorted(keys)).encode(errors='replace')):08x}"


def _require_checksum(fields: Mapping[str, str], checksum: str) -> None:
    if not fields.get(LAST_KEY):
        raise InputError(CUT_SHORT)
    keys = list(fields)
    before_additions = keys[: keys.index(LAST_KEY) + 1]
    if checksum not in (_checksum(keys), _checksum(before_additions)):
        raise InputError(
            "This link was cut short or damaged: its settings are not those that it was made with. "
            f"If you changed them yourself, also remove {CHECKSUM_KEY}= and its value."
        )


def _is_cut_without_checksum(fields: Mapping[str, str]) -> bool:
    """Whether a link starts as one of ours and lacks its end. A typed one may lack any key."""
    keys = " ".join(fields)
    if CHECKSUM_KEY.startswith(keys):
        return True
    if not any(keys.startswith(start) or start.startswith(keys) for start in UNCHECKED_STARTS):
        return False
    precision = fields.get("precision", "")
    is_precision_cut = any(
        choice.startswith(precision) and choice != precision
        for choice in Recipe.knobs()["precision"].choices
    )
    return is_precision_cut or not fields.get(OLDEST_LAST_KEYS.get(fields.get("kind", ""), "kind"))


def format_value(value: object) -> str:
    """Write a setting's value as links, flags and text boxes take it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    if not isinstance(value, list | tuple):
        return str(value)
    if any(isinstance(row, list | tuple) for row in value):
        return "".join(f"{format_value(row)};" for row in value)
    return ",".join(str(item) for item in value)
