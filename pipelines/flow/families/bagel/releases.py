"""BAGEL-7B-MoT: its release, and the layout of folders like it."""

import math
from dataclasses import replace
from pathlib import Path

from pipelines.catalog.headers import tensor_shapes
from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.catalog.listing import Listing
from pipelines.core.entry import KB, ModelEntry
from pipelines.core.knobs import Range
from pipelines.flow.families.bagel.family import BagelFamily

PATCH_SIZE = 16
PUBLISHED_MAX_SIDE = 1024
SIZE_KEYS = ("width", "height", "max_input_size")
POSITION_TABLE = "latent_pos_embed.pos_embed"

RELEASE = ModelEntry(
    name="bagel-7b-mot",
    kind="flow",
    family=BagelFamily(),
    files=repository_files(
        "ByteDance-Seed/BAGEL-7B-MoT",
        "main",
        config=("llm_config.json", KB),
        vit_config=("vit_config.json", KB),
        vocab=("vocab.json", 2777 * KB),
        merges=("merges.txt", 1672 * KB),
        tokenizer_config=("tokenizer_config.json", 7 * KB),
        weights=("ema.safetensors", 29_214_685_336),
        vae=("ae.safetensors", 335_304_388),
    ),
    licence="Apache-2.0",
    about=(
        "BAGEL, with two experts of 7 billion parameters each: any prompt, and edits with input "
        "images. It was made for 512 to 1024 pixels, which takes a large GPU. With an input "
        "image, the guidance takes the settings that its authors advise for edits."
    ),
    weight_count=14_146_000_000,
    supported_knobs=frozenset(
        {"cfg", "image_cfg", "time_shift", "guidance_interval", "cfg_renorm", "cfg_renorm_min"}
        | {"kv_cache", "offload_kv_cache", "teacache", "profile", "lora", "lora_scale"}
        | {"guidance", "solver"}
    ),
    # The authors' advice. Their 50 points in time are 49 steps.
    defaults={
        "steps": 49,
        "cfg": 4.0,
        "image_cfg": 1.0,
        "time_shift": 3.0,
        "guidance_interval": (0.4, 1.0),
        "cfg_renorm": "global",
        "negative_prompt": "",
        "match_input_size": True,
        "separate_cfg": True,
    },
    edit_defaults={"image_cfg": 2.0, "guidance_interval": (0.0, 1.0), "cfg_renorm": "text_channel"},
    ranges=dict.fromkeys(SIZE_KEYS, Range(PATCH_SIZE, PUBLISHED_MAX_SIDE, PATCH_SIZE)),
)


class BagelLayout(Layout):
    """A folder's largest picture, which is also its default, follows from its position table."""

    def entry_for(self, listing: Listing) -> ModelEntry:
        entry = super().entry_for(listing)
        weights = entry.files["weights"]
        shape = tensor_shapes(weights).get(POSITION_TABLE) if isinstance(weights, Path) else None
        if not shape:  # it is still on the Hub, or its loader will say what it lacks
            return entry
        max_side = PATCH_SIZE * math.isqrt(shape[0])
        return replace(
            entry,
            defaults={**entry.defaults, **dict.fromkeys(SIZE_KEYS, max_side)},
            ranges=dict.fromkeys(SIZE_KEYS, Range(PATCH_SIZE, max_side, PATCH_SIZE)),
        )


RELEASES = (RELEASE,)
LAYOUTS = (BagelLayout(RELEASE, frozen_parts=("vae",)),)
