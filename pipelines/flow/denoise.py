"""The denoising loop: a solver follows the velocity from the noise to the picture."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from pipelines.flow.schedule import Evaluation
from pipelines.teacache.gate import Step

MAX_EVALUATIONS_PER_STEP = 100  # a run can be stopped only between steps

# Given noisy latents [1, C, H, W], returns the direction from the noise toward the picture.
Velocity = Callable[[Tensor, Evaluation], Tensor]
# Called as `solver(velocity, x, time, next_time)`, it returns the latents at the next time.
Solver = Callable[[Callable[[Tensor, float], Tensor], Tensor, float, float], Tensor]


class SolverStep(NamedTuple):
    """The state after one step."""

    latents: Tensor
    predicted_latents: Tensor  # where they would end if this step's direction held to time 1


def denoise(
    solver: Solver,
    velocity: Velocity,
    start: Tensor,
    times: Sequence[float],
    evaluation_times: Sequence[float] | None = None,
) -> Iterator[SolverStep]:
    """Step latents [1, C, H, W] from each time to the next, and yield the state after each step.

    TeaCache can act only if it is given the `evaluation_times` of the whole run.
    """
    counts: list[int] = []  # of the evaluations in each step so far

    def evaluate(step_index: int, x: Tensor, time: float) -> Tensor:
        if counts[step_index] == MAX_EVALUATIONS_PER_STEP:  # `bind` adds the solver's name
            raise ValueError(f"a step may call velocity at most {MAX_EVALUATIONS_PER_STEP} times")
        gate_step = Step(sum(counts), evaluation_times) if evaluation_times else None
        counts[step_index] += 1
        return velocity(x, Evaluation(time, step_index, gate_step))

    latents = start
    for step_index, (time, next_time) in enumerate(pairwise(times)):
        counts.append(0)
        stepped = solver(partial(evaluate, step_index), latents, time, next_time)
        direction = (stepped - latents) / (next_time - time)
        latents = stepped
        yield SolverStep(latents, latents + (1 - next_time) * direction)
