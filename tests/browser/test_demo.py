"""The how-to's demo of one's own model, as the Space that `make space` would upload."""

import os
import shutil
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

import pipelines
from pipelines.sharing.links import to_link
from tests.browser.actions import FOX, button, choose, expect_result, field, picture, status
from tests.docs.pages import code_blocks, shell_commands
from tests.support import ROOT, assert_close, free_port, listening, run, serving

MARKUP = """<img src=x onerror="throw 1"> ${1+1} {{7*7}} **A's**"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the files that the how-to writes."""
    folder = tmp_path_factory.mktemp("demo")
    shutil.copytree(ROOT / "assets" / "fashion", folder / "my-shop")
    for _, block in code_blocks(ROOT / "docs" / "how-to" / "make-a-demo.md"):
        for command in shell_commands(block):
            if command.output_file:
                (folder / command.output_file).write_text(command.input_text, "utf-8")
    return folder


@pytest.fixture(scope="module")
def shop(folder):
    """The Space's own app.py, started with no flag."""
    with (folder / "examples.csv").open("a", encoding="utf-8") as examples:
        examples.write('<i>Tote</i>,tote,,,,"{}"\n'.format(MARKUP.replace('"', '""')))
    flags = ["--models", folder / "my-shop", "--examples", folder / "examples.csv"]
    flags += ["--tabs", "tokens", "--title", MARKUP, "--to", folder / "space"]
    subprocess.run([sys.executable, "-m", "scripts.space", *flags], cwd=ROOT, check=True)

    port = free_port()
    environment = dict(GRADIO_SERVER_PORT=str(port), GRADIO_TEMP_DIR=str(folder / "cache"))
    environment |= dict(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", HOME=str(folder))
    environment |= dict(GRADIO_ANALYTICS_ENABLED="False", PATH=os.defpath)
    with listening([sys.executable, folder / "space" / "app.py"], port, env=environment) as url:
        yield url


def test_it_shows_only_the_fine_tune_and_opens_on_its_first_example(visit, shop, folder):
    page = visit(shop)
    expect_result(page, "tokens", model="my-shop", seed=1, **{"class": "boot"})
    recipe = {"kind": "tokens", "model": pipelines.add_model(folder / "my-shop"), "class": 9}
    assert_close(picture(page, "tokens"), run(recipe, seed=1).images[0].convert("RGB"), 1)
    expect(page.get_by_role("tab")).to_have_text(["Image tokens"])
    expect(page.get_by_role("button", name="Edit", exact=True)).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollHeight") <= 900

    button(page, "Too hot").click()
    expect(field(page, "tokens-class")).to_have_value("frock")
    expect(page.locator("#tokens-strip")).to_contain_text("temperature")
    choose(page, "tokens-class", "flip-flop")
    page.click("#tokens-generate")
    expect_result(page, "tokens", temperature=1, **{"class": "flip-flop"})


def test_the_title_and_the_examples_stay_text(visit, shop):
    page = visit(shop)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page).to_have_title(MARKUP)
    button(page, "<i>Tote</i>").click()
    expect(page.locator(".lesson")).to_have_text(MARKUP)


def test_the_api_and_links_reach_nothing_else(visit, shop):
    assert [model["id"] for model in httpx.get(f"{shop}/v1/models").json()["data"]] == ["my-shop"]
    assert list(httpx.get(f"{shop}/gradio_api/info").json()["named_endpoints"]) == ["/tokens"]
    assert httpx.post(f"{shop}/v1/audio/speech", json={"input": "Hi"}).status_code == 404
    # For a model that draws only classes, the prompt is the class.
    drawn = httpx.post(f"{shop}/v1/images/generations", json={"prompt": "Boot"}, timeout=120)
    assert drawn.json()["model"] == "my-shop"

    page = visit(shop, to_link({"kind": "flow", "prompt": "a cat"}, shop))
    expect(status(page, "tokens")).to_contain_text("this page runs only tokens recipes")


def test_examples_bring_their_input_files(visit, tmp_path):
    for path in (FOX, FOX.with_name("clip.mp4"), FOX.with_name("lines.srt")):
        shutil.copy(path, tmp_path)
    rows = "prompt,image,script,video\npink,fox.png,,\n,,lines.srt,clip.mp4\n"
    (tmp_path / "examples.csv").write_text(rows)
    flags = ["--tabs", "speech,flow", "--examples", "examples.csv"]
    with serving(tmp_path, *flags, HF_HUB_OFFLINE="1") as server:
        page = visit(server)
        expect(page.get_by_role("tab")).to_have_text(["Speech", "Flow"])
        expect(page.locator("#speech-result video")).to_be_visible()
        page.get_by_role("tab", name="Flow").click()
        expect_result(page, "flow", seed=1)
        edited = run(dict(kind="flow", prompt="pink", image=FOX, seed=1))
        assert_close(picture(page, "flow"), edited.images[0], 1)
        page.close()
