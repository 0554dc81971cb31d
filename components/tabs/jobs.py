"""Keeping the scheduler's jobs in step with the tasks of one part of a page."""

from collections.abc import Callable

from components.live.scheduler import Job, Priority, Steps
from components.live.services import ProgressThrottle, Services
from components.live.session import Session, View
from components.state.task import Task
from components.views.status import render_status
from pipelines import DownloadError, Progress, TriptychError

AFTER_FAILED_DOWNLOAD = "Try again, or choose a model that is ready on this machine."


class Jobs:
    """One job for each running task. A task that is stopped or replaced loses its job."""

    def __init__(self, services: Services, session: Session, prefix: str) -> None:
        """`prefix` tells this part's jobs from the page's others."""
        self.services = services
        self.session = session
        self._prefix = prefix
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
        if not task.is_running:
            self.cancel(name)
        elif job:
            job.priority = priority
        else:
            job = Job(lambda: _with_next_step(work()), priority, task.fail, self.session.wake)
            self.cancel(name)
            self._started[name] = (task, job)
            try:
                check()
                self.services.start(self.session, f"{self._prefix} {name}", job)
            except TriptychError as error:
                task.fail(error.visitor_message)

    def cancel(self, name: str) -> None:
        """Cancel the job of this name, if there is one."""
        self._started.pop(name, None)
        self.session.cancel_job(f"{self._prefix} {name}")

    def has_job(self, task: Task) -> bool:
        """Whether a job has been started for this task."""
        return self._job_of(task) is not None

    def stop_orphans(self) -> None:
        """Stop the tasks whose jobs have ended without them, as when the connection was lost."""
        for task, job in self._started.values():
            if not job.is_active:
                task.stop()

    def status(self, task: Task) -> View:
        """Return the view of how a task stands."""
        job = self._job_of(task)
        jobs_ahead = self.services.scheduler.jobs_ahead(job) if job and task.is_running else 0
        awaits_gpu = job is not None and job.is_waiting_for_gpu
        facts = (task, task.phase, task.progress, jobs_ahead, awaits_gpu)
        return View(facts, lambda: render_status(task, jobs_ahead, awaits_gpu))

    def progress_reporter(self, task: Task, quiet_seconds: float = 0) -> Callable[[Progress], None]:
        """Return the function with which a job tells the page how far its task has come."""
        throttle = ProgressThrottle(quiet_seconds)

        def report(progress: Progress) -> None:
            if throttle.is_due(progress):
                task.progress = progress
                self.session.wake()

        return report

    def _job_of(self, task: Task) -> Job | None:
        return next((job for started, job in self._started.values() if started is task), None)


def _with_next_step(steps: Steps) -> Steps:
    """Tell a visitor what they can do about a failed download. The host's remedy is not theirs."""
    try:
        yield from steps
    except DownloadError as error:
        message = f"{error.visitor_message} {AFTER_FAILED_DOWNLOAD}"
        raise DownloadError(message, host_advice=error.host_advice) from None
