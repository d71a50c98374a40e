"""What a numpy kernel is, and how a node finds its own.

A kernel writes only into its results and its scratch, assumes nothing of what they held, and
allocates nothing in proportion to a tensor. It holds no array data of its own between runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ir.dtypes import Array
from ir.graph import Node
from passes.target import Contract
from planner.targets.shared.registry import Registry

Thunk = Callable[[], object]
Call = Thunk
"""The name by which kernels outside this package may know it."""
Bind = Callable[[Sequence[Array], Sequence[Array], Array], Thunk]
"""Given the operands, the results and the scratch, prepares a call that only computes.

The arrays have their types' storage dtypes and shapes, and strides that the contract accepts;
a constant may have any strides. Only constants hold their values yet. The scratch is a flat,
64-byte aligned uint8 array of at least the contract's `least_scratch_bytes`.
"""


@dataclass(frozen=True)
class Kernel:
    contract: Contract
    bind: Bind
    measure: Callable[[Sequence[Array]], Sequence[int]] | None = None
    """From the operands' values, the size of each of the operator's `measured_dims`, in order."""
    block_count: Callable[[int], int] | None = None
    """In how many blocks it works with this much scratch, if its contract doesn't tell that."""


Factory = Callable[[Node], Kernel]
"""Makes the kernel for a node with fixed shapes, or raises `UnsupportedError` with the reason.

Planning calls it often, so it must be cheap: work on weights belongs in `bind`, or in a lowering.
"""

_REGISTRY = Registry[Kernel](f"{__package__}.kernels", "kernel")
kernel = _REGISTRY.register
kernel_for = _REGISTRY.kernel_for
_MOST_SHARED = 512


def shared(factory: Factory) -> Factory:
    """Give nodes that are alike one kernel, which saves time and memory in a tiled graph.

    Only for a factory that reads no name and no constant's value, and doesn't keep the node.
    """
    made: dict[object, Kernel] = {}

    def make(node: Node) -> Kernel:
        operands = tuple((t.type, t.is_constant, node.operands.index(t)) for t in node.operands)
        key = node.op, operands, node.result_types
        if (found := made.get(key)) is None:
            if len(made) >= _MOST_SHARED:
                made.clear()
            found = made[key] = factory(node)
        return found

    return make
