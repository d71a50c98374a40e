"""Placing buffers whose lifetimes the caller already knows."""

import math
import os
from collections.abc import Callable, Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ir.errors import BudgetError, InputError, VerificationError
from passes.placement import Buffer, Gap, Problem, Solution, place
from passes.placement.problem import UNPINNED, integer_table
from passes.placement.validate import find_violation
from planner.formats.files import PathLike
from planner.formats.lifetimes import read_trace
from planner.formats.sizes import format_exact_size, parse_size

__all__ = ["Buffer", "CapacityError", "Gap", "Solution", "solve"]

DEFAULT_SECONDS = 10.0


class CapacityError(BudgetError):
    """No placement was found within the capacity."""

    def __init__(self, solution: Solution, capacity: int) -> None:
        super().__init__(solution, capacity)
        self.solution = solution
        """The lowest placement found, which is valid but too high."""
        self.capacity = capacity

    @property
    def infeasible(self) -> bool:
        """Whether it is proved that nothing fits. If not, more effort may find a fit."""
        return self.solution.lower_bound > self.capacity

    def __str__(self) -> str:
        capacity, best = format_exact_size(self.capacity), format_exact_size(self.solution.height)
        if self.infeasible:
            return (
                f"infeasible: every placement needs at least {self.solution.lower_bound:,} bytes, "
                f"and the capacity is {capacity}. A capacity of {best} is enough."
            )
        return (
            f"no placement was found within {capacity}, though one may exist. "
            f"The best found takes {best}. Allow more time, or raise the capacity."
        )


def solve(
    buffers: Iterable[Buffer] | PathLike | None = None,
    *,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    size: ArrayLike | None = None,
    alignment: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    capacity: int | str | None = None,
    time_limit: float | None = None,
    nodes: int | None = None,
    seed: int = 0,
) -> Solution:
    """Gives each buffer an offset, so that no two that are live together share a byte.

    Give `Buffer` objects, the path of a lifetimes CSV, or the arrays `lower`, `upper` and
    `size`. With arrays, `alignment` is optional, and so is `offset`, where -1 means not pinned.

    With a `capacity` it stops at the first fit, and raises `CapacityError` if it finds none.
    Without one it minimises. The search ends at a proof, after `time_limit` seconds, or after
    `nodes` of work. With neither limit it takes at most 10 s; with only `nodes` it is repeatable.
    """
    arrays = {
        "lower": lower,
        "upper": upper,
        "size": size,
        "alignment": alignment,
        "offset": offset,
    }
    given = {name: array for name, array in arrays.items() if array is not None}
    if buffers is None:
        return solve_problem(_from_arrays(given), capacity, time_limit, nodes, seed)
    if given:
        raise InputError(f"both buffers and {next(iter(given))}= were given. Give only one.")
    if not isinstance(buffers, str | os.PathLike):
        return solve_problem(_from_objects(buffers), capacity, time_limit, nodes, seed)
    trace = read_trace(buffers)
    with trace.naming_rows():
        return solve_problem(trace.problem, capacity, time_limit, nodes, seed)


def solve_problem(
    problem: Problem,
    capacity: int | str | None = None,
    time_limit: float | None = None,
    nodes: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Solution:
    """`place`, with its arguments checked before and its result after."""
    capacity = parse_size(capacity) if isinstance(capacity, str) else _count("capacity", capacity)
    solution = place(
        problem,
        capacity=capacity,
        nodes=_count("nodes", nodes),
        time_limit=seconds_allowed(time_limit, nodes),
        seed=_count("seed", seed) or 0,
        progress=progress,
    )
    if violation := find_violation(problem, np.array(solution.offsets, np.int64)):
        raise VerificationError(f"{violation.message}. This is a fault in the solver: report it.")
    if capacity is not None and solution.height > capacity:
        raise CapacityError(solution, capacity)
    return solution


def seconds_allowed(time_limit: float | None, nodes: int | None) -> float:
    if time_limit is None:
        return DEFAULT_SECONDS if nodes is None else math.inf
    if not isinstance(time_limit, Real) or not float(time_limit) >= 0:
        raise InputError(f"the time limit is {time_limit!r}. Give zero or more seconds.")
    return float(time_limit)


def _count(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"{name} is {value!r}. Give a whole number, zero or more.")
    return int(value)


def _from_objects(buffers: Iterable[Buffer]) -> Problem:
    items = list(buffers) if isinstance(buffers, Iterable) else [None]
    if not all(isinstance(item, Buffer) for item in items):
        raise InputError(
            "buffers must be a list of planner.Buffer objects or a path. "
            "Give arrays by name: solve(lower=..., upper=..., size=...)."
        )
    for item in items:
        if not isinstance(item.gaps, tuple | list) or not all(
            isinstance(gap, Gap) and isinstance(gap.window, tuple | list | None)
            for gap in item.gaps
        ):
            raise InputError(
                f"buffer {item.id!r} has the gaps {item.gaps!r}. "
                "Give a list of planner.Gap, whose window is None or (low, high)."
            )
    return Problem.of(items)


def _from_arrays(given: dict[str, ArrayLike]) -> Problem:
    if missing := [name for name in ("lower", "upper", "size") if name not in given]:
        raise InputError(f"{missing[0]}= is missing. Give buffers, or lower, upper and size.")
    arrays = {"alignment": 1, "offset": UNPINNED, **given}
    # Lists stay Python integers, since numpy would turn very large ones into floats.
    columns = [
        np.asarray(arrays[name], object if isinstance(arrays[name], list | tuple) else None)
        for name in ("lower", "upper", "size", "alignment", "offset")
    ]
    shapes = {column.shape for column in columns if column.ndim > 0}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise InputError(
            f"the shapes of {', '.join(given)} don't match. Give 1-D arrays of one length."
        )
    columns = list(np.broadcast_arrays(*columns))
    ids = list(map(str, range(len(columns[0]))))
    if all(np.can_cast(column.dtype, np.int64) for column in columns):
        table = np.stack(columns, axis=1, dtype=np.int64)
    else:
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        table = integer_table(rows, len(columns), ids, lambda row: row)
    return Problem(ids, table, np.empty((0, 5), np.int64), np.empty((0, 3), np.int64))
