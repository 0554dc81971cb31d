"""How each known pipeline guides. Any other still runs, but only with its own guidance."""

from typing import Literal, NamedTuple

from pipelines.core.traces import BranchName
from pipelines.flow.families.diffusers.description import PipelineCall, call_of
from pipelines.flow.settings import FlowSettings

PROMPT_FIRST: tuple[BranchName, ...] = ("prompt", "negative")
NEGATIVE_FIRST: tuple[BranchName, ...] = ("negative", "prompt")


class Guidance(NamedTuple):
    """How a pipeline runs its denoiser in a guided step, and what it does with the outputs."""

    order: tuple[BranchName, ...] = ()  # of its calls, or of its one call's rows; empty if unknown
    is_batched: bool = False  # whether one call has both branches
    points_at_picture: bool = False  # most networks' velocity points at the noise
    # Whether it then matches the length along the last axis to the prompt's, or limits it to that.
    renorm: Literal["match", "limit"] | None = None


KNOWN_PIPELINES = {
    "AuraFlowPipeline": Guidance(NEGATIVE_FIRST, is_batched=True),
    "ChromaPipeline": Guidance(PROMPT_FIRST),
    "CogView4Pipeline": Guidance(PROMPT_FIRST),
    "ErnieImagePipeline": Guidance(NEGATIVE_FIRST, is_batched=True),
    "FluxPipeline": Guidance(PROMPT_FIRST),
    "FluxKontextPipeline": Guidance(PROMPT_FIRST),
    "Flux2KleinPipeline": Guidance(PROMPT_FIRST),
    "Krea2Pipeline": Guidance(PROMPT_FIRST),
    "LongCatImagePipeline": Guidance(PROMPT_FIRST, renorm="limit"),
    "Lumina2Pipeline": Guidance(PROMPT_FIRST, points_at_picture=True, renorm="match"),
    "QwenImagePipeline": Guidance(PROMPT_FIRST, renorm="match"),
    "SanaPipeline": Guidance(NEGATIVE_FIRST, is_batched=True),
    "StableDiffusion3Pipeline": Guidance(NEGATIVE_FIRST, is_batched=True),
    "ZImagePipeline": Guidance(PROMPT_FIRST, is_batched=True, points_at_picture=True),
}


def guidance_of(call: PipelineCall) -> Guidance:
    """Return what is known of a pipeline's guidance."""
    return KNOWN_PIPELINES.get(call.class_name, Guidance())


def has_known_branches(call: PipelineCall) -> bool:
    """Whether a pipeline has two branches that can be told apart, as a guidance rule needs."""
    return call.has_branches and call.class_name in KNOWN_PIPELINES


def pipeline_cfg(settings: FlowSettings) -> float:
    """Return the scale to call the pipeline with."""
    if settings.has_plain_cfg:
        return settings.cfg
    # Any scale at which it runs both branches will do, since the rule mixes them.
    return call_of(settings.entry).unguided_cfg + 1


def runs_negative_branch(settings: FlowSettings) -> bool:
    """Whether the pipeline asks for a negative branch."""
    call = call_of(settings.entry)
    return call.has_branches and pipeline_cfg(settings) > call.unguided_cfg
