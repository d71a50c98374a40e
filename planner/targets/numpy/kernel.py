"""What a numpy kernel is, and how a node finds its own.

A kernel writes only into its results and its scratch, assumes nothing of what they held, and
allocates nothing in proportion to a tensor. It holds no array data of its own between runs.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import Op
from passes.target import Contract

Call = Callable[[], object]
Bind = Callable[[Sequence[Array], Sequence[Array], Array], Call]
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


Factory = Callable[[Node], Kernel]
"""Makes the kernel for a node with fixed shapes, or raises `UnsupportedError` with the reason.

Planning calls it often, so it must be cheap: work on weights belongs in `bind`, or in a lowering.
"""

Numbers = Literal["plain", "quantised", "any"]

_FACTORIES: dict[tuple[type[Op], Numbers], Factory] = {}
_MOST_SHARED = 512


def kernel(*ops: type[Op], numbers: Numbers = "plain") -> Callable[[Factory], Factory]:
    """Register a factory for these operators and their subclasses.

    A node is quantised if any of its operands or results has a quantisation.
    """

    def register(factory: Factory) -> Factory:
        for op in ops:
            _FACTORIES[op, numbers] = factory
        return factory

    return register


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


def kernel_for(node: Node) -> Kernel:
    _import_kernels()
    is_quantised = any(tensor.type.quantisation for tensor in (*node.operands, *node.results))
    numbers: Numbers = "quantised" if is_quantised else "plain"
    for op in type(node.op).__mro__:
        factory = _FACTORIES.get((op, numbers)) or _FACTORIES.get((op, "any"))
        if factory:
            return factory(node)
    raise UnsupportedError(f"no kernel for {numbers} operands")


@cache
def _import_kernels() -> None:
    package = importlib.import_module(f"{__package__}.kernels")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
