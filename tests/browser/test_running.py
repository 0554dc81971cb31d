"""Generate, Stop and progress: only the latest request counts, however slow the browser."""

import json
import re
from itertools import pairwise

from playwright.sync_api import expect

from tests.browser.actions import (
    button,
    expect_result,
    field,
    generate,
    open_tab,
    picture,
    slide,
    slow_down,
    status,
)
from tests.support import assert_close, run
from tests.visitors import ENDLESS

# In one task of the browser, so that nothing can come between the clicks.
CLICK_ALL = "(ids) => ids.forEach((id) => document.getElementById(id).click())"
# Holds every answer with views back, until `letThrough` is called. It counts the requests for them.
HOLD_VIEWS = """() => {
  const fetchNow = window.fetch;
  const released = new Promise((resolve) => (window.letThrough = resolve));
  window.polls = 0;
  window.fetch = async (address, options) => {
    const isPoll = String(options?.body).includes('"fn_name":"poll"');
    window.polls += isPoll;
    const answer = await fetchNow(address, options);
    if (isPoll) await released;
    return answer;
  };
}"""
# Holds back the answer that sets the controls to an example, until `letThrough` is called.
HOLD_EXAMPLE = """() => {
  const fetchNow = window.fetch;
  const released = new Promise((resolve) => (window.letThrough = resolve));
  window.answered = new Set();
  window.fetch = async (address, options) => {
    const action = String(options?.body).match(/"name":"(example|open)"/)?.[1];
    const answer = await fetchNow(address, options);
    answered.add(action);
    if (action === "example") await released;
    return answer;
  };
}"""
RECORD_TEXTS = """(selector) => {
  window.texts = new Set();
  const element = document.querySelector(selector);
  const record = () => texts.add(element.querySelector("img")?.src ?? element.innerText);
  const changes = { subtree: true, childList: true, characterData: true, attributes: true };
  new MutationObserver(record).observe(element, changes);
}"""
# The clock stands still, so that no piece is late or over, however slow the machine.
LISTEN = """() => {
  Object.defineProperty(BaseAudioContext.prototype, "currentTime", { get: () => 0 });
  window.heard = [];
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (when) {
    const early = Boolean(document.querySelector("#speech-status progress"));
    const samples = this.buffer.getChannelData(0).slice();
    heard.push({ at: when * this.buffer.sampleRate, early, samples });
    start.call(this, when + 600);
  };
}"""


def start_endless_run(follow):
    page = follow(**ENDLESS[0])
    expect(status(page, "flow")).to_contain_text("The controls are set")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("of 3200")
    return page


def test_a_stopped_preview_is_no_result_and_the_model_is_free_again(follow):
    page = start_endless_run(follow)
    slow_down(page, 4)
    expect(page.locator("#flow-result .badge")).to_have_text("Preview")
    page.click("#flow-stop")
    expect(status(page, "flow")).to_have_text("Stopped.")
    expect(page.locator("#flow-result img")).to_have_count(0)

    button(page, "Too few steps").click()
    expect_result(page, "flow", steps=2)
    button(page, "History").click()
    expect(page.locator("#history li")).to_have_count(1)  # the stopped run never finished


def test_a_browser_that_falls_behind_gets_only_the_latest_state(page, visit, server):
    slow_down(page, 4)
    field(page, "flow-seed").fill("31")
    expect(status(page, "flow")).to_contain_text("The settings have changed")
    page.evaluate(HOLD_VIEWS)
    page.evaluate(RECORD_TEXTS, "#flow-status")
    field(page, "flow-steps").fill("200")
    page.click("#flow-generate")
    page.wait_for_function("polls > 0")
    generate(visit(server), "flow", 32)  # whose turn comes only when this page's run has ended

    assert page.evaluate("polls") == 1
    page.evaluate("letThrough()")
    expect_result(page, "flow", seed=31, steps=200)
    progress = [text for text in page.evaluate("[...texts]") if "of 200" in text]
    assert len(progress) <= 1


def test_no_click_is_lost_and_a_late_stop_changes_nothing(follow):
    page = start_endless_run(follow)
    page.evaluate(CLICK_ALL, ["flow-stop", "flow-generate"] * 3)
    page.evaluate(CLICK_ALL, ["flow-generate", "flow-stop"])
    expect(status(page, "flow")).to_have_text("Stopped.")

    page.get_by_label("Live").first.uncheck()
    field(page, "flow-steps").fill("1")
    field(page, "flow-seed").fill("7")
    page.evaluate(CLICK_ALL, ["flow-generate", "flow-stop", "flow-generate", "flow-generate"])
    expect(status(page, "flow")).to_contain_text("Seeds 7 to 22")
    page.click("#flow-stop")
    page.click("#flow-pin")  # it is handled after Stop
    expect(page.locator("#flow-pin")).to_have_text("Unpin")
    expect(status(page, "flow")).to_contain_text("Seeds 7 to 22")


def test_an_example_runs_though_an_action_with_the_old_settings_came_between(page):
    page.evaluate(HOLD_EXAMPLE)
    button(page, "Too few steps").click()
    page.wait_for_function("answered.has('example')")
    page.evaluate("answered.clear(), triptych.showOpenTab()")  # as a change of tab does
    page.wait_for_function("answered.has('open')")
    page.evaluate("letThrough()")
    expect(field(page, "flow-steps")).to_have_value("2")
    expect_result(page, "flow", steps=2)


def test_of_many_quick_changes_the_last_is_shown(page):
    for steps in (60, 50, 40, 30, 3):
        slide(page, "flow-steps", steps)
    expect_result(page, "flow", steps=3)
    expect(page.locator("#flow-strip img")).to_have_count(6)  # so every older run has had its time
    expect_result(page, "flow", steps=3)
    recipe = dict(kind="flow", prompt=field(page, "flow-prompt").input_value(), seed=1, steps=3)
    assert_close(picture(page, "flow"), run(recipe).images[0], 1)


def test_image_tokens_show_several_previews(follow):
    page = follow(kind="tokens", prompt="a cat", count=16, speculative="false", seed=1)
    expect(field(page, "tokens-prompt")).to_have_value("a cat")
    page.evaluate(RECORD_TEXTS, "#tokens-result")
    generate(page, "tokens", 41)
    assert sum(text.startswith("data:") for text in page.evaluate("[...texts]")) > 1


def test_a_refusal_does_not_wait_and_a_closed_tab_frees_the_model(page, follow):
    busy = start_endless_run(follow)
    field(page, "flow-prompt").fill("<img><|image_1|></img> pink")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("mentions input image 1")
    field(page, "flow-prompt").fill("a crab")
    page.click("#flow-generate")
    expect(status(page, "flow")).to_contain_text("Waiting for its turn: 1 ahead")
    busy.close()
    expect_result(page, "flow", prompt=r"a\+crab")


def test_speech_plays_as_it_is_made_and_stop_silences_it(page):
    text = "The train to the city leaves early in the morning. " * 6
    expected = run(dict(kind="speech", text=text, seed=5)).samples
    open_tab(page, "speech")
    page.evaluate(LISTEN)
    field(page, "speech-prompt").fill(text)
    generate(page, "speech", 5)
    page.wait_for_function(f"heard.reduce((n, p) => n + p.samples.length, 0) >= {len(expected)}")
    expect(page.locator("body.speaking")).to_be_attached()
    page.click("#speech-stop")
    expect(page.locator("body.speaking")).not_to_be_attached()

    plain = "JSON.stringify(heard.map(piece => ({ ...piece, samples: [...piece.samples] })))"
    pieces = json.loads(page.evaluate(plain))
    assert pieces[0]["early"]
    assert_close([32768 * x for piece in pieces for x in piece["samples"]], expected, 8)
    gaps = [round(b["at"] - a["at"]) - len(a["samples"]) for a, b in pairwise(pieces)]
    assert set(gaps) == {0}
    expect(status(page, "speech")).to_contain_text(re.compile("Seed 5 "))


def test_the_page_catches_up_by_itself_after_a_lost_connection(follow):
    page = start_endless_run(follow)
    page.context.set_offline(True)
    expect(page.locator("body.offline")).to_be_attached()
    before = status(page, "flow").inner_text()
    page.context.set_offline(False)
    expect(page.locator("body.offline")).not_to_be_attached()
    expect(status(page, "flow")).not_to_have_text(before)
