"""OmniGen's velocity for each guidance branch, with the condition's KV cache and TeaCache."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from pipelines.backend.cache import ConditionCache
from pipelines.core.traces import BranchName
from pipelines.flow import sampling
from pipelines.flow.denoise import Velocity, apply_guidance
from pipelines.flow.families.omnigen.checkpoint import FlowModel
from pipelines.flow.families.omnigen.descriptions import as_conditioned
from pipelines.flow.families.omnigen.layout import lay_out
from pipelines.flow.families.omnigen.network import OmniGen
from pipelines.flow.families.omnigen.prompt import Branch, tokenize_branches
from pipelines.flow.family import Drawing, PictureRequest
from pipelines.flow.guidance import BRANCH_NAMES
from pipelines.flow.tracing import Tracer
from pipelines.teacache.gate import Gate, Step


class BranchBatch:
    """Computes the velocities of some guidance branches in one forward pass.

    The condition never attends to the time or the output. So with a cache it is prefilled once,
    here, and each step runs only the time token and the output's patches.
    """

    def __init__(
        self,
        network: OmniGen,
        branches: Sequence[Branch],
        image_embeddings: Sequence[Tensor],  # each [1, patches, width], from `embed_input_image`
        output_patches: int,
        cache: ConditionCache | None = None,
        gate: Gate | None = None,
    ) -> None:
        self.network = network
        self.cache = cache
        self.gate = gate

        device = network.pos_embed.device
        layout = lay_out(branches, output_patches)
        rotation = network.rope.rotation(layout.positions.to(device))
        condition = network.embed_tokens(layout.ids.to(device))
        images = [
            image_embeddings[span.image][0] for branch in branches for span in branch.image_spans
        ]
        if images:
            is_image = layout.is_image[..., None].to(device)
            condition = condition.masked_scatter(is_image, torch.cat(images).to(condition.dtype))

        cached = 0
        if cache:
            cached = condition.shape[1]
            network.llm(condition, rotation[:cached], layout.mask(0, cached, device), cache)

        # What is left for each step: with a cache, none of the condition.
        self.condition = condition[:, cached:].clone()
        self.rotation = rotation[cached:]
        self.mask = layout.mask(cached, layout.positions.shape[1], device)

    def __call__(self, latents: Tensor, t: Tensor, step: Step | None = None) -> Tensor:
        """Return the velocities [branches, C, H, W] of latents [B, C, H, W] at times t [B].

        B is the number of branches, or 1 if they all share the latents.
        """
        transformer = self.network.llm
        x = self.network.embed_step(latents, t)
        # The gate's signal holds no condition, so all branches skip the same steps, batched or not.
        if self.gate is None or step is None:
            hidden = self._run_blocks(x)
        elif self.gate.skips(step, lambda: transformer.first_block_input(x)):
            hidden = self.gate.predict(step, x)
        else:
            hidden = self._run_blocks(x)
            self.gate.computed(step, x, hidden)
        return self.network.head(transformer.norm(hidden), t, latents.shape[-2:])

    def _run_blocks(self, x: Tensor) -> Tensor:
        """Run the blocks over any uncached condition and x, and return the part that was x."""
        branch_count = len(self.condition)
        sequence = torch.cat([self.condition, x.expand(branch_count, -1, -1)], dim=1)
        hidden = self.network.llm.run_blocks(sequence, self.rotation, self.mask, self.cache)
        return hidden[:, -x.shape[1] :]


def guided_velocity(
    batches: Sequence[BranchBatch],
    weights: Mapping[BranchName, float],
    tracer: Tracer | None = None,
) -> Velocity:
    """Return the velocity that mixes all the batches' branches, with one weight for each branch."""

    def velocity(latents: Tensor, step: Step) -> Tensor:
        t = latents.new_full((1,), step.time)
        velocities = torch.cat([batch(latents, t, step) for batch in batches])
        guided = apply_guidance(velocities, list(weights.values()))
        if tracer:
            branches = dict(zip(weights, velocities.split(1), strict=True))
            tracer.record(step, latents, branches, guided)
        return guided

    return velocity


def build_velocity(
    model: FlowModel, request: PictureRequest, input_latents: Sequence[Tensor]
) -> Velocity:
    """Prefill one picture's conditions, and return its guided velocity."""
    settings = as_conditioned(request.settings)
    shown_latents = input_latents if settings.image else []
    embeddings = [model.network.embed_input_image(latents) for latents in shown_latents]
    image_lengths = [embedding.shape[1] for embedding in embeddings]
    branches = tokenize_branches(model, settings, image_lengths, request.run.notes)
    weights = settings.branch_weights
    branches = [
        branch for name, branch in zip(BRANCH_NAMES, branches, strict=False) if name in weights
    ]

    output_patches = math.prod(request.size) // model.patch_size**2
    groups = [[branch] for branch in branches] if settings.separate_cfg else [branches]
    transfer = request.run.backend.transfer() if settings.offload_kv_cache else None
    batches = []
    for group in groups:
        cache = ConditionCache(transfer) if settings.kv_cache else None
        gate = request.new_gate() if request.new_gate else None
        batches.append(BranchBatch(model.network, group, embeddings, output_patches, cache, gate))
    return guided_velocity(batches, weights, request.tracer)


def draw(model: FlowModel, request: PictureRequest) -> Drawing:
    """Draw the noise, encode the input images, prefill the branches, and denoise."""
    sampling.require_sizes_in_table(model, request)
    with request.run.time_stage("condition"):
        noise = sampling.draw_noise(model, request.size, request)
        input_latents = sampling.encode_input_images(model, request)
        velocity = build_velocity(model, request, input_latents)

    # An emoji model that is shown the image keeps it by itself. If the old background were held
    # beside the mask, it would push against that and overshoot the new colour.
    keeps_image = model.vocabulary is not None and bool(as_conditioned(request.settings).image)
    return sampling.denoise_and_decode(
        model, request, velocity, noise, input_latents, holds_unmasked=not keeps_image
    )
