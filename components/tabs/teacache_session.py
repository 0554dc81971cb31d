"""The TeaCache tab on one open page: its calibration's state, its job and its views."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from components.files import lasting_folder
from components.live.history import HistoryEntry
from components.live.results import SavedRun
from components.live.scheduler import END_OF_TURN, Priority, Steps
from components.live.services import Services
from components.live.session import Session, View
from components.state.task import Phase, Task
from components.tabs import shipped_calibration as shipped
from components.tabs.jobs import Jobs
from components.views import calibration as calibration_view
from components.views.rendering import render, template_view
from pipelines import FlowRecipe, TriptychError
from pipelines.files import writing
from pipelines.tools.calibration.report import Report
from pipelines.tools.calibration.settings import CalibrationSettings
from pipelines.tools.calibration.start import calibrate_flow_model

NAME = "teacache"
MAX_PICTURES = 6
ABOUT_SHIPPED_PICTURES = (
    "Two prompts at the recommended threshold. Higher dB is closer to all steps."
)
ABOUT_WORST_PICTURES = "The held-out prompts that the cache drew worst. Higher dB is closer."
REPORT_VIEWS = ("verdict", "fits", "pictures")


class TeaCacheSession:
    """Shows the visitor's latest calibration, or else the built-in model's own."""

    def __init__(
        self,
        services: Services,
        session: Session,
        shipped_report: Report | None,
        shipped_samples: Sequence[FlowRecipe],
    ) -> None:
        self.services = services
        self.session = session
        self.jobs = Jobs(services, session)
        self.task = Task()
        self.refusal = ""  # of a saved profile; it stands beside a calibration that is running
        self.render_cost: Callable[[], str] = str
        own = (entry for entry in session.history.entries() if entry.type == "calibration")
        self.shown = next(own, None)
        self._shipped_report = shipped_report
        self._shipped_samples = shipped_samples
        self._shipped_file: Path | None = None
        samples = partial(services.run_all, shipped_samples, session.wake)
        self.jobs.follow(
            "pictures", Task(Phase.RUNNING, is_asked=False), samples, unasked=Priority.STRIP
        )

    def views(self) -> dict[str, View]:
        """Derive the tab's views from its state."""
        if self.shown and not self.shown.run.exists:
            self.shown = None
            self.task = self.task if self.task.is_running else Task()
        progress = self.jobs.status(self.task)
        refusal = self.refusal

        def render_status() -> str:
            return (render("status", "lines", error=refusal) if refusal else "") + progress.render()

        views = self._own_views(self.shown) if self.shown else self._shipped_views()
        views["status"] = View((progress.facts, refusal), render_status)
        views["cost"] = View(self.render_cost, self.render_cost)
        return {f"{NAME}-{name}": view for name, view in views.items()}

    def files(self) -> Iterable[Path]:
        """Return the profile that is on offer."""
        return self.shown.files if self.shown else filter(None, [self._shipped_file])

    def start(self, read_form: Callable[[], tuple[list[FlowRecipe], CalibrationSettings]]) -> None:
        """Calibrate, in place of any calibration that is running. `read_form` may refuse."""
        self.refusal = ""
        self.stop()
        try:
            recipes, settings = read_form()
        except TriptychError as error:
            self.task = Task(Phase.FAILED, error.visitor_message)
            return
        self.task = Task(Phase.RUNNING)
        self.jobs.follow(
            "job", self.task, partial(self._calibrate, self.task, recipes[0], settings)
        )

    def stop(self) -> None:
        """Stop a calibration that is running."""
        self.task.stop()
        self.jobs.cancel("job")

    def forget(self) -> None:
        """Stop, and go back to the calibration that the built-in model ships with."""
        self.stop()
        self.task = Task()
        self.shown = None

    def show(self, entry: HistoryEntry) -> None:
        """Show an earlier calibration."""
        self.shown = entry
        if not self.task.is_running:
            self.task = Task(notes=entry.run.notes)

    def _calibrate(self, task: Task, like: FlowRecipe, settings: CalibrationSettings) -> Steps:
        report_progress = self.jobs.progress_reporter(task)
        runs_done = 0
        events = calibrate_flow_model(
            like.model, settings, self.services.limited_engine, width=like.width, height=like.height
        )
        with closing(events):
            for event in events:
                if isinstance(event, Report):
                    self._finish(task, event)
                    continue
                report_progress(event)
                has_ended_a_run = event.unit == "run" and event.done > runs_done
                runs_done = event.done if has_ended_a_run else runs_done
                yield END_OF_TURN if has_ended_a_run else None

    def _finish(self, task: Task, report: Report) -> None:
        with self.session.changing():
            if task is not self.task or not task.is_running:
                return
            file = _write_profile(report)
            fields = {"model": report.profile.model}
            summary = f"{report.prompt_count} prompts, {report.steps} steps. {report.verdict}"
            entry = HistoryEntry(
                SavedRun("", fields, [file], summary, report.notes), type="calibration"
            )
            pictures = report.pictures[:MAX_PICTURES]
            entry.write_views(
                {
                    "verdict": calibration_view.render_verdict(report, file, is_shipped=False),
                    "fits": calibration_view.render_fits(report),
                    "pictures": render(
                        "calibration", "pictures", pictures=pictures, about=ABOUT_WORST_PICTURES
                    ),
                }
            )
            self.session.history.add(entry)
            self.shown = entry
            task.notes = report.notes
            task.finish("Finished.")

    def _own_views(self, entry: HistoryEntry) -> dict[str, View]:
        def read(name: str) -> str:
            return entry.read_views()[name]

        return {name: View(entry.name, partial(read, name)) for name in REPORT_VIEWS}

    def _shipped_views(self) -> dict[str, View]:
        report = self._shipped_report
        if report is None:
            empty = template_view(
                "result", "empty", text="Calibrate shows what skipping steps buys here."
            )
            return {"verdict": empty, "fits": View(None, str), "pictures": View(None, str)}

        if not (self._shipped_file and self._shipped_file.exists()):
            self._shipped_file = _write_profile(report)
        file = self._shipped_file
        made = shipped.finished_samples(self._shipped_samples, self.services.results)

        def render_pictures() -> str:
            pictures = shipped.captioned_pictures(made)
            return render(
                "calibration", "pictures", pictures=pictures, about=ABOUT_SHIPPED_PICTURES
            )

        return {
            "verdict": View(file, partial(calibration_view.render_verdict, report, file, True)),
            "fits": View(None, partial(calibration_view.render_fits, report)),
            "pictures": View(len(made), render_pictures, is_slow=True),
        }


def _write_profile(report: Report) -> Path:
    return writing.write_new_file(report.to_json().encode(), lasting_folder() / report.file_name)
