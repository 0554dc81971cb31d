"""A speech trace must hold when each word and token sounds, and what RAS decided."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from pipelines import SpeechRecipe
from pipelines.core.recipe import RunOptions
from pipelines.core.traces import Draw
from pipelines.runner import stream_with_trace
from pipelines.speech.sampler import SpeechSampler
from pipelines.speech.tracing import SpokenPassage, TextSpan
from pipelines.speech.track import Track
from tests.samplers import speech_sampler
from tests.support import run

GREETING = dict(kind="speech", text="Good day. How are you?", seed=1, device="cpu")
# The last sound must be held, and with so narrow a nucleus it repeats.
HELD = dict(text="Good day.", top_p=0.3, min_tokens=70)


def traced(**changes):
    *_, result = stream_with_trace(SpeechRecipe(**GREETING | changes), previews=False)
    return result


def timed_tokens(result):
    return [timed for passage in result.trace.passages for timed in passage]


def test_times_by_hand():
    end = 99
    first = SpokenPassage(
        [Draw(token) for token in (5, 6, end, 7, end, end)],
        sound_tokens=[5, 6, 7],
        samples=np.zeros(40, np.int16),
        pause_seconds=1,
        spans=[TextSpan("a", range(3)), TextSpan("b", range(3, 5)), TextSpan("mute", range(5, 6))],
    )
    second = SpokenPassage([Draw(8)], [8], np.zeros(5, np.int16), spans=[TextSpan("c", range(1))])
    track = Track(sample_rate=10, options=RunOptions(trace=True))
    track.start_text("a b mute c")
    track.add_passage(first)
    track.add_passage(second)
    trace = track.result_fields(SpeechRecipe(**GREETING))["trace"]

    assert trace.words == [("a", 1, 2), ("b", 3, 1), ("c", 4, 0.5)]
    assert [timed.start for timed in trace.passages[0]] == [1, 2, 3, 3, 4, 4]
    assert [timed.duration for timed in trace.passages[0]] == [1, 1, 0, 1, 0, 0]


def test_every_fallback_is_on_the_timeline_and_the_tokens_decode_again():
    result = traced(speed=0.8)
    tokens = timed_tokens(result)
    assert sum(timed.draw.fell_back for timed in tokens) == result.ras_fallbacks > 0
    heard = [timed for timed in tokens if timed.duration]
    assert [timed.draw.token for timed in heard] == result.tokens
    assert heard[0].start == pytest.approx(0.25) and not result.samples[:5000].any()
    assert heard[-1].start + heard[-1].duration == pytest.approx(len(result.samples) / 22_050)

    rows = [[timed.draw.token for timed in passage] for passage in result.trace.passages]
    decoded = traced(speed=0.8, tokens=rows)
    assert np.array_equal(decoded.samples, result.samples)
    assert decoded.trace.words == []


def test_tracing_changes_no_sample():
    assert np.array_equal(traced().samples, run(GREETING).samples)


def test_the_words_are_those_that_are_said_and_lie_on_their_sound():
    result = traced(text="Dr. Brown, I paid $2. Unbelievable!")
    words = result.trace.words
    assert [word.text for word in words] == "doctor brown i paid two dollars unbelievable".split()

    gaps = [later.start - (earlier.start + earlier.duration) for earlier, later in pairwise(words)]
    has_pause = [gap > 1e-6 for gap in gaps]
    assert min(gaps) > -1e-6
    assert has_pause == [False, True, False, False, False, True]  # at the comma and the full stop

    by_text = {word.text: word for word in words}
    assert by_text["unbelievable"].duration > 2 * by_text["i"].duration
    for word in words:
        start = round(word.start * result.sample_rate)
        sound = result.samples[start : start + round(word.duration * result.sample_rate)]
        assert np.abs(sound).max() > 1000, word


@pytest.mark.parametrize(
    ("history", "window", "falls_back"),
    [
        ([], (), False),
        ([0, 1, 2], (0, 1, 2), False),
        ([0, 1, 2, 0], (0, 1, 2, 0), True),
        ([0, 1, 2, 0, 1], (1, 2, 0, 1), False),  # the first 0 has left the window
    ],
)
def test_one_decision_by_hand(history, window, falls_back):
    settings = SpeechRecipe(text="a", top_k=1, ras_window=4, ras_tau=0.5, ras_variant="cosyvoice")
    logits = torch.tensor([9.0, -torch.inf, -torch.inf, 0.0])
    draw = SpeechSampler.from_settings(settings)(logits, history, torch.Generator().manual_seed(0))
    assert draw == (Draw(3, 0, window) if falls_back else Draw(0, None, window))
    assert draw.fell_back == falls_back


@pytest.mark.parametrize(
    ("window", "tau", "threshold"), [(10, 0.1, 1), (10, 0.25, 3), (25, 0.28, 7), (4, 1, 4)]
)
def test_a_token_falls_back_exactly_when_its_count_reaches_the_threshold(window, tau, threshold):
    result = traced(**HELD, ras_window=window, ras_tau=tau)
    assert SpeechSampler.from_settings(result.recipe).repeat_threshold == threshold

    counts = []
    for timed in timed_tokens(result):
        draw = timed.draw
        counts.append(draw.window.count(draw.token if draw.discarded is None else draw.discarded))
        assert draw.fell_back == (counts[-1] >= threshold)
    assert {threshold - 1, threshold} <= set(counts)  # the run went to both sides of the line


def test_the_window_has_the_tokens_just_before():
    earlier = []
    for timed in timed_tokens(traced(**HELD, ras_window=6)):
        assert timed.draw.window == tuple(earlier[-6:])
        if timed.duration:
            earlier.append(timed.draw.token)
    assert len(earlier) >= 70


@pytest.mark.parametrize("knobs", [{"sampling": "top-p"}, {"ras_window": 0}, {"temperature": 0}])
def test_without_ras_there_is_no_window(knobs):
    draws = [timed.draw for timed in timed_tokens(traced(text="Good day.", **knobs))]
    assert len(draws) > 5 and not any(draw.window or draw.fell_back for draw in draws)


def test_a_draw_lists_its_candidates_before_the_cut():
    probs = torch.tensor([0.125, 0.5, 0.25, 0.125] + 40 * [0])
    sampler = speech_sampler(top_p=0.7, lists=True)
    candidates = sampler(probs.log(), [], torch.Generator()).candidates
    assert candidates.tokens[:2].tolist() == [1, 2]
    assert candidates.probs[:5] == pytest.approx([0.5, 0.25, 0.125, 0.125, 0])
    assert candidates.entropy == pytest.approx(1.75)
    assert candidates.kept == sampler.preview_cut(candidates).kept == 2
    assert speech_sampler("full", min_p=0.6).preview_cut(candidates).kept == 1
