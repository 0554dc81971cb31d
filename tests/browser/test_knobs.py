"""The page shows what each knob does: it opens on a result, runs live, and fills its strip."""

import re

import pytest
from playwright.sync_api import expect

import pipelines
from components.page import TAB_CLASSES
from pipelines.engines.preparation import offload_note
from tests.browser.actions import (
    button,
    choose,
    expect_result,
    field,
    generate,
    image_of,
    open_tab,
    picture,
    recipe_in,
    search,
    slide,
    sound,
    status,
)
from tests.support import BUNDLED, assert_close, run

SCENE = "a rocket above a house on a blue background"
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".card")]
  .filter((it) => it.checkVisibility() && it.scrollHeight > it.clientHeight + 1)
  .map((it) => it.className)"""


def test_every_tab_opens_on_a_result_its_inside_and_a_strip_within_one_screen(page):
    assert_close(picture(page, "flow"), run(dict(kind="flow", prompt=SCENE, seed=1)).images[0], 1)
    for kind, sample_count in {"flow": 6, "tokens": 6, "speech": 4}.items():
        open_tab(page, kind)
        expect(page.locator(f"#{kind}-output :is(img, audio)")).to_be_in_viewport(ratio=1)
        expect(page.locator(f"#{kind}-inside img").last).to_be_in_viewport(ratio=1)
        expect(page.locator(f"#{kind}-strip :is(img, audio)")).to_have_count(sample_count)
        expect(page.locator(f"#{kind}-cost")).to_contain_text(re.compile(r"CPU.* \d+ s"))
        assert page.evaluate(OVERFLOWING) == []
    open_tab(page, "teacache")
    expect(page.locator("#teacache-pictures img")).to_have_count(6)
    assert page.evaluate(OVERFLOWING) == []
    assert page.evaluate("[...document.querySelectorAll('audio')].every((it) => !it.played.length)")


def test_the_high_guidance_example_sets_an_interval_and_a_rule_brings_its_knobs(page):
    button(page, "Saving high guidance").click()
    expect_result(page, "flow", cfg=10)
    page.get_by_role("button", name="Use Guidance interval 0,1").click()
    expect(field(page, "flow-guidance_interval")).to_have_value("0,1")

    button(page, "Guidance rule").click()
    page.locator("#flow-guidance").get_by_label("apg").click()
    expect_result(page, "flow", guidance="apg")
    expect(page.locator("#flow-apg_eta")).to_be_visible()
    expect(page.locator("#flow-zero_steps")).to_be_hidden()
    expect(page.locator("#flow-detail")).to_contain_text("by apg at 10")


def test_a_slider_runs_again_with_the_same_seed_and_the_strip_follows_it(page, tmp_path):
    slide(page, "flow-steps", 4)
    expect_result(page, "flow", steps=4, seed=1)
    recipe = dict(kind="flow", prompt=SCENE, seed=1)
    assert_close(picture(page, "flow"), run(recipe, steps=4).images[0], 1)

    expect(page.locator("#flow-strip h2")).to_have_text("Steps")
    samples = page.locator("#flow-strip img")
    expect(samples).to_have_count(6)
    steps = [recipe_in(page, sample, tmp_path)["steps"] for sample in samples.all()]
    assert steps == [1, 2, 4, 5, 10, 20]
    assert_close(image_of(page, samples.first), run(recipe, steps=1).images[0], 1)

    samples.first.click()
    expect(field(page, "flow-steps")).to_have_value("1")
    expect_result(page, "flow", steps=1, seed=1)

    button(page, "New seed").click()
    expect(field(page, "flow-seed")).not_to_have_value("1")
    expect_result(page, "flow", steps=1, seed=field(page, "flow-seed").input_value())


def test_without_live_a_slider_waits_for_generate_and_the_result_says_it_is_old(page):
    page.get_by_label("Live").first.uncheck()
    slide(page, "flow-cfg", 10)
    expect(status(page, "flow")).to_contain_text("The settings have changed")
    expect(page.locator("#flow-result")).to_contain_text("Made with earlier settings")
    page.click("#flow-generate")
    expect_result(page, "flow", cfg=10)
    expect(page.locator("#flow-result .badge")).to_have_count(0)


def test_a_slow_run_and_its_strip_wait_and_show_their_cost(follow):
    page = follow(kind="flow", prompt="a cat", steps=200, count=16, width=192, height=192)
    expect(status(page, "flow")).to_contain_text("The controls are set")
    slide(page, "flow-cfg", 3)
    expect(page.locator("#flow-cost")).to_contain_text(re.compile(r"about \d+ .*Live is off"))
    expect(page.locator("#flow-strip")).to_contain_text(re.compile(r"Show what it does.*about \d+"))
    expect(page.locator("#flow-output img, #flow-strip img")).to_have_count(0)
    button(page, "Show what it does").click()
    expect(page.locator("#flow-strip img").first).to_be_visible()


def test_a_pinned_result_stands_beside_the_next_with_the_settings_that_differ(page, tmp_path):
    page.click("#flow-pin")
    slide(page, "flow-cfg", 0.6)
    rows = page.locator("#flow-result tr:has(td)")
    expect(rows).to_have_text([re.compile(r"Guidance \(CFG\)\s*2\s*0\.6")])
    sides = page.locator("#flow-result img").all()
    assert [recipe_in(page, side, tmp_path)["cfg"] for side in sides] == [2, 0.6]
    assert sides[0].bounding_box()["y"] == sides[1].bounding_box()["y"]
    page.click("#flow-pin")
    expect(page.locator("#flow-result img")).to_have_count(1)


@pytest.mark.parametrize("tab", TAB_CLASSES, ids=lambda tab: tab.title)
def test_every_example_sets_its_knobs_and_shows_its_strip(page, tab):
    kind = tab.recipe_class.kind_name()
    open_tab(page, kind)
    for example in reversed(tab.examples):
        page.locator(f"#{kind}-examples").get_by_role(
            "button", name=example.label, exact=True
        ).click()
        expect(page.locator(f"#{kind}-examples")).to_contain_text(example.lesson)
        numbers = {k: v for k, v in example.settings.items() if isinstance(v, int | float)}
        expect_result(page, kind, **numbers)
        label = tab.recipe_class.knobs()[example.strip_key].label
        expect(page.locator(f"#{kind}-strip h2")).to_have_text(label)
        listed = tab.strips.get(example.strip_key)
        count = min(len(listed), tab.max_samples) if listed else tab.max_samples
        expect(page.locator(f"#{kind}-strip :is(img, audio)")).to_have_count(count)


def test_each_tab_gives_the_pipelines_result(page):
    prompt = "a big frog on a pink background"
    field(page, "flow-prompt").fill(prompt)
    generate(page, "flow", 11)
    assert_close(picture(page, "flow"), run(dict(kind="flow", prompt=prompt, seed=11)).images[0], 1)
    expect(status(page, "flow")).to_contain_text(re.compile(r"cpu · float32 · \d+\.\d\d s"))

    open_tab(page, "tokens")
    field(page, "tokens-prompt").fill(prompt)
    generate(page, "tokens", 11)
    expected = run(dict(kind="tokens", prompt=prompt, seed=11))
    assert_close(picture(page, "tokens"), expected.images[0], 1)

    open_tab(page, "speech")
    field(page, "speech-prompt").fill("Good morning.")
    generate(page, "speech", 5)
    assert_close(sound(page), run(dict(kind="speech", text="Good morning.", seed=5)).samples, 2)


def test_a_class_counts_whether_it_is_chosen_or_only_typed(page):
    open_tab(page, "tokens")
    page.get_by_label("A class").check()
    expect(page.locator("#tokens-prompt")).to_be_hidden()
    search(page, "tokens-class", "peng")
    expect(page.get_by_role("option")).to_have_count(1)
    page.get_by_role("option", name="penguin").click()
    expect_result(page, "tokens", **{"class": "penguin"})

    search(page, "tokens-class", "whale")
    page.click("#tokens-generate")
    expect_result(page, "tokens", **{"class": "whale"})
    search(page, "tokens-class", "unicorn")
    page.click("#tokens-generate")
    expect(status(page, "tokens")).to_contain_text("unicorn")


def test_another_model_takes_the_old_ones_result_inside_strip_and_sweep_away(page):
    button(page, "More values").click()
    field(page, "flow-sweep-x-values").fill("1")
    page.click("#flow-sweep")
    expect(page.locator("#flow-sweep-output img")).to_have_count(1)

    choose(page, "flow-model", "original")
    expect(field(page, "flow-steps")).to_have_value("50")
    expect(status(page, "flow")).to_contain_text("The controls are set")
    expect(page.locator("#flow-tab .view img")).to_have_count(0)
    expect(page.locator("#flow-cost")).to_contain_text("CPU")
    expect(page.get_by_label("Live").first).not_to_be_checked()
    expect(page.get_by_label("Reset to default value")).to_have_count(0)


def test_the_hosts_lora_goes_on_and_comes_off(follow, tiny_omnigen):
    page = follow(**pipelines.FlowRecipe(**tiny_omnigen).to_dict())
    expect(field(page, "flow-steps")).to_have_value("3")
    adapter = pipelines.add_lora(BUNDLED / "omnigen/lora")
    for seed, (label, lora) in enumerate({"lora": adapter, "None": ""}.items(), start=2):
        choose(page, "flow-lora", label)
        generate(page, "flow", seed)
        assert_close(picture(page, "flow"), run(tiny_omnigen, seed=seed, lora=lora).images[0], 1)


def test_controls_that_do_nothing_are_dimmed_or_gone(page):
    button(page, "offload").click()
    expect(page.locator("#flow-offload_model")).to_contain_text("Keep layers in host memory")
    expect(page.locator("#flow-offload_kv_cache")).to_contain_text(offload_note("cpu"))

    open_tab(page, "tokens")
    expect(page.locator("#tokens-top_p")).to_have_css("opacity", "1")
    slide(page, "tokens-temperature", 0)
    expect(page.locator("#tokens-top_p")).to_have_css("opacity", "0.45")

    open_tab(page, "speech")
    sliders = ("temperature", "top_k", "top_p", "ras_window", "ras_tau")
    for mode, used in {"top-p": 3, "top-k": 2, "full": 1, "greedy": 0, "ras": 5}.items():
        page.get_by_label(mode, exact=True).check()
        for index, key in enumerate(sliders):
            expect(page.locator(f"#speech-{key}")).to_be_visible(visible=index < used)


def test_the_prompts_reading_is_shown_and_the_known_words_are_a_click_away(page):
    read = page.locator("#flow-words .reading b")
    field(page, "flow-prompt").fill("a red apple on a blue background")
    expect(read).to_have_text(["apple", "blue"])
    expect(page.locator("#flow-words .reading s")).to_have_text(["red"])
    field(page, "flow-prompt").press("Enter")
    expect(status(page, "flow")).to_contain_text("it took blue, not red")

    field(page, "flow-prompt").fill("an astronaut")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("knows none of these words")
    button(page, "all 48 it knows").click()
    page.locator("#flow-words .all-words").get_by_role("button", name="octopus").click()
    expect(read).to_have_text(["octopus"])
    expect_result(page, "flow", prompt=r"an\+astronaut\+octopus")


def test_an_error_stays_text_and_the_next_run_works(page):
    field(page, "flow-seed").fill("<b>x</b>")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("not '<b>x</b>'")
    generate(page, "flow", 2)


def test_a_sample_opens_the_fold_that_its_knob_is_in(page):
    button(page, "Saving high guidance").click()
    expect_result(page, "flow", cfg=10)
    page.locator('#flow-strip li[aria-current="false"] button').first.click()
    expect(field(page, "flow-guidance_interval")).to_be_visible()
    expect(page.locator("#flow-strip li").first).to_have_attribute("aria-current", "true")
