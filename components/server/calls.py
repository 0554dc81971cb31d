"""The one way by which a program's run reaches the queue: from Gradio's client, MCP or /v1."""

import queue
from collections.abc import Generator
from contextlib import closing
from typing import Any

import gradio as gr

import pipelines
from components.gradio_internals import set_current_request
from components.live.gpu_errors import as_triptych_error
from components.live.scheduler import QUEUE_IS_FULL, Job, Priority, QueueFullError, Steps
from components.live.services import ProgressThrottle, Services
from components.live.visitors import Visitor
from pipelines.core.recipe import Recipe

CallEvent = pipelines.Progress | pipelines.Sound | pipelines.Result

SECONDS_BETWEEN_ANSWERS = 1  # to a call that is waiting for its turn


def run_in_turn(
    recipe: Recipe, services: Services, request: gr.Request, with_sound: bool = False
) -> Generator[CallEvent, None, None]:
    """Run a recipe among the page's jobs, and yield its events here. Close it to stop the run.

    `request` is the caller's own, and tells one caller from another. `with_sound` asks for the
    pieces of the speech as they are made.
    """
    events: queue.SimpleQueue[CallEvent | pipelines.TriptychError | str] = queue.SimpleQueue()

    def work() -> Steps:
        set_current_request(request)
        try:
            yield from pass_on_events()
        except pipelines.InputError as error:  # the caller's fault, which a message would not tell
            events.put(error)
        except gr.Error as error:
            events.put(as_triptych_error(error))

    def pass_on_events() -> Steps:
        throttle = ProgressThrottle()
        with closing(services.engine.run(pipelines.stream, recipe, previews=with_sound)) as stream:
            for event in stream:
                if isinstance(event, pipelines.Result):
                    events.put(event)
                    return
                if isinstance(event, pipelines.Sound):
                    events.put(event)
                if (
                    isinstance(event, pipelines.Progress)
                    and events.empty()
                    and throttle.is_due(event)
                ):
                    events.put(event)
                yield None

    services.require_allowed([recipe], request=request)
    job = Job(work, Priority.ASKED, on_error=events.put, visitor=Visitor.of_program(request))
    job.limits = services.limits_for(request)
    services.scheduler.submit(job)
    try:
        while True:
            try:
                event = events.get(timeout=SECONDS_BETWEEN_ANSWERS)
            except queue.Empty:
                if services.scheduler.jobs_ahead(job):  # so that a caller who waits can leave
                    yield pipelines.Progress(0, 1, "run")
                elif job.is_waiting_for_gpu:
                    yield pipelines.Progress(0, 1, "gpu")
                continue
            if event is QUEUE_IS_FULL:  # it has lost its place to someone who had fewer
                raise QueueFullError(QUEUE_IS_FULL)
            if isinstance(event, str):
                raise pipelines.GenerationError(event)
            if isinstance(event, pipelines.TriptychError):
                raise event
            yield event
            if isinstance(event, pipelines.Result):
                return
    finally:
        job.cancelled = True


def describe_result(recipe: Recipe, result: pipelines.Result, services: Services) -> dict[str, Any]:
    """Return the facts about a run that its caller gets beside the files."""
    return result.to_dict() | {"notes": [*services.engine.notes(recipe), *result.notes]}
