"""Exports TFLite models and measures them in the real TFLM: `python -m benchmarks.tflm_suite`.

docs/tflm.md says what the columns are, and where the public models come from.
"""

import argparse
import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import planner
from tests.support.needs import DATA
from tests.support.tflm import TWELVE, random_inputs, run_tflm

SETTINGS = [("tflm", None), ("tflm-reference", None), ("tflm", "min"), ("tflm-reference", "min")]


@dataclass(frozen=True)
class Result:
    before: dict[str, int]
    after: dict[str, int]
    seconds: float
    run_ratio: float
    is_identical: bool

    def ratio(self, *keys: str) -> float:
        return sum(self.after[key] for key in keys) / sum(self.before[key] for key in keys)


def cpu_seconds() -> float:
    """Of this process and of those that it has waited for, such as the measuring ones."""
    return sum(os.times()[:4])


def timed_outputs(path: Path, runs: list[Any]) -> tuple[list[bytes], float]:
    started = time.process_time()
    outputs = [each.tobytes() for run in run_tflm(path, runs) for each in run]
    return outputs, time.process_time() - started


def measure(path: Path, folder: Path) -> list[Result]:
    runs = random_inputs(path, runs=3)
    expected, _ = timed_outputs(path, runs)
    results = []
    for target, budget in SETTINGS:
        started = cpu_seconds()
        plan = planner.compile(path, target=target, budget=budget)
        done = planner.export(plan, folder / path.name)
        seconds = cpu_seconds() - started
        figures: Any = done.figures
        found, _ = timed_outputs(done.files[0], runs)
        turns = [[timed_outputs(f, runs)[1] for f in (path, done.files[0])] for _ in range(3)]
        run_seconds, new_seconds = map(min, zip(*turns, strict=True))
        sizes = figures["before"], figures["after"]
        results.append(Result(*sizes, seconds, new_seconds / run_seconds, found == expected))
    return results


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_summary(columns: list[tuple[Result, ...]]) -> None:
    for label, keys in (
        ("head", ["head_bytes"]),
        ("head + tail", ["head_bytes", "tail_bytes"]),
        ("smallest arena", ["smallest_arena_bytes"]),
    ):
        means = (statistics.geometric_mean(each.ratio(*keys) for each in c) for c in columns)
        print_row(f"**{label}**, geometric mean", 1, *(f"**{mean:.3f}**" for mean in means))
    slowdowns = (statistics.geometric_mean(each.run_ratio for each in c) for c in columns)
    print_row("run time, geometric mean", 1, *(f"{each:.2f}" for each in slowdowns))
    print_row(
        "slowest export, CPU time",
        "",
        *(f"{max(each.seconds for each in c):.1f} s" for c in columns),
    )
    identical = (f"{sum(each.is_identical for each in c)} of {len(c)}" for c in columns)
    print_row("identical outputs", "", *identical)


def model_paths(parser: argparse.ArgumentParser) -> list[Path]:
    paths = parser.parse_args().models or [DATA / "tflite" / f"{name}.tflite" for name in TWELVE]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"{', '.join(missing)} not found. Set PLANNER_DATA, or give other models.")
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: twelve public models")
    paths = model_paths(parser)
    titles = (
        f"`{target}`{f', `--budget {budget}`' if budget else ''}" for target, budget in SETTINGS
    )
    print_row("head + tail, bytes", "original", *titles)
    print("|-" + "|-:" * (1 + len(SETTINGS)) + "|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            rows.append(measure(path, Path(folder)))
            sizes = (rows[-1][0].before, *(each.after for each in rows[-1]))
            print_row(path.stem, *(f"{s['head_bytes']:,} + {s['tail_bytes']:,}" for s in sizes))
    print_summary(list(zip(*rows, strict=True)))
    if not all(each.is_identical for row in rows for each in row):
        raise SystemExit("an exported model's outputs differ from the original's")


if __name__ == "__main__":
    main()
