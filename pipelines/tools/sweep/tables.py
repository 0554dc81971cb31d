"""A sweep's runs and its summary as tables: in HTML for a browser, and in text for a terminal."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader

from pipelines.core.metrics import BaselineMetric, Metric
from pipelines.tools.columns import align_columns
from pipelines.tools.sweep.layout import Layout, spread_evenly
from pipelines.tools.sweep.measuring import FinishedRun
from pipelines.tools.sweep.plan import Sweep
from pipelines.tools.sweep.statistics import CellSummary

MAX_SUMMARY_ROWS = 40  # for one metric
MAX_LABEL_CHARACTERS = 60
VERDICT_WORDS = {
    "higher": "higher than",
    "lower": "lower than",
    "equal": "equal to",
    "unclear": "not clearly different from",
    "": "from",
}
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class SummaryTable(NamedTuple):
    """One metric's means and differences, in words."""

    header: list[str]
    rows: list[list[str]]
    footer: str

    def to_text(self) -> str:
        """Return it with its columns lined up."""
        return "\n".join([*align_columns([self.header, *self.rows]), self.footer]).rstrip()


def render_runs(
    sweep: Sweep,
    finished: Mapping[int, FinishedRun],
    address: Callable[[Path], str],
    template: str = "table.html",
) -> str:
    """Return the runs side by side. `address` says where a browser finds a run's file."""
    return TEMPLATES.get_template(template).render(
        layout=Layout.of(sweep),
        runs=finished,
        address=address,
        makes_pictures=sweep.makes_pictures,
    )


def summary_table(sweep: Sweep, metric: Metric, summaries: Sequence[CellSummary]) -> SummaryTable:
    """Put one metric's summaries into words. Of very many cells, it takes evenly spread ones."""
    rows = []
    for index in spread_evenly(len(summaries), MAX_SUMMARY_ROWS):
        summary = summaries[index]
        difference = comparison = ""
        if summary.difference and summary.baseline is not None:
            difference = summary.difference.describe(signed=True)
            comparison = f"{VERDICT_WORDS[summary.verdict]} {_label(sweep, summary.baseline)}"
        estimate = summary.estimate
        label = _label(sweep, summary.cell)
        rows.append([label, str(estimate.count), estimate.describe(), difference, comparison])

    interval = " [95% interval]" if sweep.seed_count > 1 else ""
    header = [
        title_of(metric, sweep),
        "Seeds",
        f"Mean{interval}",
        f"Paired difference{interval}",
        "",
    ]
    footer = f"These are {len(rows)} of {len(summaries):,} cells." if summaries[len(rows) :] else ""
    if isinstance(metric, BaselineMetric):
        footer += (
            f" This is likeness to {_name_baselines(sweep)}, and not quality. That cell has no "
            "value, so differences are from the next."
        )
    return SummaryTable(header, rows, footer.strip())


def title_of(metric: Metric, sweep: Sweep) -> str:
    """Return a metric's label, with the cells that it measures against, if it does."""
    is_relative = isinstance(metric, BaselineMetric)
    return f"{metric.label} against {_name_baselines(sweep)}" if is_relative else metric.label


def _name_baselines(sweep: Sweep) -> str:
    return shorten(sweep.describe_shared_values(cell.baseline for cell in sweep.cells))


def shorten(label: str, most: int = MAX_LABEL_CHARACTERS) -> str:
    """Return a label on one line, with its middle left out if it is long."""
    line = " ".join(label.split())
    if len(line) <= most:
        return line
    kept = (most - 3) // 2
    return f"{line[:kept]}...{line[-kept:]}"


def _label(sweep: Sweep, cell: int) -> str:
    return shorten(sweep.cells[cell].label or sweep.base.model)
