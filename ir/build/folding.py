"""Computing ahead of time what depends only on constants, as far as that is cheap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.limits import MAX_FOLDED_BYTES, MAX_FOLDED_GROWTH, MAX_FOLDED_PRODUCTS
from ir.op import Op, ViewOp
from ir.ops.elementwise import Cast, Elementwise
from ir.ops.integer import DequantiseLinear
from ir.ops.views import Broadcast, Identity, Reshape, Slice, Split, Transpose
from ir.rewrite import symbols_in

Evaluate = Callable[[Node, Sequence[Array]], Sequence[Array]]
"""Computes a node from its operands' stored values, or raises `UnsupportedError`."""

_FREE_BYTES = 128 << 20
# Enough to turn 4-bit weights into float32 by way of int8.
_BYTES_PER_WEIGHT_BYTE = 16


class Folder:
    """Folds one model's nodes. The work is in proportion to its weights, never its activations."""

    def __init__(self, evaluate: Evaluate, weight_bytes: Callable[[], int]) -> None:
        """`weight_bytes` tells how much of the model's weights has been read so far."""
        self._compute = evaluate
        self._weight_bytes = weight_bytes
        self._folded_bytes = 0

    @property
    def _room_bytes(self) -> int:
        """A small file can't make itself large."""
        earned = _FREE_BYTES + _BYTES_PER_WEIGHT_BYTE * self._weight_bytes()
        return min(earned, MAX_FOLDED_BYTES) - self._folded_bytes

    def fold(self, node: Node) -> Sequence[Array] | None:
        """The stored values of the results, or None if the node is to be computed at run time."""
        values = [each.value for each in node.operands if each.value is not None]
        if len(values) < len(node.operands) or node.op.has_effects or node.bodies:
            return None
        if node.op.measured_dims() or symbols_in(node):
            return None
        is_packed = any(each.type.dtype.is_packed for each in (*node.operands, *node.results))
        if isinstance(node.op, ViewOp) and not is_packed:
            views = view_of(node.op, values[0])
            if views is not None:
                return views
        if isinstance(node.op, Identity | Reshape) and is_packed:
            return values
        if isinstance(node.op, Elementwise) and not is_packed:
            return self._fold_distinct(node, values)
        return self._evaluate(node, values)

    def _fold_distinct(self, node: Node, values: Sequence[Array]) -> Sequence[Array] | None:
        """Compute once along the axes that every operand only repeats."""
        values = [distinct(value) for value in values]
        operands = tuple(
            Tensor(each.name, each.type.with_shape(value.shape), value)
            for each, value in zip(node.operands, values, strict=True)
        )
        (whole,) = node.results
        (reduced,) = node.op.infer(tuple(each.type for each in operands))
        kind = whole.type.with_shape(reduced.shape)
        small = replace(node, operands=operands, results=(replace(whole, type=kind),))
        results = self._evaluate(small, values)
        return results and [np.broadcast_to(results[0], whole.type.static_shape)]

    def _evaluate(self, node: Node, values: Sequence[Array]) -> Sequence[Array] | None:
        stored = sum(
            distinct(value).size * 8 // min(each.type.dtype.bits, 8)
            for each, value in zip(node.operands, values, strict=True)
        )
        largest = max(fixed(each.type.size) for each in (*node.operands, *node.results))
        nbytes = sum(each.type.nbytes for each in node.results)
        products = node.multiply_accumulates
        if (
            largest > stored + MAX_FOLDED_GROWTH
            or nbytes > self._room_bytes
            or products > MAX_FOLDED_PRODUCTS
        ):
            return None
        try:
            results = self._compute(node, values)
        except UnsupportedError:
            return None
        self._folded_bytes += nbytes
        return results


def widens_weights(node: Node) -> bool:
    """Whether it makes floats of a narrower constant, which its reader may take as it is."""
    if not isinstance(node.op, Cast | DequantiseLinear):
        return False
    is_narrow = isinstance(node.op, DequantiseLinear) or (
        node.operands[0].type.dtype is DType.FLOAT16 and node.op.dtype is DType.FLOAT32
    )
    return is_narrow and all(each.is_constant for each in node.operands)


def distinct(value: Array) -> Array:
    """The array with each axis that only repeats an element cut to that one."""
    if 0 not in value.strides or not math.prod(value.shape):
        return value
    return value[tuple(slice(None if stride else 1) for stride in value.strides)]


def view_of(op: Op, value: Array) -> list[Array] | None:
    """The results of a view operator with fixed sizes, if numpy can give them without a copy."""
    match op:
        case Identity():
            return [value]
        case Transpose(permutation):
            return [value.transpose(permutation)]
        case Broadcast(shape):
            return [np.broadcast_to(value, fixed_shape(shape))]
        case Split(axis, sizes):
            return list(np.split(value, np.cumsum(fixed_shape(sizes))[:-1], axis))
        case Slice(starts, sizes):
            for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
                outer = (slice(None),) * axis
                value = value[*outer, fixed(start) :: op.all_steps[axis]][*outer, : fixed(size)]
            return [value]
        case Reshape(shape):
            try:
                return [np.reshape(value, fixed_shape(shape), copy=False)]
            except ValueError:
                return None
    return None
