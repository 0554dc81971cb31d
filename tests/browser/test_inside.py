"""The inside views show what the run did."""

import re

import numpy as np
import soundfile
from playwright.sync_api import expect

import pipelines
from pipelines import SpeechRecipe, TokensRecipe
from pipelines.runner import stream_with_trace
from pipelines.tokens.candidates import describe_cell, preview_cell
from tests.browser.actions import (
    button,
    downloaded,
    expect_result,
    field,
    hold_slider,
    image_of,
    open_tab,
    picture,
    slide,
    sound,
    status,
)
from tests.support import assert_close, every_tab, run

HOT = dict(kind="tokens", prompt="a cat", seed=1, temperature=3, top_k=0, top_p=0.9)


def mean_difference(a, b):
    return np.abs(np.subtract(a, b, dtype=float)).mean()


def test_a_flow_step_has_three_predictions_and_skipped_steps_are_marked(follow):
    page = follow(kind="flow", prompt="an owl on green", seed=1, steps=10, teacache=1000)
    expect(page.locator("#flow-inside .steps .skipped")).to_have_count(8)
    detail = page.locator("#flow-detail")
    slider = page.get_by_label("Denoising step")

    slider.press("Home")
    expect(detail).to_contain_text(re.compile("Step 1 of 10.*100% of it is still noise", re.S))
    expect(detail.locator("figcaption b")).to_have_text(
        ["Without the prompt", "With the prompt", "Guided"]
    )
    without, with_prompt, _ = (image_of(page, it) for it in detail.locator("figure img").all())
    result = picture(page, "flow")
    assert mean_difference(with_prompt, result) < mean_difference(without, result) / 2

    slider.press("ArrowRight")
    expect(detail).to_contain_text(re.compile("Step 2 of 10.*TeaCache skipped this step", re.S))
    page.locator("#flow-inside .film img").last.click()
    expect(detail).to_contain_text("Step 10 of 10")
    assert mean_difference(image_of(page, detail.locator("figure img").last), result) < 3  # a JPEG

    slide(page, "flow-steps", 4)
    expect(detail).to_contain_text("Step 4 of 4")
    slide(page, "flow-cfg", 1)
    expect(detail).to_contain_text("it has no weight")


def click_cell(page, row, column):
    image = page.locator("#tokens-result img")
    size = image.bounding_box()["width"] / 8
    image.click(position={"x": (column + 0.5) * size, "y": (row + 0.5) * size})
    expect(page.locator("#tokens-detail h3")).to_contain_text(f"Cell {8 * row + column}:")


def test_the_cut_moves_while_a_slider_is_held_and_is_named_by_its_knob(follow):
    recipe = TokensRecipe(**HOT, device="cpu")
    *_, result = stream_with_trace(recipe)
    page = follow(**HOT)
    click_cell(page, 3, 3)
    cut = page.locator("#tokens-detail .cut")
    expect(cut).to_contain_text(
        f"top-p 0.9 cuts here: {describe_cell(result.trace, 27, recipe).kept} of"
    )
    expect(page.locator("#tokens-detail button:has-text('drawn')")).to_have_attribute(
        "data-token", str(result.tokens[0][27])
    )

    hold_slider(page, "tokens-top_p", 0.5)
    expect(field(page, "tokens-top_p")).not_to_have_value("0.9")
    held = float(field(page, "tokens-top_p").input_value())
    kept = preview_cell(result.trace, 27, recipe.changed(top_p=held)).kept
    expect(cut).to_contain_text(f"top-p {held} cuts here: {kept} of 1,024")
    expect_result(page, "tokens", top_p=0.9)  # nothing has run yet
    page.mouse.up()
    expect_result(page, "tokens", top_p=held)

    slide(page, "tokens-top_k", 1)
    expect(cut).to_contain_text("top-k 1 cuts here: 1 of")
    page.get_by_label("Cell of the picture").press("ArrowRight")
    expect(page.locator("#tokens-detail h3")).to_contain_text("Cell 28:")


def test_clicking_a_candidate_draws_it_and_the_rest_follows(follow):
    page = follow(**HOT)
    click_cell(page, 2, 3)
    other = page.locator("#tokens-detail [data-token]:not(:has-text('drawn'))").first
    token = int(other.get_attribute("data-token"))
    other.locator("img").click()
    expect_result(page, "tokens", force=f"19%3D{token}")
    forced = run(HOT, force=f"19={token}")
    assert forced.tokens[0][20:] != run(HOT).tokens[0][20:]
    assert_close(picture(page, "tokens"), forced.images[0], 1)
    expect(page.locator(f"#tokens-detail [data-token='{token}']")).to_contain_text("forced")

    button(page, "Release 1 forced cell").click()
    expect_result(page, "tokens", force="")
    page.get_by_label("Show doubt").check()
    expect(page.locator("#tokens-result .cells")).to_have_css(
        "background-image", re.compile("data:")
    )


def test_speech_shows_its_words_and_each_ras_decision(follow):
    said = dict(kind="speech", text="Good day. It is 2.", seed=3)
    *_, result = stream_with_trace(SpeechRecipe(**said, device="cpu"))
    page = follow(**said)
    expect(page.locator("#speech-inside .words span")).to_have_text(
        ["good", "day", "it", "is", "two"]
    )
    fallbacks = page.locator("#speech-inside .lane .fallback")
    expect(fallbacks).to_have_count(result.ras_fallbacks)

    heard = [timed.draw for row in result.trace.passages for timed in row if timed.duration]
    draw = next(draw for draw in heard if draw.fell_back)
    page.locator("#speech-inside .lane .fallback:not(.silent)").first.click()
    count = draw.window.count(draw.discarded)
    decision = page.locator("#speech-detail .decision b")
    expect(decision).to_have_text([str(draw.discarded), f"{count} ≥ 1", str(draw.token)])
    expect(page.locator("#speech-detail .window .token")).to_have_text(
        [str(t) for t in draw.window]
    )

    page.get_by_label("Token", exact=True).press("Home")
    expect(page.locator("#speech-detail")).to_contain_text("No second draw")
    page.locator("#speech-result audio").evaluate("player => player.play()")
    expect(page.locator("#speech-inside .playhead")).not_to_have_css("left", "0px")


def test_speechs_cut_moves_while_min_p_is_held(follow):
    said = dict(kind="speech", text="Good day.", seed=3, sampling="full", temperature=2)
    page = follow(**said)
    expect_result(page, "speech", temperature=2)
    bars = page.locator("#speech-detail .chances i")
    expect(bars).to_have_count(32)
    cut_bars = page.locator("#speech-detail .chances .is-cut")
    expect(cut_bars).to_have_count(0)

    page.locator("#speech-min_p").scroll_into_view_if_needed()
    hold_slider(page, "speech-min_p", 0.995)
    expect(cut_bars).to_have_count(31)
    expect_result(page, "speech", min_p=0)  # nothing has run yet


@every_tab
def test_export_downloads_the_trace_that_python_gives(follow, recipe):
    page = follow(**recipe)
    expect_result(page, recipe["kind"], seed=recipe["seed"])
    with page.expect_download() as download:
        button(page, "Export").click()
    expected = pipelines.run(recipe | {"device": "cpu"}, trace=True).trace
    with np.load(download.value.path()) as exported:
        assert set(exported) == set(expected)
        assert exported["recipe"] == expected["recipe"]
        for name in set(expected) - {"recipe"}:
            np.testing.assert_allclose(exported[name], expected[name], atol=1e-3, err_msg=name)


def test_speech_tokens_go_out_and_come_in_again(follow, tmp_path):
    said = dict(kind="speech", text="Good day.\n\nHello.", seed=77, speed=1.5, paragraph_pause=1.5)
    expected = run(said)
    page = follow(**said)
    link = page.get_by_role("link", name="Download the tokens")
    file = downloaded(page, link, tmp_path / "tokens.json")

    page.goto(page.url.partition("?")[0])
    open_tab(page, "speech")
    button(page, "given tokens").click()
    with page.expect_file_chooser() as chooser:
        page.click("#speech-upload")
    chooser.value.set_files(file)
    expect(field(page, "speech-tokens")).to_have_value(re.compile(f"^{expected.tokens[0]}, "))
    expect(status(page, "speech")).to_contain_text(" 0 RAS fallbacks")
    assert_close(sound(page), expected.samples, 2)
    wav = downloaded(page, page.locator("#speech-output a[download]"), tmp_path / "a.wav")
    assert len(soundfile.read(wav)[0]) == len(expected.samples)
