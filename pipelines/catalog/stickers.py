"""What the entries of the two emoji models share: their words, and their autoencoder's folder."""

from dataclasses import replace
from pathlib import Path

from pipelines.catalog.built_in_folders import CONFIG, built_in_config
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ASSETS, ModelEntry

STICKERS = ASSETS / "stickers"
VOCABULARY = "vocabulary.json"
THINGS = tuple(built_in_config("tokens")["classes"])
ABOUT_EMOJI = (
    "A small demonstration model that learned its drawings from Noto Color Emoji.\n\n"
    f"**Things:** {', '.join(THINGS)}.\n\n"
    "**Backgrounds:** red, orange, yellow, green, blue, purple, pink, white. "
    "A colour always means the background.\n\n"
    "**Arrangements:** one thing, big or small; two, above, below, left of, right of or next "
    "to each other; *two stars*."
)


def with_own_stickers(copy: ModelEntry, listing: Listing) -> ModelEntry:
    """Give a copy of an emoji model the folder that its configuration names, if that is there."""
    config = copy.files["config"]
    if not isinstance(config, Path):  # a repository on the Hub has no folder beside it
        return copy
    folder = config.parent / str(listing.read_json(CONFIG)["stickers"])
    if not folder.is_dir():
        return copy
    return replace(copy, shared_folder=folder, vocabulary=folder / VOCABULARY)
