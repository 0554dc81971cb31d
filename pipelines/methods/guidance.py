"""The built-in guidance rules. Each mixes the branch with the prompt and the branch without it.

`conditional` and `unconditional` have pictures along their first axis. For flow models they are
velocities [B, C, H, W], which point at the picture. For image tokens they are logits [B, vocab].
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipelines.methods.declaration import guidance
from pipelines.methods.knob_spec import knob
from pipelines.methods.method import Step

if TYPE_CHECKING:  # listing the methods must not import torch
    from torch import Tensor

EPSILON = 1e-8  # the least that is divided by
MIN_NOISE = 1e-6  # with less noise than this, the latents are the picture


@guidance
def cfg(conditional: Tensor, unconditional: Tensor, scale: float, step: Step) -> Tensor:
    """Multiply the difference that the prompt makes.

    Ho and Salimans (2022), Classifier-Free Diffusion Guidance, arXiv:2207.12598.
    """
    return unconditional + scale * (conditional - unconditional)


@guidance(kinds=("flow",))
def apg(
    conditional: Tensor,
    unconditional: Tensor,
    scale: float,
    step: Step,
    *,
    apg_eta: float = knob(
        0.0,
        low=0,
        high=1,
        step=0.05,
        label="APG eta",
        help="How much to keep of the push that only adds contrast. 1 keeps all, as CFG does.",
    ),
    apg_momentum: float = knob(
        -0.5,
        low=-1,  # beyond -1 and 1, the running sum would grow exponentially
        high=1,
        step=0.05,
        label="APG momentum",
        help="How much of the earlier pushes to add to each. Below 0, they are taken off it.",
    ),
    apg_norm_threshold: float = knob(
        15.0,
        low=0,
        high=100,
        step=0.5,
        label="APG norm threshold",
        help="A longer push is shortened to this length. 0 is no limit.",
    ),
) -> Tensor:
    """Push the predicted picture toward the prompt, without adding to its contrast.

    Adaptive projected guidance: Sadat et al. (2024), Eliminating Oversaturation and Artifacts of
    High Guidance Scales in Diffusion Models, arXiv:2410.02416.
    """
    assert step.time is not None, "it serves only flow models"
    noise_level = 1 - step.time
    if noise_level < MIN_NOISE:  # both branches predict the latents themselves
        return conditional

    # The paper projects on the denoised prediction, and not on the network's own output.
    prediction = step.x + noise_level * conditional
    push = noise_level * (conditional - unconditional)
    push = push + apg_momentum * step.state.get("push", 0)
    step.state["push"] = push

    if apg_norm_threshold:
        length = _dot(push, push).sqrt()
        push = push * (apg_norm_threshold / length).clamp(max=1)
    parallel = _project(push, onto=prediction)
    orthogonal = push - parallel
    return conditional + (scale - 1) * (orthogonal + apg_eta * parallel) / noise_level


@guidance(kinds=("flow",))
def zero_star(
    conditional: Tensor,
    unconditional: Tensor,
    scale: float,
    step: Step,
    *,
    zero_steps: int = knob(
        1,
        low=0,
        high=10,
        step=1,
        label="Zeroed steps",
        help="The latents stand still for this many first steps, unless there is an input image.",
    ),
) -> Tensor:
    """Scale the branch without the prompt to fit the other, and stand still at the start.

    Fan et al. (2025), CFG-Zero*: Improved Classifier-Free Guidance for Flow Matching Models,
    arXiv:2503.18886.
    """
    # An edit may start late in the schedule, where a lost step would leave its noise behind.
    is_last = step.index == step.count - 1
    if step.index < zero_steps and not step.is_edit and not is_last:
        return conditional.new_zeros(conditional.shape)
    fitted = _project(conditional, onto=unconditional)
    return cfg(conditional, fitted, scale, step)


@guidance(kinds=("flow",))
def rescale(
    conditional: Tensor,
    unconditional: Tensor,
    scale: float,
    step: Step,
    *,
    guidance_rescale: float = knob(
        0.7,
        low=0,
        high=1,
        step=0.05,
        label="Guidance rescale",
        help="How far to bring the guided velocity's spread back to the prompt's. 0 is plain CFG.",
    ),
) -> Tensor:
    """Bring the standard deviation of CFG's result back toward that of the prompt's branch.

    Lin et al. (2023), Common Diffusion Noise Schedules and Sample Steps are Flawed,
    arXiv:2305.08891.
    """
    guided = cfg(conditional, unconditional, scale, step)
    guided_std = _std(guided)
    ratio = (_std(conditional) / guided_std).where(guided_std > EPSILON, 1)
    return guided.lerp(ratio * guided, guidance_rescale)


@guidance
def ramp(conditional: Tensor, unconditional: Tensor, scale: float, step: Step) -> Tensor:
    """Raise the guidance evenly, from none at the first step toward the full scale.

    Chang et al. (2023), Muse: Text-To-Image Generation via Masked Generative Transformers,
    arXiv:2301.00704.
    """
    return cfg(conditional, unconditional, 1 + (scale - 1) * step.progress, step)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Return each picture's dot product [B, 1, 1, 1], of two tensors [B, C, H, W]."""
    return (first * second).sum((1, 2, 3), keepdim=True)


def _project(vector: Tensor, onto: Tensor) -> Tensor:
    """Return the part of each picture's vector that lies along another. All are [B, C, H, W]."""
    return _dot(vector, onto) / _dot(onto, onto).clamp(min=EPSILON) * onto


def _std(velocity: Tensor) -> Tensor:
    """Return each picture's standard deviation [B, 1, 1, 1], of a velocity [B, C, H, W]."""
    return velocity.std((1, 2, 3), keepdim=True)
