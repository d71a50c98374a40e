"""What `process_memory` runs in each child process. Only the runtime under test is imported."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[dict[str, Any]], Any]
"""Gives a model's first output."""

LEAN = ("without an arena", "without packing too")
POSITIONS = 256
PROMPT = [1, 4093, 198, 19161, 253, 986, 1977, 563, 253, 8085, 30, 2, 198, 1, 520, 9531, 198]
"""SmolLM2's token ids for a request for a long story."""


def resident_mib(field: str) -> float:
    """`VmHWM` is the peak, and `VmRSS` the present. Mapped files count where they were read."""
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def ours(path: str) -> Run:
    import planner

    runtime = planner.Runtime(planner.load(path))
    return lambda feeds: next(iter(runtime.run(feeds).values()))


def peers(path: str, side: str = "peer") -> Run:
    """It feeds a decoder's cache back. Each of `LEAN` turns off more that takes memory."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if side in LEAN:
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    if side == LEAN[1]:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    session = onnxruntime.InferenceSession(path, options)
    cache = {
        each.name: np.zeros((*each.shape[:2], 0, each.shape[3]), np.float32)
        for each in session.get_inputs()
        if each.name.startswith("past_key_values")
    }

    def run(feeds: dict[str, Any]) -> Any:
        first, *presents = session.run(None, feeds | cache)
        cache.update(zip(cache, presents, strict=False))
        return first

    return run


def generated(run: Run) -> Iterator[int]:
    """The likeliest token, until the cache is full."""
    tokens = PROMPT
    for _ in range(POSITIONS - len(PROMPT) + 1):
        tokens = [int(np.argmax(run({"input_ids": np.array([tokens])})))]
        yield tokens[0]


def peak_mib(side: str, path: str, feeds: str | None) -> float:
    """Of loading a model and running it twice, or without feeds, of filling a decoder's cache."""
    run = ours(path) if side == "ours" else peers(path, side)
    if feeds is None:
        for count in [16] * (POSITIONS // 16 - 1) + [1] * 16:
            run({"input_ids": np.array([PROMPT[:count]])})
    else:
        for _ in range(2):
            run(dict(np.load(feeds)))
    return resident_mib("VmHWM")


def mib_of_further_lengths(side: str, path: str, feeds: str) -> tuple[float, float]:
    """What every shorter length adds to the longest, and the peak."""
    run, longest = (
        ours(path) if side == "ours" else peers(path, side),
        dict(np.load(feeds)),
    )
    run(longest)
    before = resident_mib("VmRSS")
    for length in range(1, next(iter(longest.values())).shape[1]):
        run({name: np.ascontiguousarray(feed[:, :length]) for name, feed in longest.items()})
    return resident_mib("VmRSS") - before, resident_mib("VmHWM")
