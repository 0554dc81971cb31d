"""A gate stands around a transformer's blocks, and decides at each step whether they run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:  # importing `pipelines` must not import torch
    from torch import Tensor


class Step(NamedTuple):
    """One denoising step of a run."""

    number: int  # from 0
    times: Sequence[float]  # of all the run's steps, rising from 0 at the noise toward 1

    @property
    def time(self) -> float:
        """The time at which this step starts."""
        return self.times[self.number]

    @property
    def length(self) -> float:
        """The time since the step before."""
        return self.time - self.times[self.number - 1]


class Gate(Protocol):
    """One guidance branch's gate: a `StepCache` in a run, or a `Probe` in a calibration.

    At each step the model asks `skips`, and then calls `predict` or `computed`. All tensors are
    hidden states, [B, tokens, width].
    """

    def skips(self, step: Step, signal: Callable[[], Tensor]) -> bool:
        """Whether to skip the blocks. Calling `signal` gives the first block's modulated input."""

    def computed(self, step: Step, blocks_input: Tensor, blocks_output: Tensor) -> None:
        """Take note of a step in which the blocks ran."""

    def predict(self, step: Step, blocks_input: Tensor) -> Tensor:
        """Return a stand-in for the blocks' output in a skipped step."""


def run_gated(
    gate: Gate | None,
    step: Step | None,
    blocks_input: Tensor,
    signal: Callable[[], Tensor],
    run_blocks: Callable[[], Tensor],
) -> Tensor:
    """Return the blocks' output: by running them, or from a gate that skips this step."""
    if gate is None or step is None:
        return run_blocks()
    if gate.skips(step, signal):
        return gate.predict(step, blocks_input)
    blocks_output = run_blocks()
    gate.computed(step, blocks_input, blocks_output)
    return blocks_output
