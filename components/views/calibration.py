"""A calibration's report: what skipping buys, how well it predicts a step, and pictures."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from components.views.rendering import render
from pipelines.teacache.fit import Point
from pipelines.tools.calibration.fitting import Fit
from pipelines.tools.calibration.report import Report
from pipelines.tools.calibration.trials import FEWER_STEPS

CURVE_POINTS = 60
MAX_POINTS = 250  # of each kind in a scatter; more only slow the browser
MAX_TICKS = 5
X_TITLES = {"input": "Change of the first block's input", "time": "Time"}
Y_TITLES = {"input": "Change of the output", "time": "The same, per unit of time"}


class Scale(NamedTuple):
    """A chart's axis."""

    low: float
    high: float
    ticks: list[float]

    def share(self, value: float) -> float:
        """Return how far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


class Series(NamedTuple):
    """Some points of a chart."""

    name: str
    css_class: str
    points: Sequence[Point]
    has_line: bool = True
    has_dots: bool = True


def render_verdict(report: Report, file: Path, is_shipped: bool) -> str:
    """Show what each method buys, the recommendation, and the buttons that take the profile."""
    return render(
        "calibration",
        "verdict",
        report=report,
        file=file,
        is_shipped=is_shipped,
        charts=[_trade_off_chart(report, "median"), _trade_off_chart(report, "worst")],
        legend=_trade_off_series(report, "median"),
    )


def render_fits(report: Report) -> str:
    """Show the curves that predict a step's change, and the table of all trials."""
    fits = [(_fit_chart(fit), fit) for fit in report.fits]
    return render("calibration", "fits", report=report, fits=fits)


def _trade_off_series(report: Report, case: str) -> list[Series]:
    points: dict[str, list[Point]] = defaultdict(list)
    for trial in report.trials:
        points[trial.method].append((trial.speed_up, getattr(trial, case)))
    classes = {report.profile.method: "chosen", FEWER_STEPS: "fewer"}
    return [Series(name, classes.get(name, "plain"), sorted(each)) for name, each in points.items()]


def _trade_off_chart(report: Report, case: str) -> str:
    y_title = f"{case.capitalize()} {report.metric.name}, dB"
    return _chart(_trade_off_series(report, case), "Speed-up", y_title)


def _fit_chart(fit: Fit) -> str:
    xs = np.linspace(fit.curve.low, fit.curve.high, CURVE_POINTS).tolist()
    series = [
        Series("fitted", "fitted", _thin(fit.fitted), has_line=False),
        Series("held out", "held-out", _thin(fit.held_out), has_line=False),
        Series("the curve", "chosen", [(x, fit.curve(x)) for x in xs], has_dots=False),
    ]
    return _chart(series, X_TITLES[fit.signal], Y_TITLES[fit.signal])


def _chart(series: Sequence[Series], x_title: str, y_title: str) -> str:
    points = [point for each in series for point in each.points]
    x_scale = _scale([x for x, _ in points])
    y_scale = _scale([y for _, y in points])
    return render(
        "calibration",
        "chart",
        series=series,
        x=x_scale,
        y=y_scale,
        x_title=x_title,
        y_title=y_title,
    )


def _scale(values: Sequence[float]) -> Scale:
    """Return an axis that holds the values, and starts and ends on round numbers."""
    rough_step = (max(values) - min(values)) / (MAX_TICKS - 1) or 1
    magnitude = 10 ** math.floor(math.log10(rough_step))
    step = next(each * magnitude for each in (1, 2, 5, 10) if each * magnitude >= rough_step)
    first = math.floor(min(values) / step)
    last = max(first + 1, math.ceil(max(values) / step))
    ticks = [float(round(index * step, 10)) for index in range(first, last + 1)]
    return Scale(ticks[0], ticks[-1], ticks)


def _thin(points: Sequence[Point]) -> Sequence[Point]:
    return points[:: 1 + len(points) // MAX_POINTS]
