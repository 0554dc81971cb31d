"""Fun-CosyVoice3's streaming: a passage's sound in chunks, while its tokens are being sampled.

This is the method of CosyVoice 2 (Du et al., 2024). For each chunk, the mel flow runs over all the
tokens so far, under a mask that hides later chunks. Only its new frames are kept. The vocoder is
causal, so running it again over the longer mel continues its earlier sound with no click.
"""

from collections.abc import Generator, Sequence

import numpy as np
import torch
from torch import Tensor

from pipelines.core.events import Progress
from pipelines.files.spool import Samples
from pipelines.speech.families.cosyvoice.hift import HARMONICS, HOP
from pipelines.speech.families.cosyvoice.mel import CHUNK_TOKENS, LOOKAHEAD_TOKENS
from pipelines.speech.families.cosyvoice.mel_flow import FRAMES_PER_TOKEN
from pipelines.speech.families.cosyvoice.synthesis import Reporter, Synthesizer
from pipelines.speech.families.cosyvoice.voice_features import VoiceFeatures

MAX_HOP_TOKENS = 4 * CHUNK_TOKENS
# The vocoder's pitch predictor looks 3 frames ahead, its first layer 4, and its inverse STFT 1.
HELD_BACK_FRAMES = 8


class PassageStream:
    """The sound of one passage so far."""

    def __init__(self, synthesizer: Synthesizer, voice: VoiceFeatures) -> None:
        self.synthesizer = synthesizer
        self.voice = voice
        self.samples: Samples = np.zeros(0, np.int16)  # all that have been handed out
        self._mels: list[Tensor] = []
        self._noise = torch.zeros(0, HARMONICS)
        self._tokens_done = 0
        self._hop = CHUNK_TOKENS  # it doubles, since each chunk repeats the work of all before it
        # The first chunk is lengthened, so that with the clip's tokens it ends where a mask does.
        self._chunk_end = CHUNK_TOKENS + -len(voice.tokens) % CHUNK_TOKENS

    def has_chunk(self, tokens: Sequence[int]) -> bool:
        """Whether the sound tokens so far are enough for another chunk."""
        return len(tokens) >= self._chunk_end + LOOKAHEAD_TOKENS

    def next_chunk(
        self, tokens: Sequence[int], report: Reporter
    ) -> Generator[Progress, None, Samples]:
        """Return the next chunk's samples, and report each step of the mel flow."""
        needed = tokens[: self._chunk_end + LOOKAHEAD_TOKENS]
        mel = yield from self.synthesizer.make_mel(needed, self.voice, report, is_unfinished=True)
        samples = self._continue_sound(mel, HELD_BACK_FRAMES)
        self._tokens_done = self._chunk_end
        self._hop = min(2 * self._hop, MAX_HOP_TOKENS)
        self._chunk_end += self._hop
        return samples

    def last_chunk(
        self, tokens: Sequence[int], report: Reporter
    ) -> Generator[Progress, None, Samples]:
        """Return the rest of a finished passage, and report each step of the mel flow."""
        mel = yield from self.synthesizer.make_mel(tokens, self.voice, report)
        return self._continue_sound(mel, held_back_frames=0)

    def _continue_sound(self, mel: Tensor, held_back_frames: int) -> Samples:
        """Keep the new frames of a mel [frames, MEL_BANDS], and return the new samples."""
        new_frames = mel[FRAMES_PER_TOKEN * self._tokens_done :]
        self._mels.append(new_frames)
        self._noise = torch.cat([self._noise, self.synthesizer.draw_noise(len(new_frames))])
        samples = self.synthesizer.vocode(torch.cat(self._mels), self._noise, is_repeated=True)
        new_samples = samples[len(self.samples) : (len(mel) - held_back_frames) * HOP]
        self.samples = np.concatenate([self.samples, new_samples])
        return new_samples
