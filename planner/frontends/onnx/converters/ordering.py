"""Operators that depend on the order of the elements along one axis."""

from collections.abc import Sequence

from ir.dims import fixed
from ir.graph import Tensor
from ir.ops.elementwise import Equal
from ir.ops.indexing import Leading
from ir.ops.reduction import ArgReduce, Cumulative, TopK
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axis
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.converters.normalisation import softmax_operand
from planner.frontends.onnx.registry import converts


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
