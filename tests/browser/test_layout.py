"""Nothing is clipped or hidden, at any usual size of window."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import (
    TITLES,
    button,
    expect_result,
    field,
    open_tab,
    slide,
    status,
)
from tests.visitors import ENDLESS

SIZES = [(1280, 800), (1366, 768), (1440, 900), (1920, 1080), (390, 720)]
# What scrolls within itself, sticks out of its card or the window, or is cut by an ancestor.
# A timeline and a wide table scroll sideways, and a text box holds any amount.
CLIPPED = """() => {
  const scrolls = ".timeline, .sheet, .summaries, #teacache-fits, textarea, input, blockquote";
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  for (const it of document.querySelectorAll(".tab-body .card, .tab-body .card *")) {
    const box = it.getBoundingClientRect();
    if (!it.checkVisibility({ opacityProperty: true }) || box.width < 2 || box.height < 2) continue;
    if (it.closest(`${scrolls}, .sr-only`)) continue;
    const style = getComputedStyle(it);
    const name = `${it.tagName}.${it.className}: ${it.textContent.trim().slice(0, 40)}`;
    if (style.overflowY !== "visible" && it.scrollHeight > it.clientHeight + 2) faults.push(name);
    if (style.position === "fixed" || it.closest(".floats")) continue;
    const card = it.closest(".card").getBoundingClientRect();
    const edges = card.width ? card : { left: 0, right: innerWidth, top: -1e9, bottom: 1e9 };
    const outside = [edges.left - box.left, box.right - edges.right, box.bottom - edges.bottom];
    if (Math.max(...outside) > 1) faults.push(`outside: ${name}`);
  }
  return faults;
}"""
# Whether an element is in the window, with nothing drawn over it.
IS_SEEN = """(it) => {
  const { left, top, width, height } = it.getBoundingClientRect();
  it.style.pointerEvents = "auto";
  const ys = [top + 2, top + height - 2];
  return ys.every((y) => it.contains(document.elementFromPoint(left + width / 2, y)));
}"""


def resize(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})


def expect_seen(page, locator):
    expect(locator).to_be_visible()
    page.wait_for_function(IS_SEEN, arg=locator.element_handle())


def test_no_tab_is_clipped_and_each_shows_its_status_line(page):
    for kind in (*TITLES, "teacache"):
        resize(page, SIZES[0])
        open_tab(page, kind)
        expect(page.locator(f"#{kind}-tab .inside-area :is(img, svg)").last).to_be_visible()
        expect(page.locator(f"#{kind}-tab .strip-area :is(img, audio)").last).to_be_visible()
        for size in SIZES:
            resize(page, size)
            assert page.evaluate(CLIPPED) == [], (kind, size)
            if kind in TITLES:
                expect_seen(page, status(page, kind).locator("p").last)


def test_notes_a_pin_and_a_menu_are_whole(page):
    page.click("#flow-pin")
    field(page, "flow-prompt").fill("a red apple and an astronaut on a blue background")
    field(page, "flow-seed").fill("8")
    slide(page, "flow-steps", 4)
    slide(page, "flow-cfg", 3)
    expect_result(page, "flow", cfg=3, steps=4)
    expect(page.locator("#flow-result tr:has(td)")).to_have_count(4)
    for size in SIZES:
        resize(page, size)
        assert page.evaluate(CLIPPED) == [], size
        for part in ("#flow-result tr", "#flow-status p", "#flow-actions .menu button"):
            if "menu" in part:
                page.locator("#flow-actions summary").press("Enter")
            page.locator(part).last.evaluate("it => it.scrollIntoView({ block: 'center' })")
            expect_seen(page, page.locator(part).last)
        page.keyboard.press("Escape")


@pytest.mark.parametrize("size", [SIZES[1], SIZES[-1]], ids=str)
def test_errors_and_progress_are_in_view_wherever_the_page_is_scrolled(follow, size):
    page = follow(**ENDLESS[0], x="cfg=1,2")
    resize(page, size)
    expect(page.locator("#flow-sweep-cost")).not_to_be_empty()

    def expect_seen_from_everywhere(locator):
        for share in (0, 0.3, 0.6, 1):
            page.evaluate("share => scrollTo(0, share * document.body.scrollHeight)", share)
            expect_seen(page, locator)

    page.click("#flow-generate")
    expect_seen_from_everywhere(status(page, "flow").locator(".running"))
    field(page, "flow-seed").fill("x")
    page.click("#flow-generate")
    expect_seen_from_everywhere(status(page, "flow").get_by_role("alert"))


def test_a_sweeps_link_opens_on_the_sweep_which_stays_under_the_picture(follow):
    page = follow(kind="flow", prompt="a cat", seed=1, steps=2, x="cfg=1,2")
    expect(page.locator("#flow-sweep")).to_be_in_viewport(ratio=1)
    resize(page, SIZES[-1])
    picture = page.locator("#flow-result img")
    page.locator("#flow-sweep-x").evaluate("it => scrollBy(0, it.getBoundingClientRect().top - 60)")
    picture.evaluate("it => it.scrollIntoView({ block: 'nearest' })")
    for offset in range(0, 240, 20):
        page.evaluate("offset => scrollBy(0, offset ? -20 : 100)", offset)
        box = picture.bounding_box()
        covering = "([x, y]) => document.elementFromPoint(x, y).closest('.result') === null"
        assert not page.evaluate(covering, [box["x"] + 20, box["y"] + 60])


def test_more_values_brings_the_sweeps_button_into_view(page):
    resize(page, SIZES[1])
    button(page, "More values").click()
    expect(page.locator("#flow-sweep")).to_be_in_viewport(ratio=1)


def test_the_words_over_the_spectrogram_are_whole(follow):
    page = follow(kind="speech", text="It is an extraordinarily long way to a sea. " * 3, seed=1)
    words = page.locator("#speech-inside .words span")
    expect(words).to_have_count(27)
    boxes = words.evaluate_all("all => all.map((it) => it.getBoundingClientRect().toJSON())")
    assert all(
        box["right"] <= later["left"] + 1 for box, later in zip(boxes, boxes[2:], strict=False)
    )
    assert boxes[0]["bottom"] <= boxes[1]["top"]


def test_a_list_closes_on_escape_and_on_tab(page):
    options = page.locator("#flow-model .options")
    field(page, "flow-model").focus()
    expect(options).to_be_visible()
    page.keyboard.press("Escape")
    expect(options).to_be_hidden()
    page.keyboard.press("ArrowDown")
    expect(options).to_be_visible()
    page.keyboard.press("Tab")
    expect(options).to_be_hidden()
    expect(field(page, "flow-prompt")).to_be_focused()
    expect(field(page, "flow-model")).to_have_value("emoji-flow")

    button(page, "History").press("Enter")
    expect(button(page, "Clear the history")).to_be_visible()
    page.keyboard.press("Tab")
    expect(button(page, "Close")).to_be_focused()
