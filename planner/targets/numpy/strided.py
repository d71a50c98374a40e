"""Element-wise work on views of one arena, without the copies that numpy would hide.

numpy copies a whole operand when it can't cheaply prove that it is disjoint from the result, as
with two column ranges of one matrix. Such work is done in blocks, which bounds the copy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ir.dtypes import Array
from planner.targets.numpy.calls import Calls
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    NumpyType,
    Scratch,
    blocks,
    scratch_count,
    scratch_size,
)

TEMPORARY_BYTES = 32 << 10
"""The largest temporary array that a kernel lets numpy make."""


@dataclass(frozen=True)
class Formula:
    """Element-wise work, called as `apply(*operands, *spare, out=out)` on arrays of one shape.

    `out` may be any of the operands, so it is written only once they have been read.
    """

    apply: Callable[..., object]
    spare: tuple[NumpyType, ...] = ()
    """The dtypes of the arrays that it needs for intermediate values."""

    def scratch_bytes(self, count: int) -> int:
        """What it can put to use on `count` elements. It works with that of one element."""
        return min(scratch_size(count, *self.spare), CACHE_BYTES)


def assign(source: Array, out: Array) -> None:
    out[...] = source


COPY = Formula(assign)


def is_same_view(left: Array, right: Array) -> bool:
    """Whether both put every element at the same address."""
    return left is right or (
        left.shape == right.shape
        and left.dtype == right.dtype
        and np.may_share_memory(left, right)
        and left.ctypes.data == right.ctypes.data
        and all(
            a == b or dim == 1
            for dim, a, b in zip(left.shape, left.strides, right.strides, strict=True)
        )
    )


def indexed(array: Array, *index: Any) -> Array:
    """`array[index]`, for the mixed indices that numpy's type stubs don't know."""
    part: Array = array[index]
    return part


def try_reshape(array: Array, shape: Sequence[int]) -> Array | None:
    """A view of that shape, if the strides allow one."""
    try:
        return array.reshape(shape, copy=False)
    except ValueError:
        return None


def map_calls(
    formula: Formula, operands: Sequence[Array], out: Array, scratch: Array | None = None
) -> Calls:
    """Apply the formula to operands that broadcast to `out`, all with any strides."""
    limit = out.size
    for each in operands:
        if each is not out and np.may_share_memory(each, out):
            operands = [out if is_same_view(other, out) else other for other in operands]
            if not is_same_view(each, out):
                limit = TEMPORARY_BYTES // max(other.itemsize for other in (out, *operands))
    if not formula.spare and limit >= out.size:
        yield partial(formula.apply, *operands, out=out)
        return
    if formula.spare and scratch is not None:
        limit = min(limit, scratch_count(min(scratch.size, CACHE_BYTES), *formula.spare))
    whole, *wholes = _in_memory_order(out, operands)
    spare: dict[tuple[int, ...], list[Array]] = {}
    for block in blocks(whole.shape, limit):
        part = whole[block]
        if scratch is not None and part.shape not in spare:
            room = Scratch(scratch)
            spare[part.shape] = [room.take(part.shape, dtype) for dtype in formula.spare]
        parts = [part if each is whole else each[block] for each in wholes]
        yield partial(formula.apply, *parts, *spare.get(part.shape, ()), out=part)


def copy_calls(source: Array, out: Array) -> Calls:
    """Copy, with broadcasting and casting, unless the elements are in place already."""
    if not out.size or is_same_view(source, out):
        return
    if np.may_share_memory(source, out):
        yield from map_calls(COPY, [source], out)
    else:
        yield partial(assign, source, out)


def _in_memory_order(out: Array, operands: Sequence[Array]) -> list[Array]:
    """`out` and the operands, with one shape, whose axes are in the order of `out`'s strides."""
    shape = out.shape or (1,)
    lifted = out.reshape(shape)
    order = sorted(range(len(shape)), key=lambda axis: -abs(lifted.strides[axis]))
    whole = lifted.transpose(order)
    others = (whole if e is out else np.broadcast_to(e, shape).transpose(order) for e in operands)
    return [whole, *others]
