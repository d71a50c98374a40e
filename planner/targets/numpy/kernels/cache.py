"""Appending to a cache that grows."""

from collections.abc import Sequence

from ir.dims import fixed
from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.cache import Append
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.strided import copy_calls


@kernel(Append, numbers="any")
def _append(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Append)
    if node.results[0].type.dtype.is_packed:
        raise UnsupportedError("no kernel appends values that are narrower than a byte")

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        (cache, new, _), (out,) = operands, results
        yield from copy_calls(cache, out)
        places = slice(fixed(op.start), fixed(op.start) + new.shape[op.axis])
        yield from copy_calls(new, out[(slice(None),) * op.axis + (places,)])

    return Kernel(Contract(any_strides, any_strides, in_place=(0,)), binder(work))
