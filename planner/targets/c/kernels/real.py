"""Quantised operators that compute in float32, as ONNX defines them."""

import math
from collections.abc import Iterator

from ir.dtypes import DType
from ir.graph import Node
from ir.ops import elementwise as ops
from ir.ops.normalisation import Softmax
from ir.ops.spatial import Pool
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Fields, Kernel, element, kernel
from planner.targets.c.kernels.images import as_image, check_window, sliding_fields, window_axes
from planner.targets.c.kernels.reduction import counted_padding, pool_contract
from planner.targets.c.kernels.walks import elementwise_calls, elementwise_contract, row_calls
from planner.targets.c.operands import table
from planner.targets.shared.fixed_point.real import (
    RealParameters,
    exponential_tables,
    real_parameters,
)
from planner.targets.shared.fixed_point.scaling import Affine, supported

_ONE = 1 << 32
"""A step of the result, in the shortcut's units."""
_FLOAT_ROUNDING = 2.0**-24


def _operand_fields(source: Affine, dtype: DType) -> Fields:
    return {"element": element(dtype), "zero_point": source.zero_point, "scale": source.scale}


def _result_fields(node: Node, result: Affine) -> Fields:
    limits = {"low": result.low, "high": result.high}
    return {**_operand_fields(result, node.results[0].type.dtype), **limits}


def _shortcut(node: Node, parameters: RealParameters) -> Fields:
    """Its margin covers the rounding of its own factors, and each of the floats' roundings."""
    is_int8 = all(each.dtype is DType.INT8 for each in (*node.operand_types, *node.result_types))
    if not is_int8 or not isinstance(node.op, ops.Add | ops.Sub | ops.Mul):
        return {}
    a, b = parameters.operands
    if isinstance(node.op, ops.Mul):
        # A result of over 256 steps saturates, however it is rounded.
        factors, largest, most_steps = (a.scale * b.scale, 0.0), 255 * 255, 257.0
    else:
        factors, largest = (a.scale, -b.scale if isinstance(node.op, ops.Sub) else b.scale), 255
        most_steps = 255 * (a.scale + b.scale) / parameters.result.scale
    fine = [each / parameters.result.scale * _ONE for each in factors]
    unit = 1 << int(max(map(abs, fine)) / (1 << 30)).bit_length()
    margin = math.ceil(largest * unit + 5 * most_steps * _FLOAT_ROUNDING * _ONE)
    is_normal = all(1e-15 < each.scale < 1e15 for each in (a, b, parameters.result))
    if margin > _ONE >> 6 or not is_normal:
        return {}
    a_factor, b_factor = (round(each / unit) for each in fine)
    return {"unit": unit, "a_factor": a_factor, "b_factor": b_factor, "margin": margin}


@kernel(ops.Requantise, ops.Binary, numbers="float32")
def elementwise(node: Node) -> Kernel:
    parameters = real_parameters(node)

    def calls(bound: Bound) -> Iterator[Call]:
        a, b = bound.operands[0], bound.operands[-1]
        fields: Fields = {
            "operation": f"SCALED_{node.op.kind.upper()}",
            "first": _operand_fields(parameters.operands[0], a.dtype),
            "second": _operand_fields(parameters.operands[-1], b.dtype),
            "result": _result_fields(node, parameters.result),
            "shortcut": _shortcut(node, parameters) or {"margin": 0},
        }
        tensors = {"a": a, "b": b, "y": bound.results[0]}
        return elementwise_calls("elementwise_real", fields, tensors)

    return Kernel(elementwise_contract(node), calls)


@kernel(Pool, numbers="float32")
def average_pool(node: Node) -> Kernel:
    op, x, parameters = node.op, node.operands[0].type, real_parameters(node)
    assert isinstance(op, Pool)
    supported(op.reduction == "average", "a maximum is not rounded")
    check_window(op.window, x, op.channels_last)

    def calls(bound: Bound) -> Iterator[Call]:
        source, result = (as_image(t[0], op.channels_last) for t in (bound.operands, bound.results))
        fields: Fields = {
            "channels": result.shape[3],
            **sliding_fields(window_axes(op.window), source, result),
            **counted_padding(op),
            "operand": _operand_fields(parameters.operands[0], x.dtype),
            "result": _result_fields(node, parameters.result),
        }
        yield Call("pool_real", fields, (source, result))

    return Kernel(pool_contract(node), calls)


@kernel(Softmax, numbers="float32")
def softmax(node: Node) -> Kernel:
    op, result = node.op, real_parameters(node).result
    assert isinstance(op, Softmax)
    supported(0 < op.beta < math.inf, "its beta must be positive")

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        tables = (table("exponentials", t.tolist(), DType.INT32) for t in exponential_tables(node))
        fields: Fields = {"x_element": element(x.dtype), "result": _result_fields(node, result)}
        return row_calls("softmax_real", fields, x, y, op.axis, *tables)

    in_place = (0,) if node.operands[0].type.dtype is node.results[0].type.dtype else ()
    return Kernel(Contract(any_strides, any_strides, in_place=in_place, interleaves=True), calls)
