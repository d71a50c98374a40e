"""Takes the README's picture, docs/report.png: `python -m benchmarks.report_picture`."""

import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import planner
from benchmarks.report import TWO_FRAMES, launch
from examples.networks import segmenter

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "report.png"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder) / "report.html"
        planner.show(planner.compile(segmenter(), budget="1.125MiB"), report)
        size = {"width": 1366, "height": 770}
        page = launch(playwright).new_page(viewport=size)
        page.goto(report.as_uri())
        page.evaluate(TWO_FRAMES)
        plot = page.locator(".plot-card").bounding_box()
        height = plot["y"] + plot["height"] + 10
        page.screenshot(
            path=PICTURE, full_page=True, clip={"x": 0, "y": 0, **size, "height": height}
        )
    print(f"wrote {PICTURE}: {PICTURE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
