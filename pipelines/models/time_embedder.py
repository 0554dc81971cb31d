"""Embedding a flow's time as a token."""

import torch
from torch import Tensor, nn

from pipelines.models.rotary import frequencies

TIME_FEATURES = 256


class TimeEmbedder(nn.Sequential):
    """Sinusoidal features of the time, and an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Linear(TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, t: Tensor) -> Tensor:
        """Embed float32 times [B] as one token each, [B, 1, width]."""
        angles = t[:, None, None] * frequencies(TIME_FEATURES // 2, 10_000, t.device)
        features = torch.cat([angles.cos(), angles.sin()], dim=-1)
        return super().forward(features.to(next(self.parameters()).dtype))
