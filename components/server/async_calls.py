"""Following a run from the web server's event loop, which must never wait for one."""

import math
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from typing import TypeVar

import anyio
import gradio as gr
from starlette.requests import Request

Item = TypeVar("Item")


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
