"""Starting from a noised input image, and holding the latents outside a mask to that image.

The first is SDEdit (Meng et al., 2021). The second follows Blended Latent Diffusion (Avrahami et
al., 2022).
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

MIN_TIME_LEFT = 1e-6


@dataclass(frozen=True)
class LatentEdit:
    """The input image's latents, the noise, and which latents to repaint, all in one layout."""

    source: Tensor
    noise: Tensor
    is_repainted: Tensor | None  # None repaints all

    def noised(self, time: float) -> Tensor:
        """Return the point at this time on the straight path from the noise to the source."""
        return self.noise.lerp(self.source.to(self.noise), time)

    def hold(self, velocity: Tensor, latents: Tensor, time: float) -> Tensor:
        """Return the velocity, changed outside the mask to head straight for the source."""
        if self.is_repainted is None:
            return velocity
        if 1 - time < MIN_TIME_LEFT:  # as in Runge-Kutta's last step: keep the path's own direction
            toward_source = self.source - self.noise
        else:
            toward_source = (self.source - latents) / (1 - time)
        return velocity.where(self.is_repainted, toward_source.to(velocity.dtype))


def latent_mask(mask: Image.Image, latents: Tensor) -> Tensor:
    """Return a mask in the shape of latents [1, C, H, W]: true where a latent has any white."""
    is_white = torch.from_numpy(np.array(mask))[None, None]
    pooled = F.adaptive_max_pool2d(is_white.float(), (latents.shape[2], latents.shape[3]))
    return pooled.to(latents.device).bool().expand_as(latents)
