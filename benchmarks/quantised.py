"""Quantised ONNX models beside their TFLite and float forms: `python -m benchmarks.quantised`.

Needs onnxruntime, and for the Cortex-M4, arm-none-eabi-gcc and qemu-system-arm.
"""

import logging
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import planner
from benchmarks.onnx_models import cache_folder, model_path
from planner.runtime.check.board import run_on_board
from planner.runtime.check.feeds import seeded_feeds
from tests.support.needs import DATA


def quantised_path(name: str) -> Path:
    """By `quantize_static` with its defaults, calibrated on seeded noise."""
    from onnxruntime import quantization

    path = cache_folder() / f"{name}_qdq.onnx"
    if not path.exists():
        plan = planner.compile(model_path(name))
        samples = (seeded_feeds(plan, seed) for seed in range(2))

        class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> object:
                return next(samples, None)

        logging.disable(logging.WARNING)
        quantization.quantize_static(model_path(name), path, Reader())
    return path


def on_cortex_m4() -> Iterator[str]:
    yield "| model | `--io` | QDQ arena | TFLite arena | ratio | QDQ instructions | TFLite's |"
    yield "|-|-|-:|-:|-:|-:|-:|"
    for name in ("kws", "vww"):
        paths = DATA / "cases" / f"{name}_qdq.onnx", DATA / "tflite" / f"{name}.tflite"
        for io in ("arena", "caller"):
            plans = [planner.compile(each, target="c", cpu="cortex-m4", io=io) for each in paths]
            ours, theirs = (plan.arena_bytes for plan in plans)
            counts = (run_on_board(p, seeded_feeds(p)).measured.instructions for p in plans)
            listed = " | ".join(f"{count:,}" for count in counts)
            yield f"| {name} | {io} | {ours:,} | {theirs:,} | {ours / theirs:.2f} | {listed} |"


def with_integer_ends() -> Iterator[str]:
    yield "| vww QDQ, `--quantised-io` | arena | of TFLite's |"
    yield "|-|-:|-:|"
    for_m4 = partial(planner.compile, target="c", cpu="cortex-m4")
    theirs = for_m4(DATA / "tflite" / "vww.tflite").arena_bytes
    for budget in (None, int(1.1 * theirs)):
        ours = for_m4(DATA / "cases" / "vww_qdq.onnx", quantised_io=True, budget=budget).arena_bytes
        label = f"`--budget {budget}`" if budget else "No budget"
        yield f"| {label} | {ours:,} | {ours / theirs:.2f} |"


def against_floats() -> Iterator[str]:
    yield "| model | target | arena | of the float one | weights | of the float ones |"
    yield "|-|-|-:|-:|-:|-:|"
    for name in ("mobilenetv2", "unet"):
        for target in ("numpy", "c"):
            paths = quantised_path(name), model_path(name)
            ours, floats = (planner.compile(each, target=target) for each in paths)
            arena = f"{ours.arena_bytes:,} | {ours.arena_bytes / floats.arena_bytes:.2f}"
            weights = f"{ours.weight_bytes:,} | {ours.weight_bytes / floats.weight_bytes:.2f}"
            yield f"| {name} | {target} | {arena} | {weights} |"


def _seconds(plan: planner.Plan) -> float:
    runtime, feeds, times = planner.Runtime(plan), seeded_feeds(plan), []
    for _ in range(3):
        start = time.process_time()
        runtime.run(feeds)
        times.append(time.process_time() - start)
    return float(np.min(times))


def estimates() -> Iterator[str]:
    yield "| model, on numpy | untiled | `--budget min` over that | estimated |"
    yield "|-|-:|-:|-:|"
    for name in ("cases/keyword_qoperator.onnx", "corpus/kws_m_qoperator.onnx"):
        whole, tiled = planner.compile(DATA / name), planner.compile(DATA / name, budget="min")
        assert tiled.memory.tiling
        seconds, estimate = _seconds(whole), tiled.memory.tiling.estimated_slowdown
        slowdown = f"{_seconds(tiled) / seconds:.1f}x | {estimate:.1f}x"
        yield f"| {Path(name).stem} | {seconds * 1000:.0f} ms | {slowdown} |"


def main() -> None:
    for table in (on_cortex_m4(), with_integer_ends(), against_floats(), estimates()):
        for line in (*table, ""):
            print(line, flush=True)


if __name__ == "__main__":
    main()
