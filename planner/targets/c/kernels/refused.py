"""The operators that can have no C kernel, and why."""

from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import Op
from ir.ops.foreign import Custom, Opaque
from ir.ops.indexing import Selection
from planner.targets.c.kernel import Kernel, kernel

_REASONS: dict[type[Op], str] = {
    Custom: "a custom operator's code is Python",
    Opaque: "there is no kernel for it, or none for its types and options",
    Selection: "its result's size depends on the data, and C must know every size before a run",
}


@kernel(*_REASONS, numbers="any")
def refuse(node: Node) -> Kernel:
    raise UnsupportedError(next(why for op, why in _REASONS.items() if isinstance(node.op, op)))
