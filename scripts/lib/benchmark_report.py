"""Times the graph view of `optimize`'s report in headless Chromium, with both graphs side by side."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from layered_model import layered_model
from playwright.sync_api import Page, sync_playwright
from report_browser import find, launch, load, settle

# Turns the wheel over each graph once per frame, and gives the times between the frames.
FRAMES = """async (zooms) => {
  const times = [], canvases = document.querySelectorAll("canvas");
  canvases[0].focus();
  for (let i = 0, last = await new Promise(requestAnimationFrame); i < 120; ++i) {
    const deltaY = zooms ? (i < 60 ? 12 : -12) : (i < 60 ? 40 : -40);
    for (const canvas of canvases) canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, ctrlKey: zooms }));
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times;
}"""


def measure(page: Page, report: Path) -> dict[str, str]:
    def seconds(act: Callable[[], object]) -> str:
        start = time.perf_counter()
        act()
        settle(page)
        return f"{time.perf_counter() - start:.2f} s"

    def frames(zooms: bool) -> str:
        times = sorted(page.evaluate(FRAMES, zooms))
        return f"{statistics.median(times):.0f} ms a frame, 95% within {times[len(times) * 95 // 100]:.0f} ms"

    figures = {"page": f"{report.stat().st_size / 2**20:.1f} MiB", "load": seconds(lambda: load(page, report))}
    figures["unfold all"] = seconds(lambda: page.click("[name=unfold]"))
    figures["search and select"] = seconds(lambda: find(page, "Mul"))
    figures["pan"] = frames(zooms=False)
    figures["zoom"] = frames(zooms=True)
    page.click("[name=fit]")
    figures["pan with all nodes in view"] = frames(zooms=False)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-report", description=__doc__)
    parser.add_argument("onnxfold", help=argparse.SUPPRESS)
    parser.add_argument("models", nargs="*", type=Path, help="default: two generated ones, with and without scopes")
    parser.add_argument("--nodes", type=int, default=5000, help="of the generated models (default 5000)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        generated = {Path(folder, "scoped.onnxtxt"): True, Path(folder, "flat.onnxtxt"): False}
        for model, scoped in generated.items():
            model.write_text(layered_model(arguments.nodes, scoped))
        browser, report = launch(playwright), Path(folder, "report.html")
        for model in arguments.models or generated:
            command = [arguments.onnxfold, "optimize", model, "--dry-run", "--no-verify", "--report", report]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(model.name)
            with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
                for name, figure in measure(page, report).items():
                    print(f"  {name}: {figure}", flush=True)


if __name__ == "__main__":
    main()
