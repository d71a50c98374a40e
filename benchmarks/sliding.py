"""One hop beside a whole window, on an emulated Cortex-M4: `python -m benchmarks.sliding`.

docs/sliding.md has the results.
"""

import sys

import planner
from benchmarks.tflm_suite import print_row
from planner.runtime.check.board import run_on_board
from planner.runtime.check.feeds import seeded_feeds
from tests.support.tflm import model_path

HOPS = {"sww": (1, 0.1), "micro_speech": (80, 0.4), "kws": (2, 0.55)}
"""Each model's hop along axis 1, and the most that it may take of a window's instructions."""


def instructions(plan: planner.Plan) -> int:
    """The board's outputs are checked against the numpy target's."""
    return run_on_board(plan, seeded_feeds(plan), "").measured.instructions


def main() -> None:
    titles = ("model", "hop", "window's instructions", "hop's", "ratio", "at most")
    titles += ("multiply-accumulates", "window's arena", "hop's arena + state")
    print_row(*titles)
    print_row(*"-" * len(titles))
    is_met = True
    for name, (hop, most) in HOPS.items():
        whole = planner.compile(model_path(name), target="c", cpu="cortex-m4")
        sliding = planner.compile(whole, slide=(1, hop))
        counts, work = (instructions(whole), instructions(sliding)), sliding.memory.sliding
        is_met &= counts[1] <= most * counts[0]
        print_row(
            name,
            hop,
            *(f"{count:,}" for count in counts),
            f"**{counts[1] / counts[0]:.3f}**",
            most,
            f"{work.multiply_accumulates / work.window_multiply_accumulates:.3f}",
            f"{whole.arena_bytes:,}",
            f"{sliding.arena_bytes:,} + {sliding.state_bytes:,}",
        )
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
