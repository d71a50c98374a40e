"""Operators that depend on the order of the elements along one axis."""

from collections.abc import Sequence

from ir.dims import fixed
from ir.graph import Tensor
from ir.ops.elementwise import Equal
from ir.ops.ordering import ArgReduce, Cumulative, TopK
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
    count = node.scalar(1) if node.has(1) else node.integer("k")
    return g.apply_many(TopK(node.axis(x.type.rank), count, node.flag("largest", True)), x)


@converts("CumSum", "CumProd")
def cumulative(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    axis = normalise_axis(fixed(node.scalar(1)), x.type.rank)
    flags = node.flag("exclusive"), node.flag("reverse")
    return g.apply(Cumulative("sum" if node.op_type == "CumSum" else "prod", axis, *flags), x)
