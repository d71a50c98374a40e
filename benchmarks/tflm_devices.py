"""Exports TFLite models for each device, and prints its sizes: `python -m benchmarks.tflm_devices`.

The figures are computed, not measured. docs/tflm-sizes.md says what they were checked against.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import planner
from benchmarks.tflm_suite import model_paths, print_row
from planner.cli.tflm_summary import tflm_json


def figures(path: Path, cpu: str, budget: str | None, folder: Path) -> dict[str, Any]:
    plan = planner.compile(path, target="tflm", cpu=cpu, budget=budget)
    done = planner.export(plan, folder / path.name, measure=False)
    devices: Any = tflm_json(plan)["devices"]
    return {**done.figures, **devices[cpu]}


def total(sizes: dict[str, int]) -> int:
    return sizes["head_bytes"] + sizes["tail_bytes"]


def print_table(paths: list[Path], cpu: str, folder: Path) -> None:
    print_row(
        f"{cpu}: head + tail", "original", "`tflm`", "`--budget min`", "its time", "its flash"
    )
    print("|-" + "|-:" * 5 + "|")
    ratios = []
    for path in paths:
        plain, least = (figures(path, cpu, budget, folder) for budget in (None, "min"))
        sizes, slowdown = (
            (plain["before"], plain["after"], least["after"]),
            least["estimated_slowdown"],
        )
        flash = least["added_file_bytes"] + least["added_kernel_bytes"]
        cells = (f"{each['head_bytes']:,} + {each['tail_bytes']:,}" for each in sizes)
        print_row(path.stem, *cells, f"{slowdown:.2f}", f"{flash:+,}")
        ratios.append([*(total(each) / total(sizes[0]) for each in sizes[1:]), slowdown])
    means = (f"**{statistics.geometric_mean(each):.3f}**" for each in zip(*ratios, strict=True))
    print_row("geometric mean", 1, *means, "")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="append", help="default: cortex-m4 and cortex-m55")
    parser.add_argument("models", nargs="*", type=Path, help="default: twelve public models")
    with tempfile.TemporaryDirectory() as folder:
        for cpu in parser.parse_args().cpu or ["cortex-m4", "cortex-m55"]:
            print_table(model_paths(parser), cpu, Path(folder))


if __name__ == "__main__":
    main()
