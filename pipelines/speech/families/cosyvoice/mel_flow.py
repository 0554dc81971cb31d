"""The flow-matching DiT of CosyVoice3 and Fun-CineForge, which turns speech tokens into a mel."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.backend.attention import Mask, attend
from pipelines.backend.kernels import Linear
from pipelines.speech.families.cosyvoice.speech_lm import SOUND_TOKENS

MEL_BANDS = 80
FRAMES_PER_TOKEN = 2
SPEAKER_SIZE = 192
TIME_FEATURES = 256
POSITION_KERNEL = 31


@dataclass(frozen=True)
class MelFlowConfig:
    """The sizes of a `MelFlow`."""

    width: int
    layers: int
    head_size: int
    inner: int  # the MLP's width
    lookahead_width: int


class Lookahead(nn.Module):
    """Lets each token's embedding see the three tokens after it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(MEL_BANDS, width, 4)
        self.conv2 = nn.Conv1d(width, MEL_BANDS, 3)

    def forward(self, x: Tensor) -> Tensor:
        """Mix embeddings x [T, MEL_BANDS] along T."""
        hidden = F.leaky_relu(self.conv1(F.pad(x.T, (0, 3))))
        return x + self.conv2(F.pad(hidden, (2, 0))).T


class DiTBlock(nn.Module):
    """Attention and an MLP, each scaled, shifted and gated by the time (adaLN-Zero)."""

    def __init__(self, config: MelFlowConfig) -> None:
        super().__init__()
        self.head_size = config.head_size
        self.modulation = Linear(config.width, 6 * config.width)
        self.qkv_proj = Linear(config.width, 3 * config.width)
        self.o_proj = Linear(config.width, config.width)
        self.up_proj = Linear(config.width, config.inner)
        self.down_proj = Linear(config.inner, config.width)

    def forward(self, x: Tensor, time: Tensor, rotary: Tensor, mask: Mask) -> Tensor:
        """Update x [B, T, width], given time [1, width] and complex rotary factors [T, d / 2]."""
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(time).chunk(6, -1)
        x = torch.addcmul(x, gate, self._attention(_modulate(x, shift, scale), rotary, mask))
        return x.addcmul_(mlp_gate, self._mlp(_modulate(x, mlp_shift, mlp_scale)))

    def _attention(self, x: Tensor, rotary: Tensor, mask: Mask) -> Tensor:
        qkv = self.qkv_proj(x).unflatten(-1, (3, -1, self.head_size))
        qkv = qkv.permute(2, 0, 3, 1, 4)  # [3, B, heads, T, d]
        # Upstream rotates before it splits the heads, so only the first head has positions.
        first_head = torch.view_as_complex(qkv[:2, :, 0].float().unflatten(-1, (-1, 2)))
        qkv[:2, :, 0] = torch.view_as_real(first_head * rotary).flatten(-2)
        return self.o_proj(attend(qkv[0], qkv[1], qkv[2], mask).transpose(1, 2).flatten(2))

    def _mlp(self, x: Tensor) -> Tensor:
        # In place: on a CPU, each new tensor of this size is fresh pages to fault in.
        return self.down_proj(torch.ops.aten.gelu_(self.up_proj(x), approximate="tanh"))


class MelFlow(nn.Module):
    """Predicts the velocity from noise to a mel, given speech tokens and a speaker."""

    inv_freq: Tensor

    def __init__(self, config: MelFlowConfig) -> None:
        super().__init__()
        width = config.width
        self.embed_tokens = nn.Embedding(SOUND_TOKENS, MEL_BANDS)
        self.lookahead = Lookahead(config.lookahead_width)
        self.speaker_proj = nn.Linear(SPEAKER_SIZE, MEL_BANDS)
        self.time_mlp = nn.Sequential(
            nn.Linear(TIME_FEATURES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.input_proj = Linear(4 * MEL_BANDS, width)
        self.positions = nn.ModuleList(
            nn.Conv1d(width, width, POSITION_KERNEL, groups=16) for _ in range(2)
        )
        self.register_buffer("inv_freq", torch.empty(config.head_size // 2))
        self.blocks = nn.ModuleList(DiTBlock(config) for _ in range(config.layers))
        self.modulation = Linear(width, 2 * width)
        self.output = Linear(width, MEL_BANDS)

    def condition(self, tokens: Tensor, prompt_mel: Tensor, speaker: Tensor) -> Tensor:
        """Build the condition [frames, 3 * MEL_BANDS] for tokens [T] and a speaker [SPEAKER_SIZE].

        prompt_mel [P, MEL_BANDS] is the known mel of the first tokens, from the voice clip.
        """
        content = self.lookahead(self.embed_tokens(tokens)).repeat_interleave(FRAMES_PER_TOKEN, 0)
        voice = self.speaker_proj(F.normalize(speaker, dim=0).to(content)).expand_as(content)
        known = F.pad(prompt_mel.to(content), (0, 0, 0, len(content) - len(prompt_mel)))
        return torch.cat([known, content, voice], -1)

    def forward(self, mel: Tensor, condition: Tensor, t: float, mask: Mask = None) -> Tensor:
        """Return the float32 velocity of a noisy mel [B, frames, MEL_BANDS] at time t."""
        half = TIME_FEATURES // 2
        time_angles = 1000 * t * 10_000 ** (-torch.arange(half) / (half - 1))
        time_features = torch.cat([time_angles.sin(), time_angles.cos()])
        time = self.time_mlp(time_features[None].to(condition))

        x = self.input_proj(torch.cat([mel.to(condition), condition], -1))
        positions = x.mT
        for conv in self.positions:
            positions = F.mish(conv(F.pad(positions, (POSITION_KERNEL - 1, 0))))
        x = x + positions.mT

        angles = torch.arange(x.shape[1], device=x.device)[:, None] * self.inv_freq
        rotary = torch.complex(angles.cos(), angles.sin())
        for block in self.blocks:
            x = block(x, time, rotary, mask)
        scale, shift = self.modulation(time).chunk(2, -1)  # the other way round from the blocks
        return self.output(_modulate(x, shift, scale)).float()


def _modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Normalise x [B, T, width], and then scale and shift it. Both of those are [1, width]."""
    return F.layer_norm(x, x.shape[-1:], weight=1 + scale[0], bias=shift[0], eps=1e-6)
