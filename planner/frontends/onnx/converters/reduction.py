"""Operators that combine the elements along some axes."""

import math
from dataclasses import replace
from typing import Literal

from ir.dtypes import DType
from ir.graph import Tensor
from ir.ops.elementwise import Abs, Add, Exp, Less, Log, Mul, Sqrt, Sub, Where
from ir.ops.reduction import Reduce
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axes
from planner.frontends.onnx.registry import converts

_PLAIN: dict[str, Literal["sum", "mean", "max", "min", "prod"]] = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "prod",
}


def _reduction(node: Context) -> Reduce:
    rank = node.operand(0).type.rank
    every = () if node.flag("noop_with_empty_axes", False) else range(rank)
    axes = sorted(normalise_axes(node.listed("axes", 1) or every, rank))
    return Reduce(_PLAIN.get(node.op_type, "sum"), tuple(axes), node.flag("keepdims"))


def _as_float(g: Builder, x: Tensor) -> Tensor:
    return g.widen(x) if x.type.dtype.is_float else g.cast(x, DType.FLOAT64)


@converts(*_PLAIN)
def reduce(node: Context, g: Builder) -> Tensor:
    return g.apply(_reduction(node), node.operand(0))


@converts("ReduceL1")
def reduce_l1(node: Context, g: Builder) -> Tensor:
    return g.apply(_reduction(node), g.apply(Abs(), node.operand(0)))


@converts("ReduceSumSquare")
def reduce_sum_square(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    return g.apply(_reduction(node), g.apply(Mul(), x, x))


@converts("ReduceL2")
def reduce_l2(node: Context, g: Builder) -> Tensor:
    x = _as_float(g, node.operand(0))
    total = g.apply(_reduction(node), g.apply(Mul(), x, x))
    return g.cast(g.apply(Sqrt(), total), node.operand(0).type.dtype)


@converts("ReduceLogSum")
def reduce_log_sum(node: Context, g: Builder) -> Tensor:
    total = g.apply(_reduction(node), _as_float(g, node.operand(0)))
    return g.cast(g.apply(Log(), total), node.operand(0).type.dtype)


@converts("ReduceLogSumExp")
def reduce_log_sum_exp(node: Context, g: Builder) -> Tensor:
    op, x = _reduction(node), _as_float(g, node.operand(0))
    peak = g.apply(replace(op, reduction="max", keep_dims=True), x)
    peak = g.apply(Where(), g.apply(Less(), g.apply(Abs(), peak), math.inf), peak, 0)
    total = g.apply(op, g.apply(Exp(), g.apply(Sub(), x, peak)))
    y = g.apply(Add(), g.apply(Log(), total), g.reshape(peak, total.type.shape))
    return g.cast(y, node.operand(0).type.dtype)
