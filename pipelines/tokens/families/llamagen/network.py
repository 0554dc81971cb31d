"""LlamaGen: a decoder over [condition][image tokens, row by row], with 2D rotary positions."""

import torch
from torch import Tensor, nn

from pipelines.backend.kernels import Linear
from pipelines.models.rotary import Rotation, frequencies
from pipelines.models.token_network import Prefix, TokenNetwork
from pipelines.models.transformer import Transformer, TransformerConfig


class ClassEmbedder(nn.Module):
    """Embeds class labels. One more row than there are classes stands for "no class"."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.null_label = classes
        self.embedding_table = nn.Embedding(classes + 1, width)

    def forward(self, labels: Tensor) -> tuple[Prefix, Prefix]:
        """Return the conditional and the unconditional prefix for labels [B]."""
        conditional = self.embedding_table(labels[:, None])
        unconditional = self.embedding_table.weight[self.null_label].expand_as(conditional)
        return Prefix(conditional), Prefix(unconditional)


class CaptionEmbedder(nn.Module):
    """Projects a text encoder's features. Learned features stand for "no caption"."""

    def __init__(self, length: int, features: int, width: int) -> None:
        super().__init__()
        self.uncond_embedding = nn.Parameter(torch.zeros(length, features))
        self.cap_proj = nn.Sequential(
            nn.Linear(features, width, bias=False),
            nn.GELU(approximate="tanh"),
            nn.Linear(width, width, bias=False),
        )

    def forward(self, features: Tensor, mask: Tensor) -> tuple[Prefix, Prefix]:
        """Return the conditional and the unconditional prefix for left-padded features [B, T, F].

        mask [B, T] is false on the padding.
        """
        # A prefix has no rotary position, so padding that every caption has can simply go.
        longest = int(mask.sum(1).max())
        mask = mask[:, -longest:].bool()
        visible = None if mask.all() else mask
        conditional = self.cap_proj(features[:, -longest:].to(self.uncond_embedding.dtype))
        unconditional = self.cap_proj(self.uncond_embedding[-longest:]).expand(len(mask), -1, -1)
        return Prefix(conditional, visible), Prefix(unconditional, visible)


def left_pad(features: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Turn right-padded features [B, T, F] and their mask [B, T] into left-padded ones."""
    mask, order = mask.long().sort(dim=1, stable=True)
    features = features.take_along_dim(order[..., None], dim=1)
    return features * mask[..., None], mask


class LlamaGen(TokenNetwork):
    """The transformer that predicts a square grid of image tokens, `grid` to a side.

    A published model has a class embedder or a caption embedder. The built-in one has both.
    """

    tok_embeddings: nn.Embedding
    output: Linear

    def __init__(
        self,
        config: TransformerConfig,
        vocab_size: int,
        grid: int,
        classes: int | None = None,
        caption: tuple[int, int] | None = None,  # its length, and the width of its features
        rope_base: float = 10_000,
    ) -> None:
        super().__init__()
        self.vocab_size = vocab_size
        self.grid = grid
        self.rope_base = rope_base
        self.class_embedder = ClassEmbedder(classes, config.width) if classes else None
        self.caption_embedder = CaptionEmbedder(*caption, config.width) if caption else None
        self.tok_embeddings = nn.Embedding(vocab_size, config.width)
        self.llm = Transformer(config)
        self.output = Linear(config.width, vocab_size, bias=False)

    def rotation(self, prefix: Prefix) -> Rotation:
        """Return the rotary positions of the prefix and a whole grid.

        Half of a head's channels turn with the cell's row, and half with its column. On the prefix
        both cos and sin are zero, because that is how the weights were trained.
        """
        device = prefix.vectors.device
        cell = torch.arange(-prefix.length, self.grid**2, device=device)[None, :, None]
        rates = frequencies(self.llm.config.head_size // 4, self.rope_base, device)
        angles = torch.cat([cell // self.grid * rates, cell % self.grid * rates], dim=-1)
        return Rotation.from_angles(angles, amplitude=cell >= 0)
