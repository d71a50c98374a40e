"""Converters for the operators that give a shape, or make a tensor from one."""

import math
from functools import partial

import numpy as np

from ir.dims import Shape, ceildiv, fixed_shape, maximum, symbols
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.op import broadcast_shapes
from ir.ops.elementwise import Add, Cast, Mul
from ir.ops.movement import DimValues, Range
from ir.ops.views import Broadcast, Identity
from ir.types import TensorType
from planner.frontends.tflite.scope import Context, Converter, expressible


def _dim_values(context: Context, values: Shape) -> Tensor:
    dtype = context.result_type().dtype
    expressible(dtype in (DType.INT32, DType.INT64))
    if any(map(symbols, values)):
        return context.apply(DimValues(values, TensorType(dtype, (len(values),))))
    return context.apply(Identity(), context.literal(fixed_shape(values), dtype))


def _rank(context: Context) -> Tensor:
    return context.apply(Identity(), context.literal(context.operand(0).type.rank, DType.INT32))


def _broadcast_shape(context: Context) -> Tensor:
    return _dim_values(context, broadcast_shapes(tuple(context.dims(0)), tuple(context.dims(1))))


def _broadcast(position: int, context: Context) -> Tensor:
    """The other operand is the shape."""
    shape = context.result_shape(lambda: context.dims(1 - position))
    return context.apply(Broadcast(shape), context.operand(position))


def _zeros_like(context: Context) -> Tensor:
    zero = context.literal(0, context.result_type().dtype)
    return context.apply(Broadcast(context.operand(0).type.shape), zero)


def _range(context: Context) -> Tensor:
    dtype = context.result_type().dtype
    if context.operand(2).type.size != 1 or not (step := context.constant(2).item()):
        raise GraphError(f"{context.label} needs one step, which is not 0")
    if dtype.is_integer:
        (start,), (stop,), (step,) = context.dims(0, 1), context.dims(1, 1), context.integers(2)
        count = maximum(ceildiv(stop - start if step > 0 else start - stop, abs(step)), 0)
        return context.apply(Range(count, start, step, dtype))
    steps = np.sum((context.constant(1) - context.constant(0)) / context.constant(2))
    expressible(np.isfinite(steps))
    counts = context.apply(Range(max(math.ceil(steps), 0), dtype=DType.INT32))
    offsets = context.apply(Mul(), context.apply(Cast(dtype), counts), context.operand(2))
    return context.apply(Add(), offsets, context.operand(0))


CONVERTERS: dict[str, Converter] = {
    "BROADCAST_ARGS": _broadcast_shape,
    "BROADCAST_TO": partial(_broadcast, 0),
    "FILL": partial(_broadcast, 1),
    "RANGE": _range,
    "RANK": _rank,
    "SHAPE": lambda context: _dim_values(context, context.operand(0).type.shape),
    "ZEROS_LIKE": _zeros_like,
}
