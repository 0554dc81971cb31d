import diffusers
import pytest
import torch
from PIL import Image

from pipelines import InputError
from pipelines.teacache import Hook, apply_teacache
from pipelines.teacache.hook import transformer_fingerprint
from pipelines.teacache.probe import Probe
from tests import tiny_pipelines

STEPS = 8
PICTURE = dict(width=8, height=8)
SHORT_TEXT = PICTURE | {"max_sequence_length": 16}
OPTIONS = {  # each runs two branches
    "flux1": SHORT_TEXT | {"true_cfg_scale": 2, "negative_prompt": "rain"},
    "klein": SHORT_TEXT,
    "sd3": SHORT_TEXT,
    "qwen-image": SHORT_TEXT | {"negative_prompt": "rain"},
    "longcat": PICTURE | {"enable_prompt_rewrite": False},
}


@pytest.fixture(params=tiny_pipelines.WITH_TEACACHE)
def pipe(request):
    pipe = tiny_pipelines.build(request.param)
    pipe.options = OPTIONS.get(request.param, {})
    return pipe


def make(pipe, steps=STEPS):
    settings = dict(num_inference_steps=steps, generator=torch.Generator().manual_seed(0))
    return pipe(prompt="a cat", output_type="latent", **settings, **pipe.options)[0]


def profile(pipe, **changes):
    """Every step's predicted change is 1."""
    known = {"model": "tiny", "weights": transformer_fingerprint(pipe.transformer)}
    return known | {"coefficients": [1], "low": 0, "high": 1} | changes


def test_with_nothing_skipped_the_output_is_unchanged(pipe):
    plain, hook = make(pipe), apply_teacache(pipe, profile(pipe), 0)
    assert torch.equal(make(pipe), plain) and hook.steps_skipped == 0


@pytest.mark.parametrize("extrapolate", [False, True])
def test_a_skipped_step_runs_no_block_and_removing_restores_the_model(pipe, extrapolate):
    plain, blocks, calls = make(pipe), pipe.transformer.transformer_blocks, []
    before = [dict(vars(module)) for module in pipe.transformer.modules()]
    feed_forward = getattr(blocks[-1], "ff", None) or blocks[-1].img_mlp
    counter = feed_forward.register_forward_hook(lambda *_: calls.append(pipe.scheduler.step_index))
    with apply_teacache(pipe, profile(pipe, extrapolate=extrapolate), 1.5) as hook:
        cached = make(pipe)
        assert {step or 0 for step in calls} == {0, 2, 4, 6, 7} and hook.steps_skipped == 3
        make(pipe, steps=5)
        assert torch.equal(make(pipe), cached), "nothing carries over from run to run"
    counter.remove()
    assert not torch.equal(cached, plain) and torch.equal(make(pipe), plain)
    assert [vars(m).keys() for m in pipe.transformer.modules()] == [v.keys() for v in before]


def test_blocks_that_always_add_the_same_are_predicted_exactly(pipe):
    """What they add depends on the branch's text, so branches must not share a residual."""

    def constant(hidden_states, encoder_hidden_states=None, *_, **__):
        text = encoder_hidden_states
        hidden = hidden_states + (0.3 if text is None else text.mean((1, 2), keepdim=True))
        return hidden if text is None or "Audio" in type(pipe).__name__ else (text, hidden)

    for stack in ("transformer_blocks", "single_transformer_blocks"):
        for block in getattr(pipe.transformer, stack, ()):
            block.forward = constant
    plain = make(pipe)
    with apply_teacache(pipe, profile(pipe), 100) as hook:
        torch.testing.assert_close(make(pipe), plain, atol=1e-4, rtol=1e-4)
    assert hook.steps_skipped == STEPS - 2 and block.forward is constant


def test_the_signal_is_what_the_first_attention_reads(pipe):
    block, read, probes = pipe.transformer.transformer_blocks[0], [], []
    attention = getattr(block, "attn", None) or block.attn1
    attention.register_forward_pre_hook(
        lambda _, args, named: read.append(args[0] if args else named["hidden_states"]),
        with_kwargs=True,
    )
    with Hook(pipe, lambda: probes.append(Probe()) or probes[-1]):
        make(pipe)
    assert torch.equal(probes[-1].signal, read[-1])
    assert [len(row) for probe in probes for row in probe.trajectories] == [
        STEPS - 1
    ] * 2  # two branches


@pytest.mark.slow
def test_kleins_kv_pipeline_skips_steps_after_the_one_that_has_the_reference_image():
    pipe = diffusers.Flux2KleinKVPipeline(**tiny_pipelines.build("klein").components)
    pipe.set_progress_bar_config(disable=True)
    pipe.options = SHORT_TEXT | {"image": Image.new("RGB", (64, 64), "red")}
    plain = make(pipe)
    with apply_teacache(pipe, profile(pipe), 0):
        assert torch.equal(make(pipe), plain)
    with apply_teacache(pipe, profile(pipe), 1.5) as hook:
        cached = make(pipe)
    assert hook.steps_skipped == 3 and 0 < (cached - plain).norm() < 0.2 * plain.norm()

    probe = Probe()
    with Hook(pipe, lambda: probe):
        make(pipe)
    assert len(probe.trajectories[0]) == STEPS - 1


def test_a_profile_of_a_listed_model_fits_the_pipeline_of_its_hub_id():
    pipe = tiny_pipelines.build("schnell")
    pipe.register_to_config(_name_or_path="black-forest-labs/FLUX.1-schnell")
    apply_teacache(pipe, profile(pipe, model="flux1-schnell", weights=None), 1).remove()
    with pytest.raises(InputError, match="another model"):
        apply_teacache(pipe, profile(pipe, model="flux2-klein-4b", weights=None), 1)


def test_a_second_hook_replaces_the_first():
    pipe = tiny_pipelines.build("stable-audio")
    pipe.options = {}
    plain, first = make(pipe), apply_teacache(pipe, profile(pipe), 100)
    second = apply_teacache(pipe, profile(pipe, threshold=1.5))
    first.remove()
    assert not torch.equal(make(pipe), plain) and second.steps_skipped == 3
    second.remove()
    assert torch.equal(make(pipe), plain)


def test_refusals():
    pipe, other = (tiny_pipelines.build("stable-audio", seed) for seed in (0, 1))
    with pytest.raises(InputError, match="another model"):
        apply_teacache(pipe, profile(other), 1)
    with pytest.raises(InputError, match="another model"):
        apply_teacache(pipe, profile(pipe, weights=None), 1)
    with pytest.raises(InputError, match="recommends no threshold"):
        apply_teacache(pipe, profile(pipe))
    apply_teacache(pipe, profile(pipe, weights=None, model="StableAudioDiTModel"), 1).remove()
    kept = profile(pipe)
    apply_teacache(pipe.to(torch.bfloat16), kept, 1).remove()
    pipe.transformer = diffusers.Transformer2DModel(1, 4, in_channels=4, norm_num_groups=1)
    with pytest.raises(InputError, match="no adapter for Transformer2DModel"):
        apply_teacache(pipe, kept, 1)
    with pytest.raises(InputError, match="not a diffusers pipeline"):
        apply_teacache(object(), kept, 1)
