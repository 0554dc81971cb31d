"""Extracting what the models need to know of a voice from its clip. Waveforms are from -1 to 1."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

from pipelines.core.errors import CheckpointError
from pipelines.files.clips import Clip
from pipelines.speech.families.cosyvoice.checkpoint import CosyVoiceModel
from pipelines.speech.families.cosyvoice.hift import HOP, SAMPLE_RATE
from pipelines.speech.families.cosyvoice.mel_flow import FRAMES_PER_TOKEN, MEL_BANDS, SPEAKER_SIZE
from pipelines.speech.families.cosyvoice.speech_lm import SOUND_TOKENS

# The speaker encoder and the speech tokenizer both take 25 ms windows, 10 ms apart, at 16 kHz.
ENCODER_RATE = 16_000
ENCODER_WINDOW = 400
ENCODER_HOP = 160
KALDI_FFT_SIZE = 512


@dataclass(frozen=True)
class VoiceFeatures:
    """A clip as the models see it. Fun-CineForge uses only the speaker embedding."""

    speaker: Tensor  # [SPEAKER_SIZE]
    tokens: list[int]  # the clip as speech tokens
    mel: Tensor  # [FRAMES_PER_TOKEN * len(tokens), MEL_BANDS]


def voice_features(model: CosyVoiceModel, clip: Clip) -> VoiceFeatures:
    """Return a clip's features. The last clip's are cached, as people try many texts in a voice."""
    clip_hash = clip.hash
    if clip_hash not in model.voice_cache:
        model.voice_cache.clear()
        model.voice_cache[clip_hash] = _extract(model, clip)
    features: VoiceFeatures = model.voice_cache[clip_hash]
    return features


def _extract(model: CosyVoiceModel, clip: Clip) -> VoiceFeatures:
    waveform = torch.from_numpy(clip.resample(ENCODER_RATE))
    speaker = torch.from_numpy(model.speaker_encoder(kaldi_fbank(waveform)[None].numpy()))
    if len(speaker) != SPEAKER_SIZE:
        raise CheckpointError(f"The speaker model gave {len(speaker)} values, not {SPEAKER_SIZE}.")
    if model.speech_tokenizer is None:
        return VoiceFeatures(speaker, [], torch.zeros(0, MEL_BANDS))

    spectrogram = whisper_mel(waveform)
    frame_count = np.array([spectrogram.shape[1]], np.int32)
    tokens = model.speech_tokenizer(spectrogram[None].numpy(), frame_count)
    if not ((tokens >= 0) & (tokens < SOUND_TOKENS)).all():
        raise CheckpointError(f"The speech tokenizer gave ids outside 0 to {SOUND_TOKENS - 1}.")

    # The tokens and the mel must cover the same time, so the longer is trimmed.
    mel = flow_mel(torch.from_numpy(clip.resample(SAMPLE_RATE)))
    count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
    return VoiceFeatures(speaker, tokens[:count].tolist(), mel[: FRAMES_PER_TOKEN * count])


def kaldi_fbank(waveform: Tensor) -> Tensor:
    """Return Kaldi's log filterbank [frames, 80] of 16 kHz sound, less each band's mean."""
    frames = waveform.unfold(0, ENCODER_WINDOW, ENCODER_HOP)
    frames = frames - frames.mean(1, keepdim=True)
    previous_samples = torch.cat([frames[:, :1], frames[:, :-1]], 1)
    frames = frames - 0.97 * previous_samples  # pre-emphasis
    povey_window = torch.hann_window(ENCODER_WINDOW, periodic=False) ** 0.85
    power = torch.fft.rfft(frames * povey_window, KALDI_FFT_SIZE).abs().square()

    filters = mel_filter_bank(
        num_frequency_bins=KALDI_FFT_SIZE // 2 + 1,
        num_mel_filters=80,
        min_frequency=20,
        max_frequency=ENCODER_RATE / 2,
        sampling_rate=ENCODER_RATE,
        mel_scale="kaldi",
        triangularize_in_mel_space=True,
    )
    log_bands = (power @ torch.from_numpy(filters).float()).clamp(min=torch.finfo().eps).log()
    return log_bands - log_bands.mean(0)


def whisper_mel(waveform: Tensor) -> Tensor:
    """Return Whisper's normalised log mel [128, frames] of 16 kHz sound."""
    window = torch.hann_window(ENCODER_WINDOW)
    spectrum = torch.stft(waveform, ENCODER_WINDOW, ENCODER_HOP, window=window, return_complex=True)
    power = spectrum[:, :-1].abs().square()
    log_bands = (
        (_slaney_filters(ENCODER_WINDOW, 128, ENCODER_RATE) @ power).clamp(min=1e-10).log10()
    )
    return (log_bands.clamp(min=log_bands.max() - 8) + 4) / 4


def flow_mel(waveform: Tensor) -> Tensor:
    """Return the log mel [frames, MEL_BANDS] of 24 kHz sound, of the kind that the flow makes."""
    fft_size = 4 * HOP
    padding = (fft_size - HOP) // 2
    padded = F.pad(waveform[None], (padding, padding), "reflect")[0]
    window = torch.hann_window(fft_size)
    spectrum = torch.stft(padded, fft_size, HOP, window=window, center=False, return_complex=True)
    magnitude = (spectrum.abs().square() + 1e-9).sqrt()
    bands = _slaney_filters(fft_size, MEL_BANDS, SAMPLE_RATE) @ magnitude
    return bands.clamp(min=1e-5).log().T


def _slaney_filters(fft_size: int, bands: int, sample_rate: int) -> Tensor:
    """Return mel filters [bands, bins] on Slaney's scale, which is librosa's default."""
    filters = mel_filter_bank(
        num_frequency_bins=fft_size // 2 + 1,
        num_mel_filters=bands,
        min_frequency=0,
        max_frequency=sample_rate / 2,
        sampling_rate=sample_rate,
        norm="slaney",
        mel_scale="slaney",
    )
    return torch.from_numpy(filters).float().T
