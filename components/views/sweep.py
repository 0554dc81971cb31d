"""A sweep's cells, what it found, and the buttons that share it."""

from pathlib import Path

from markupsafe import Markup

from components.views.rendering import render
from components.views.result import link_query
from pipelines import SweepResult


def render_cells(table: str, is_earlier: bool) -> str:
    """Show the HTML of a sweep's cells, marked if the controls have moved on."""
    return render("sweep", "cells", table=Markup(table), is_earlier=is_earlier)


def render_grid(grid: Path) -> str:
    """Show a sweep's saved grid in place of its cells."""
    return render("sweep", "grid", grid=grid)


def render_findings(result: SweepResult, grid: Path | None, csv: Path, plot: Path | None) -> str:
    """Return the buttons, and with a plot also each metric's summary."""
    return render(
        "sweep",
        "findings",
        query=link_query(result.to_dict()),
        grid=grid,
        csv=csv,
        plot=plot,
        tables=result.summary_tables() if plot else [],
    )
