"""Min-p, against transformers' own, and in whole runs of both token kinds."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import (
    LogitsProcessorList,
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from pipelines import InputError, SpeechRecipe, TokensRecipe
from pipelines.runner import run_batch, stream_with_trace
from pipelines.tokens.candidates import describe_cell
from tests.samplers import first_draw_probs, speech_sampler, token_probs
from tests.support import assert_close, run

HOT = dict(kind="tokens", prompt="a cat", seed=1, temperature=2.5, top_k=0, device="cpu")
GREETING = dict(kind="speech", text="Good day.", seed=1)

# With no ties, which each library breaks in its own way.
logits = st.integers(0, 2**32 - 1).map(
    lambda seed: 2 * torch.randn(50, generator=torch.Generator().manual_seed(seed))
)
temperatures = st.floats(0.3, 5)
min_ps = st.floats(0, 1)


def transformers_probs(x, temperature, min_p, top_k=50, top_p=1.0):
    """The warpers are in the order in which `generate` puts them."""
    warpers = LogitsProcessorList([TemperatureLogitsWarper(temperature), TopKLogitsWarper(top_k)])
    warpers += [TopPLogitsWarper(top_p), MinPLogitsWarper(min_p)]
    return warpers(None, x[None])[0].softmax(0)


def assert_same_distribution(ours, theirs):
    assert torch.equal(ours > 0, theirs > 0)
    assert_close(ours, theirs, 1e-5)


@given(logits, temperatures, min_ps, st.integers(1, 50), st.sampled_from([0.5, 0.9, 1.0]))
def test_image_tokens_agree_with_transformers(x, temperature, min_p, top_k, top_p):
    ours = token_probs(x, temperature, top_k, top_p, min_p=min_p)
    assert_same_distribution(ours, transformers_probs(x, temperature, min_p, top_k, top_p))


@pytest.mark.parametrize(
    ("mode", "cuts"),
    [
        ("full", {}),
        ("top-k", {"top_k": 9}),
        ("top-p", {"top_p": 0.9}),
        ("ras", {"top_p": 0.9}),
    ],
)
@given(x=logits, temperature=temperatures, min_p=min_ps)
def test_speech_agrees_with_transformers(mode, cuts, x, temperature, min_p):
    sampler = speech_sampler(mode, temperature, **{"top_k": 0, **cuts}, min_p=min_p)
    theirs = transformers_probs(x, temperature, min_p, **cuts)
    assert_same_distribution(first_draw_probs(sampler, x), theirs)


def test_a_token_exactly_at_the_limit_stays():
    assert (
        token_probs(torch.tensor([0.5, 0.25, 0.125, 0.125]).log(), min_p=0.5).count_nonzero() == 2
    )
    assert token_probs(torch.tensor([0.4, 0.4, 0.2]).log(), min_p=1).tolist() == [0.5, 0.5, 0]


def test_every_drawn_cell_is_above_the_cut_that_the_view_shows():
    *_, result = stream_with_trace(TokensRecipe(**HOT, min_p=0.2))
    for cell, token in enumerate(result.tokens[0]):
        described = describe_cell(result.trace, cell, result.recipe)
        kept = described.candidates[: described.kept]
        best_cut = described.candidates[described.kept]
        assert described.cut_by == "min-p 0.2" and token in [each.token for each in kept]
        assert best_cut.guided_prob < 0.2 * kept[0].guided_prob <= kept[-1].guided_prob


def test_neither_a_batch_nor_speculation_changes_the_tokens():
    recipes = [TokensRecipe(**HOT, min_p=min_p, speculative=True) for min_p in (0, 0.2)]
    together = [result.tokens for result in run_batch(recipes)]
    alone = [run(HOT, min_p=min_p, speculative=False).tokens for min_p in (0, 0.2)]
    assert together == alone and alone[0] != alone[1]


def test_in_speech_a_min_p_of_one_is_greedy_but_for_the_fallbacks():
    greedy = run(GREETING, sampling="greedy")
    assert run(GREETING, sampling="full", min_p=1).tokens == greedy.tokens
    with_ras = run(GREETING, sampling="ras", min_p=1, temperature=3)
    assert with_ras.ras_fallbacks and with_ras.tokens != greedy.tokens


@pytest.mark.parametrize("value", [-0.1, 1.5, float("nan")])
def test_the_range(value):
    with pytest.raises(InputError, match="min_p must be"):
        TokensRecipe(prompt="a cat", min_p=value)
    with pytest.raises(InputError, match="min_p must be"):
        SpeechRecipe(text="Hello.", min_p=value)
