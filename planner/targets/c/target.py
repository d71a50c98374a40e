"""The C kernels, as the passes and the runtime see them."""

from ir.graph import Graph, Node
from passes.plan import MemoryPlan
from passes.target import Contract, Target
from planner.targets.c.channels_last import to_channels_last
from planner.targets.c.generate import ALIGNMENT
from planner.targets.c.host import Execute, executor
from planner.targets.c.kernel import kernel_for
from planner.targets.c.kernels.recurrent import with_states_first


class CTarget(Target):
    name = "c"
    alignment = ALIGNMENT

    def contract(self, node: Node) -> Contract:
        return kernel_for(node).contract

    def lower(self, graph: Graph) -> Graph:
        return with_states_first(to_channels_last(graph))

    def executor(self, memory: MemoryPlan) -> Execute:
        return executor(memory)
