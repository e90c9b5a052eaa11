"""Opens HTML reports in the system's Chromium, for the tests, the pictures and the benchmark."""

import os
from pathlib import Path

from playwright.sync_api import Browser, Page, Playwright


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=os.environ["ONNXFOLD_CHROMIUM"])


def settle(page: Page) -> None:
    """Waits until the graph, if there is one, is laid out and painted."""
    page.locator("[aria-busy=true]").wait_for(state="detached")
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def load(page: Page, report: Path) -> None:
    page.goto(report.resolve().as_uri())
    settle(page)


def find(page: Page, text: str) -> None:
    """Selects the first node that the search finds, which brings it to the middle of its pane."""
    search = page.get_by_label("Search the graph")
    search.fill(text)
    search.press("Enter")
    settle(page)
