"""`trace=True` and `--trace`: the arrays are those in the reference, and mean what it says."""

import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import InputError
from pipelines.core.recipe import RunOptions
from pipelines.kinds import as_recipe
from pipelines.runner import stream_with_arrays
from pipelines.runtime.pool import POOL
from tests.support import RECIPES, ROOT, assert_close, every_tab, run

FLOW, TOKENS, SPEECH = RECIPES
HEADINGS = {"flow": "Flow", "tokens": "Image tokens", "speech": "Speech"}


def traced(recipe, **changes):
    return pipelines.run({"device": "cpu", **recipe, **changes}, trace=True)


def documented(kind):
    """Each array's axes and type, as the reference gives them."""
    page = (ROOT / "docs/reference/traces.md").read_text("utf-8")
    sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", page))
    text = sections["Every trace"] + sections[HEADINGS[kind]]
    rows = re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\| (\w+) \|", text)
    return {name: (re.findall(r"\w+", shape), dtype) for name, shape, dtype in rows}


def assert_as_documented(trace, kind):
    lengths = {"32": 32}
    for name, array in trace.items():
        axes, dtype = documented(kind)[name]
        assert array.dtype.kind == "U" if dtype == "text" else array.dtype == dtype, name
        for axis, length in zip(axes, array.shape, strict=True):
            assert lengths.setdefault(axis, length) == length, name


@every_tab
def test_the_arrays_are_documented_and_change_no_result(recipe):
    result = traced(recipe)
    assert_as_documented(result.trace, recipe["kind"])
    only_sometimes = {"velocity_images", "velocity_text", "processed_logits"}
    assert set(result.trace) == set(documented(recipe["kind"])) - only_sometimes
    assert json.loads(str(result.trace["recipe"])) == result.recipe.to_dict()

    plain = run(recipe)
    assert plain.trace is None
    assert np.array_equal(
        *(
            each.outputs()[0].content.samples if recipe is SPEECH else each.images[0]
            for each in (plain, result)
        )
    )


def assert_euler_steps(trace):
    lengths = np.diff([*trace["times"], 1])[:, None, None, None]
    stepped = trace["latents"] + lengths * trace["velocity"]
    assert_close(stepped, [*trace["latents"][1:], trace["final_latents"]], 1e-4)


def test_flow_velocities_mix_into_the_guided_one_and_lead_to_the_next_latents():
    trace = traced(FLOW, cfg=3, steps=4, count=2).trace
    assert_euler_steps(trace)
    negative = trace["velocity_negative"]
    assert_close(trace["velocity"], negative + 3 * (trace["velocity_prompt"] - negative), 1e-4)
    assert json.loads(str(trace["recipe"]))["count"] == 1


def test_a_second_order_solver_has_two_rows_a_step():
    trace = traced(FLOW, solver="midpoint", steps=2, time_shift=1).trace
    assert trace["times"].tolist() == [0, 0.25, 0.5, 0.75]
    assert trace["step"].tolist() == [0, 0, 1, 1]
    assert_close(trace["latents"][2], trace["latents"][0] + 0.5 * trace["velocity"][1], 1e-5)


def test_skipped_steps_are_marked():
    result = traced(FLOW, steps=20, teacache=0.2)
    assert 0 < result.steps_skipped == result.trace["skipped"].sum()


def test_bagels_branches_are_nan_outside_the_guidance_interval(tiny_bagel):
    image = Image.new("RGB", (32, 32), "tan")
    trace = traced(tiny_bagel, image=image, guidance_interval=(0.6, 1), time_shift=1).trace
    assert_as_documented(trace, "flow")
    assert_euler_steps(trace)
    for name in ("velocity_text", "velocity_images"):
        assert np.isnan(trace[name]).all(axis=(1, 2, 3)).tolist() == [False, False, True, True]


@pytest.mark.slow
def test_a_diffusers_pipeline_has_the_same_direction_of_time(tiny_pipeline):
    trace = traced(tiny_pipeline("flux1")).trace
    assert_as_documented(trace, "flow")
    assert trace["times"][0] == 0
    assert_euler_steps(trace)


def test_a_run_of_no_steps_has_no_rows():
    trace = traced(FLOW, image=Image.new("RGB", (128, 128)), strength=0).trace
    assert_as_documented(trace, "flow")
    assert len(trace["times"]) == 0 and "latents" not in trace


def test_each_cell_has_its_logits_before_and_after_guidance():
    knobs = dict(cfg=3, cfg_interval=8, top_k=5, temperature=2, force=[(20, 7)])
    result = traced(TOKENS, **knobs)
    trace = result.trace
    assert trace["tokens"].tolist() == result.tokens[0]
    assert np.flatnonzero(trace["is_forced"]).tolist() == [20]

    conditional, unconditional = trace["conditional_logits"], trace["unconditional_logits"]
    guided = unconditional + 3 * (conditional - unconditional)
    assert np.isnan(unconditional[10:]).all()
    assert_close(trace["guided_logits"], [*guided[:10], *conditional[10:]], 1e-4)

    weights = np.exp(trace["guided_logits"].astype(float) / 2)
    probs = weights / weights.sum(1, keepdims=True)
    assert_close(trace["entropy"], -(probs * np.log2(probs)).sum(1), 1e-4)
    probs[probs < np.sort(probs)[:, -5:-4]] = 0
    assert_close(trace["sampling_probs"], probs / probs.sum(1, keepdims=True), 1e-5)
    assert set(trace["kept"]) == {5}
    assert np.delete(trace["sampling_probs"][range(64), trace["tokens"]], 20).min() > 0


def test_each_ras_decision_can_be_checked():
    result = traced(SPEECH, top_p=0.3, min_tokens=70, ras_window=6, ras_tau=0.3)
    trace = result.trace
    assert trace["tokens"][trace["duration"] > 0].tolist() == result.tokens
    assert trace["fell_back"].sum() == result.ras_fallbacks > 0
    assert trace["repeat_threshold"] == 2
    assert np.array_equal(trace["fell_back"], trace["repeats"] >= 2)
    assert np.array_equal(*(trace[name][~trace["fell_back"]] for name in ("tokens", "first_draw")))
    assert trace["window"][1].tolist() == [-1] * 5 + result.tokens[:1]

    before_each = trace["candidate_probs"].cumsum(1) - trace["candidate_probs"]
    assert np.array_equal(trace["kept"], (before_each < 0.3).sum(1).clip(max=25))
    ranks = np.nonzero(trace["candidates"] == trace["first_draw"][:, None])[1]
    assert (ranks < trace["kept"]).all()


def test_given_tokens_have_no_candidates():
    trace = traced(SPEECH, tokens=[[1, 2], [3]]).trace
    assert_as_documented(trace, "speech")
    assert (trace["tokens"].tolist(), trace["passage"].tolist()) == ([1, 2, 3], [0, 0, 1])
    assert (trace["candidates"] == -1).all() and np.isnan(trace["entropy"]).all()


def test_a_published_speech_model(hub):
    result = traced(SPEECH, model="fun-cosyvoice3", min_tokens=12, max_tokens=12, mel_steps=1)
    assert_as_documented(result.trace, "speech")
    assert result.trace["tokens"].tolist() == result.tokens
    assert (result.trace["kept"] > 0).all()


def test_too_large_a_trace_is_refused_before_any_download(hub):
    recipe = FLOW | dict(model="omnigen-v1", width=2048, height=2048, steps=200, solver="heun")
    with pytest.raises(InputError, match=r"about 1\.3 GB, and the limit is 1.* Lower the steps"):
        pipelines.stream(recipe, trace=True)
    assert "omnigen-v1" not in POOL.models


@pytest.mark.parametrize(
    "recipe", [FLOW, SPEECH | dict(eos_tokens=[0], sampling="full")], ids=["flow", "speech"]
)
def test_a_trace_that_outgrows_its_estimate_is_refused_too(recipe):
    recipe = as_recipe(recipe)
    events = stream_with_arrays(recipe, options=RunOptions(max_trace_bytes=recipe.trace_bytes()))
    with closing(events), pytest.raises(InputError, match="trace would take"):
        list(events)


@every_tab
def test_the_command_and_its_replay_write_the_same_arrays(recipe, triptych):
    kind, subject, _ = recipe.values()
    code, output, _ = triptych(f"{kind} '{subject}' --seed 1 --device cpu --trace a.npz --json")
    result, trace = json.loads(output)["files"]
    assert (code, trace) == (0, "a.npz")
    assert triptych(f"replay {result} --device cpu --trace .")[0] == 0
    assert Path(f"{kind}-1.npz").read_bytes() == Path("a.npz").read_bytes()
    with np.load("a.npz", allow_pickle=False) as file:
        np.testing.assert_equal(dict(file), dict(traced(recipe).trace))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flow cat --trace a.json", "must end in .npz"),
        (f"replay '{ROOT}/tests/formats/sweep-1.png' --trace a.npz", "this is a sweep"),
        (
            "speech Hi --model fun-cineforge --faces f.npz --trace ./f.npz",
            "replace the file of face vectors",
        ),
    ],
)
def test_the_command_refuses_before_it_runs(line, message, triptych):
    np.savez("f.npz", frames=np.arange(2), vectors=np.ones((2, 512), np.float32))
    code, _, errors = triptych(line)
    assert code != 0 and message in errors
    assert [path.name for path in Path().iterdir()] == ["f.npz"]


@pytest.mark.parametrize("kind", HEADINGS)
def test_each_array_of_version_1_keeps_its_meaning(kind):
    with np.load(ROOT / f"tests/formats/trace-{kind}-1.npz") as file:
        stored = dict(file)
    assert stored["version"] == 1
    now = traced(json.loads(str(stored.pop("recipe")))).trace
    for name, array in stored.items():
        assert (now[name].dtype, now[name].shape) == (array.dtype, array.shape)
        np.testing.assert_allclose(now[name], array, atol=1e-3, err_msg=name)
