"""The Python face of the native solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from passes.placement import _native
from passes.placement.problem import INT64_MAX, Problem, ProblemError

DEFAULT_NODES = 200_000

# Nodes of the different searches differ in cost, so the native code counts inner-loop steps.
_STEPS_PER_NODE = 500


@dataclass(frozen=True, slots=True)
class Solution:
    """A valid placement, and what has been proved about the best one."""

    offsets: tuple[int, ...]
    """One for each buffer, in the order given."""
    height: int
    """The bytes that this placement needs."""
    lower_bound: int
    """No placement needs fewer bytes. If it exceeds a capacity, nothing fits in that."""
    nodes: int = 0
    """The search effort spent."""

    @property
    def optimal(self) -> bool:
        return self.height == self.lower_bound


def lower_bound(problem: Problem) -> int:
    """A height that no placement is below, found without search."""
    return _native.lower_bound(problem.table, problem.gaps, problem.overlaps)


def place(
    problem: Problem,
    *,
    capacity: int | None = None,
    nodes: int | None = DEFAULT_NODES,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Solution:
    """The lowest placement found, or the first within `capacity`.

    The result is valid even if it exceeds `capacity`. `nodes` is the search budget: 0 for the
    greedy start alone, None for no limit. Without a `time_limit` the result is repeatable.
    `progress` gets the best height and the bound about ten times a second.
    """
    problem.check_pins()
    offsets = np.empty(len(problem), np.int64)
    try:
        height, bound, steps = _native.place(
            problem.table,
            problem.gaps,
            problem.overlaps,
            offsets,
            -1 if capacity is None else max(0, min(capacity, INT64_MAX)),
            INT64_MAX if nodes is None else min(nodes * _STEPS_PER_NODE, INT64_MAX),
            math.inf if time_limit is None else time_limit,
            seed % 2**64,
            progress or (lambda height, bound: None),
        )
    except _native.PinConflict as conflict:
        first, second = conflict.args
        raise ProblemError(
            f"buffers {problem.ids[first]!r} and {problem.ids[second]!r} are pinned to the same "
            "bytes while both are live. Change or remove the offset of one.",
            first,
            second,
        ) from None
    return Solution(tuple(offsets.tolist()), height, bound, steps // _STEPS_PER_NODE)
