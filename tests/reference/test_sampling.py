from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

from benchmarks.causal_lm import load_causal_lm
from pipelines.backend.device import HOST
from pipelines.flow.denoise import denoise
from pipelines.flow.schedule import schedule
from pipelines.methods.solvers import euler
from pipelines.speech.decode import DecodeConfig, decode_steps, decode_to_end
from pipelines.speech.language_models import NativeLM, TransformersLM
from pipelines.teacache.fit import Curve, relative_l1, step_changes
from tests.samplers import first_draw_probs, speech_sampler, token_probs
from tests.support import assert_close, each, read_cases

DATA = read_cases("sampling")
TOLERANCE = DATA["tolerance"]
LOOP, TEACACHE = DATA.get("speech_loop", {}), DATA.get("teacache", {})


def assert_distribution(probs, case):
    kept = probs.nonzero().flatten().tolist()
    if case.get("tie_order_dependent"):
        assert len(kept) == len(case["kept"])
        assert_close(probs.sort().values, sorted(case["probs"]), TOLERANCE["probs_abs"])
    else:
        assert kept == case["kept"]
        assert_close(probs, case["probs"], TOLERANCE["probs_abs"])


@each(DATA.get("llamagen_filter", []))
def test_llamagen_filter(case):
    logits, keep = torch.tensor(case["logits"]), case["min_tokens_to_keep"]
    keep += bool(case.get("quirk"))  # upstream keeps one more than it is asked to
    top_k = max(case["top_k"], keep) if case["top_k"] > 0 else case["top_k"]
    probs = token_probs(logits, case["temperature"], top_k, case["top_p"])
    if probs.count_nonzero() < keep:  # no knob of ours asks for more than one, but top-k does it
        probs = token_probs(logits, case["temperature"], keep)
    assert_distribution(probs, case)


@each(DATA.get("speech_modes", []))
def test_speech_modes(case):
    limits = {key: case[key] for key in ("top_k", "top_p") if key in case}
    sampler = speech_sampler(case["mode"].replace("_", "-"), **limits)
    assert_distribution(first_draw_probs(sampler, torch.tensor(case["logits"])), case)


@each(DATA.get("nucleus_rules_differ", []))
def test_nucleus_rules_differ(case):
    logits, limits = torch.tensor(case["logits"]), (case["top_k"], case["top_p"])
    assert_distribution(token_probs(logits, 1.0, *limits), case["llamagen"])
    assert_distribution(
        first_draw_probs(speech_sampler("top-p", 1.0, *limits), logits), case["speech"]
    )


def ras(case):
    return speech_sampler(
        "ras", 1.0, case["top_k"], case["top_p"], ras_window=case["win_size"], ras_tau=case["tau_r"]
    )


@each(DATA.get("ras", []))
def test_ras_distribution(case):
    sampler, scores = ras(case), torch.tensor(case["logits"])
    first = first_draw_probs(sampler, scores)
    assert first.nonzero().flatten().tolist() == case["nucleus"]
    probs, fallback = torch.zeros_like(first), 0.0
    for token in case["nucleus"]:
        if sampler.is_repeated(token, case["history"]):
            probs += first[token] * sampler.fallback_probs(scores, token)
            fallback += first[token]
        else:
            probs[token] += first[token]
    assert_close(fallback, case["fallback_probability"], TOLERANCE["probs_abs"])
    assert_close(probs, case["probs"], TOLERANCE["probs_abs"])


@each(DATA.get("ras", []))
def test_ras_draws_follow_it(case):
    count, generator = 2000, torch.Generator().manual_seed(0)
    sampler, scores = ras(case), torch.tensor(case["logits"])
    draws = [sampler(scores, case["history"], generator) for _ in range(count)]
    tokens = torch.tensor([draw.token for draw in draws])
    fell_back = torch.tensor([draw.fell_back for draw in draws])
    four_sigma = 4 * (0.25 / count) ** 0.5
    assert_close(tokens.bincount(minlength=len(scores)) / count, case["probs"], four_sigma)
    assert_close(fell_back.float().mean(), case["fallback_probability"], four_sigma)


@each(DATA.get("flow_schedule", []))
def test_flow_schedule(case):
    assert_close(schedule(case["num_steps"], case["shift"]), case["times"], TOLERANCE["times_abs"])


@each(DATA.get("flow_euler", []))
def test_flow_euler(case):
    velocity = {"t - 2*z": lambda z, step: step.time - 2 * z}[case["velocity"]]
    times = schedule(case["num_steps"], case["shift"])
    *_, (end, _) = denoise(euler, velocity, torch.tensor(case["start"]), times)
    assert_close(end, case["end"], TOLERANCE["euler_abs"])


@each(TEACACHE.get("relative_l1", []))
def test_relative_l1(case):
    expected = pytest.approx(case["value"], rel=TOLERANCE["relative_l1_rel"])
    assert relative_l1(case["current"], case["next"]) == expected


@each(TEACACHE.get("fits", []))
def test_teacache_fit(case):
    runs = ([(step["input"], step["output"]) for step in run] for run in TEACACHE["trajectories"])
    points = [point for run in runs for point in step_changes(run)]
    expected = np.array([TEACACHE["x"], TEACACHE["y"]]).T
    assert np.array(points) == pytest.approx(expected, rel=TOLERANCE["relative_l1_rel"])

    curve = Curve.fit(points, case["poly_order"])
    assert curve.coefficients == pytest.approx(case["coefficients"], TOLERANCE["coefficients_rel"])
    fitted = np.polyval(curve.coefficients, TEACACHE["x"])
    assert_close(fitted, case["fitted"], TOLERANCE["fitted_abs"])
    assert_close([curve(x) for x in TEACACHE["x"]], fitted.clip(min=0), TOLERANCE["fitted_abs"])


@pytest.fixture(scope="module", params=["ours", "transformers", "peft"])
def lm(request, tmp_path_factory):
    model = Qwen2ForCausalLM(Qwen2Config(**LOOP["model"]["config"])).eval()
    model.load_state_dict({k: torch.tensor(v) for k, v in LOOP["model"]["state_dict"].items()})
    table = torch.tensor(LOOP["token_embedding"])
    if request.param == "ours":
        model.save_pretrained(folder := tmp_path_factory.mktemp("qwen"))
        return NativeLM(load_causal_lm(folder, HOST), table)
    if request.param == "peft":
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=2))  # starts at zero
    return TransformersLM(model, table)


def call(lm, case, context=None, **changes):
    config = DecodeConfig(
        eos_tokens=case.get("custom_eos_token") or case["eos"],
        min_length=case["min_length"] or 0,
        max_length=case["max_length"],
        include_eos=case.get("include_eos", False),
        avoid_tokens=case.get("avoid_token") or (),
        token_offset=case.get("token_offset", 0),
        use_cache=case.get("use_llm_cache", True),
    )
    prompt = torch.tensor(LOOP[case.get("input", "prompt")])
    config = replace(config, **changes)
    return decode_to_end(
        decode_steps(lm, prompt, config, speech_sampler("greedy"), torch.Generator(), context)
    )


@each(LOOP.get("cases", []))
def test_decode_loop(case, lm):
    decoded = call(lm, case)
    assert (decoded.tokens, decoded.hit_eos) == (case["tokens"], case["hit_eos"])


@each(LOOP.get("carried_state", []))
def test_carried_context_continues_alike_every_time(case, lm):
    first = call(lm, case["first_call"])
    assert first.tokens == case["first_call"]["tokens"]
    for use_cache in (True, True, False):
        second = call(lm, case["second_call"], first.context, use_cache=use_cache)
        assert second.tokens == case["expected_tokens"]
