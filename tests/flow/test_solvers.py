"""Euler, midpoint and Heun: their order, their cost, and how they go with masks and TeaCache."""

import math

import numpy as np
import pytest
import torch
from PIL import Image

from pipelines import FlowRecipe, InputError, Progress
from pipelines.flow import sampling
from pipelines.flow.denoise import denoise
from pipelines.flow.families.bagel.codec import ShiftedKLCodec
from pipelines.flow.families.omnigen.velocity import BranchBatch
from pipelines.flow.recipe import STEPS_PER_DECODE
from pipelines.flow.schedule import schedule
from pipelines.methods import solvers
from pipelines.models.image_codec import KLCodec
from pipelines.runner import stream_with_trace
from tests.support import assert_close, run, spy

CODECS = {"omnigen": KLCodec, "bagel": ShiftedKLCodec}
ORDERS = {"euler": 1, "midpoint": 2, "heun": 2}
OWL = dict(kind="flow", prompt="an owl on blue", seed=1, device="cpu")
every_solver = pytest.mark.parametrize("solver", ORDERS)
second_order = pytest.mark.parametrize("solver", ["midpoint", "heun"])


@every_solver
@pytest.mark.parametrize("shift", [1, 3])
def test_the_order_on_an_equation_with_a_known_solution(solver, shift):
    """dx/dt = x cos(3t) has the solution exp(sin(3t) / 3)."""

    def error(steps):
        def velocity(latents, step):
            return latents * math.cos(3 * step.time)

        start = torch.ones(1).double()
        *_, last = denoise(getattr(solvers, solver), velocity, start, schedule(steps, shift))
        return abs(float(last.latents) - math.exp(math.sin(3) / 3))

    assert math.log2(error(1600) / error(3200)) == pytest.approx(ORDERS[solver], abs=0.1)


@pytest.mark.slow
@every_solver
@pytest.mark.parametrize("family", ["omnigen", "bagel"])
def test_the_order_in_a_whole_run(solver, family, request, monkeypatch):
    recipe = request.getfixturevalue(f"tiny_{family}") | {"cfg": 1, "time_shift": 1, "height": 32}
    decodes = spy(monkeypatch, CODECS[family], "decode")
    for steps in (24, 48, 96):
        run(recipe, solver=solver, steps=steps)

    coarse, medium, fine = (arguments[1] for arguments, _ in decodes)
    order = math.log2((coarse - medium).norm() / (medium - fine).norm())
    assert order == pytest.approx(ORDERS[solver], abs=0.3)


@pytest.mark.parametrize(
    ("solver", "times"),
    [
        ("euler", [0.5, 0.75]),
        ("midpoint", [0.5, 0.625, 0.75, 0.875]),
        ("heun", [0.5, 0.75, 0.75]),
    ],
)
def test_strength_counts_steps_and_the_cost_counts_evaluations(solver, times, monkeypatch):
    passes = spy(monkeypatch, BranchBatch, "_run_blocks")
    image = Image.new("RGB", (128, 128), "tan")
    recipe = FlowRecipe(**OWL, image=image, steps=4, strength=0.5, time_shift=1, solver=solver)
    *events, result = stream_with_trace(recipe)

    assert result.trace.times == times
    assert [event.done for event in events if isinstance(event, Progress)] == [1, 2]
    assert len(passes) == recipe.evaluation_count == len(times)
    cost_of_euler = recipe.changed(solver="euler").relative_cost()
    expected = (len(times) + STEPS_PER_DECODE) / (2 + STEPS_PER_DECODE)
    assert recipe.relative_cost() / cost_of_euler == pytest.approx(expected)


@second_order
@pytest.mark.parametrize("family", ["omnigen", "bagel"])
def test_latents_outside_a_mask_end_at_the_input(solver, family, request, monkeypatch):
    inputs = spy(monkeypatch, sampling, "encode_input_images")
    decodes = spy(monkeypatch, CODECS[family], "decode")
    mask = Image.new("L", (64, 32))
    mask.paste(255, (0, 0, 16, 32))
    image = Image.new("RGB", mask.size, "tan")
    run(request.getfixturevalue(f"tiny_{family}"), image=image, mask=mask, solver=solver)

    source = inputs[0][1][0]
    final = decodes[0][0][1]
    assert_close(final[..., -1], source[..., -1], 1e-4)
    assert (final[..., 0] - source[..., 0]).abs().max() > 0.1


@second_order
def test_teacache_decides_on_each_evaluation(solver, monkeypatch):
    plain = run(OWL, solver=solver, steps=10)
    passes = spy(monkeypatch, BranchBatch, "_run_blocks")
    cached = run(OWL, solver=solver, steps=10, teacache=0.1)

    evaluations = cached.recipe.evaluation_count
    assert 0 < cached.steps_skipped == evaluations - len(passes)
    assert f"skipped {cached.steps_skipped} of {evaluations} evaluations" in cached.summary()
    difference = np.asarray(cached.images[0], float) - np.asarray(plain.images[0])
    assert np.abs(difference).mean() < 3


def test_a_diffusers_pipeline_takes_no_solver():
    flux = dict(model="flux1-schnell", prompt="a cat")
    with pytest.raises(InputError, match=r"takes no solver\. These do: emoji-flow, omnigen.*bagel"):
        FlowRecipe(**flux, solver="heun")
    assert "solver" in FlowRecipe.unused_by(FlowRecipe(**flux, solver="Euler").entry)
