"""Decoding as many given tokens as a recipe may have: level memory, and Stop works."""

import random
from contextlib import closing

import numpy as np
import pytest

import pipelines
from pipelines.speech.families.cosyvoice.hift import HOP as VOCODER_HOP
from pipelines.speech.families.cosyvoice.pipeline import MAX_PASSAGE_LENGTH
from pipelines.speech.families.cosyvoice.synthesis import Synthesizer
from pipelines.speech.families.small_voice import rendering, source_filter
from pipelines.speech.families.small_voice.networks import FrameDecoder
from pipelines.speech.settings import MAX_TOKENS
from tests.support import assert_close, run

SPEECH = dict(kind="speech", seed=1, device="cpu")


def tokens(count):
    return random.Random(0).choices(range(100, 200), k=count)


def record_lengths(monkeypatch, owner, name, length_of):
    """Unlike `spy`, it keeps no tensor."""
    lengths, original = [], getattr(owner, name)

    def recorded(*arguments):
        lengths.append(length_of(*arguments))
        return original(*arguments)

    monkeypatch.setattr(owner, name, recorded)
    return lengths


@pytest.fixture
def work(monkeypatch):
    """The size of each call of the built-in voice's decoder, and of its synthesiser."""
    decoded = record_lengths(monkeypatch, FrameDecoder, "forward", lambda _, ids: ids.numel())
    made = record_lengths(monkeypatch, source_filter, "_mix_and_filter", lambda f, *_: len(f))
    return decoded, made


@pytest.mark.parametrize("speed", [1, 0.85])
def test_blocks_give_the_sound_of_one_pass(speed, work, monkeypatch):
    whole = run(SPEECH, tokens=tokens(200), speed=speed)
    assert [len(calls) for calls in work] == [1, 1]
    monkeypatch.setattr(rendering, "BLOCK_TOKENS", 64)
    monkeypatch.setattr(source_filter, "BLOCK_FRAMES", 133)  # at speed 1, the last has one frame
    in_blocks = run(SPEECH, tokens=tokens(200), speed=speed)
    assert [len(calls) for calls in work] == [5, 5]
    assert_close(in_blocks.samples, whole.samples, 2)
    assert np.abs(whole.samples).max() > 3000


@pytest.mark.slow
def test_at_the_limit_each_step_does_only_a_few_small_blocks(work):
    calls_so_far = [0]
    for event in pipelines.stream(SPEECH | {"tokens": tokens(MAX_TOKENS)}, previews=False):  # noqa: B007
        calls_so_far.append(sum(map(len, work)))
    assert np.diff(calls_so_far).max() <= 3  # the last of the decoder, and two of the sound
    assert max(max(calls) for calls in work) < 1100
    assert len(event.tokens) == MAX_TOKENS
    assert isinstance(event.samples, np.memmap) and len(event.samples) > 512 * MAX_TOKENS


def test_stop_ends_the_work_and_frees_the_model(work):
    with closing(pipelines.stream(SPEECH | {"tokens": tokens(MAX_TOKENS)})) as events:
        assert next(events) == pipelines.Progress(0, 1, "passage")
    assert [len(calls) for calls in work] == [1, 0]
    assert run(SPEECH, tokens=[1, 2]).tokens == [1, 2]


def test_a_published_model_takes_them_a_passage_at_a_time(hub, monkeypatch):
    vocoded = record_lengths(monkeypatch, Synthesizer, "vocode", lambda _, mel, noise: len(noise))
    recipe = SPEECH | {"model": "fun-cosyvoice3", "mel_steps": 1}
    with pytest.raises(pipelines.InputError, match=r"may have 2000 tokens, not 30000\. Put a semi"):
        run(recipe, tokens=tokens(MAX_TOKENS))

    length = MAX_PASSAGE_LENGTH // 10
    with closing(pipelines.stream(recipe | {"tokens": 150 * [tokens(length)]})) as events:
        assert pipelines.Progress(2, 150, "passage") in events
    assert vocoded == 2 * [2 * length * VOCODER_HOP]
