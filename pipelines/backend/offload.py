"""Keeping layers in host memory, and bringing each to the device just before it runs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]  # one layer's, by name
ALIGNMENT_BYTES = 64  # of each weight within its buffer
# A larger buffer has less left over, but its weights are held twice while it is being filled.
MAX_BUFFER_BYTES = 2**31


class Transfer(Protocol):
    """Moves tensors between the host and a device."""

    def to_host(self, tensor: Tensor) -> Tensor:
        """Return the tensor in host memory, ready to be fetched."""

    def fetch(self, tensors: Tensors) -> Callable[[], Tensors]:
        """Start copying to the device, and return a function that waits for the copies."""


class CudaTransfer:
    """Copies from pinned memory on a second stream, so that the copies overlap the computation."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.copy_stream = torch.cuda.Stream(device)

    def to_host(self, tensor: Tensor) -> Tensor:
        return tensor.cpu().pin_memory()

    def fetch(self, tensors: Tensors) -> Callable[[], Tensors]:
        compute_stream = torch.cuda.current_stream(self.device)
        # Allocating on the compute stream lets a finished layer's memory serve again at once.
        copies = {
            name: torch.empty_like(tensor, device=self.device) for name, tensor in tensors.items()
        }
        # So the copy must wait, or it could overwrite a layer that is still running.
        self.copy_stream.wait_stream(compute_stream)
        with torch.cuda.stream(self.copy_stream):
            for name, copy in copies.items():
                copy.copy_(tensors[name], non_blocking=True)
                copy.record_stream(self.copy_stream)  # in case a failed run drops it in flight
        copied = self.copy_stream.record_event()

        def wait() -> Tensors:
            compute_stream.wait_event(copied)
            return copies

        return wait


def prefetch(layers: Iterable[Tensors], transfer: Transfer) -> Iterator[Tensors]:
    """Yield each layer's tensors on the device, with the next layer's already on their way.

    A layer is emptied when the next is asked for, so no more than two are ever on the device.
    """
    wait_for_layer = None
    for next_layer in layers:
        layer = wait_for_layer() if wait_for_layer else None
        wait_for_layer = transfer.fetch(next_layer)
        if layer is not None:
            yield layer
            layer.clear()
    if wait_for_layer:
        yield wait_for_layer()


def offload_weights(module: nn.Module, transfer: Transfer) -> None:
    """Move a module's parameters to host memory, ready for `prefetch`.

    Torch rounds each pinned allocation up to a power of two, which can almost double a weight. So
    the weights are packed into a few buffers that have such sizes already.
    """
    parameters = list(module.parameters())
    for buffer_bytes, offsets in plan_buffers([parameter.nbytes for parameter in parameters]):
        buffer = transfer.to_host(torch.empty(buffer_bytes, dtype=torch.uint8, device="cpu"))
        for index, offset in offsets.items():
            weight = parameters[index].data
            place = buffer[offset : offset + weight.nbytes].view(weight.dtype).view(weight.shape)
            parameters[index].data = place.copy_(weight)


def plan_buffers(sizes: Sequence[int]) -> Iterator[tuple[int, dict[int, int]]]:
    """Pack items of these sizes in bytes into buffers, the largest first.

    Yield each buffer's size, which is a power of two, and its items' offsets by their indices.
    """
    padded = [ALIGNMENT_BYTES * max(1, math.ceil(size / ALIGNMENT_BYTES)) for size in sizes]
    waiting = sorted(range(len(sizes)), key=lambda index: -padded[index])
    while waiting:
        largest = padded[waiting[0]]
        wanted = min(sum(padded[index] for index in waiting), MAX_BUFFER_BYTES)
        buffer_bytes = 2 ** max(math.floor(math.log2(wanted)), math.ceil(math.log2(largest)))
        offsets = {}
        used = 0
        for index in waiting:
            if used + padded[index] <= buffer_bytes:
                offsets[index] = used
                used += padded[index]
        yield buffer_bytes, offsets
        waiting = [index for index in waiting if index not in offsets]


@contextmanager
def temporarily_on(device: torch.device, module: nn.Module) -> Iterator[None]:
    """Move a module to the device for the length of a `with` block, and then back."""
    original_device = next(module.parameters()).device
    # The weights outlive this run, so they must not become inference-mode tensors.
    move = torch.inference_mode(False)(module.to)
    try:
        move(device)
        yield
    finally:
        move(original_device)
