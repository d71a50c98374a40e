"""Runs real ONNX models beside ONNX Runtime and prints a table: `python -m benchmarks.onnx_suite`.

docs/benchmarks.md says how each column is measured.
"""

import argparse
import json
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

import planner
from benchmarks.heap import call_counted, heap_growth
from benchmarks.onnx_models import SUITE, model_dims, model_path

KIB, MIB = 1 << 10, 1 << 20
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Row:
    model: str
    steps: int
    arena_bytes: int
    bound_bytes: int
    compile_seconds: float
    error: float
    seconds: float
    peer_seconds: float
    heap_bytes: int
    own_array_bytes: int
    object_bytes: int
    peer_heap_bytes: int


COLUMNS: dict[str, Callable[[Row], str]] = {
    "model": lambda row: row.model,
    "steps": lambda row: str(row.steps),
    "arena MiB": lambda row: f"{row.arena_bytes / MIB:.2f}",
    "bound MiB": lambda row: f"{row.bound_bytes / MIB:.2f}",
    "ORT heap MiB": lambda row: f"{row.peer_heap_bytes / MIB:.2f}",
    "compile s": lambda row: f"{row.compile_seconds:.1f}",
    "error": lambda row: f"{row.error:.0e}",
    "heap KiB": lambda row: f"{row.heap_bytes / KIB:.0f}",
    "own arrays KiB": lambda row: f"{row.own_array_bytes / KIB:.0f}",
    "objects KiB": lambda row: f"{row.object_bytes / KIB:.0f}",
    "ms": lambda row: f"{row.seconds * 1000:.1f}",
    "ORT ms": lambda row: f"{row.peer_seconds * 1000:.1f}",
    "ratio": lambda row: f"{row.seconds / row.peer_seconds:.2f}",
}


def model_feeds(plan: planner.Plan) -> Arrays:
    """Normal floats, token ids that every vocabulary has, and a mask that hides the last few."""
    rng = np.random.default_rng(0)
    feeds = {}
    for name, tensor in plan.inputs.items():
        shape = tensor.static_shape
        if tensor.dtype.is_float:
            values = rng.normal(size=shape)
        elif "mask" in name:
            values = np.broadcast_to(np.arange(shape[-1]) < 0.9 * shape[-1], shape)
        else:
            values = rng.integers(2 if "type" in name else 10_000, size=shape)
        feeds[name] = values.astype(tensor.dtype.numpy, order="C")
    return feeds


def peer_session(path: Path | str, own_arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = own_arena
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def fastest(runs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The least CPU time of each. They take turns, so that all meet the same load."""
    times: list[list[float]] = [[] for _ in runs]
    while len(times[0]) < 3 or sum(map(sum, times)) < seconds:
        for run, own in zip(runs, times, strict=True):
            for _ in range(2):
                start = time.thread_time()
                run()
                own.append(time.thread_time() - start)
    return [min(each) for each in times]


def relative_error(found: Sequence[Any], expected: Sequence[Any]) -> float:
    pairs = zip(found, expected, strict=True)
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def memory_figures(model: str, plan_path: str) -> dict[str, int]:
    """Runs in a process that has the malloc counter."""
    threadpool_limits(1)
    plan = planner.load(plan_path)
    feeds = model_feeds(plan)
    # This first runtime makes the outputs, and loads the code that would be counted otherwise.
    first = planner.Runtime(plan)
    out, arena = first.run(feeds), planner.Region.allocate(first.arena_bytes)
    tracemalloc.start()
    runtime = planner.Runtime(plan, arena)
    runtime.run(feeds, out=out)
    traces = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    arrays = sum(each.size for each in traces if each.domain == np.lib.tracemalloc_domain)
    session = peer_session(model, own_arena=False)
    return {
        "heap_bytes": heap_growth(lambda: runtime.run(feeds, out=out)),
        "own_array_bytes": arrays,
        "object_bytes": sum(each.size for each in traces) - arrays,
        "peer_heap_bytes": heap_growth(lambda: session.run(None, feeds)),
    }


def measure(name: str, seconds: float, **options: Any) -> Row:
    path = model_path(name)
    start = time.process_time()
    plan = planner.compile(path, dims=model_dims(name), **options)
    compile_seconds = time.process_time() - start
    arena = planner.Region.allocate(planner.Runtime(plan).arena_bytes)
    runtime, session, feeds = planner.Runtime(plan, arena), peer_session(path), model_feeds(plan)
    arena.typed("uint8", arena.nbytes).fill(0xFF)
    out = runtime.run(feeds)
    error = relative_error(list(out.values()), session.run(None, feeds))
    times = fastest(
        [lambda: runtime.run(feeds, out=out), lambda: session.run(None, feeds)], seconds
    )
    with tempfile.TemporaryDirectory() as folder:
        plan.save(saved := f"{folder}/model.plan")
        memory = call_counted("benchmarks.onnx_suite", "memory_figures", str(path), saved)
    sizes = len(plan.memory.steps), plan.arena_bytes, plan.lower_bound_bytes
    return Row(name, *sizes, compile_seconds, error, *times, **memory)


def _line(cells: Sequence[str]) -> str:
    name, *others = zip(cells, COLUMNS, strict=True)
    padded = [name[0].ljust(11), *(cell.rjust(max(len(title), 6)) for cell, title in others)]
    return f"| {' | '.join(padded)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(SUITE)}")
    parser.add_argument("--budget", help="a size, or min")
    parser.add_argument("--target", default="numpy")
    parser.add_argument("--seconds", type=float, default=3, help="to spend timing each model")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    threadpool_limits(1)
    print(_line(list(COLUMNS)), _line(["-"] * len(COLUMNS)), sep="\n")
    rows = []
    for name in arguments.models or SUITE:
        try:
            row = measure(name, arguments.seconds, target=arguments.target, budget=arguments.budget)
        except planner.PlannerError as error:
            parser.exit(1, f"{name}: {error}\n")
        rows.append(row)
        print(_line([cell(row) for cell in COLUMNS.values()]), flush=True)
    mean = statistics.geometric_mean(row.seconds / row.peer_seconds for row in rows)
    print(f"\nGeometric mean of the time ratios: {mean:.2f}")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))


if __name__ == "__main__":
    main()
