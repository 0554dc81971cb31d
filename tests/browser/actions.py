"""What a visitor does on the page, and what they see there."""

import base64
import re
from io import BytesIO

import soundfile
from PIL import Image
from playwright.sync_api import expect

from pipelines.sharing.recipe_files import read_fields
from tests.support import ROOT

TITLES = {"flow": "Flow", "tokens": "Image tokens", "speech": "Speech"}
FOX = ROOT / "assets" / "examples" / "fox.png"
# The mark goes again after a moment, which a busy machine could miss.
NOTE_COPIED_MARK = """(button) => {
  window.wasMarkedCopied = false;
  const note = () => (wasMarkedCopied ||= button.className === "copied");
  new MutationObserver(note).observe(button, { attributeFilter: ["class"] });
}"""


def field(page, name):
    return page.locator(f"#{name} textarea, #{name} input").first


def status(page, kind):
    return page.locator(f"#{kind}-status")


def choose(page, name, option):
    field(page, name).click()
    page.get_by_role("option", name=option, exact=True).click()


def search(page, name, text):
    """A list filters on key presses, which `fill` does not make."""
    field(page, name).clear()
    field(page, name).press_sequentially(text)


def open_tab(page, kind):
    page.get_by_role("tab", name=TITLES.get(kind, "TeaCache")).click()
    expect(page.locator(f"#{kind}-cost")).not_to_be_empty()


def button(page, name):
    return page.get_by_role("button", name=name).locator("visible=true").first


def generate(page, kind, seed):
    field(page, f"{kind}-seed").fill(str(seed))
    page.click(f"#{kind}-generate")
    expect(status(page, kind)).to_contain_text(re.compile(rf"Seeds? {seed}\b"))


def hold_slider(page, name, share):
    """Press a slider's track, at a share of its length, and keep the button down."""
    box = page.locator(f"#{name} [type=range]").bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()


def slide(page, name, value):
    """Move a slider to a value and let go."""
    page.locator(f"#{name} [type=range]").fill(str(value))


def expect_result(page, kind, **settings):
    """Wait until the tab's finished result has these settings."""
    for key, value in settings.items():
        link = page.locator(f"#{kind}-actions [data-is-link]")
        expect(link).to_have_attribute("data-copy", re.compile(rf"(^|&){key}={value}(\.0)?(&|$)"))
    expect(status(page, kind)).to_contain_text(re.compile(r"Seeds? \d"))


def content(page, element):
    """Return the bytes behind a picture, a player or a link."""
    address = element.evaluate("element => element.src || element.href")
    if address.startswith("data:"):
        return base64.b64decode(address.partition(",")[2])
    return page.request.get(address).body()


def image_of(page, element):
    return Image.open(BytesIO(content(page, element))).convert("RGB")


def picture(page, kind):
    return image_of(page, page.locator(f"#{kind}-result img").first)


def sound(page):
    wav = content(page, page.locator("#speech-result audio"))
    return soundfile.read(BytesIO(wav), dtype="int16")[0]


def downloaded(page, element, path):
    path.write_bytes(content(page, element))
    return path


def recipe_in(page, element, tmp_path):
    return read_fields(downloaded(page, element, tmp_path / "downloaded"))


def copied(page, within, name):
    place = page.locator(within)
    if name != "Copy link" and not place.get_by_role("button", name=name).is_visible():
        place.locator("summary").click()
    chosen = place.get_by_role("button", name=name).first
    chosen.evaluate(NOTE_COPIED_MARK)
    chosen.click()
    page.wait_for_function("wasMarkedCopied")
    return page.evaluate("navigator.clipboard.readText()")


def drop(page, *paths):
    """On the page's heading."""
    carried = page.evaluate_handle(
        """(files) => {
          const carried = new DataTransfer();
          for (const [name, bytes] of files) {
            carried.items.add(new File([new Uint8Array(bytes)], name));
          }
          return carried;
        }""",
        [[path.name, list(path.read_bytes())] for path in paths],
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": carried})


def slow_down(page, times):
    """Make the browser's own work take this many times as long."""
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": times})
