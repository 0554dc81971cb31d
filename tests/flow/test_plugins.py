"""A user's own guidance rules and solvers in flow runs."""

import numpy as np
import pytest
import torch
from PIL import Image

import pipelines
from components.views.flow import FlowInside
from components.views.inside import Inspection
from pipelines import FlowRecipe, GenerationError, InputError
from pipelines.runner import stream_with_trace
from tests.support import assert_close, run

OWL = dict(kind="flow", prompt="an owl on blue", seed=1, steps=3, time_shift=1, device="cpu")


@pytest.fixture
def growing():
    """A solver whose steps take one, two and three evaluations, the last at the step's end."""

    @pipelines.solver
    def growing(velocity, x, time, next_time, step):
        first = velocity(x, time)
        later = np.linspace(time, next_time, step.index + 1)[1:]
        directions = [first, *(velocity(x + (at - time) * first, at) for at in later)]
        return x + (next_time - time) * sum(directions) / len(directions)

    return OWL | {"solver": "growing"}


@pytest.mark.parametrize("model", ["omnigen", "bagel", "schnell", "lumina2"])
def test_every_family_gives_a_rule_the_same_time_and_direction(model, request, tiny_pipeline):
    steps = []

    @pipelines.guidance
    def prompt_only(conditional, unconditional, scale, step):
        steps.append(step)
        assert conditional.shape == unconditional.shape == step.x.shape and step.x.ndim == 4
        step.state["calls"] = step.state.get("calls", 0) + 1
        return conditional + 0 * unconditional

    is_ours = model in ("omnigen", "bagel")
    recipe = request.getfixturevalue(f"tiny_{model}") if is_ours else tiny_pipeline(model)
    recipe |= dict(guidance="prompt_only", guidance_interval="0,1", steps=3, device="cpu")
    trace = pipelines.run(recipe, trace=True).trace

    assert [(step.index, step.count) for step in steps] == [(0, 3), (1, 3), (2, 3)]
    assert [step.time for step in steps] == trace["times"].tolist() and steps[0].time == 0
    assert steps[0].state == {"calls": 3}
    assert_close(torch.cat([step.x for step in steps]), trace["latents"], 0)
    unguided = recipe | dict(guidance="cfg", cfg=1)
    assert_close(run(recipe).images[0], run(unguided).images[0], 1)


def test_the_evaluations_are_counted_as_they_happen(growing):
    result = pipelines.run(growing, trace=True)
    assert result.trace["step"].tolist() == [0, 1, 1, 2, 2, 2]
    assert result.trace["times"] == pytest.approx([0, 1 / 3, 2 / 3, 2 / 3, 5 / 6, 1])
    assert not np.isnan(result.trace["velocity_negative"]).any()  # guided at time 1 too

    longer = run(growing, steps=4)
    assert FlowRecipe.metrics()["forward_passes"].measure(longer) == 1 + 2 + 3 + 4


def test_the_inside_view_follows_any_solver(growing):
    *_, result = stream_with_trace(FlowRecipe(**growing, guidance="apg"))
    inspection = Inspection(None, result.recipe, result.trace, selection=5)
    assert "in 6 evaluations" in FlowInside().overview(inspection)
    detail = FlowInside().detail(inspection)
    assert "Step 3 of 3: another look" in detail and "by apg at 2" in detail


def test_a_solver_that_asks_at_time_1_works_with_apg_and_a_mask(growing, tiny_omnigen):
    mask = Image.new("L", (64, 32))
    mask.paste(255, (0, 0, 16, 32))
    recipe = tiny_omnigen | dict(image=Image.new("RGB", mask.size, "tan"), mask=mask, device="cpu")
    plain, ours = (
        pipelines.run(recipe | methods, trace=True).trace["final_latents"]
        for methods in ({}, {"solver": "growing", "guidance": "apg"})
    )
    assert np.abs(ours).max() < 2 * np.abs(plain).max()
    assert_close(ours[..., -1], plain[..., -1], 1e-4)  # the input's own


def test_teacache_turns_itself_off(growing):
    result = run(growing, teacache=1000)
    assert result.steps_skipped == 0 and result.images == run(growing).images
    assert result.notes == [
        "TeaCache is off: it cannot foresee when the solver growing runs the model."
    ]


def test_a_solver_that_never_ends_its_step_is_stopped(tiny_omnigen):
    @pipelines.solver
    def endless(velocity, x, time, next_time):
        while True:
            velocity(x, time)

    with pytest.raises(GenerationError, match=r"solver endless .* at most 100 times"):
        run(tiny_omnigen, solver="endless")


def test_a_time_on_another_scale_is_refused(tiny_omnigen):
    @pipelines.solver
    def in_thousandths(velocity, x, time, next_time):
        return x + velocity(x, 1000 * next_time)

    with pytest.raises(
        GenerationError, match=r"solver in_thousandths .* time from 0 to 1, not 333"
    ):
        run(tiny_omnigen, solver="in_thousandths")


def test_a_solver_that_draws_noise_makes_each_picture_as_its_seed_alone_does():
    @pipelines.solver
    def noisy(velocity, x, time, next_time):
        return x + (next_time - time) * velocity(x, time) + (1 - next_time) * torch.randn_like(x)

    assert run(OWL, solver="noisy", count=2).images[1] == run(OWL, solver="noisy", seed=2).images[0]


def test_a_diffusers_pipeline_refuses_a_solver_by_name(growing):
    with pytest.raises(InputError, match=r"flux1-schnell takes no solver.*growing.* own scheduler"):
        FlowRecipe(model="flux1-schnell", prompt="a cat", solver="growing")
