"""Plots memory against run time across budgets: `python -m benchmarks.budget -o budget.svg`.

docs/budget.md says what the points are.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import planner
from benchmarks import onnx_models
from benchmarks.budget_plot import Panel, Point, plot
from benchmarks.heap import call_counted, heap_growth
from benchmarks.onnx_suite import fastest, model_feeds, peer_session
from benchmarks.tflm_suite import print_row
from planner.formats.files import write_atomically
from tests.support.tflm import model_path, random_inputs, run_tflm

BUDGETS = 6
# TFLM's time includes setting its interpreter up, so that is spread over several runs.
TFLM_RUNS = 8

Entry = tuple[str, int, Callable[[], object], int]
"""A series, a size in bytes, something to time, and how many runs of the model that makes."""


def sweep(path: Path, target: str) -> Iterator[planner.Plan]:
    """The untiled plan, the smallest, and those for budgets evenly spaced between them."""
    untiled, smallest = (planner.compile(path, target=target, budget=b) for b in (None, "min"))
    yield untiled
    if tiling := smallest.memory.tiling:
        least = tiling.untiled_bytes - untiled.arena_bytes + smallest.arena_bytes
        for budget in np.geomspace(tiling.untiled_bytes, least, BUDGETS)[1:-1]:
            try:
                yield planner.compile(path, target=target, budget=int(budget))
            except planner.BudgetError:
                break  # TFLM's tail grows with the pieces, so `least` is out of its reach.
        yield smallest


def peer_heap_bytes(path: str) -> int:
    """Runs in a process that has the malloc counter."""
    session, feeds = peer_session(path, own_arena=False), model_feeds(planner.compile(path))
    return heap_growth(lambda: session.run(None, feeds))


def beside_onnx_runtime(path: Path) -> Iterator[Entry]:
    feeds = model_feeds(planner.compile(path))
    for target in ("numpy", "c"):
        for plan in sweep(path, target):
            yield target, plan.arena_bytes, partial(planner.Runtime(plan).run, feeds), 1
    nbytes = call_counted("benchmarks.budget", "peer_heap_bytes", str(path))
    yield "ONNX Runtime", nbytes, partial(peer_session(path).run, None, feeds), 1


def beside_tflm(path: Path, folder: Path) -> Iterator[Entry]:
    runs = random_inputs(path, TFLM_RUNS)

    def in_tflm(name: str, file: Path, sizes: Any) -> Entry:
        nbytes = sizes["head_bytes"] + sizes["tail_bytes"]
        return name, nbytes, partial(run_tflm, file, runs), TFLM_RUNS

    for plan in sweep(path, "c"):
        feeds = dict(zip(plan.inputs, runs[0], strict=True))
        yield "c", plan.arena_bytes, partial(planner.Runtime(plan).run, feeds), 1
    for number, plan in enumerate(sweep(path, "tflm-reference")):
        done = planner.export(plan, folder / f"{number}.tflite")
        yield in_tflm("tflm-reference", done.files[0], done.figures["after"])
    yield in_tflm("TFLM as it is", path, done.figures["before"])


def timed(title: str, entries: list[Entry], seconds: float) -> Panel:
    times = fastest([run for _, _, run, _ in entries], seconds)
    series: dict[str, list[Point]] = {}
    for (name, nbytes, _, runs), time in zip(entries, times, strict=True):
        series.setdefault(name, []).append(Point(nbytes, time / runs))
        print_row(title, name, f"{nbytes:,}", f"{time / runs * 1000:.3g}")
    return Panel(title, series)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("budget.svg"))
    parser.add_argument("--seconds", type=float, default=10, help="to spend timing each model")
    arguments = parser.parse_args()
    threadpool_limits(1)
    print_row("model", "run by", "bytes", "ms")
    print_row(*"----")
    with tempfile.TemporaryDirectory() as folder:
        sources = {
            "mobilenetv2, float32": beside_onnx_runtime(onnx_models.model_path("mobilenetv2")),
            "person_detect, int8": beside_tflm(model_path("person_detect"), Path(folder)),
        }
        panels = [timed(title, list(each), arguments.seconds) for title, each in sources.items()]
    write_atomically(arguments.output, plot(panels).encode())


if __name__ == "__main__":
    main()
