"""BAGEL's guided velocity, with each branch's context cached once, and TeaCache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pipelines.backend.cache import ConditionCache
from pipelines.core.traces import BranchName
from pipelines.flow import sampling
from pipelines.flow.families.bagel import branches, sequence
from pipelines.flow.families.bagel.checkpoint import BagelModel
from pipelines.flow.families.bagel.guidance import finish_guidance
from pipelines.flow.families.bagel.inputs import fit_for_vision
from pipelines.flow.families.bagel.network import PATCH, Bagel, from_patches, to_patches
from pipelines.flow.families.bagel.sequence import Segment
from pipelines.flow.family import Drawing, PictureRequest
from pipelines.flow.image_tags import tags_as_words
from pipelines.flow.methods import BoundRule
from pipelines.flow.schedule import Evaluation
from pipelines.runtime.pixels import to_tensor
from pipelines.teacache.gate import Gate, Step, run_gated


class Branch:
    """One guidance branch: a context, which the output follows.

    The context never sees the output. So with a cache it is prefilled once, here, and each step
    runs only the output's segment.
    """

    def __init__(
        self, network: Bagel, context: Sequence[Segment], cache: ConditionCache | None
    ) -> None:
        self.network = network
        self.uncached = list(context)
        self.cache = None
        self.first_position = 0  # of what each step runs
        if cache and context:
            self.cache = cache
            self._run(context)
            self.first_position = sequence.lay_out(context).next_position
            self.uncached = []

    def __call__(self, output: Segment) -> Tensor:
        """Return the output's hidden states [1, tokens, width], before the final norms."""
        return self._run([*self.uncached, output])[:, -output.embeddings.shape[1] :]

    def _run(self, segments: Sequence[Segment]) -> Tensor:
        layout = sequence.lay_out(segments, self.first_position)
        x = torch.cat([segment.embeddings for segment in segments], dim=1)
        rotation = self.network.rotation(layout.positions)
        return self.network.llm.run_experts(x, rotation, layout.mask, self.cache, layout.routing)


class GuidedVelocity:
    """The `Velocity` of one picture.

    With TeaCache every branch keeps its own residual, so a skipped step is guided like any other.
    """

    def __init__(
        self, model: BagelModel, request: PictureRequest, input_latents: Sequence[Tensor]
    ) -> None:
        self.model = model
        self.request = request
        settings = request.settings
        is_renormed = settings.cfg_renorm != "off" and settings.cfg_renorm_min < 1
        self.rule = BoundRule(request, settings.cfg, is_renormed)
        images = embed_input_images(model, request, input_latents)
        text = sequence.text_segment(model, tags_as_words(settings.prompt))
        contexts: dict[BranchName, list[Segment]] = {
            "prompt": [*images, text],
            branches.without_text(settings): images,
            "text": [text],
        }

        transfer = request.run.backend.transfer() if settings.offload_kv_cache else None
        self.branches: dict[BranchName, Branch] = {}
        self.gates: dict[BranchName, Gate] = {}
        for name in branches.guided_branches(settings):
            cache = ConditionCache(transfer) if settings.kv_cache else None
            self.branches[name] = Branch(model.network, contexts[name], cache)
            if request.new_gate:
                self.gates[name] = request.new_gate()

    def __call__(self, latents: Tensor, evaluation: Evaluation) -> Tensor:
        settings = self.request.settings
        output = sequence.latents_segment(self.model, latents, noise_level=1 - evaluation.time)
        is_guided = branches.is_guided(settings, evaluation.time)
        names: list[BranchName] = list(self.branches) if is_guided else ["prompt"]
        patches = {name: self._run_branch(name, output, evaluation.gate_step) for name in names}

        def to_grid(velocity: Tensor) -> Tensor:
            # The network's velocity points at the noise, and ours at the picture.
            return -from_patches(velocity, latents.shape[2], latents.shape[3])

        velocities = {name: to_grid(velocity) for name, velocity in patches.items()}
        guided = velocities["prompt"]
        if is_guided:
            no_text = velocities[branches.without_text(settings)]
            toward_text = -to_patches(self.rule(guided, no_text, latents, evaluation), PATCH)
            no_image = patches.get("text", patches["prompt"])
            guided = to_grid(finish_guidance(toward_text, patches["prompt"], no_image, settings))

        if self.request.tracer:
            self.request.tracer.record(evaluation, latents, velocities, guided)
        return guided

    def _run_branch(self, name: BranchName, output: Segment, step: Step | None) -> Tensor:
        """Return one branch's velocity as patches, [1, patches, values], in float32."""
        network = self.model.network

        def run_blocks() -> Tensor:
            return network.llm.norm_image_block(self.branches[name](output))

        x = output.embeddings
        hidden = run_gated(self.gates.get(name), step, x, lambda: x, run_blocks)
        return network.llm2vae(hidden[:, 1:-1]).float()


def embed_input_images(
    model: BagelModel, request: PictureRequest, input_latents: Sequence[Tensor]
) -> list[Segment]:
    """Return two segments for each input image: its latents, and then what SigLIP sees in it."""
    vision = model.network.vision
    segments = []
    for image, latents in zip(request.input_images, input_latents, strict=True):
        for_vision = fit_for_vision(image, vision.input_positions.side, vision.patch_size)
        segments.append(sequence.latents_segment(model, latents, noise_level=0))
        segments.append(sequence.vision_segment(model, to_tensor(for_vision).to(latents.device)))
    return segments


def draw(model: BagelModel, request: PictureRequest) -> Drawing:
    """Encode the input images, prefill each branch, and denoise. Noise is in upstream's order."""
    sampling.require_sizes_in_table(model, request)
    with request.run.time_stage("condition"):
        input_latents = sampling.encode_input_images(model, request)
        noise = _draw_patch_noise(model, request)
        velocity = GuidedVelocity(model, request, input_latents)
    return sampling.denoise_and_decode(model, request, velocity, noise, input_latents)


def _draw_patch_noise(model: BagelModel, request: PictureRequest) -> Tensor:
    """Draw the starting latents [1, C, H, W] patch by patch."""
    width, height = (side // model.codec.scale for side in request.size)
    shape = (1, width * height // PATCH**2, PATCH**2 * model.network.channels)
    patches = torch.randn(shape, generator=request.generator)
    return from_patches(patches, height, width).to(request.run.backend.device)
