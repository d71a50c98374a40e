"""The bytes that are in use at each step of an order, with sharing and scratch counted.

Fusion, scheduling and tiling all judge their choices by this one model, before anything is placed.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ir.dims import Symbol
from ir.graph import Graph, Node, Tensor
from ir.layout import is_dense
from ir.op import JoinOp, ViewOp
from ir.rewrite import symbols_in
from passes.plan import MemoryPlan, Role
from passes.settings import Settings, Technique
from passes.target import Contract


@dataclass(frozen=True, slots=True)
class Task:
    """A node, as the model sees it. A value is a tensor together with its views."""

    after: tuple[int, ...]
    """The tasks that must come first."""
    reads: tuple[int, ...]
    """The values that end with their last reader."""
    written_bytes: int
    kept_bytes: int
    """The part of what it writes that is read later."""
    scratch_bytes: int
    savings: tuple[tuple[int, int], ...]
    """For a value that ends here, the bytes of it that the result can reuse."""
    saves_all: bool
    """The savings add up, as a join's parts do. Otherwise only the largest counts."""


@dataclass(frozen=True)
class Loads:
    tasks: list[Task]
    value_bytes: list[int]
    start_bytes: int

    def step(self, task: Task, live: int, ending: Collection[int]) -> tuple[int, int]:
        """The bytes in use while the task runs, and after it, if it ends these values."""
        during = live + task.written_bytes + task.scratch_bytes
        if not ending:
            return during, live + task.kept_bytes
        saved = [nbytes for value, nbytes in task.savings if value in ending]
        during -= min(task.written_bytes, sum(saved) if task.saves_all else max(saved, default=0))
        return during, live + task.kept_bytes - sum(self.value_bytes[value] for value in ending)

    def profile(self, order: Sequence[int]) -> tuple[list[int], list[int]]:
        """For each position in `order`, the bytes in use during it and before it.

        The second list ends with what is left after the last.
        """
        unread = Counter(value for task in self.tasks for value in task.reads)
        during, before, live = [], [], self.start_bytes
        for index in order:
            task = self.tasks[index]
            for value in task.reads:
                unread[value] -= 1
            before.append(live)
            peak, live = self.step(task, live, {value for value in task.reads if not unread[value]})
            during.append(peak)
        return during, [*before, live]


def loads_of(
    graph: Graph, contracts: Sequence[Contract], settings: Settings, draft: MemoryPlan | None = None
) -> Loads:
    """`draft` is the graph's plan in its present order, which tells what can be a view.

    Without one, every tensor has arena bytes of its own.
    """
    value_of: dict[Tensor, int] = {}
    sizes: list[int] = []

    def add_value(tensor: Tensor) -> None:
        value_of[tensor] = len(sizes)
        is_in_arena = draft is None or draft.buffer_of(tensor).role is Role.ARENA
        sizes.append(tensor.type.nbytes * is_in_arena)

    for tensor in (*graph.inputs, *(state.current for state in graph.states)):
        add_value(tensor)
    is_view = [
        draft is not None and draft.steps[step].skipped and isinstance(node.op, ViewOp)
        for step, node in enumerate(graph.nodes)
    ]
    for step, node in enumerate(graph.nodes):
        for result in node.results:
            if is_view[step]:
                value_of[result] = value_of[node.operands[0]]
            else:
                add_value(result)
    lasting = {value_of[tensor] for tensor in graph.observed if tensor in value_of}
    needed = lasting | {value for tensor, value in value_of.items() if graph.readers[tensor]}
    tasks = []
    measured: dict[Symbol, int] = {}
    for step, node in enumerate(graph.nodes):
        after = [graph.producers[each] for each in node.operands if each in graph.producers]
        if measured:
            # A node can use a size that depends on data without reading the tensor that has it.
            after += [measured[dim] for dim in symbols_in(node) if dim in measured]
        measured.update(dict.fromkeys(node.op.measured_dims(), step))
        reads = (value_of[each] for each in node.operands if not each.is_constant)
        written = [] if is_view[step] else [value_of[result] for result in node.results]
        savings = _savings(node, contracts[step], draft, settings) if written else []
        tasks.append(
            Task(
                after=tuple(dict.fromkeys(after)),
                reads=tuple(value for value in dict.fromkeys(reads) if value not in lasting),
                written_bytes=sum(sizes[value] for value in written),
                kept_bytes=sum(sizes[value] for value in written if value in needed),
                scratch_bytes=temporary_bytes(draft, step)
                if draft
                else contracts[step].scratch_bytes,
                savings=tuple((value_of[t], min(n, sizes[value_of[t]])) for t, n in savings),
                saves_all=isinstance(node.op, JoinOp),
            )
        )
    start = sum(sizes[value_of[tensor]] for tensor in graph.inputs if value_of[tensor] in needed)
    return Loads(tasks, sizes, start)


def temporary_bytes(draft: MemoryPlan, step: int) -> int:
    indices = (draft.steps[step].scratch, draft.steps[step].body_arena)
    return sum(draft.buffers[index].nbytes for index in indices if index is not None)


def _savings(
    node: Node, contract: Contract, draft: MemoryPlan | None, settings: Settings
) -> list[tuple[Tensor, int]]:
    result = node.results[0]
    savings = []
    for index, operand in enumerate(node.operands):
        if operand.is_constant:
            continue
        if isinstance(node.op, JoinOp):
            if draft and draft.views[operand.name].buffer == draft.views[result.name].buffer:
                savings.append((operand, operand.type.nbytes))
        elif index in contract.in_place and settings.uses(Technique.IN_PLACE):
            if operand.type.nbytes == result.type.nbytes:
                savings.append((operand, result.type.nbytes))
        elif index in contract.leads and _may_overlap(operand, draft, settings):
            savings.append((operand, max(result.type.nbytes - contract.leads[index], 0)))
    return list(dict(savings).items())


def _may_overlap(operand: Tensor, draft: MemoryPlan | None, settings: Settings) -> bool:
    """Not if it is a rearranged view, as a transposed input is."""
    kind = operand.type
    return settings.uses(Technique.OVERLAP) and (
        draft is None
        or is_dense(kind.storage_shape, draft.views[operand.name].byte_strides, kind.itemsize)
    )
