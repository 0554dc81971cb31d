"""The guidance rules: each mixes what a model predicts with its prompt and without it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipelines.methods.declaration import guidance
from pipelines.methods.method import Step

if TYPE_CHECKING:
    from torch import Tensor


@guidance
def cfg(conditional: Tensor, unconditional: Tensor, scale: float, step: Step) -> Tensor:
    """Classifier-free guidance (Ho and Salimans, 2022)."""
    return unconditional + scale * (conditional - unconditional)


@guidance
def ramp(conditional: Tensor, unconditional: Tensor, scale: float, step: Step) -> Tensor:
    """Raise the scale evenly, from 1 at the first step, as Muse does (Chang et al., 2023)."""
    return unconditional + (1 + (scale - 1) * step.progress) * (conditional - unconditional)
