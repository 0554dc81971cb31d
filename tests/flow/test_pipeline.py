import pytest
import torch
from PIL import Image

import pipelines
from pipelines import InputError
from pipelines.backend.cache import ConditionCache
from pipelines.backend.device import Backend
from pipelines.flow.families.omnigen import layout
from pipelines.flow.families.omnigen.checkpoint import load_flow_model
from pipelines.flow.families.omnigen.prompt import Branch, ImageSpan
from pipelines.flow.families.omnigen.velocity import BranchBatch, weighted_sum
from pipelines.flow.image_tags import complete_tags, image_tag
from pipelines.flow.schedule import schedule
from pipelines.models.transformer import Transformer
from tests.devices import OneDevice
from tests.support import BUNDLED, ROOT, assert_close, assert_same, entry_of, run

FOX = ROOT / "assets" / "examples" / "fox.png"
DRAW = dict(kind="flow", prompt="a cat above a car, green background", seed=3)
EDIT = dict(kind="flow", prompt="make the background pink", image=FOX, seed=3)


@pytest.mark.parametrize("recipe", [DRAW, EDIT], ids=["draw", "edit"])
@pytest.mark.parametrize("switch", [{"kv_cache": False}, {"separate_cfg": True}])
def test_cache_and_separate_guidance_keep_the_picture(recipe, switch):
    assert_close(run(recipe, **switch).images[0], run(recipe).images[0], 1)


@pytest.mark.parametrize("kv_cache", [True, False])
def test_attending_in_parts_keeps_the_picture(tiny_omnigen, kv_cache, monkeypatch):
    images = [Image.new("RGB", size, "tan") for size in ((32, 32), (16, 16), (48, 16))]
    recipe = tiny_omnigen | dict(
        prompt=f"a {image_tag(2)}{image_tag(1)} cat", image=images, kv_cache=kv_cache
    )
    dense = run(recipe)
    monkeypatch.setattr(layout, "MAX_DENSE_MASK_ENTRIES", 0)
    assert_same(run(recipe), dense)


def test_no_mask_grows_with_the_square_of_the_pictures():
    branch = Branch([1] * 8220, [ImageSpan(10, 4106, 0), ImageSpan(4110, 8206, 1)])
    laid_out = layout.lay_out([branch, Branch([1] * 100, [])], 4096)
    parts = laid_out.mask(0, 8220 + 1 + 4096, torch.device("meta"))
    assert sum(part.mask.numel() for part in parts if part.mask is not None) < 200_000


def test_the_cache_leaves_only_time_and_output_to_each_step(tiny_omnigen, monkeypatch):
    passes, forward = [], Transformer.run_blocks
    monkeypatch.setattr(
        Transformer,
        "run_blocks",
        lambda *a: passes.append(tuple(a[1].shape[:2])) or forward(*a),
    )
    run(tiny_omnigen)
    assert passes == [(2, 122), *[(2, 1 + 6)] * 3]


def test_picture_i_of_a_batch_is_a_run_with_seed_plus_i():
    first, second = run(DRAW, count=2).images
    assert second == run(DRAW, seed=4).images[0] != first


@pytest.mark.parametrize(
    "change",
    [{"cfg": 4}, {"image_cfg": 1}, {"time_shift": 3}, {"negative_prompt": "a dog"}, {"seed": 2}],
)
def test_each_knob_reaches_an_edit_of_three_images(tiny_omnigen, change):
    recipe = tiny_omnigen | {
        "image": [Image.new("RGB", (32, 32), c) for c in ("red", "tan", "blue")]
    }
    assert run(recipe).images == run(recipe).images != run(recipe, **change).images


def test_the_result_can_take_the_inputs_size(tiny_omnigen):
    recipe = tiny_omnigen | {"image": Image.new("RGB", (70, 35))}
    assert run(recipe).images[0].size == (32, 48)
    assert run(recipe, match_input_size=True).images[0].size == (64, 32)


def test_an_input_beyond_the_position_table_is_refused(tiny_omnigen):
    with pytest.raises(InputError, match="4096 x 16"):
        run(tiny_omnigen, image=Image.new("RGB", (2000, 8)))


def test_tags():
    assert complete_tags("make it blue", [1]) == f"{image_tag(1)} make it blue"
    assert complete_tags("paint <|image_2|>", [2]) == f"paint {image_tag(1)}"
    assert complete_tags(f"like {image_tag(3)}", [1, 3]) == f"{image_tag(1)} like {image_tag(2)}"
    with pytest.raises(InputError, match="input image 2"):
        pipelines.FlowRecipe(prompt=image_tag(2), image=FOX)


@pytest.mark.parametrize(("steps", "shift"), [(0, 1), (4, 0), (4, -1), (4, float("nan"))])
def test_a_senseless_schedule_is_refused(steps, shift):
    with pytest.raises(InputError):
        schedule(steps, shift)


def test_the_schedule_ends_at_exactly_one():
    assert {schedule(steps, shift / 10)[-1] for steps in range(1, 60) for shift in (1, 7, 33)} == {
        1
    }


@pytest.mark.parametrize("dense_up_to", [0, layout.MAX_DENSE_MASK_ENTRIES])
def test_no_tensor_is_made_on_the_wrong_device(dense_up_to, monkeypatch):
    monkeypatch.setattr(layout, "MAX_DENSE_MASK_ENTRIES", dense_up_to)
    meta, entry = torch.device("meta"), entry_of(BUNDLED / "omnigen/original")
    network = load_flow_model(entry, Backend(meta, "bfloat16")).network
    z = torch.zeros(1, 4, 4, 4, device=meta)
    branches = [Branch([1, 0, 0, 0, 0, 5], [ImageSpan(1, 5, 0)]), Branch([1], [])]
    with OneDevice():
        batch = BranchBatch(network, branches, [network.embed_input_image(z)], 4, ConditionCache())
        velocity = weighted_sum(batch(z, z.new_full((1,), 0.5)), [2, -1])
    assert (velocity.device, velocity.dtype, velocity.shape) == (meta, torch.float32, z.shape)
