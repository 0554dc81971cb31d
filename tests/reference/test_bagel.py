import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import pipelines
from pipelines.backend.device import HOST
from pipelines.core.recipe import RunOptions
from pipelines.flow import pipeline, sampling
from pipelines.flow.families.bagel import inputs, sequence, velocity
from pipelines.flow.families.bagel.checkpoint import load_bagel
from pipelines.flow.families.bagel.codec import ShiftedKLCodec
from pipelines.flow.families.bagel.guidance import finish_guidance
from pipelines.flow.families.bagel.network import PATCH, to_patches
from pipelines.flow.inputs import fit_input_images
from pipelines.flow.tracing import Tracer
from pipelines.methods.guidance import cfg
from pipelines.runtime.pixels import to_tensor
from pipelines.runtime.state import RunState
from pipelines.teacache.probe import Probe
from tests.support import BUNDLED, REFERENCE, assert_close, each, entry_of, read_cases, spy

DATA = read_cases("bagel")
FOLDER = REFERENCE / "bagel"
TENSORS = load_file(FOLDER / "cases.safetensors")
TOLERANCE = DATA["tolerance"]["max_abs"]
CASES = [{"name": name, **case} for name, case in DATA["cases"].items()]
MODES = {
    "cached": {},
    "uncached": dict(kv_cache=False),
    "offloaded": dict(offload_kv_cache=True, offload_model=True),
}
UPSTREAM_BRANCHES = {
    "prompt": "cond",
    "negative": "no_text",
    "images": "no_text",
    "text": "no_image",
}


@pytest.fixture(scope="module")
def model():
    return load_bagel(entry_of(FOLDER / "checkpoint"), HOST)


@pytest.fixture(autouse=True)
def limits_of_another_set(monkeypatch, request):
    """No checkpoint holds its inputs' shortest sides. The bundled set's need no telling."""
    if REFERENCE != BUNDLED and "published_limits" not in request.node.name:
        for name, constant in {"vae": "VAE_SHORTEST_SHARE", "vit": "VISION_SHORTEST_SHARE"}.items():
            limits = DATA["limits"][name]
            monkeypatch.setattr(inputs, constant, limits["shortest"] / limits["longest"])


def recipe_for(case, **settings):
    size = {} if case["images"] else {key: case[key] for key in ("width", "height")}
    return pipelines.FlowRecipe(
        model=pipelines.add_model(FOLDER / "checkpoint"),
        device="cpu",
        prompt=case["prompt"],
        image=[Image.fromarray(TENSORS[f"image.{name}"].numpy()) for name in case["images"]],
        seed=case["seed"],
        steps=case["num_timesteps"] - 1,
        time_shift=case["timestep_shift"],
        cfg=case["cfg_text_scale"],
        image_cfg=case["cfg_img_scale"],
        guidance_interval=case["cfg_interval"],
        cfg_renorm=case["cfg_renorm_type"],
        cfg_renorm_min=case["cfg_renorm_min"],
        **size,
        **settings,
    )


def of_inputs(case, what):
    return [TENSORS[f"{case['name']}.input{k + 1}.{what}"] for k in range(len(case["images"]))]


def patches(latents):
    return to_patches(latents, PATCH)[0]


@pytest.mark.parametrize("mode", MODES)
@each(CASES)
def test_whole_run(case, mode, monkeypatch, transfer):
    name = case["name"]
    decodes = spy(monkeypatch, ShiftedKLCodec, "decode")
    walks = spy(monkeypatch, sampling, "denoise")
    steps = spy(monkeypatch, velocity.GuidedVelocity, "__call__")

    result = pipelines.run(recipe_for(case, **MODES[mode]))

    (((_, _, noise, times, _), _),) = walks
    assert_close(patches(noise), TENSORS[f"{name}.noise"], 0)
    assert_close(1 - np.array(times), TENSORS[f"{name}.times"], 1e-6)
    velocities = torch.stack([-patches(toward_picture) for _, toward_picture in steps])
    assert_close(velocities, TENSORS[f"{name}.velocities"], TOLERANCE)

    (((_, latents, _), pixels),) = decodes
    image = TENSORS[f"{name}.image"]
    assert_close(patches(latents), TENSORS[f"{name}.latents"], TOLERANCE)
    assert_close((pixels / 2 + 0.5).clamp(0, 1), image, TOLERANCE)
    assert_close(result.images[0], 255 * image[0].permute(1, 2, 0), 1)
    assert result.images[0].size == (case["width"], case["height"])
    fetched = {what for action, what in transfer.log if action == "fetch"}
    assert len(fetched) == (2 if mode == "offloaded" else 0)  # the weights, and the cache
    assert max(transfer.most_resident.values(), default=0) <= 2


@each(CASES)
def test_each_branch_and_what_teacache_measures(case, monkeypatch):
    name = case["name"]
    records = spy(monkeypatch, Tracer, "record")
    passes = spy(monkeypatch, velocity.Branch, "_run")
    probes = []
    recipe = recipe_for(case)
    run = RunState(recipe, RunOptions(trace=True))
    list(pipeline.generate(recipe, run, lambda: probes.append(Probe()) or probes[-1]))

    by_step = [arguments[3] for arguments, _ in records]
    assert [step for step, ran in enumerate(by_step) if len(ran) > 1] == case["guided_steps"]
    for branch, toward_picture in by_step[case["probe_step"]].items():
        expected = TENSORS[f"{name}.probe.v_{UPSTREAM_BRANCHES[branch]}"]
        assert_close(-patches(toward_picture), expected, TOLERANCE)

    # The prompt's branch is prefilled first. Every step after that runs only the output.
    (prompt_branch, context), _ = passes[0]
    embeddings = torch.cat([segment.embeddings[0] for segment in context])
    layout = sequence.lay_out(context)
    keys, values = prompt_branch.cache.layers[-1]["kv"][:, 0].transpose(1, 2)
    assert_close(embeddings, TENSORS[f"{name}.context.embeddings"], TOLERANCE)
    assert_close(keys, TENSORS[f"{name}.context.last_keys"], TOLERANCE)
    assert_close(values, TENSORS[f"{name}.context.last_values"], TOLERANCE)
    assert_close(layout.positions, TENSORS[f"{name}.context.position_ids"], 0)
    uses_generation = TENSORS[f"{name}.context.gen_expert"]
    assert layout.routing.generation.tolist() == uses_generation.nonzero()[:, 0].tolist()
    assert prompt_branch.first_position == case["branches"]["cond"]["output_position"]
    prefills = len(passes) - sum(len(ran) for ran in by_step)
    assert prefills == len({id(branch) for (branch, _), _ in passes if branch.cache})

    (changes,) = probes[0].trajectories
    assert_close([change.input for change in changes], case["teacache"]["signal"], TOLERANCE)
    assert_close([change.output for change in changes], case["teacache"]["cond_output"], TOLERANCE)


@each([case for case in CASES if case["images"]])
@torch.inference_mode()
def test_input_images(case, model):
    vision = model.network.vision
    what = ("vae_pixels", "posterior_noise", "latents", "vit_pixels", "vit_features")
    expected = zip(*(of_inputs(case, each) for each in what), strict=True)
    for image, each_input in zip(fit_input_images(recipe_for(case)), expected, strict=True):
        pixels, noise, latents, vision_pixels, features = each_input
        assert_close(image, pixels, 0)
        assert_close(model.codec.encode(to_tensor(image), noise), latents, TOLERANCE)
        for_vision = inputs.fit_for_vision(image, vision.input_positions.side, vision.patch_size)
        assert_close(for_vision, vision_pixels, 0)
        assert_close(vision.features(to_tensor(for_vision))[0], features, TOLERANCE)


@pytest.mark.parametrize("renorm", ["global", "channel", "text_channel"])
def test_guidance(renorm):
    given = DATA["guidance"]
    recipe = recipe_for(CASES[0]).changed(
        cfg=given["cfg_text_scale"],
        image_cfg=given["cfg_img_scale"],
        cfg_renorm=renorm,
        cfg_renorm_min=given["cfg_renorm_min"],
    )
    cond, no_text, no_image = (
        TENSORS[f"guidance.{name}"][None] for name in ("cond", "no_text", "no_image")
    )
    branches = (cfg(cond, no_text, recipe.cfg, step=None), cond, no_image)
    assert_close(finish_guidance(*branches, recipe)[0], TENSORS[f"guidance.{renorm}"], TOLERANCE)

    unlimited = finish_guidance(*branches, recipe.changed(cfg_renorm_min=1))
    assert_close(finish_guidance(*branches, recipe.changed(cfg_renorm="off")), unlimited, 0)


@each(DATA["preprocess_sizes"])
def test_input_sizes_at_the_published_limits(case):
    recipe = pipelines.FlowRecipe(
        model="bagel-7b-mot", prompt="a", image=Image.new("RGB", case["hw"][::-1])
    )
    (for_vae,) = fit_input_images(recipe)
    for_vision = inputs.fit_for_vision(for_vae, 70, 14)
    assert [for_vae.height, for_vae.width] == case["vae_hw"]
    assert [for_vision.height, for_vision.width] == case["vit_hw"]


def test_tokenizer(model):
    for case in CASES:
        assert sequence.tokenize(model, case["prompt"]) == case["prompt_ids"]
    for example in DATA["tokenizer_examples"]:
        assert sequence.tokenize(model, example["text"])[1:-1] == example["tiny_ids"]
