"""LlamaGen: its releases for classes and for text, and the layouts of folders like them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ASSETS, GB, ModelEntry
from pipelines.core.errors import InputError
from pipelines.core.knobs import Range


class Size(NamedTuple):
    """One size of LlamaGen's transformer."""

    name: str
    width: int
    layers: int
    heads: int
    parameters: int  # of the class-conditioned model


B = Size("B", width=768, layers=12, heads=12, parameters=110_888_448)
L = Size("L", width=1024, layers=24, heads=16, parameters=342_910_976)
XL = Size("XL", width=1280, layers=36, heads=20, parameters=774_699_520)
XXL = Size("XXL", width=1536, layers=48, heads=24, parameters=1_410_972_672)
THREE_B = Size("3B", width=3200, layers=24, heads=32, parameters=3_096_659_200)

TEXT_MODEL_PARAMETERS = 777_678_080
T5_ENCODER_PARAMETERS = 1_224_000_000
BYTES_PER_PARAMETER = 4
VQ_BYTES = 287_920_306
PIXELS_PER_CELL = 16  # along the side of one image token
IMAGENET_CLASSES = tuple(
    (ASSETS / "published" / "imagenet-classes.txt").read_text("utf-8").splitlines()
)
T5_FILES = repository_files(
    "google/flan-t5-xl",
    "main",
    text_config=("config.json", 1438),
    text_tokenizer=("tokenizer.json", 2_424_064),
    text_weights=("model-00001-of-00002.safetensors", 9_449_619_912),  # has all of the encoder
)
T5_PATHS = {
    "text_config": ("flan-t5-xl/config.json",),
    "text_tokenizer": ("flan-t5-xl/tokenizer.json",),
    "text_weights": ("flan-t5-xl/model-00001-of-00002.safetensors", "flan-t5-xl/model.safetensors"),
}
CUSTOM_SIZE_CONFIG = "c2i.json"


def _network_args(size: Size, cells: int) -> dict[str, int]:
    """Return the sizes that a weights file does not record, under upstream's names."""
    return {"dim": size.width, "n_layer": size.layers, "n_head": size.heads, "block_size": cells}


def _class_release(size: Size, side: int) -> ModelEntry:
    """Describe a release that draws ImageNet's classes, `side` pixels wide and high."""
    cells = (side // PIXELS_PER_CELL) ** 2
    return ModelEntry(
        name=f"llamagen-{size.name.lower()}-{side}",
        kind="tokens",
        family="llamagen",
        files=repository_files(
            "FoundationVision/LlamaGen",
            "main",
            weights=(f"c2i_{size.name}_{side}.pt", BYTES_PER_PARAMETER * size.parameters),
            vq=("vq_ds16_c2i.pt", VQ_BYTES),
        ),
        licence="MIT",
        about=(
            f"LlamaGen-{size.name}, with {size.parameters // 10**6:,} million parameters: one of "
            f"the 1,000 ImageNet classes at {side} pixels, in {cells} tokens."
        ),
        weight_count=size.parameters + VQ_BYTES // BYTES_PER_PARAMETER,
        takes=frozenset({"class"}),
        ranges={"cfg_interval": Range(-1, cells - 2, 1)},
        classes=IMAGENET_CLASSES,
        network_args=_network_args(size, cells),
        preselect_from_gpu_bytes=7 * GB if size == XL else 0,  # the one in its authors' demo
    )


def _text_release(stage: int, side: int) -> ModelEntry:
    """Describe a release that draws a prompt, `side` pixels wide and high."""
    cells = (side // PIXELS_PER_CELL) ** 2
    own_files = repository_files(
        "peizesun/llamagen_t2i",
        "276f5c5a3d915b922899a03f1912605531574747",
        weights=(f"t2i_XL_stage{stage}_{side}.pt", BYTES_PER_PARAMETER * TEXT_MODEL_PARAMETERS),
        vq=("vq_ds16_t2i.pt", VQ_BYTES),
    )
    return ModelEntry(
        name=f"llamagen-text-{side}",
        kind="tokens",
        family="llamagen",
        files=own_files | T5_FILES,
        licence="MIT; its T5 encoder Apache-2.0",
        about=(
            f"LlamaGen-XL, with 778 million parameters: an English prompt at {side} pixels, in "
            f"{cells:,} tokens. FLAN-T5-XL reads the first 120 tokens of the prompt."
        ),
        weight_count=(
            TEXT_MODEL_PARAMETERS + T5_ENCODER_PARAMETERS + VQ_BYTES // BYTES_PER_PARAMETER
        ),
        takes=frozenset({"prompt"}),
        defaults={"cfg": 7.5, "top_k": 1000},
        ranges={"cfg_interval": Range(-1, cells - 2, 1)},
        network_args=_network_args(XL, cells),
    )


CLASS_RELEASES = (
    _class_release(B, side=256),
    _class_release(B, side=384),
    _class_release(L, side=256),
    _class_release(L, side=384),
    _class_release(XL, side=384),
    _class_release(XXL, side=384),
    _class_release(THREE_B, side=384),
)
TEXT_RELEASES = (_text_release(stage=1, side=256), _text_release(stage=2, side=512))
RELEASES = (*CLASS_RELEASES, *TEXT_RELEASES)

# Only a file's name tells its number of heads and its grid, so each release is a layout.
LAYOUTS = (
    *(Layout(release) for release in CLASS_RELEASES),
    *(Layout(release, T5_PATHS, frozen_parts=tuple(T5_FILES)) for release in TEXT_RELEASES),
)


def is_custom_size(listing: Listing) -> bool:
    """Whether a local folder has a class-conditioned LlamaGen with its sizes in a JSON file."""
    return isinstance(listing.find(CUSTOM_SIZE_CONFIG), Path)


def custom_size_entry(listing: Listing) -> ModelEntry:
    """Make the entry of a folder that `is_custom_size`. Its classes are numbers."""
    config = listing.require(CUSTOM_SIZE_CONFIG)
    assert isinstance(config, Path)
    try:
        network_args = json.loads(config.read_bytes())["args"]
        classes = tuple(str(label) for label in range(network_args["num_classes"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the number of classes in {config.name}: {error}") from error
    return replace(
        CLASS_RELEASES[0],
        name=listing.name,
        files={
            "weights": listing.require("c2i.safetensors"),
            "vq": listing.require("vq.safetensors"),
        },
        about=f"A LlamaGen with {len(classes)} numbered classes.",
        ranges={},
        classes=classes,
        network_args=network_args,
    )
