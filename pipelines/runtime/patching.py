"""Wrapping one object's method for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any


@contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Within a `with` block, turn each call of a method into `wrapper(method, *its arguments)`."""
    own = vars(owner).get(name)  # another library may have wrapped it already
    method = getattr(owner, name)
    # Pipelines read a method's signature to decide what to pass it.
    vars(owner)[name] = update_wrapper(partial(wrapper, method), method)
    try:
        yield
    finally:
        del vars(owner)[name]
        if own is not None:
            vars(owner)[name] = own
