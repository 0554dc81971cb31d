"""Keeping the scheduler's jobs in step with the tasks of one part of a page."""

from collections.abc import Callable
from functools import partial

from components.live.scheduler import Job, Priority, Steps
from components.live.services import ProgressThrottle, Services
from components.live.session import Session, View
from components.live.visitors import Visitor
from components.state.task import Task
from components.views.status import status_view
from pipelines import DownloadError, Progress, TriptychError

AFTER_FAILED_DOWNLOAD = "Try again, or choose a model that is ready on this machine."


class Jobs:
    """One job for each running task. A task that is stopped or replaced loses its job."""

    def __init__(self, services: Services, session: Session) -> None:
        self.services = services
        self.session = session
        self._started: dict[str, tuple[Task, Job]] = {}

    def follow(
        self,
        name: str,
        task: Task,
        work: Callable[[], Steps],
        check: Callable[[], object] = lambda: None,
        unasked: Priority = Priority.LIVE,
    ) -> None:
        """Start, keep or cancel the job of this name, as its task requires.

        Args:
            name: What the job is for, such as "strip".
            task: The part's current task for that.
            work: What a new job is to do.
            check: Raises an error if the server's limits refuse that.
            unasked: Its priority if no button started it.
        """
        priority = Priority.ASKED if task.is_asked else unasked
        job = self._job_of(task)
        if job and task.is_running:
            job.priority = priority
            return
        self.cancel(name)
        if task.is_running:
            try:
                check()
                self._started[name] = (task, self._submit(task, work, priority))
            except TriptychError as error:
                _fail(task, error)

    def cancel(self, name: str) -> None:
        """Cancel the job of this name, if there is one."""
        if name in self._started:
            _, job = self._started.pop(name)
            job.cancel()

    def has_job(self, task: Task) -> bool:
        """Whether a job has been started for this task."""
        return self._job_of(task) is not None

    def status(self, task: Task) -> View:
        """Return the view of how a task stands."""
        job = self._job_of(task)
        jobs_ahead = self.services.scheduler.jobs_ahead(job) if job and task.is_running else 0
        awaits_gpu = job is not None and job.is_waiting_for_gpu
        return status_view(task, jobs_ahead, awaits_gpu)

    def progress_reporter(self, task: Task, quiet_seconds: float = 0) -> Callable[[Progress], None]:
        """Return the function with which a job tells the page how far its task has come."""
        throttle = ProgressThrottle(quiet_seconds)

        def report(progress: Progress) -> None:
            if throttle.is_due(progress):
                task.progress = progress
                self.session.wake()

        return report

    def _submit(self, task: Task, work: Callable[[], Steps], priority: Priority) -> Job:
        def on_change() -> None:
            if not job.is_active:  # such as when the page's connection was lost
                task.stop()
            self.session.wake()

        visitor = Visitor.of_page(self.session.new_secret)
        limits = self.services.limits_for()
        job = Job(work, priority, partial(_fail, task), on_change, visitor, limits)
        self.services.scheduler.submit(job)
        self.session.add_job(job)
        return job

    def _job_of(self, task: Task) -> Job | None:
        return next((job for started, job in self._started.values() if started is task), None)


def _fail(task: Task, error: TriptychError) -> None:
    advice = f" {AFTER_FAILED_DOWNLOAD}" if isinstance(error, DownloadError) else ""
    task.fail(error.visitor_message + advice)
