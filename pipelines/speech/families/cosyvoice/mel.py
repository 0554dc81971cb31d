"""Turning speech tokens into a mel spectrogram by flow matching, and the noise that this takes."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor

from pipelines.speech.families.cosyvoice.hift import HARMONICS, HOP
from pipelines.speech.families.cosyvoice.mel_flow import FRAMES_PER_TOKEN, MEL_BANDS, MelFlow
from pipelines.speech.families.cosyvoice.speech_lm import SOUND_TOKENS
from pipelines.speech.settings import MEL_CFG, MEL_STEPS

NOISE_FRAMES = 15_000
CHUNK_TOKENS = 25  # the flow was trained to stream in chunks of this size
LOOKAHEAD_TOKENS = 3  # that each token's frames depend on
SILENT_TOKENS = {1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323}
MAX_SILENT_RUN = 5  # tokens


def sound_tokens(tokens: Sequence[int], variant: str) -> list[int]:
    """Return the tokens for the mel flow: no special ids, and for CosyVoice3 no long silences."""
    if variant == "cosyvoice3":
        tokens = _shorten_silences(tokens)
    return [token for token in tokens if token < SOUND_TOKENS]


def _shorten_silences(tokens: Sequence[int]) -> list[int]:
    kept = []
    for is_silent, group in groupby(tokens, key=lambda token: token in SILENT_TOKENS):
        run = list(group)
        kept += run[:MAX_SILENT_RUN] if is_silent else run
    return kept


def flow_noise(variant: str, seed: int) -> Tensor:
    """Draw noise [NOISE_FRAMES, MEL_BANDS] as upstream does. CosyVoice3's ignores the seed."""
    if variant == "cosyvoice3":
        return torch.randn(MEL_BANDS, NOISE_FRAMES, generator=torch.Generator().manual_seed(0)).T
    return torch.randn(NOISE_FRAMES, MEL_BANDS, generator=torch.Generator().manual_seed(seed))


def vocoder_noise(frames: int, generator: torch.Generator) -> Tensor:
    """Draw the uniform noise [samples, HARMONICS] that the vocoder needs for a mel."""
    return torch.rand(frames * HOP, HARMONICS, generator=generator)


def chunk_mask(frames: int, device: torch.device) -> Tensor:
    """Return a mask [1, 1, frames, frames] in which a frame sees its own chunk and all before."""
    chunks = torch.arange(frames, device=device) // (CHUNK_TOKENS * FRAMES_PER_TOKEN)
    return (chunks[None, :] <= chunks[:, None])[None, None]


def branch_velocities(
    flow: MelFlow, mel: Tensor, condition: Tensor, t: float, mask: Tensor | None = None
) -> Tensor:
    """Return the conditional and the unconditional velocity, [2, frames, MEL_BANDS]."""
    conditions = torch.stack([condition, torch.zeros_like(condition)])
    return flow(mel.expand(2, -1, -1), conditions, t, mask)


def guided_velocity(
    flow: MelFlow, mel: Tensor, condition: Tensor, t: float, cfg: float, mask: Tensor | None
) -> Tensor:
    """Return the velocity [frames, MEL_BANDS]. With a `cfg` of 0, only one branch is run."""
    if cfg == 0:
        return flow(mel[None], condition[None], t, mask)[0]
    conditional, unconditional = branch_velocities(flow, mel, condition, t, mask)
    return conditional + cfg * (conditional - unconditional)


def mel_steps(
    flow: MelFlow,
    condition: Tensor,
    noise: Tensor,
    steps: int = MEL_STEPS,
    cfg: float = MEL_CFG,
    mask: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yield the mel [frames, MEL_BANDS] after each Euler step of a cosine schedule."""
    times = [1 - math.cos(math.pi / 2 * step / steps) for step in range(steps + 1)]
    mel = noise[: len(condition)].to(condition.device)
    for time, next_time in pairwise(times):
        velocity = guided_velocity(flow, mel, condition, time, cfg, mask)
        mel = mel + (next_time - time) * velocity
        yield mel
