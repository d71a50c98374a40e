"""A stream's callbacks, as calls of the caller's own functions."""

from collections.abc import Iterator

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.streams import Callback, ReadInput
from passes.plan import Role
from planner.targets.c.kernel import Bound, Call, Fields, Kernel, kernel
from planner.targets.c.operands import AddressSpace, Operand, merged, with_rank
from planner.targets.shared.streams import callback_contract

_CALLBACKS = Operand.dense(AddressSpace(Role.INPUT), DType.UINT8, ())
"""A stream's run has one input, which is its `struct kernel_stream`."""


@kernel(Callback, numbers="any")
def callback(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Callback)

    def calls(bound: Bound) -> Iterator[Call]:
        is_read, x, (y,) = isinstance(op, ReadInput), bound.operands[0], bound.results
        theirs, ours = (x, y) if is_read else (y, x.whole())
        if op.axis is None:
            theirs = Operand.dense(theirs.base, theirs.dtype, theirs.shape)
        elif not theirs.is_dense:
            order = [op.axis, *(axis for axis in range(len(x.shape)) if axis != op.axis)]
            theirs, ours = theirs.transposed(order), ours.transposed(order)
        pair = merged([theirs, ours])
        if any(each.strides[-1:] != (1,) for each in pair):
            pair = [each.transposed([*range(len(each.shape)), None]) for each in pair]
        for index in op.indices:
            for stream, part in with_rank(pair, 3):
                fields: Fields = {
                    "is_write": int(not is_read),
                    "index": index,
                    "offset": stream.byte_offset,
                    "bytes": part.shape[2] * part.itemsize,
                    "counts": part.shape[:2],
                    "stream": [stride * part.itemsize for stride in stream.strides[:2]],
                    "tensor": [stride * part.itemsize for stride in part.strides[:2]],
                }
                yield Call("callback", fields, (_CALLBACKS, part))

    return Kernel(callback_contract(node), calls)
