"""Spreads models over two memories: `python -m benchmarks.memories [--plot FILE.svg] [NAME...]`.

Each plan's C is built under the sanitizers, with each memory allocated by itself, and its outputs
must be those of the untiled numpy plan. docs/memories.md has the results.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import planner
from benchmarks.tflm_suite import print_row
from tests.support.c_programs import Exported
from tests.support.needs import DATA
from tests.support.tflm import TWELVE

KIB = 1024
AMPLE = 1 << 30
SHARES = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
"""Of the untiled arena: the sizes of fast memory to try."""


def spread(path: Path, memories: Mapping[str, int], check: bool = True) -> planner.Plan:
    plan = planner.compile(path, target="c", memories=memories)
    if check:
        feeds = planner.seeded_feeds(plan)
        expected = planner.Runtime(planner.compile(path)).run(feeds).values()
        (found,) = Exported(plan).run([list(feeds.values())], "portable")
        for got, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * (got.dtype.kind == "f"))
    return plan


def peer_traffic(path: Path, fast: int, slow: int) -> int:
    """What TiGrIS's own runtime loads from slow memory and spills to it."""
    start = [sys.executable, "-c", "from tigris.cli import main; main()"]
    command = [*start, "analyze", path, "-m", str(fast), "-m", str(slow), "--json"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return sum(json.loads(printed)["slow"]["traffic"].values())


def two_boards() -> None:
    vww, resnet = (DATA / f"tflite/{name}.tflite" for name in ("vww", "resnet"))
    ours = spread(vww, {"fast": 8 * KIB, "slow": 64 * KIB}).memories[1].traffic_bytes
    theirs = peer_traffic(vww, 8 * KIB, 64 * KIB)
    print(f"vww in 8 + 64 KiB: {ours / KIB:.0f} KiB of slow traffic; TiGrIS {theirs / KIB:.0f}")
    banks = spread(resnet, {"a": 8 * KIB, "b": 8 * KIB}).memories
    print(f"resnet in 8 + 8 KiB: {banks[0].nbytes:,} and {banks[1].nbytes:,} bytes\n")


def curve(path: Path, checks_all: bool) -> list[tuple[int, int]]:
    whole, points = planner.compile(path, target="c").arena_bytes, []
    for share in SHARES:
        fast = round(whole * share)
        plan = spread(path, {"fast": fast, "slow": AMPLE}, checks_all or share == SHARES[2])
        points.append((fast, plan.memories[1].traffic_bytes))
    return points


def plot(curves: Mapping[str, Sequence[tuple[int, int]]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, panels = plt.subplots(-(-len(curves) // 4), 4, figsize=(10, 6.5), layout="constrained")
    for panel, (name, points) in zip(panels.flat, curves.items(), strict=False):
        panel.plot(*(np.array(points).T / KIB), marker="o", color="#0072b2", clip_on=False)
        panel.set(title=name, ylim=(0, None), xlim=(0, None))
    figure.supxlabel("fast memory, KiB")
    figure.supylabel("slow traffic of one run, KiB")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TWELVE)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--check-all", action="store_true", help="and not one size a model")
    arguments = parser.parse_args()
    two_boards()
    titles = ["model", "untiled arena", *(f"1/{1 / share:g}" for share in SHARES), "never rises"]
    print_row(*titles)
    print_row(*"-" * len(titles))
    curves = {}
    for name in arguments.names:
        points = curves[name] = curve(DATA / f"tflite/{name}.tflite", arguments.check_all)
        traffic = [nbytes for _, nbytes in points]
        falls = "yes" if traffic == sorted(traffic, reverse=True) else "NO"
        print_row(name, f"{points[-1][0] / KIB:,.1f}", *(f"{n / KIB:,.1f}" for n in traffic), falls)
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
