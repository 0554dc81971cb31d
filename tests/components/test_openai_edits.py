"""POST /v1/images/edits, and what chat programs ask of the other routes."""

from base64 import b64decode, b64encode
from io import BytesIO

import httpx
import numpy as np
import openai
import pytest
from PIL import Image

from components.server.guard import MAX_UPLOAD_REQUEST_BYTES
from tests.support import ROOT, assert_close, run

FOX = Image.open(ROOT / "assets" / "examples" / "fox.png").convert("RGB").resize((128, 128))
BOX = (32, 32, 96, 96)
KNOBS = {"seed": 1, "steps": 4}
FORM = {"model": "emoji-flow", "prompt": "an apple", **KNOBS}


def png(image):
    file = BytesIO()
    image.save(file, "png")
    return file.getvalue()


def with_box(outside, inside):
    image = outside.convert("RGBA") if outside is FOX else Image.new("RGBA", FOX.size, outside)
    image.paste(inside, BOX)
    return image


def opened(encoded):
    return Image.open(BytesIO(b64decode(encoded)))


def changed_box(picture):
    differs = (np.asarray(picture.convert("RGB")) != np.asarray(FOX)).any(axis=-1)
    return Image.fromarray(differs).getbbox()


def post(server, files, headers=None, **fields):
    url = f"{server}/v1/images/edits"
    return httpx.post(url, data=FORM | fields, files=files, headers=headers, timeout=120)


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"{server}/v1", api_key="unused", max_retries=0)


@pytest.mark.parametrize(
    ("outside", "inside"),
    [("black", (0, 0, 0, 0)), ("white", (9, 9, 9, 0)), (FOX, (0, 0, 0, 0)), ("black", "white")],
    ids=["clear in black", "clear in white", "erased", "opaque white on black"],
)
def test_only_the_masks_clear_area_is_repainted(client, outside, inside):
    mask = png(with_box(outside, inside))
    answer = client.images.edit(image=png(FOX), mask=mask, prompt="an apple", extra_body=KNOBS)
    assert changed_box(opened(answer.data[0].b64_json)) == BOX


def test_without_a_mask_a_hole_is_repainted_and_a_cut_out_is_edited_whole(server):
    holed = post(server, {"image": png(with_box(FOX, (0, 0, 0, 0)))}).json()
    assert changed_box(opened(holed["data"][0]["b64_json"])) == BOX

    cut_out = with_box((0, 0, 0, 0), "red")
    whole = post(server, {"image": png(cut_out)}).json()
    expected = run({"kind": "flow", **FORM}, image=cut_out).images[0]
    assert_close(opened(whole["data"][0]["b64_json"]), expected, 1)


def test_a_cut_out_keeps_its_alpha_outside_a_hole_erased_from_its_copy(server):
    cut_out = Image.new("RGBA", FOX.size)
    cut_out.paste(FOX.crop((8, 8, 120, 120)), (8, 8))
    mask = cut_out.copy()
    mask.paste((0, 0, 0, 0), BOX)
    answer = post(server, {"image": png(cut_out), "mask": png(mask)}).json()
    differs = np.asarray(opened(answer["data"][0]["b64_json"])) != np.asarray(cut_out)
    assert Image.fromarray(differs.any(axis=-1)).getbbox() == BOX


def test_several_pictures_keep_their_order(client):
    pictures = [FOX, FOX.rotate(90)]
    answer = client.images.edit(
        image=[png(each) for each in pictures], prompt="an apple", n=2, extra_body=KNOBS
    )
    expected = run({"kind": "flow", **FORM}, image=pictures, count=2).images
    for item, image in zip(answer.data, expected, strict=True):
        assert_close(opened(item.b64_json), image, 1)
        assert httpx.get(item.url).content == b64decode(item.b64_json)


def test_a_streamed_edit_has_its_own_event(client):
    (event,) = client.images.edit(image=png(FOX), prompt="pink", stream=True, extra_body=KNOBS)
    assert event.type == "image_edit.completed" and opened(event.b64_json).size == FOX.size


def test_an_edit_may_be_json(server):
    def file(image):
        return {"image_url": f"data:image/png;base64,{b64encode(png(image)).decode()}"}

    body = FORM | {"images": [file(FOX)], "mask": file(with_box("white", (0, 0, 0, 0)))}
    answer = httpx.post(f"{server}/v1/images/edits", json=body, timeout=120).json()
    assert changed_box(opened(answer["data"][0]["b64_json"])) == BOX


@pytest.mark.parametrize(
    ("fields", "size", "form"),
    [
        (dict(n=1, size="512x512", background="auto", response_format="b64_json"), 512, "PNG"),
        (dict(model="gpt-image-1", quality="auto", size="auto", input_fidelity="high"), 128, "PNG"),
        (dict(output_format="jpeg", size="", n=""), 128, "JPEG"),
    ],
    ids=["Open WebUI", "LibreChat", "empty fields"],
)
def test_the_forms_that_chat_programs_send(server, fields, size, form):
    cut_out = with_box((0, 0, 0, 0), "red")
    files = {"image[]": png(cut_out), "mask[]": png(with_box("black", (0, 0, 0, 0)))}
    picture = opened(post(server, files, **fields).json()["data"][0]["b64_json"])
    assert (picture.size, picture.format) == ((size, size), form)


@pytest.mark.parametrize(
    ("files", "fields", "status", "message"),
    [
        ({"mask": png(FOX)}, {}, 400, "image is missing"),
        ({"image": b"no picture"}, {}, 400, "image is not a picture"),
        ({"image": png(FOX), "mask": png(Image.new("L", (128, 32), 255))}, {}, 400, "not in shape"),
        ({"image": png(FOX)}, {"mask": str(ROOT / "README.md")}, 400, "must be uploaded"),
        ({"image": png(FOX)}, {"stepz": 4}, 400, "Did you mean steps?"),
        ({"image": png(FOX)}, {"model": "emoji-tokens"}, 404, "emoji-flow"),
        ([("image[]", png(FOX))] * 4, {}, 400, "at most 3"),
        ([("image", png(FOX)), *[("mask", png(FOX))] * 2], {}, 400, "twice"),
    ],
    ids=range(8),
)
def test_a_refusal_says_why(server, files, fields, status, message):
    reply = post(server, files, **fields)
    assert reply.status_code == status and message in reply.json()["error"]["message"]


def test_a_form_has_the_limit_of_an_upload(server):
    reply = post(server, [("image[]", bytes(MAX_UPLOAD_REQUEST_BYTES // 2))] * 2)
    assert reply.status_code == 413 and "together" in reply.json()["error"]["message"]


def test_another_websites_form_starts_no_run(server):
    reply = post(server, {"image": png(FOX)}, {"origin": "https://elsewhere.example"})
    assert reply.status_code == 400 and "another website" in reply.text


def test_each_listed_speech_model_and_voice_speaks_with_the_fields_of_other_servers(server):
    (model,) = httpx.get(f"{server}/v1/audio/models").json()["models"]
    (voice,) = httpx.get(f"{server}/v1/audio/voices").json()["voices"]
    assert model["id"] == "small-voice" and voice["name"]
    body = {"model": model["id"], "voice": voice["id"], "input": "The soup is hot.", "seed": 1}
    plain, full = (
        httpx.post(f"{server}/v1/audio/speech", json=body | extra, timeout=120)
        for extra in ({}, {"language": "en", "lang_code": "a", "backend": "piper", "user": "ann"})
    )
    assert full.headers["content-type"] == "audio/mpeg" and full.content == plain.content
