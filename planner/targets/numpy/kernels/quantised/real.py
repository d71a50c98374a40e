"""Quantised operators that compute in float32, a block at a time, as ONNX defines them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.op import Op
from ir.ops import elementwise as ops
from ir.ops.normalisation import Softmax
from ir.ops.spatial import Pool
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    Widening,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.patches import Patches, channels_last, window_axes
from planner.targets.numpy.kernels.quantised.pooling import count_taps, with_counted_padding
from planner.targets.numpy.kernels.quantised.softmax_rows import SoftmaxRows
from planner.targets.numpy.scratch import blocks, extents
from planner.targets.shared.fixed_point.real import (
    EXPONENTIAL_BITS,
    exponential_tables,
    real_parameters,
)
from planner.targets.shared.fixed_point.scaling import Affine, supported


def _prelu(a: Array, b: Array, spare: Array) -> None:
    b *= np.minimum(a, 0, out=spare)
    np.maximum(a, 0, out=a)
    a += b


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Array], object]:
    return lambda a, b: ufunc(a, b, out=a)


_OPERATIONS: dict[type[Op], Callable[..., object]] = {
    ops.Requantise: lambda x: None,
    ops.Add: _in_place(np.add),
    ops.Sub: _in_place(np.subtract),
    ops.Mul: _in_place(np.multiply),
    ops.Div: _in_place(np.divide),
    ops.Max: _in_place(np.maximum),
    ops.Min: _in_place(np.minimum),
    ops.PRelu: _prelu,
}


def _dequantise(x: Array, source: Affine) -> None:
    if source.zero_point:
        x -= source.zero_point
    if source.scale != 1:
        x *= source.scale


def _store(steps: Array, result: Affine) -> None:
    # Unlike `maximum`, this turns a NaN into the lowest value.
    np.fmax(steps, result.low - result.zero_point, out=steps)
    np.fmin(steps, result.high - result.zero_point, out=steps)
    np.rint(steps, out=steps)
    steps += result.zero_point


@kernel(ops.Requantise, ops.Binary, numbers="float32")
def elementwise(node: Node) -> Kernel:
    parameters = real_parameters(node)
    operation = _OPERATIONS[type(node.op)]

    def compute(*widened: Array) -> None:
        with np.errstate(all="ignore"):
            for x, source in zip(widened, parameters.operands, strict=False):
                _dequantise(x, source)
            operation(*widened)
            np.divide(widened[0], parameters.result.scale, out=widened[0])
        _store(widened[0], parameters.result)

    count = len(node.operands) + isinstance(node.op, ops.PRelu)
    return Widening(count, np.float32).kernel(node, lambda: compute)


@kernel(Pool, numbers="float32")
def average_pool(node: Node) -> Kernel:
    op, parameters = node.op, real_parameters(node)
    assert isinstance(op, Pool)
    supported(op.reduction == "average", "a maximum is not rounded")
    (source,), result = parameters.operands, parameters.result

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        x, y = (channels_last(each, op.channels_last) for each in (operands[0], results[0]))
        axes = window_axes(op.window, x.shape[1:-1])
        counted = with_counted_padding(op, axes) if op.counted_before else axes
        patches = Patches(x, axes, source.zero_point)
        totals, terms = lanes(scratch, 2, np.float32)

        def run() -> None:
            for box in blocks(y.shape, totals.size):
                total, term = shaped(totals, extents(box)), shaped(terms, extents(box))
                total.fill(0)
                # One tap at a time, since the order of a float sum decides its ties.
                for tap in blocks(op.window.size, 1):
                    _dequantise(patches.by_tap(terms, box[:-1], tap, box[-1]), source)
                    total += term
                count_taps(term, box, counted)
                total /= np.maximum(term, 1, out=term)
                total /= result.scale
                _store(total, result)
                np.copyto(y[box], total, casting="unsafe")

        return run

    size = max(math.prod(node.results[0].type.static_shape), 1)
    return Kernel(blockwise_contract(node, WORD * size), bind)


@kernel(Softmax, numbers="float32")
def softmax(node: Node) -> Kernel:
    op, result = node.op, real_parameters(node).result
    assert isinstance(op, Softmax)
    supported(0 < op.beta < math.inf, "its beta must be positive")
    return _FloatRows.kernel(node, partial(_FloatRows, node, result))


class _FloatRows(SoftmaxRows):
    column_count = 3

    def __init__(self, node: Node, result: Affine, length: int, scratch: Array) -> None:
        super().__init__(length, scratch)
        self._low, self._high = (each.astype(np.int64) for each in exponential_tables(node))
        self._result = result

    def normalise(self, x: Array, y: Array) -> None:
        peak, total, spare = self._peak_and_spares(x)
        total.fill(0)
        for _, block in self._exponentials(x, peak):
            total += np.add.reduce(block, -1, out=spare, keepdims=True)
        factor = shaped(self._columns[2].view(np.float32), total.shape)
        np.copyto(factor, total, casting="unsafe")
        factor *= self._result.scale
        np.reciprocal(factor, out=factor)
        for part, block in self._exponentials(x, peak):
            steps = shaped(self._blocks[0].view(np.float32), block.shape)
            np.copyto(steps, block, casting="unsafe")
            steps *= factor
            _store(steps, self._result)
            np.copyto(y[..., part], steps, casting="unsafe")

    def _exponentials(self, x: Array, peak: Array) -> Iterator[tuple[slice, Array]]:
        for part, distance, index, power in self._pieces(x):
            np.subtract(peak, distance, out=distance)
            self._low.take(np.bitwise_and(distance, 255, out=index), out=power, mode="clip")
            if len(self._high) > 1:
                distance >>= 8
                power *= self._high.take(distance, out=index, mode="clip")
                power >>= EXPONENTIAL_BITS
            yield part, power
