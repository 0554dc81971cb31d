"""The mosaic's network, its decoder and its loader."""

from types import SimpleNamespace

import torch
from torch import nn

from pipelines.catalog import hub
from pipelines.checkpoints.reading import WeightsFile, fingerprint
from pipelines.checkpoints.weights import empty_weights, load_weights
from pipelines.models.rotary import sequence_rotation
from pipelines.models.token_network import Prefix, TokenNetwork
from pipelines.models.transformer import Transformer, TransformerConfig

SIZES = TransformerConfig(width=32, layers=1, heads=2, kv_heads=2, inner=32)


class Mosaic(TokenNetwork):
    grid = 4
    vocab_size = 16

    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(256, SIZES.width)
        self.tok_embeddings = nn.Embedding(self.vocab_size, SIZES.width)
        self.llm = Transformer(SIZES)
        self.output = nn.Linear(SIZES.width, self.vocab_size)

    def embed(self, prompt, count):
        ids = torch.tensor([[0, *prompt.encode()]] * count, device=self.letters.weight.device)
        return Prefix(self.letters(ids))

    def rotation(self, prefix):
        length = prefix.length + self.grid**2
        return sequence_rotation(0, length, SIZES.head_size, 10_000, prefix.vectors.device)


def paint(tokens):
    """Turn tokens [B, rows, columns] into tiles of 8 x 8 pixels, from -1 to 1."""
    colours = torch.stack([tokens.sin(), tokens.cos(), tokens / 8 - 1], dim=1)
    return nn.functional.interpolate(colours, scale_factor=8)


def load_mosaic(entry, backend):
    path = hub.local_paths(entry.files)["weights"]
    with empty_weights():
        network = Mosaic()
    load_weights(network, WeightsFile(path), backend)
    return SimpleNamespace(
        network=network, decoder=paint, auxiliary_networks=(), fingerprint=fingerprint([path])
    )
