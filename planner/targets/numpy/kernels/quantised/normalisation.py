"""The quantised softmax and L2 normalisation: passes for a row's statistics, then its results."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node
from ir.ops.normalisation import Softmax, UnitLength
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    replaceable,
)
from planner.targets.numpy.kernels.quantised.rescale import Rescaler, saturate
from planner.targets.numpy.kernels.quantised.softmax_rows import SoftmaxRows
from planner.targets.numpy.scratch import blocks
from planner.targets.shared.fixed_point.functions import exp_table, inverse_root
from planner.targets.shared.fixed_point.reduction import UNIT_LENGTH_BITS, unit_length_zero_point
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale
from planner.targets.shared.fixed_point.softmax import (
    SUM_BITS,
    SoftmaxParameters,
    exponentials,
    int8_reciprocal,
    int16_reciprocal,
    softmax_parameters,
)

_Exponential = Callable[[Array, Array, Array], None]
"""Turns a block of `x - maximum` into its exponentials, with two spares."""


@kernel(Softmax, numbers="quantised")
def softmax(node: Node) -> Kernel:
    return _FixedPointRows.kernel(node, partial(_FixedPointRows, node, softmax_parameters(node)))


class _FixedPointRows(SoftmaxRows):
    column_count = 4

    def __init__(
        self, node: Node, parameters: SoftmaxParameters, length: int, scratch: Array
    ) -> None:
        super().__init__(length, scratch)
        self._parameters = parameters
        self._is_int8 = node.operands[0].type.dtype is DType.INT8
        self._reciprocal: Callable[[int], tuple[int, int]]
        if self._is_int8:
            self._exponential = _int8_exponential(parameters.multiplier)
            self._reciprocal = partial(int8_reciprocal, result_bits=node.results[0].type.dtype.bits)
        else:
            self._exponential = _int16_exponential(parameters.multiplier)
            self._reciprocal = int16_reciprocal

    def normalise(self, x: Array, y: Array) -> None:
        peak, factor, shift, spare = self._peak_and_spares(x)
        factor.fill(0)
        for _, block in self._exponentials(x, peak):
            if self._is_int8:
                block += 1 << (SUM_BITS - 1)
                block >>= SUM_BITS
            factor += np.add.reduce(block, -1, out=spare, keepdims=True)
        for row in range(factor.size):
            factor.flat[row], shift.flat[row] = self._reciprocal(int(factor.flat[row]))
        np.left_shift(1, shift, out=spare)
        spare >>= 1
        for part, block in self._exponentials(x, peak):
            block *= factor
            if self._is_int8:
                block += 1 << 30
                block >>= 31
            block += spare
            block >>= shift
            block += self._parameters.low
            saturate(block, self._parameters.low, self._parameters.high)
            np.copyto(y[..., part], block, casting="unsafe")

    def _exponentials(self, x: Array, peak: Array) -> Iterator[tuple[slice, Array]]:
        for part, block, first, second in self._pieces(x):
            block -= peak
            self._exponential(block, first, second)
            yield part, block


def _int8_exponential(multiplier: Multiplier) -> _Exponential:
    table = np.array(exponentials(multiplier), np.int64)

    def exponential(x: Array, distance: Array, _: Array) -> None:
        table.take(np.negative(x, out=distance), out=x, mode="clip")

    return exponential


@cache
def _exp_segments() -> tuple[Array, Array]:
    points = np.array(exp_table(), np.int64)
    return points, np.diff(points)


def _int16_exponential(multiplier: Multiplier) -> _Exponential:
    rescaler = Rescaler.of(multiplier)
    starts, slopes = _exp_segments()

    def exponential(x: Array, index: Array, found: Array) -> None:
        rescaler.multiply(x, index)
        x += 65535
        saturate(x, 0, 65535)
        np.right_shift(x, 7, out=index)
        x &= 127
        x *= slopes.take(index, out=found, mode="clip")
        x += 64
        x >>= 7
        x += starts.take(index, out=found, mode="clip")

    return exponential


@kernel(UnitLength, numbers="quantised")
def unit_length(node: Node) -> Kernel:
    zero_point, length = unit_length_zero_point(node), node.operands[0].type.static_shape[-1]

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        (x,), (y,), (space, spare) = operands, results, lanes(scratch, 2)

        def centred(row: Array) -> Iterator[tuple[slice, Array]]:
            for (part,) in blocks(row.shape, space.size):
                block = space[: part.stop - part.start]
                np.copyto(block, row[part])
                block -= zero_point
                yield part, block

        def run() -> None:
            for index in np.ndindex(x.shape[:-1]):
                root = inverse_root(sum(int(block @ block) for _, block in centred(x[index])))
                factor = Multiplier(root.value, root.shift + UNIT_LENGTH_BITS)
                rescale = Rescaler(Rescale((factor,), 0, -128, 127))
                for part, block in centred(x[index]):
                    rescale(block, spare[: block.size])
                    np.copyto(y[index][part], block, casting="unsafe")

        return run

    return Kernel(blockwise_contract(node, 2 * WORD * max(length, 1), replaceable(node)), bind)
