"""BAGEL's family."""

from contextlib import AbstractContextManager
from typing import Any

from PIL import Image

from pipelines.core.entry import ModelEntry, ModelFiles
from pipelines.core.traces import BranchName
from pipelines.flow.families.bagel import branches
from pipelines.flow.families.bagel.inputs import fit_for_vae, size_for_vae
from pipelines.flow.family import UNGUIDED_STEP, Drawing, Family, PictureRequest, Size
from pipelines.flow.settings import FlowSettings

# The published model's sizes, for estimating a run's cost.
EXPERT_PARAMETERS = 6.5e9
WIDTH = 3584
LAYERS = 28
PIXELS_PER_TOKEN = 16 * 16
SEGMENTS_PER_INPUT = 2  # its latents and SigLIP's view, each about as long as the output


class BagelFamily(Family):
    """One expert reads the input images and the prompt, and the other denoises."""

    size_giving_input = -1

    def load(self, entry: ModelEntry, backend: Any) -> Any:
        from pipelines.flow.families.bagel.checkpoint import load_bagel

        return load_bagel(entry, backend)

    def fit_input(self, settings: FlowSettings, image: Image.Image) -> Image.Image:
        return fit_for_vae(image, settings.max_input_size, settings.entry.patch_size)

    def fitted_size(self, settings: FlowSettings, size: Size) -> Size:
        return size_for_vae(size, settings.max_input_size, settings.entry.patch_size)

    def branches(self, settings: FlowSettings) -> list[BranchName]:
        return ["text", "images", "prompt"] if settings.image else ["negative", "prompt"]

    def passes_per_step(self, settings: FlowSettings) -> int:
        return len(branches.guided_branches(settings))

    def describe_guidance(self, settings: FlowSettings, time: float) -> str:
        if not branches.is_guided(settings, time):
            return UNGUIDED_STEP
        text = super().describe_guidance(settings, time)
        return text if settings.cfg_renorm == "off" else f"{text}, then renormed"

    def flops_per_step(self, settings: FlowSettings, output_pixels: int) -> float:
        outputs = output_pixels / PIXELS_PER_TOKEN
        keys = outputs * (1 + SEGMENTS_PER_INPUT * len(settings.image))
        queries = outputs if settings.kv_cache else keys
        flops_per_query = 2 * EXPERT_PARAMETERS + 4 * keys * WIDTH * LAYERS
        return self.passes_per_step(settings) * queries * flops_per_query

    def draw(self, model: Any, request: PictureRequest) -> Drawing:
        from pipelines.flow.families.bagel.velocity import draw

        return draw(model, request)

    def autoencoder(self, model: Any) -> Any:
        return model.codec.network

    def apply_lora(
        self, model: Any, files: ModelFiles, scale: float, run: Any
    ) -> AbstractContextManager[None]:
        from pipelines.checkpoints.lora import apply_lora
        from pipelines.flow.families.bagel.checkpoint import KEY_MAP

        return apply_lora(model.network, [KEY_MAP], files, scale, run.backend)
