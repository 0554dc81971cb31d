"""A waveform to the frames that `source_filter.synthesize_blocks` reads."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipelines.speech.families.small_voice import source_filter as sf


def analyse(samples: Tensor) -> Tensor:
    """[samples] -> [samples // HOP, FRAME_SIZE]."""
    long, power = (
        sf.stft(samples, taper)[:-1].abs().square() / sf.hann(taper).square().sum()
        for taper in (sf.FFT_SIZE, sf.WINDOW_SIZE)
    )
    hz, voiced = _pitch(long, sf.hann(sf.FFT_SIZE))
    triangles = sf.band_triangles()
    bands = _smooth(power, hz) @ (triangles / triangles.sum(1, keepdim=True)).T
    envelope = bands.sqrt().clamp(min=1e-5).log()
    return torch.cat([sf.hz_to_pitch(hz)[:, None], voiced[:, None], envelope], dim=1)


def _pitch(power: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """Frequency and voicing by autocorrelation, corrected for the window's own (Boersma 1993)."""
    low_band = power * (sf.bin_frequencies() < 2000)
    correlation = torch.fft.irfft(low_band) / torch.fft.irfft(torch.fft.rfft(window).abs().square())
    correlation = correlation / correlation[:, :1].clamp(min=1e-14)

    lags = torch.arange(int(sf.SAMPLE_RATE / sf.HIGHEST_HZ), int(sf.SAMPLE_RATE / sf.LOWEST_HZ))
    # Twice the period correlates as well as the period; a small toll on long lags settles it.
    lag = lags[(correlation[:, lags] - 0.08 * lags.log2()).argmax(1)]
    left, peak, right = correlation.gather(1, lag[:, None] + torch.tensor([-1, 0, 1])).T
    vertex = ((left - right) / (2 * (left - 2 * peak + right)).clamp(max=-1e-6)).clamp(-1, 1)
    energy = low_band.sum(1)
    voiced = (peak > 0.5) & (energy > 0.2 * power.sum(1)) & (energy > 1e-4 * energy.max())

    known = voiced.nonzero()[:, 0] if voiced.any() else torch.arange(len(lag))
    hz = np.interp(np.arange(len(lag)), known, (sf.SAMPLE_RATE / (lag + vertex))[known])
    padded = F.pad(torch.tensor(hz, dtype=torch.float32)[None], (2, 2), mode="replicate")[0]
    return padded.unfold(0, 5, 1).median(1).values, voiced.float()


def _smooth(power: Tensor, hz: Tensor) -> Tensor:
    """Average each frame's power over a width of one harmonic, which removes the pitch ripple."""
    bins = power.shape[1]
    integral = F.pad(power.double().cumsum(1), (1, 0))
    half = (hz * sf.FFT_SIZE / sf.SAMPLE_RATE / 2)[:, None]
    low, high = ((torch.arange(bins) + 0.5 + side * half).clamp(0, bins - 1e-3) for side in (-1, 1))

    def at(edge: Tensor) -> Tensor:
        below, above = integral.gather(1, edge.long()), integral.gather(1, edge.long() + 1)
        return torch.lerp(below, above, edge.frac().double())

    return ((at(high) - at(low)) / (high - low)).float().clamp(min=0)
