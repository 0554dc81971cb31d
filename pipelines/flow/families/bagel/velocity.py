"""BAGEL's guided velocity, with each branch's context cached once, and TeaCache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pipelines.backend.cache import ConditionCache
from pipelines.core.traces import BranchName
from pipelines.flow import sampling
from pipelines.flow.families.bagel import branches, sequence
from pipelines.flow.families.bagel.checkpoint import BagelModel
from pipelines.flow.families.bagel.guidance import guide
from pipelines.flow.families.bagel.inputs import fit_for_vision
from pipelines.flow.families.bagel.network import PATCH, Bagel, from_patches
from pipelines.flow.families.bagel.sequence import Segment
from pipelines.flow.family import Drawing, PictureRequest
from pipelines.flow.image_tags import tags_as_words
from pipelines.runtime.pixels import to_tensor
from pipelines.teacache.gate import Gate, Step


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

    For TeaCache, the prompt's branch decides whether a step is skipped. Every branch keeps its own
    residual, so a skipped step is guided like any other.
    """

    def __init__(
        self, model: BagelModel, request: PictureRequest, input_latents: Sequence[Tensor]
    ) -> None:
        self.model = model
        self.request = request
        settings = request.settings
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
        self.has_run: set[BranchName] = set()  # a branch has no residual until it has

    def __call__(self, latents: Tensor, step: Step) -> Tensor:
        settings = self.request.settings
        output = sequence.latents_segment(self.model, latents, noise_level=1 - step.time)
        is_guided = branches.is_guided(settings, step.time)
        names: list[BranchName] = list(self.branches) if is_guided else ["prompt"]

        # Every gate sees the signal, which is the same in all branches.
        gates = {name: self.gates[name] for name in names if self.gates}
        skips = {name: gate.skips(step, lambda: output.embeddings) for name, gate in gates.items()}
        is_skipped = skips.get("prompt", False)
        velocities = {name: self._branch_velocity(name, output, step, is_skipped) for name in names}

        guided = velocities["prompt"]
        if is_guided:
            no_text = velocities[branches.without_text(settings)]
            guided = guide(guided, no_text, velocities.get("text", guided), settings)

        def to_grid(patches: Tensor) -> Tensor:
            # The network's velocity points at the noise, and ours at the picture.
            return -from_patches(patches, latents.shape[2], latents.shape[3])

        if self.request.tracer:
            by_branch = {name: to_grid(velocity) for name, velocity in velocities.items()}
            self.request.tracer.record(step, latents, by_branch, to_grid(guided))
        return to_grid(guided)

    def _branch_velocity(
        self, name: BranchName, output: Segment, step: Step, is_skipped: bool
    ) -> Tensor:
        """Return one branch's velocity as patches, [1, patches, values], in float32."""
        network = self.model.network
        if is_skipped and name in self.has_run:
            hidden = self.gates[name].predict(step, output.embeddings)
        else:
            hidden = network.llm.norm_image_block(self.branches[name](output))
            self.has_run.add(name)
            if self.gates:
                self.gates[name].computed(step, output.embeddings, hidden)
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
