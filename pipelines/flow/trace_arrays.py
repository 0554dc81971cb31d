"""A flow run's full trace: recording it, and the arrays that `trace=True` gives."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pipelines.core.traces import Arrays, BranchName, Trace, require_trace_fits
from pipelines.flow.schedule import Evaluation
from pipelines.flow.settings import FlowSettings
from pipelines.flow.tracing import Tracer

Latents = NDArray[np.float32]  # [C, H, W]


@dataclass
class FullFlowTrace(Trace):
    """All that one picture's solver saw, in float32."""

    times: list[float] = field(default_factory=list)
    step_indices: list[int] = field(default_factory=list)
    # By the array's name, and then by the evaluation. A branch may be missing from some.
    rows: dict[str, dict[int, Latents]] = field(default_factory=lambda: defaultdict(dict))
    final_latents: Latents | None = None
    skipped_steps: frozenset[int] = frozenset()


class FullTracer(Tracer):
    """Keeps every channel of one picture's latents and velocities, on the host."""

    def __init__(self, settings: FlowSettings, max_bytes: int) -> None:
        super().__init__()
        self.settings = settings
        self.max_bytes = max_bytes
        self.trace = FullFlowTrace()

    def record(
        self,
        evaluation: Evaluation,
        latents: Tensor,
        branches: Mapping[BranchName, Tensor],
        guided: Tensor,
    ) -> None:
        tensors = {"latents": latents, "velocity": guided}
        tensors |= {f"velocity_{name}": velocity for name, velocity in branches.items()}
        # The recipe's own estimate had to guess the latents' shape and the number of branches.
        row_count = max(self.settings.evaluation_count, len(self.trace.times) + 1)
        size = row_count * len(tensors) * latents.numel() * 4
        require_trace_fits(size, self.settings.trace_advice, self.max_bytes)

        for name, tensor in tensors.items():
            self.trace.rows[name][len(self.trace.times)] = _to_host(tensor)
        self.trace.times.append(evaluation.time)
        self.trace.step_indices.append(evaluation.step_index)

    def record_final_latents(self, latents: Tensor) -> None:
        self.trace.final_latents = _to_host(latents)

    def finish(self, skipped_steps: frozenset[int]) -> FullFlowTrace:
        self.trace.skipped_steps = skipped_steps
        return self.trace


def to_arrays(trace: FullFlowTrace) -> Arrays:
    """Return a row for each evaluation. The trace gives up its own, so that none is held twice."""
    evaluations = np.arange(len(trace.times))
    arrays: Arrays = {
        "times": np.array(trace.times, np.float64),
        "step": np.array(trace.step_indices, np.int64),
        "skipped": np.isin(evaluations, list(trace.skipped_steps)),
    }
    if trace.final_latents is None:  # no step ran, or the latents are no grid
        return arrays

    for name in list(trace.rows):
        arrays[name] = np.full((len(evaluations), *trace.final_latents.shape), np.nan, np.float32)
        for evaluation, row in trace.rows.pop(name).items():
            arrays[name][evaluation] = row
    return arrays | {"final_latents": trace.final_latents}


def _to_host(tensor: Tensor) -> Latents:
    return tensor[0].float().cpu().numpy().copy()
