"""Plotting a sweep: for each metric, the cells' means, and beside them their paired differences."""

import math
import threading
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import pairwise
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from pipelines.core.metrics import Metric
from pipelines.tools.sweep.axes import Axis
from pipelines.tools.sweep.layout import spread_evenly
from pipelines.tools.sweep.plan import Sweep
from pipelines.tools.sweep.statistics import CellSummary, Estimate
from pipelines.tools.sweep.tables import shorten, title_of

PANEL_INCHES = (4.2, 2.6)
DPI = 100
LINE_SPACING_INCHES = 0.04
MAX_TICKS = 10
MAX_LINES = 10  # one for each value of the second knob
MAX_TICK_CHARACTERS = 24
CROWDED_CHARACTERS = 40  # of all the ticks together, beyond which they are slanted
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a prompt may have dollar signs
}
_STYLE_LOCK = threading.Lock()  # matplotlib's style is global, and the page has several threads


def encode_plot(
    sweep: Sweep,
    metrics: Sequence[Metric],
    summaries: Mapping[str, Sequence[CellSummary]],
    suffix: str,
) -> bytes:
    """Return the plot's file, in the format of this suffix. `summaries` are by metric name."""
    has_differences = sweep.seed_count > 1 and len(sweep.cells) > 1
    columns = 2 if has_differences else 1
    width, height = PANEL_INCHES
    file = BytesIO()
    with _STYLE_LOCK, mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width * columns, height * len(metrics)), dpi=DPI, layout="constrained")
        panels = figure.subplots(len(metrics), columns, squeeze=False)
        for metric, row in zip(metrics, panels, strict=True):
            _draw_means(row[0], sweep, metric, summaries[metric.name])
            if has_differences:
                _draw_differences(row[1], sweep, summaries[metric.name])
        if len(sweep.knob_axes) > 1:
            handles, labels = panels[0, 0].get_legend_handles_labels()
            figure.legend(handles, labels, loc="outside upper center", ncols=2 * columns)
        figure.savefig(file, format=suffix.removeprefix("."))
    return file.getvalue()


def _draw_means(
    panel: Axes, sweep: Sweep, metric: Metric, summaries: Sequence[CellSummary]
) -> None:
    _draw_lines(panel, sweep, {summary.cell: summary.estimate for summary in summaries})
    panel.set_ylabel(title_of(metric, sweep), wrap=True)
    seeds = sweep.seed_count
    panel.set_title(f"Mean of {seeds:,} seeds, with its 95% interval" if seeds > 1 else "One seed")


def _draw_differences(panel: Axes, sweep: Sweep, summaries: Sequence[CellSummary]) -> None:
    differences = {each.cell: each.difference for each in summaries if each.difference}
    panel.axhline(0, color="grey", linewidth=0.8)
    _draw_lines(panel, sweep, differences, joined=False)

    baselines = [each.baseline for each in summaries if each.baseline is not None]
    shared = sweep.describe_shared_values(baselines) if baselines else ""
    name = shorten(shared, 2 * MAX_TICK_CHARACTERS) or "the baseline"
    panel.set_title(f"Paired difference from {name}", wrap=True)


def _draw_lines(
    panel: Axes, sweep: Sweep, estimates: Mapping[int, Estimate], joined: bool = True
) -> None:
    """Draw estimates, given by cell, along the first knob. Each value of the second has a line."""
    across, *down = sweep.knob_axes or [Axis("model", (sweep.base.model,))]
    numbers = _as_numbers(across)
    positions = _spread_out(numbers) if numbers else list(range(len(across.values)))
    _label_positions(panel, across, positions)

    points: dict[int, list[tuple[float, Estimate]]] = defaultdict(list)  # by line
    for cell, estimate in estimates.items():
        line, place = divmod(cell, len(across.values))
        points[line].append((positions[place], estimate))

    lines = spread_evenly(len(down[0].values), MAX_LINES) if down else [0]
    for order, line in enumerate(lines):
        # The lines stand a little apart, so that equal values do not hide each other.
        inches = LINE_SPACING_INCHES * (order - (len(lines) - 1) / 2)
        shift = ScaledTranslation(inches, 0, panel.figure.dpi_scale_trans)
        in_order = sorted(points[line], key=lambda point: point[0])
        drawn = panel.errorbar(
            [position for position, _ in in_order],
            [estimate.mean for _, estimate in in_order],
            [_half_width(estimate) for _, estimate in in_order],
            color=f"C{order}",
            marker="o",
            markersize=4 if len(positions) <= 2 * MAX_TICKS else 1,
            linestyle="-" if numbers and joined else "none",
            linewidth=1.2,
            capsize=3 if len(positions) <= 2 * MAX_TICKS else 0,
            label=shorten(down[0].label(line), MAX_TICK_CHARACTERS) if down else None,
        )
        for part in drawn.get_children():
            part.set_transform(panel.transData + shift)
    panel.grid(axis="y", alpha=0.3)


def _label_positions(panel: Axes, axis: Axis, positions: Sequence[float]) -> None:
    low = min(positions)
    high = max(positions)
    margin = (high - low) / min(2 * len(positions), 2 * MAX_TICKS) or 1
    panel.set_xlim(low - margin, high + margin)

    in_order = sorted(range(len(positions)), key=lambda index: positions[index])
    shown = [in_order[place] for place in spread_evenly(len(positions), MAX_TICKS)]
    labels = [shorten(axis.values[index], MAX_TICK_CHARACTERS) for index in shown]
    is_crowded = len("".join(labels)) > CROWDED_CHARACTERS
    panel.set_xticks(
        [positions[index] for index in shown],
        labels,
        rotation=30 if is_crowded else 0,
        horizontalalignment="right" if is_crowded else "center",
    )
    panel.set_xlabel(axis.key)


def _spread_out(numbers: Sequence[float]) -> Sequence[float]:
    """Return the numbers, or their ranks if they would crowd, as 1, 2, 4, ... 64 do."""
    in_order = sorted(numbers)
    narrowest_gap = (in_order[-1] - in_order[0]) / MAX_TICKS
    if all(second - first >= narrowest_gap for first, second in pairwise(in_order)):
        return numbers
    return [bisect_left(in_order, number) for number in numbers]


def _as_numbers(axis: Axis) -> list[float] | None:
    """Return an axis's values as numbers, or None if any is not one."""
    try:
        numbers = [float(value) for value in axis.values]
    except ValueError:
        return None
    return numbers if all(math.isfinite(number) for number in numbers) else None


def _half_width(estimate: Estimate) -> float:
    return math.nan if estimate.high is None else estimate.high - estimate.mean
