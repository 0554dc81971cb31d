import os
import shutil

import pytest

from tests.support import unavailable

# The shell draws no toolbar for each visit, so it opens the page in half the time.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Not Playwright's routing, which makes every request wait for the test's own process.
ONLY_LOOPBACK = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PERMISSIONS = ["clipboard-read", "clipboard-write", "microphone"]
MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
PATIENCE = int(os.environ.get("TRIPTYCH_BROWSER_SECONDS", "180")) * 1000  # so that none can hang


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("TRIPTYCH_CHROMIUM", ""), *PROGRAMS)
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        unavailable("needs Chromium on PATH, or its path in TRIPTYCH_CHROMIUM")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=QUIET + ONLY_LOOPBACK + MICROPHONE
        )


@pytest.fixture
def visit(browser):
    """Opens a page that can reach only loopback. An error in its scripts fails the test."""
    contexts = []
    errors = []

    def visit(server, link=None, **options):
        """Each visit is another person's."""
        options = {"viewport": {"width": 1440, "height": 900}} | options
        context = browser.new_context(permissions=PERMISSIONS, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(link or server)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(visit, server):
    """The page, once it shows its first result."""
    page = visit(server)
    page.wait_for_selector("#flow-output img")
    return page


@pytest.fixture
def follow(visit, server):
    """Opens the link of some settings."""
    from pipelines.sharing.links import to_link

    return lambda **fields: visit(server, to_link(fields, server))
