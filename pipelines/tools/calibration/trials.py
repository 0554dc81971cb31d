"""The trials of a calibration, and the one rule that picks the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.tools.calibration.quality import QualityMetric

FEWER_STEPS = "fewer steps"  # the method of a trial that uses no cache


@dataclass(frozen=True)
class Trial:
    """How one variant did on some prompts, against their outputs with every step computed.

    The fields' names are keys in a profile's file.
    """

    method: str
    threshold: float | None  # None for fewer steps
    computed: float  # steps, on average
    speed_up: float  # see `estimate_speed_up`
    median: float  # of the prompts' scores, in dB
    worst: float

    def beats(self, other: "Trial", metric: QualityMetric) -> bool:
        """Whether it is closer than the other trial, both in the median and in the worst case."""
        better_median = metric.closeness(self.median) > metric.closeness(other.median)
        better_worst = metric.closeness(self.worst) > metric.closeness(other.worst)
        return better_median and better_worst

    def is_close_enough(self, metric: QualityMetric) -> bool:
        """Whether it reaches the scores that a recommended trial must."""
        good_median = metric.closeness(self.median) >= metric.closeness(metric.required_median)
        good_worst = metric.closeness(self.worst) >= metric.closeness(metric.required_worst)
        return good_median and good_worst


@dataclass(frozen=True)
class Comparison:
    """Three ways to save about the same time."""

    chosen: Trial  # the method that did best on the fitted prompts
    plain: Trial | None  # plain TeaCache; None if that is the chosen method
    fewer_steps: Trial  # with no cache

    @property
    def trials(self) -> list[Trial]:
        """The trials that there are, with the chosen method's first."""
        return [trial for trial in (self.chosen, self.plain, self.fewer_steps) if trial]


def best_trial(
    comparisons: Sequence[Comparison], metric: QualityMetric, steps: int
) -> Trial | None:
    """Return the trial to recommend, or None if none both saves time and stays close enough.

    It is from the comparison that saves most. There, a trial must beat each simpler way to win.
    """
    for comparison in reversed(comparisons):
        best = None
        for trial in reversed(comparison.trials):  # from the simplest, which is fewer steps
            saves_time = trial.computed < steps and trial.speed_up > 1
            is_usable = saves_time and trial.is_close_enough(metric)
            if is_usable and (best is None or trial.beats(best, metric)):
                best = trial
        if best:
            return best
    return None
