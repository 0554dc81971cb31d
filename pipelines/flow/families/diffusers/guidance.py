"""How each pipeline guides, as far as showing its branches needs it. Any other still runs."""

from typing import NamedTuple

from pipelines.core.entry import PipelineCall
from pipelines.core.traces import BranchName
from pipelines.flow.settings import FlowSettings

PROMPT_FIRST: tuple[BranchName, ...] = ("prompt", "negative")
NEGATIVE_FIRST: tuple[BranchName, ...] = ("negative", "prompt")


class Guidance(NamedTuple):
    """What a pipeline's denoiser returns in a guided step."""

    order: tuple[BranchName, ...] = ()  # over its calls and each call's rows; empty if unknown
    points_at_picture: bool = False  # most networks' velocity points at the noise


KNOWN_PIPELINES = {
    "FluxPipeline": Guidance(PROMPT_FIRST),
    "FluxKontextPipeline": Guidance(PROMPT_FIRST),
    "Flux2KleinPipeline": Guidance(PROMPT_FIRST),
    "LongCatImagePipeline": Guidance(PROMPT_FIRST),
    "QwenImagePipeline": Guidance(PROMPT_FIRST),
    "SanaPipeline": Guidance(NEGATIVE_FIRST),
    "StableDiffusion3Pipeline": Guidance(NEGATIVE_FIRST),
    "ZImagePipeline": Guidance(PROMPT_FIRST, points_at_picture=True),
}


def describe_call(settings: FlowSettings) -> PipelineCall:
    """Return how the recipe's pipeline is called."""
    call = settings.entry.pipeline
    assert call is not None, "every entry of this family has one"
    return call


def guidance_of(call: PipelineCall) -> Guidance:
    """Return what is known of a pipeline's guidance."""
    return KNOWN_PIPELINES.get(call.class_name, Guidance())


def runs_negative_branch(settings: FlowSettings) -> bool:
    """Whether the pipeline runs a negative branch at the recipe's CFG."""
    call = describe_call(settings)
    return call.has_branches and settings.cfg > call.unguided_cfg
