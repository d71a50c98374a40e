"""The numpy kernels, as the passes see them."""

from collections.abc import Sequence

from ir.dims import Shape
from ir.dtypes import Array
from ir.errors import InputError
from ir.graph import Graph, Node
from ir.op import ViewOp
from ir.ops.elementwise import Elementwise
from ir.ops.foreign import Opaque
from ir.ops.linalg import MatMul
from ir.ops.spatial import is_channels_first
from passes.plan import MemoryPlan
from passes.target import Contract, Target, TilingCosts
from planner.targets.numpy.evaluate import evaluate
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.lowering import materialise_constants
from planner.targets.numpy.timing import quantised_run_ns
from planner.targets.shared.cpus import Cpu

_SPARED_NS = 22_000
"""What a step saves if it is a numpy call or two, and not the dozens of a convolution."""


class NumpyTarget(Target):
    name = "numpy"
    alignment = 64
    tiling = TilingCosts(
        per_multiply_accumulate=0.03,
        per_byte=0.15,
        per_step=30_000,
        turn_steps=0.02,
        max_slowdown=1.6,
    )

    def __init__(self, cpu: Cpu | None = None) -> None:
        if cpu is not None:
            raise InputError(
                f"the numpy target runs on this computer, not on a {cpu.name}. "
                "Add --target c or --target tflm, or leave out --cpu."
            )

    def contract(self, node: Node) -> Contract:
        return Contract() if isinstance(node.op, Opaque) else kernel_for(node).contract

    def step_cost(self, node: Node) -> float:
        is_plain = not any(each.quantisation for each in node.operand_types)
        is_one_call = isinstance(node.op, Elementwise | MatMul | ViewOp) and is_plain
        return super().step_cost(node) - is_one_call * _SPARED_NS

    def plan_cost(self, plan: MemoryPlan) -> float | None:
        return quantised_run_ns(plan, self)

    def evaluate(self, node: Node, values: Sequence[Array]) -> Sequence[Array]:
        return evaluate(node, values)

    def wants_channels_last(self, node: Node) -> bool:
        return is_channels_first(node.op) and node.operands[0].type.quantisation is not None

    def lower(self, graph: Graph) -> Graph:
        return materialise_constants(graph, self)

    def accepts_boundary(self, shape: Shape, strides: Shape) -> bool:
        # The runtime copies feeds in and outputs out, which works with any strides.
        return True
