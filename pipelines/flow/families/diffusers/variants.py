"""Telling which checkpoint a diffusers folder holds, where its class's defaults would spoil it.

One class serves a base model and its distilled versions. Some say which they are in their
configuration. The others differ only in their weights, and are told by the names that they go by.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from pipelines.catalog.headers import tensor_types
from pipelines.catalog.listing import Listing
from pipelines.catalog.model_index import INDEX
from pipelines.core.errors import CheckpointError
from pipelines.flow.families.diffusers.description import PipelineCall

# FLUX.1 [schnell] was trained on this many text tokens. Padding counts, since nothing masks it.
SCHNELL_ARGUMENTS = {"max_sequence_length": 256}

# The patterns below are for names in lower case, with a space for each run of other marks.
# Models that began as distilled ones, and were trained until they need steps and guidance again.
UNDISTILLED = r"\b(de|un) ?(distill|turbo)|\b(open|libre) ?flux"
# A model with a distilling LoRA merged in, such as "Qwen-Image-Lightning-4steps".
STEPS_IN_NAME = r"(?:distill|hyper|lightning|turbo).*\b([1-9]|1[0-6]) ?steps?\b"
FLOAT16_SANA = r"sana (600|1600)m (512|1024)px(?!.*bf16)"


@dataclass(frozen=True)
class Clues:
    """What a folder or a repository says of the checkpoint in it."""

    names: list[str]  # its own first, then those of what it was saved or tuned from
    index: Mapping[str, Any]
    network: Mapping[str, Any]  # the denoiser's configuration
    scheduler: Mapping[str, Any]

    def search_names(self, pattern: str) -> re.Match[str] | None:
        """Return the pattern's match in the first name that has one."""
        return next(filter(None, (re.search(pattern, name) for name in self.names)), None)


@dataclass(frozen=True)
class Distilled:
    """A checkpoint that its authors advise to run in few steps, with no negative branch."""

    class_name: str
    steps: int
    name: str | None = None  # a pattern
    has_configuration: Callable[[Clues], bool] = lambda clues: False
    arguments: Mapping[str, Any] = field(default_factory=dict)  # that it needs in every call


def _says_distilled(clues: Clues) -> bool:
    return bool(clues.index.get("is_distilled"))


def _embeds_guidance(clues: Clues) -> bool:
    return bool(clues.network.get("guidance_embeds"))


def _is_schnell(clues: Clues) -> bool:
    """[dev] embeds its guidance, and shifts its schedule by the picture's size."""
    return not _embeds_guidance(clues) and not clues.scheduler.get("use_dynamic_shifting")


def _is_z_image_turbo(clues: Clues) -> bool:
    """The base model has a network of the same width, and a shift of 6."""
    return clues.network.get("dim") == 3840 and clues.scheduler.get("shift") == 3


# The steps are from diffusers' documentation of each pipeline, or from the authors' own.
DISTILLED = (
    Distilled("FluxPipeline", 4, "schnell", _is_schnell, SCHNELL_ARGUMENTS),
    Distilled("Flux2KleinPipeline", 4, has_configuration=_says_distilled),
    Distilled("ZImagePipeline", 8, "turbo", _is_z_image_turbo),
    Distilled("Krea2Pipeline", 8, has_configuration=_says_distilled),
    Distilled("HunyuanImagePipeline", 8, has_configuration=_embeds_guidance),
    Distilled("StableDiffusion3Pipeline", 4, r"turbo\b"),
    Distilled("ErnieImagePipeline", 8, "turbo"),
    Distilled("BriaFiboEditPipeline", 4, "turbo"),
    Distilled("QwenImagePipeline", 8, "lightning"),
    Distilled("HiDreamImagePipeline", 16, r"\bfast\b"),
    Distilled("HiDreamImagePipeline", 28, r"\bdev\b"),
)


def gather_clues(listing: Listing, denoiser: str) -> Clues:
    """Read a pipeline's configurations, and collect the names that it goes by."""
    index = listing.read_json(INDEX)
    network = listing.read_json(f"{denoiser}/config.json")
    scheduler = listing.read_json("scheduler/scheduler_config.json")
    saved_from = [str(config.get("_name_or_path", "")) for config in (index, network)]
    sources = [listing.name, *listing.place.other_names(), *saved_from]
    names = [re.sub(r"[\W_]+", " ", _model_name(source, denoiser).lower()) for source in sources]
    return Clues(names, index, network, scheduler)


def with_own_defaults(call: PipelineCall, clues: Clues) -> PipelineCall:
    """Return a class's call, with the steps and the guidance that this checkpoint is made for."""
    if clues.search_names(UNDISTILLED):
        return call
    known = next((each for each in DISTILLED if _is_checkpoint(each, call, clues)), None)
    steps_in_name = clues.search_names(STEPS_IN_NAME)
    if steps_in_name:
        call = replace(call, steps=int(steps_in_name[1]))
    elif known:
        call = replace(call, steps=known.steps)
    else:
        return call
    return replace(
        call,
        cfg=call.unguided_cfg if call.has_branches else call.cfg,
        fixed_arguments={**call.fixed_arguments, **(known.arguments if known else {})},
    )


def needs_float16(call: PipelineCall, listing: Listing, clues: Clues) -> bool:
    """Whether it is a Sana that was trained in float16, and draws blotches in any other precision.

    Its attention outgrows float16's range, and the model has learned to rely on being clipped.
    """
    if not call.denoiser_class.startswith("Sana"):
        return False
    files = [name for name in listing.place.names_in("transformer") if ".safetensors" in name]
    if any(".bf16" in name for name in files):
        return False
    if any(".fp16" in name for name in files):
        return True
    weights = [listing.find(f"transformer/{name}") for name in files if ".index." not in name]
    if weights and isinstance(weights[0], Path) and _is_stored_in_float16(weights[0]):
        return True
    return bool(clues.search_names(FLOAT16_SANA))  # its weights are published in float32 too


def _is_stored_in_float16(path: Path) -> bool:
    try:
        return "F16" in tensor_types(path)
    except CheckpointError:  # loading it will say what is wrong
        return False


def _is_checkpoint(known: Distilled, call: PipelineCall, clues: Clues) -> bool:
    if known.class_name != call.class_name:
        return False
    return known.has_configuration(clues) or bool(known.name and clues.search_names(known.name))


def _model_name(source: str, denoiser: str) -> str:
    """Return the part of a path or a Hub id that names the model: not its owner or its parents."""
    path = PureWindowsPath(source)  # which takes either kind of slash
    if path.name == denoiser:
        path = path.parent
    if path.parent.name == "snapshots":  # the Hub's cache: models--OWNER--NAME/snapshots/COMMIT
        return path.parent.parent.name.split("--", 2)[-1]
    return path.name
