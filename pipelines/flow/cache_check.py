"""The flow part of `triptych check`: one step, taken with the KV cache and without it."""

from collections.abc import Mapping
from contextlib import closing

import torch
from torch import Tensor

from pipelines.core.traces import BranchName
from pipelines.flow.family import PictureRequest, family_of
from pipelines.flow.schedule import Evaluation
from pipelines.flow.settings import FlowSettings
from pipelines.flow.tracing import Tracer
from pipelines.runtime.pool import POOL
from pipelines.runtime.state import RunState

SIDE_IN_TOKENS = 4


@torch.inference_mode()
def velocities_with_and_without_cache(settings: FlowSettings) -> tuple[Tensor, Tensor]:
    """Return the guided velocity of the same small noise, first cached and then uncached."""
    run = RunState(settings)
    family = family_of(settings.entry)
    side = min(SIDE_IN_TOKENS * settings.entry.patch_size, settings.max_input_size)

    def first_velocity(model: object, kv_cache: bool) -> Tensor:
        recorder = _VelocityRecorder()
        variant = settings.changed(kv_cache=kv_cache)
        generator = torch.Generator().manual_seed(0)
        request = PictureRequest(variant, run, (side, side), [], generator, tracer=recorder)
        with closing(family.draw(model, request)) as drawing:
            next(drawing)
        return recorder.velocity

    with POOL.lease(run) as model:
        return first_velocity(model, kv_cache=True), first_velocity(model, kv_cache=False)


class _VelocityRecorder(Tracer):
    """Keeps the latest guided velocity as it is, where a trace would round it."""

    def record(
        self,
        evaluation: Evaluation,
        latents: Tensor,
        branches: Mapping[BranchName, Tensor],
        guided: Tensor,
    ) -> None:
        self.velocity = guided
