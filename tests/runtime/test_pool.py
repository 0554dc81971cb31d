import weakref

import pytest
import torch

import pipelines
from pipelines import GenerationError
from pipelines.backend import memory
from pipelines.catalog import registry
from pipelines.engines.preparation import default_model
from pipelines.flow import sampling
from pipelines.flow.families.omnigen import checkpoint as omnigen
from pipelines.runtime.pool import POOL
from tests.support import run

FLOW = dict(kind="flow", prompt="a cat", steps=2, device="cpu")
TOKENS = dict(kind="tokens", prompt="a cat", device="cpu")
SPEECH = dict(kind="speech", text="Hi", device="cpu")


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(POOL, "models", {})


def loaded():
    return {name for name, slot in POOL.models.items() if slot.model is not None}


def room_for(monkeypatch, count):
    """Memory is short while `count` models are loaded, though the weights alone would fit."""
    monkeypatch.setattr(memory, "free_memory", lambda _: 15e6 if len(loaded()) >= count else 1e12)


def test_a_model_loads_once(monkeypatch):
    loads, load = [], omnigen.load_emoji_model
    monkeypatch.setattr(omnigen, "load_emoji_model", lambda *a: loads.append(a) or load(*a))
    for recipe in (FLOW, TOKENS, FLOW | {"offload_model": True}):
        run(recipe)
    assert len(loads) == 1


def test_the_longest_unused_model_makes_room_and_is_freed(monkeypatch):
    room_for(monkeypatch, 2)
    run(FLOW), run(TOKENS), run(FLOW)
    network = weakref.ref(POOL.models["emoji-tokens"].model.network)
    run(SPEECH)
    assert loaded() == {"emoji-flow", "small-voice"} and network() is None


def test_a_model_in_use_stays(monkeypatch):
    room_for(monkeypatch, 1)
    events = pipelines.stream(FLOW)
    next(events)
    run(SPEECH)
    assert loaded() == {"emoji-flow", "small-voice"} and list(events)[-1].images


def test_weights_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(memory, "free_memory", lambda _: -(10**15))
    with pytest.raises(GenerationError, match=r"needs 13 MB of memory.*Use a smaller model"):
        run(FLOW)


def test_a_gpu_out_of_memory_unloads_the_others(monkeypatch):
    def too_much(*_):
        raise torch.OutOfMemoryError

    run(TOKENS)
    monkeypatch.setattr(sampling, "denoise", too_much)
    with pytest.raises(GenerationError, match="ran out of memory"):
        run(FLOW)
    assert loaded() == {"emoji-flow"}


@pytest.mark.parametrize(
    ("gigabytes", "expected"),
    [
        (0, ["emoji-flow", "emoji-tokens", "small-voice"]),
        (8, ["emoji-flow", "llamagen-xl-384", "fun-cosyvoice3"]),
        (24, ["omnigen-v1-diffusers", "llamagen-xl-384", "fun-cosyvoice3"]),
    ],
)
def test_the_gpus_memory_decides_what_is_preselected(monkeypatch, gigabytes, expected):
    monkeypatch.setattr(memory, "gpu_memory", lambda _: gigabytes * 10**9)
    kinds = ("flow", "tokens", "speech")
    assert [default_model(registry.models(k)).name for k in kinds] == expected
