"""How a loop along a bounded dimension meets its tensors, on every target.

Each piece of an operand is copied into scratch, and each piece of a result out of it.
"""

from ir.graph import Node
from ir.ops.chunked import Chunked
from passes.settings import IN_CALLERS_MEMORY
from passes.target import Contract, any_strides, dense


def chunked_contract(node: Node, alignment: int) -> Contract:
    op, result = node.op, node.results[0].type
    assert isinstance(op, Chunked)
    like = (result.shape, result.itemsize, op.result_axes[0])
    operands = enumerate(zip(node.operand_types, op.operand_axes, strict=True))
    return Contract(
        reads=tuple(dense if axis is None else any_strides for axis in op.operand_axes),
        writes=any_strides,
        in_place=tuple(
            i for i, (kind, axis) in operands if (kind.shape, kind.itemsize, axis) == like
        ),
        scratch_bytes=op.slot_offsets(alignment)[-1],
        body_boundary=IN_CALLERS_MEMORY,
    )
