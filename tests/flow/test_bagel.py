"""BAGEL beyond upstream's cases, which are in tests/reference/."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from pipelines import FlowRecipe, InputError
from pipelines.backend.cache import ConditionCache
from pipelines.backend.device import Backend
from pipelines.flow.families.bagel import sequence, velocity
from pipelines.flow.families.bagel.checkpoint import load_bagel
from pipelines.runner import stream_with_trace
from pipelines.tools.calibration import procedure
from tests.devices import OneDevice
from tests.support import BUNDLED, assert_close, entry_of, offloaded, run, spy

FOLDER = BUNDLED / "bagel" / "checkpoint"
TAN = Image.new("RGB", (48, 48), "tan")
# Every step's predicted change is 1.
PROFILE = {"model": "checkpoint", "coefficients": [1], "low": 0, "high": 1}


def test_the_defaults_are_the_authors_advice_for_text_and_for_edits():
    def guidance(recipe):
        return recipe.cfg, recipe.image_cfg, recipe.guidance_interval, recipe.cfg_renorm

    text = FlowRecipe(model="bagel-7b-mot", prompt="a cat")
    edit = FlowRecipe(model="bagel-7b-mot", prompt="a cat", image=TAN)
    assert (text.steps, text.time_shift, text.width) == (49, 3, 1024)
    assert guidance(text) == (4, 1, (0.4, 1), "global")
    assert guidance(edit) == (4, 2, (0, 1), "text_channel")
    essential = FlowRecipe.essential_settings(edit.changed(cfg_renorm="global").to_dict())
    assert essential.keys() == {"model", "seed", "prompt", "image", "cfg_renorm"}


@pytest.mark.parametrize("typed", ["0.2,0.9", "0.2, 0.9", "0,2; 0,9", "0.2-0.9", "[0.2, 0.9]"])
def test_an_interval_as_people_type_it(typed, tiny_bagel):
    assert FlowRecipe(**tiny_bagel, guidance_interval=typed).guidance_interval == (0.2, 0.9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"guidance_interval": "0.9,0.2"}, "with the lower first"),
        ({"guidance_interval": "0.5"}, "must be two numbers"),
        ({"cfg_renorm": "local"}, "cfg_renorm.*'off', 'global', 'channel' or 'text_channel'"),
        ({"width": 112}, "width must be from 16 to 96"),
        ({"negative_prompt": "blur"}, "takes no negative_prompt"),
        ({"model": "emoji-flow", "cfg_renorm": "global"}, "emoji-flow takes no cfg_renorm"),
    ],
)
def test_refusals(settings, message, tiny_bagel):
    with pytest.raises(InputError, match=message):
        FlowRecipe(**tiny_bagel | settings)


def test_a_skipped_step_runs_no_block_and_is_still_guided(tiny_bagel, monkeypatch):
    passes = spy(monkeypatch, velocity.Branch, "__call__")
    settings = dict(image=TAN, steps=6, cfg_renorm="off", profile=PROFILE, teacache=100)
    *_, result = stream_with_trace(FlowRecipe(**tiny_bagel | settings, device="cpu"))

    trace = result.trace
    assert trace.skipped_steps == {1, 2, 3, 4} and len(passes) == 2 * 3
    prompt, images, text = (
        trace.branch_predictions[name][2].astype(float) for name in ("prompt", "images", "text")
    )
    guided = text + 2 * (images + 4 * (prompt - images) - text)
    assert_close(trace.predicted_latents[2], guided, 0.1)  # the trace is in 16 bits
    assert abs(guided - prompt).max() > 1


def test_a_branch_is_computed_in_its_first_guided_step(tiny_bagel, monkeypatch):
    passes = spy(monkeypatch, velocity.Branch, "__call__")
    settings = dict(steps=6, time_shift=1, guidance_interval="0.2,0.7", profile=PROFILE)
    assert run(tiny_bagel, **settings, teacache=100).steps_skipped == 4
    first, other, last = (branch for (branch, _), _ in passes)
    assert first is last is not other


def test_teacache_works_without_the_kv_cache_and_with_offload(tiny_bagel, transfer):
    recipe = tiny_bagel | dict(steps=6, profile=PROFILE, teacache=1.5)
    cached = run(recipe)
    assert cached.steps_skipped == 2 and cached.images != run(recipe, teacache=0).images
    for other in (recipe | {"kv_cache": False}, offloaded(recipe)):
        assert_close(run(other).images[0], cached.images[0], 1)


def test_it_is_calibrated_checked_and_replayed_from_the_command_line(triptych, monkeypatch):
    monkeypatch.setattr(procedure, "SHARES_TO_TRY", (0.5,))
    monkeypatch.setattr(procedure, "METHODS", procedure.METHODS[:1])
    Path("prompts.txt").write_text("a cat\na dog")
    model = f"--model {FOLDER} --device cpu"
    size = "--width 16 --height 16 --steps 8"
    assert triptych(f"calibrate {model} {size} --prompts prompts.txt --order 1 -o p.json")[0] == 0

    guidance = "--guidance-interval 0.3,0.9 --cfg-renorm text_channel --cfg-renorm-min 0.2"
    cache = "--profile p.json --teacache 1000"
    report = json.loads(triptych(f"flow cat {model} {size} {guidance} {cache} --json -o a.png")[1])
    assert report["steps_skipped"] == 6 and not report["notes"]
    assert triptych(f"replay '{report['link']}' {model} -o b.png")[0] == 0
    assert_close(Image.open("b.png"), Image.open("a.png"), 0)

    code, out, _ = triptych(f"check {FOLDER} --device cpu")
    assert code == 0 and "ok: differs from uncached" in out


@pytest.mark.parametrize("precision", ["bfloat16", "int8", "int4"])
def test_it_edits_in_lower_precisions(precision, tiny_bagel):
    picture = run(tiny_bagel, image=TAN, steps=1, precision=precision).images[0]
    assert picture.size == (48, 48) and len(set(picture.tobytes())) > 10


def test_no_tensor_is_made_on_the_wrong_device():
    meta = torch.device("meta")
    model = load_bagel(entry_of(FOLDER), Backend(meta, "bfloat16"))
    latents = torch.zeros(1, 16, 4, 4, device=meta)
    pixels = torch.zeros(1, 3, 28, 28, device=meta)
    with OneDevice():
        output = sequence.latents_segment(model, latents, noise_level=1)
        context = [sequence.vision_segment(model, pixels), sequence.text_segment(model, "a cat")]
        hidden = velocity.Branch(model.network, context, ConditionCache())(output)
    assert (hidden.device, hidden.dtype, hidden.shape[1]) == (meta, torch.bfloat16, 4 + 2)
