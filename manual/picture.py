"""Takes the README's picture from a built site: `python -m manual.picture SITE`."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from manual.pages import ROOT

HEIGHT = 805  # down to the graph's legend

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1500, "height": 1600}, device_scale_factor=1.5)
    page.goto((Path(sys.argv[1]).resolve() / "index.html").as_uri())
    explorer = page.locator(".privlab-live", has=page.get_by_label("rule", exact=True))
    explorer.get_by_role("button", name="95th, mean").click()
    page.mouse.move(0, 0)
    explorer.evaluate(f"it => Object.assign(it.style, {{height: '{HEIGHT}px', overflow: 'clip'}})")
    explorer.screenshot(path=ROOT / "figures" / "circuit_explorer.png")
