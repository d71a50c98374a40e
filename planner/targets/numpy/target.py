"""The numpy kernels, as the passes see them."""

from ir.dims import Shape
from ir.graph import Graph, Node
from ir.ops.opaque import Opaque
from passes.target import Contract, Target, TilingCosts
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.lowering import settle_constants


class NumpyTarget(Target):
    name = "numpy"
    alignment = 64
    tiling = TilingCosts(
        multiply_accumulate_ns=0.03, byte_ns=0.15, step_ns=30_000, max_slowdown=1.3
    )

    def contract(self, node: Node) -> Contract:
        return Contract() if isinstance(node.op, Opaque) else kernel_for(node).contract

    def lower(self, graph: Graph) -> Graph:
        return settle_constants(graph, self)

    def accepts_boundary(self, shape: Shape, strides: Shape) -> bool:
        # The runtime copies feeds in and outputs out, which works with any strides.
        return True
