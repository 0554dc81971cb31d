import json

import pytest

from pipelines import FlowRecipe, InputError, SpeechRecipe, TokensRecipe, open_recipe
from pipelines.kinds import as_recipe
from pipelines.sharing.links import to_link
from tests.support import ROOT

FOX = ROOT / "assets" / "examples" / "fox.png"
SAMPLES = json.loads((ROOT / "tests" / "formats" / "version-1.json").read_bytes())


def test_missing_settings_take_the_models_defaults(tiny_omnigen):
    assert FlowRecipe(prompt="x").width == 128
    assert FlowRecipe(prompt="x", model=tiny_omnigen["model"]).width == 1024


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": " "}, "prompt is empty"),
        ({"prompt": None}, "prompt"),
        ({"steps": 0}, "steps must be from 1 to 200"),
        ({"steps": 2.5}, "steps"),
        ({"width": 144}, "width must be from 128 to 192 in steps of 32 for emoji-flow"),
        ({"cfg": float("nan")}, "cfg"),
        ({"seed": -1}, "seed must be from 0"),
        ({"seed": 2**32 - 1, "count": 2}, "seed must be from 0 to 4294967294 for 2"),
        ({"stpes": 3}, "Unknown setting 'stpes'"),
        ({"model": "/etc"}, "Unknown flow model"),
        ({"lora": "/etc", "model": "omnigen-v1"}, "Unknown LoRA"),
        ({"version": 2}, "has version 2"),
        ({"image": [FOX] * 4}, "at most 3"),
        ({"kind": "video"}, "kind must be one of"),
    ],
)
def test_refusals_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        as_recipe({"kind": "flow", "prompt": "a cat", **settings})


@pytest.mark.parametrize(
    "recipe",
    [
        FlowRecipe(prompt="a cat & 50% + é?", kv_cache=False),
        TokensRecipe(**{"class": "owl", "top_p": 0.35}),
        SpeechRecipe(text="Hi,\nyou", avoid_tokens=[3, 4]),
        SpeechRecipe(tokens=[[7], [8]]),
    ],
)
def test_a_recipe_survives_json_and_a_link(recipe):
    assert as_recipe(json.loads(json.dumps(recipe.to_dict()))) == recipe
    assert open_recipe(to_link(recipe.to_dict())) == recipe


def test_a_saved_recipe_has_its_inputs_hash_and_not_its_path():
    recipe = FlowRecipe(prompt="pink", image=FOX)
    assert "fox" not in json.dumps(recipe.to_dict()) + to_link(recipe.to_dict())
    with pytest.raises(InputError, match="needs its input image"):
        open_recipe(to_link(recipe.to_dict()))
    with pytest.raises(InputError, match="Supply the image"):
        as_recipe(recipe.to_dict())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["recipe"]["kind"])
def test_version_1_opens_whole(sample):
    assert as_recipe(sample["recipe"]).to_dict().items() >= sample["recipe"].items()
    assert open_recipe(sample["link"]) == as_recipe(sample["recipe"])
