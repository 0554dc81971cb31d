"""A loaded pipeline, as the pool keeps it."""

from typing import Any

import torch
from torch import nn

from pipelines.backend.device import HOST, Backend
from pipelines.core.entry import ModelEntry
from pipelines.flow.families.diffusers.checkpoint import load_pipeline
from pipelines.teacache.hook import transformer_fingerprint


class PipelineModel:
    """One of diffusers' pipelines. It starts on the host, and the pool calls `place`."""

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe
        self.denoiser = getattr(pipe, "transformer", None) or pipe.unet
        # The one that `apply_teacache` checks, so that a profile serves both here and there.
        self.fingerprint = transformer_fingerprint(self.denoiser)
        self._own_class = type(pipe)
        self._offloaded_from: torch.device | None = None

    def place(self, backend: Backend, offload: bool) -> None:
        """Move the pipeline to the device, or with `offload` have each layer fetched as it runs."""
        if offload and backend.transfer() is not None:
            self._start_offloading(backend.device)
        else:
            self._stop_offloading()
            self.pipe.to(backend.device)

    def _start_offloading(self, device: torch.device) -> None:
        if self._offloaded_from is not None:
            return
        from accelerate import cpu_offload  # type: ignore[import-untyped]

        for network in self.pipe.components.values():
            if isinstance(network, nn.Module):
                cpu_offload(network.to(HOST.device), device)
        # Some pipelines put their inputs on `self.device`, which would now say "meta".
        own_class = self._own_class
        self.pipe.__class__ = type(own_class.__name__, (own_class,), {"device": device})
        self._offloaded_from = device

    def _stop_offloading(self) -> None:
        if self._offloaded_from is not None:
            self.pipe.__class__ = self._own_class
            self.pipe.remove_all_hooks()
            self._offloaded_from = None


def load_pipeline_model(entry: ModelEntry, backend: Backend) -> PipelineModel:
    """Load any pipeline of the catalog."""
    return PipelineModel(load_pipeline(entry, backend))
