"""Quantised functions of one operand: a table at 8 bits, and arithmetic at 16."""

from functools import cache

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node
from ir.ops.elementwise import Sigmoid, Tanh, Unary
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.quantised.blockwise import Compute, Widening
from planner.targets.numpy.kernels.quantised.rescale import Rescaler
from planner.targets.shared.fixed_point.functions import sigmoid_table
from planner.targets.shared.fixed_point.scaling import Rescale
from planner.targets.shared.fixed_point.unary import (
    RAMPS,
    Ramp,
    SigmoidInput,
    ramp,
    sigmoid_input,
    unary_function,
    unary_table,
)

SQUASH_WIDENING = Widening(4)


@kernel(Unary, numbers="quantised")
def unary(node: Node) -> Kernel:
    if node.operands[0].type.dtype is DType.INT16:
        if isinstance(node.op, RAMPS):
            lines = ramp(node)
            return Widening(3).kernel(node, lambda: _ramp(lines))
        if isinstance(node.op, Sigmoid | Tanh):
            scaling = sigmoid_input(node)
            return SQUASH_WIDENING.kernel(node, lambda: squash(scaling, isinstance(node.op, Tanh)))
    unary_function(node)
    return Widening(2).kernel(node, lambda: _look_up(np.array(unary_table(node), np.int8)))


def _look_up(table: Array) -> Compute:
    def compute(x: Array, spare: Array) -> Array:
        x += 128
        found = np.ndarray(x.shape, table.dtype, spare.data)
        return table.take(x, out=found, mode="clip")

    return compute


def _ramp(lines: Ramp) -> Compute:
    positive = Rescaler(Rescale((lines.positive,), lines.zero_point, lines.low, lines.high))
    negative = Rescaler.of(lines.negative)

    def compute(x: Array, below: Array, spare: Array) -> None:
        x -= lines.input_zero_point
        if lines.mirrored:
            np.abs(x, out=x)
        np.minimum(x, 0, out=below)
        x -= below
        positive.multiply(x, spare)
        negative.multiply(below, spare)
        below *= lines.sign
        x += below
        positive.finish(x)

    return compute


@cache
def _segments(is_tanh: bool) -> tuple[Array, Array]:
    """The start and the slope of each segment, less one half. The last is flat, at the limit."""
    points = np.array(sigmoid_table(), np.int64)
    starts = (points - (1 << 15)) << (8 if is_tanh else 9)
    starts[-1] = 0x7FFF << 8 if is_tanh else 0x7FFE << 9
    return starts, np.diff(points, append=points[-1])


def squash(scaling: SigmoidInput, is_tanh: bool) -> Compute:
    """The 16-bit sigmoid or tanh, which is `2 * sigmoid(2 * x) - 1`. Takes `SQUASH_WIDENING`."""
    starts, slopes = _segments(is_tanh)
    fraction_bits, result_shift, centre = (8, 8, 0) if is_tanh else (9, 10, 1 << 24)

    def compute(x: Array, sign: Array, index: Array, found: Array) -> None:
        x *= scaling.multiplier
        x += (1 << scaling.shift) >> 1
        x >>= scaling.shift
        np.right_shift(x, 63, out=sign)
        np.abs(x, out=x)
        np.right_shift(x, fraction_bits, out=index)
        x &= (1 << fraction_bits) - 1
        x *= slopes.take(index, out=found, mode="clip")
        x += starts.take(index, out=found, mode="clip")
        x ^= sign
        x += centre + (1 << (result_shift - 1))
        x >>= result_shift

    return compute
