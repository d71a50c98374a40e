"""Operators with `float32` arithmetic that are not sums: their operands stand for float32 values.

Every step is one that IEEE 754 rounds in one way only, so all targets give the same integers.
"""

import math
from dataclasses import dataclass

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.ops import elementwise as ops
from ir.ops.normalisation import Softmax
from ir.ops.spatial import Pool
from planner.targets.shared.fixed_point.scaling import Affine, affine, single, supported

OPERATIONS = (ops.Requantise, ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min, ops.PRelu)

EXPONENTIAL_BITS = 30

_STORED = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16)
_FLOATS = Affine(1.0, 0, 0, 0)


@dataclass(frozen=True, slots=True)
class RealParameters:
    """Each operand is `(stored - zero_point) * scale`. The result is `real / scale`, with halves
    rounded to even, plus its zero point, and clamped to a range that includes the activation."""

    operands: tuple[Affine, ...]
    result: Affine


def real_parameters(node: Node) -> RealParameters:
    """For one of `OPERATIONS`, an average pool or a softmax."""
    op = node.op
    supported(isinstance(op, (*OPERATIONS, Pool, Softmax)), "no kernel for quantised operands")
    supported(not (isinstance(op, Softmax) and op.log), "no kernel for a quantised log softmax")
    result = affine(node.results[0], _STORED)
    activation = op.activation if isinstance(op, ops.Binary | Pool) else None
    clamped = Affine(result.scale, result.zero_point, *result.activation_range(activation))
    return RealParameters(tuple(_operand(node, each) for each in node.operands), clamped)


def _operand(node: Node, tensor: Tensor) -> Affine:
    if not isinstance(node.op, ops.Elementwise):
        return affine(tensor)
    return _FLOATS if tensor.type.dtype is DType.FLOAT32 else affine(tensor, _STORED)


def exponential_tables(node: Node) -> tuple[Array, Array]:
    """For a softmax, `exp(-distance)` for the low and the high byte of a stored distance.

    The exponential is their product, less `EXPONENTIAL_BITS`. The result is that, as a float32,
    times `1 / (the row's sum * the result's scale)`.
    """
    assert isinstance(node.op, Softmax)
    source = affine(node.operands[0])
    step = single(node.op.beta) * source.scale

    def powers(unit: int, count: int) -> Array:
        reals = (math.exp(-step * unit * index) for index in range(count))
        return np.array([round(each * (1 << EXPONENTIAL_BITS)) for each in reals], np.int32)

    return powers(1, 256), powers(256, (source.high - source.low >> 8) + 1)
