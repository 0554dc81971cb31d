"""The engine for batches and sweeps: a pool of Ray actors, each keeping its models loaded."""

from collections.abc import Iterable, Sequence
from typing import Any

import ray

from pipelines.core.errors import GenerationError
from pipelines.core.recipe import Recipe
from pipelines.engines.local import BatchJob, Engine, FinishedBatches
from pipelines.engines.ray_cluster.connection import WorkerConfig
from pipelines.runner import run_batch

MAX_RETRIES = 2  # of a batch whose worker died


class Worker:
    """The class of each actor."""

    def __init__(self, config: WorkerConfig) -> None:
        config.apply()

    def run_batch(self, job: BatchJob, recipes: Sequence[Recipe]) -> list[Any]:
        """Return the outcome of each recipe."""
        return job(recipes)


class ActorEngine(Engine):
    """Gives each batch of recipes to whichever actor is free."""

    def __init__(self, config: WorkerConfig) -> None:
        make_actor_class = ray.remote(
            max_restarts=-1,  # without limit
            max_task_retries=MAX_RETRIES,
            scheduling_strategy="SPREAD",
            **config.actor_options,
        )
        actor_class = make_actor_class(Worker)
        self.concurrency = config.workers
        self.actors = [actor_class.remote(config) for _ in range(config.workers)]

    def run_batches(
        self, batches: Iterable[Sequence[Recipe]], job: BatchJob = run_batch
    ) -> FinishedBatches:
        idle = list(self.actors)
        running: dict[Any, tuple[Any, int, int]] = {}  # by future: the actor, index and size

        def wait_for_one() -> tuple[int, list[Any]]:
            (future,), _ = ray.wait(list(running))
            actor, index, size = running.pop(future)
            idle.append(actor)
            try:
                return index, ray.get(future)
            except ray.exceptions.RayError as error:
                failure = GenerationError(f"Its worker kept dying: {type(error).__name__}.")
                return index, [failure] * size

        # A batch is taken only when a worker is free, since its recipes hold their input files.
        for index, recipes in enumerate(batches):
            actor = idle.pop()
            running[actor.run_batch.remote(job, recipes)] = (actor, index, len(recipes))
            if not idle:
                yield wait_for_one()
        while running:
            yield wait_for_one()
