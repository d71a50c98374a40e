"""Softmax, and layer and L2 normalisation."""

import math
from collections.abc import Iterator
from functools import lru_cache

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.normalisation import LayerNorm, Softmax, UnitLength
from passes.target import Contract, any_strides, dense_inner
from planner.targets.c.kernel import (
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    multiplier_fields,
    require_dtypes,
)
from planner.targets.c.kernels.walks import row_calls
from planner.targets.c.operands import Operand, table
from planner.targets.shared.fixed_point import functions
from planner.targets.shared.fixed_point.reduction import unit_length_zero_point
from planner.targets.shared.fixed_point.scaling import Multiplier
from planner.targets.shared.fixed_point.softmax import exponentials, softmax_parameters


@kernel(Softmax, numbers="any")
def softmax(node: Node) -> Kernel:
    op, source, result = node.op, node.operands[0].type, node.results[0].type
    assert isinstance(op, Softmax)
    multiplier = softmax_parameters(node).multiplier if source.quantisation else None
    if multiplier is None:
        require_dtypes((*node.operands, *node.results), DType.FLOAT32)
    elif source.dtype is DType.INT16:
        require_dtypes(node.results, DType.INT16)

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        fields: Fields
        if multiplier is None:
            fields = {"beta": float(op.beta), "is_log": op.log, "zero_nans": op.zero_nans}
            return row_calls("softmax_f32", fields, x, y, op.axis)
        if x.dtype is DType.INT8:
            fields = {"y_element": element(y.dtype)}
            return row_calls("softmax_s8", fields, x, y, op.axis, _exponentials(multiplier))
        powers = table("exponentials", functions.exp_table(), DType.INT16)
        reciprocals = table("reciprocals", functions.reciprocal_table(), DType.INT16)
        fields = {"multiplier": multiplier_fields(multiplier)}
        return row_calls("softmax_s16", fields, x, y, op.axis, powers, reciprocals)

    in_place = (0,) if source.dtype is result.dtype else ()
    return Kernel(Contract(any_strides, any_strides, in_place=in_place, interleaves=True), calls)


@lru_cache(maxsize=64)
def _exponentials(multiplier: Multiplier) -> Operand:
    return table("exponentials", exponentials(multiplier), DType.INT32)


@kernel(LayerNorm)
def layer_norm(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, LayerNorm)
    require_dtypes(node.operands, DType.FLOAT32)

    def as_rows(operand: Operand) -> Operand:
        shape = (*operand.shape[: op.axis], math.prod(operand.shape[op.axis :]))
        strides = (*operand.strides[: op.axis], 1)
        return Operand(operand.base, operand.dtype, shape, strides, operand.byte_offset)

    def calls(bound: Bound) -> Iterator[Call]:
        x, y = as_rows(bound.operands[0].whole()), as_rows(bound.results[0])
        scale, bias = bound.whole(1 if op.scale else None), bound.whole(-1 if op.bias else None)
        fields = {"epsilon": float(op.epsilon), "is_centred": op.centred}
        return row_calls("layer_norm_f32", fields, x, y, op.axis, scale, bias)

    rows = dense_inner(node.operands[0].type.rank - op.axis)
    return Kernel(Contract(rows, rows, in_place=(0,), interleaves=True), calls)


@kernel(UnitLength, numbers="quantised")
def unit_length(node: Node) -> Kernel:
    fields = {"zero_point": unit_length_zero_point(node)}

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        return row_calls("unit_length_s8", fields, x, y, len(x.shape) - 1)

    return Kernel(Contract(any_strides, any_strides, in_place=(0,), interleaves=True), calls)
