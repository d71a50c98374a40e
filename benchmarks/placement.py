"""The placement solver beside omnimalloc, and beside ExecuTorch's own memory planner.

    python -m benchmarks.placement                  # everything: about ten minutes
    python -m benchmarks.placement fit traces --only K S_1 --no-peer

docs/solver.md says where the traces come from.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

import planner
from benchmarks.placement_peers import executorch_arenas, measure, omnimalloc
from planner.formats.lifetimes import read_trace
from tests.support.needs import DATA

CAPACITY = 1048576
TIGHT = "ABEFGHIK"
"""The challenging traces whose bound is the capacity."""
TRACES = ("G_1", "resnet50", "tiny_bert", "bert_base", "pangu_2.6B", "S_1", "Y_1")


def chosen(options: argparse.Namespace, names: Iterable[str]) -> list[str]:
    return [name for name in names if not options.only or name in options.only]


def trace_path(options: argparse.Namespace, name: str) -> Path:
    file = f"{name}.{CAPACITY}.csv" if len(name) == 1 else f"{name}.csv"
    return options.data / "lifetimes" / file


def over(height: int, bound: int) -> str:
    excess = height - bound
    return f"+{excess} B" if 0 < excess < 1e-6 * bound else f"+{100 * excess / bound:.4f}%"


def disguised(buffers: list[planner.Buffer], seed: int) -> list[planner.Buffer]:
    mirrored = [replace(buffer, lower=-buffer.upper, upper=-buffer.lower) for buffer in buffers]
    random.Random(seed).shuffle(mirrored)
    return mirrored


def seconds_to_fit(buffers: list[planner.Buffer], seed: int) -> float:
    started = time.process_time()
    planner.solve(buffers, capacity=CAPACITY, time_limit=60, seed=seed)
    return time.process_time() - started


def fit(options: argparse.Namespace) -> None:
    print(f"CPU seconds to fit {CAPACITY} bytes, median of {options.seeds} seeds")
    print(f"{'trace':<8}{'as given':>10}{'mirrored':>10}  supermalloc, 8 threads")
    given, mirrored, peer = {}, {}, {}
    for name in chosen(options, "ABCDEFGHIJK"):
        buffers = read_trace(trace_path(options, name)).problem.buffers()
        given[name] = [seconds_to_fit(buffers, seed) for seed in range(options.seeds)]
        mirrored[name] = [seconds_to_fit(disguised(buffers, s), s) for s in range(options.seeds)]
        note = ""
        if options.peer and name in TIGHT:
            run = omnimalloc(trace_path(options, name), seconds=10)
            peer[name] = run.cpu_seconds
            note = f"{run.cpu_seconds:.3f}, {run.describe(lambda h: over(h, CAPACITY))}"
        medians = statistics.median(given[name]), statistics.median(mirrored[name])
        print(f"{name:<8}{medians[0]:>10.3f}{medians[1]:>10.3f}  {note}", flush=True)

    def total(runs: Iterable[list[float]]) -> float:
        return statistics.median(map(sum, zip(*runs, strict=True)))

    if given:
        print(f"{'total':<8}{total(given.values()):>10.3f}{total(mirrored.values()):>10.3f}")
    if peer:
        ours, theirs = total(given[name] for name in peer), sum(peer.values())
        print(f"on {''.join(peer)}: {ours:.3f} against {theirs:.3f}, {theirs / ours:.1f}x less CPU")


def minimise_each(options: argparse.Namespace, names: Iterable[str], seconds: float) -> None:
    print(f"Minimised for at most {seconds} s")
    print(f"{'trace':<12}{'height':>14}{'over bound':>12}{'CPU s':>7}  supermalloc, 8 threads")
    for name in chosen(options, names):
        path = trace_path(options, name)
        bound = planner.solve(path, nodes=0).lower_bound
        started = time.process_time()
        height = planner.solve(path, time_limit=seconds).height
        cpu = time.process_time() - started
        peer = ""
        if options.peer:
            peer = omnimalloc(path, seconds).describe(lambda h, b=bound: f"{h}, {over(h, b)}")
        print(f"{name:<12}{height:>14}{over(height, bound):>12}{cpu:>7.2f}  {peer}", flush=True)


def write_synthetic(name: str, path: Path) -> None:
    """One buffer starts at each step."""
    count = {"local": 1_000_000, "training": 100_000}[name]
    rng = np.random.default_rng(0)
    lower = np.arange(count)
    size = 64 * np.floor(2 ** rng.uniform(0, 14, count)).astype(np.int64)
    brief, draw = lower + rng.integers(2, 11, count), rng.random(count)
    if name == "local":
        upper = np.where(draw < 0.9, brief, lower + rng.integers(11, 1001, count))
    else:
        upper = np.where((draw < 0.3) & (lower < count // 2), count - lower, brief)
    table = np.stack([lower, lower, upper, size], axis=1)
    np.savetxt(path, table, "%d", ",", header="id,lower,upper,size", comments="")


def synthetic(options: argparse.Namespace) -> None:
    print("`planner solve IN.csv -o OUT.csv`, from start to exit")
    print(f"{'trace':<10}{'over bound':>12}{'wall s':>8}{'CPU s':>7}{'MB':>6}  omnimalloc's omni")
    for name in chosen(options, ("local", "training")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{name}.csv"
            write_synthetic(name, path)
            command = [sys.executable, "-c", "from planner.cli import main; main()", "solve"]
            command += [str(path), "-o", f"{path}.out", "--json"]
            if options.nodes is not None:
                command += ["--nodes", str(options.nodes)]
            output, run = measure(command, 300)
            figures = json.loads(output)
            bound, peer = figures["lower_bound_bytes"], ""
            if options.peer:
                theirs = omnimalloc(path, None)
                peer = f"{theirs.describe(lambda h, b=bound: over(h, b))}, {theirs.megabytes} MB"
        print(
            f"{name:<10}{over(figures['arena_bytes'], bound):>12}{run.wall_seconds:>8.1f}"
            f"{run.cpu_seconds:>7.1f}{run.megabytes:>6}  {peer}",
            flush=True,
        )


def executorch(options: argparse.Namespace) -> None:
    ours, theirs, error = executorch_arenas()
    print(f"ExecuTorch, resnet50: {ours / 2**20:.2f} MiB against its own {theirs / 2**20:.2f} MiB")
    print(f"largest difference from torch, relative to the largest output: {error:.1e}")


SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    "fit": fit,
    "minimise": lambda options: minimise_each(options, "DJ", 30),
    "traces": lambda options: minimise_each(options, TRACES, 10),
    "synthetic": synthetic,
    "executorch": executorch,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--only", nargs="+", metavar="TRACE", help="run only these traces")
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="skip omnimalloc")
    parser.add_argument("--seeds", type=int, default=11, help="for the fit section")
    parser.add_argument(
        "--nodes", type=int, help="for the synthetic section on a busy machine, instead of 10 s"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=DATA,
        help="the folder that holds lifetimes/",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()!r}. Use any of: {', '.join(SECTIONS)}.")
    try:
        for name in options.sections or SECTIONS:
            SECTIONS[name](options)
            print()
    except planner.PlannerError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
