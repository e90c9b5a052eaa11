"""Takes the picture of the graph view that the docs show.

usage: report_picture.py ONNXFOLD PICTURE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from report_browser import find, launch, load


def main() -> None:
    onnxfold, picture = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for command in ("example mobilenet-v2 -o model.onnx", "optimize model.onnx --dry-run --report report.html"):
            subprocess.run([onnxfold, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        page = launch(playwright).new_page(viewport={"width": 1150, "height": 740})
        load(page, Path(folder, "report.html"))
        find(page, "block3/Conv_1")
        page.locator("#graph").evaluate("(graph) => { graph.style.padding = '6px'; document.activeElement.blur(); }")
        page.locator("#graph").screenshot(path=picture)


if __name__ == "__main__":
    main()
