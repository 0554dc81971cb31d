"""The repository as a Hugging Face Space."""

import os
import re
import shutil
import site
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml
from gradio_client import Client
from gradio_client.exceptions import AppError

from tests.plugin_files import write_plugin
from tests.support import RECIPES, ROOT, free_port, listening

# A `spaces` that insists on coming first, and on a GPU function.
SPACES = """import sys
assert not {"torch", "gradio"} & set(sys.modules)
from forking import GPU
"""


def test_the_front_matter_and_the_requirements():
    settings = yaml.safe_load((ROOT / "README.md").read_text("utf-8").split("---\n")[1])
    assert settings["sdk"] == "gradio" and (ROOT / settings["app_file"]).is_file()
    assert settings["python_version"] == "3.12" and len(settings["short_description"]) <= 60
    assert f"gradio=={settings['sdk_version']}" in (ROOT / "constraints.txt").read_text().split()
    assert not re.search(r"==|^spaces|^[.-]", (ROOT / "requirements.txt").read_text(), re.M)


def write_space(folder, *flags):
    command = [sys.executable, "-m", "scripts.space", "--to", folder / "space", *flags]
    subprocess.run(command, cwd=ROOT, check=True)


@contextmanager
def client_of_space(folder, hardware, **variables):
    """TRIPTYCH_SPACE_PYTHON may name an environment that has only requirements.txt."""
    port = free_port()
    environment = dict(HOME=str(folder), GRADIO_TEMP_DIR=str(folder / "cache"), **variables)
    environment |= dict(HF_HUB_OFFLINE="1", GRADIO_SERVER_PORT=str(port), CUDA_VISIBLE_DEVICES="")
    environment |= dict(GRADIO_ANALYTICS_ENABLED="False", PATH=os.defpath)
    if python := os.environ.get("TRIPTYCH_SPACE_PYTHON"):
        command = [python, "app.py"]
    else:  # the libraries, without the path file that points at this checkout
        command = [sys.executable, "-S", "app.py"]
        environment["PYTHONPATH"] = os.pathsep.join(site.getsitepackages())
    if hardware == "zero-gpu":
        environment["SPACES_ZERO_GPU"] = "true"
        (folder / "space/spaces.py").write_text(SPACES)
        shutil.copy(ROOT / "tests" / "forking.py", folder / "space")

    with listening(command, port, cwd=folder / "space", env=environment) as url:
        yield Client(url, verbose=False, analytics_enabled=False, download_files=folder)


@pytest.mark.parametrize("hardware", ["cpu", "zero-gpu"])
@pytest.mark.slow
def test_its_files_alone_start_offline_and_every_tab_works(hardware, tmp_path):
    write_space(tmp_path)
    # Where a published model cannot be had, the built-in ones remain.
    variables = {"TRIPTYCH_MODELS": "omnigen-v1"} if hardware == "zero-gpu" else {}
    with client_of_space(tmp_path, hardware, **variables) as client:
        assert client.config["enable_queue"]
        for recipe in RECIPES:
            given = {key: value for key, value in recipe.items() if key != "kind"}
            (file,), facts = client.predict(**given, api_name=f"/{recipe['kind']}")
            assert os.stat(file).st_size > 1000 and facts["device"] == "cpu"  # noqa: PTH116


@pytest.mark.slow
def test_a_demo_starts_with_its_plugin_and_without_the_built_in_models(tmp_path):
    shop = shutil.copytree(ROOT / "assets/fashion", tmp_path / "shop")
    (tmp_path / "examples.csv").write_text("class,keep,strip\nbag,3,keep\n")
    plugin = write_plugin(tmp_path / "host")
    demo = ["--plugin", plugin, "--examples", tmp_path / "examples.csv"]
    write_space(tmp_path, "--models", shop, "--tabs", "tokens", "--title", "Shop", *demo)
    shutil.rmtree(plugin.parent)
    with client_of_space(tmp_path, "cpu") as client:
        _, facts = client.predict(**{"class": "bag"}, keep=2, api_name="/tokens")
        (slider,) = (
            each
            for each in client.config["components"]
            if each["props"].get("elem_id") == "tokens-keep"
        )
        assert slider["type"] == "slider" and facts["recipe"]["methods"].startswith("keep_best@")
        assert client.config["title"] == "Shop" and facts["recipe"]["model"] == "shop"


@pytest.mark.slow
def test_a_demo_whose_models_cannot_be_fetched_starts_and_says_so(tmp_path):
    write_space(tmp_path, "--models", "omnigen-v1,llamagen-b-256,fun-cosyvoice3")
    with client_of_space(tmp_path, "zero-gpu") as client:
        for recipe in RECIPES:
            given = {key: value for key, value in recipe.items() if key != "kind"}
            with pytest.raises(AppError, match="is not on this server"):
                client.predict(**given, api_name=f"/{recipe['kind']}")
