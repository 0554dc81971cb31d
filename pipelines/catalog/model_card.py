"""Reading a model card: a README.md that starts with metadata in YAML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from pipelines.core.errors import InputError
from pipelines.files.text import read_text

NO_LICENCE = "none stated"
MAX_LICENCE_LENGTH = 100
METADATA = re.compile(r"\s*---[ \t]*[\r\n](.*?)[\r\n]---", re.DOTALL)
TITLE = re.compile(r"\s*# +([^\r\n]{1,200})")


def licence_in_card(path: Path) -> str:
    """Return the licence in a model card. A card that is missing or unreadable states none."""
    metadata, _ = _read_card(path)
    return licence_in_metadata(metadata)


def names_in_card(path: Path) -> list[str]:
    """Return the title that a model card opens with, and the models that it was made from."""
    metadata, text = _read_card(path)
    title = TITLE.match(text)
    return [*(title.groups() if title else ()), *base_models_in_metadata(metadata)]


def base_models_in_metadata(metadata: Mapping[str, Any]) -> list[str]:
    """Return the Hub ids of the models that a card's model was made from."""
    bases = metadata.get("base_model")
    return [
        base for base in (bases if isinstance(bases, list) else [bases]) if isinstance(base, str)
    ]


def licence_in_metadata(metadata: Mapping[str, Any]) -> str:
    """Return the licence in a card's metadata. One that the Hub does not list has its own name."""
    licence = metadata.get("license")
    if licence == "other":
        licence = metadata.get("license_name") or licence
    names = licence if isinstance(licence, list) else [licence]
    text = ", ".join(name for name in names if isinstance(name, str) and name.isprintable())
    return text.strip()[:MAX_LICENCE_LENGTH] or NO_LICENCE


def _read_card(path: Path) -> tuple[Mapping[str, Any], str]:
    """Return a card's metadata, and the text after it. Both are empty if it cannot be read."""
    try:
        text = read_text(path, "model card")
        found = METADATA.match(text)
        metadata = yaml.safe_load(found[1]) if found else None
    except (InputError, yaml.YAMLError):
        return {}, ""
    return metadata if isinstance(metadata, dict) else {}, text[found.end() :] if found else text
