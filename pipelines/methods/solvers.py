"""The solvers: each takes the latents from one time to the next, by following the velocity."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pipelines.methods.declaration import solver

if TYPE_CHECKING:
    from torch import Tensor

Velocity = Callable[["Tensor", float], "Tensor"]


@solver(evaluations=1)
def euler(velocity: Velocity, x: "Tensor", time: float, next_time: float) -> "Tensor":
    """Take the step with the velocity at its start."""
    return x + (next_time - time) * velocity(x, time)


@solver
def midpoint(velocity: Velocity, x: "Tensor", time: float, next_time: float) -> "Tensor":
    """Take the step with the velocity that is found halfway along it."""
    length = next_time - time
    halfway = x + length / 2 * velocity(x, time)
    return x + length * velocity(halfway, (time + next_time) / 2)


@solver
def heun(velocity: Velocity, x: "Tensor", time: float, next_time: float) -> "Tensor":
    """Take the step with the mean of the velocities at its two ends.

    The last step is Euler's, as in Karras et al. (2022): with no noise left, a model cannot tell
    which way the noise lay.
    """
    length = next_time - time
    direction = velocity(x, time)
    if next_time < 1:
        direction = (direction + velocity(x + length * direction, next_time)) / 2
    return x + length * direction
