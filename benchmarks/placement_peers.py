"""The tools that `benchmarks.placement` compares with, and a way to measure a process."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

PATIENCE_SECONDS = 75
"""omnimalloc can overrun its own timeout, so it is stopped after this long."""


@dataclass(frozen=True)
class Run:
    wall_seconds: float
    cpu_seconds: float
    megabytes: int
    height: int | None = None

    def describe(self, describe_height: Callable[[int], str]) -> str:
        result = "unfinished" if self.height is None else describe_height(self.height)
        return f"{result} after {self.wall_seconds:.1f} s"


def measure(command: list[str], timeout: float) -> tuple[str, Run]:
    """The command's output, and what it used."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        output = process.stdout.read()
        timer.cancel()
        usage = os.wait4(process.pid, 0)[2]
    wall = time.perf_counter() - started
    return output, Run(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 // 10**6)


def omnimalloc(path: Path, seconds: float | None) -> Run:
    """Its search for `seconds`, or its fast path for None. The times leave out loading."""
    if find_spec("omnimalloc") is None:
        sys.exit("error: omnimalloc is missing. Run `pip install omnimalloc`, or pass --no-peer.")
    command = [sys.executable, "-m", __spec__.name, str(path), json.dumps(seconds)]
    output, run = measure(command, PATIENCE_SECONDS)
    return replace(run, **json.loads(output)) if output else run


def _run_omnimalloc(path: str, seconds: float | None) -> None:
    import omnimalloc.io
    from omnimalloc.allocators import SupermallocAllocator

    pool = omnimalloc.io.load_allocation(path)
    wall, cpu = time.perf_counter(), time.process_time()
    if seconds is None:
        placed = omnimalloc.allocate(pool, allocator="omni")
    else:
        # With fewer than six threads, its search never aims at the bound.
        placed = SupermallocAllocator(timeout=seconds, num_threads=8).solve(pool.allocations)
    times = {"wall_seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    print(json.dumps({"height": max(a.offset + a.size for a in placed.allocations), **times}))


def executorch_arenas() -> tuple[int, int, float]:
    """ResNet-50's planned bytes, ours and ExecuTorch's, and the error of our program."""
    import torch
    from executorch.exir import ExecutorchBackendConfig, to_edge
    from executorch.runtime import Runtime
    from transformers import ResNetConfig, ResNetForImageClassification

    from planner.executorch import memory_planning_pass

    torch.manual_seed(0)
    # The default configuration is ResNet-50, and the weights' values don't affect the plan.
    model = ResNetForImageClassification(ResNetConfig(num_labels=1000, return_dict=False)).eval()
    image = torch.randn(1, 3, 224, 224)
    exported = torch.export.export(model, (image,))
    ours, theirs = (
        to_edge(exported).to_executorch(ExecutorchBackendConfig(**options))
        for options in ({"memory_planning_pass": memory_planning_pass()}, {})
    )
    program = Runtime.get().load_program(ours.buffer)
    result = program.load_method("forward").execute([image])[0]
    expected = model(image)[0].detach()
    error = float((result - expected).abs().max() / expected.abs().max())
    ours_bytes, their_bytes = (
        sum(each.executorch_program.execution_plan[0].non_const_buffer_sizes)
        for each in (ours, theirs)
    )
    return ours_bytes, their_bytes, error


if __name__ == "__main__":
    _run_omnimalloc(sys.argv[1], json.loads(sys.argv[2]))
