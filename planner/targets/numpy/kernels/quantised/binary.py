"""Quantised arithmetic and comparisons."""

from collections.abc import Callable

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.op import Op
from ir.ops.elementwise import (
    Add,
    Equal,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Mul,
    PRelu,
    SquaredDifference,
    Sub,
)
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.quantised.blockwise import Compute, Widening
from planner.targets.numpy.kernels.quantised.rescale import Rescaler
from planner.targets.shared.fixed_point.binary import (
    Alignment,
    add_parameters,
    comparison_alignment,
    mul_parameters,
    prelu_parameters,
)

_COMPARISONS: dict[type[Op], np.ufunc] = {
    Equal: np.equal,
    Greater: np.greater,
    GreaterOrEqual: np.greater_equal,
    Less: np.less,
    LessOrEqual: np.less_equal,
}


def _aligner(alignment: Alignment) -> Callable[[Array, Array, Array], None]:
    rescalers = [Rescaler.of(each) for each in alignment.multipliers]

    def align(a: Array, b: Array, spare: Array) -> None:
        for x, zero_point, rescaler in zip((a, b), alignment.zero_points, rescalers, strict=True):
            x -= zero_point
            x <<= alignment.left_shift
            rescaler.multiply(x, spare)

    return align


@kernel(Add, Sub, SquaredDifference, numbers="quantised")
def add(node: Node) -> Kernel:
    parameters = add_parameters(node)
    combine = np.add if isinstance(node.op, Add) else np.subtract
    is_squared = isinstance(node.op, SquaredDifference)

    def make() -> Compute:
        align, rescale = _aligner(parameters.alignment), Rescaler(parameters.rescale)

        def compute(a: Array, b: Array, spare: Array) -> None:
            align(a, b, spare)
            combine(a, b, out=a)
            if is_squared:
                a *= a
            rescale(a, spare)

        return compute

    return Widening(3).kernel(node, make)


@kernel(Mul, numbers="quantised")
def mul(node: Node) -> Kernel:
    parameters = mul_parameters(node)

    def make() -> Compute:
        rescale = Rescaler(parameters.rescale)

        def compute(a: Array, b: Array) -> None:
            a -= parameters.zero_points[0]
            b -= parameters.zero_points[1]
            a *= b
            rescale(a, b)

        return compute

    return Widening(2).kernel(node, make)


@kernel(PRelu, numbers="quantised")
def prelu(node: Node) -> Kernel:
    parameters = prelu_parameters(node)

    def make() -> Compute:
        positive, negative = Rescaler(parameters.positive), Rescaler(parameters.negative)

        def compute(x: Array, slope: Array, spare: Array) -> None:
            x -= parameters.zero_points[0]
            slope -= parameters.zero_points[1]
            # One of the two sides is zero, and stays zero when it is multiplied.
            slope *= np.minimum(x, 0, out=spare)
            np.maximum(x, 0, out=x)
            negative.multiply(slope, spare)
            positive.multiply(x, spare)
            x += slope
            positive.finish(x)

        return compute

    return Widening(3).kernel(node, make)


@kernel(*_COMPARISONS, numbers="quantised")
def compare(node: Node) -> Kernel:
    alignment = comparison_alignment(node)

    def make() -> Compute:
        align = _aligner(alignment)

        def compute(a: Array, b: Array, spare: Array) -> Array:
            align(a, b, spare)
            truth = np.ndarray(a.shape, np.bool_, spare.data)
            _COMPARISONS[type(node.op)](a, b, out=truth)
            return truth

        return compute

    return Widening(3).kernel(node, make)
