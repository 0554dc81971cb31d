"""One interface to the flow models' autoencoders.

Pixels are [B, 3, H, W] from -1 to 1, and latents are [B, C, H / scale, W / scale].
Both are float32.
"""

from typing import Any, Protocol

import torch
from torch import Tensor

from pipelines.backend.offload import temporarily_on
from pipelines.models.sticker_autoencoder import CELL, StickerAutoencoder


class ImageCodec(Protocol):
    """What a flow pipeline needs of an autoencoder."""

    scale: int  # pixels along the side of one latent

    def encode(self, pixels: Tensor, noise: Tensor) -> Tensor:
        """Sample the pixels' latents, using standard normal noise of the latents' shape."""

    def decode(self, latents: Tensor, is_repainted: Tensor | None = None) -> Tensor:
        """Turn latents into pixels. With a mask of their shape, only its pixels will be kept."""


class StickerCodec:
    """The built-in model's autoencoder as an `ImageCodec`."""

    scale = CELL

    def __init__(self, network: StickerAutoencoder) -> None:
        self.network = network

    def encode(self, pixels: Tensor, noise: Tensor) -> Tensor:
        return self.network.encode(pixels)  # it is deterministic, so it needs no noise

    def decode(self, latents: Tensor, is_repainted: Tensor | None = None) -> Tensor:
        # It gives a picture one backdrop, which must not be a blend of the new colour and the old.
        return self.network.decode(latents, None if is_repainted is None else is_repainted[:, 0])


class KLCodec:
    """diffusers' AutoencoderKL as an `ImageCodec`. It is on the device only while it works."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.scale: int = 2 ** (len(network.config.block_out_channels) - 1)

    def encode(self, pixels: Tensor, noise: Tensor) -> Tensor:
        with temporarily_on(pixels.device, self.network):
            posterior = self.network.encode(_channels_last(pixels)).latent_dist
        return (posterior.mean + posterior.std * noise) * self.network.config.scaling_factor

    def decode(self, latents: Tensor, is_repainted: Tensor | None = None) -> Tensor:
        with temporarily_on(latents.device, self.network):
            unscaled = latents / self.network.config.scaling_factor
            return self.network.decode(_channels_last(unscaled)).sample.contiguous()


def _channels_last(maps: Tensor) -> Tensor:
    """Return maps [B, C, H, W] laid out as a CPU's convolutions work, which they then keep."""
    return maps.contiguous(memory_format=torch.channels_last) if maps.is_cpu else maps
