"""The contract of a custom operator's kernel, from its registration."""

from collections.abc import Sequence

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.foreign import Custom
from planner.targets.numpy.custom import registered
from planner.targets.numpy.kernel import Kernel, Thunk, kernel


@kernel(Custom, numbers="any")
def custom(node: Node) -> Kernel:
    return Kernel(registered(node.op.kind)._contract(node), _outside_a_runtime)


def _outside_a_runtime(
    operands: Sequence[Array], results: Sequence[Array], scratch: Array
) -> Thunk:
    raise UnsupportedError("a custom operator runs only in a Runtime")
