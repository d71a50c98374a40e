"""Quantising, dequantising and requantising."""

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node
from ir.ops.elementwise import Requantise
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.quantised.blockwise import Compute, Widening
from planner.targets.numpy.kernels.quantised.rescale import Rescaler
from planner.targets.shared.fixed_point.scaling import Affine, affine, supported
from planner.targets.shared.fixed_point.unary import STORED, Requantisation, requantisation

REQUANTISE_WIDENING = Widening(2)


@kernel(Requantise, numbers="quantised")
def convert(node: Node) -> Kernel:
    x, y = node.operands[0], node.results[0]
    if x.type.quantisation and y.type.quantisation:
        parameters = requantisation(x, y)
        return REQUANTISE_WIDENING.kernel(node, lambda: requantise(parameters))
    plain = (y if x.type.quantisation else x).type.dtype
    supported(plain is DType.FLOAT32, f"its plain side must be float32, not {plain}")
    if x.type.quantisation:
        source = affine(x, STORED)
        return Widening(1, np.float64).kernel(node, lambda: _dequantise(source))
    result = affine(y, (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16))
    return Widening(2, np.float32).kernel(node, lambda: _quantise(result))


def requantise(parameters: Requantisation) -> Compute:
    """Takes `REQUANTISE_WIDENING`."""
    rescale = Rescaler(parameters.rescale)

    def compute(x: Array, spare: Array) -> None:
        x -= parameters.zero_point
        rescale(x, spare)

    return compute


def _dequantise(source: Affine) -> Compute:
    def compute(x: Array) -> None:
        x -= source.zero_point
        x *= source.scale

    return compute


def _quantise(result: Affine) -> Compute:
    def compute(x: Array, whole: Array) -> None:
        with np.errstate(over="ignore"):
            x /= result.scale
        # Unlike `maximum`, this turns a NaN into the lowest value.
        np.fmax(x, result.low - result.zero_point, out=x)
        np.fmin(x, result.high - result.zero_point, out=x)
        # Halves round away from zero, which adding 0.5 would get wrong just below a half.
        np.trunc(x, out=whole)
        x -= whole
        x += x
        np.trunc(x, out=x)
        x += whole
        x += result.zero_point

    return compute
