"""FLUX.1's VAE, which BAGEL uses, as an `ImageCodec`."""

from torch import Tensor

from pipelines.models.image_codec import KLCodec


class ShiftedKLCodec(KLCodec):
    """A `KLCodec` that centres its latents before it scales them."""

    def encode(self, pixels: Tensor, noise: Tensor) -> Tensor:
        return super().encode(pixels, noise) - self._scaled_shift

    def decode(self, latents: Tensor, is_repainted: Tensor | None = None) -> Tensor:
        return super().decode(latents + self._scaled_shift)

    @property
    def _scaled_shift(self) -> float:
        return float(self.network.config.shift_factor * self.network.config.scaling_factor)
