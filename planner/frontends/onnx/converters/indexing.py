"""Operators that read or write elements at positions that another tensor gives."""

from typing import get_args

from ir.dims import Expr, lower, upper
from ir.dtypes import DType
from ir.graph import Tensor
from ir.ops.elementwise import Add, Equal, GreaterOrEqual, Less, LessOrEqual, Sub, Where
from ir.ops.indexing import (
    Combination,
    GatherElements,
    GatherND,
    ScatterElements,
    ScatterND,
    UpdateCache,
)
from ir.ops.movement import Gather
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context, normalise_axes
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.registry import converts


@converts("Gather")
def gather(node: Context, g: Builder) -> Tensor:
    data, indices = node.operands()
    axis = node.axis(data.type.rank)
    if indices.type.size == 1 and node.is_known(1):
        shape, index = data.type.shape, node.scalar(1)
        index += shape[axis] if upper(index) < 0 else 0
        # One index that is sure to be inside the axis picks a view.
        if lower(index) >= 0 > upper(index - shape[axis]):
            picked = g.pick(data, axis, index)
            return g.reshape(picked, (*shape[:axis], *indices.type.shape, *shape[axis + 1 :]))
    return g.apply(Gather(axis), data, indices)


@converts("GatherElements")
def gather_elements(node: Context, g: Builder) -> Tensor:
    return g.apply(GatherElements(node.axis(node.operand(0).type.rank)), *node.operands())


@converts("GatherND")
def gather_nd(node: Context, g: Builder) -> Tensor:
    return g.apply(GatherND(node.integer("batch_dims", 0)), *node.operands())


@converts("Scatter", "ScatterElements")
def scatter_elements(node: Context, g: Builder) -> Tensor:
    op = ScatterElements(node.axis(node.operand(0).type.rank), _combination(node))
    return g.apply(op, *node.operands())


@converts("ScatterND")
def scatter_nd(node: Context, g: Builder) -> Tensor:
    return g.apply(ScatterND(_combination(node)), *node.operands())


def _combination(node: Context) -> Combination:
    choices: tuple[Combination, ...] = get_args(Combination)
    return node.choice("reduction", choices, "none")


@converts("TensorScatter")
def tensor_scatter(node: Context, g: Builder) -> Tensor:
    cache = node.operand(0)
    starts = node.optional(2) or g.full(cache.type.shape[:1], 0, DType.INT64)
    is_circular = node.choice("mode", ("linear", "circular")) == "circular"
    op = UpdateCache(node.axis(cache.type.rank), is_circular)
    return g.apply(op, cache, node.operand(1), starts)


@converts("OneHot")
def one_hot(node: Context, g: Builder) -> Tensor:
    rank, depth = node.operand(0).type.rank + 1, node.scalar(1)
    depth = depth if isinstance(depth, Expr) else int(depth)
    axis = node.axis(rank)
    indices = g.unsqueeze(g.cast(node.operand(0), DType.INT64), axis)
    wrapped = g.apply(Add(), indices, g.dim_values(depth))
    indices = g.apply(Where(), g.apply(Less(), indices, 0), wrapped, indices)
    is_hot = g.apply(Equal(), indices, positions(g, depth, axis, rank))
    values = g.reshape(node.operand(2), (2,))
    return g.apply(Where(), is_hot, g.pick(values, 0, 1), g.pick(values, 0, 0))


@converts("Trilu")
def trilu(node: Context, g: Builder) -> Tensor:
    x = node.operand(0)
    rows, columns = x.type.shape[-2:]
    diagonal = positions(g, rows, 0, 2)
    if node.has(1):
        diagonal = g.apply(Add(), diagonal, g.reshape(node.operand(1), ()))
    compare = GreaterOrEqual() if node.flag("upper") else LessOrEqual()
    zero = g.constant("" if x.type.dtype.is_object else 0, x.type.dtype)
    return g.apply(Where(), g.apply(compare, positions(g, columns, 1, 2), diagonal), x, zero)


@converts("ReverseSequence")
def reverse_sequence(node: Context, g: Builder) -> Tensor:
    x, lengths = node.operands()
    time, batch = normalise_axes(
        [node.integer("time_axis"), node.integer("batch_axis")], x.type.rank
    )
    steps = positions(g, x.type.shape[time], time, x.type.rank)
    last = g.apply(Sub(), g.along(lengths, batch, x.type.rank), 1)
    is_reversed = g.apply(LessOrEqual(), steps, last)
    sources = g.apply(Where(), is_reversed, g.apply(Sub(), last, steps), steps)
    return g.apply(GatherElements(time), x, g.broadcast(sources, x.type.shape))
