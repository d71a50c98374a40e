"""Groups of tensors that share one buffer, and the checks on joining or moving one.

Each check returns None if it passes, or the reason for refusing.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.layout import Layout
from ir.op import JoinOp
from passes.allocate.share import geometry
from passes.plan import Role
from passes.target import Accepts, Contract, Target

Layouts = Mapping[Tensor, Layout]
Derive = Callable[[Layouts], Layout | None]
"""Finds a tensor's layout from those of the tensors that came before it in its group."""

# Past these sizes a share is refused unexamined, so that planning stays linear.
_MAX_CHECKS = 1024
_MAX_MOVED = 4096


@dataclass(eq=False)
class Group:
    root: Tensor
    """Its bytes are the buffer."""
    role: Role
    index: int
    """Which input, output or state it is."""
    members: list[tuple[Tensor, Derive]] = field(default_factory=list)
    """Every tensor but the root. One that is listed twice must get the same layout both times."""
    pending: list[Tensor] = field(default_factory=list)
    """The tensors that may still be read."""

    @property
    def tensors(self) -> list[Tensor]:
        return list(dict.fromkeys([self.root, *(tensor for tensor, _ in self.members)]))


class Groups:
    def __init__(
        self,
        graph: Graph,
        contracts: Sequence[Contract],
        target: Target,
        last_reads: Mapping[Tensor, int],
    ) -> None:
        self.graph = graph
        self.contracts = contracts
        self.last_reads = last_reads
        self.of: dict[Tensor, Group] = {}
        self.layouts: dict[Tensor, Layout] = {}
        self.skipped: set[int] = set()
        self._accepts_boundary = target.accepts_boundary
        self._at_boundary = {*graph.inputs, *graph.outputs, *graph.kept}
        self._positions: dict[int, dict[Tensor, list[int]]] = {}

    def start(self, root: Tensor, layout: Layout, role: Role, index: int = 0) -> None:
        self.of[root] = Group(root, role, index, pending=[root])
        self.layouts[root] = layout

    def add(self, tensor: Tensor, group: Group, layout: Layout, derive: Derive) -> None:
        self.of[tensor], self.layouts[tensor] = group, layout
        group.members.append((tensor, derive))
        group.pending.append(tensor)

    def remove_last(self, group: Group) -> None:
        tensor, _ = group.members.pop()
        group.pending.pop()
        del self.of[tensor], self.layouts[tensor]

    def placed(self, tensor: Tensor) -> geometry.Placed:
        return tensor.type, self.layouts[tensor]

    def check_kernels(self, tensor: Tensor, layout: Layout, is_written: bool) -> str | None:
        """Whether everything that touches `tensor` can use it at `layout`."""
        is_dense = geometry.is_contiguous(tensor.type, layout)
        if is_dense and layout.offset == 0:
            return None
        if tensor in self._at_boundary and not _suits(self._accepts_boundary, tensor, layout):
            return f"{tensor.name} is an input or an output, so it must be contiguous"
        writer = self.graph.producers.get(tensor) if is_written else None
        for step in [*([] if writer is None else [writer]), *self.graph.readers[tensor]]:
            contract, node = self.contracts[step], self.graph.nodes[step]
            if layout.offset % contract.alignment != 0:
                return f"{node.label} needs {tensor.name} aligned to {contract.alignment} bytes"
            if not is_dense and not all(
                _suits(accepts, tensor, layout) for accepts in self._tests(step, tensor)
            ):
                return f"{node.label} can't use {tensor.name} with these strides"
        return None

    def check_unread(self, operand: Tensor, step: int) -> str | None:
        """Whether nothing reads the bytes of `operand`, through any tensor, after `step`."""
        group, doomed = self.of[operand], self.placed(operand)
        if len(group.pending) > _MAX_CHECKS:
            group.pending[:_MAX_CHECKS] = self._read_after(group.pending[:_MAX_CHECKS], step)
        else:
            group.pending = self._read_after(group.pending, step)
        checks = len(group.pending)
        for other in group.pending:
            if checks > _MAX_CHECKS:
                return f"too many tensors share the buffer of {operand.name} to check them all"
            if not geometry.may_share_bytes(doomed, self.placed(other)):
                continue
            via = "" if other is operand else f", which shares bytes with {operand.name},"
            if other in self.graph.observed:
                return f"{other.name}{via} is read after the run"
            for later in reversed(self.graph.readers[other]):
                if later <= step:
                    break
                checks += 1
                reader = self.graph.nodes[later]
                parts = geometry.read_by(reader, *self.placed(other))
                if checks > _MAX_CHECKS or any(geometry.may_share_bytes(doomed, p) for p in parts):
                    return f"{other.name}{via} is read later, by {reader.label} at step {later}"
        return None

    def move(self, anchor: Tensor, into: Group, place: Derive) -> str | None:
        """Move the whole group of `anchor` into another, so that it lands where `place` says."""
        group = self.of[anchor]
        refusal = self._check_movable(anchor, into)
        if refusal:
            return refusal
        whole, view = self.placed(group.root), self.placed(anchor)

        def place_root(layouts: Layouts) -> Layout | None:
            moved = place(layouts)
            return None if moved is None else geometry.carried_along(whole, view, moved)

        members = [(group.root, place_root), *group.members, (anchor, place)]
        layouts = self._derive(members)
        if layouts is None:
            return f"the views that {anchor.name} shares with have no strides there"
        for tensor, layout in layouts.items():
            is_written = self.graph.producers.get(tensor) not in self.skipped
            refusal = self.check_kernels(tensor, layout, is_written)
            refusal = refusal or self._check_apart(tensor, layouts, into)
            if refusal:
                return refusal
        self.layouts.update(layouts)
        self.of.update(dict.fromkeys(layouts, into))
        into.members += members
        into.pending += group.pending
        return None

    def _check_movable(self, anchor: Tensor, into: Group) -> str | None:
        group = self.of[anchor]
        if group is into or anchor.type.size != group.root.type.size:
            return f"{anchor.name} already has its place, in the buffer of {group.root.name}"
        if geometry.repeats_elements(*self.placed(anchor)) or self.layouts[anchor].offset != 0:
            return f"{anchor.name} is not a plain view of {group.root.name}"
        if group.role is not Role.ARENA:
            return f"{anchor.name} is in {group.role} memory, not in the arena"
        if len(group.members) > _MAX_MOVED:
            return f"too many tensors share the buffer of {anchor.name} to move them all"
        if into.role is not Role.ARENA:
            for tensor in group.tensors:
                if tensor in self._at_boundary and tensor is not into.root:
                    return f"{tensor.name} is an input, an output or kept, so it stays in the arena"
        return None

    def _derive(self, members: list[tuple[Tensor, Derive]]) -> dict[Tensor, Layout] | None:
        found: dict[Tensor, Layout] = {}
        known = ChainMap(found, self.layouts)
        for tensor, derive in members:
            layout = derive(known)
            if layout is None or not geometry.same_layout(
                tensor.type, layout, found.setdefault(tensor, layout)
            ):
                return None
        return found

    def _check_apart(self, tensor: Tensor, moved: Layouts, into: Group) -> str | None:
        """Whether the kernels that pair `tensor` with a tensor of `into` can have them woven."""
        placed = (tensor.type, moved[tensor])
        if not geometry.has_holes(*placed):
            return None
        writer = self.graph.producers.get(tensor)
        for step in [*([] if writer is None else [writer]), *self.graph.readers[tensor]]:
            node = self.graph.nodes[step]
            if self.contracts[step].interleaves or step in self.skipped:
                continue
            for other in node.operands if step == writer else node.results:
                is_its_join = isinstance(node.op, JoinOp) and step != writer
                if (
                    not is_its_join
                    and self.of.get(other) is into
                    and geometry.extents_meet(placed, self.placed(other))
                ):
                    return f"{node.label} can't have {tensor.name} interleaved with {other.name}"
        return None

    def _read_after(self, tensors: list[Tensor], step: int) -> list[Tensor]:
        return [tensor for tensor in tensors if self.last_reads[tensor] > step]

    def _tests(self, step: int, tensor: Tensor) -> list[Accepts]:
        contract = self.contracts[step]
        if self.graph.producers.get(tensor) == step:
            return [contract.writes]
        if step not in self._positions:
            self._positions[step] = _positions(self.graph.nodes[step])
        return [contract.reads_operand(index) for index in self._positions[step][tensor]]


def _positions(node: Node) -> dict[Tensor, list[int]]:
    positions: dict[Tensor, list[int]] = {}
    for index, operand in enumerate(node.operands):
        positions.setdefault(operand, []).append(index)
    return positions


def _suits(accepts: Accepts, tensor: Tensor, layout: Layout) -> bool:
    if geometry.is_contiguous(tensor.type, layout):
        return True
    try:
        return accepts(tensor.type.shape, tuple(s // tensor.type.itemsize for s in layout.strides))
    except UnsupportedError:
        return False
