"""Operators that make a tensor from attributes or from shapes."""

import math

import numpy as np

from ir.dims import Dim, ceildiv, fixed, maximum
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.op import require
from ir.ops.elementwise import Add, Equal, Mul
from ir.ops.movement import Range
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts


@converts("Constant")
def constant(node: Context, g: Builder) -> Tensor:
    match list(node.attributes):
        case ["value" | "sparse_value" as name]:
            return node.tensor(name)
        case ["value_float" as name]:
            return g.constant(node.number(name), DType.FLOAT32)
        case ["value_floats" as name]:
            return g.constant(node.numbers(name), DType.FLOAT32)
        case ["value_int" as name]:
            return g.constant(node.integer(name), DType.INT64)
        case ["value_ints" as name]:
            return g.constant(node.integers(name), DType.INT64)
        case ["value_string" as name]:
            return g.constant(np.array(node.string(name), object), DType.STRING)
        case ["value_strings" as name]:
            return g.constant(np.array(node.strings(name), object), DType.STRING)
    raise GraphError("it needs exactly one value attribute. Export the model again.")


@converts("ConstantOfShape")
def constant_of_shape(node: Context, g: Builder) -> Tensor:
    value = node.tensor("value") if "value" in node.attributes else g.constant(0, DType.FLOAT32)
    return g.broadcast(g.reshape(value, ()), node.dims(0))


@converts("Shape")
def shape(node: Context, g: Builder) -> Tensor:
    dims = node.operand(0).type.shape
    return g.dim_values(dims[node.integer("start", 0) : node.integer("end", len(dims))])


@converts("Size")
def size(node: Context, g: Builder) -> Tensor:
    return g.dim_values(node.operand(0).type.size)


@converts("Range")
def range_(node: Context, g: Builder) -> Tensor:
    dtype = node.operand(0).type.dtype
    start, limit, step = map(node.scalar, range(3))
    require(step != 0, "its delta is zero")
    if dtype.is_integer:
        step = fixed(step)
        count = ceildiv(limit - start if step > 0 else start - limit, abs(step))
        return g.apply(Range(maximum(count, 0), start, step, dtype))
    count = max(math.ceil((float(limit) - float(start)) / float(step)), 0)
    wide = DType.FLOAT64 if dtype is DType.FLOAT64 else DType.FLOAT32
    steps = g.apply(Mul(), g.cast(g.apply(Range(count)), wide), float(step))
    return g.cast(g.apply(Add(), steps, float(start)), dtype)


@converts("EyeLike")
def eye_like(node: Context, g: Builder) -> Tensor:
    x = node.operand(0).type
    rows, columns = x.shape
    is_diagonal = g.apply(
        Equal(), positions(g, rows, 0, 2), g.apply(Range(columns, -node.integer("k")))
    )
    return g.cast(is_diagonal, node.dtype("dtype", x.dtype))


def positions(g: Builder, count: Dim, axis: int, rank: int) -> Tensor:
    """0, 1, 2 and so on, shaped to broadcast along one axis of a tensor of this rank."""
    return g.along(g.apply(Range(count)), axis, rank)
