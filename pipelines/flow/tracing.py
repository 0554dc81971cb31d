"""Recording, for each denoising step of a picture, where each guidance branch was heading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipelines.core.traces import BranchName, FlowTrace, Trace
from pipelines.flow.schedule import Evaluation


class Tracer:
    """Keeps small copies of one picture's latents, on the host."""

    def __init__(self, channels: int | None = None) -> None:
        """Keep only so many of the first channels, or with None all."""
        self.channels = channels
        self.times: list[float] = []
        self.step_indices: list[int] = []
        self.noisy: list[Tensor] = []
        self.guided: list[Tensor] = []
        self.branches: dict[BranchName, dict[int, Tensor]] = defaultdict(dict)  # by step

    def record(
        self,
        evaluation: Evaluation,
        latents: Tensor,
        branches: Mapping[BranchName, Tensor],
        guided: Tensor,
    ) -> None:
        """Keep the noisy latents, and what each velocity predicts. All are [1, C, H, W]."""

        def predict(velocity: Tensor) -> Tensor:
            return self._to_host(latents + (1 - evaluation.time) * velocity)

        self.times.append(evaluation.time)
        self.step_indices.append(evaluation.step_index)
        self.noisy.append(self._to_host(latents))
        self.guided.append(predict(guided))
        for name, velocity in branches.items():
            self.branches[name][len(self.times) - 1] = predict(velocity)

    def record_final_latents(self, latents: Tensor) -> None:
        """Take note of where the last step ended. The picture shows that, so they are not kept."""

    def finish(self, skipped_steps: frozenset[int]) -> Trace | None:
        """Return everything that was recorded, or None if no step was."""
        if not self.times:
            return None
        not_run = torch.full_like(self.noisy[0], torch.nan)
        branch_predictions = {
            name: _stack([by_step.get(step, not_run) for step in range(len(self.times))])
            for name, by_step in self.branches.items()
        }
        return FlowTrace(
            times=self.times,
            step_indices=self.step_indices,
            noisy_latents=_stack(self.noisy),
            predicted_latents=_stack(self.guided),
            branch_predictions=branch_predictions,
            skipped_steps=skipped_steps,
        )

    def _to_host(self, latents: Tensor) -> Tensor:
        return latents[:, : self.channels].to("cpu", torch.float16, copy=True)


def _stack(steps: Sequence[Tensor]) -> NDArray[np.float16]:
    return torch.cat(list(steps)).numpy()
