"""A decoder over [condition][image tokens, row by row], which each family gives its positions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.backend.cache import KVCache
from pipelines.models.rotary import Rotation
from pipelines.models.transformer import Autoregressive


@dataclass(frozen=True)
class Prefix:
    """The embedded class or caption that stands before the image tokens."""

    vectors: Tensor  # [B, T, width]
    visible: Tensor | None = None  # [B, T], false on padding; None if there is no padding

    @property
    def length(self) -> int:
        """The number of positions, padding included."""
        return self.vectors.shape[1]

    def padded_to(self, length: int) -> tuple[Tensor, Tensor]:
        """Return the vectors and their mask, both padded on the left to this length."""
        visible = self.visible
        if visible is None:
            visible = self.vectors.new_ones(self.vectors.shape[:2], dtype=torch.bool)
        padding = length - self.length
        return F.pad(self.vectors, (0, 0, padding, 0)), F.pad(visible, (padding, 0))


def concatenate_prefixes(prefixes: Sequence[Prefix]) -> Prefix:
    """Join several batches into one. Shorter prefixes are padded on the left."""
    length = max(prefix.length for prefix in prefixes)
    if all(prefix.visible is None and prefix.length == length for prefix in prefixes):
        return Prefix(torch.cat([prefix.vectors for prefix in prefixes]))
    vectors, masks = zip(*(prefix.padded_to(length) for prefix in prefixes), strict=True)
    return Prefix(torch.cat(vectors), torch.cat(masks))


class TokenNetwork(Autoregressive, ABC):
    """The transformer that predicts a square grid of image tokens, as the decode loop sees it."""

    grid: int  # cells along a side
    vocab_size: int
    tok_embeddings: nn.Module  # from tokens [B, N] to [B, N, width]
    output: nn.Module  # from hidden states [B, N, width] to logits [B, N, vocab]

    @abstractmethod
    def rotation(self, prefix: Prefix) -> Rotation:
        """Return the rotary positions of the prefix and a whole grid."""

    def forward(self, prefix: Prefix, tokens: Tensor) -> Tensor:
        """Teacher-force tokens [B, N], and return logits [B, N + 1, vocab]. Row j is token j's."""
        x = torch.cat([prefix.vectors, self.tok_embeddings(tokens)], dim=1)
        rotation = self.rotation(prefix)[: x.shape[1]]
        hidden = self.llm.forward_causal(x, rotation, None, prefix.visible)
        return self.output(hidden[:, prefix.length - 1 :])

    def forward_cached(
        self, x: Tensor, prefix: Prefix, rotation: Rotation, cache: KVCache, logits_to_keep: int
    ) -> Tensor:
        """Append x [B, T, width] to the cached sequence, and return its last positions' logits."""
        new_positions = slice(cache.length, cache.length + x.shape[1])
        hidden = self.llm.forward_causal(x, rotation[new_positions], cache, prefix.visible)
        return self.output(hidden[:, -logits_to_keep:])
