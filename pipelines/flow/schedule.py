"""The times of a run's steps, and those at which a solver evaluates the velocity.

Time runs from 0, which is pure noise, to 1, which is the picture.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pipelines.core.errors import InputError
from pipelines.teacache.gate import Step


class Evaluation(NamedTuple):
    """One evaluation of the guided velocity. A solver's step has one or more."""

    time: float
    step_index: int  # of the solver's step, from 0
    gate_step: Step | None = None  # to TeaCache, each evaluation is a step of its own


def schedule(steps: int, shift: float) -> list[float]:
    """Return `steps + 1` times from 0 to exactly 1. A shift above 1 puts more near the noise."""
    if steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}.")
    if not 0 < shift < math.inf:
        raise InputError(f"time_shift must be a number above 0, not {shift}.")
    return [i / (i + shift * (steps - i)) for i in range(steps + 1)]


def rehearse(solver: Callable[..., Any], times: Sequence[float]) -> list[float]:
    """Return the time of each evaluation, by running a built-in solver on the number 0."""
    evaluation_times = []

    def velocity(x: float, time: float) -> float:
        evaluation_times.append(time)
        return 0.0

    for time, next_time in pairwise(times):
        solver(velocity, 0.0, time, next_time)
    return evaluation_times
