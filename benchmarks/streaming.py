"""Measures loops and streams: `python -m benchmarks.streaming [twelve] [long] [flash] [objects]`.

docs/streaming.md and docs/budget.md say what the columns are.
"""

import argparse
import gc
import statistics
import tracemalloc

import planner
from benchmarks import onnx_models
from benchmarks.c_suite import print_head, tflm_head
from benchmarks.tflm_suite import print_row
from planner.runtime.check.feeds import seeded_feeds
from planner.targets.c.firmware.measure import measure
from tests.support.boards import need_emulator
from tests.support.needs import need_data
from tests.support.tflm import TWELVE, model_path
from tests.support.tiling import signal_filter


def twelve() -> None:
    print_head("model", "TFLM's head", "arena + state", "ratio")
    ratios = []
    for name in TWELVE:
        plan = planner.compile(model_path(name), target="c", io="stream", budget="min")
        head, nbytes = tflm_head(name), plan.arena_bytes + plan.state_bytes
        ratios.append(nbytes / head)
        print_row(name, f"{head:,}", f"{nbytes:,}", f"{ratios[-1]:.3f}")
    print_row("geometric mean", "", "", f"**{statistics.geometric_mean(ratios):.3f}**")


def long() -> None:
    print_head("model", "target", "untiled arena", "streamed arena", "estimated time")
    unet = need_data("cases/unet_1080p_bilinear.onnx")
    models = [("U-Net, 1080p, bilinear", unet, target) for target in ("c", "numpy")]
    models += [(f"4 convolutions, {n:,} samples", signal_filter(n), "c") for n in (4096, 10**6)]
    for name, model, target in models:
        untiled = planner.compile(model, target=target)
        plan = planner.compile(model, target=target, io="stream", budget="min")
        assert plan.memory.tiling is not None
        sizes = (f"{each.arena_bytes:,}" for each in (untiled, plan))
        print_row(name, target, *sizes, f"{plan.memory.tiling.estimated_slowdown:.2f}x")


def flash() -> None:
    print_head(
        "model", "added flash", "instructions", "with `--io stream`: added flash", "instructions"
    )
    emulator = need_emulator("cortex-m4")
    for name in TWELVE:
        options = ({}, {"budget": "min"}, {"budget": "min", "io": "stream"})
        plans = (
            planner.compile(model_path(name), target="c", cpu="cortex-m4", **each)
            for each in options
        )
        untiled, *tiled = (measure(plan.memory, emulator, [seeded_feeds(plan)]) for plan in plans)
        cells = [
            (
                f"{each.flash_bytes - untiled.flash_bytes:,}",
                f"{each.instructions / untiled.instructions:.2f}x",
            )
            for each in tiled
        ]
        print_row(name, *cells[0], *cells[1])


def objects() -> None:
    print_head(
        "model", "untiled arena KiB", "objects KiB", "`min` arena KiB", "objects KiB", "ratio"
    )
    for name in ("mobilenetv2", "resnet50", "unet", "minilm"):
        path = onnx_models.model_path(name)
        plans = [
            planner.compile(path, dims=onnx_models.model_dims(name), budget=b)
            for b in (None, "min")
        ]
        held = [object_bytes(plan) for plan in plans]
        sizes = (
            n >> 10
            for plan, each in zip(plans, held, strict=True)
            for n in (plan.arena_bytes, each)
        )
        print_row(name, *(f"{each:,}" for each in sizes), f"{held[1] / held[0]:.2f}")


def object_bytes(plan: planner.Plan) -> int:
    """What a runtime holds after a run, beside its arena. A first one has filled the caches."""
    feeds = seeded_feeds(plan)
    planner.Runtime(plan).run(feeds)
    gc.collect()
    tracemalloc.start()
    runtime = planner.Runtime(plan)
    runtime.run(feeds)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held - runtime.arena_bytes


def main() -> None:
    tables = {each.__name__: each for each in (twelve, long, flash, objects)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    chosen = parser.parse_args().tables
    if unknown := set(chosen) - set(tables):
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    for name in chosen or tables:
        tables[name]()


if __name__ == "__main__":
    main()
