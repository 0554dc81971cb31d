"""What one run keeps beside its recipe: its backend, its notes and its timings."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pipelines.backend.device import Backend
from pipelines.core.processors import PROCESSED_MARK, PROCESSED_NOTE, notes_on_replay
from pipelines.core.recipe import Recipe, RunOptions

Item = TypeVar("Item")


class RunState:
    """The changing state of one run. Making it checks that the recipe's device exists."""

    def __init__(self, recipe: Recipe, options: RunOptions | None = None) -> None:
        self.recipe = recipe
        self.options = options or RunOptions()
        self.backend = Backend.for_model(recipe.entry, recipe.device, recipe.precision)
        self.timings: dict[str, float] = defaultdict(float)  # seconds by stage
        self._recorded_recipe, self.notes = recipe.with_current_methods()
        self.notes += self.backend.notes_on_old_gpu(recipe.device)
        if recipe.enabled_offloads and self.backend.offload_note:
            self.notes.append(self.backend.offload_note)

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Add the time that a `with` block takes to a stage."""
        started = time.perf_counter()
        yield
        self.backend.synchronize()
        self.timings[stage] += time.perf_counter() - started

    def time_iteration(self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, and add the time spent making them, but not using them, to a stage."""
        started = time.perf_counter()
        for item in items:
            self.timings[stage] += time.perf_counter() - started
            yield item
            started = time.perf_counter()
        self.backend.synchronize()
        self.timings[stage] += time.perf_counter() - started

    def result_fields(self, fingerprint: str) -> dict[str, Any]:
        """Return the arguments that every `Result` takes. `fingerprint` is the loaded model's."""
        if self.options.logits_processors:
            fingerprint += PROCESSED_MARK
            self.notes.append(PROCESSED_NOTE)
        self.notes += notes_on_replay(self.recipe.weights, fingerprint)
        as_used = {"precision": self.backend.precision, "weights": fingerprint}
        return {
            "recipe": self._recorded_recipe.model_copy(update=as_used),
            "device": str(self.backend.device),
            "timings": dict(self.timings),
            "notes": list(dict.fromkeys(self.notes)),  # each only once
        }
