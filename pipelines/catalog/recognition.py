"""The families of published models, and telling which of them a folder holds.

Each family's module has its `RELEASES` and the `LAYOUTS` that its folders may have. Download sizes
are the Hub's where someone has recorded them, and otherwise those of the tensors in float32.
"""

from dataclasses import replace

from pipelines.catalog import built_in_copies, loras
from pipelines.catalog.class_lists import with_own_classes
from pipelines.catalog.listing import Listing
from pipelines.core.entry import ModelEntry
from pipelines.core.errors import InputError
from pipelines.flow.families.bagel import releases as bagel
from pipelines.flow.families.diffusers import folder as diffusers_folder
from pipelines.flow.families.omnigen import releases as omnigen
from pipelines.speech.families.cosyvoice import releases as cosyvoice
from pipelines.tokens.families.llamagen import releases as llamagen

LAYOUTS = (*omnigen.LAYOUTS, *bagel.LAYOUTS, *llamagen.LAYOUTS, *cosyvoice.LAYOUTS)


def recognise_model(listing: Listing) -> ModelEntry:
    """Make the entry of the model in a folder or a repository, with its own card's licence."""
    entry = with_own_classes(_entry_for(listing), listing)
    return replace(entry, licence=listing.place.licence())


def _entry_for(listing: Listing) -> ModelEntry:
    if diffusers_folder.is_pipeline(listing):
        return diffusers_folder.entry_for(listing)
    if llamagen.is_custom_size(listing):
        return llamagen.custom_size_entry(listing)
    copy = built_in_copies.entry_for(listing)
    if copy:
        return copy

    matching = [layout for layout in LAYOUTS if layout.matches(listing)]
    if len(matching) > 1:
        paths = ", ".join(layout.paths_for("weights")[0] for layout in matching)
        raise InputError(f"{listing.name} has several models. Give the path of one of {paths}.")
    if matching:
        return matching[0].entry_for(listing)
    if loras.is_lora(listing):
        raise InputError(f"{listing.name} is a LoRA, not a model. Give it as the lora of a model.")
    raise InputError(
        f"{listing.name} is no diffusers pipeline, which has a model_index.json, and it has none "
        "of the weights files of OmniGen, BAGEL, LlamaGen, Fun-CosyVoice3 or Fun-CineForge. Keep "
        "the names that they were published under."
    )
