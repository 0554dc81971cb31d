"""Converting between pictures, grids of latents [1, C, H, W], and a pipeline's own layout."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from pipelines.flow.family import Size
from pipelines.runtime.pixels import to_tensor

PACKED_PATCH = 2  # latents along the side of one token, where a pipeline packs them


@dataclass(frozen=True)
class LatentLayout:
    """How a pipeline holds its latents: as a grid, or packed into a sequence of patches."""

    packed_grid: tuple[int, int] | None  # the rows and columns of patches; None if not packed

    @classmethod
    def of(cls, pipe: Any, latents: Tensor, size: Size) -> Self | None:
        """Tell the layout from the latents of a picture of this size. None if it is neither."""
        if latents.ndim == 4:
            return cls(None)
        patch_size = PACKED_PATCH * getattr(pipe, "vae_scale_factor", 1)
        rows = size[1] // patch_size
        columns = size[0] // patch_size
        is_packed = latents.ndim == 3 and latents.shape[1] == rows * columns
        return (
            cls((rows, columns)) if is_packed and latents.shape[2] % PACKED_PATCH**2 == 0 else None
        )

    def to_grid(self, latents: Tensor) -> Tensor:
        """Return the pipeline's latents, or a velocity of them, as a grid in float32."""
        if self.packed_grid is None:
            return latents.float()
        patches = latents.float().transpose(1, 2).unflatten(2, self.packed_grid)
        return F.pixel_shuffle(patches, PACKED_PATCH)

    def from_grid(self, grid: Tensor) -> Tensor:
        """Return a grid in the pipeline's layout."""
        if self.packed_grid is None:
            return grid
        return F.pixel_unshuffle(grid, PACKED_PATCH).flatten(2).transpose(1, 2)


def encode(pipe: Any, image: Image.Image, device: torch.device) -> Tensor:
    """Return the grid of an image's most likely latents, as the denoiser knows them, in float32."""
    vae = pipe.vae
    pixels = to_tensor(image).to(device, vae.dtype)
    is_for_video = "temperal_downsample" in vae.config  # so Qwen-Image's and Wan's spell it
    encoded = vae.encode(pixels[:, :, None] if is_for_video else pixels)
    latents = encoded.latent_dist.mode() if hasattr(encoded, "latent_dist") else encoded.latent
    return normalise(vae, latents)


def normalise(vae: Any, latents: Tensor) -> Tensor:
    """Turn a VAE's own latents, with any axis of one frame, into the denoiser's grid."""
    latents = latents.float().flatten(1, -3)
    config = vae.config
    if hasattr(vae, "bn"):  # FLUX.2's keeps statistics for each value of a patch
        mean = vae.bn.running_mean.to(latents)[:, None, None]
        std = (vae.bn.running_var.to(latents) + config.batch_norm_eps).sqrt()[:, None, None]
        patch = math.isqrt(len(mean) // latents.shape[1])
        return F.pixel_shuffle((F.pixel_unshuffle(latents, patch) - mean) / std, patch)
    if "scaling_factor" in config:
        return (latents - (config.get("shift_factor") or 0)) * config.scaling_factor
    mean = latents.new_tensor(config.latents_mean)[:, None, None]
    return (latents - mean) / latents.new_tensor(config.latents_std)[:, None, None]
