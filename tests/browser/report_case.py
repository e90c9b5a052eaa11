"""The base of the browser tests. Each fails on a console message, a dialog, or a request for more than its page."""

import atexit
import functools
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from playwright.sync_api import sync_playwright
from report_browser import launch, load, settle

BLOCKS = Path(__file__).with_name("blocks.onnxtxt").read_text()
HEADER = '<ir_version: 8, opset_import: ["" : 18, "local" : 1]>\n'


@functools.cache
def browser():
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return launch(playwright)


class ReportCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("model.onnxtxt", BLOCKS)
        self.incidents = []

    def tearDown(self):
        self.assertEqual(self.incidents, [])

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def open(self, command, status=0, width=1300, **options):
        """Runs the command with --report, and opens its page."""
        report = self.folder / "report.html"
        words = [os.environ["ONNXFOLD"], *shlex.split(command), "--report", report]
        run = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(run.returncode, status, run.stdout + run.stderr)
        page = self.page = self.enterContext(browser().new_page(viewport={"width": width, "height": 900}, **options))
        page.set_default_timeout(60_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what, event=event: self.incidents.append(f"{event}: {what}"))
        page.on("request", lambda request: request.url == report.as_uri() or self.incidents.append(request.url))
        load(page, report)
        return page

    def panel(self):
        settle(self.page)
        return self.page.locator("aside").inner_text()

    def canvas(self, side=0):
        return self.page.locator("canvas").nth(side)

    def middle(self, side=0):
        self.canvas(side).scroll_into_view_if_needed()
        box = self.canvas(side).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def label_at(self, x, y):
        """The tooltip there."""
        self.page.mouse.move(x, y)
        return self.page.evaluate("([x, y]) => document.elementFromPoint(x, y).title", [x, y])

    def click_at(self, x, y):
        self.page.mouse.click(x, y)
        settle(self.page)

    def labels_down(self, side=0):
        """The tooltips down the middle of a graph, each with its place."""
        x, _ = self.middle(side)
        script = """(canvas, x) => {
          const { top, bottom } = canvas.getBoundingClientRect(), places = [];
          for (let y = top; y < bottom; y += 4) {
            canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: x, clientY: y }));
            if (canvas.title) places.push([canvas.title, [x, y - 2]]);
          }
          return places;
        }"""
        return dict(self.canvas(side).evaluate(script, x))

    def tint(self, side=0):
        """The colour inside the box in the middle, beside its text."""
        settle(self.page)
        script = """(canvas) => {
          const pixel = new OffscreenCanvas(1, 1).getContext("2d");
          pixel.drawImage(canvas, 63 - canvas.width / 2, -4 - canvas.height / 2);
          return [...pixel.getImageData(0, 0, 1, 1).data];
        }"""
        return tuple(self.canvas(side).evaluate(script)[:3])
