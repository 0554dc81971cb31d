import math
import weakref

import pytest
import torch

from pipelines.backend.offload import offload_weights, plan_buffers, prefetch
from pipelines.catalog import registry
from pipelines.runtime.pool import POOL
from tests import manifests
from tests.devices import load_as_on_a_gpu
from tests.support import RECIPES, RecordingTransfer, assert_same, every_tab, offloaded, run


def test_the_next_layer_is_on_its_way_while_one_runs():
    transfer = RecordingTransfer()
    for layer in prefetch([{name: torch.zeros(1)} for name in "abc"], transfer):
        transfer.log.append(("run", *layer))
    order = "fetch a, wait a, fetch b, run a, wait b, fetch c, run b, wait c, run c"
    assert ", ".join(" ".join(entry) for entry in transfer.log) == order


@every_tab
def test_offload_changes_nothing_and_ends_with_its_run(recipe, transfer):
    moved = run(offloaded(recipe))
    assert ("fetch", "input_layernorm.weight") in transfer.log
    assert (("fetch", "kv") in transfer.log) == (recipe["kind"] == "flow")
    transfer.log.clear()
    assert_same(moved, run(recipe))
    assert not transfer.log


@every_tab
def test_a_cpu_run_says_that_offload_has_nothing_to_do(recipe):
    assert run(offloaded(recipe)).notes == [
        "Offload has nothing to do on CPU, which uses host memory."
    ]


@every_tab
def test_at_most_two_layers_are_ever_resident(recipe, transfer):
    run(offloaded(recipe))
    assert set(transfer.most_resident.values()) == {2}


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_quantized_weights_can_be_offloaded(transfer, monkeypatch, precision):
    load_as_on_a_gpu(monkeypatch)
    recipe = RECIPES[1] | {"precision": precision}
    assert_same(run(offloaded(recipe)), run(recipe))
    assert ("fetch", "input_layernorm.weight") in transfer.log


def as_torch_pins(size):
    return 2 ** math.ceil(math.log2(size))


@pytest.mark.parametrize("name", ["bagel-7b-mot", "omnigen-v1", "llamagen-3b-384"])
@pytest.mark.parametrize("bytes_per_weight", [1, 2, 4])
def test_pinned_memory_is_about_the_size_of_the_weights(name, bytes_per_weight):
    manifest = manifests.of(registry.find_model(None, name))["weights"]
    shapes = [shape for key, shape in manifest.items() if "layers." in key and "vit" not in key]
    sizes = [bytes_per_weight * math.prod(shape) for shape in shapes]
    buffers = list(plan_buffers(sizes))
    assert sum(map(as_torch_pins, sizes)) > 1.2 * sum(sizes)
    assert sum(as_torch_pins(size) for size, _ in buffers) < 1.03 * sum(sizes)
    assert sorted(index for _, offsets in buffers for index in offsets) == list(range(len(sizes)))


def test_packed_weights_keep_their_values_and_types():
    dtypes = [torch.int8, torch.float32, torch.bfloat16, torch.uint8, torch.float32]
    shapes = [(3, 7), (33, 5), (129,), (1,), ()]
    weights = [
        (9 * torch.rand(shape)).to(dtype) for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    weights[1] = weights[1].T
    module = torch.nn.ParameterList(torch.nn.Parameter(each.clone(), False) for each in weights)
    offload_weights(module, RecordingTransfer())
    for packed, weight in zip(module, weights, strict=True):
        assert packed.dtype == weight.dtype and torch.equal(packed, weight)
        assert packed.untyped_storage().nbytes().bit_count() == 1


def test_unloading_returns_the_pinned_memory(transfer, monkeypatch):
    recipe = RECIPES[1]
    run(offloaded(recipe))
    (loaded,) = POOL.models.values()
    buffer = weakref.ref(next(loaded.model.network.llm.layers.parameters()).untyped_storage())
    assert buffer() is not None
    was_free = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(
        torch.accelerator, "empty_host_cache", lambda: was_free.append(not buffer())
    )
    run(recipe, precision="bfloat16")
    assert was_free == [True]
