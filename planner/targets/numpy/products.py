"""What matrix products and convolutions share: calling BLAS, and finishing its results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ir.dims import Dim, Shape, lower
from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.linalg import Product
from planner.targets.numpy.calls import Calls
from planner.targets.numpy.formulas import formula_for, working_type
from planner.targets.numpy.narrow import Codes, Factor, widen
from planner.targets.numpy.scratch import (
    ALIGNMENT,
    Block,
    NumpyType,
    Scratch,
    block_shape,
    blocks,
    scratch_size,
    tiles,
)
from planner.targets.numpy.strided import (
    TEMPORARY_BYTES,
    Formula,
    assign,
    is_same_view,
    map_calls,
)

_ALL = slice(None)
_ADD, _MULTIPLY = Formula(np.add), Formula(np.multiply)


def is_matrix(shape: Shape, strides: Shape) -> bool:
    """Whether BLAS reads the last two axes as they are. numpy copies any other matrix."""
    (rows, columns), (down, across) = shape[-2:], strides[-2:]
    return _is_row_major(rows, columns, down, across) or _is_row_major(columns, rows, across, down)


def _is_row_major(rows: Dim, columns: Dim, down: Dim, across: Dim) -> bool:
    return (columns == 1 or across == 1) and (rows == 1 or lower(down - columns) >= 0)


def holds_matrices(array: Array) -> bool:
    return is_matrix(array.shape, tuple(stride // array.itemsize for stride in array.strides))


def part_of(array: Array, block: Block) -> Array:
    """The part of a broadcast operand that a block of the result needs. Both have one rank."""
    return array[_needed(array.shape, block)]


def _needed(shape: Sequence[int], block: Block) -> Block:
    return tuple(s if n != 1 else _ALL for s, n in zip(block, shape, strict=True))


@dataclass(frozen=True, slots=True)
class Epilogue:
    """A product's epilogue. Every array has the rank of `out`, and broadcasts to it."""

    out: Array
    scale: Array | None = None
    bias: Array | None = None
    addend: Array | None = None
    activation: Formula | None = None

    @property
    def keeps_out(self) -> bool:
        """Whether `out` holds the addend, so that the sums must go elsewhere first."""
        return self.addend is not None and is_same_view(self.addend, self.out)

    def within(self, sums: Array, block: Block) -> "Epilogue":
        """The epilogue of one block, but for any addend, with its result left in `sums`."""
        scale, bias = (None if a is None else part_of(a, block) for a in (self.scale, self.bias))
        return Epilogue(sums, scale, bias, None, self.activation)

    def calls(self, sums: Array | None, block: Block, scratch: Array) -> Calls:
        """Turn `sums`, in scratch, into `out[block]`. None says that they are there already.

        They may have surplus at the end of an axis, which is cheaper to compute than to skip.
        """
        out = self.out[block]
        sums = out if sums is None else sums
        for formula, array in ((_MULTIPLY, self.scale), (_ADD, self.bias)):
            if array is not None:
                yield from map_calls(formula, (sums, part_of(array, block)), sums)
        if self.addend is not None:
            sums = _trimmed(sums, out)
            result = out if _is_like(sums, out) and not self.activation else sums
            yield from map_calls(_ADD, (sums, self.addend[block]), result)
            sums = result
        if self.activation:
            result = out if _is_like(sums, out) else sums
            yield from map_calls(self.activation, (sums,), result, scratch)
            sums = result
        if sums is not out:
            yield partial(assign, _trimmed(sums, out), out)


def _is_like(sums: Array, out: Array) -> bool:
    """Whether a step may write `out`. A narrow result is rounded once, at the end."""
    return sums.dtype == out.dtype and sums.shape == out.shape


def _trimmed(sums: Array, out: Array) -> Array:
    return sums if sums.shape == out.shape else sums[*map(slice, out.shape)]


@dataclass(frozen=True)
class ProductNode:
    """What a product's kernel needs to know of its node's epilogue."""

    op: Product
    wide: NumpyType
    """The dtype of the sums."""
    is_narrow: bool
    activation: Formula | None

    @staticmethod
    def of(node: Node) -> "ProductNode":
        op, dtype = node.op, node.results[0].type.dtype
        assert isinstance(op, Product)
        wide = working_type(dtype)
        if wide.kind not in "fiuc":
            raise UnsupportedError(f"no kernel multiplies matrices of {dtype}")
        activation = formula_for(op.activation, DType.of(wide)) if op.activation else None
        return ProductNode(op, wide, wide != dtype.numpy, activation)

    def in_place(self, node: Node) -> tuple[int, ...]:
        index = self.op.addend_index
        if index is None or node.operands[index] in node.operands[:index]:
            return ()
        return (index,)

    def spare_bytes(self, count: int) -> int:
        """What the activation can use on `count` sums."""
        return self.activation.scratch_bytes(count) if self.activation else 0

    def widening_bytes(self, depth: int, lines: int) -> int:
        """What `matmul_calls` needs to take this many rows and columns at a time."""
        sides = 2 if self.is_narrow else 1 if self.op.narrow else 0
        return sides * scratch_size(depth * lines, self.wide)

    def weights(self, operands: Sequence[Array], channel_axis: int) -> Factor:
        narrow = self.op.narrow
        return Codes.of(narrow, operands[1:], channel_axis) if narrow else operands[1]

    def epilogue(self, operands: Sequence[Array], out: Array, channels: Sequence[int]) -> Epilogue:
        """The epilogue, with scale and bias in the shape `channels`."""
        scale, bias = (
            None if index is None else operands[index].reshape(channels, copy=False)
            for index in (self.op.scale_index, self.op.bias_index)
        )
        return Epilogue(out, scale, bias, operands[-1] if self.op.addend else None, self.activation)


def matmul_calls(a: Factor, b: Factor, sums: Array, scratch: Array) -> Calls:
    """`sums = a @ b`. Operands of another dtype are widened in strips, in the scratch."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.dtype == b.dtype == sums.dtype:
        yield partial(np.matmul, a, b, sums)
        return
    widens_a, widens_b = a.dtype != sums.dtype, b.dtype != sums.dtype
    share = scratch.size // (widens_a + widens_b) // ALIGNMENT * ALIGNMENT
    lines = share // (max(a.shape[-1], 1) * sums.itemsize)
    height, width = sums.shape[-2:]
    rows = min(height, lines) if widens_a else height
    columns = min(width, lines) if widens_b else 0
    for batch in blocks(sums.shape[:-2], lines // max(rows * widens_a, columns, 1)):
        for (down,) in tiles((height,), (rows,)):
            room, out = Scratch(scratch), sums[*batch, down]
            narrow, right = _factors(a, b, (*batch, down, _ALL))
            left = narrow
            if widens_a:
                left = _take_like(room, narrow, sums.dtype)
                yield partial(widen, narrow, left)
            if columns:
                shape = (*right.shape[:-2], a.shape[-1], columns)
                strip = _take_like(room, right, sums.dtype, shape)
                yield partial(_by_strips, left, right, strip, out)
            else:
                yield from matmul_calls(left, right, out, scratch)


def _by_strips(a: Any, b: Factor, strip: Array, sums: Array) -> None:
    """One call for all the strips, since a small scratch makes thousands of them."""
    for start in range(0, b.shape[-1], strip.shape[-1]):
        across = slice(start, start + strip.shape[-1])
        wide = strip[..., : b.shape[-1] - start]
        widen(b[..., across], wide)
        np.matmul(a, wide, sums[..., across])


def _factors(a: Factor, b: Factor, block: Block) -> tuple[Factor, Factor]:
    """The rows of `a` and the columns of `b` that make one block of their product."""
    *batch, rows, columns = block
    a, b = (each[(None,) * (len(block) - each.ndim)] for each in (a, b))
    return a[_needed(a.shape, (*batch, rows, _ALL))], b[_needed(b.shape, (*batch, _ALL, columns))]


def product_calls(
    a: Factor, b: Factor, epilogue: Epilogue, wide: NumpyType, scratch: Array
) -> Calls:
    """`a @ b`, finished. The scratch is as `product_bytes` says."""
    out = epilogue.out
    is_narrow = wide != out.dtype
    if is_narrow or epilogue.keeps_out:
        # Half of the scratch is left for whatever else needs any.
        widens = is_narrow or a.dtype != b.dtype
        share = 2 if widens or (epilogue.activation and epilogue.activation.spare) else 1
        limit = scratch.size // share // ALIGNMENT * ALIGNMENT // wide.itemsize
        for block in _square_blocks(out.shape, limit):
            room = Scratch(scratch)
            sums = _take_like(room, out[block], wide)
            yield from matmul_calls(*_factors(a, b, block), sums, room.rest)
            yield from epilogue.calls(sums, block, room.rest)
        return
    is_entangled = any(isinstance(x, np.ndarray) and np.may_share_memory(x, out) for x in (a, b))
    limit = TEMPORARY_BYTES // out.itemsize if is_entangled else out.size
    for block in _square_blocks(out.shape, limit):
        yield from matmul_calls(*_factors(a, b, block), out[block], scratch)
        yield from epilogue.calls(None, block, scratch)


def product_bytes(product: ProductNode, depth: int, count: int, lines: int) -> int:
    """The scratch with which `product_calls` finishes `count` sums at a time."""
    other = max(product.spare_bytes(count), product.widening_bytes(depth, lines))
    if not (product.is_narrow or product.op.addend):
        return other
    sums = scratch_size(count, product.wide)
    return 2 * max(sums, other) if other or product.is_narrow else sums


def _take_like(room: Scratch, like: Factor, dtype: NumpyType, shape: Sequence[int] = ()) -> Array:
    """Matrices that are stored in the order of those in `like`, so that copying them is quick."""
    *batch, rows, columns = shape or like.shape
    if abs(like.strides[-1]) <= abs(like.strides[-2]):
        return room.take((*batch, rows, columns), dtype)
    return room.take((*batch, columns, rows), dtype).mT


def _square_blocks(shape: tuple[int, ...], limit: int) -> Iterator[Block]:
    """BLAS repacks both factors for every block, which costs least if blocks are square."""
    *batch, rows, columns = shape
    height = min(rows, max(math.isqrt(limit), limit // columns, 1))
    height = -(-rows // max(round(rows / height), -(-rows // limit)))
    (width,) = block_shape((columns,), limit // height)
    return tiles(shape, (*block_shape(batch, limit // (rows * columns)), height, width))
