"""How soon the report opens in Chromium, and how smoothly it moves, at 20,000 buffers.

    python -m benchmarks.report [SOLVED.csv | PLAN ...]

Needs playwright, and `chromium` on PATH. The peer is the same map as a static
SVG. Each figure is the median of the runs.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

import planner

BUFFERS = 20_000
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
COUNT_BUFFERS = "JSON.parse(document.getElementById('data').textContent).charts[0].blocks.count"
# Sends one event a frame, as a hand would, and gives the milliseconds between frames.
GESTURE = """async (type) => {
  const map = document.getElementById("map"), box = map.getBoundingClientRect(), times = [];
  for (let frame = 0; frame <= 60; frame++) {
    const at = {clientX: box.left + 100 + frame * 9, clientY: box.bottom - 60, bubbles: true};
    const wheel = {...at, deltaY: frame < 40 ? -15 : 15};
    map.dispatchEvent(type === "wheel" ? new WheelEvent(type, wheel) : new PointerEvent(type, at));
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def write_trace(path: Path) -> Path:
    """Mostly brief buffers, and a fifth that last as activations do in training."""
    noise = random.Random(0)
    lower = [noise.randrange(BUFFERS) for _ in range(BUFFERS)]
    upper = [at + noise.randint(1, 20 if noise.random() < 0.8 else BUFFERS // 2) for at in lower]
    size = [64 << noise.randrange(14) for _ in lower]
    offsets = planner.solve(lower=lower, upper=upper, size=size, nodes=0).offsets
    rows = zip(range(BUFFERS), lower, upper, size, offsets, strict=True)
    lines = ["id,lower,upper,size,offset", *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines))
    return path


def write_plan(path: Path) -> Path:
    """Residual blocks of two products, the first of which has a buffer of its own."""
    graph = planner.Builder("deep")
    x = graph.input("x", (16, 16))
    for _ in range(BUFFERS // 2):
        x = graph.add(x, graph.matmul(graph.matmul(x, x), x))
    planner.compile(graph.build(x), without=["fusion", "reorder", "search"]).save(path)
    return path


def launch(playwright: Playwright) -> Browser:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH. Install it.")
    return playwright.chromium.launch(executable_path=chromium)


def opened(browser: Browser, path: Path) -> tuple[Page, float, float]:
    """The page, and the seconds until it is drawn: by the clock, and of its process's CPU."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    started = time.perf_counter()
    page.goto(path.as_uri(), timeout=120_000)
    page.evaluate(TWO_FRAMES)
    seconds = time.perf_counter() - started
    metrics = session.send("Performance.getMetrics")["metrics"]
    return page, seconds, next(each["value"] for each in metrics if each["name"] == "ProcessTime")


def measure(browser: Browser, source: Path, folder: Path, runs: int) -> str:
    report, picture = folder / "report.html", folder / "map.svg"
    for file in (report, picture):
        command = [sys.executable, "-m", "planner", "show", source, "-o", file, "--no-replan"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    samples = []
    for _ in range(runs):
        page, _, picture_cpu = opened(browser, picture)
        page.close()
        page, seconds, cpu = opened(browser, report)
        frames = [statistics.mean(page.evaluate(GESTURE, e)) for e in ("pointermove", "wheel")]
        buffers = page.evaluate(COUNT_BUFFERS)
        page.close()
        samples.append((seconds, cpu, cpu / picture_cpu, *frames))
    seconds, cpu, ratio, hover, zoom = map(statistics.median, zip(*samples, strict=True))
    return (
        f"| {source.name} | {buffers:,} | {report.stat().st_size / 1e6:.1f} MB | {seconds:.2f} s "
        f"| {cpu:.2f} s | {ratio:.2f}x | {hover:.0f} ms | {zoom:.0f} ms |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="*", type=Path, help="in place of the two generated ones")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        sources = options.sources or [
            write_trace(folder / "training.csv"),
            write_plan(folder / "deep.plan"),
        ]
        browser = launch(playwright)
        print(
            "| source | buffers | file | opens in | CPU | of the SVG's | hover frame | zoom frame |"
        )
        print("|-|-|-|-|-|-|-|-|")
        for source in sources:
            print(measure(browser, source, folder, options.runs), flush=True)


if __name__ == "__main__":
    main()
