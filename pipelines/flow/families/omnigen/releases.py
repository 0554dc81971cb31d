"""OmniGen v1's two releases, the built-in flow model, and the layouts of folders like them."""

from dataclasses import replace
from pathlib import Path

from pipelines.catalog.built_in_folders import LICENCE, built_in_files, entry_of_copy, is_copy
from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.catalog.listing import Listing
from pipelines.catalog.stickers import ABOUT_EMOJI, STICKERS, VOCABULARY, with_own_stickers
from pipelines.core.entry import ASSETS, GB, KB, MB, ModelEntry
from pipelines.core.errors import InputError
from pipelines.core.knobs import Range
from pipelines.flow.families.omnigen.family import EmojiFamily, OmniGenFamily

OMNIGEN_KNOBS = frozenset(
    {"cfg", "image_cfg", "time_shift", "negative_prompt", "teacache", "profile"}
    | {"kv_cache", "offload_kv_cache", "separate_cfg", "solver", "guidance", "guidance_interval"}
)
PROFILE = "teacache.json"
EMOJI_SIDE = Range(128, 192, 32)
VAE_FILES = {
    "vae_config": ("vae/config.json", KB),
    "vae": ("vae/diffusion_pytorch_model.safetensors", 334_643_268),
}

EMOJI_FLOW = ModelEntry(
    name="emoji-flow",
    kind="flow",
    family=EmojiFamily(),
    files=built_in_files("flow"),
    licence=LICENCE,
    about=(
        f"{ABOUT_EMOJI}\n\n**Edits**, of one picture with a flat background: *make the "
        "background pink*, *replace the cat with a dog*, *remove the cat*, *add a star*."
    ),
    supported_knobs=OMNIGEN_KNOBS,
    defaults={
        "width": 128,
        "height": 128,
        "steps": 20,
        "cfg": 2.0,
        "image_cfg": 1.2,
        "time_shift": 3.0,
        "negative_prompt": "",
        "max_input_size": 192,
        "match_input_size": True,
    },
    ranges={"width": EMOJI_SIDE, "height": EMOJI_SIDE, "max_input_size": EMOJI_SIDE},
    vocabulary=STICKERS / VOCABULARY,
    shared_folder=STICKERS,
    trained_input_images=1,
    patch_size=32,
    profile=ASSETS / "flow" / PROFILE,
)

ORIGINAL = ModelEntry(
    name="omnigen-v1",
    kind="flow",
    family=OmniGenFamily(),
    files=repository_files(
        "Shitao/OmniGen-v1",
        "main",
        config=("config.json", 4 * KB),
        tokenizer=("tokenizer.json", 2 * MB),
        weights=("model.safetensors", 15_501_299_112),
        **VAE_FILES,
    ),
    licence="MIT",
    about=(
        "OmniGen v1, with 3.8 billion parameters: any prompt, and edits with up to three input "
        "images. It was made for about 1024 pixels, which takes a GPU. Its authors advise against "
        "editing a result with the seed that made it."
    ),
    weight_count=3_959_000_000,
    supported_knobs=OMNIGEN_KNOBS | {"lora", "lora_scale"},
)

# The same weights in bfloat16, so half the download.
DIFFUSERS = replace(
    ORIGINAL,
    name="omnigen-v1-diffusers",
    files=repository_files(
        "Shitao/OmniGen-v1-diffusers",
        "main",
        config=("transformer/config.json", 4 * KB),
        tokenizer=("tokenizer/tokenizer.json", 4 * MB),
        weights=("transformer/diffusion_pytorch_model.safetensors", 7_750_667_816),
        **VAE_FILES,
    ),
    preselect_from_gpu_bytes=20 * GB,
)


class OmniGenLayout(Layout):
    """Many other models name their files as OmniGen does, so the configuration is checked too."""

    def entry_for(self, listing: Listing) -> ModelEntry:
        path = self.paths_for("config")[0]
        config = listing.read_json(path)
        if "short_factor" not in (config.get("rope_scaling") or {}):  # Phi-3's rotary tables
            named = config.get("_class_name") or config.get("model_type") or "another model"
            raise InputError(
                f"{listing.name} is not a model that Triptych runs: its {path} describes "
                f"{named!s:.80}, and it has no model_index.json of a diffusers pipeline."
            )
        return super().entry_for(listing)


RELEASES = (EMOJI_FLOW, ORIGINAL, DIFFUSERS)
LAYOUTS = (
    OmniGenLayout(
        ORIGINAL,
        paths={"weights": ("model.safetensors", "model.pt")},  # fine-tunes are saved as the second
        frozen_parts=tuple(VAE_FILES),
    ),
    OmniGenLayout(DIFFUSERS, frozen_parts=tuple(VAE_FILES)),
)


def recognise(listing: Listing) -> ModelEntry | None:
    """Make the entry of a copy of the built-in model's folder. None for any other listing."""
    if not is_copy(listing, {"stickers", "rope_scaling"}):
        return None
    copy = with_own_stickers(entry_of_copy(EMOJI_FLOW, listing, ["tokenizer.json"]), listing)
    profile = listing.find(PROFILE)
    return replace(copy, profile=profile if isinstance(profile, Path) else None)
