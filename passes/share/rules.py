"""The sharing rules, applied to each node in order: views, in-place results and join parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ir.graph import Graph, Node, Tensor
from ir.layout import Layout
from ir.op import JoinOp, ViewOp
from ir.rewrite import symbols_in
from passes.liveness import last_reads
from passes.plan import Decision, Space
from passes.settings import Settings, Technique
from passes.share import geometry
from passes.share.groups import Derive, Group, Groups, Layouts
from passes.target import Contract, Target


@dataclass(frozen=True)
class Restraint:
    """Safe shares to go without. A buffer holds one range of bytes, so a share can cost."""

    no_holes: bool = False
    """Leave no tensor with unused bytes between its elements."""
    copied_joins: frozenset[Tensor] = frozenset()


@dataclass(frozen=True)
class Sharing:
    groups: Mapping[Tensor, Group]
    layouts: Layouts
    skipped: frozenset[int]
    decisions: tuple[Decision, ...]

    @property
    def has_holes(self) -> bool:
        """Whether a tensor holds on to bytes between its own, which a copy would let go."""
        return any(
            self.groups[tensor].space is Space.ARENA and geometry.has_holes(tensor.type, layout)
            for tensor, layout in self.layouts.items()
            if tensor.type.nbytes and self.groups[tensor].root is not tensor
        )


def share(
    graph: Graph,
    contracts: Sequence[Contract],
    target: Target,
    settings: Settings,
    restraint: Restraint,
) -> Sharing:
    """Give every tensor of a settled graph a layout in a group."""
    rules = _Rules(graph, contracts, target, settings, restraint)
    for step, node in enumerate(graph.nodes):
        rules.visit(step, node)
    groups = rules.groups
    return Sharing(groups.of, groups.layouts, frozenset(groups.skipped), tuple(rules.decisions))


class _Rules:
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
        self.measured = {
            dim for each in graph.walk() for node in each.nodes for dim in node.op.measured_dims()
        }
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
                self.groups.start(tensor, geometry.dense_layout(tensor.type), Space.INPUT, index)
            else:
                self._start(tensor, may_be_output=False)
        for index, state in enumerate(graph.states):
            layout = geometry.dense_layout(state.current.type)
            self.groups.start(state.current, layout, Space.STATE, index)

    def visit(self, step: int, node: Node) -> None:
        contract = self.contracts[step]
        if node.results and node.results[0] in self.commits:
            self._commit(step, node)
            return
        can_share = not contract.allocates and any(result.type.nbytes for result in node.results)
        can_share = can_share and not any(result.type.dtype.is_object for result in node.results)
        if can_share and contract.skippable and isinstance(node.op, ViewOp):
            self._view(step, node, node.op)
        elif can_share and contract.skippable and isinstance(node.op, JoinOp):
            self._join(step, node, node.op)
        if can_share and node.results[0] not in self.groups.of:
            self._in_place(step, node)
        for result in node.results:
            if result not in self.groups.of:
                self._start(result, allocated=contract.allocates)

    def _start(self, tensor: Tensor, allocated: bool = False, may_be_output: bool = True) -> None:
        layout = geometry.dense_layout(tensor.type)
        if allocated or tensor.type.dtype.is_object:
            self.groups.start(tensor, layout, Space.HEAP)
        elif may_be_output and tensor in self.homes:
            self.groups.start(tensor, layout, Space.OUTPUT, self.homes[tensor])
        else:
            axis = _tiled_axis(self.graph, tensor)
            if axis is not None and not geometry.is_contiguous(
                tensor.type, by_pieces := geometry.axis_major_layout(tensor.type, axis)
            ):
                is_refused = self.groups.check_kernels(tensor, by_pieces, is_written=True)
                layout = layout if is_refused else by_pieces
            self.groups.start(tensor, layout, Space.ARENA)

    def _record(
        self, technique: Technique, step: int, tensor: Tensor, other: Tensor, refusal: str | None
    ) -> bool:
        self.decisions.append(Decision(technique, step, tensor.name, other.name, refusal))
        return refusal is None

    def _view(self, step: int, node: Node, op: ViewOp) -> None:
        if not self.settings.uses(Technique.VIEWS):
            return
        (source,) = node.operands
        refusal = _check_same_values(source, node.results) or self._try_view(node, op)
        for result in node.results:
            self._record(Technique.VIEWS, step, result, source, refusal)
        if refusal is None:
            self.groups.skipped.add(step)

    def _try_view(self, node: Node, op: ViewOp) -> str | None:
        (source,) = node.operands
        group = self.groups.of[source]
        if group.space is Space.HEAP:
            return f"{source.name} is outside the arena"
        layouts = op.result_layouts(*self.groups.placed(source))
        if layouts is None:
            return f"no strides of {source.name} give this shape"
        if len(layouts) > 1 and any(result in self.homes for result in node.results):
            return "a result is one of the caller's outputs"
        for result, layout in zip(node.results, layouts, strict=True):
            refusal = self._check_home(result, group, layout, is_written=False)
            if refusal:
                return refusal
        for index, (result, layout) in enumerate(zip(node.results, layouts, strict=True)):
            derive = partial(_derive_view, op, source, index)
            refusal = self._add(result, group, layout, derive, is_written=False)
        return refusal

    def _in_place(self, step: int, node: Node) -> None:
        if not self.settings.uses(Technique.IN_PLACE):
            return
        result = node.results[0]
        operands = dict.fromkeys(node.operands[index] for index in self.contracts[step].in_place)
        candidates = [each for each in operands if not each.is_constant]
        # Taking over a whole buffer frees the most, and leaves the result free to be moved.
        candidates.sort(key=lambda each: self.groups.of[each].root.type.nbytes)
        for operand in candidates:
            if operand.type.size == result.type.size:
                refusal = self._try_in_place(step, node, operand)
                if self._record(Technique.IN_PLACE, step, result, operand, refusal):
                    return

    def _try_in_place(self, step: int, node: Node, operand: Tensor) -> str | None:
        result, group = node.results[0], self.groups.of[operand]
        if group.space is Space.INPUT:
            return f"{operand.name} is the caller's input, which is never written"
        if group.space is Space.HEAP:
            return f"{operand.name} is outside the arena"
        if geometry.repeats_elements(*self.groups.placed(operand)):
            return f"{operand.name} is a broadcast, so its elements share bytes"
        derive = partial(_derive_in_place, operand, result)
        layout = derive(self.groups.layouts)
        if layout is None:
            return f"the elements of {operand.name} have another size or arrangement"
        return (
            self.groups.check_unread(operand, step)
            or self._check_other_operands(step, node, group, layout)
            or self._check_home(result, group, layout, is_written=True)
            or self._add(result, group, layout, derive, is_written=True)
        )

    def _check_other_operands(
        self, step: int, node: Node, group: Group, layout: Layout
    ) -> str | None:
        contract, written = self.contracts[step], (node.results[0].type, layout)
        meet = geometry.may_share_bytes if contract.interleaves else geometry.extents_meet
        for index, other in enumerate(node.operands):
            if self.groups.of.get(other) is group:
                placed = self.groups.placed(other)
                is_replaced = index in contract.in_place and geometry.same_elements(placed, written)
                if not is_replaced and meet(placed, written):
                    return f"the kernel also reads those bytes through {other.name}"
        return None

    def _join(self, step: int, node: Node, op: JoinOp) -> None:
        if not self.settings.uses(Technique.CONCAT):
            return
        (result,) = node.results
        filled = [index for index, part in enumerate(node.operands) if part.type.nbytes]
        parts = _Parts(node, op)
        if self._try_side_by_side(node, filled, parts):
            refusals: list[str | None] = [None] * len(filled)
        else:
            self._start(result)
            buffers = [self.groups.of.get(part) for part in node.operands]
            is_repeated = len(set(buffers) - {None}) < len(buffers) - buffers.count(None)
            may_weave = self.contracts[step].interleaves or not is_repeated
            refusals = [self._try_part(node, index, parts, may_weave) for index in filled]
        for index, refusal in zip(filled, refusals, strict=True):
            self._record(Technique.CONCAT, step, node.operands[index], result, refusal)
        if not any(refusals):
            self.groups.skipped.add(step)

    def _try_part(self, node: Node, index: int, parts: "_Parts", may_weave: bool) -> str | None:
        part, (result,) = node.operands[index], node.results
        refusal = _check_same_values(part, node.results)
        if refusal:
            return refusal
        if not result.type.is_static and self.measured.intersection(symbols_in(result)):
            return f"the size of {result.name} depends on data, so its parts have no place yet"
        if result in self.restraint.copied_joins:
            return f"{result.name} would take its room during the peak, so a copy does better"
        if node.tile and (larger := self._larger_join(part, result)):
            return f"{part.name} is also a part of {larger.name}, which would cost more to copy"
        place = partial(parts.derive, index)
        has_holes = geometry.has_holes(part.type, place(self.groups.layouts))
        if has_holes and (self.restraint.no_holes or not may_weave):
            return f"its part of {result.name} is not contiguous, and a copy does better"
        return self.groups.move(part, self.groups.of[result], place)

    def _larger_join(self, part: Tensor, result: Tensor) -> Tensor | None:
        """A piece may be wanted both in a window and in the whole that its region assembles."""
        readers = (self.graph.nodes[step] for step in self.graph.readers[part])
        joins = (each.results[0] for each in readers if each.tile and isinstance(each.op, JoinOp))
        return next((each for each in joins if each.type.nbytes > result.type.nbytes), None)

    def _try_side_by_side(self, node: Node, filled: list[int], parts: "_Parts") -> bool:
        """Make the result a view, if its parts already lie in one buffer as they would in it."""
        first, (result,) = node.operands[filled[0]], node.results
        group = self.groups.of.get(first)
        if group is None or group.space is Space.HEAP or result in self.homes:
            return False
        for index in filled:
            part = node.operands[index]
            if self.groups.of.get(part) is not group or _check_same_values(part, node.results):
                return False
        layout = self.groups.layouts[first]
        known = {result: layout}
        if not all(
            geometry.same_layout(part.type, self.groups.layouts[part], parts.derive(index, known))
            for index in filled
            for part in [node.operands[index]]
        ) or self._check_home(result, group, layout, is_written=False):
            return False
        self.groups.add(result, group, layout, lambda layouts: layouts[first])
        group.members += [(node.operands[i], partial(parts.derive, i)) for i in filled]
        return True

    def _commit(self, step: int, node: Node) -> None:
        """The closing copy of a state's next value, which is skipped if that can be built there."""
        (value,), (result,) = node.operands, node.results
        current = self.commits[result]
        state, layout = self.groups.of[current], self.groups.layouts[current]
        group = self.groups.of.get(value)
        if group and group is not state and self.settings.uses(Technique.IN_PLACE):
            born = min(self.graph.producers.get(tensor, -1) for tensor in group.tensors)
            refusal: str | None = f"the old value of {current.name} is still needed"
            if (
                current in self.staged[value]
                and sum(tensor in self.staged for tensor in group.tensors) == 1
                and all(self.groups.last_reads[tensor] < born for tensor in state.tensors)
            ):
                refusal = self.groups.move(value, state, lambda _: layout)
            self._record(Technique.IN_PLACE, step, value, current, refusal)
        if self.groups.of.get(value) is state:
            self.groups.skipped.add(step)
        self.groups.add(result, state, layout, lambda _: layout)

    def _check_home(
        self, tensor: Tensor, group: Group, layout: Layout, is_written: bool
    ) -> str | None:
        """Whether `tensor` may live at `layout` in `group`."""
        if group.space is not Space.ARENA and tensor in self.graph.observed:
            return f"{tensor.name} is read after the run, so it can't be in {group.space} memory"
        if group.space is Space.STATE and tensor in self.staged:
            is_whole = geometry.same_elements((tensor.type, layout), self.groups.placed(group.root))
            if group.root not in self.staged[tensor] or not is_whole:
                return f"{group.root.name} is updated while {tensor.name} is still needed"
        is_loose = group.space is Space.ARENA and geometry.has_holes(tensor.type, layout)
        if is_loose and self.restraint.no_holes:
            return f"{tensor.name} would keep all the bytes between its own alive"
        return self.groups.check_kernels(tensor, layout, is_written)

    def _add(
        self, tensor: Tensor, group: Group, layout: Layout, derive: Derive, is_written: bool
    ) -> str | None:
        """Add a tensor to a group. One of the caller's outputs takes the group along with it."""
        self.groups.add(tensor, group, layout, derive)
        if tensor not in self.homes:
            return None
        step = self.graph.producers[tensor]
        self.groups.skipped.update([] if is_written else [step])
        home = Group(tensor, Space.OUTPUT, self.homes[tensor])
        refusal = self.groups.move(tensor, home, lambda _: geometry.dense_layout(tensor.type))
        if refusal:
            self.groups.skipped.discard(step)
            self.groups.remove_last(group)
        return refusal


class _Parts:
    """The layouts of a join's parts, remembered so that a wide join costs linear time."""

    def __init__(self, node: Node, op: JoinOp) -> None:
        self._node, self._op = node, op
        self._known: dict[Layout, tuple[Layout, ...]] = {}

    def derive(self, index: int, layouts: Layouts) -> Layout:
        whole = layouts[self._node.results[0]]
        if whole not in self._known:
            self._known[whole] = self._op.operand_layouts(self._node.operand_types, whole)
        return self._known[whole][index]


def _derive_view(op: ViewOp, source: Tensor, index: int, layouts: Layouts) -> Layout | None:
    picked = op.result_layouts(source.type, layouts[source])
    return None if picked is None else picked[index]


def _derive_in_place(operand: Tensor, result: Tensor, layouts: Layouts) -> Layout | None:
    layout = layouts[operand]
    if operand.type.storage_shape != result.type.storage_shape:
        layout = geometry.dense_layout(result.type, layout.offset)
    is_same = geometry.same_elements((operand.type, layouts[operand]), (result.type, layout))
    return layout if is_same else None


def _check_same_values(operand: Tensor, results: tuple[Tensor, ...]) -> str | None:
    """Whether the operand's bytes, as they are, can stand for elements of the results."""
    if operand.is_constant:
        return f"{operand.name} is a constant, which is outside the arena"
    if operand.type.dtype.is_packed:
        return f"{operand.name} is packed, so it has no strides"
    if any(result.type.quantisation != operand.type.quantisation for result in results):
        return f"{operand.name} must be requantised"
    return None


def _tiled_axis(graph: Graph, tensor: Tensor) -> int | None:
    """The axis along which a tiled region assembles the tensor, or takes it apart."""
    if tensor.type.dtype.is_packed:
        return None
    steps = graph.readers[tensor]
    if tensor in graph.producers:
        steps = [graph.producers[tensor], *steps]
    for step in steps:
        node = graph.nodes[step]
        if node.tile is None:
            continue
        if isinstance(node.op, JoinOp) and tensor in node.results:
            piece = node.operands[0].type
        elif isinstance(node.op, ViewOp) and tensor in node.operands:
            piece = node.results[0].type
        else:
            continue
        if piece.rank == tensor.type.rank and piece.nbytes < tensor.type.nbytes:
            return next(i for i, dim in enumerate(piece.shape) if dim != tensor.type.shape[i])
    return None
