"""The built-in guidance rules alone, against diffusers' guiders and on inputs that break others."""

import pytest
import torch
from diffusers import guiders

from pipelines import FlowRecipe, InputError
from pipelines.methods.guidance import apg, cfg, ramp, rescale, zero_star
from pipelines.methods.method import Step
from tests.support import assert_close

RULES = {"cfg": cfg, "apg": apg, "zero_star": zero_star, "rescale": rescale, "ramp": ramp}
TIMES = (0, 0.1, 0.5, 0.9)
TOLERANCE = 1e-4


def random_steps(pictures=2):
    """Each step's two velocities and its `Step`. The second picture's are three times as large."""
    generator = torch.Generator().manual_seed(0)
    sizes = torch.tensor([1.0, 3.0])[:, None, None, None]
    state = {}
    for index, time in enumerate(TIMES):
        tensors = torch.randn(3, 2, 4, 8, 8, generator=generator) * sizes
        conditional, unconditional, x = tensors[:, :pictures]
        yield conditional, unconditional, Step(index, len(TIMES), x, state, time)


def guide_with(guider, conditional, unconditional, step):
    guider.set_state(step.index, step.count, timestep=None)
    guider.prepare_inputs({})  # which starts APG's momentum
    return guider.forward(conditional, unconditional).pred


def denoised(velocity, step):
    return step.x + (1 - step.time) * velocity


def diffusers_apg(scale, eta, momentum, threshold, original):
    return guiders.AdaptiveProjectedGuidance(
        guidance_scale=scale,
        adaptive_projected_guidance_momentum=momentum,
        adaptive_projected_guidance_rescale=threshold,
        eta=eta,
        use_original_formulation=original,
    )


@pytest.mark.parametrize(
    ("eta", "momentum", "threshold"), [(0, -0.5, 15), (0.4, 0.7, 2), (1, 0, 0), (0, -1, 0)]
)
def test_apg_is_diffusers_original_formulation_on_the_denoised_prediction(eta, momentum, threshold):
    guider = diffusers_apg(6 - 1, eta, momentum, threshold, original=True)
    knobs = dict(apg_eta=eta, apg_momentum=momentum, apg_norm_threshold=threshold)
    for *branches, step in random_steps():
        expected = guide_with(guider, *(denoised(each, step) for each in branches), step)
        assert_close(denoised(apg(*branches, 6, step, **knobs), step), expected, TOLERANCE)


def test_apg_is_diffusers_other_formulation_but_for_the_branch_that_it_starts_from():
    guider = diffusers_apg(6 - 1, eta=0, momentum=-0.5, threshold=15, original=False)
    for *branches, step in random_steps():
        conditional, unconditional = (denoised(each, step) for each in branches)
        push = guide_with(guider, conditional, unconditional, step) - unconditional
        assert_close(denoised(apg(*branches, 6, step), step), conditional + push, TOLERANCE)


def test_apg_pushes_across_the_predicted_picture_and_not_across_the_velocity():
    def cosine(first, second):
        return torch.cosine_similarity(first.flatten(1), second.flatten(1)).abs().max()

    conditional, unconditional, step = next(random_steps())
    push = apg(conditional, unconditional, 6, step) - conditional
    assert cosine(push, denoised(conditional, step)) < 1e-5
    assert cosine(push, conditional) > 0.1


def test_a_negative_momentum_takes_off_the_push_before():
    conditional, unconditional, step = next(random_steps())
    knobs = dict(apg_eta=1, apg_momentum=-0.25, apg_norm_threshold=0)
    first, second = (apg(conditional, unconditional, 2, step, **knobs) for _ in range(2))
    assert_close(second - conditional, 0.75 * (first - conditional), TOLERANCE)


@pytest.mark.parametrize("momentum", [-1, 1])
def test_the_most_momentum_stays_finite_and_more_is_refused(momentum):
    conditional, unconditional, step = next(random_steps())
    for _ in range(400):
        guided = apg(
            conditional, unconditional, 20, step, apg_momentum=momentum, apg_norm_threshold=0
        )
    assert guided.isfinite().all()
    with pytest.raises(InputError, match="apg_momentum must be a number from -1 to 1"):
        FlowRecipe(prompt="a cat", guidance="apg", apg_momentum=5 * momentum)


def test_apg_follows_the_prompt_where_no_noise_is_left():
    conditional, unconditional, step = next(random_steps())
    apg(conditional, unconditional, 6, step)
    at_the_end = Step(3, 4, step.x, step.state, time=1.0)
    assert torch.equal(apg(conditional, unconditional, 6, at_the_end), conditional)


@pytest.mark.parametrize("zero_steps", [0, 1, 3])
def test_zero_star_is_diffusers(zero_steps):
    guider = guiders.ClassifierFreeZeroStarGuidance(6, zero_init_steps=zero_steps)
    for *branches, step in random_steps():
        guided = zero_star(*branches, 6, step, zero_steps=zero_steps)
        assert_close(guided, guide_with(guider, *branches, step), TOLERANCE)
        assert guided.any() == (step.index >= zero_steps)


@pytest.mark.parametrize("step", [Step(0, 1), Step(3, 4), Step(0, 4, is_edit=True)])
def test_zero_star_zeroes_neither_the_last_step_nor_an_edit(step):
    *branches, _ = next(random_steps())
    guided = zero_star(*branches, 6, step, zero_steps=10)
    assert torch.equal(guided, zero_star(*branches, 6, step, zero_steps=0))


@pytest.mark.parametrize("amount", [0, 0.7, 1])
def test_rescale_is_diffusers(amount):
    guider = guiders.ClassifierFreeGuidance(6, guidance_rescale=amount)
    for *branches, step in random_steps():
        guided = rescale(*branches, 6, step, guidance_rescale=amount)
        assert_close(guided, guide_with(guider, *branches, step), TOLERANCE)


def test_the_ramp_rises_evenly_from_one():
    one = torch.ones(1, 1, 1, 1)
    assert [ramp(one, 0 * one, 5, Step(index, 4)).item() for index in range(4)] == [1, 2, 3, 4]


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_picture_is_guided_alike_alone_and_in_a_batch(rule):
    for alone, batch in zip(random_steps(pictures=1), random_steps(), strict=True):
        assert_close(rule(*alone[:2], 6, alone[2]), rule(*batch[:2], 6, batch[2])[:1], TOLERANCE)


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@pytest.mark.parametrize("value", [0.0, 0.5])
@pytest.mark.parametrize("scale", [0, 1, 6])
def test_flat_and_equal_branches_come_back_as_they_are(rule, value, scale):
    flat = torch.full((1, 4, 8, 8), value)
    assert_close(rule(flat, flat, scale, Step(1, 4, 0 * flat, time=0.25)), flat, TOLERANCE)
