"""The small networks around the built-in voice's language model: spelling, phonemes and sound."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipelines.models.transformer import SwiGLU
from pipelines.speech.families.small_voice.source_filter import FRAME_SIZE
from pipelines.speech.reading.phonemes import SYMBOLS

FRAMES_PER_TOKEN = 2
LETTERS = " abcdefghijklmnopqrstuvwxyz'"  # the space pads
DISTANCE_BUCKETS = 24  # for how far a phoneme is from the end of its sentence
CTC_BLANK = 0
KERNEL_SIZE = 5


class ConvStack(nn.Module):
    """ConvNeXt-style residual blocks, each a depthwise convolution over time and then an MLP."""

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


class PhonemeEncoder(nn.Module):
    """Embeds each phoneme with its neighbours and its sentence's ending.

    The language model gets one phoneme at a time, so this is how it knows what is still to come.
    """

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.symbol = nn.Embedding(len(SYMBOLS), width)
        self.ends_word = nn.Embedding(2, width)
        self.distance = nn.Embedding(DISTANCE_BUCKETS, width)
        self.final_mark = nn.Embedding(len(SYMBOLS), width)
        self.context = ConvStack(width, layers)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Embed right-padded `Phoneme.id`s [B, T], given their lengths [B], as [B, T, width]."""
        symbols = ids // 2
        last_position = lengths[:, None] - 1
        remaining = last_position - torch.arange(ids.shape[1], device=ids.device)
        x = self.context(self.symbol(symbols) + self.ends_word(ids % 2), valid=remaining >= 0)
        final_mark = self.final_mark(symbols.gather(1, last_position))
        distance = self.distance((remaining // 2).clamp(0, DISTANCE_BUCKETS - 1))
        return x + final_mark + distance


class FrameDecoder(nn.Module):
    """Turns speech tokens into the frames that the synthesiser takes."""

    def __init__(self, codes: int, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(codes, width)
        self.context = ConvStack(width, layers)
        self.output = nn.Linear(width, FRAMES_PER_TOKEN * FRAME_SIZE)

    def forward(self, tokens: Tensor) -> Tensor:
        """Decode tokens [B, T] as frames [B, FRAMES_PER_TOKEN * T, FRAME_SIZE]."""
        hidden = self.context(self.embed(tokens))
        return self.output(hidden).view(len(tokens), -1, FRAME_SIZE)


class GraphemeToPhoneme(nn.Module):
    """Guesses the phonemes of a word that the dictionary lacks (grapheme to phoneme, by CTC)."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(LETTERS), width)
        self.context = ConvStack(width, layers)
        self.output = nn.Linear(width, 2 * len(SYMBOLS))

    def forward(self, letters: Tensor) -> Tensor:
        """Turn letters [B, T] into logits [B, 2T, symbols]: a letter such as x makes two sounds."""
        hidden = self.context(self.embed(letters), valid=letters > 0)
        return self.output(hidden).view(len(letters), -1, len(SYMBOLS))

    def predict_phonemes(self, word: str) -> list[str]:
        """Return the phoneme symbols of a lower-case word."""
        ids = [LETTERS.index(letter) for letter in word]
        logits = self(torch.tensor([ids], device=self.embed.weight.device))[0]
        symbol_ids = logits.argmax(1).unique_consecutive().tolist()
        return [SYMBOLS[symbol_id] for symbol_id in symbol_ids if symbol_id != CTC_BLANK]
