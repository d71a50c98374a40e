"""What the callbacks of a stream ask of a plan, on any target."""

from ir.graph import Node
from ir.ops.streams import ReadInput
from passes.target import Contract, any_strides, dense_inner


def callback_contract(node: Node) -> Contract:
    """Each call moves one run of bytes, so the side in the arena must have runs worth a call."""
    if isinstance(node.op, ReadInput):
        return Contract(any_strides, dense_inner(1))
    return Contract(dense_inner(1), any_strides)
