"""Sequences and optionals, whose make-up must be known at import. Only tensors reach the plan."""

from collections.abc import Sequence

from ir.dims import Shape, fixed
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.limits import MAX_SEQUENCE_LENGTH, check_limit
from ir.op import require
from ir.ops.views import Split
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts


@converts("SequenceConstruct", "SequenceEmpty")
def construct(node: Context, g: Builder) -> Sequence[Value]:
    return [tuple(node.operands())]


def _position(node: Context, index: int, last: int) -> int:
    """An operand's position in the sequence, from 0 to `last`, which is also the default."""
    position = fixed(node.scalar(index)) if node.has(index) else last
    position += len(node.sequence(0)) if position < 0 else 0
    require(0 <= position <= last, "its position is outside its sequence")
    return position


@converts("SequenceAt")
def at(node: Context, g: Builder) -> Tensor:
    items = node.sequence(0)
    return items[_position(node, 1, len(items) - 1)]


@converts("SequenceInsert")
def insert(node: Context, g: Builder) -> Sequence[Value]:
    items = node.sequence(0)
    position = _position(node, 2, len(items))
    return [(*items[:position], node.operand(1), *items[position:])]


@converts("SequenceErase")
def erase(node: Context, g: Builder) -> Sequence[Value]:
    items = node.sequence(0)
    position = _position(node, 1, len(items) - 1)
    return [items[:position] + items[position + 1 :]]


@converts("SequenceLength")
def length(node: Context, g: Builder) -> Tensor:
    return g.dim_values(len(node.sequence(0)))


@converts("SplitToSequence")
def split(node: Context, g: Builder) -> Sequence[Value]:
    x = node.operand(0)
    axis = node.axis(x.type.rank)
    sizes: Shape
    if node.has(1) and node.operand(1).type.rank:
        sizes = node.dims(1)
    else:
        whole, step = fixed(x.type.shape[axis]), fixed(node.scalar(1)) if node.has(1) else 1
        require(step > 0, "its split must be positive")
        check_limit("a sequence's length", whole // step, MAX_SEQUENCE_LENGTH)
        sizes = tuple(min(step, whole - start) for start in range(0, whole, step))
    parts = g.apply_many(Split(axis, sizes), x) if sizes else ()
    keeps_axis = node.has(1) or node.flag("keepdims")
    return [parts if keeps_axis else tuple(g.pick(part, axis, 0) for part in parts)]


@converts("ConcatFromSequence")
def concat(node: Context, g: Builder) -> Tensor:
    items, is_new = node.sequence(0), node.flag("new_axis")
    require(bool(items), "its sequence is empty")
    axis = node.axis(items[0].type.rank + is_new)
    return g.concat([g.unsqueeze(each, axis) if is_new else each for each in items], axis)


@converts("OptionalHasElement")
def has_element(node: Context, g: Builder) -> Tensor:
    return g.constant(node.has(0))


@converts("Optional", "OptionalGetElement")
def element(node: Context, g: Builder) -> Sequence[Value | None]:
    if not node.has(0):
        raise UnsupportedError("an optional with no element can't be planned. Give it one.")
    return node.values
