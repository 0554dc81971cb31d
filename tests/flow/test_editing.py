"""Starting from a noised input with `strength`, and repainting only a `mask`, in every family."""

import json

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import pipelines
from pipelines import FlowRecipe, InputError, Progress
from pipelines.checkpoints import stickers
from pipelines.flow.denoise import denoise
from pipelines.flow.editing import LatentEdit, latent_mask
from pipelines.flow.families.diffusers.latents import LatentLayout, encode
from pipelines.methods.solvers import euler
from pipelines.models.image_codec import StickerCodec
from pipelines.runner import stream_with_trace
from pipelines.runtime.pixels import to_tensor
from tests import tiny_pipelines
from tests.support import ROOT, assert_close, run

FOX = ROOT / "assets" / "examples" / "fox.png"
EMOJI = dict(kind="flow", prompt="replace the fox with a frog", image=FOX, seed=3, steps=8)


def speckles(width, height):
    levels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(levels)


def left_half(width, height, mode="L", background="black"):
    mask = Image.new(mode, (width, height), background)
    ImageDraw.Draw(mask).rectangle((0, 0, width // 2 - 1, height), fill="white")
    return mask


@pytest.fixture(params=["emoji", "omnigen", "bagel", *tiny_pipelines.each_flow_name()])
def edit(request, tiny_pipeline):
    """A recipe with an input image whose sides are no multiples of a patch."""
    name = request.param
    if name == "emoji":
        recipe = EMOJI | {"prompt": "a frog on blue"}
    elif name in ("omnigen", "bagel"):
        recipe = request.getfixturevalue(f"tiny_{name}")
    else:
        recipe = tiny_pipeline(name)
    size = (135, 131) if name == "emoji" else (67, 35)
    if name.startswith(("flux2", "klein")):
        size = (67, 65)  # these look at no image with a side under 64
    return recipe | {"image": speckles(*size), "steps": 4, "device": "cpu"}


def test_a_mask_and_a_strength_keep_the_rest_exactly(edit):
    image = edit["image"]
    mask = left_half(*image.size)
    *events, result = stream_with_trace(FlowRecipe(**edit, mask=mask, strength=0.5))

    assert [event.total for event in events if isinstance(event, Progress)] == [2, 2]
    is_changed = (np.asarray(result.images[0]) != np.asarray(image)).any(axis=2)
    is_white = np.asarray(mask) > 0
    assert not is_changed[~is_white].any() and is_changed[is_white].mean() > 0.9

    cut_out = image.copy()
    cut_out.putalpha(speckles(*image.size).convert("L"))
    kept = np.asarray(run(edit, image=cut_out, mask=mask, steps=1).images[0])
    assert np.array_equal(kept[~is_white], np.asarray(cut_out)[~is_white])

    # Outside the mask the latents go as if nothing were repainted, and inside they do not.
    black = Image.new("L", image.size)
    *_, unpainted = stream_with_trace(FlowRecipe(**edit, mask=black, strength=0.5))
    latents, held = (each.trace.noisy_latents[-1] for each in (result, unpainted))
    assert result.trace.times[0] > 0
    assert_close(latents[..., -1], held[..., -1], 0)
    assert np.abs(latents[..., 0] - held[..., 0]).max() > 0.02


def test_held_latents_end_at_the_input_whatever_the_model_says():
    source, noise = torch.randn(2, 1, 4, 2, 2)
    edit = LatentEdit(source, noise, latent_mask(left_half(16, 16), source))
    times = [0.2, 0.5, 0.9, 1]

    def velocity(latents, step):
        return edit.hold(torch.ones_like(latents), latents, step.time)

    start = edit.noised(times[0])
    *_, last = denoise(euler, velocity, start, times)
    assert_close(start, 0.8 * noise + 0.2 * source, 1e-6)
    assert_close(last.latents[..., 1], source[..., 1], 1e-5)
    assert_close(last.latents[..., 0], start[..., 0] + 0.8, 1e-5)


@pytest.mark.parametrize(
    ("name", "class_name"),
    [("flux1", "FluxImg2ImgPipeline"), ("sd3", "StableDiffusion3Img2ImgPipeline")],
)
def test_strength_gives_the_picture_of_diffusers_own_img2img(name, class_name, tiny_pipeline):
    image = speckles(16, 8)
    recipe = tiny_pipeline(name) | {"image": image, "steps": 5, "strength": 0.5, "cfg": 3}
    pipe = getattr(diffusers, class_name)(**tiny_pipelines.build(name).components)
    # Its own would sample the latents, with the noise that ours starts from.
    encode_with_posterior = pipe.vae.encode

    def encode_to_the_mode(pixels):
        encoded = encode_with_posterior(pixels)
        encoded.latent_dist.sample = lambda _: encoded.latent_dist.mode()
        return encoded

    pipe.vae.encode = encode_to_the_mode
    expected = pipe(
        prompt=recipe["prompt"],
        image=image,
        width=16,
        height=8,
        strength=0.5,
        guidance_scale=3,
        num_inference_steps=5,
        generator=torch.Generator().manual_seed(1),
    ).images[0]
    assert_close(run(recipe).images[0], expected, 1)


def test_packed_latents_are_laid_out_as_the_pipeline_does():
    pipe = tiny_pipelines.build("flux1")
    with torch.no_grad():
        grid = encode(pipe, speckles(16, 8), torch.device("cpu"))
    packed = pipe._pack_latents(grid, *grid.shape)
    layout = LatentLayout.of(pipe, packed, (16, 8))
    assert torch.equal(layout.from_grid(grid), packed) and torch.equal(layout.to_grid(packed), grid)


def test_a_strength_of_0_is_the_input_and_of_1_the_plain_edit():
    assert_close(run(EMOJI, strength=0).images[0], Image.open(FOX).convert("RGB"), 0)
    assert run(EMOJI, strength=1).images == run(EMOJI).images


def ink(picture):
    """Return which pixels differ from the top left corner's colour."""
    levels = np.asarray(picture.convert("RGB"), int)
    return np.abs(levels - levels[0, 0]).max(axis=2) > 40


def test_the_built_in_model_draws_a_description_where_a_low_strength_leaves_the_layout():
    fox = ink(Image.open(FOX))
    low, high = (
        run(EMOJI, prompt="a cat on blue", steps=20, strength=strength).images[0]
        for strength in (0.4, 0.99)
    )
    overlaps = [(ink(each) & fox).sum() / (ink(each) | fox).sum() for each in (low, high)]
    assert overlaps[0] > 0.7 and overlaps[1] < 0.4

    def mean_colour(picture):
        return np.asarray(picture)[ink(picture)].mean(axis=0)

    cat = run(dict(kind="flow", prompt="a cat on blue", seed=1)).images[0]
    assert_close(mean_colour(low), mean_colour(cat), 15)  # the fox's is redder by far


def test_an_instruction_paints_the_mask_as_it_would_the_whole_picture():
    recipe = EMOJI | {"prompt": "make the background pink"}
    whole, masked = (run(recipe, mask=mask).images[0] for mask in (None, left_half(128, 128)))
    assert_close(np.asarray(masked)[:, :64], np.asarray(whole)[:, :64], 0)


def test_only_the_repainted_cells_decide_the_built_in_models_background():
    codec = StickerCodec(stickers.load_autoencoder(ROOT / "assets/stickers", torch.device("cpu")))
    pixels = [to_tensor(Image.new("RGB", (32, 32), colour)) for colour in ("#f8a7ce", "#58ba68")]
    with torch.no_grad():
        pink, green = (codec.encode(each, noise=None) for each in pixels)
        latents = torch.cat([pink, green], dim=3)
        masked = codec.decode(latents, latent_mask(left_half(64, 32), latents))
        assert_close(masked[..., :32], codec.decode(pink), 0.01)
        assert (codec.decode(latents)[..., :32] - codec.decode(pink)).abs().max() > 0.3


def test_a_white_mask_repaints_all_and_a_black_one_nothing():
    assert run(EMOJI, mask=Image.new("L", (128, 128), "white")).images == run(EMOJI).images
    untouched = run(EMOJI, mask=Image.new("L", (128, 128)))
    assert_close(untouched.images[0], Image.open(FOX).convert("RGB"), 0)
    assert "no white part" in untouched.notes[0]


def test_a_mask_as_people_save_it_is_the_same_mask(tmp_path):
    clean = left_half(128, 128)
    forms = {
        "one-bit.png": clean.convert("1"),
        "palette.gif": clean.convert("P"),
        "photo.jpg": clean.convert("RGB"),
        "sixteen-bit.png": Image.fromarray(257 * np.asarray(clean, np.uint16)),
        "white-on-clear.png": left_half(128, 128, "RGBA", (255, 255, 255, 0)),
        "zero-and-one.png": clean.point(lambda level: level // 255),  # as NumPy's masks are saved
    }
    expected = FlowRecipe(**EMOJI, mask=clean).mask.hash
    for name, mask in forms.items():
        mask.save(tmp_path / name)
        assert FlowRecipe(**EMOJI, mask=tmp_path / name).mask.hash == expected, name
    assert run(EMOJI, mask=left_half(512, 512)).images == run(EMOJI, mask=clean).images


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image": [], "strength": 0.5}, "A strength below 1 needs an input image"),
        ({"image": [], "mask": left_half(8, 8)}, "A mask needs an input image"),
        ({"mask": left_half(128, 64)}, "The mask is 128 x 64, and the first image is 128 x 128"),
        ({"mask": "none.png"}, "none.png"),
        ({"strength": 1.5}, "strength must be from 0 to 1"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        FlowRecipe(**EMOJI | settings)


def test_a_masked_edit_replays_only_with_its_mask(triptych):
    left_half(128, 128).save("mask.png")
    inputs = f"--image {FOX} --mask mask.png --device cpu"
    _, out, _ = triptych(f"flow 'a frog' {inputs} --strength 0.8 --steps 4 --json -o first.png")
    assert json.loads(out)["recipe"]["mask"].startswith("sha256:")

    code, _, error = triptych(f"replay first.png --image {FOX}")
    assert code == 2 and "needs its mask, which you must supply: --mask" in error
    assert triptych(f"replay first.png {inputs} -o again.png")[0] == 0
    assert_close(Image.open("again.png"), Image.open("first.png"), 0)
    assert triptych(f"sweep first.png {inputs} --x strength=0,0.5 -o grid.png")[0] == 0
    assert pipelines.open_recipe("first.png", image=FOX, mask="mask.png").strength == 0.8


def test_teacache_counts_only_the_steps_that_run(tiny_pipeline):
    profile = {"coefficients": [1], "low": 0, "high": 1}
    for recipe in (
        EMOJI | {"model": "emoji-flow"},
        tiny_pipeline("sd3") | {"image": speckles(8, 8)},
    ):
        own = profile | {"model": recipe["model"]}
        result = run(recipe, steps=10, strength=0.5, profile=own, teacache=100)
        assert "skipped 3 of 5 steps" in result.summary()
