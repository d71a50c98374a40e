"""Checks offsets against a problem. It shares no code with the solver, so that it can judge it."""

from dataclasses import dataclass

import numpy as np

from passes.placement.problem import UNPINNED, Integers, Problem


@dataclass(frozen=True)
class Violation:
    message: str
    buffers: tuple[int, ...]


def find_violation(
    problem: Problem, offsets: Integers, capacity: int | None = None
) -> Violation | None:
    """One thing that is wrong with the placement, if anything is. No overlap is excused."""
    faults = {
        "is at a negative offset": offsets < 0,
        "is at an offset that breaks its alignment": offsets % problem.alignment != 0,
        "is not where it is pinned": (problem.pin != UNPINNED) & (offsets != problem.pin),
    }
    if capacity is not None:
        faults[f"ends past the capacity of {capacity:,} bytes"] = offsets + problem.size > capacity
    for fault, faulty in faults.items():
        if faulty.any():
            index = int(faulty.argmax())
            return Violation(f"buffer {problem.ids[index]!r} {fault}", (index,))

    owner, lower, upper, low, high = _pieces(problem).T
    low, high = low + offsets[owner], high + offsets[owner]
    clash = _find_clash(*_ranks(lower, upper), *_ranks(low, high))
    if clash is None:
        return None
    pair = list(clash)
    first, second = sorted(owner[pair].tolist())
    return Violation(
        f"buffers {problem.ids[first]!r} and {problem.ids[second]!r} both take bytes "
        f"[{low[pair].max()}, {high[pair].min()}) at time {lower[pair].max()}",
        (first, second),
    )


def _pieces(problem: Problem) -> Integers:
    """A row for each stretch in which a buffer takes the same bytes, laid out as gaps are."""
    gaps, owner = problem.gaps, problem.gaps[:, 0]
    # Whole stretches run from each start of a life or end of a gap to the next of the reverse.
    owners = np.concatenate([np.arange(len(problem)), owner])
    starts = np.concatenate([problem.lower, gaps[:, 2]])
    ends = np.concatenate([problem.upper, gaps[:, 1]])
    by_start, by_end = np.lexsort((starts, owners)), np.lexsort((ends, owners))
    owners = owners[by_start]
    whole = [owners, starts[by_start], ends[by_end], np.zeros_like(owners), problem.size[owners]]
    pieces = np.concatenate([np.stack(whole, axis=1), gaps])
    return pieces[(pieces[:, 1] < pieces[:, 2]) & (pieces[:, 3] < pieces[:, 4])]


def _ranks(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    ranks = np.unique(np.concatenate([starts, ends]), return_inverse=True)[1].astype(np.int64)
    return ranks[: len(starts)], ranks[len(starts) :]


def _find_clash(
    lower: Integers, upper: Integers, low: Integers, high: Integers
) -> tuple[int, int] | None:
    """Two rectangles that intersect, in O(n log^2 n) however many are live at once.

    Two lifetimes meet only if one holds the other's start. Each lifetime is tiled with aligned
    blocks of 1, 2, 4... moments, and for each block length in turn, every rectangle is compared
    with the holders of the block in which it starts.
    """
    everyone = np.arange(len(lower))
    stride = 2 * len(lower)  # Above every rank, so block * stride + rank orders by both.
    untiled, left, right, home = everyone, lower, upper, lower
    while len(untiled):
        odd_left, odd_right = left % 2 == 1, right % 2 == 1
        holders = np.concatenate([untiled[odd_left], untiled[odd_right]])
        if len(holders):
            blocks = np.concatenate([left[odd_left], right[odd_right] - 1]) * stride
            order = np.argsort(blocks + low[holders])
            holders, blocks = holders[order], blocks[order]
            bottoms, tops = blocks + low[holders], blocks + high[holders]
            if (crowded := bottoms[1:] < tops[:-1]).any():
                return int(holders[crowded.argmax()]), int(holders[crowded.argmax() + 1])
            under = np.searchsorted(bottoms, home * stride + high) - 1
            hit = (under >= 0) & (tops[under] > home * stride + low) & (holders[under] != everyone)
            if hit.any():
                return int(holders[under[hit.argmax()]]), int(hit.argmax())
        left, right, home = (left + 1) // 2, right // 2, home // 2
        going_on = left < right
        untiled, left, right = untiled[going_on], left[going_on], right[going_on]
    return None
