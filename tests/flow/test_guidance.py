"""Guidance rules and the guidance interval in whole runs, on every family."""

import json
import shutil

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image

import pipelines
from components.tabs.flow import FlowTab
from pipelines import FlowRecipe, InputError
from pipelines.flow.families.bagel import velocity as bagel
from pipelines.flow.families.diffusers.guidance import KNOWN_PIPELINES
from pipelines.flow.families.omnigen.velocity import BranchBatch
from pipelines.methods.guidance import apg
from pipelines.methods.method import Step
from pipelines.runtime.pool import POOL
from tests.support import ROOT, assert_close, offloaded, run, spy
from tests.tiny_pipelines import GUIDED_BUILDERS

OWL = dict(kind="flow", prompt="an owl on blue", seed=1, steps=4, time_shift=1, cfg=4)
EDIT = OWL | dict(prompt="make the background pink", image=ROOT / "assets/examples/fox.png")
NEW_RULES = ["apg", "zero_star", "rescale", "ramp"]
NEUTRAL_APG = dict(guidance="apg", apg_eta=1, apg_momentum=0, apg_norm_threshold=0)  # plain CFG
TOLERANCE = 1e-4

every_guided_pipeline = pytest.mark.parametrize(
    "name",
    [
        *("schnell", "sd3", "longcat", "qwen-image", "z-image", "sana", "lumina2"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("klein", *GUIDED_BUILDERS)),
    ],
)


def traced(recipe, **changes):
    return pipelines.run({"device": "cpu", **recipe, **changes}, trace=True).trace


def ran(trace, branch):
    """For each evaluation, whether the branch ran in it."""
    return (~np.isnan(trace[f"velocity_{branch}"]).all(axis=(1, 2, 3))).tolist()


def apg_of(trace, scale, other="negative"):
    """APG's result in each evaluation, from the branches in a trace."""
    state, rows = {}, []
    for row, time in enumerate(trace["times"]):
        conditional, unconditional, x = (
            torch.from_numpy(trace[name][row, None])
            for name in ("velocity_prompt", f"velocity_{other}", "latents")
        )
        rows.append(apg(conditional, unconditional, scale, Step(row, 4, x, state, time)))
    return torch.cat(rows).numpy()


def assert_steps_follow_the_velocity(trace):
    lengths = np.diff([*trace["times"], 1])[:, None, None, None]
    stepped = trace["latents"] + lengths * trace["velocity"]
    assert_close(stepped, [*trace["latents"][1:], trace["final_latents"]], TOLERANCE)


@pytest.mark.parametrize("cfg", [0, 1, 4])
def test_the_rule_gets_both_branches_and_the_run_follows_its_result(cfg):
    trace = traced(OWL, guidance="apg", cfg=cfg)
    assert all(ran(trace, "prompt") + ran(trace, "negative"))
    assert_close(trace["velocity"], apg_of(trace, cfg), TOLERANCE)
    assert_steps_follow_the_velocity(trace)


@pytest.mark.parametrize("image_cfg", [1, 1.5, 4])
def test_image_guidance_is_added_to_the_rule(image_cfg):
    trace = traced(EDIT, guidance="apg", image_cfg=image_cfg)
    assert ("velocity_negative" in trace) == (image_cfg != 1)
    toward_image = trace["velocity_images"] - trace.get("velocity_negative", 0)
    expected = apg_of(trace, 4, other="images") + (image_cfg - 1) * toward_image
    assert_close(trace["velocity"], expected, TOLERANCE)


@pytest.mark.parametrize("rule", NEW_RULES)
def test_a_rule_changes_the_picture_and_each_picture_has_its_own_state(rule):
    first, second = run(OWL, guidance=rule, count=2).images
    assert second == run(OWL, guidance=rule, seed=2).images[0]
    assert np.abs(np.subtract(first, run(OWL).images[0], dtype=int)).max() > 10
    assert np.mean(first) > 50  # it is not black


def test_zero_star_stands_still_only_where_it_starts_from_noise():
    def moves(recipe, **changes):
        return traced(recipe, guidance="zero_star", **changes)["velocity"].any((1, 2, 3)).tolist()

    assert moves(OWL) == [False, True, True, True]
    assert moves(OWL, steps=2, solver="midpoint") == [False, False, True, True]
    assert moves(OWL, steps=1) == [True]
    assert moves(EDIT, prompt="a frog on green", strength=0.5) == [True, True]


def test_bagel_gives_the_rule_its_latent_grid_and_renorms_after_it(tiny_bagel):
    recipe = tiny_bagel | dict(guidance="apg", guidance_interval="0,1", cfg=9)
    plain = traced(recipe, cfg_renorm="off")
    assert_close(plain["velocity"], apg_of(plain, 9), TOLERANCE)

    renormed = traced(recipe, cfg_renorm="global")
    shrunk = np.linalg.norm(plain["velocity_prompt"][0]) / np.linalg.norm(plain["velocity"][0])
    assert shrunk < 0.99
    assert_close(renormed["velocity"][0], shrunk * plain["velocity"][0], TOLERANCE)
    assert all(ran(traced(recipe, cfg=1), "negative"))


@pytest.mark.parametrize("inputs", [{}, {"image": Image.new("RGB", (32, 32), "tan")}])
@pytest.mark.parametrize("family", ["omnigen", "bagel"])
def test_a_rule_that_is_plain_cfg_gives_its_run(family, inputs, request):
    recipe = request.getfixturevalue(f"tiny_{family}") | inputs
    assert_close(traced(recipe, **NEUTRAL_APG)["velocity"], traced(recipe)["velocity"], TOLERANCE)


def test_a_note_says_when_a_renorm_undoes_rescale(tiny_bagel):
    assert "undoes most of what rescale does" in run(tiny_bagel, guidance="rescale").notes[0]
    assert not run(tiny_bagel, guidance="rescale", cfg_renorm="off").notes


@pytest.mark.parametrize(
    ("recipe", "rows"),
    [(OWL, 4 + 2), (OWL | {"guidance": "apg"}, 4 + 2), (OWL | {"cfg": 0}, 4 + 2), (EDIT, 4 + 4)],
)
def test_outside_the_interval_only_the_prompt_runs(recipe, rows, monkeypatch):
    passes = spy(monkeypatch, BranchBatch, "_run_blocks")
    trace = traced(recipe, guidance_interval="0.25,0.75")
    assert sum(len(hidden) for _, hidden in passes) == rows
    assert ran(trace, "negative") == [False, True, True, False]
    assert_close(trace["velocity"][[0, 3]], trace["velocity_prompt"][[0, 3]], 0)


@pytest.mark.parametrize("recipe", [OWL, EDIT], ids=["draw", "edit"])
def test_inside_the_interval_it_is_plain_cfg_and_an_empty_one_is_no_guidance(recipe):
    early = traced(recipe, guidance_interval="0.5,1")
    assert_close(early["velocity"][:2], traced(recipe)["velocity"][:2], TOLERANCE)
    assert run(recipe, guidance_interval="0,0").images == run(recipe, cfg=1, image_cfg=1).images


@pytest.mark.parametrize("recipe", [OWL, EDIT], ids=["draw", "edit"])
def test_a_rule_in_an_interval_works_with_each_cache_and_offload(recipe, transfer):
    recipe = recipe | dict(guidance="apg", guidance_interval="0.2,0.8", steps=12, teacache=0.3)
    cached = run(recipe)
    assert cached.steps_skipped > 3
    for switch in ({"kv_cache": False}, {"separate_cfg": True}, offloaded(recipe)):
        other = run(recipe | switch)
        assert other.steps_skipped == cached.steps_skipped
        assert_close(other.images[0], cached.images[0], 1)


@pytest.mark.parametrize("family", ["omnigen", "bagel"])
def test_a_branch_that_joins_late_skips_the_steps_that_the_prompt_skips(
    family, request, monkeypatch
):
    recipe = request.getfixturevalue(f"tiny_{family}") | dict(steps=8, time_shift=1)
    profile = {"model": recipe["model"], "coefficients": [1], "low": 0, "high": 1}
    owner, name = (bagel.Branch, "__call__") if family == "bagel" else (BranchBatch, "_run_blocks")
    passes = spy(monkeypatch, owner, name)
    trace = traced(recipe, guidance_interval="0.1,0.8", profile=profile, teacache=2.5)

    assert np.flatnonzero(~trace["skipped"]).tolist() == [0, 3, 6, 7]
    prompt = passes[0][0][0]
    order = "".join("p" if arguments[0] is prompt else "n" for arguments, _ in passes)
    assert order == "p" + "n" + "pn" + "pn" + "pn"  # it joins in step 2


@every_guided_pipeline
def test_a_pipeline_keeps_its_scale_sign_and_renorm_under_a_rule(name, tiny_pipeline):
    recipe = tiny_pipeline(name) | {"cfg": 5, "steps": 2}
    own, ours = traced(recipe), traced(recipe, **NEUTRAL_APG)
    assert np.abs(own["velocity"] - own["velocity_prompt"]).max() > 10 * TOLERANCE
    assert_close(ours["velocity"], own["velocity"], TOLERANCE)
    assert_close(ours["final_latents"], own["final_latents"], TOLERANCE)


@pytest.mark.parametrize(
    ("name", "cfg", "scale"), [("schnell", 5, 5), ("sd3", 1, 1), ("sd3", 0, 0), ("z-image", 4, 5)]
)
def test_a_pipeline_follows_the_rules_result(name, cfg, scale, tiny_pipeline):
    trace = traced(tiny_pipeline(name), guidance="apg", cfg=cfg)
    assert_close(trace["velocity"], apg_of(trace, scale), TOLERANCE)
    assert_steps_follow_the_velocity(trace)


@pytest.mark.parametrize("name", ["qwen-image", "longcat", "sana"])
def test_a_zeroed_step_passes_a_pipelines_renorm_and_scheduler(name, tiny_pipeline):
    trace = traced(tiny_pipeline(name), guidance="zero_star", steps=2)
    assert trace["velocity"].any((1, 2, 3)).tolist() == [False, True]
    assert_close(trace["latents"][1], trace["latents"][0], 1e-3)


@every_guided_pipeline
def test_a_pipeline_skips_its_negative_pass_outside_the_interval(name, tiny_pipeline, monkeypatch):
    recipe = tiny_pipeline(name) | {"cfg": 5}
    own = traced(recipe)
    passes = []
    denoiser_class = type(POOL.models[name].model.denoiser)
    forward = denoiser_class.forward

    def counted(*args, **kwargs):
        output = forward(*args, **kwargs)
        passes.append(len(output[0]))
        return output

    monkeypatch.setattr(denoiser_class, "forward", counted)
    after_the_first_step = 1 - own["times"][:2].mean()
    early = traced(recipe, guidance_interval=(after_the_first_step, 1))

    assert sum(passes) == 3 + 1 and ran(early, "negative") == [True, False, False]
    assert_close(early["velocity"][0], own["velocity"][0], TOLERANCE)
    assert_close(early["velocity"][1:], early["velocity_prompt"][1:], TOLERANCE)


@pytest.mark.parametrize("name", ["sd3", "qwen-image"])
def test_a_pipelines_interval_works_with_teacache_offload_and_strength(
    name, tiny_pipeline, transfer
):
    profile = {"model": name, "coefficients": [1], "low": 0, "high": 1}
    recipe = tiny_pipeline(name) | dict(guidance="apg", guidance_interval="0.3,0.7", steps=8)
    recipe |= dict(image=Image.new("RGB", (8, 16), "tan"), strength=0.8)
    trace = traced(recipe, profile=profile, teacache=1.5)
    guided = ran(trace, "negative")
    assert any(guided) and not guided[0] and trace["skipped"].sum() == 3
    other = traced(recipe, profile=profile, teacache=1.5, offload_model=True)
    assert_close(other["final_latents"], trace["final_latents"], 0)


def test_a_rule_and_an_interval_follow_a_second_order_scheduler(pipeline_folder, tmp_path):
    folder = shutil.copytree(pipeline_folder("sd3"), tmp_path / "heun")
    diffusers.FlowMatchHeunDiscreteScheduler().save_pretrained(folder / "scheduler")
    index = json.loads((folder / "model_index.json").read_bytes())
    index["scheduler"][1] = "FlowMatchHeunDiscreteScheduler"
    (folder / "model_index.json").write_text(json.dumps(index))
    indices = []

    @pipelines.guidance
    def noting(conditional, unconditional, scale, step):
        indices.append(step.index)
        return conditional

    recipe = dict(kind="flow", model=pipelines.add_model(folder), prompt="a", width=8, height=8)
    assert run(recipe, steps=3, guidance="noting", guidance_interval="0,0.9").evaluations == 5
    assert indices == [0, 1, 1, 2]


@pytest.mark.parametrize("model", ["omnigen", "bagel", "z-image", "qwen-image"])
def test_a_rule_works_in_float32_at_any_precision(model, request, tiny_pipeline):
    dtypes = set()

    @pipelines.guidance
    def noting(conditional, unconditional, scale, step):
        dtypes.update(each.dtype for each in (conditional, unconditional, step.x))
        return apg(conditional, unconditional, scale, step)

    is_ours = model in ("omnigen", "bagel")
    recipe = request.getfixturevalue(f"tiny_{model}") if is_ours else tiny_pipeline(model)
    run(recipe, guidance="noting", guidance_interval="0.1,1", precision="bfloat16", steps=2)
    assert dtypes == {torch.float32}


@pytest.mark.parametrize("name", ["flux1", "klein-distilled"])
@pytest.mark.parametrize(("key", "value"), [("guidance", "apg"), ("guidance_interval", "0.2,0.8")])
def test_a_distilled_model_refuses_by_name(name, key, value, tiny_pipeline):
    with pytest.raises(InputError, match=f"{name} takes no {key}\\..*{value}.* distilled"):
        FlowRecipe(**tiny_pipeline(name), **{key: value})


def test_an_unknown_pipeline_refuses_a_rule_and_runs_with_its_own(tiny_pipeline, monkeypatch):
    monkeypatch.delitem(KNOWN_PIPELINES, "Lumina2Pipeline")
    recipe = tiny_pipeline("lumina2")
    with pytest.raises(InputError, match=r"apg.* does not know how a Lumina2Pipeline guides"):
        FlowRecipe(**recipe, guidance="apg")
    assert "velocity_negative" not in traced(recipe, steps=1)


def test_a_middle_interval_restores_the_background_that_cfg_10_spoils():
    example = next(each for each in FlowTab.examples if each.strip_key == "guidance_interval")

    def background(**changes):
        return np.array(run({"kind": "flow", **example.settings}, **changes).images[0])[0, 0]

    usual = background(cfg=2, guidance_interval="0,1").astype(int)
    assert np.abs(background(guidance_interval="0,1") - usual).max() > 60
    assert np.abs(background() - usual).max() < 10
