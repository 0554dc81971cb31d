"""The one way by which a program's run reaches the queue: from Gradio's client, MCP or /v1."""

import math
import queue
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from typing import Any, TypeVar

import anyio
import gradio as gr
from starlette.requests import Request

import pipelines
from components.gradio_internals import set_current_request
from components.live.scheduler import Job, Priority, Steps
from components.live.services import ProgressThrottle, Services
from components.live.visitors import Visitor
from pipelines.core.recipe import Recipe

Item = TypeVar("Item")
CallEvent = pipelines.Progress | pipelines.Sound | pipelines.Result

SECONDS_BETWEEN_ANSWERS = 1  # to a call that is waiting for its turn


def run_in_turn(
    recipe: Recipe, services: Services, request: gr.Request, with_sound: bool = False
) -> Generator[CallEvent, None, None]:
    """Run a recipe among the page's jobs, and yield its events here. Close it to stop the run.

    `request` is the caller's own, and tells one caller from another. `with_sound` asks for the
    pieces of the speech as they are made.
    """
    events: queue.SimpleQueue[CallEvent | pipelines.TriptychError] = queue.SimpleQueue()

    def work() -> Steps:
        set_current_request(request)
        throttle = ProgressThrottle()
        stream = services.limited_engine.run(pipelines.stream, recipe, previews=with_sound)
        with closing(stream):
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
            if isinstance(event, pipelines.TriptychError):
                raise event
            yield event
            if isinstance(event, pipelines.Result):
                return
    finally:
        job.cancel()


def describe_result(recipe: Recipe, result: pipelines.Result, services: Services) -> dict[str, Any]:
    """Return the facts about a run that its caller gets beside the files."""
    return result.to_dict() | {"notes": [*services.engine.notes(recipe), *result.notes]}


async def iterate_in_threads(items: Generator[Item, None, None]) -> AsyncGenerator[Item, None]:
    """Yield a blocking generator's items, none of which may be None. Closing this closes it."""
    # The queue bounds the callers who wait. They must not use up the threads that serve the page.
    no_limit = anyio.CapacityLimiter(math.inf)
    with closing(items):
        while True:
            item = await anyio.to_thread.run_sync(next, items, None, limiter=no_limit)
            if item is None:
                return
            yield item


def as_gradio_request(request: Request) -> gr.Request:
    """Return a request in the form in which the queue and ZeroGPU expect to know a caller."""
    return gr.Request(request, username=request.scope.get("user"))
