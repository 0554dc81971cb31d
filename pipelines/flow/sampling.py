"""Drawing a picture on Triptych's own loop, for the families whose networks are its own too."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pipelines.backend.device import require_finite_output
from pipelines.core.errors import InputError
from pipelines.flow.denoise import Velocity, denoise
from pipelines.flow.editing import LatentEdit, latent_mask
from pipelines.flow.family import Drawing, PictureRequest, Size
from pipelines.flow.methods import BoundSolver
from pipelines.flow.schedule import Evaluation
from pipelines.runtime.pixels import to_images, to_tensor


def require_sizes_in_table(model: Any, request: PictureRequest) -> None:
    """Refuse a picture that is larger than the model's table of positions."""
    max_side = model.network.max_grid * model.patch_size
    for width, height in (request.size, *(image.size for image in request.input_images)):
        if max(width, height) > max_side:
            raise InputError(
                f"A picture would be {width} x {height}, and this model takes no side over "
                f"{max_side} pixels. Use a smaller size, or crop a very thin input image."
            )


def draw_noise(model: Any, size: Size, request: PictureRequest) -> Tensor:
    """Draw noise in the shape of a picture's latents: on the CPU, so it is the same anywhere."""
    width, height = size
    shape = (1, model.network.channels, height // model.codec.scale, width // model.codec.scale)
    return torch.randn(shape, generator=request.generator).to(request.run.backend.device)


def encode_input_images(model: Any, request: PictureRequest) -> list[Tensor]:
    """Sample the latents of each input image, in order."""
    latents = []
    for image in request.input_images:
        noise = draw_noise(model, image.size, request)
        latents.append(model.codec.encode(to_tensor(image).to(noise.device), noise))
    return latents


def denoise_and_decode(
    model: Any,
    request: PictureRequest,
    velocity: Velocity,
    noise: Tensor,
    input_latents: Sequence[Tensor],
    holds_unmasked: bool = True,
) -> Drawing:
    """Follow a velocity from the noise, or from the noised first input, and decode the picture.

    With `holds_unmasked`, the latents outside a mask are led back to the input's at each step.
    """
    settings = request.settings
    run = request.run
    times = settings.step_times
    start = noise
    edit = None
    is_repainted = None
    if settings.mask and holds_unmasked:
        is_repainted = latent_mask(settings.mask.image, noise)
    if settings.starts_from_image:
        edit = LatentEdit(input_latents[0], noise, is_repainted)
        start = edit.noised(times[0])

    velocity = _counted_and_held(velocity, request, edit)
    steps = denoise(BoundSolver(request), velocity, start, times, settings.evaluation_times)
    for step in run.time_iteration("denoise", steps):
        run.backend.require_finite(step.latents)
        yield step.predicted_latents

    if request.tracer:
        request.tracer.record_final_latents(step.latents)
    del velocity  # and with it the KV caches, before the decoder needs the memory
    with run.time_stage("decode"):
        pixels = model.codec.decode(step.latents, is_repainted)
        return to_images(require_finite_output(pixels))[0]


def _counted_and_held(
    velocity: Velocity, request: PictureRequest, edit: LatentEdit | None
) -> Velocity:
    """Return a velocity that records each evaluation, and keeps what an edit's mask spares."""

    def evaluate(latents: Tensor, evaluation: Evaluation) -> Tensor:
        request.evaluations.append(evaluation)
        direction = velocity(latents, evaluation)
        return edit.hold(direction, latents, evaluation.time) if edit else direction

    return evaluate
