"""Real Chromium, with a note of all that it complains of and asks for."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.conftest import unavailable

LOOKS = {"light": (1280, 800), "dark": (375, 740)}

expect.set_options(timeout=60_000)


@contextmanager
def browsing(server, expected_errors=()):
    """On leaving: there was no error in the browser's console, and no request to another host."""
    if not (chromium := shutil.which("chromium")):
        unavailable("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        browser, requested, errors = playwright.chromium.launch(executable_path=chromium), [], []
        page = browser.new_page(base_url=str(server.base_url), permissions=["clipboard-read", "clipboard-write"])
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else errors.append(dialog.message))
        yield page
    assert [error for error in errors if not any(each in error for each in expected_errors)] == []
    assert [url for url in requested if not url.startswith((str(server.base_url), "data:", "blob:", "file:"))] == []


def inspect(page, folder, name):
    """In light at a desk's width and in dark at a phone's: nothing serious for axe, and no scrolling sideways."""
    for scheme, (width, height) in reversed(LOOKS.items()):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": height})
        page.screenshot(path=folder / f"{name}-{scheme}.png", full_page=True, caret="initial")
        violations = Axe().run(page).response["violations"]
        serious = [
            (each["id"], each["nodes"][0]["html"]) for each in violations if each["impact"] in ("serious", "critical")
        ]
        assert serious == [], (name, scheme)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width, (name, scheme)
