"""Choosing a model for the device, and getting it ready before anyone asks for a run.

Each function imports torch when it is called, so that importing this module is instant.
"""

from collections.abc import Sequence
from contextlib import suppress

from pipelines.catalog import hub, registry
from pipelines.core.entry import ModelEntry
from pipelines.core.errors import TriptychError, wrap_unexpected_errors
from pipelines.kinds import find_recipe_class
from pipelines.runner import run


def default_model(entries: Sequence[ModelEntry], device: str = "auto") -> ModelEntry:
    """Choose the model to offer first on this device: a published one if its GPU is large."""
    from pipelines.backend.device import Backend
    from pipelines.backend.memory import gpu_memory

    gpu_bytes = gpu_memory(Backend.select(device).device)
    return registry.best_model_for_gpu(entries, gpu_bytes)


def warm_up(entry: ModelEntry, device: str = "auto") -> None:
    """Run a built-in model once, so that its first visitor waits for no import and no load."""
    if not entry.built_in:
        return
    # If it fails, so will a real run, and that one's user will be told why.
    with suppress(TriptychError), wrap_unexpected_errors():
        recipe = find_recipe_class(entry.kind).warm_up_recipe(entry)
        run(recipe.changed(device=device))


def preload(entry: ModelEntry, device: str, precision: str) -> None:
    """Download a model and load it for good, without computing anything on its device.

    ZeroGPU deletes the files that loaded weights are mapped from, once it has packed the weights.
    So the model must run without its files from here on, and could not be loaded a second time.
    """
    from pipelines.backend.device import Backend
    from pipelines.checkpoints.sizes import require_room_before_download
    from pipelines.runtime.pool import POOL

    backend = Backend.for_model(entry, device, precision)
    if hub.missing_files(entry.files.values()):
        require_room_before_download(entry, backend, offload=False)
    for _ in hub.download(entry.files.values()):
        pass
    POOL.load(entry, entry.family.load, backend)
    POOL.models[entry.name].may_be_evicted = False
    hub.pin_as_cached(entry.files.values())


def offload_note(device: str = "auto") -> str | None:
    """Return a sentence on why offloading does nothing on this device, or None if it does."""
    from pipelines.backend.device import Backend

    return Backend.select(device).offload_note
