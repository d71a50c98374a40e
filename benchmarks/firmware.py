"""Measures firmware in QEMU: `python -m benchmarks.firmware [cost] [speed] [cores] [arena]`.

docs/microcontrollers.md says what the columns are. Every run's outputs are checked.
"""

import argparse
import statistics
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import planner
from benchmarks.c_suite import print_head, tflm_head
from benchmarks.tflm_suite import print_row
from planner.runtime.check.board import run_on_board
from planner.targets.c.cost.estimate import estimate
from planner.targets.c.firmware.measure import Measurement
from planner.targets.shared.cpus import CPUS
from tests.support.tflm import SEVEN, TWELVE, model_path

M4, M55 = "cortex-m4", "cortex-m55"


class Peer(NamedTuple):
    instructions: dict[str, int]
    ram_bytes: int
    flash_bytes: int


# TFLM 90b983c with CMSIS-NN 99f736a, built by GCC 12.2 with its kernels at -O2, and counted in QEMU
# on the same boards. RAM and flash are the M4's. No registry has their sources, so these are kept.
PEER = {
    "kws": Peer({M4: 7_895_562, M55: 1_813_285}, 24_712, 131_808),
    "vww": Peer({M4: 24_641_954, M55: 6_557_107}, 102_600, 411_160),
    "resnet": Peer({M4: 34_266_756, M55: 4_912_944}, 56_888, 172_520),
    "sww": Peer({M4: 2_255_752, M55: 407_079}, 18_268, 149_596),
    "person_detect": Peer({M4: 23_153_658, M55: 6_506_861}, 84_216, 366_108),
    "mcunet_vww": Peer({M4: 49_256_256, M55: 12_092_378}, 221_688, 700_968),
    "ad": Peer({M4: 582_918, M55: 149_837}, 4_148, 318_332),
}


@cache
def planned(name: str, cpu: str, budget: str | None) -> planner.Plan:
    return planner.compile(model_path(name), target="c", cpu=cpu, budget=budget)


@cache
def measured(name: str, cpu: str, budget: str | None = None, flags: str = "") -> Measurement:
    plan = planned(name, cpu, budget)
    return run_on_board(plan, planner.seeded_feeds(plan), flags).measured


def millions(count: int) -> str:
    return f"{count / 1e6:.2f}"


def means(rows: Iterable[Iterable[float]]) -> list[str]:
    return [f"**{statistics.geometric_mean(each):.2f}**" for each in zip(*rows, strict=True)]


def cost() -> None:
    """On a Cortex-M4, each as TFLM's, ours and ours with the least RAM."""
    kinds = ("RAM", "flash", "instructions")
    print_head("model", *(t for k in kinds for t in (f"{k}: TFLM", "ours", "`min`")))
    shares = []
    for name in SEVEN:
        peer, ours = PEER[name], [measured(name, M4, budget) for budget in (None, "min")]
        ram = [peer.ram_bytes, *(each.ram_bytes for each in ours)]
        flash = [peer.flash_bytes, *(each.flash_bytes for each in ours)]
        counts = [peer.instructions[M4], *(each.instructions for each in ours)]
        shares.append([value / each[0] for each in (ram, flash, counts) for value in each])
        print_row(name, *(f"{size:,}" for size in ram + flash), *map(millions, counts))
    print_row("geometric mean", *(each.replace("**1.00**", "1") for each in means(shares)))


def speed() -> None:
    titles = ("M4", "M4, `-Os`", "M55", "M55, `-Os`", "M4, `min` / default", "M55, the same")
    print_head("model", *titles)
    rows = []
    for name in SEVEN:
        row = [
            measured(name, cpu, None, flags).instructions / PEER[name].instructions[cpu]
            for cpu in (M4, M55)
            for flags in ("", "-Os")
        ]
        row += [
            measured(name, cpu, "min").instructions / measured(name, cpu).instructions
            for cpu in (M4, M55)
        ]
        rows.append(row)
        print_row(name, *(f"{each:.2f}" for each in row))
    print_row("geometric mean", *means(rows))


def cores() -> None:
    """With the worst errors of the estimates, over the default plans and the smallest."""
    print_head("CPU", *SEVEN, "most stack", "error: instructions", "stack", "flash")
    for cpu in (name for name, each in CPUS.items() if each.board and each.like in ("", name)):
        pairs = [
            (estimate(planned(name, cpu, budget).memory, CPUS[cpu]), measured(name, cpu, budget))
            for name in SEVEN
            for budget in (None, "min")
        ]
        errors = (
            max(abs(getattr(guess, key) / getattr(found, key) - 1) for guess, found in pairs)
            for key in ("instructions", "stack_bytes", "flash_bytes")
        )
        counts = (millions(found.instructions) for _, found in pairs[::2])
        stack = max(found.stack_bytes for _, found in pairs)
        print_row(cpu, *counts, f"{stack:,}", *(f"{each:.0%}" for each in errors))


def arena() -> None:
    chosen = ("cortex-m0plus", M4, M55, "aarch64")
    print_head("`--budget min` / TFLM's head, on the twelve", *chosen)
    shares = [
        [planned(name, cpu, "min").arena_bytes / head for cpu in chosen]
        for name, head in ((name, tflm_head(name)) for name in TWELVE)
    ]
    columns = zip(*shares, strict=True)
    print_row("geometric mean", *(f"{statistics.geometric_mean(each):.3f}" for each in columns))


def main() -> None:
    tables = {each.__name__: each for each in (cost, speed, cores, arena)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="default: all")
    chosen = parser.parse_args().tables
    for name in set(chosen) - set(tables):
        parser.error(f"unknown table {name!r}. Use any of: {', '.join(tables)}.")
    for name in chosen or tables:
        tables[name]()


if __name__ == "__main__":
    main()
