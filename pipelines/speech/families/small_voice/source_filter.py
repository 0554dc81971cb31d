"""The built-in voice's vocoder: a source-filter synthesiser with no weights.

It takes a frame every HOP samples: [pitch, voicing, BANDS log amplitudes]. The source mixes pulses
at that pitch with noise, and the amplitudes are the filter.
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

SAMPLE_RATE = 22_050
FFT_SIZE = 1024
WINDOW_SIZE = 512  # a longer window would smear the bursts of p, t and k
HOP = 256
BANDS = 64
FRAME_SIZE = 2 + BANDS
LOWEST_HZ = 120.0
HIGHEST_HZ = 400.0
# Between these frequencies, a voiced sound fades from pulses to noise.
NOISE_FROM_HZ = 3500.0
NOISE_ONLY_HZ = 7000.0
BLOCK_FRAMES = 1024  # synthesised at once: about 12 s
MARGIN_FRAMES = FFT_SIZE // HOP  # a sample depends on no frame that is further away


def hz_to_pitch(hz: Tensor) -> Tensor:
    """Convert to log frequency, scaled to about zero mean and unit variance for this voice."""
    return (hz.log() - 5.35) * 5


def pitch_to_hz(pitch: Tensor) -> Tensor:
    """Undo `hz_to_pitch`, and keep the result within the voice's range."""
    return (pitch / 5 + 5.35).exp().clamp(LOWEST_HZ, HIGHEST_HZ)


def bin_frequencies() -> Tensor:
    """Return the frequency of each bin of the STFT, in Hz."""
    return torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)


def band_triangles() -> Tensor:
    """Return mel filters [BANDS, bins]. They sum to one at every bin, so they also interpolate."""
    mel = torch.log1p(bin_frequencies() / 700)
    band_of_bin = mel / mel[-1] * (BANDS - 1)
    distance = (band_of_bin - torch.arange(BANDS)[:, None]).abs()
    return (1 - distance).clamp(min=0)


def hann(window_size: int = WINDOW_SIZE) -> Tensor:
    """Return a Hann window, padded with zeros on both sides to FFT_SIZE."""
    return F.pad(torch.hann_window(window_size), [(FFT_SIZE - window_size) // 2] * 2)


def stft(samples: Tensor, window_size: int = WINDOW_SIZE) -> Tensor:
    """Return the complex spectrum [frames, bins] of a waveform."""
    window = hann(window_size)
    return torch.stft(
        samples, FFT_SIZE, HOP, window=window, pad_mode="constant", return_complex=True
    ).T


def synthesize_blocks(frames: Tensor, generator: torch.Generator) -> Iterator[Tensor]:
    """Turn float32 frames [frames, FRAME_SIZE] into HOP samples each, a block at a time."""
    frame_count = len(frames)
    frames = torch.cat([frames, frames[-1:]])  # a centred transform has a frame at each end
    noise = torch.zeros(0)  # of the samples that a block shares with the one before
    earlier_hz = 0.0  # the sum of the pitch before a block, which is where its phase starts

    for start in range(0, frame_count, BLOCK_FRAMES):
        first = max(0, start - MARGIN_FRAMES)
        block = frames[first : start + BLOCK_FRAMES + MARGIN_FRAMES + 1]
        hz = _pitch_of_each_sample(block[:, 0])
        noise = torch.cat([noise, torch.randn(len(hz) - len(noise), generator=generator)])
        samples = _mix_and_filter(block, _pulse_train(hz, earlier_hz), noise)
        yield samples[(start - first) * HOP :][: BLOCK_FRAMES * HOP]

        next_first = start + BLOCK_FRAMES - MARGIN_FRAMES
        passed = (next_first - first) * HOP
        noise = noise[passed:]
        earlier_hz += float(hz[:passed].double().sum())


def _pitch_of_each_sample(pitch: Tensor) -> Tensor:
    """Return the pitch in Hz [n * HOP] between n + 1 frames."""
    length = (len(pitch) - 1) * HOP
    frame_hz = pitch_to_hz(pitch[None, None])
    return F.interpolate(frame_hz, length + 1, mode="linear", align_corners=True)[0, 0, :length]


def _mix_and_filter(frames: Tensor, pulses: Tensor, noise: Tensor) -> Tensor:
    """Shape the two sources [n * HOP] by frames [n + 1, FRAME_SIZE]."""
    voicing = frames[:, 1:2]
    log_amplitudes = frames[:, 2:]
    fade = ((NOISE_ONLY_HZ - bin_frequencies()) / (NOISE_ONLY_HZ - NOISE_FROM_HZ)).clamp(0, 1)
    voiced_share = (voicing * 1.5 - 0.25).clamp(0, 1) * fade
    source = voiced_share.sqrt() * stft(pulses) + (1 - voiced_share).sqrt() * stft(noise)

    spectrum = source * _minimum_phase_filter(log_amplitudes @ band_triangles())
    return torch.istft(spectrum.T, FFT_SIZE, HOP, window=hann(), length=len(noise))


def _pulse_train(hz: Tensor, earlier_hz: float) -> Tensor:
    """Sum the harmonics of hz [samples] below Nyquist, at the power density of unit white noise."""
    phase = 2 * math.pi * ((earlier_hz + hz.double().cumsum(0)) / SAMPLE_RATE % 1) + 1e-9
    harmonics = (SAMPLE_RATE / 2 / hz).floor()
    # The Dirichlet kernel: the sum of cos(k * phase) for k from 1 to `harmonics`.
    total = ((harmonics + 0.5) * phase).sin() / (2 * (phase / 2).sin()) - 0.5
    return total.float() * (4 * hz / SAMPLE_RATE).sqrt()


def _minimum_phase_filter(log_amplitude: Tensor) -> Tensor:
    """Return the causal filters that have these amplitudes [frames, bins], by cepstral folding."""
    cepstrum = torch.fft.irfft(log_amplitude)
    cepstrum[:, 1 : FFT_SIZE // 2] *= 2
    cepstrum[:, FFT_SIZE // 2 + 1 :] = 0
    return torch.fft.rfft(cepstrum).exp()
