"""Measures loops and streams: `python -m benchmarks.streaming [twelve] [long] [flash] [objects]`.

docs/streaming.md and docs/budget.md say what the columns are.
"""

import argparse
import gc
import statistics
import time
import timeit
import tracemalloc

from threadpoolctl import threadpool_limits

import planner
from benchmarks import onnx_models
from benchmarks.c_suite import print_head, tflm_head
from benchmarks.tflm_suite import print_row
from planner.runtime.check.feeds import seeded_feeds
from planner.targets.c.firmware.measure import measure
from tests.support.boards import need_emulator
from tests.support.needs import need_data
from tests.support.tflm import SEVEN, TWELVE, model_path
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
    print_head("model", "untiled arena", "`min` arena", "added flash", "instructions")
    emulator = need_emulator("cortex-m4")
    for name in SEVEN:
        path, budgets = model_path(name), (None, "min")
        plans = [planner.compile(path, target="c", cpu="cortex-m4", budget=b) for b in budgets]
        untiled, tiled = (measure(plan.memory, emulator, [seeded_feeds(plan)]) for plan in plans)
        sizes = (*(plan.arena_bytes for plan in plans), tiled.flash_bytes - untiled.flash_bytes)
        ratio = tiled.instructions / untiled.instructions
        print_row(name, *(f"{each:,}" for each in sizes), f"{ratio:.2f}x")


def objects() -> None:
    print_head("model", "untiled MiB", "`min` MiB", "objects KiB", "with `min`", "ratio", "time")
    threadpool_limits(1)
    for name in ("mobilenetv2", "resnet50", "unet", "minilm", "vit", "whisper_enc"):
        path, dims = onnx_models.model_path(name), onnx_models.model_dims(name)
        plans = [planner.compile(path, dims=dims, budget=budget) for budget in (None, "min")]
        (held, seconds), (tiled_held, tiled_seconds) = map(objects_and_time, plans)
        arenas = (f"{plan.arena_bytes / 2**20:.2f}" for plan in plans)
        ratios = f"{tiled_held / held:.2f}", f"{tiled_seconds / seconds:.2f}x"
        print_row(name, *arenas, held >> 10, tiled_held >> 10, *ratios)


def objects_and_time(plan: planner.Plan) -> tuple[int, float]:
    """What a runtime holds beside its arena, once the caches are full, and a run's CPU time."""
    feeds = seeded_feeds(plan)
    planner.Runtime(plan).run(feeds)
    gc.collect()
    tracemalloc.start()
    runtime = planner.Runtime(plan)
    runtime.run(feeds)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0] - runtime.arena_bytes
    tracemalloc.stop()
    return held, min(
        timeit.repeat(lambda: runtime.run(feeds), timer=time.process_time, number=1, repeat=2)
    )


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
