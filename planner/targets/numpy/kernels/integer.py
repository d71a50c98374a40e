"""Quantised arithmetic whose scales and zero points are operands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.integer import DequantiseLinear, IntegerConv, IntegerMatMul, QuantiseLinear
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import FLOAT32, value_range
from planner.targets.numpy.images import filter_matrices, filters_are_matrix, grouped, tap_ranges
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.elementwise import formula_kernel
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Scratch,
    ScratchRange,
    block_shape,
    extents,
    scratch_range,
    scratch_size,
    tiles,
)
from planner.targets.numpy.strided import Formula

# numpy multiplies floats far faster than integers, and a float32 holds this many products of
# 9-bit differences exactly.
_EXACT_DEPTH = 256


@kernel(QuantiseLinear)
def _quantise(node: Node) -> Kernel:
    dtype = node.results[0].type.dtype
    if node.operands[0].type.dtype.is_packed or not dtype.is_integer or dtype.bits not in (8, 16):
        raise UnsupportedError("it quantises unpacked values, to integers of 8 or 16 bits")

    def apply(x: Array, scale: Array, zero: Array, real: Array, out: Array) -> None:
        real[...] = x
        real /= scale
        _store(real, zero, out)

    return formula_kernel(node, Formula(apply, (FLOAT32,)))


@kernel(DequantiseLinear)
def _dequantise(node: Node) -> Kernel:
    if any(each.type.dtype.is_packed for each in (*node.operands, *node.results)):
        raise UnsupportedError("it reads no packed values. Cast them to a wider type first")

    def apply(x: Array, scale: Array, zero: Array, real: Array, out: Array) -> None:
        real[...] = x
        real -= zero
        real *= scale
        out[...] = real

    return formula_kernel(node, Formula(apply, (FLOAT32,)))


def _store(real: Array, zero: Array, out: Array) -> None:
    np.rint(real, real)
    real += zero
    out[...] = real.clip(*value_range(out.dtype), out=real)


@dataclass(frozen=True, slots=True)
class _Blocking:
    """How many matrices, and how much of each product, are worked on at once."""

    batches: int
    rows: int
    columns: int
    depth: int
    gathered: int = 0
    """The bytes that each column takes before it is widened."""

    @property
    def nbytes(self) -> int:
        count = self.batches
        return (
            scratch_size(count * self.rows * self.columns, np.int32, np.int32, FLOAT32)
            + scratch_size(count * self.rows * self.depth, FLOAT32)
            + scratch_size(count * self.depth * self.columns, FLOAT32)
            + scratch_size(count * self.columns * self.gathered, np.uint8)
        )

    def within(self, nbytes: int) -> "_Blocking":
        """Halved until it fits, staying near a cube, which is what needs the least widening."""
        sizes = [self.batches, self.rows, self.columns, min(self.depth, _EXACT_DEPTH)]
        sizes = [max(size, 1) for size in sizes]
        while self._resized(sizes).nbytes > nbytes and max(sizes) > 1:
            axis = 0 if sizes[0] > 1 else sizes.index(max(sizes))
            sizes[axis] = -(-sizes[axis] // 2)
        return self._resized(sizes)

    def _resized(self, sizes: Sequence[int]) -> "_Blocking":
        batches, rows, columns, depth = sizes
        return _Blocking(batches, rows, columns, depth, self.gathered)

    def scratch_range(self, node: Node) -> ScratchRange:
        return scratch_range(node, self.within(0).nbytes, self.within(2 * CACHE_BYTES).nbytes)


def _product(
    factors: Sequence[Array], rest: Sequence[Array], out: Array, depth: int, scratch: Array
) -> None:
    """One block. `factors` is a, its zero, b and its zero; `rest` is bias, scale and zero."""
    a, a_zero, b, b_zero = factors
    room = Scratch(scratch)
    shape = (*a.shape[:-1], b.shape[-1])
    sums, whole, real = (room.take(shape, dtype) for dtype in (np.int32, np.int32, FLOAT32))
    sums.fill(0)
    for start in range(0, a.shape[-1], depth):
        part, wide = slice(start, start + depth), Scratch(room.rest)
        left = _centred(a[..., part], a_zero[..., part], wide)
        right = _centred(b[..., part, :], b_zero[..., part, :], wide)
        whole[...] = np.matmul(left, right, out=real)
        sums += whole
    sums, real = sums.reshape(out.shape), real.reshape(out.shape)
    if not rest:
        out[...] = sums
        return
    bias, scale, zero = rest
    sums += bias
    real[...] = sums
    real *= scale
    _store(real, zero, out)


def _centred(values: Array, zero: Array, room: Scratch) -> Array:
    wide = room.take(values.shape, FLOAT32)
    wide[...] = values
    if any(zero.strides):
        wide -= zero
    elif zero.flat[0]:
        wide -= zero.flat[0]
    return wide


@kernel(IntegerMatMul)
def _matmul(node: Node) -> Kernel:
    *batch, rows, columns = node.results[0].type.static_shape
    depth = node.operands[0].type.static_shape[-1]
    blocking = _Blocking(math.prod(batch), rows, columns, depth)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        out, step = results[0], blocking.within(scratch.size)
        a, a_zero = (np.broadcast_to(operands[i], (*batch, rows, depth)) for i in (0, 2))
        b, b_zero = (np.broadcast_to(operands[i], (*batch, depth, columns)) for i in (1, 3))
        rest = [np.broadcast_to(each, out.shape) for each in operands[4:]]
        for block in tiles(out.shape, (*block_shape(batch, step.batches), step.rows, step.columns)):
            left, right = block[:-1], (*block[:-2], slice(None), block[-1])
            factors = a[left], a_zero[left], b[right], b_zero[right]
            parts = [each[block] for each in rest]
            yield partial(_product, factors, parts, out[block], step.depth, scratch)

    scratch_needs = blocking.scratch_range(node)
    contract = Contract(any_strides, any_strides, **scratch_needs)
    return Kernel(contract, binder(work))


@kernel(IntegerConv)
def _conv(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, IntegerConv)
    _, filters, *positions = node.results[0].type.static_shape
    depth = math.prod(node.operands[1].type.static_shape[1:])
    blocking = _Blocking(op.groups, filters // op.groups, math.prod(positions), depth, depth)
    scratch_needs = blocking.scratch_range(node)
    reads = (any_strides, filters_are_matrix, *(any_strides for _ in node.operands[2:]))
    contract = Contract(reads, any_strides, **scratch_needs)
    return Kernel(contract, binder(partial(_conv_calls, op, blocking)))


def _conv_calls(
    op: IntegerConv,
    blocking: _Blocking,
    operands: Sequence[Array],
    results: Sequence[Array],
    scratch: Array,
) -> Calls:
    images, outs = (grouped(each, op.groups, False) for each in (operands[0], results[0]))
    weights, step = filter_matrices(operands[1], op.groups), blocking.within(scratch.size)
    x_zero, positions = operands[2], outs.shape[3:]
    w_zero, *rest = (
        np.broadcast_to(each, len(operands[1])).reshape(weights.shape[:2], copy=False)
        for each in operands[3:]
    )
    w_zero = np.broadcast_to(w_zero[..., None], weights.shape)
    rest = [each.reshape(*each.shape, *(1,) * len(positions)) for each in rest]
    for batch, groups, *at in tiles(
        (*outs.shape[:2], *positions), (1, step.batches, *block_shape(positions, step.columns))
    ):
        image, room = images[batch.start, groups], Scratch(scratch)
        windows = room.take((*image.shape[:2], *op.window.size, *extents(tuple(at))), image.dtype)
        yield partial(_gather_windows, op, image, x_zero, tuple(at), windows)
        columns = windows.reshape(len(image), blocking.depth, math.prod(extents(tuple(at))))
        for start in range(0, blocking.rows, step.rows):
            rows = (groups, slice(start, start + step.rows))
            factors = weights[rows], w_zero[rows], columns, np.broadcast_to(x_zero, columns.shape)
            out, parts = outs[batch.start][*rows, *at], [each[rows] for each in rest]
            yield partial(_product, factors, parts, out, step.depth, room.rest)


def _gather_windows(
    op: IntegerConv, image: Array, zero: Array, positions: tuple[slice, ...], windows: Array
) -> None:
    """Padding is the zero point, which stands for a real 0."""
    windows[...] = zero.astype(windows.dtype)
    inside = tuple(slice(0, dim) for dim in image.shape[2:])
    for tap, at, source in tap_ranges(op.window, positions, inside):
        under: tuple[int | slice, ...] = (*tap, *at)
        windows[:, :, *under] = image[:, :, *source]
