"""Ending a server quietly on Ctrl-C or SIGTERM, whatever it is doing."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def exiting_on_signal(clean_up: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Within the block, a stop signal calls `clean_up` and then ends the process with code 0.

    Python's usual exit aborts if another thread is inside torch, and a step or a load may last for
    minutes. So nothing is waited for. A second signal does not wait for `clean_up` either.
    """

    def exit_now(*_: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, RuntimeError):  # it is closed, or was being written to
                stream.flush()
        os._exit(0)

    def clean_up_and_exit(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, exit_now)
        try:
            clean_up()
        finally:
            exit_now()

    earlier = {number: signal.signal(number, clean_up_and_exit) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
