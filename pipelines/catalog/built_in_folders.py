"""The folders of the built-in models in assets/, and copies of them, such as retrained ones."""

import json
from collections.abc import Collection, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipelines.catalog.listing import Listing
from pipelines.core.entry import ASSETS, ModelEntry, ModelFiles

LICENCE = "Apache-2.0"
CONFIG = "config.json"
WEIGHTS = "model.safetensors"


def built_in_files(folder: str) -> ModelFiles:
    """Return a model's two main files. Its loader finds the rest of the folder from them."""
    return {"config": ASSETS / folder / CONFIG, "weights": ASSETS / folder / WEIGHTS}


def built_in_config(folder: str) -> Any:
    """Read a built-in model's configuration."""
    return json.loads((ASSETS / folder / CONFIG).read_bytes())


def is_copy(listing: Listing, config_keys: Set[str]) -> bool:
    """Whether a listing is laid out like a built-in model whose configuration has these keys."""
    has_weights = listing.chosen_weights in (None, WEIGHTS) and listing.find(WEIGHTS)
    if not has_weights or not listing.find(CONFIG):
        return False
    return config_keys <= listing.read_json(CONFIG).keys()


def entry_of_copy(
    original: ModelEntry, listing: Listing, other_files: Collection[str] = ()
) -> ModelEntry:
    """Make the entry of a listing that `is_copy`. Its loader also reads `other_files`."""
    names = {part: file.name for part, file in original.files.items() if isinstance(file, Path)}
    names |= {name: name for name in other_files}
    files = {part: listing.require(name) for part, name in names.items()}
    return replace(original, name=listing.name, files=files)
