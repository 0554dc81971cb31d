"""OmniGen: one transformer over [condition][time][noisy patches] that predicts a velocity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.models.rotary import Rotation, frequencies
from pipelines.models.time_embedder import TimeEmbedder
from pipelines.models.transformer import Transformer, TransformerConfig

PATCH = 2  # latents along the side of one token


@dataclass(frozen=True)
class LongRope:
    """Phi-3's rotary positions, whose frequencies are divided by one of two tables of factors."""

    base: float
    short_factor: Sequence[float]
    long_factor: Sequence[float]
    threshold: int  # sequences longer than this use long_factor
    max_positions: int

    def rotation(self, positions: Tensor) -> Rotation:
        """Return the rotation for positions [B, T]. Each row picks a table by its own length."""
        short, long = torch.tensor([self.short_factor, self.long_factor]).to(positions.device)
        is_long = positions[:, -1:, None] >= self.threshold
        factors = torch.where(is_long, long, short)
        angles = positions[..., None] * frequencies(len(short), self.base, short.device) / factors
        stretch = math.log(self.max_positions / self.threshold) / math.log(self.threshold)
        return Rotation.from_angles(angles, amplitude=math.sqrt(1 + stretch))


class OmniGen(nn.Module):
    """The embeddings, the transformer and the head.

    It has no `forward`, because the caller puts the sequence together and caches its start.
    `max_grid` is the most tokens along a picture's side.
    """

    def __init__(
        self,
        config: TransformerConfig,
        rope: LongRope,
        vocab_size: int,
        channels: int,
        max_grid: int,
    ) -> None:
        super().__init__()
        self.rope = rope
        self.channels = channels
        self.max_grid = max_grid
        self.llm = Transformer(config)
        self.embed_tokens = nn.Embedding(vocab_size, config.width)
        self.x_embedder = nn.Conv2d(channels, config.width, PATCH, PATCH)
        self.input_x_embedder = nn.Conv2d(channels, config.width, PATCH, PATCH)
        self.pos_embed = nn.Parameter(torch.zeros(1, max_grid**2, config.width))
        self.time_token = TimeEmbedder(config.width)
        self.t_embedder = TimeEmbedder(config.width)
        self.modulation = nn.Linear(config.width, 2 * config.width)
        self.output = nn.Linear(config.width, PATCH**2 * channels)

    def embed_input_image(self, latents: Tensor) -> Tensor:
        """Embed an input image's latents [B, C, H, W] as tokens [B, patches, width]."""
        return self._embed_patches(self.input_x_embedder, latents)

    def embed_step(self, latents: Tensor, t: Tensor) -> Tensor:
        """Embed times [B] and noisy latents [B, C, H, W] as tokens [B, 1 + patches, width]."""
        return torch.cat([self.time_token(t), self._embed_patches(self.x_embedder, latents)], dim=1)

    def head(self, hidden: Tensor, t: Tensor, size: Sequence[int]) -> Tensor:
        """Turn the patches at the end of hidden [B, T, width] into a velocity [B, C, *size]."""
        rows = size[0] // PATCH
        columns = size[1] // PATCH
        hidden = F.layer_norm(hidden[:, -rows * columns :], hidden.shape[-1:], eps=1e-6)
        shift, scale = self.modulation(F.silu(self.t_embedder(t))).chunk(2, dim=-1)
        patches = self.output(hidden * (1 + scale) + shift)
        patches = patches.view(-1, rows, columns, PATCH, PATCH, self.channels)
        return patches.permute(0, 5, 1, 3, 2, 4).reshape(-1, self.channels, *size)

    def _embed_patches(self, embedder: nn.Conv2d, latents: Tensor) -> Tensor:
        """Cut latents into patches, and add positions from the centre of the table."""
        grid = embedder(latents.to(embedder.weight.dtype)).permute(0, 2, 3, 1)
        _, rows, columns, _ = grid.shape
        top = (self.max_grid - rows) // 2
        left = (self.max_grid - columns) // 2
        table = self.pos_embed.view(self.max_grid, self.max_grid, -1)
        return (grid + table[top : top + rows, left : left + columns]).flatten(1, 2)
