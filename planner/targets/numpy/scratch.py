"""Sizing a kernel's scratch, carving arrays from it, and walking a tensor in blocks that fit."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from ir.dtypes import Array
from ir.graph import Node
from ir.layout import align
from ir.ops.linalg import Product

ALIGNMENT = 64
CACHE_BYTES = 384 << 10
"""Work that passes over a block several times is fastest while the block stays in the cache."""

# The larger a node, the smaller the share of its bytes that it may ask for: (share, up to).
_MODEST_SHARES = ((2, 32 << 10), (8, 192 << 10), (28, 448 << 10))

Block = tuple[slice, ...]
NumpyType = np.dtype[Any]


def aligned(nbytes: int) -> int:
    return align(nbytes, ALIGNMENT)


def scratch_size(count: int, *dtypes: DTypeLike) -> int:
    """The bytes that `Scratch.take` uses for one array of `count` elements of each dtype."""
    return sum(aligned(count * np.dtype(dtype).itemsize) for dtype in dtypes)


def scratch_count(nbytes: int, *dtypes: DTypeLike) -> int:
    """The inverse of `scratch_size`: the largest count that fits."""
    sizes = [np.dtype(dtype).itemsize for dtype in dtypes]
    count = nbytes // sum(sizes)
    while sum(aligned(count * size) for size in sizes) > nbytes:
        count -= 1
    return count


def modest_bytes(node: Node) -> int:
    """The scratch that a node may insist on: enough to amortise calls, but small beside it."""
    touched = sum(t.type.nbytes for t in (*node.operands, *node.results) if not t.is_constant)
    if isinstance(node.op, Product) and node.op.narrow:
        # Its weights pass through the scratch too.
        touched += node.operands[1].type.nbytes
    return aligned(max(min(touched // share, most) for share, most in _MODEST_SHARES))


class ScratchRange(TypedDict):
    """The fields of a `Contract` that are about scratch."""

    scratch_bytes: int
    optional_scratch_bytes: int
    wanted_scratch_bytes: int


def scratch_range(node: Node, least: int, most: int) -> ScratchRange:
    """For a kernel that can use anything between."""
    planned = max(least, min(most, modest_bytes(node)))
    return ScratchRange(
        scratch_bytes=planned,
        optional_scratch_bytes=planned - least,
        wanted_scratch_bytes=max(least, most),
    )


def fresh_scratch(nbytes: int) -> Array:
    """Aligned bytes on the heap, for running a kernel outside any arena."""
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + nbytes]


class Scratch:
    """Hands out aligned arrays from the front of a kernel's scratch."""

    __slots__ = ("_bytes", "_used")

    def __init__(self, scratch: Array) -> None:
        self._bytes = scratch
        self._used = 0

    def take(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        array: Array = np.ndarray(shape, dtype, self._bytes, min(self._used, self._bytes.size))
        self._used += aligned(array.nbytes)
        return array

    @property
    def rest(self) -> Array:
        """The bytes that have not been taken."""
        return self._bytes[self._used :]


def block_shape(shape: Sequence[int], limit: int) -> tuple[int, ...]:
    """An even block of at most `limit` elements, but at least one, with whole inner axes."""
    block = []
    for dim in reversed(shape):
        dim = max(dim, 1)
        pieces = -(-dim // max(limit, 1))
        block.append(-(-dim // pieces))
        limit //= dim
    return tuple(reversed(block))


def largest_block(
    shape: Sequence[int], need: Callable[[tuple[int, ...]], int], nbytes: int
) -> tuple[int, ...]:
    """The largest `block_shape` whose `need` is at most `nbytes`, or else a single element."""
    low, high = 1, math.prod(shape)
    if need(tuple(shape)) <= nbytes:
        return tuple(shape)
    while low < high:
        middle = (low + high + 1) // 2
        if need(block_shape(shape, middle)) <= nbytes:
            low = middle
        else:
            high = middle - 1
    return block_shape(shape, low)


def tiles(shape: Sequence[int], block: Sequence[int]) -> Iterator[Block]:
    """Slices that cover `shape` in order, each of at most the shape `block`.

    At rank 0 that is `()`, with which numpy gives a scalar and not a view: add an axis first.
    """
    if not shape:
        yield ()
        return
    dim, step = shape[-1], max(block[-1], 1)
    for outer in tiles(shape[:-1], block[:-1]):
        for start in range(0, dim, step):
            yield (*outer, slice(start, min(start + step, dim)))


def blocks(shape: Sequence[int], limit: int) -> Iterator[Block]:
    """Slices that cover `shape` in order, each of at most `limit` elements."""
    return tiles(shape, block_shape(shape, limit))


def extents(block: Block) -> tuple[int, ...]:
    return tuple(each.stop - each.start for each in block)
