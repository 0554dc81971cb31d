"""The lines under a result: how a run is going, and then its facts and notes."""

from components.live.session import View
from components.state.task import Phase, Task
from components.views.rendering import template_view
from pipelines import Progress
from pipelines.core.entry import format_bytes


def status_view(task: Task, jobs_ahead: int, awaits_gpu: bool) -> View:
    """Show a progress bar while a task runs, and otherwise how it ended."""
    if task.is_running:
        text = "Waiting for a GPU…" if awaits_gpu else _describe_progress(task.progress, jobs_ahead)
        return template_view("status", "running", text=text, progress=task.progress)
    if task.phase == Phase.FAILED:
        return template_view("status", "lines", notes=task.notes, error=task.message)
    return template_view("status", "lines", notes=task.notes, text=task.message)


def _describe_progress(progress: Progress | None, jobs_ahead: int) -> str:
    if jobs_ahead:
        return f"Waiting for its turn: {jobs_ahead} ahead"
    if progress is None:
        return "Working…"
    if progress.unit == "byte":
        if progress.done == progress.total:
            return "Loading the model…"
        return f"Downloading: {format_bytes(progress.done)} of {format_bytes(progress.total)}"
    # Runs are counted as they end, but people expect the number of the one that is going.
    number = min(progress.done + 1, progress.total) if progress.unit == "run" else progress.done
    return f"{progress.unit.capitalize()} {number} of {progress.total}"
