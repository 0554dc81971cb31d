"""The published models on the page, downloaded from the stand-in for the Hub."""

import re

import pytest
from playwright.sync_api import expect

import pipelines
from pipelines import FlowRecipe
from pipelines.files.clips import SAMPLE_VOICE, Clip
from pipelines.sharing.links import to_link
from tests import stand_in
from tests.browser.actions import (
    FOX,
    button,
    choose,
    downloaded,
    field,
    generate,
    open_tab,
    picture,
    search,
    slide,
    sound,
    status,
)
from tests.support import assert_close, run


@pytest.fixture
def page(visit, full_server):
    url, hub = full_server
    hub.asked.clear()
    hub.faults.clear()
    page = visit(url)
    page.wait_for_selector("#flow-output img")
    return page


def test_the_size_comes_first_then_progress_then_the_picture(page, full_server):
    _, hub = full_server
    open_tab(page, "tokens")
    expect(field(page, "tokens-model")).to_have_value("emoji-tokens")
    choose(page, "tokens-model", "llamagen-b-256")
    expect(page.locator("#tokens-terms")).to_contain_text("downloads 731 MB. Licence: MIT")
    expect(field(page, "tokens-cfg")).to_have_value("4")
    expect(page.locator("#tokens-prompt")).to_be_hidden()
    search(page, "tokens-class", "golden ret")
    page.get_by_role("option", name="golden retriever").click()
    page.locator("#tokens-live input").check()
    slide(page, "tokens-cfg", 4)
    expect(page.locator("#tokens-cost")).to_contain_text("Live never downloads")
    assert not hub.asked

    hub.faults["c2i_B_256.pt"] = "held"
    page.click("#tokens-generate")
    expect(status(page, "tokens")).to_contain_text("Downloading")
    hub.release.set()
    expect(page.locator("#tokens-terms")).to_contain_text("Ready on this machine")
    generate(page, "tokens", 3)
    model = pipelines.add_model(hub.root / "FoundationVision/LlamaGen/c2i_B_256.pt")
    expected = run(dict(kind="tokens", model=model, class_=207, seed=3))
    assert_close(picture(page, "tokens"), expected.images[0], 1)
    expect(page.locator("#tokens-detail .candidates img")).to_have_count(7)


def test_a_refusal_is_a_message_for_a_visitor_and_the_built_in_model_still_works(page, full_server):
    full_server[1].faults["config.json"] = 403
    choose(page, "flow-model", "omnigen-v1")
    expect(field(page, "flow-steps")).to_have_value("50")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("Try again, or choose a model that is ready")
    expect(status(page, "flow")).not_to_contain_text("hf auth")
    choose(page, "flow-model", "emoji-flow")
    expect(field(page, "flow-steps")).to_have_value("20")
    generate(page, "flow", 1)


def test_each_flow_family_shows_only_its_own_knobs_and_branches(page, full_server):
    def generate_small(model, side, seed):
        choose(page, "flow-model", model)
        expect(page.locator("#flow-terms")).to_contain_text("Licence: Apache-2.0")
        expect(field(page, "flow-steps")).to_have_value(
            str(FlowRecipe.find_model(model).defaults["steps"])
        )
        for key, value in {"width": side, "height": side, "steps": 4}.items():
            field(page, f"flow-{key}").fill(str(value))
        generate(page, "flow", seed)

    for fold in ("Edit a picture", "Solver, size"):
        button(page, fold).click()
    titles = page.locator("#flow-detail figcaption b")

    generate_small("flux2-klein-4b", 16, 2)
    for key in ("cfg", "time_shift", "negative_prompt", "image_cfg", "guidance-fold"):
        expect(page.locator(f"#flow-{key}")).to_be_hidden()
    expect(titles).to_have_text(["Where it heads"])
    expect(page.locator("#flow-strip")).to_contain_text("Steps")

    generate_small("bagel-7b-mot", 32, 3)
    expect(page.locator("#flow-guidance-fold")).to_be_visible()
    expect(titles).to_have_text(["Without the prompt", "With the prompt", "Guided"])
    field(page, "flow-max_input_size").fill("48")
    page.locator("#flow-image-1 input[type=file]").set_input_files(FOX)
    expect(field(page, "flow-image_cfg")).to_have_value("2")  # its authors' advice for edits
    generate(page, "flow", 4)
    expect(titles).to_have_count(4)
    model = pipelines.add_model(full_server[1].root / "ByteDance-Seed/BAGEL-7B-MoT")
    prompt = field(page, "flow-prompt").input_value()
    recipe = dict(kind="flow", model=model, prompt=prompt, image=FOX, max_input_size=48)
    assert_close(picture(page, "flow"), run(recipe, steps=4, seed=4).images[0], 1)

    button(page, "Stop editing").click()
    expect(field(page, "flow-image_cfg")).to_have_value("1")
    page.locator("#flow-image-1 input[type=file]").set_input_files(FOX)
    expect(field(page, "flow-image_cfg")).to_have_value("2")
    choose(page, "flow-model", "flux1-schnell")  # which can only start from an image
    expect(field(page, "flow-strength")).to_have_value("0.6")
    expect(page.locator("#flow-image-2")).to_be_hidden()


def test_adding_a_stored_edits_image_changes_none_of_its_settings(visit, full_server):
    url, _ = full_server
    fields = FlowRecipe(model="flux1-schnell", prompt="a fox", image=FOX, strength=1).to_dict()
    page = visit(url, to_link(fields, url))
    expect(status(page, "flow")).to_contain_text("Add this recipe's input image")
    page.locator("#flow-image-1 input[type=file]").set_input_files(FOX)
    expect(page.locator("#flow-sizes")).to_contain_text("The result will be 128 x 128")
    expect(field(page, "flow-strength")).to_have_value("1")


def test_a_published_model_is_calibrated_and_its_profile_used(page):
    open_tab(page, "teacache")
    choose(page, "teacache-model", "flux1-schnell")
    field(page, "teacache-prompts").fill("a red cat\na blue dog")
    field(page, "teacache-steps").fill("8")
    field(page, "teacache-order").fill("1")
    field(page, "teacache-size").fill("16 x 32")
    page.click("#teacache-calibrate")
    verdict = page.locator("#teacache-verdict")
    expect(verdict).to_contain_text("Your calibration of flux1-schnell: 2 prompts, 8 steps")

    page.click("#teacache-use")
    expect(field(page, "flow-model")).to_have_value("flux1-schnell")
    expect(field(page, "flow-steps")).to_have_value("8")
    button(page, "Solver, size").click()
    for key, value in {"width": 16, "height": 32, "teacache": 1}.items():
        field(page, f"flow-{key}").fill(str(value))
    generate(page, "flow", 2)
    expect(status(page, "flow")).to_contain_text(re.compile(r"skipped [1-7] of 8"))


def open_voice(page, model):
    open_tab(page, "speech")
    expect(page.locator("#speech-instruction")).to_be_hidden()
    choose(page, "speech-model", model)
    expect(page.locator("#speech-instruction")).to_be_visible()
    button(page, "Voice").click()
    expect(page.get_by_text("only with its owner's consent")).to_be_visible()


def saved_voice(page, path):
    button(page, "Save this voice").click()
    return Clip.load(downloaded(page, page.locator("#speech-saved a[download]"), path))


def test_a_saved_voice_is_used_and_saved_again(page, full_server, tmp_path):
    open_voice(page, "fun-cosyvoice3")
    page.locator("#speech-voice input[type=file]").set_input_files(SAMPLE_VOICE)
    expect(field(page, "speech-voice_text")).to_have_value(Clip.load(SAMPLE_VOICE).text)
    field(page, "speech-prompt").fill("Hi")
    generate(page, "speech", 2)
    model = pipelines.add_model(full_server[1].root / stand_in.COSYVOICE)
    expected = run(dict(kind="speech", model=model, text="Hi", voice=SAMPLE_VOICE, seed=2))
    assert_close(sound(page), expected.samples, 2)
    expect(page.locator("#speech-inside .words")).to_contain_text("Hi")
    assert saved_voice(page, tmp_path / "voice.wav") == Clip.load(SAMPLE_VOICE)

    choose(page, "speech-model", "small-voice")  # which ignores the clip that is still there
    expect(page.locator("#speech-instruction")).to_be_hidden()
    generate(page, "speech", 3)


def test_a_voice_is_cloned_from_a_phones_clip_and_deleted_with_the_history(
    page, full_server, tmp_path
):
    clip = pipelines.save(run(dict(kind="speech", text="This is me.", seed=9)), tmp_path / "me.mp3")
    open_voice(page, "fun-cosyvoice3")
    with page.expect_response("**/upload?*") as upload:
        page.locator("#speech-voice input[type=file]").set_input_files(clip)
    expect(page.locator("#speech-voice").get_by_label("Clear")).to_be_visible()
    field(page, "speech-prompt").fill("Hi")
    generate(page, "speech", 2)
    model = pipelines.add_model(full_server[1].root / stand_in.COSYVOICE)
    recipe = dict(kind="speech", model=model, text="Hi", seed=2)
    assert_close(sound(page), run(recipe, voice=clip[0]).samples, 2)
    saved_voice(page, tmp_path / "voice.wav")

    elements = page.locator("#speech-result audio, #speech-saved a[download]")
    addresses = elements.evaluate_all("all => all.map((it) => it.src || it.href)")
    addresses.append(f"{page.url}gradio_api/file={upload.value.json()[0]}")
    assert [page.request.get(address).ok for address in addresses] == [True] * 3
    button(page, "History").click()
    button(page, "Clear the history").click()
    button(page, "Yes, delete them").click()
    expect(page.locator("#history li")).to_have_count(0)
    assert [page.request.get(address).ok for address in addresses] == [False] * 3


def test_dubbing_controls_and_a_recorded_clip(page, tmp_path):
    open_voice(page, "fun-cineforge")
    expect(page.locator("#speech-voice_text")).to_be_hidden()  # this model takes no transcript
    for fold, key in {"Dubbing": "segments", "Length, given tokens": "max_tokens"}.items():
        button(page, fold).click()
        expect(page.locator(f"#speech-{key}")).to_be_visible()
    expect(field(page, "speech-max_tokens")).to_have_value("1500")
    clip = page.locator("#speech-voice")
    clip.get_by_label("Record audio").click()
    clip.get_by_role("button", name="Record", exact=True).click()
    expect(clip.locator("time.duration")).to_have_text(re.compile(r"0:(0[2-9]|[1-5]\d)"))
    clip.get_by_role("button", name="Stop", exact=True).locator("visible=true").click()
    expect(clip.get_by_label("Play", exact=True)).to_be_visible()
    expect(clip.get_by_label("Clear")).to_be_visible()  # so the upload has finished
    assert len(saved_voice(page, tmp_path / "voice.wav").resample(16_000)) > 16_000
