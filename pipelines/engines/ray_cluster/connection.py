"""Starting or joining a Ray cluster, and dividing its GPUs and cores among workers."""

import math
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pipelines.catalog import registry
from pipelines.core.errors import InputError

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its variables
    from pipelines.engines.ray_cluster.shipping import PackedMethod

DEFAULT_CORES_PER_WORKER = 2  # where there is no GPU
CONNECT_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class WorkerConfig:
    """How many workers there are, and what each of them gets."""

    workers: int
    gpus_per_worker: float
    threads_per_worker: int
    catalog: registry.Snapshot  # the models and LoRAs that the host has listed
    plugins: list["PackedMethod"]

    @property
    def actor_options(self) -> dict[str, Any]:
        """The resources to ask of Ray. No CPUs are reserved, so every worker finds a place."""
        return {"num_cpus": 0, "num_gpus": self.gpus_per_worker}

    def apply(self) -> None:
        """Set up the calling process as one of the workers."""
        import torch

        from pipelines.engines.ray_cluster.shipping import unpack_plugins

        torch.set_num_threads(self.threads_per_worker)
        registry.restore_snapshot(self.catalog)
        unpack_plugins(self.plugins)


@contextmanager
def connect(address: str, workers: int | None) -> Iterator[WorkerConfig]:
    """Be connected to the cluster at `address`, or with "local" to a new one on this machine."""
    if not find_spec("ray"):
        raise InputError("--ray needs Ray. In the checkout, run: pip install '.[ray]'")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with _local_cluster() if address.lower() == "local" else nullcontext(address) as head:
        ray = _join_cluster(head)
        try:
            yield _divide_resources(ray, workers)
        finally:
            ray.shutdown()


def _divide_resources(ray: Any, workers: int | None) -> WorkerConfig:
    from pipelines.engines.ray_cluster.shipping import pack_plugins

    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    cores = int(resources.get("CPU", 1))
    workers = workers or gpus or max(1, cores // DEFAULT_CORES_PER_WORKER)

    gpus_per_worker = 0.0
    if gpus:
        workers_per_gpu = math.ceil(workers / gpus)
        gpus_per_worker = math.floor(100 / workers_per_gpu) / 100  # rounded down, so all fit

    # A worker may land on any machine, so it gets no more threads than the smallest has cores.
    cores_by_machine = [node["Resources"].get("CPU") for node in ray.nodes()]
    fewest_cores = int(min(filter(None, cores_by_machine), default=1))
    threads = max(1, min(cores // workers, fewest_cores))
    return WorkerConfig(workers, gpus_per_worker, threads, registry.take_snapshot(), pack_plugins())


def _local_cluster() -> AbstractContextManager[str]:
    """Return a context in which a Ray runs on loopback, behind a token. It gives the address."""
    # Ray reads these when it is imported.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this means loopback
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    os.environ.setdefault("RAY_worker_niceness", "0")

    from pipelines.backend.device import gpu_count
    from pipelines.engines.ray_cluster.no_metadata import local_head

    return local_head(gpu_count())


def _join_cluster(address: str) -> Any:
    """Connect to a running cluster, and return the module."""
    import ray

    try:
        if address != "auto":
            _require_reachable(address)
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    return ray


def _require_reachable(address: str) -> None:
    """Fail quickly on a wrong address, which Ray itself would keep trying for minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    if parts.scheme or not parts.port:
        raise ValueError("give its head as HOST:PORT, or auto, or local")
    socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_SECONDS).close()
