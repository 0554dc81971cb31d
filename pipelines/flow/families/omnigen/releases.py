"""OmniGen v1: its two releases, and the layouts of folders like them."""

from dataclasses import replace

from pipelines.catalog.built_in import OMNIGEN_KNOBS
from pipelines.catalog.hub import repository_files
from pipelines.catalog.layouts import Layout
from pipelines.catalog.listing import Listing
from pipelines.core.entry import GB, KB, MB, ModelEntry
from pipelines.core.errors import InputError

VAE_FILES = {
    "vae_config": ("vae/config.json", KB),
    "vae": ("vae/diffusion_pytorch_model.safetensors", 334_643_268),
}

ORIGINAL = ModelEntry(
    name="omnigen-v1",
    kind="flow",
    family="omnigen",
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
    takes=OMNIGEN_KNOBS | {"lora", "lora_scale"},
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


RELEASES = (ORIGINAL, DIFFUSERS)
LAYOUTS = (
    OmniGenLayout(
        ORIGINAL,
        paths={"weights": ("model.safetensors", "model.pt")},  # fine-tunes are saved as the second
        frozen_parts=tuple(VAE_FILES),
    ),
    OmniGenLayout(DIFFUSERS, frozen_parts=tuple(VAE_FILES)),
)
