"""`make space`: what it puts in a Space, and how it uploads that."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from huggingface_hub import constants
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from packaging.requirements import Requirement

from components.commands.demo import read_demo
from pipelines.catalog import registry
from scripts.space.__main__ import main
from scripts.space.requirements import pinned_requirements
from tests.plugin_files import write_plugin
from tests.scripts.space_hub import SpaceHub
from tests.support import BUNDLED, ROOT

TITLE = """Ann's "shop": <b>$5</b> #1 $(date) `date` ü"""


@pytest.fixture
def space_hub(monkeypatch, tmp_path):
    with SpaceHub() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", "hf_stand_in")
        yield hub


def publish(*arguments):
    """Return the exit code, which for an error is its message."""
    with pytest.raises(SystemExit) as exit:
        main([str(argument) for argument in arguments])
    return exit.value.code


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_every_library_is_pinned_with_a_torch_that_zero_gpu_lists():
    lines = set(pinned_requirements(ROOT).split())
    constraints = set((ROOT / "constraints.txt").read_text().split())
    assert lines - constraints == {"gradio[mcp]", "torch==2.11.0"}

    names = {Requirement(line).name.lower().replace("_", "-") for line in lines}
    direct = {Requirement(line).name for line in (ROOT / "requirements.txt").read_text().split()}
    assert direct | {"starlette", "mcp", "hf-xet"} <= names
    assert not names & {"pytest", "ray", "openai", "gradio-client", "spaces"}


@pytest.mark.slow
def test_a_space_is_created_on_zero_gpu_and_then_updated(space_hub, capsys):
    assert publish("ann/shop", "--title", TITLE) == 0
    assert capsys.readouterr().out.strip() == f"{space_hub.url}/spaces/ann/shop"
    assert {"sdk": "gradio", "hardware": "zero-a10g"}.items() <= space_hub.created.items()
    weights = "assets/flow/model.safetensors"
    assert space_hub.files[weights] == (ROOT / weights).read_bytes()
    assert b"torch==2.11.0" in space_hub.files["requirements.txt"].split()
    assert not any(path.startswith(("tests/", "training/")) for path in space_hub.files)
    card = yaml.safe_load(space_hub.files["README.md"].decode().split("---\n")[1])
    assert (card["title"], card["python_version"]) == (TITLE, "3.12")

    space_hub.files |= {"pipelines/old/gone.py": b"", "packages.txt": b"the host's own"}
    assert publish("https://huggingface.co/spaces/ann/shop") == 0
    assert "pipelines/old/gone.py" not in space_hub.files and "packages.txt" in space_hub.files
    assert json.loads(space_hub.files["space.json"]) == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ann/shop --hardware cpu-basic", "402: Hosting a Gradio Space needs a paid plan.\nA free"),
        ("shop", "USER/NAME"),
        ("ann/shop --tabs pictures", "no tab 'pictures'"),
        ("ann/shop --examples missing.csv", "Cannot read the examples file missing.csv"),
        ("ann/shop --models missing", "missing is not a listed name"),
        ("ann/shop --plugin missing.py", "The plug-in missing.py is not a file"),
    ],
)
def test_a_refusal_creates_nothing(space_hub, arguments, message):
    assert message in publish(*arguments.split())
    assert space_hub.created is None


def test_it_asks_to_log_in(space_hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in publish("ann/shop")


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    assert "new or empty folder" in publish("--to", tmp_path)
    assert files_in(tmp_path) == {"README.md"}


def test_a_demo_goes_along_and_reads_the_same_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = shutil.copytree(BUNDLED / "llamagen", tmp_path / "shop")
    (shop / "classes.txt").write_text("tee\nboot\n")
    shutil.copy(BUNDLED / "omnigen" / "lora" / "adapter_model.safetensors", "ink.safetensors")
    for name in ("fox.png", "clip.mp4", "lines.srt"):
        shutil.copy(ROOT / "assets" / "examples" / name, tmp_path)
    rows = [
        {"label": "<Boot>", "class": "boot", "top_p": 0.5, "strip": "top-p", "lesson": "Hm."},
        {"prompt": "pink", "image": "fox.png", "mask": "fox.png", "lora": "ink"},
        {"script": "lines.srt", "video": "clip.mp4"},
    ]
    (tmp_path / "mine.json").write_text(json.dumps(rows))
    sources = ["shop", str(BUNDLED / "omnigen" / "original"), "ink.safetensors"]
    listed_before = dict(registry._models)
    flags = ["--models", ",".join(sources), "--tabs", "tokens,flow,speech"]
    assert publish("--to", "space", *flags, "--examples", "mine.json") == 0
    here = read_demo("", "", tmp_path / "mine.json", ["shop", "original", "ink"]).examples

    used = {"c2i.json", "c2i.safetensors", "vq.safetensors", "classes.txt", "README.md"}
    assert files_in(tmp_path / "space/demo/models/shop") == used
    settings = json.loads((tmp_path / "space/space.json").read_bytes())
    assert settings["TRIPTYCH_TABS"] == "tokens,flow,speech"

    monkeypatch.chdir(tmp_path / "space")
    monkeypatch.setattr(registry, "_models", listed_before)
    monkeypatch.setattr(registry, "_loras", {})
    names = [registry.add_model_or_lora(each) for each in settings["TRIPTYCH_MODELS"].split(",")]
    there = read_demo("", "", tmp_path / "space" / settings["TRIPTYCH_EXAMPLES"], names).examples
    assert len(there) == len(rows)
    for ours, theirs in zip(here, there, strict=True):
        assert ours.recipe.to_dict() == theirs.recipe.to_dict()
        assert (ours.label, ours.lesson, ours.strip_key) == (
            theirs.label,
            theirs.lesson,
            theirs.strip_key,
        )
        assert all(path.is_relative_to(tmp_path / "space") for path in theirs.input_paths)


def test_plugins_go_along_with_only_what_they_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plugin(Path("a"), "\n\ndef later():\n    import torch, hypothesis, tables.first\n")
    for name in ("a/secrets_of_mine.py", "a/tables/first.py", "a/tables/data.bin", "b/mine.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert publish("--to", "space", "--plugin", "a/mine.py,b/mine.py") == 0

    copied = {"1/mine.py", "1/plugin_helpers.py", "1/tables/first.py", "2/mine.py"}
    assert files_in(tmp_path / "space/demo/plugins") == copied
    settings = json.loads(Path("space/space.json").read_bytes())
    assert settings == {"TRIPTYCH_PLUGINS": "demo/plugins/1/mine.py,demo/plugins/2/mine.py"}
    requirements = Path("space/requirements.txt").read_text().split()
    assert requirements == [*pinned_requirements(ROOT).split(), "hypothesis"]


def test_an_example_needs_its_plugin_in_the_space(my_methods, tmp_path):
    examples = tmp_path / "examples.csv"
    examples.write_text("class,sigmas\nowl,2\n")
    assert "needs top_sigma" in publish("--to", tmp_path / "a", "--examples", examples)
    assert publish("--to", tmp_path / "b", "--examples", examples, "--plugin", my_methods) == 0


def weights_in(space):
    return {path.parent.name for path in (space / "assets").rglob("*.safetensors")}


def read_readme(space):
    """Return the card's metadata, and the text as the Hub would show it."""
    _, front_matter, text = (space / "README.md").read_text("utf-8").split("---\n", 2)
    return yaml.safe_load(front_matter), MarkdownIt().enable("table").render(text)


@pytest.mark.parametrize(
    ("flags", "folders", "listed"),
    [
        ("--tabs speech", {"voice"}, ["small-voice"]),
        ("--tabs tokens", {"tokens", "stickers", "fashion"}, ["emoji-tokens", "fashion-tokens"]),
        ("--tabs tokens --models shop", set(), ["shop"]),
        ("--tabs tokens --models shop,drawings", set(), ["shop"]),
        ("--tabs flow --models drawings", {"stickers"}, ["drawings"]),
        ("--tabs flow --models flux1-schnell", set(), ["flux1-schnell"]),
        ("--models shop", {"flow", "stickers", "voice"}, ["emoji-flow", "shop", "small-voice"]),
    ],
)
def test_a_demo_holds_and_lists_only_what_it_serves(flags, folders, listed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "assets/fashion", "shop")
    shutil.copytree(ROOT / "assets/flow", "drawings")
    assert publish("--to", "space", *flags.split()) == 0
    space = tmp_path / "space"
    card, text = read_readme(space)
    assert weights_in(space) == folders and not (space / "docs").exists()
    assert {path.name for path in space.glob("demo/models/*")} <= set(listed)
    assert re.findall(r"<tr>\n<td>(.*)</td>", text) == listed
    assert card["short_description"] == f"A demo of {', '.join(listed)}"
    on_hub = ["black-forest-labs/FLUX.1-schnell"] if "flux1-schnell" in listed else None
    assert card.get("models") == on_hub


@pytest.mark.parametrize(
    ("description", "short"),
    [
        ("Boots, drawn to order.", "Boots, drawn to order."),
        (
            "1. *Boots* <i>&amp;</i>\n[bags](x) " + 9 * "long ",
            "1. *Boots* <i>&amp;</i> [bags](x) long long long long long…",
        ),
        (40 * "👢", 29 * "👢" + "…"),
    ],
)
def test_a_demo_has_its_hosts_words_as_text(description, short, tmp_path):
    assert publish("--to", tmp_path, "--title", TITLE, "--description", description) == 0
    card, text = read_readme(tmp_path)
    assert (card["title"], card["short_description"], card["sdk"]) == (TITLE, short, "gradio")
    one_line = " ".join(description.split())
    assert text.startswith(f"<h1>{escapeHtml(TITLE)}</h1>\n<p>{escapeHtml(one_line)}</p>")


def test_a_space_with_no_settings_is_triptychs_own(tmp_path):
    assert publish("--to", tmp_path) == 0
    assert read_readme(tmp_path)[0]["title"] == "Triptych" and (tmp_path / "docs").is_dir()
    assert weights_in(tmp_path) == weights_in(ROOT)


@pytest.mark.slow
def test_make_passes_a_title_on_as_it_was_typed(tmp_path):
    this_environment = ["-o", ".venv/.run", f"BIN={Path(sys.executable).parent}", "ARGS="]
    variables = [f"TO={tmp_path / 'a space'}", f"TITLE={TITLE}", "TABS=speech"]
    variables += [f"DESCRIPTION={TITLE}", f"PLUGINS={write_plugin(tmp_path / 'my methods')}"]
    subprocess.run(["make", "space-files", *this_environment, *variables], cwd=ROOT, check=True)
    settings = json.loads((tmp_path / "a space" / "space.json").read_bytes())
    assert settings.pop("TRIPTYCH_PLUGINS") == "demo/plugins/1/mine.py"
    assert settings == {"TRIPTYCH_TITLE": TITLE, "TRIPTYCH_TABS": "speech"}
    assert read_readme(tmp_path / "a space")[0]["short_description"] == TITLE
