"""Starting a text-to-image pipeline from a noised input image, partway through its steps."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from pipelines.core.errors import InputError
from pipelines.flow.editing import LatentEdit, latent_mask
from pipelines.flow.families.diffusers import latents as layouts
from pipelines.flow.family import PictureRequest
from pipelines.runtime.patching import wrapped

DECODED_TOLERANCE = 0.05  # relative, which leaves room for rounding in 16 bits


class PipelineEdit:
    """Cuts the first steps off the schedule, and mixes the image into the pipeline's own noise.

    Pipelines make those two in either order, so the noise is changed in place once both exist.
    """

    def __init__(self, pipe: Any, request: PictureRequest) -> None:
        self.pipe = pipe
        self.request = request
        self.dropped_timesteps: list[float] = []
        self._has_schedule = False
        self._noise: Tensor | None = None
        self._start: Tensor | None = None  # until the first step has been checked against it
        self._latest: Tensor | None = None  # what the last step gave
        if not hasattr(pipe, "prepare_latents") or getattr(pipe, "vae", None) is None:
            raise self._refusal()

    def attach(self, stack: ExitStack) -> None:
        """Wrap the pipeline's methods, until the stack closes."""
        stack.enter_context(wrapped(self.pipe.scheduler, "set_timesteps", self._set_timesteps))
        stack.enter_context(wrapped(self.pipe, "prepare_latents", self._prepare_latents))
        stack.enter_context(wrapped(self.pipe.vae, "decode", self._decode))

    def hold(self, velocity: Tensor, latents: Tensor, time: float) -> Tensor:
        """Return a step's velocity toward the picture, changed to keep what the mask spares."""
        if self._start is not None and not torch.equal(latents.to(self._start), self._start):
            raise self._refusal()  # the pipeline did not start from the tensor that it prepared
        self._start = None
        return self._edit.hold(velocity, latents, time)

    def note_step(self, latents: Tensor) -> None:
        """Take note of the latents that a step gave."""
        self._latest = latents

    def _set_timesteps(self, set_timesteps: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        set_timesteps(*args, **kwargs)
        scheduler = self.pipe.scheduler
        settings = self.request.settings
        dropped = (settings.steps - settings.steps_to_run) * scheduler.order
        self.dropped_timesteps = scheduler.timesteps[:dropped].tolist()
        scheduler.timesteps = scheduler.timesteps[dropped:]
        scheduler.sigmas = scheduler.sigmas[dropped:]
        self._has_schedule = True
        self._mix_when_ready()

    def _prepare_latents(self, prepare: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        prepared = prepare(*args, **kwargs)
        self._noise = prepared[0] if isinstance(prepared, tuple) else prepared
        self._mix_when_ready()
        return prepared

    def _mix_when_ready(self) -> None:
        noise = self._noise
        if noise is None or not self._has_schedule:
            return
        request = self.request
        layout = layouts.LatentLayout.of(self.pipe, noise, request.size)
        grid = layouts.encode(self.pipe, request.input_images[0], noise.device)
        if layout is None or layout.to_grid(noise).shape != grid.shape:
            raise self._refusal()

        mask = request.settings.mask
        is_repainted = layout.from_grid(latent_mask(mask.image, grid)) if mask else None
        self._layout = layout
        self._edit = LatentEdit(layout.from_grid(grid), noise.float().clone(), is_repainted)
        time = 1 - float(self.pipe.scheduler.sigmas[0])
        noise.copy_(self._edit.noised(time))
        self._start = noise.clone()

    def _decode(
        self, decode: Callable[..., Any], latents: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        """Check that the pipeline undoes just what `encode` did, so that no edit is quietly off."""
        assert self._latest is not None, "an edit runs at least one step"
        expected = self._layout.to_grid(self._latest)
        found = layouts.normalise(self.pipe.vae, latents).to(expected.device)
        if (found - expected).norm() > DECODED_TOLERANCE * expected.norm():
            raise self._refusal()
        return decode(latents, *args, **kwargs)

    def _refusal(self) -> InputError:
        return InputError(
            f"{self.request.settings.model} cannot take a strength or a mask: a "
            f"{type(self.pipe).__name__} keeps its latents in a way that Triptych does not know."
        )
