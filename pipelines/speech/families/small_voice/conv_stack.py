"""ConvNeXt-style blocks over a sequence, for the built-in voice's small networks."""

import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.models.transformer import SwiGLU

KERNEL_SIZE = 5


class ConvStack(nn.Module):
    """Residual blocks, each a depthwise convolution over time and then an MLP."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.receptive_radius = layers * (KERNEL_SIZE // 2)  # positions seen to each side
        self.taps = nn.ModuleList(
            nn.Conv1d(width, width, KERNEL_SIZE, padding="same", groups=width)
            for _ in range(layers)
        )
        self.mlps = nn.ModuleList(SwiGLU(width, 3 * width // 2) for _ in range(layers))

    def forward(self, x: Tensor, valid: Tensor | None = None) -> Tensor:
        """Mix x [B, T, width] along T. valid [B, T] hides padding, so rows stay independent."""
        for conv, mlp in zip(self.taps, self.mlps, strict=True):
            masked = x if valid is None else x * valid[..., None]
            mixed = conv(masked.mT).mT.to(x.dtype)
            x = x + mlp(F.rms_norm(mixed, x.shape[-1:], eps=1e-5))
        return x
