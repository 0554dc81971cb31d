"""A file gives the same result by every way in."""

import json

import pytest

import pipelines
from pipelines.core.entry import ASSETS
from tests.support import ROOT, run

FOX = ASSETS / "examples" / "fox.png"
VIDEO = ASSETS / "examples" / "clip.mp4"
SCRIPT = ASSETS / "examples" / "lines.srt"
PROFILE = ROOT / "tests" / "formats" / "teacache-1.json"


def test_a_dropped_dub_plays_and_keeps_the_video_that_is_loaded(ann, tmp_path):
    recipe = dict(kind="speech", script=SCRIPT, video=VIDEO, seed=4)
    (dub,) = pipelines.save(run(recipe), tmp_path)
    ann.drop(dub)
    assert ann.files_in("result")[0].name == dub.name and 'data-play="0"' not in ann.view("result")
    assert "Add this recipe's video" in ann.text("status")

    ann.drop(VIDEO)
    ann.on_page("clear_history")
    ann.drop(VIDEO)
    ann.drop(dub)
    assert ann.controls["video"] == VIDEO.name and ann.recipe().seed == 4
    assert "<video" in ann.view("result") and "earlier" not in ann.text("result")


def test_a_dropped_edit_is_shown_and_takes_a_picture_that_is_dropped_with_it(ann, tmp_path):
    (edit,) = pipelines.save(run(dict(kind="flow", prompt="pink", image=FOX, steps=2)), tmp_path)
    ann.drop(edit)
    assert ann.files_in("result")[0].read_bytes() == edit.read_bytes()
    assert ann.drop(FOX, edit) == []
    assert (
        ann.recipe().to_dict()["image"] == pipelines.open_recipe(edit, image=FOX).to_dict()["image"]
    )


def test_each_of_several_files_goes_where_it_belongs(ann, tmp_path):
    pictures = pipelines.save(run(dict(kind="tokens", prompt="a cat", count=2, seed=7)), tmp_path)
    (notes := tmp_path / "notes.md").write_text("# Notes\n\nWater the {fern}.\n")
    (refusal,) = ann.drop(SCRIPT, notes, PROFILE, *pictures)
    assert refusal.startswith("notes.md is not a result") and "Speech tab" in refusal
    assert ann.kind == "speech" and ann.recipe().cues
    assert sorted(entry.run.fields["seed"] for entry in ann.entries()) == [7, 8]
    ann.open_tab("flow")
    assert ann.recipe().profile.model == "emoji-flow"
    assert ann.recipe().steps == json.loads(PROFILE.read_bytes())["report"]["steps"]


def test_the_shipped_profile_is_not_called_the_visitors(ann):
    ann.drop(ann.controller.tab.controls.first_entry.profile)
    ann.wait()
    assert "that comes with emoji-flow" in ann.text("status") and ann.result()["steps"] == 50


def test_a_dropped_grid_opens_its_sweep(ann, tmp_path):
    base = dict(kind="flow", prompt="a cat", steps=2, seed=1, device="cpu")
    grid = pipelines.sweep(base, x="cfg=1,2").save_grid(tmp_path)
    for _ in range(2):
        ann.drop(grid)
    assert len(ann.entries()) == 1
    assert len(ann.files_in("sweep-output")) == 1 and "show_sweep" in ann.view("sweep-requests")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("half.wav", None, "half.wav is cut short. Download it again."),
        ("a.json", b'{"kind": "flow", "prompt": ', "it is cut short or has a mistake at line 1"),
        ("p.json", b'{"model": "emoji-flow", "coefficients": "x"}', "coefficients must be a list"),
        ("fox.png", FOX.read_bytes(), 'To edit it, drop it under "Edit a picture"'),
        ("empty.txt", b"", "empty.txt is not a result"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_with_its_cause(ann, tmp_path, name, content, message):
    if content is None:
        (whole,) = pipelines.save(run(dict(kind="speech", text="Good day.")), tmp_path)
        content = whole.read_bytes()[:20_000]
    (tmp_path / name).write_bytes(content)
    before = ann.result()
    (refusal,) = ann.drop(tmp_path / name)
    assert message in refusal and name in refusal
    assert ann.result() == before


def test_a_file_that_was_cut_off_is_marked_without_being_run(ann, tmp_path):
    recipe = dict(kind="speech", script=SCRIPT, video=VIDEO, max_tokens=20)
    (dub,) = pipelines.save(run(recipe), tmp_path)
    ann.drop(dub)
    ann.on_page("list_history")
    assert "Cut off" in ann.text("result") and "Cut off" in ann.html["history"]
