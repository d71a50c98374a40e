"""All that steers the search. None of it bears on whether a plan is safe.

Effort is counted in work done, never in seconds, so that the result is repeatable. What pieces cost
on a target, and how much slower a plan may get, is the target's own `TilingCosts`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Which candidates are estimated.
    overrun_steps: int = 24
    """A region ends at most this many steps after the last one that is above the limit."""
    estimates: int = 60_000
    """No more sinks are looked at once this many regions have been estimated."""
    walk_effort: float = 0.2
    """Walking back over one node counts as this many estimates."""
    unrolled_pieces: tuple[int, ...] = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64)
    """The numbers of pieces to try where each one costs the runtime more operators."""
    sink_nodes: int = 4
    """A loop's sink also tries the pieces that would suit this many of its last nodes."""
    expansion: float = 1.5
    """A node may be computed again if its result is this many times the size of its operands."""
    recompute_levels: int = 4
    """How many sets of such nodes are tried, the cheapest for what they save first."""
    nested_pieces: tuple[int, ...] = (4, 8, 16, 32, 64, 128, 256)
    """The numbers of trips to try for a piece that becomes a loop of its own..."""
    nested_share: int = 64
    """...if it touches more than one part in this many of twice the untiled peak."""

    # Which ring a tensor gets.
    wrap_growth: float = 1.25
    """A ring may be this much larger than a line buffer, to spare it from moving many rows."""

    # Which are chosen.
    descent: float = 0.01
    """Where the runtime's own memory counts too, each choice has a peak this much lower."""
    free_steps: int = 200
    """However quick the model, tiling may always add the time of this many steps."""
    per_overhead_byte: float = 1e9
    """A byte that the runtime keeps counts against the budget, so it outweighs any time."""

    # How choices are confirmed.
    measurements: int = 150
    """How many loops may be planned by themselves, to replace their estimates."""
    trial_effort: int = 12_000
    """For allocating whole graphs. Each costs `effort_per_trial`, and 1 for each of its steps."""
    effort_per_trial: int = 1_000
    long_shots: int = 2
    """Estimates err both ways, so this many choices are tried that seem worse than the best..."""
    estimate_error: float = 0.04
    """...by no more than this share."""


TUNING = Tuning()
