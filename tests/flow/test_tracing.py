"""A flow trace must hold what the run did."""

import numpy as np
import pytest
import torch

from pipelines import FlowRecipe
from pipelines.flow.schedule import Evaluation
from pipelines.flow.sketches import sketch_latents
from pipelines.flow.tracing import Tracer
from pipelines.runner import stream_with_trace
from tests.support import ROOT, assert_close, run

OWL = dict(kind="flow", prompt="an owl on blue", seed=1, steps=5, device="cpu")
EDIT = dict(prompt="make the background pink", image=ROOT / "assets" / "examples" / "fox.png")
FLOAT16_ROUNDING = 2**-11  # the most that storing a number changes it, as a share of its size


def traced(**changes):
    *_, result = stream_with_trace(FlowRecipe(**OWL | changes), previews=False)
    return result


def assert_is_mix(expected, weighted_latents):
    """Assert that some (weight, latents) add up to `expected`, but for their rounding."""
    terms = np.stack([weight * latents.astype(float) for weight, latents in weighted_latents])
    rounding = FLOAT16_ROUNDING * (np.abs(terms).sum(0) + np.abs(expected))
    assert (np.abs(terms.sum(0) - expected) <= rounding + 1e-5).all()


def test_a_prediction_by_hand():
    def filled(value):
        return torch.full((1, 1, 1, 1), float(value))

    tracer = Tracer()
    velocities = {"prompt": filled(4), "negative": filled(-4)}
    tracer.record(Evaluation(0.25, step_index=1), filled(2), velocities, guided=filled(12))
    trace = tracer.finish(frozenset())

    assert trace.times == [0.25]
    assert trace.noisy_latents.item() == 2
    assert trace.branch_predictions["prompt"].item() == 5
    assert trace.branch_predictions["negative"].item() == -1
    assert trace.predicted_latents.item() == 11


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"cfg": 3}, {"prompt": 3, "negative": -2}),
        ({"cfg": 0.3, "separate_cfg": True}, {"prompt": 0.3, "negative": 0.7}),
        ({"cfg": 3, "steps": 12, "teacache": 0.3}, {"prompt": 3, "negative": -2}),
        (EDIT | {"cfg": 2, "image_cfg": 1.5}, {"prompt": 2, "negative": -0.5, "images": -0.5}),
        # A branch with no weight does not run.
        ({"cfg": 1}, {"prompt": 1}),
        ({"cfg": 0}, {"negative": 1}),
        (EDIT | {"cfg": 2, "image_cfg": 1}, {"prompt": 2, "images": -1}),
        (EDIT | {"cfg": 2, "image_cfg": 2}, {"prompt": 2, "negative": -1}),
        (EDIT | {"cfg": 0, "image_cfg": 1}, {"images": 1}),
    ],
)
def test_the_guided_prediction_is_the_mix_of_the_branches(settings, weights):
    trace = traced(**settings).trace
    predictions = trace.branch_predictions
    assert predictions.keys() == weights.keys()
    assert_is_mix(trace.predicted_latents, [(weights[name], predictions[name]) for name in weights])


@pytest.mark.parametrize(
    ("branch", "alone"),
    [
        ("prompt", {"cfg": 1, "image_cfg": 1}),
        ("negative", {"cfg": 0, "image_cfg": 0}),
        ("images", {"cfg": 0, "image_cfg": 1}),
    ],
)
def test_a_branch_predicts_the_picture_that_it_draws_alone_in_one_step(branch, alone):
    result = traced(**EDIT, cfg=2, image_cfg=1.5)
    first_predictions = {
        name: sketch_latents(result.recipe.entry, latents[:1])[0]
        for name, latents in result.trace.branch_predictions.items()
    }
    expected = run(OWL | EDIT | alone, steps=1).images[0]

    assert_close(first_predictions.pop(branch), expected, 1)
    for other in first_predictions.values():
        assert np.abs(np.subtract(other, expected, dtype=int)).max() > 20


def test_each_step_moves_the_noisy_latents_toward_its_prediction():
    trace = traced(time_shift=1).trace
    assert trace.times == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    for step, share in enumerate([1 / 5, 1 / 4, 1 / 3, 1 / 2]):  # of the way that is left
        mix = [(1 - share, trace.noisy_latents[step]), (share, trace.predicted_latents[step])]
        assert_is_mix(trace.noisy_latents[step + 1], mix)


def test_the_steps_end_in_the_first_picture_and_the_skipped_ones_are_known():
    result = traced(steps=12, teacache=0.3, count=2)
    film = sketch_latents(result.recipe.entry, result.trace.predicted_latents)
    assert len(film) == len(result.trace.times) == 12
    assert_close(film[-1], result.images[0], 1)
    assert np.abs(np.subtract(film[0], film[-1], dtype=int)).max() > 50

    skipped_alone = run(OWL, steps=12, teacache=0.3).steps_skipped
    assert len(result.trace.skipped_steps) == skipped_alone > 0
    assert result.trace.skipped_steps <= set(range(1, 11))


@pytest.mark.parametrize("settings", [{"count": 2}, {"steps": 12, "teacache": 0.3}, EDIT])
def test_tracing_changes_no_pixel(settings):
    plain = run(OWL | settings)
    assert plain.trace is None
    assert np.array_equal(traced(**settings).images, plain.images)


def test_a_published_models_steps_are_sketched(tiny_omnigen):
    result = traced(**tiny_omnigen)
    sketches = sketch_latents(result.recipe.entry, result.trace.noisy_latents)
    assert len({sketch.tobytes() for sketch in sketches}) == 3
    assert all(sketch.height / sketch.width == 48 / 32 for sketch in sketches)
