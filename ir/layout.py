"""Affine index maps: where element `i` of a tensor is, as `offset + sum(i * strides)`.

The unit is the caller's choice, bytes or elements: every map here is linear in it.
"""

from functools import lru_cache
from typing import NamedTuple

from ir.dims import Dim, Shape, upper


class Layout(NamedTuple):
    offset: Dim
    strides: Shape


def align(nbytes: int, alignment: int) -> int:
    return -(-nbytes // alignment) * alignment


@lru_cache(maxsize=4096)
def dense_strides(shape: Shape, unit: Dim = 1) -> Shape:
    strides = []
    for dim in reversed(shape):
        strides.append(unit)
        unit = unit * (dim or 1)
    return tuple(reversed(strides))


def same_strides(shape: Shape, left: Shape, right: Shape) -> bool:
    """Whether both address the same elements. An axis of one element may have any stride."""
    return (
        left == right
        or all(a == b or dim == 1 for dim, a, b in zip(shape, left, right, strict=True))
        or 0 in shape
    )


def is_dense(shape: Shape, strides: Shape, unit: int = 1) -> bool:
    return same_strides(shape, strides, dense_strides(shape, unit))


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape, unit: int) -> Shape | None:
    """Strides that read the same elements in the same order as `new_shape`, if there are any."""
    if is_dense(shape, strides, unit):
        return dense_strides(new_shape, unit)
    runs = _runs(shape, strides)
    result = []
    taken: Dim = 1
    for dim in reversed(new_shape):
        if dim != 1 and runs and taken == runs[-1][0]:
            runs.pop()
            taken = 1
        if not runs:
            return None
        result.append(runs[-1][1] * taken)
        taken *= dim
        if upper(taken) > upper(runs[-1][0]):
            return None
    return tuple(reversed(result)) if len(runs) == 1 and taken == runs[0][0] else None


def _runs(shape: Shape, strides: Shape) -> list[tuple[Dim, Dim]]:
    """Neighbouring axes merged into evenly spaced runs: (count, stride), outermost first."""
    runs: list[tuple[Dim, Dim]] = []
    for dim, stride in zip(shape, strides, strict=True):
        if dim == 1:
            continue
        if runs and runs[-1][1] == dim * stride:
            runs[-1] = (runs[-1][0] * dim, stride)
        else:
            runs.append((dim, stride))
    return runs
