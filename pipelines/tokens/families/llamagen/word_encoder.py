"""The built-in token model's text encoder, in the place that T5 has in the published ones."""

from torch import Tensor, nn

from pipelines.models.rotary import sequence_rotation
from pipelines.models.transformer import Transformer, TransformerConfig

ROPE_BASE = 100  # captions are only a few words long


class WordEncoder(nn.Module):
    """A bidirectional transformer over the words of a caption."""

    def __init__(self, config: TransformerConfig, vocab_size: int, length: int) -> None:
        super().__init__()
        self.length = length
        self.words = nn.Embedding(vocab_size, config.width)
        self.llm = Transformer(config)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Encode right-padded ids and their mask, both [B, length], as [B, length, width]."""
        head_size = self.llm.config.head_size
        rotation = sequence_rotation(0, self.length, head_size, ROPE_BASE, ids.device)
        return self.llm(self.words(ids), rotation, mask.bool()[:, None, None])
