"""What bounded dimensions bring: their values as tensors, and caches that grow along them."""

from collections.abc import Iterator

from ir.dims import fixed, fixed_shape
from ir.graph import Node
from ir.ops.cache import Append
from ir.ops.movement import DimValues
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Bound, Call, Kernel, element, kernel
from planner.targets.c.kernels.walks import copy_calls
from planner.targets.c.operands import Operand


@kernel(DimValues)
def dim_values(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, DimValues)

    def calls(bound: Bound) -> Iterator[Call]:
        (y,) = bound.results
        for index, value in enumerate(fixed_shape(op.values)):
            place = Operand.dense(y.base, y.dtype, (), y.byte_offset + index * y.itemsize)
            yield Call("range", {"element": element(y.dtype), "count": 1, "start": value}, [place])

    return Kernel(Contract(), calls)


@kernel(Append, numbers="any")
def append(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Append)

    def calls(bound: Bound) -> Iterator[Call]:
        (cache, new, _), (y,) = bound.operands, bound.results
        yield from copy_calls(cache, y)
        start = y.byte_offset + fixed(op.start) * y.strides[op.axis] * y.itemsize
        yield from copy_calls(new, Operand(y.base, y.dtype, new.shape, y.strides, start))

    return Kernel(Contract(any_strides, any_strides, in_place=(0,)), calls)
