"""Calling a recipe's guidance rule and its solver. Our own are in `pipelines/methods/`."""

from collections.abc import Callable
from typing import Any, Literal

from torch import Tensor

from pipelines.flow.family import PictureRequest
from pipelines.flow.schedule import Evaluation
from pipelines.methods.calling import bind
from pipelines.methods.method import Step

RESCALE_NOTE = (
    "This model's renorm follows the guidance rule, and undoes most of what rescale does."
)


class _BoundMethod:
    """A method with its knobs set, and what it remembers from step to step of one picture."""

    def __init__(self, request: PictureRequest, role: Literal["guidance", "solver"]) -> None:
        self.settings = request.settings
        seed = request.generator.initial_seed()
        self.function = bind(self.settings.method(role), self.settings, seed)
        self.state: dict[Any, Any] = {}

    def step(self, index: int, latents: Tensor, time: float) -> Step:
        """Return what the method is told of the run."""
        count = self.settings.steps_to_run
        return Step(index, count, latents, self.state, time, is_edit=bool(self.settings.image))


class BoundRule(_BoundMethod):
    """The guidance rule of one picture."""

    def __init__(self, request: PictureRequest, scale: float, is_renormed: bool = False) -> None:
        """`is_renormed` says that the model then brings the result to the prompt's length."""
        super().__init__(request, "guidance")
        self.scale = scale
        if is_renormed and self.settings.method("guidance").name == "rescale":
            request.run.notes.append(RESCALE_NOTE)

    def __call__(
        self, conditional: Tensor, unconditional: Tensor, latents: Tensor, evaluation: Evaluation
    ) -> Tensor:
        """Mix two velocities that point at the picture. All tensors are [1, C, H, W], float32."""
        step = self.step(evaluation.step_index, latents, evaluation.time)
        return self.function(conditional, unconditional, self.scale, step)


class BoundSolver(_BoundMethod):
    """The solver of one picture."""

    def __init__(self, request: PictureRequest) -> None:
        super().__init__(request, "solver")
        self.times = self.settings.step_times

    def __call__(
        self, velocity: Callable[[Tensor, float], Tensor], x: Tensor, time: float, next_time: float
    ) -> Tensor:
        """Take one step of the latents [1, C, H, W]."""
        step = self.step(self.times.index(time), x, time)
        return self.function(velocity, x, time, next_time, step)
