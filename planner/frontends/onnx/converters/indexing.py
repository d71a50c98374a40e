"""Operators that read or write elements at positions that another tensor gives."""

from ir.graph import Tensor
from ir.ops.movement import Gather
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts


@converts("Gather")
def gather(node: Context, g: Builder) -> Tensor:
    data, indices = node.operands()
    axis = node.axis(data.type.rank)
    if indices.type.size != 1 or not node.is_known(1):
        return g.apply(Gather(axis), data, indices)
    # One known index picks a view.
    shape, index = data.type.shape, node.scalar(1)
    picked = g.pick(data, axis, index + shape[axis] if index < 0 else index)
    return g.reshape(picked, (*shape[:axis], *indices.type.shape, *shape[axis + 1 :]))
