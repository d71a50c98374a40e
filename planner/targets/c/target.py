"""The C kernels, as the passes and the runtime see them."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from ir.dtypes import Array
from ir.errors import InputError, UnsupportedError, VerificationError
from ir.graph import Graph, Node
from ir.ops.spatial import is_channels_first
from ir.rewrite import symbols_in
from passes.plan import MemoryPlan
from passes.target import Contract, Target
from passes.verify import prove
from planner.targets.c.cost.estimate import step_instructions, tiling_costs
from planner.targets.c.generate import ALIGNMENT
from planner.targets.c.host import executor
from planner.targets.c.kernel import kernel_for
from planner.targets.c.kernels.recurrent import with_states_first
from planner.targets.numpy.evaluate import evaluate
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.executor import Execute

_SERVED: WeakKeyDictionary[MemoryPlan, bool] = WeakKeyDictionary()


class CTarget(Target):
    name = "c"
    alignment = ALIGNMENT

    def __init__(self, cpu: Cpu | None = None) -> None:
        if cpu is not None and cpu.instruction_set == "xtensa":
            raise UnsupportedError(
                f"the c target has no kernels of its own for the {cpu.name}. Leave out --cpu for "
                "portable C, which runs there too, or use --target tflm."
            )
        self.cpu = cpu
        if cpu is not None:
            self.tiling = tiling_costs(cpu)

    def contract(self, node: Node) -> Contract:
        return kernel_for(node, self.cpu).contract

    def step_cost(self, node: Node) -> float:
        if self.cpu is None or node.bodies or symbols_in(node):
            return super().step_cost(node)
        try:
            return step_instructions(node, self.cpu)
        except UnsupportedError:
            return super().step_cost(node)

    def evaluate(self, node: Node, values: Sequence[Array]) -> Sequence[Array]:
        return evaluate(node, values)

    def wants_channels_last(self, node: Node) -> bool:
        return is_channels_first(node.op)

    def lower(self, graph: Graph) -> Graph:
        return with_states_first(graph)

    def executor(self, memory: MemoryPlan) -> Execute:
        return executor(memory, self.cpu)

    def serves_every_size(self, memory: MemoryPlan) -> bool:
        if memory not in _SERVED:
            try:
                self.prove(memory)
                self.executor(memory)
            except (InputError, VerificationError):
                _SERVED[memory] = False
        return _SERVED.setdefault(memory, True)

    def prove(self, memory: MemoryPlan) -> None:
        """C checks only that dimensions are within their bounds, so all such must be safe."""
        try:
            prove(memory, self)
        except (InputError, VerificationError) as error:
            flags = " ".join(f"--dim {dim.as_given[0]}=N" for dim in memory.dims)
            kind = UnsupportedError if isinstance(error, InputError) else VerificationError
            raise kind(
                f"one build can't serve every size of this model: {error}\n"
                f"Narrow the bounds, or fix the sizes with {flags}."
            ) from None
