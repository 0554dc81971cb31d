import platform
from functools import cache

import pytest
import torch

from pipelines.backend.native.library import Library, load_library

older_processor = cache(Library)


@pytest.fixture(autouse=True)
def kernels_have_two_threads(two_threads):
    """So that they share out their work."""


@pytest.fixture(
    params=[
        "native",
        pytest.param("x86_64_v3", marks=pytest.mark.slow),  # AVX2, whose products can overflow
        pytest.param("x86_64", marks=pytest.mark.slow),  # the portable code
    ]
)
def library(request):
    if request.param == "native":
        return load_library()
    if platform.machine() != "x86_64" or torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip(f"this processor cannot run code for {request.param}")
    return older_processor(request.param)
