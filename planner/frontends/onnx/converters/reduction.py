"""Operators that combine, rank or accumulate the elements along some axes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ir.dims import fixed
from ir.dtypes import DType
from ir.graph import Tensor
from ir.ops.elementwise import Abs, Add, Equal, Exp, Less, Log, Mul, Sqrt, Sub, Where
from ir.ops.indexing import Leading
from ir.ops.reduction import ArgReduce, Cumulative, Reduce, TopK
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axes, normalise_axis
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.converters.normalisation import softmax_operand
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


@converts("ArgMax", "ArgMin")
def arg_reduce(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    axis, last = node.axis(x.type.rank), node.flag("select_last_index", False)
    y = g.apply(ArgReduce("max" if node.op_type == "ArgMax" else "min", axis, last), x)
    return y if node.flag("keepdims") else g.pick(y, axis, 0)


@converts("Hardmax")
def hardmax(node: Context, g: Builder) -> Tensor:
    x, axis = softmax_operand(node, g)
    places = positions(g, x.type.shape[axis], axis, x.type.rank)
    is_best = g.apply(Equal(), g.apply(ArgReduce("max", axis), x), places)
    return g.reshape(g.cast(is_best, x.type.dtype), node.operand(0).type.shape)


@converts("TopK")
def top_k(node: Context, g: Builder) -> Sequence[Tensor]:
    x = node.operand(0)
    axis, largest = node.axis(x.type.rank), node.flag("largest", True)
    if not node.has(1) or node.is_known(1):
        count = node.scalar(1) if node.has(1) else node.integer("k")
        return g.apply_many(TopK(axis, count, largest), x)
    # A count that depends on data is at most the whole axis.
    ordered = g.apply_many(TopK(axis, x.type.shape[axis], largest), x)
    rows = (g.move_axis(each, axis, 0) for each in ordered)
    leading = Leading(g.measured("count", x.type.shape[axis]))
    kept = g.emit(leading, g.reshape(node.operand(1), ()), *rows)
    return [g.move_axis(each, 0, axis) for each in kept]


@converts("CumSum", "CumProd")
def cumulative(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    axis = normalise_axis(fixed(node.scalar(1)), x.type.rank)
    flags = node.flag("exclusive"), node.flag("reverse")
    return g.apply(Cumulative("sum" if node.op_type == "CumSum" else "prod", axis, *flags), x)
