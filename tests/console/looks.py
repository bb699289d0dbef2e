"""What every page must be like, however it is looked at."""

import os
from pathlib import Path

LOOKS = (("dark", 375, 740), ("light", 1280, 800))


def wait_until_read(page):
    """A page takes no answer in its first moment, as a person gives none."""
    page.wait_for_selector("body:not([aria-busy], [data-unread])", state="attached")


def assert_usable(page, name):
    """Dark at phone width, then light and wide. TEST_SCREENSHOTS names a folder for pictures."""
    from axe_playwright_python.sync_playwright import Axe

    for scheme, width, height in LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": height})
        if folder := os.environ.get("TEST_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{scheme}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        found = Axe().run(page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], name
