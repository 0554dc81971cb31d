import pytest
import torch

from pipelines.backend import cache
from pipelines.backend.device import Backend
from pipelines.models.causal_lm import CausalLM
from pipelines.models.token_network import Prefix
from pipelines.models.transformer import TransformerConfig
from pipelines.tokens.decode import decode
from pipelines.tokens.families.llamagen.network import LlamaGen
from tests.devices import OneDevice, Recorder, load_as_on_a_gpu
from tests.samplers import token_sampler
from tests.support import RECIPES, offloaded, run

SHAPE = TransformerConfig(32, 2, heads=4, kv_heads=2, inner=48)
_, TOKENS, SPEECH = RECIPES


@pytest.fixture
def recorder(monkeypatch):
    load_as_on_a_gpu(monkeypatch)
    recorder = Recorder()
    monkeypatch.setattr(Backend, "graph_recorder", lambda self: recorder)
    return recorder


@pytest.fixture
def unwritten_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    "recipe",
    [
        TOKENS | {"speculative": False, "cfg": 2, "cfg_interval": 20, "count": 2},
        TOKENS | {"speculative": True},
        SPEECH,
    ],
    ids=["tokens", "speculative", "speech"],
)
def test_replayed_steps_give_the_same_tokens(recipe, request):
    eager = run(recipe)
    recorder = request.getfixturevalue("recorder")
    assert run(recipe).tokens == eager.tokens
    assert recorder.replays > 2 * recorder.recordings > 0


def test_an_offloaded_model_is_not_recorded(recorder, transfer):
    run(offloaded(TOKENS))
    assert not recorder.recordings


@torch.inference_mode()
def test_graphs_follow_the_cache_as_it_grows(monkeypatch, unwritten_memory_is_nan):
    monkeypatch.setattr(cache, "MIN_STATIC_LENGTH", 8)
    torch.manual_seed(0)
    network, x = CausalLM(SHAPE, 10, 10_000), torch.randn(2, 70, 32)
    expected, kept = network(x), cache.KVCache(20)
    network.llm.graph_recorder = recorder = Recorder()
    parts = [network(part, kept) for part in x.split([3] + [1] * 67, dim=1)]
    torch.testing.assert_close(torch.cat(parts, dim=1), expected)
    assert recorder.recordings == 7  # to 8, 16, 20; 32, 42; 64, 86


def decoded(network, device):
    """With a padded caption, as a batch of prompts has."""
    vectors = torch.randn(2, 2, 3, 32, generator=torch.Generator().manual_seed(0)).to(device)
    visible = torch.tensor([[False, True, True], [True, True, True]], device=device)
    prefixes = (Prefix(part, visible) for part in vectors)
    cuts = dict(temperature=0.9, top_k=5, top_p=0.9)
    sampler = token_sampler(network.grid**2, seed=0, count=2, cfg=2, cfg_interval=6, **cuts)
    passes = decode(network, *prefixes, [sampler])
    return torch.cat([step.first_sample.guided_logits for step in passes], dim=1)


@torch.inference_mode()
def test_padding_stays_hidden_in_a_graph():
    network = LlamaGen(SHAPE, 20, grid=4)
    eager = decoded(network, "cpu")
    network.llm.graph_recorder = Recorder()
    torch.testing.assert_close(decoded(network, "cpu"), eager)


@pytest.mark.parametrize("record", [None, lambda step: step], ids=["eager", "static"])
@torch.no_grad()
def test_the_loops_stay_on_the_device_and_read_no_value(record):
    """A meta tensor has no values, so waiting for one fails."""
    with torch.device("meta"):
        pictures, speech = LlamaGen(SHAPE, 20, grid=4), CausalLM(SHAPE, 10, 10_000)
    pictures.llm.graph_recorder = speech.llm.graph_recorder = record
    with OneDevice():
        assert decoded(pictures, "meta").shape == (2, 16, 20)
        kept = cache.KVCache(4)
        for length in (3, 1, 1, 2):
            assert speech(torch.zeros(1, length, 32, device="meta"), kept).is_meta
