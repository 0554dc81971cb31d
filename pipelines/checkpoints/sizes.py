"""Refusing a model that is too large for the machine, and naming the precisions that would fit.

A model is judged before its download by the catalog's figure, before loading by its files'
headers, and last network by network.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pipelines.backend import memory
from pipelines.backend.device import Backend
from pipelines.backend.quantization import quantized_size
from pipelines.catalog import hub
from pipelines.catalog.headers import tensor_shapes
from pipelines.core.entry import ModelEntry, format_bytes
from pipelines.core.errors import GenerationError

WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".onnx")
FEWEST_BYTES_PER_STORED_WEIGHT = 2
SHARE_FOR_WEIGHTS = 0.9  # of the host's memory; the libraries and the run need the rest
SMALLER_PRECISIONS = ("bfloat16", "int8", "int4")

SizeOn = Callable[[Backend], int]  # returns the bytes that some weights take on a backend


def count_weights(entry: ModelEntry) -> int:
    """Count the numbers in a model's safetensors files, but for any head that writes text."""
    # ZeroGPU may have deleted the files of a model that is loaded.
    paths = [
        path
        for path in hub.local_paths(entry.files).values()
        if path.suffix == ".safetensors" and path.exists()
    ]
    return sum(
        math.prod(shape)
        for path in paths
        for key, shape in tensor_shapes(path).items()
        if "lm_head" not in key
    )


def require_room_before_download(entry: ModelEntry, backend: Backend, offload: bool) -> None:
    """Refuse a model that is still on the Hub, and could not be loaded once it was here."""
    try:
        _require_room_once_alone(entry, entry.weight_count, backend, offload)
    except GenerationError:
        # The figure is that of the family's release, and these files may hold a smaller model.
        weight_count = min(entry.weight_count, _most_weights_in_files(entry))
        _require_room_once_alone(entry, weight_count, backend, offload)


def require_room_on_host(entry: ModelEntry, backend: Backend) -> None:
    """Refuse a downloaded model that the host cannot hold. Weights reach a GPU through it too."""
    if backend.device.type != "meta":
        size_on = partial(_least_bytes, count_weights(entry))
        _require_fit(entry.name, size_on, backend, memory.room_on_host(), entry.can_quantize)


def require_room_on_gpu(entry: ModelEntry, backend: Backend) -> None:
    """Refuse a downloaded model that cannot all be on the backend's GPU, if it has one."""
    if backend.can_offload:
        _require_fit_on_gpu(entry, partial(_least_bytes, count_weights(entry)), backend)


def require_host_memory(file_name: str, size_on: SizeOn, backend: Backend) -> None:
    """Refuse one network that the host cannot hold."""
    _require_fit(file_name, size_on, backend, memory.room_on_host(), can_quantize=True)


def _require_room_once_alone(
    entry: ModelEntry, weight_count: int, backend: Backend, offload: bool
) -> None:
    """Judge a model as if the others that are loaded had been evicted for it."""
    size_on = partial(_least_bytes, weight_count)
    room = round(SHARE_FOR_WEIGHTS * (memory.room_on_host() + memory.used_by_process()))
    _require_fit(entry.name, size_on, backend, room, entry.can_quantize)
    if backend.can_offload and not offload:
        _require_fit_on_gpu(entry, size_on, backend)


def _require_fit(
    name: str, size_on: SizeOn, backend: Backend, room: int, can_quantize: bool
) -> None:
    if size_on(backend) > room:
        raise GenerationError(
            f"{_describe_need(name, size_on, backend)}, and this machine has room for "
            f"{format_bytes(max(0, room))}. Use {_choices(size_on, backend, room, can_quantize)}."
        )


def _require_fit_on_gpu(entry: ModelEntry, size_on: SizeOn, backend: Backend) -> None:
    room = memory.gpu_memory(backend.device)
    if 0 < room < size_on(backend):
        choices = _choices(size_on, backend, room, entry.can_quantize)
        raise GenerationError(
            f"{_describe_need(entry.name, size_on, backend)}, and the GPU has "
            f"{format_bytes(room)}. Turn on offload_model, or use {choices}."
        )


def _describe_need(name: str, size_on: SizeOn, backend: Backend) -> str:
    return f"{name} needs {format_bytes(size_on(backend))} of memory in {backend.precision}"


def _choices(size_on: SizeOn, backend: Backend, room: int, can_quantize: bool) -> str:
    """Return the precisions that fit, with their sizes, or else "a smaller model"."""
    fitting = []
    for precision in SMALLER_PRECISIONS:
        smaller = Backend(backend.device, precision)
        is_possible = can_quantize or not smaller.quantized_bits
        if is_possible and size_on(smaller) <= room:
            fitting.append(f"{precision} ({format_bytes(size_on(smaller))})")
    return f"the precision {' or '.join(fitting)}" if fitting else "a smaller model"


def _least_bytes(weight_count: int, backend: Backend) -> int:
    if backend.quantized_bits:
        return quantized_size(weight_count, backend.quantized_bits)
    return weight_count * backend.dtype.itemsize


def _most_weights_in_files(entry: ModelEntry) -> int:
    size = 0
    for file in entry.files.values():
        name = file.name if isinstance(file, Path) else file.path
        if name.endswith(WEIGHTS_SUFFIXES):
            size += hub.current_size(file)
    return size // FEWEST_BYTES_PER_STORED_WEIGHT
