"""What every sharing rule works on: the groups so far, and where a tensor may not go."""

from collections.abc import Sequence
from dataclasses import dataclass

from ir.graph import Graph, Tensor
from ir.layout import Layout
from ir.ops.control import measured_within
from ir.ops.views import Transpose
from passes.allocate.liveness import last_reads
from passes.allocate.share import geometry
from passes.allocate.share.groups import Derive, Group, Groups
from passes.plan import Decision, Role
from passes.settings import Settings, Technique
from passes.target import Contract, Target


@dataclass(frozen=True)
class Restraint:
    """Safe shares to go without. A buffer holds one range of bytes, so a share can cost."""

    no_holes: bool = False
    """Leave no tensor with unused bytes between its elements."""
    copied_joins: frozenset[Tensor] = frozenset()


class SharingState:
    def __init__(
        self,
        graph: Graph,
        contracts: Sequence[Contract],
        target: Target,
        settings: Settings,
        restraint: Restraint,
    ) -> None:
        self.graph, self.contracts, self.settings = graph, contracts, settings
        self.restraint = restraint
        self.groups = Groups(graph, contracts, target, last_reads(graph))
        self.decisions: list[Decision] = []
        self.measured = set(measured_within(graph))
        self.homes: dict[Tensor, int] = {}
        if settings.boundary.caller_outputs:
            for index, output in enumerate(graph.outputs):
                self.homes.setdefault(output, index)
        self.commits = {s.next: s.current for s in graph.states if s.next is not s.current}
        # The values that the closing copies read, each with the states that it may already be in.
        self.staged: dict[Tensor, set[Tensor]] = {}
        for value, current in self.commits.items():
            step = graph.producers[value]
            states = self.staged.setdefault(graph.nodes[step].operands[0], set())
            states.update([current] if contracts[step].skippable else [])
        for index, tensor in enumerate(graph.inputs):
            if settings.boundary.caller_inputs and not tensor.type.dtype.is_object:
                self.groups.start(tensor, geometry.dense_layout(tensor.type), Role.INPUT, index)
            else:
                self.start(tensor, may_be_output=False)
        for index, state in enumerate(graph.states):
            layout = geometry.dense_layout(state.current.type)
            self.groups.start(state.current, layout, Role.STATE, index)

    def start(self, tensor: Tensor, allocated: bool = False, may_be_output: bool = True) -> None:
        layout = geometry.dense_layout(tensor.type)
        if allocated or tensor.type.dtype.is_object:
            self.groups.start(tensor, layout, Role.HEAP)
        elif may_be_output and tensor in self.homes:
            self.groups.start(tensor, layout, Role.OUTPUT, self.homes[tensor])
        else:
            axis = _tiled_axis(self.graph, tensor)
            if axis is not None and not geometry.is_contiguous(
                tensor.type, by_pieces := geometry.axis_major_layout(tensor.type, axis)
            ):
                is_refused = self.groups.check_kernels(tensor, by_pieces, is_written=True)
                layout = layout if is_refused else by_pieces
            self.groups.start(tensor, layout, Role.ARENA)

    def record(
        self, technique: Technique, step: int, tensor: Tensor, other: Tensor, refusal: str | None
    ) -> bool:
        self.decisions.append(Decision(technique, step, tensor.name, other.name, refusal))
        return refusal is None

    def check_home(
        self, tensor: Tensor, group: Group, layout: Layout, is_written: bool
    ) -> str | None:
        """Whether `tensor` may live at `layout` in `group`."""
        if group.role is not Role.ARENA and tensor in self.graph.observed:
            return f"{tensor.name} is read after the run, so it can't be in {group.role} memory"
        if group.role is Role.STATE and tensor in self.staged:
            is_whole = geometry.same_elements((tensor.type, layout), self.groups.placed(group.root))
            if group.root not in self.staged[tensor] or not is_whole:
                return f"{group.root.name} is updated while {tensor.name} is still needed"
        is_loose = group.role is Role.ARENA and geometry.has_holes(tensor.type, layout)
        if is_loose and self.restraint.no_holes:
            return f"{tensor.name} would keep all the bytes between its own alive"
        return self.groups.check_kernels(tensor, layout, is_written)

    def add(
        self, tensor: Tensor, group: Group, layout: Layout, derive: Derive, is_written: bool
    ) -> str | None:
        """Add a tensor to a group. One of the caller's outputs takes the group along with it."""
        self.groups.add(tensor, group, layout, derive)
        if tensor not in self.homes:
            return None
        step = self.graph.producers[tensor]
        self.groups.skipped.update([] if is_written else [step])
        home = Group(tensor, Role.OUTPUT, self.homes[tensor])
        refusal = self.groups.move(tensor, home, lambda _: geometry.dense_layout(tensor.type))
        if refusal:
            self.groups.skipped.discard(step)
            self.groups.remove_last(group)
        return refusal


def check_same_values(operand: Tensor, results: tuple[Tensor, ...]) -> str | None:
    """Whether the operand's bytes, as they are, can stand for elements of the results."""
    if operand.is_constant:
        return f"{operand.name} is a constant, which is outside the arena"
    if operand.type.dtype.is_packed:
        return f"{operand.name} is packed, so it has no strides"
    if any(result.type.quantisation != operand.type.quantisation for result in results):
        return f"{operand.name} must be requantised"
    return None


def _tiled_axis(graph: Graph, tensor: Tensor) -> int | None:
    """The axis that a loop wants outermost, if one reads the tensor through a transpose."""
    for node in graph.reader_nodes(tensor):
        if isinstance(node.op, Transpose) and node.tile is not None:
            return node.op.permutation[0]
    return None
