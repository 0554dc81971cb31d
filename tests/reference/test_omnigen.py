import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import pipelines
from pipelines.backend.device import HOST
from pipelines.flow import sampling
from pipelines.flow.families.omnigen.checkpoint import load_flow_model
from pipelines.flow.families.omnigen.inputs import fit_input_image
from pipelines.flow.families.omnigen.layout import lay_out
from pipelines.flow.families.omnigen.prompt import tokenize_branches
from pipelines.flow.families.omnigen.velocity import BranchBatch
from pipelines.flow.inputs import fit_input_images
from pipelines.flow.schedule import Evaluation, schedule
from pipelines.models.image_codec import KLCodec
from pipelines.runtime.pixels import to_tensor
from tests.support import REFERENCE, assert_close, each, entry_of, read_cases, spy

DATA = read_cases("omnigen")
FOLDER = REFERENCE / "omnigen"
TENSORS = load_file(FOLDER / "cases.safetensors")
TOLERANCE = DATA["tolerance"]["max_abs"]
CASES = [{"name": name, **case} for name, case in DATA["cases"].items()]
LAYOUTS = [name for name in ("original", "diffusers") if (FOLDER / name).is_dir()]
MODES = {
    "plain": dict(kv_cache=False, separate_cfg=True),
    "batched": dict(kv_cache=False, separate_cfg=False),
    "cached": dict(kv_cache=True, separate_cfg=True),
    "cached-batched": dict(kv_cache=True, separate_cfg=False),
    "offloaded": dict(kv_cache=True, offload_kv_cache=True, offload_model=True),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def model(request):
    return load_flow_model(entry_of(FOLDER / request.param), HOST)


def recipe_for(case, layout=LAYOUTS[0], **settings):
    return pipelines.FlowRecipe(
        model=pipelines.add_model(FOLDER / layout),
        device="cpu",
        prompt=case["prompt"],
        image=[Image.fromarray(TENSORS[f"image.{name}"].numpy()) for name in case["images"]],
        width=case["width"],
        height=case["height"],
        steps=case["steps"],
        cfg=case["guidance_scale"],
        image_cfg=case["img_guidance_scale"],
        time_shift=case["time_shift"],
        max_input_size=case["max_input_image_size"],
        match_input_size=case["use_input_image_size_as_output"],
        lora=pipelines.add_lora(FOLDER / "lora") if case["lora"] else "",
        **settings,
    )


def of_inputs(case, what):
    return [TENSORS[f"{case['name']}.input{k + 1}.{what}"] for k in range(len(case["images"]))]


def conditioning(model, case):
    recipe = recipe_for(case)
    inputs = [model.network.embed_input_image(latents) for latents in of_inputs(case, "latents")]
    branches = tokenize_branches(model, recipe, [x.shape[1] for x in inputs], notes=[])
    return branches, inputs, TENSORS[f"{case['name']}.noise"][0, 0].numel() // 4


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", LAYOUTS)
@each(CASES)
def test_whole_run(case, layout, mode, monkeypatch, transfer):
    name = case["name"]
    noises = iter([TENSORS[f"{name}.noise"], *of_inputs(case, "posterior_noise")])
    monkeypatch.setattr(sampling, "draw_noise", lambda *_: next(noises))
    decodes, walks = spy(monkeypatch, KLCodec, "decode"), spy(monkeypatch, sampling, "denoise")

    result = pipelines.run(recipe_for(case, layout, **MODES[mode]))

    (((_, latents, _), pixels),) = decodes
    assert_close(latents, TENSORS[f"{name}.latents"], TOLERANCE)
    assert bool(transfer.log) == (mode == "offloaded")
    if (image := TENSORS.get(f"{name}.image")) is not None:
        assert_close((pixels / 2 + 0.5).clamp(0, 1), image, TOLERANCE)
        assert_close(result.images[0], 255 * image[0].permute(1, 2, 0), 1)
    if not case["lora"]:  # which came off when the run ended
        (((_, velocity, noise, *_), _),) = walks
        with torch.inference_mode():
            first = velocity(noise, Evaluation(time=0, step_index=0))
        assert_close(first, TENSORS[f"{name}.velocity0"], TOLERANCE)


@each(CASES)
def test_ids_positions_and_mask(case, model):
    name = case["name"]
    branches, _, patches = conditioning(model, case)
    layout = lay_out(branches, patches)
    assert [len(branch.ids) for branch in branches] == case["row_lengths"]
    assert layout.ids.tolist() == TENSORS[f"{name}.input_ids"].tolist()
    assert layout.positions.tolist() == TENSORS[f"{name}.position_ids"].tolist()
    assert layout.key_ranges.tolist() == TENSORS[f"{name}.mask_ranges"].tolist()
    assert_close(schedule(case["steps"], case["time_shift"]), TENSORS[f"{name}.times"], 1e-6)


@each([case for case in CASES if case["images"]])
def test_input_images(case, model):
    fitted = fit_input_images(recipe_for(case))
    expected = [of_inputs(case, what) for what in ("pixels", "posterior_noise", "latents")]
    for image, pixels, noise, latents in zip(fitted, *expected, strict=True):
        assert_close(image, pixels, 0)
        assert_close(model.codec.encode(to_tensor(image), noise), latents, TOLERANCE)


@each([c for c in CASES if c["name"] == DATA.get("forward", {}).get("conditioning_from")])
def test_one_forward(case, model):
    batch = BranchBatch(model.network, *conditioning(model, case))
    output = batch(TENSORS["forward.x"], TENSORS["forward.t"])
    assert_close(output, TENSORS["forward.output"], TOLERANCE)


@each(DATA.get("preprocess_sizes", []))
def test_input_sizes(case):
    fitted = fit_input_image(Image.new("RGB", case["hw"][::-1]), case["max"], 16)
    assert [fitted.height, fitted.width] == case["result_hw"]


@each(DATA.get("tokenizer_examples", []))
def test_tokenizer(case, model):
    assert model.tokenizer.encode(case["text"]).ids == case["tiny_ids"]


def test_default_negative_prompt():
    assert recipe_for(CASES[0]).negative_prompt == DATA["negative_prompt"]
