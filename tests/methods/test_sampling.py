"""Properties of the samplers, on seeded random inputs."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipelines import InputError, SpeechRecipe, TokensRecipe
from pipelines.core.traces import Draw
from pipelines.tokens.sampler import Sampler, exponential_noise, sample_with_noise
from tests.samplers import first_draw_probs, speech_sampler, token_probs

# Quarters are exact in every precision, and tie often.
logits = st.lists(st.integers(-40, 40), min_size=2, max_size=60).map(lambda x: torch.tensor(x) / 4)
temperatures, top_ks, top_ps = st.floats(0.2, 5), st.integers(0, 80), st.floats(0, 1)
seeds = st.integers(0, 2**32 - 1)
modes = st.sampled_from(["ras", "greedy", "full", "top-k", "top-p"])
variants = st.sampled_from(["cineforge", "cosyvoice"])


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def assert_keeps_the_best_in_proportion(probs, full):
    kept = probs > 0
    assert kept[full.argmax()]
    assert kept.all() or full[kept].min() >= full[~kept].max()
    assert torch.allclose(probs[kept], full[kept] / full[kept].sum(), atol=1e-5)


@given(logits, temperatures, top_ks, top_ps)
def test_llamagen_rule(x, temperature, top_k, top_p):
    before = x.clone()
    probs = token_probs(x, temperature, top_k, top_p)
    assert torch.equal(x, before)
    assert_keeps_the_best_in_proportion(probs, (x / temperature).softmax(0))
    if top_k:
        assert (x > x[probs > 0].min()).sum() < top_k


@given(logits, top_ks, top_ps)
def test_nucleus_is_the_smallest_set_that_reaches_top_p(x, top_k, top_p):
    full = x.softmax(0)
    probs = first_draw_probs(speech_sampler("top-p", 1, top_k, top_p), x)
    assert_keeps_the_best_in_proportion(probs, full)
    kept = full[probs > 0]
    assert len(kept) <= (top_k or len(x))
    assert len(kept) == top_k or kept.sum() >= top_p - 1e-5
    assert kept.sum() - kept.min() <= top_p + 1e-5


@given(logits, temperatures, top_ks, top_ps)
def test_rows_of_a_batch_are_independent(x, temperature, top_k, top_p):
    batch = token_probs(torch.stack([x, -2 * x]), temperature, top_k, top_p)
    assert torch.allclose(batch[0], token_probs(x, temperature, top_k, top_p), atol=1e-6)


@given(logits, top_ks, top_ps, st.sampled_from([torch.float16, torch.bfloat16]))
def test_low_precision_scores_give_the_same_distribution(x, top_k, top_p, dtype):
    sampler = speech_sampler("top-p", top_k=top_k, top_p=top_p)
    assert torch.equal(first_draw_probs(sampler, x.to(dtype)), first_draw_probs(sampler, x))
    assert torch.equal(token_probs(x.to(dtype), 0, top_k), token_probs(x, 0, top_k))


@given(logits, seeds, st.sampled_from([(0, 0, 1), (1, 1, 1), (1, 0, 0)]))
def test_the_edges_are_greedy_even_among_ties(x, seed, edge):
    temperature, top_k, top_p = edge
    recipe = TokensRecipe(class_=0, seed=seed, temperature=temperature, top_k=top_k, top_p=top_p)
    assert Sampler(recipe, 1)(x[None, None], None, torch.zeros(1, 0)).tokens.item() == x.argmax()
    assert speech_sampler("top-p", *edge)(x, [], seeded(seed)).token == x.argmax()


@given(logits, modes, variants, seeds, st.data())
def test_a_masked_token_is_never_drawn(x, mode, variant, seed, data):
    masked = data.draw(st.sets(st.integers(0, len(x) - 1), max_size=len(x) - 1))
    x[list(masked)] = -torch.inf
    sampler = speech_sampler(mode, ras_tau=0, ras_variant=variant)  # always draws twice
    assert sampler(x, [], seeded(seed)).token not in masked


@given(logits, seeds)
def test_only_cosyvoice_bans_the_repeated_token(x, seed):
    best = int(x.argmax())
    x[best] += 50
    draws = {
        variant: speech_sampler(ras_variant=variant)(x, [best], seeded(seed))
        for variant in ("cineforge", "cosyvoice")
    }
    assert draws["cineforge"] == Draw(best, discarded=best, window=(best,))
    assert draws["cosyvoice"].fell_back and draws["cosyvoice"].token != best


@given(st.integers(1, 100), st.integers(0, 100), st.integers(0, 100))
def test_the_ras_threshold_is_exact(window, percent, repeats):
    sampler = speech_sampler(ras_window=window, ras_tau=percent / 100)
    assert sampler.is_repeated(7, [7] * repeats) == (100 * min(repeats, window) >= window * percent)


def test_ras_edges():
    assert speech_sampler(ras_window=25, ras_tau=0.28).is_repeated(7, [7] * 7)
    assert not speech_sampler(ras_window=0).is_repeated(7, [7] * 9)


def test_ties_go_to_the_lower_id():
    assert token_probs(torch.zeros(64), top_p=0.04).nonzero().flatten().tolist() == [0, 1, 2]


def test_top_p_is_not_tied_to_25_tokens():
    assert (
        first_draw_probs(speech_sampler("top-p", top_k=0, top_p=1), torch.zeros(40)).count_nonzero()
        == 40
    )


def test_sampling_with_noise_draws_in_proportion():
    probs = torch.tensor([0.6, 0.0, 0.3, 0.1])
    draws = sample_with_noise(probs, exponential_noise(4 * 40_000, seeded(0)).view(-1, 4))
    assert torch.allclose(draws.bincount() / len(draws), probs, atol=0.01)


@pytest.mark.parametrize("bad", [{"sampling": 1}, {"temperature": -1}, {"top_p": float("nan")}])
def test_bad_settings_are_refused_before_any_model_runs(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        SpeechRecipe(text="Hello.", **bad)
