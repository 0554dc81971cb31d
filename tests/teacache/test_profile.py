import json

import pytest

from pipelines import FlowRecipe, InputError, open_recipe
from pipelines.kinds import as_recipe
from pipelines.sharing.links import to_link
from pipelines.teacache import Profile
from tests.support import ROOT

SAMPLE = ROOT / "tests" / "formats" / "teacache-1.json"
FIELDS = {key: value for key, value in json.loads(SAMPLE.read_bytes()).items() if key != "report"}


def test_version_1_opens_whole():
    assert Profile.of(SAMPLE).model_dump(mode="json").items() >= FIELDS.items()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(encoding, tmp_path):
    text = SAMPLE.read_text("utf-8").replace("\n", "\r\n").replace('"signal"', '"Signal"')
    (path := tmp_path / "my profile.json").write_bytes(text.encode(encoding))
    assert Profile.of(str(path)) == Profile.of(SAMPLE) == Profile.of(text)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (FIELDS | {"version": 2, "new": 1}, "has version 2"),
        (FIELDS | {"coefficients": []}, "coefficients must be a list of 1 to 9"),
        (FIELDS | {"coefficients": [float("nan")]}, "coefficients must be a list of 1 to 9"),
        (FIELDS | {"low": 5, "high": 1}, "low must be a number that is not above"),
        (FIELDS | {"signal": "luck"}, "signal must be input or time"),
        (FIELDS | {"model": "omnigen-v1"}, "calibrated for omnigen-v1, not for emoji-flow"),
        (FIELDS | {"threshold": None}, "recommends no threshold"),
        ({"kind": "flow"}, "not a TeaCache profile"),
        ('{"coefficients": ', "not JSON"),
        ("missing.json", "Cannot read the profile missing.json"),
        (ROOT / "assets" / "examples" / "fox.png", "not a text file"),
    ],
)
def test_refusals_name_the_cause(given, message):
    with pytest.raises(InputError, match=message):
        FlowRecipe(prompt="a cat", teacache="auto", profile=given)


@pytest.mark.parametrize("threshold", [-1, "soon", float("nan"), [0.1]])
def test_a_senseless_threshold_is_refused(threshold):
    with pytest.raises(InputError, match="teacache must be auto, or a threshold"):
        FlowRecipe(prompt="a cat", teacache=threshold)


def test_a_model_without_a_profile_says_how_to_get_one():
    with pytest.raises(InputError, match="triptych calibrate"):
        FlowRecipe(prompt="a cat", model="omnigen-v1", teacache=0.1)


def test_a_recipe_carries_its_coefficients_through_json_and_a_link():
    recipe = FlowRecipe(prompt="a cat", teacache=" Auto", profile=SAMPLE)
    assert recipe.to_dict()["profile"] == FIELDS
    assert as_recipe(json.loads(json.dumps(recipe.to_dict()))) == recipe
    assert open_recipe(to_link(recipe.to_dict())) == recipe
    assert FlowRecipe(prompt="a cat", teacache=0.2).to_dict()["profile"]["coefficients"]


def test_a_link_cannot_name_a_file():
    with pytest.raises(InputError, match="not JSON"):
        open_recipe(to_link({"kind": "flow", "prompt": "a cat", "profile": str(SAMPLE)}))
