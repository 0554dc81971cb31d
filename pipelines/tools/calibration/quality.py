"""Metrics of how close a picture or a sound is to the one that was made without the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipelines.core.picture_metrics import psnr

FRAME_LENGTH = 1024
HOP_LENGTH = 256
POWER_FLOOR = 1e-8  # 80 dB below the peak, so that differences in silence do not count


def log_spectral_distance(reference: ArrayLike, sound: ArrayLike) -> float:
    """Return the log-spectral distance of two sounds [channels, T], in dB. Lower is closer."""
    reference_power = _power_spectrogram(reference)
    power = _power_spectrogram(sound)
    floor = POWER_FLOOR * reference_power.max() or POWER_FLOOR
    decibels = 10 * np.log10((reference_power + floor) / (power + floor))
    by_frame = np.sqrt(np.square(decibels).mean(axis=-1))
    return float(by_frame.mean())


def _power_spectrogram(samples: ArrayLike) -> NDArray[np.float64]:
    """Return the power of each channel, frame and frequency."""
    channels = np.atleast_2d(np.asarray(samples, float))
    padded = np.pad(channels, [(0, 0), (FRAME_LENGTH // 2, FRAME_LENGTH // 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, FRAME_LENGTH, axis=-1)
    frames = windows[:, ::HOP_LENGTH]
    return np.abs(np.fft.rfft(frames * np.hanning(FRAME_LENGTH))) ** 2


@dataclass(frozen=True)
class QualityMetric:
    """A measure of closeness, and the scores that a recommended threshold must reach."""

    name: str
    score: Callable[[Any, Any], float]  # of a reference and an output
    higher_is_closer: bool
    required_median: float
    required_worst: float

    def closeness(self, score: float) -> float:
        """Return the score with its sign set so that higher is always closer."""
        return score if self.higher_is_closer else -score


# A few prompts miss the true worst case, so 35 dB is asked for where 30 would do.
PSNR = QualityMetric("PSNR", psnr, higher_is_closer=True, required_median=40, required_worst=35)
LOG_SPECTRAL_DISTANCE = QualityMetric(
    "log-spectral distance",
    log_spectral_distance,
    higher_is_closer=False,
    required_median=1,
    required_worst=2,
)
