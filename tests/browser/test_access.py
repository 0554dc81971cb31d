"""The page on a phone, in the dark, and from the keyboard."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import TITLES, expect_result, field, open_tab, slide

UNLABELLED = """() => [
  ...document.querySelectorAll("input, textarea, button, a[href], audio, .view img"),
]
  .filter((it) => it.checkVisibility() && !it.closest("footer, [aria-hidden=true]"))
  .filter((it) => ![
    it.ariaLabel, it.title, it.innerText, it.alt,
    it.querySelector("[alt], [aria-label]"),
    ...[...(it.labels ?? [])].map((label) => label.textContent),
  ].some((name) => name && String(name).trim()))
  .map((it) => it.outerHTML.slice(0, 200))"""
# Text whose contrast with what lies behind it is under 4.5, by the WCAG's formula.
FAINT = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(colours) {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((level) => level / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  const isText = (node) => node.nodeType === Node.TEXT_NODE && /\\w/.test(node.data);
  return [...document.querySelectorAll(".tab-body *, #header *")]
    .filter((it) => it.checkVisibility() && [...it.childNodes].some(isText))
    .filter((it) => {
      const layers = [];
      for (let node = it; node; node = node.parentElement) {
        layers.unshift(getComputedStyle(node).backgroundColor);
      }
      const behind = luminance(["white", ...layers]);
      const text = luminance([getComputedStyle(it).color]);
      return Math.max(text, behind) / Math.min(text, behind) < 4.5;
    })
    .map((it) => it.outerHTML.slice(0, 120));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_can_be_read_and_everything_has_a_name(scheme, visit, server):
    page = visit(server, color_scheme=scheme)
    for kind in (*TITLES, "teacache"):
        open_tab(page, kind)
        expect(page.locator(f"#{kind}-tab .inside-area :is(img, svg)").last).to_be_visible()
        expect(page.locator(f"#{kind}-tab .strip-area :is(img, audio)").last).to_be_visible()
        assert page.evaluate(FAINT) == []
        assert page.evaluate(UNLABELLED) == []
    assert page.locator("body.dark").count() == (scheme == "dark")


def test_on_a_phone_the_result_stays_in_view_of_the_sliders(visit, server):
    page = visit(server, viewport={"width": 390, "height": 800})
    for kind, key in {"flow": "teacache", "tokens": "top_p", "speech": "ras_tau"}.items():
        open_tab(page, kind)
        page.locator(f"#{kind}-seed").scroll_into_view_if_needed()
        slide(page, f"{kind}-{key}", 0.3)
        expect_result(page, kind, **{key: 0.3})
        expect(page.locator(f"#{kind}-result :is(img, audio)")).to_be_in_viewport(ratio=1)
        expect(page.locator(f"#{kind}-{key}")).to_be_in_viewport(ratio=0.9)
        for fold in page.locator(f"#{kind}-tab .folds button.label-wrap:visible").all():
            fold.press("Enter")
        assert page.evaluate(UNLABELLED) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    open_tab(page, "teacache")
    expect(page.locator("#teacache-table")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_keyboard_alone_moves_a_slider_takes_a_sample_and_pins(page):
    page.get_by_role("tab", name="Image tokens").press("Enter")
    expect_result(page, "tokens", top_p=0.7)
    page.locator("#tokens-top_p [type=range]").press("ArrowRight")
    expect_result(page, "tokens", top_p=0.71)

    sample = page.locator("#tokens-strip").get_by_role("button", name="(top-p) 0.1")
    sample.press("Enter")
    expect(field(page, "tokens-top_p")).to_have_value("0.1")
    expect_result(page, "tokens", top_p=0.1)
    expect(sample).to_be_focused()

    page.locator("#tokens-pin").press("Enter")
    expect(page.locator("#tokens-result img")).to_have_count(2)
    expect(page.locator("#tokens-pin")).to_be_focused()
