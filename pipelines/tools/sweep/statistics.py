"""Each cell's mean, and its paired difference from its baseline, with Student's 95% intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from pipelines.core.metrics import BaselineMetric, Metric, SpreadMetric
from pipelines.tools.sweep.plan import Sweep

CONFIDENCE = 0.95
SIGNIFICANT_DIGITS = 3


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and its 95% interval. Too few seeds give no interval."""

    mean: float
    low: float | None
    high: float | None
    count: int

    def describe(self, signed: bool = False) -> str:
        """Write it as "2.31 [2.25, 2.37]", with enough digits to tell its ends apart."""
        if self.low is None or self.high is None:
            return _format(self.mean, _decimals_for(self.mean, SIGNIFICANT_DIGITS), signed)
        width = self.high - self.low
        decimals = (
            _decimals_for(width, 2) if width else _decimals_for(self.mean, SIGNIFICANT_DIGITS)
        )
        mean, low, high = (_format(x, decimals, signed) for x in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]"


@dataclass(frozen=True)
class CellSummary:
    """What one metric says of one cell."""

    metric: str
    cell: int  # its index
    estimate: Estimate
    baseline: int | None = None  # the index of the cell that `difference` is from
    difference: Estimate | None = None  # this cell's value less the baseline's, seed by seed

    @property
    def verdict(self) -> str:
        """Whether the cell is "higher" or "lower" than its baseline, or that is "unclear"."""
        difference = self.difference
        if difference is None or difference.low is None or difference.high is None:
            return ""
        if difference.low > 0:
            return "higher"
        if difference.high < 0:
            return "lower"
        return "equal" if difference.low == difference.high else "unclear"


def summarise(
    metric: Metric, sweep: Sweep, column: Mapping[int, float | None]
) -> list[CellSummary]:
    """Summarise a metric's values, given by run number, for each cell that has any."""
    by_seed: list[dict[int, float]] = [{} for _ in sweep.cells]
    for run in sweep.runs:
        value = column.get(run.number)
        if value is not None:
            by_seed[run.cell][run.seed] = value

    # Distances from a mean that the same seeds gave have one degree of freedom less.
    lost_degrees = 2 if isinstance(metric, SpreadMetric) else 1
    substitutes: dict[int, int] = {}
    summaries = []
    for index, values in enumerate(by_seed):
        baseline = sweep.cells[index].baseline
        if not values:
            continue
        if isinstance(metric, BaselineMetric):
            # A baseline's likeness to itself says nothing, so the next cell stands in for it.
            if baseline == index:
                continue
            baseline = substitutes.setdefault(baseline, index)

        mean = estimate(list(values.values()), lost_degrees)
        others = {} if baseline == index else by_seed[baseline]
        differences = [value - others[seed] for seed, value in values.items() if seed in others]
        if differences:
            difference = estimate(differences, lost_degrees)
            summaries.append(CellSummary(metric.name, index, mean, baseline, difference))
        else:
            summaries.append(CellSummary(metric.name, index, mean))
    return summaries


def estimate(values: Sequence[float], lost_degrees: int = 1) -> Estimate:
    """Return the mean of some values, with its interval by Student's t."""
    count = len(values)
    mean = fmean(values) if min(values) < max(values) else values[0]  # equal values stay exact
    degrees = count - lost_degrees
    if degrees < 1:
        return Estimate(mean, None, None, count)
    variance = sum((value - mean) ** 2 for value in values) / degrees
    half_width = t_quantile(degrees) * math.sqrt(variance / count)
    return Estimate(mean, mean - half_width, mean + half_width, count)


@cache
def t_quantile(degrees: int) -> float:
    """Return the t that Student's distribution stays within, on both sides, 95% of the time."""
    import mpmath  # which torch needs anyway; SciPy would slow diffusers' import

    def excess(t: float) -> float:
        within = mpmath.betainc(0.5, degrees / 2, 0, t**2 / (degrees + t**2), regularized=True)
        return float(within - CONFIDENCE)

    return float(mpmath.findroot(excess, 1.96))  # the normal distribution's, which is just below


def _decimals_for(size: float, digits: int) -> int:
    """Return how many decimals show so many significant digits of a number."""
    return max(0, digits - 1 - math.floor(math.log10(abs(size)))) if size else 0


def _format(number: float, decimals: int, signed: bool) -> str:
    """A difference keeps its sign if it rounds to zero, so that its interval shows the verdict."""
    return f"{number:{'+' if signed else 'z'}.{decimals}f}"
