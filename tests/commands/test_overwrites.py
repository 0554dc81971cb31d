"""No output replaces an input or another output, and that is known before any work."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pipelines
from pipelines import InputError
from pipelines.files.faces import FACE_SIZE
from tests.support import BUNDLED, ROOT, run

EXAMPLES = ROOT / "assets" / "examples"
FORMATS = ROOT / "tests" / "formats"
CUES = "1\n00:00:00,000 --> 00:00:01,000\nAnn: Hello.\n"
EDIT = "flow pink --model emoji-flow --image in.png"
CLONE = "speech --model fun-cineforge"


@pytest.fixture
def files(triptych, monkeypatch):
    """Fills the working folder. Returns a function that reads all that is in it."""
    for name in ("in.png", "mask.png"):
        shutil.copy(EXAMPLES / "fox.png", name)
    shutil.copy(EXAMPLES / "voice.wav", "ann.wav")
    shutil.copy(FORMATS / "flow-1.png", "result.png")
    shutil.copy(FORMATS / "sweep-1.png", "grid.png")
    shutil.copy(FORMATS / "speech-1.wav", "said.wav")
    shutil.copy(FORMATS / "dubbed-1.mp4", "clip.mp4")
    shutil.copy(FORMATS / "tokens-1.json", "tokens.srt")
    shutil.copytree(BUNDLED / "omnigen" / "original", "model")
    shutil.copytree(BUNDLED / "omnigen" / "lora", "lora")
    np.savez("faces.npz", frames=[0], vectors=np.ones((1, FACE_SIZE)))
    Path("cues.srt").write_text(CUES)
    Path("prompts.json").write_text("a fox\nan owl\n")
    Path("batch.json").write_text(json.dumps([{"kind": "flow", "prompt": "a fox"}]))
    Path("soft.png").symlink_to("in.png")
    Path("hard.png").hardlink_to("in.png")
    Path("here").symlink_to(".")
    Path("weights.png").symlink_to(next(Path("lora").glob("*.safetensors")))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setattr(pipelines, "stream", None)  # so that any work would fail
    return lambda: {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{EDIT} -o {name}"
            for name in "in.png soft.png hard.png here/in.png ~/in.png new/../in.png".split()
        ),
        "flow pink --model emoji-flow --image soft.png -o in.png",
        "flow pink --model emoji-flow --image ~/in.png -o in.png",
        f"{EDIT} --count 2 -o in.png",
        f"{EDIT} --mask mask.png -o mask.png",
        "flow pink --model model --lora lora -o weights.png",
        f"{CLONE} Hi --voice ann.wav -o ann.wav",
        f"{CLONE} --script cues.srt --speaker Ann=ann.wav -o ann.wav",
        f"{CLONE} --script cues.srt --speaker ann.wav -o ann.wav",
        f"{CLONE} Hi --faces faces.npz --trace faces.npz",
        "speech --script cues.srt --subtitles cues.srt",
        "speech --text-file cues.srt --subtitles cues.srt",
        "speech --tokens tokens.srt --subtitles tokens.srt",
        "speech --script cues.srt --video clip.mp4 -o clip.mp4",
        "save-voice ann.wav -o here/ann.wav",
        "replay result.png -o result.png",
        "replay said.wav -o said.wav",
        "replay grid.png -o grid.png",
        "sweep result.png --x cfg=1,2 -o result.png",
        "sweep result.png --x cfg=1,2 --plot result.png",
        "sweep result.png --x cfg=1,2 --runs result.png",
        "sweep result.png --x cfg=1,2 --image in.png --plot hard.png",
        "batch batch.json -o .",
        "calibrate --prompts prompts.json -o prompts.json",
        "calibrate --model model -o model/config.json",
        "check model -o model/config.json",
    ],
)
def test_an_output_that_names_an_input_is_refused(line, triptych, files):
    before = files()
    code, _, error = triptych(line)
    assert code == 2 and "would replace the" in error, error
    assert files() == before


@pytest.mark.parametrize(
    "outputs",
    [
        "-o out.png --plot here/out.png",
        "-o in.png --plot hard.png",
        "-o out.png --runs out.png",
        "-o out.png --csv out.png/rows.csv",
    ],
)
def test_two_outputs_cannot_share_a_name(outputs, triptych, files):
    before = files()
    code, _, error = triptych(f"sweep result.png --x cfg=1,2 {outputs}")
    assert code == 2 and "both" in error, error
    assert files() == before


def test_a_grid_with_no_name_does_not_take_the_plots(triptych):
    link = "'http://127.0.0.1/?kind=flow&prompt=a+fox&steps=1&seed=1'"
    code, output, _ = triptych(f"sweep {link} --x cfg=1,2 --plot sweep-flow-1.png")
    assert code == 0 and output.split() == ["sweep-flow-1-2.png", "sweep-flow-1.png"]


def test_python_knows_a_results_inputs_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = Path(shutil.copy(EXAMPLES / "fox.png", tmp_path))
    edit = dict(kind="flow", prompt="pink", steps=1, seed=1)
    by_name = run(edit, image="fox.png")
    (saved,) = pipelines.save(by_name, tmp_path)
    opened = pipelines.open_recipe(saved, image=picture, device="cpu")
    assert opened.changed(image=Image.open(picture)) == opened

    monkeypatch.chdir(ROOT)
    for save, target in [
        (lambda path: pipelines.save(by_name, path), picture),
        (lambda path: pipelines.save(run(edit, image=Image.open(picture)), path), picture),
        (lambda path: pipelines.save(pipelines.run(opened), path), saved),
        (pipelines.sweep(opened, "cfg=1,2").save_grid, picture),
        (pipelines.sweep(opened, "cfg=1,2").save_plot, saved),
    ]:
        before = target.read_bytes()
        with pytest.raises(InputError, match="would replace the input"):
            save(target)
        assert target.read_bytes() == before

    other_input = opened.changed(image=EXAMPLES / "fox.png")
    assert pipelines.save(pipelines.run(other_input), picture) == [picture]
