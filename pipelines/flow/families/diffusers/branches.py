"""Taking over a pipeline's guidance: its denoiser's two passes, and the mixing of their outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pipelines.core.traces import BranchName
from pipelines.flow.families.diffusers.description import call_of
from pipelines.flow.families.diffusers.guidance import guidance_of
from pipelines.flow.families.diffusers.latents import LatentLayout
from pipelines.flow.family import PictureRequest
from pipelines.flow.methods import BoundRule
from pipelines.flow.schedule import Evaluation

EPSILON = 1e-8


class PipelineBranches:
    """The two branches of a known pipeline, in one picture.

    Outside the guidance interval, the pipeline is handed the prompt's output for both branches.
    Whatever its formula, it then follows the prompt.
    """

    def __init__(self, request: PictureRequest, evaluation: Callable[[], Evaluation]) -> None:
        """Calling `evaluation` tells where the pipeline is in its run."""
        self.settings = request.settings
        self.evaluation = evaluation
        call = call_of(self.settings.entry)
        self.guidance = guidance_of(call)
        scale = self.settings.cfg - call.unguided_cfg + 1  # to a rule, 1 is always no guidance
        self.rule = BoundRule(request, scale, is_renormed=self.guidance.renorm is not None)
        self.outputs: dict[BranchName, Tensor] = {}  # of the current step, with no batch axis

    def forward(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Stand in for the denoiser's `forward`, and return its tuple of one batch."""
        order = self.guidance.order
        if not self.guidance.is_batched:
            name: BranchName = "negative" if self.outputs else "prompt"
            if self._runs(name):
                self.outputs[name] = forward(*args, **kwargs)[0][0]
            return (self._output_of(name)[None],)

        if self.settings.guides_every_step:
            output = forward(*args, **kwargs)
            self.outputs = dict(zip(order, output[0], strict=True))
            return output

        # One pass for each branch, so that TeaCache sees the prompt's in every step, and first.
        for name in ("prompt", "negative"):
            if self._runs(name):
                row = order.index(name)
                row_args = [_take_row(value, row) for value in args]
                row_kwargs = {key: _take_row(value, row) for key, value in kwargs.items()}
                self.outputs[name] = forward(*row_args, **row_kwargs)[0][0]
        return (torch.stack([self._output_of(name) for name in order]),)

    def take_velocities(self, latents: Tensor) -> dict[BranchName, Tensor]:
        """End a step, and return its branches in the shape of its latents, toward the picture."""
        sign = 1 if self.guidance.points_at_picture else -1
        outputs, self.outputs = self.outputs, {}
        # Any input images' tokens, or a learned variance, come after the velocity.
        return {
            name: sign * output[: latents.shape[1]].reshape(latents.shape).float()
            for name, output in outputs.items()
        }

    def apply_rule(
        self, velocities: dict[BranchName, Tensor], latents: Tensor, layout: LatentLayout
    ) -> Tensor:
        """Mix the branches by the recipe's rule, and then renorm as the pipeline would."""
        prompt = velocities["prompt"]
        conditional = layout.to_grid(prompt)
        unconditional = layout.to_grid(velocities["negative"])
        grid = self.rule(conditional, unconditional, layout.to_grid(latents), self.evaluation())
        guided = layout.from_grid(grid)
        if self.guidance.renorm is None:
            return guided
        ratio = prompt.norm(dim=-1, keepdim=True) / (guided.norm(dim=-1, keepdim=True) + EPSILON)
        return guided * (ratio.clamp(max=1) if self.guidance.renorm == "limit" else ratio)

    def _runs(self, name: BranchName) -> bool:
        return name == "prompt" or self.settings.guides_at(self.evaluation().time)

    def _output_of(self, name: BranchName) -> Tensor:
        return self.outputs.get(name, self.outputs["prompt"])


def _take_row(argument: Any, row: int) -> Any:
    """Return one branch's part of a denoiser's argument. Some batches are lists."""
    return argument[row : row + 1] if isinstance(argument, Tensor | list) else argument
