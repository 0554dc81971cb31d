"""BAGEL: a transformer with two experts, over [images][prompt][noisy patches], and a velocity head.

Each layer has two sets of weights. Text, markers and SigLIP's tokens use the understanding expert,
and the patches of latents use the generation expert. Only the attention itself is joint.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.backend.attention import Mask, attend
from pipelines.backend.cache import Cache, LayerCache
from pipelines.backend.kernels import RMSNorm
from pipelines.models.rotary import Rotation, frequencies
from pipelines.models.time_embedder import TimeEmbedder
from pipelines.models.transformer import Block, Transformer, TransformerConfig

PATCH = 2  # latents along the side of one token


class Routing(NamedTuple):
    """The positions in a sequence that each expert takes."""

    understanding: Tensor
    generation: Tensor

    @classmethod
    def from_flags(cls, uses_generation: Sequence[bool], device: torch.device) -> "Routing":
        """Make one from a flag for each position."""
        flags = torch.tensor(uses_generation)
        positions = torch.arange(len(flags))
        return cls(positions[~flags].to(device), positions[flags].to(device))


class Expert(Block):
    """One expert's weights in one layer: the shared block's, and norms for queries and keys."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.head_counts = [config.heads, config.kv_heads, config.kv_heads]
        self.q_norm = RMSNorm(config.head_size, config.eps)
        self.k_norm = RMSNorm(config.head_size, config.eps)

    def before_attention(self, x: Tensor) -> Tensor:
        """Return the queries, keys and values of x [1, T, width], as [1, T, all heads, d]."""
        qkv = self.self_attn.qkv_proj(self.input_layernorm(x))
        q, k, v = qkv.unflatten(-1, (sum(self.head_counts), -1)).split(self.head_counts, dim=2)
        return torch.cat([self.q_norm(q), self.k_norm(k), v], dim=2)

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        """Return the layer's output, given its input and what that attended to, [1, T, width]."""
        x = x + self.self_attn.o_proj(attended)
        return x + self.mlp(self.post_attention_layernorm(x))


class TwoExpertBlock(nn.Module):
    """One layer: each token goes through its own expert, and all attend to each other."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.understanding = Expert(config)
        self.generation = Expert(config)

    def forward(
        self, x: Tensor, rotation: Rotation, mask: Mask, cache: LayerCache | None, routing: Routing
    ) -> Tensor:
        routes = [
            (self.understanding, routing.understanding),
            (self.generation, routing.generation),
        ]
        routes = [(expert, positions) for expert, positions in routes if len(positions)]

        head_counts = self.understanding.head_counts
        qkv = x.new_empty(1, x.shape[1], sum(head_counts), self.config.head_size)
        for expert, positions in routes:
            qkv[:, positions] = expert.before_attention(x[:, positions])

        q, k, v = qkv.transpose(1, 2).split(head_counts, dim=1)
        q = rotation.apply(q)
        k = rotation.apply(k)
        if cache is not None:
            k, v = cache(k, v)
        attended = attend(q, k, v, mask).transpose(1, 2).flatten(2)

        output = torch.empty_like(x)
        for expert, positions in routes:
            output[:, positions] = expert.after_attention(x[:, positions], attended[:, positions])
        return output


class TwoExpertTransformer(Transformer):
    """The shared transformer, with two experts in each layer. It is offloaded in the same way."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.layers = nn.ModuleList(TwoExpertBlock(config) for _ in range(config.layers))
        self.generation_norm = RMSNorm(config.width, config.eps)

    def run_experts(
        self, x: Tensor, rotation: Rotation, mask: Mask, cache: Cache | None, routing: Routing
    ) -> Tensor:
        """Run the blocks over x [1, T, width], without the final norms."""
        layer_caches = cache.begin_pass(self.config.layers, x.shape[1]) if cache else None
        for block in self._blocks_on_device():
            x = block(x, rotation, mask, next(layer_caches) if layer_caches else None, routing)
        return x

    def norm_image_block(self, hidden: Tensor) -> Tensor:
        """Apply the final norms to an image block [1, marker + patches + marker, width]."""
        start, patches, end = hidden.split([1, hidden.shape[1] - 2, 1], dim=1)
        return torch.cat([self.norm(start), self.generation_norm(patches), self.norm(end)], dim=1)


class PositionTable(nn.Module):
    """A square table of embeddings. A picture takes its top left corner."""

    def __init__(self, side: int, width: int) -> None:
        super().__init__()
        self.side = side
        self.pos_embed = nn.Parameter(torch.zeros(side**2, width))

    def forward(self, rows: int, columns: int) -> Tensor:
        """Return the embeddings [rows * columns, width] of a grid, row by row."""
        return self.pos_embed.view(self.side, self.side, -1)[:rows, :columns].flatten(0, 1)


class VisionEncoder(nn.Module):
    """SigLIP for pictures of any shape, and the connector from its width to the transformer's."""

    def __init__(self, siglip: Any, side: int, width: int) -> None:
        """`siglip` is transformers' `SiglipVisionModel`. Its own embeddings take only squares."""
        super().__init__()
        config = siglip.config
        self.patch_size: int = config.patch_size
        self.patch_embedding = nn.Linear(3 * self.patch_size**2, config.hidden_size)
        self.input_positions = PositionTable(side, config.hidden_size)
        self.encoder = siglip.encoder
        self.post_layernorm = siglip.post_layernorm
        self.fc1 = nn.Linear(config.hidden_size, width)
        self.fc2 = nn.Linear(width, width)
        self.output_positions = PositionTable(side, width)

    def features(self, pixels: Tensor) -> Tensor:
        """Return SigLIP's features [1, patches, its width] of pixels [1, 3, H, W]."""
        patches = to_patches(pixels, self.patch_size).to(self.fc1.weight.dtype)
        x = self.patch_embedding(patches) + self.input_positions(*self._grid(pixels))
        return self.post_layernorm(self.encoder(inputs_embeds=x).last_hidden_state)

    def forward(self, pixels: Tensor) -> Tensor:
        """Embed pixels [1, 3, H, W] as the transformer's tokens, [1, patches, width]."""
        x = self.fc2(F.gelu(self.fc1(self.features(pixels)), approximate="tanh"))
        return x + self.output_positions(*self._grid(pixels))

    def _grid(self, pixels: Tensor) -> tuple[int, int]:
        return pixels.shape[2] // self.patch_size, pixels.shape[3] // self.patch_size


class Bagel(nn.Module):
    """The embeddings, the transformer and the head.

    It has no `forward`, because the caller puts the sequence together and caches its start.
    `max_grid` is the most tokens along a picture's side.
    """

    def __init__(
        self,
        config: TransformerConfig,
        rope_base: float,
        vocab_size: int,
        channels: int,
        max_grid: int,
        vision: VisionEncoder,
    ) -> None:
        super().__init__()
        self.rope_base = rope_base
        self.channels = channels
        self.max_grid = max_grid
        self.llm = TwoExpertTransformer(config)
        self.embed_tokens = nn.Embedding(vocab_size, config.width)
        self.vision = vision
        self.time_embedder = TimeEmbedder(config.width)
        self.latent_pos_embed = PositionTable(max_grid, config.width)
        self.vae2llm = nn.Linear(PATCH**2 * channels, config.width)
        self.llm2vae = nn.Linear(config.width, PATCH**2 * channels)

    def embed_latents(self, latents: Tensor, noise_level: float) -> Tensor:
        """Embed latents [1, C, H, W] as tokens [1, patches, width]. Pure noise has the level 1."""
        patches = to_patches(latents, PATCH).to(self.vae2llm.weight.dtype)
        time = self.time_embedder(latents.new_full((1,), noise_level))
        positions = self.latent_pos_embed(latents.shape[2] // PATCH, latents.shape[3] // PATCH)
        return self.vae2llm(patches) + time + positions

    def rotation(self, positions: Tensor) -> Rotation:
        """Return the rotation for positions [T]."""
        per_position = frequencies(self.llm.config.head_size // 2, self.rope_base, positions.device)
        return Rotation.from_angles(positions[None, :, None] * per_position)


def to_patches(grid: Tensor, size: int) -> Tensor:
    """Cut [B, C, H, W] into patches [B, patches, size * size * C], with the channel innermost."""
    patches = grid.unfold(2, size, size).unfold(3, size, size)  # [B, C, rows, columns, size, size]
    return patches.permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)


def from_patches(patches: Tensor, height: int, width: int) -> Tensor:
    """Put the patches of latents [B, patches, values] back together, as [B, C, height, width]."""
    grid = patches.view(len(patches), height // PATCH, width // PATCH, PATCH, PATCH, -1)
    return grid.permute(0, 5, 1, 3, 2, 4).reshape(len(patches), -1, height, width)
