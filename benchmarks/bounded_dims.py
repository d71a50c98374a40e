"""One saved plan of MiniLM runs every length: `python -m benchmarks.bounded_dims`."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import planner
from benchmarks.onnx_models import SEQUENCE, model_path


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def saved_plan(path: Path, folder: str) -> planner.Plan:
    dims = {"batch_size": 1, "sequence_length": (1, SEQUENCE)}
    planner.compile(path, dims=dims).save(Path(folder) / f"{path.stem}.plan")
    return planner.load(Path(folder) / f"{path.stem}.plan")


def row(name: str, folder: str) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path(name), options)
    plan = saved_plan(model_path(name), folder)
    runtime, longest = planner.Runtime(plan), planner.seeded_feeds(plan)
    errors, first_runs, later_runs = [], [], []
    for length in range(1, SEQUENCE + 1):
        feeds = {name: feed[:, :length] for name, feed in longest.items()}
        _, first = timed(partial(runtime.run, feeds))
        outputs, later = timed(partial(runtime.run, feeds))
        (expected,), peer = timed(partial(session.run, None, feeds))
        errors.append(
            np.abs(outputs["last_hidden_state"] - expected).max() / np.abs(expected).max()
        )
        first_runs.append(first / peer)
        later_runs.append(later / peer)
    return (
        f"| {name} | {plan.arena_bytes / 2**20:.2f} "
        f"| {statistics.median(errors):.0e}, {max(errors):.0e} "
        f"| {statistics.geometric_mean(first_runs):.1f}x "
        f"| {statistics.geometric_mean(later_runs):.1f}x |"
    )


def main() -> None:
    print("| model | arena, MiB | error: median, largest | first run of a length | later runs |")
    print("|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("minilm", "minilm_quantized"):
            print(row(name, folder), flush=True)


if __name__ == "__main__":
    main()
