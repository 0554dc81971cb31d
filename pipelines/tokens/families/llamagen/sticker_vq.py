"""The built-in token model's image tokenizer: a VQ autoencoder on the sticker autoencoder.

There are several times more drawn cells than codes, so a code stands for many cells that look
alike, and the decoder tells them apart by their neighbours.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.models.sticker_autoencoder import GatedBlocks, StickerAutoencoder


class StickerVQ(nn.Module):
    """Turns the sticker autoencoder's latents into tokens, and back."""

    def __init__(self, channels: int, codes: int, code_size: int, width: int, depth: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(channels, 128), GatedBlocks(128, 128, 1), nn.Linear(128, code_size)
        )
        self.codebook = nn.Embedding(codes, code_size)
        self.input = nn.Sequential(nn.Linear(code_size, width), GatedBlocks(width, width, 1))
        self.neighbours = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, groups=width // 16) for _ in range(depth)
        )
        self.blocks = nn.ModuleList(GatedBlocks(width, 2 * width, 1) for _ in range(depth))
        self.output = nn.Linear(width, channels)

    @property
    def codes(self) -> Tensor:
        """The codebook with each vector at unit length, [codes, code_size]."""
        return F.normalize(self.codebook.weight, dim=-1)

    def encode(self, latents: Tensor) -> Tensor:
        """Choose the nearest token [B, h, w] for each latent [B, h, w, channels]."""
        return (self.encoder(latents) @ self.codes.T).argmax(-1)

    def from_codes(self, codes: Tensor) -> Tensor:
        """Decode codebook vectors [B, h, w, code_size] as latents [B, h, w, channels]."""
        x = self.input(codes * codes.shape[-1] ** 0.5)
        for conv, block in zip(self.neighbours, self.blocks, strict=True):
            normed = F.rms_norm(x, x.shape[-1:], eps=1e-5)
            from_neighbours = conv(normed.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            x = block(x + from_neighbours)
        latents = self.output(x).float()
        return F.rms_norm(latents, latents.shape[-1:])


class StickerDecoder(nn.Module):
    """Both decoders in a row, from tokens to pixels."""

    def __init__(self, autoencoder: StickerAutoencoder, vq: StickerVQ) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.vq = vq

    def forward(self, tokens: Tensor) -> Tensor:
        """Decode tokens [B, h, w] as pixels [B, 3, 16h, 16w], from about -1 to 1."""
        latents = self.vq.from_codes(self.vq.codes[tokens])
        return self.autoencoder.decode(latents.permute(0, 3, 1, 2))
