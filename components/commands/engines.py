"""Choosing the engine from `--ray` and `--workers`, and from the host that we run on."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines import InputError
from pipelines.engines.local import LOCAL_ENGINE, Engine
from pipelines.engines.ray_cluster.connection import connect
from pipelines.engines.zero_gpu import ZeroGPUEngine, is_zero_gpu_space


@contextmanager
def batch_engine(ray_address: str | None, workers: int | None) -> Iterator[Engine]:
    """Yield the engine for a batch or a sweep: Ray's actors, or else this process."""
    _check_options(ray_address, workers)
    if ray_address:
        with connect(ray_address, workers) as config:
            from pipelines.engines.ray_cluster.actors import ActorEngine

            yield ActorEngine(config)
    else:
        yield LOCAL_ENGINE


@contextmanager
def serving_engine(ray_address: str | None, workers: int | None) -> Iterator[Engine]:
    """Yield the engine for the page: Ray Serve's replicas, ZeroGPU, or else this process."""
    _check_options(ray_address, workers)
    if ray_address:
        with connect(ray_address, workers) as config:
            from pipelines.engines.ray_cluster.replicas import deploy

            with deploy(config) as engine:
                yield engine
    elif is_zero_gpu_space():
        import spaces

        yield ZeroGPUEngine(spaces.GPU)
    else:
        yield LOCAL_ENGINE


def _check_options(ray_address: str | None, workers: int | None) -> None:
    if workers and not ray_address:
        raise InputError("--workers needs --ray, such as --ray local.")
