"""The endpoints as MCP tools."""

import json
from base64 import b64decode, b64encode
from dataclasses import replace
from io import BytesIO

import httpx
import numpy as np
import pytest
import soundfile
from mcp import types
from PIL import Image

import pipelines
from components.server.mcp_content import to_content
from tests.mcp_client import ask
from tests.support import ROOT, assert_close, run

FOX = ROOT / "assets" / "examples" / "fox.png"


def picture_in(content):
    assert (content.type, content.mimeType) == ("image", "image/png")
    return Image.open(BytesIO(b64decode(content.data)))


def test_the_tools_have_the_knobs_help(server):
    tools = {tool.name: tool for tool in ask(server, "list_tools").tools}
    assert set(tools) == {"flow", "tokens", "speech"}
    steps = tools["flow"].inputSchema["properties"]["steps"]
    assert steps["description"] == pipelines.FlowRecipe.knobs()["steps"].help
    assert "One of: euler, " in tools["flow"].inputSchema["properties"]["solver"]["description"]


@pytest.mark.parametrize("over_sse", [False, True], ids=["streamable", "sse"])
def test_pictures_are_image_content(server, over_sse):
    settings = {"class": "owl", "seed": 1, "count": 2}
    urls, facts, *pictures = ask(server, "call_tool", "tokens", settings, over_sse=over_sse).content
    expected = run({"kind": "tokens", **settings})
    assert json.loads(facts.text)["tokens"] == expected.tokens
    for url, picture, image in zip(urls.text.split(), pictures, expected.images, strict=True):
        assert_close(picture_in(picture), image, 1)
        assert_close(Image.open(BytesIO(httpx.get(url).content)), image, 1)


def test_speech_is_audio_content(server):
    *_, sound = ask(server, "call_tool", "speech", {"text": "Hi", "seed": 1}).content
    assert (sound.type, sound.mimeType) == ("audio", "audio/wav")
    samples, _ = soundfile.read(BytesIO(b64decode(sound.data)), dtype="int16")
    assert_close(samples, run(dict(kind="speech", text="Hi", seed=1)).samples, 2)


def test_an_input_is_a_results_url_or_a_data_url(server):
    urls, _, owl = ask(server, "call_tool", "tokens", {"class": "owl", "seed": 1}).content
    data_url = f"data:image/png;base64,{b64encode(FOX.read_bytes()).decode()}"
    settings = dict(prompt="pink", steps=4, seed=1)
    for given, image in ((urls.text, picture_in(owl)), (data_url, FOX)):
        *_, edited = ask(server, "call_tool", "flow", settings | {"image": [given]}).content
        assert_close(
            picture_in(edited), run(dict(kind="flow", image=image, **settings)).images[0], 1
        )


def test_progress_is_reported(server):
    reports = []

    async def note(progress, total, message):
        reports.append(message)

    ask(server, "call_tool", "flow", {"prompt": "a cat", "steps": 100}, progress_callback=note)
    assert any(report.endswith(" of 100") for report in reports)


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("flow", {"prompt": "a cat", "steps": 0}, "steps must be"),
        ("flow", {"prompt": "a cat", "stepz": 4}, "'stepz'. Did you mean steps?"),
        ("flow", {"prompt": "a cat", "image": [str(FOX)]}, "must be uploaded"),
        ("draw", {}, "'draw'. Choose from: flow, tokens, speech"),
    ],
)
def test_a_refusal_says_why(server, tool, arguments, message):
    answer = ask(server, "call_tool", tool, arguments)
    assert answer.isError and message in answer.content[0].text


def answer_to(result, facts=()):
    content = to_content(result, {"notes": [], **dict(facts)}, "http://127.0.0.1")
    assert len(types.CallToolResult(content=content).model_dump_json()) < 2**20
    urls, facts, *media = content
    return urls.text.split(), " ".join(json.loads(facts.text)["notes"]), media


@pytest.mark.parametrize("count", [1, 16])
def test_large_pictures_are_reduced_to_fit_in_a_megabyte(count, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (640, 640, 4), np.uint8))
    result = run(dict(kind="flow", prompt="a cat", steps=1))
    many = replace(result, recipe=result.recipe.changed(count=count), images=[noise] * count)
    urls, notes, media = answer_to(many)
    assert len(urls) == count and "compressed" in notes
    assert [Image.open(BytesIO(b64decode(each.data))).format for each in media] == ["JPEG"] * count


@pytest.mark.parametrize(
    ("seconds", "media_types", "note"), [(40, ["audio/mpeg"], "compressed"), (200, [], "its URL")]
)
def test_long_speech_keeps_its_url(seconds, media_types, note, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    result = run(dict(kind="speech", text="Hi", seed=1))
    long = replace(result, samples=np.resize(result.samples, seconds * result.sample_rate))
    urls, notes, media = answer_to(long, {"tokens": [1234] * 300_000})
    assert len(urls) == 1 and [each.mimeType for each in media] == media_types
    assert note in notes and "include: tokens" in notes
