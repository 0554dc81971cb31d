"""Turning a blocking call that reports its progress into a generator, which can be stopped."""

import queue
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

Report = TypeVar("Report")
Answer = TypeVar("Answer")


class _Stopped(BaseException):
    """Unwinds the call. It is no `Exception`, so that nothing on the way catches it."""


def in_steps(call: Callable[[Callable[[Report], None]], Answer]) -> Generator[Report, None, Answer]:
    """Run `call(report)`, yield whatever it reports, and return its answer or raise its error.

    The call has a thread of its own, but runs only while its next report is being waited for.
    Closing the generator ends it at the report where it stands.
    """
    from_call: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    may_go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def report(value: Report) -> None:
        from_call.put(("report", value))
        if not may_go_on.get():
            raise _Stopped

    def work() -> None:
        try:
            from_call.put(("answer", call(report)))
        except BaseException as error:
            from_call.put(("error", error))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        while True:
            kind, value = from_call.get()
            if kind == "error":
                raise value
            if kind == "answer":
                answer: Answer = value
                return answer
            yield value
            may_go_on.put(True)
    finally:
        may_go_on.put(False)
        thread.join()  # the model must be idle before another run gets it
