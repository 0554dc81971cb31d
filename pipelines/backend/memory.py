"""How much memory there is, and giving back what is no longer used."""

import ctypes
import gc
import math
import mmap
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import torch

CGROUP = Path("/sys/fs/cgroup")
HUGE_PAGE_BYTES = 2**21
USABLE_SHARE = 0.75  # of a Mac's or a Windows PC's memory; the system needs the rest
# How libraries that raise no MemoryError say it, in lower case. The last is Windows' wording.
OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "can't allocate memory",
    "cannot allocate memory",
    "paging file is too small",
)


def free_memory(device: torch.device) -> int:
    """Return the bytes that can still be allocated. The CPU and MPS share the host's memory."""
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        cached_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return free + cached_by_torch
    available: int = psutil.virtual_memory().available
    try:
        return min(available, _free_in_container())
    except (OSError, ValueError, KeyError):  # no container, or no limit
        return available


def _free_in_container() -> int:
    limit = int((CGROUP / "memory.max").read_text())
    usage = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
    return limit - int(usage["anon"])  # the page cache gives way, so it does not count


def gpu_memory(device: torch.device) -> int:
    """Return a CUDA device's total memory in bytes, or 0 for any other device."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0


def name_device(device: torch.device) -> str:
    """Name a device in a few words, for the page."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU (MPS)"
    cores = torch.get_num_threads()
    return "CPU, 1 core" if cores == 1 else f"CPU, {cores} cores"


def describe_device(device: torch.device) -> str:
    """Name a device and its memory, for a report."""
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} with {gpu_memory(device) / 1e9:.0f} GB"
    return f"{device.type} with {psutil.virtual_memory().total / 1e9:.0f} GB"


def room_on_host() -> int:
    """Return the bytes of weights that the host could still take.

    Linux kills a process that outgrows the free memory and swap. macOS and Windows move other
    programs out of the way, and then page the weights themselves, so that a run all but stops.
    """
    free = free_memory(torch.device("cpu"))
    if sys.platform == "linux":
        return int(free + psutil.swap_memory().free)
    return max(free, round(USABLE_SHARE * psutil.virtual_memory().total) - used_by_process())


def used_by_process() -> int:
    """Return the bytes of the host's memory that this process holds."""
    return int(psutil.Process().memory_info().rss)


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error means that an allocation failed, on any device."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    message = str(error).lower()
    return any(phrase in message for phrase in OUT_OF_MEMORY_PHRASES)


def empty_on_huge_pages(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Do `torch.empty` on the host, and ask Linux for huge pages. They fill and stream faster."""
    size = math.prod(shape) * dtype.itemsize
    if sys.platform != "linux" or size < HUGE_PAGE_BYTES:
        return torch.empty(shape, dtype=dtype, device="cpu")
    # Linux aligns a mapping of whole huge pages. The part after the last whole one that is used
    # keeps small pages, so that no memory is wasted.
    spare_bytes = size % HUGE_PAGE_BYTES
    try:
        pages = mmap.mmap(-1, size - spare_bytes + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"{size} bytes could not be mapped.") from error
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE, 0, size - spare_bytes)
    return torch.frombuffer(pages, dtype=dtype, count=math.prod(shape)).view(shape)


def release_mapped_pages(tensor: torch.Tensor) -> None:
    """Stop counting a view of a mapped file as this process's memory, on Linux.

    The view stays valid, and reads from the file again. Any other tensor would lose its values.
    """
    if sys.platform == "linux":
        storage = tensor.untyped_storage()
        offset = storage.data_ptr() % mmap.PAGESIZE
        start = ctypes.c_void_p(storage.data_ptr() - offset)
        size = ctypes.c_size_t(storage.nbytes() + offset)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_DONTNEED)


def trim_heap() -> None:
    """Give freed memory back to the system. Left alone, glibc keeps it for each thread."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):
            libc.malloc_trim(0)


def release_unused() -> None:
    """Free the tensors that nothing refers to, and give back all the memory that torch caches."""
    gc.collect()
    torch.cuda.empty_cache()  # does nothing unless CUDA has started
    release_pinned()


def release_pinned() -> None:
    """Give back the pinned host memory that no tensor uses. Left alone, torch keeps it for good."""
    if torch.cuda.is_initialized():
        # Older versions of torch have only the private name.
        release = getattr(torch.accelerator, "empty_host_cache", None) or torch._C._host_emptyCache
        release()
