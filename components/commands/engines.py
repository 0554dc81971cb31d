"""Choosing the engine from `--ray` and `--workers`, and from the host that we run on."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines import InputError
from pipelines.engines.local import LOCAL_ENGINE, Engine
from pipelines.engines.ray_cluster.connection import connect
from pipelines.engines.zero_gpu import ZeroGPUEngine, is_zero_gpu_space


@contextmanager
def open_engine(ray_address: str | None, workers: int | None, serving: bool) -> Iterator[Engine]:
    """Yield the engine for the page if `serving`, and else the one for a batch or a sweep."""
    if ray_address:
        with connect(ray_address, workers) as config:  # before Ray is imported
            if serving:
                from pipelines.engines.ray_cluster.replicas import deploy

                with deploy(config) as engine:
                    yield engine
            else:
                from pipelines.engines.ray_cluster.actors import ActorEngine

                yield ActorEngine(config)
    elif workers:
        raise InputError("--workers needs --ray, such as --ray local.")
    elif serving and is_zero_gpu_space():
        import spaces

        yield ZeroGPUEngine(spaces.GPU)
    else:
        yield LOCAL_ENGINE
