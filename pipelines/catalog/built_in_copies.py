"""Recognising a copy of a built-in model's folder, such as one that was trained again."""

from dataclasses import replace
from pathlib import Path

from pipelines.catalog import built_in
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ModelEntry

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
PROFILE = "teacache.json"
# Each model, the keys that only its configuration has, and the other files that its loader reads.
ORIGINALS: tuple[tuple[ModelEntry, set[str], list[str]], ...] = (
    (built_in.EMOJI_FLOW, {"stickers", "rope_scaling"}, ["tokenizer.json"]),
    (
        built_in.EMOJI_TOKENS,
        {"stickers", "text_stack"},
        ["text_encoder.safetensors", "vq.safetensors"],
    ),
    (built_in.FASHION_TOKENS, {"args", "classes"}, []),
    (
        built_in.SMALL_VOICE,
        {"speller", "longest_phoneme"},
        ["encoder.safetensors", "decoder.safetensors", "speller.safetensors", "cmudict.dict.xz"],
    ),
)


def entry_for(listing: Listing) -> ModelEntry | None:
    """Make the entry of a listing that is laid out like a built-in model. None for any other."""
    has_weights = listing.chosen_weights in (None, WEIGHTS) and listing.find(WEIGHTS)
    if not has_weights or not listing.find(CONFIG):
        return None
    config = listing.read_json(CONFIG)
    for original, config_keys, other_files in ORIGINALS:
        if not config_keys <= config.keys():
            continue
        names = {part: file.name for part, file in original.files.items() if isinstance(file, Path)}
        names |= {name: name for name in other_files}
        profile = listing.find(PROFILE)
        return replace(
            original,
            name=listing.name,
            files={part: listing.require(name) for part, name in names.items()},
            classes=tuple(config.get("classes", ())),
            network_args=config.get("args", {}),
            profile=profile if isinstance(profile, Path) else None,
        )
    return None
