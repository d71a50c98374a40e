"""Replaying a plan with fixed shapes, step by step, without computing anything."""

from collections import defaultdict
from typing import NamedTuple, NoReturn

from ir.dims import fixed, fixed_shape
from ir.dtypes import DType
from ir.errors import VerificationError
from ir.graph import Node, Tensor
from ir.layout import Layout, is_dense, same_strides
from ir.op import JoinOp, ViewOp
from ir.types import TensorType
from passes.plan import MemoryPlan, Space, Step
from passes.target import Accepts, Contract, Target
from passes.verify.ledger import Footprint, Ledger, Write

Memory = tuple[Space, int]


class _Place(NamedTuple):
    """Elements at absolute addresses in one memory."""

    name: str
    memory: Memory
    type: TensorType
    layout: Layout
    footprint: Footprint

    @staticmethod
    def at(name: str, memory: Memory, tensor: TensorType, layout: Layout) -> "_Place":
        shape, strides = fixed_shape(tensor.storage_shape), fixed_shape(layout.strides)
        footprint = Footprint.of(fixed(layout.offset), shape, strides, tensor.itemsize)
        return _Place(name, memory, tensor, layout, footprint)

    @property
    def is_dense(self) -> bool:
        return is_dense(self.type.storage_shape, self.layout.strides, self.type.itemsize)

    def is_same_as(self, other: "_Place") -> bool:
        """Whether element `i` of one is the very bytes of element `i` of the other."""
        if (self.type.size, self.type.dtype.bits) != (other.type.size, other.type.dtype.bits):
            return False
        if not self.type.nbytes:
            return True
        if (self.memory, self.layout.offset) != (other.memory, other.layout.offset):
            return False
        if self.type.storage_shape == other.type.storage_shape:
            return same_strides(self.type.storage_shape, self.layout.strides, other.layout.strides)
        return self.is_dense and other.is_dense


def replay(plan: MemoryPlan, target: Target) -> None:
    _Replay(plan, target).run()


class _Replay:
    def __init__(self, plan: MemoryPlan, target: Target) -> None:
        self.plan, self.graph, self.target = plan, plan.graph, target
        self.ledgers: dict[Memory, Ledger] = defaultdict(Ledger)
        self.places: dict[Tensor, _Place] = {}
        self.whole_at: dict[str, int] = {}
        """The time at which each tensor's bytes were last known to hold its value."""
        self.time = 0
        self.step = -1

    def run(self) -> None:
        self._start()
        for node, step in zip(self.graph.nodes, self.plan.steps, strict=True):
            self.step += 1
            self._run_step(node, step)
        self.step = len(self.graph.nodes)
        self._finish()

    def _start(self) -> None:
        given = [*self.graph.inputs, *(state.current for state in self.graph.states)]
        for index, tensor in enumerate(given):
            place = self._locate(tensor)
            if index >= len(self.graph.inputs):
                self._require_home(place, (Space.STATE, 0))
            elif self.plan.boundary.caller_inputs and not tensor.type.dtype.is_object:
                self._require_home(place, (Space.INPUT, index))
            else:
                self._require_in_arena(place)
            self._write(place)
        for tensor in given:
            self._read(self.places[tensor])

    def _finish(self) -> None:
        for index, tensor in enumerate(self.graph.outputs):
            if tensor.is_constant:
                self._fail(f"returns the constant {tensor.name}, which no step copies")
            place = self.places[tensor]
            if place.memory[0] is Space.OUTPUT and self.graph.outputs.index(tensor) == index:
                self._require_home(place, (Space.OUTPUT, index))
            elif place.memory[0] not in (Space.OUTPUT, Space.HEAP) and (
                self.plan.boundary.caller_outputs and tensor in self.graph.producers
            ):
                self._fail(f"finds {tensor.name} outside the caller's memory")
        for tensor in (*self.graph.outputs, *self.graph.kept):
            if tensor.is_constant:
                continue
            place = self.places[tensor]
            is_callers = place.memory[0] is Space.OUTPUT and tensor in self.graph.outputs
            if not is_callers and tensor in self.graph.producers:
                self._require_in_arena(place)
            self._require_live(tensor)
            self._read(place)
        for state in self.graph.states:
            if state.next.is_constant or not self.places[state.next].is_same_as(
                self.places[state.current]
            ):
                self._fail(f"doesn't find {state.next.name} in state {state.current.name}")
            self._read(self.places[state.next])

    def _run_step(self, node: Node, step: Step) -> None:
        contract = self.target.contract(node)
        results = [self._locate(result) for result in node.results]
        for tensor in (*node.operands, *node.results):
            self._require_live(tensor)
        reads = self._reads(node)
        writes = self._writes(node, contract, results, step.skipped)
        if step.skipped:
            for _, place in reads:
                self._read(place)
        else:
            self._check_kernel(node, step, contract, results)
            self._compute(node, step, contract, reads, writes)
        for result in node.results:
            self.whole_at[result.name] = self.time

    def _reads(self, node: Node) -> list[tuple[int, _Place]]:
        """What the node reads, by operand. A view reads only the elements that it picks."""
        reads = [(i, self.places[t]) for i, t in enumerate(node.operands) if not t.is_constant]
        if reads and isinstance(node.op, ViewOp) and not reads[0][1].type.dtype.is_packed:
            source = reads[0][1]
            layouts = node.op.result_layouts(source.type, source.layout)
            if layouts is not None:
                picks = zip(node.result_types, layouts, strict=True)
                return [(0, _Place.at(source.name, source.memory, *pick)) for pick in picks]
        return reads

    def _writes(
        self, node: Node, contract: Contract, results: list[_Place], skipped: bool
    ) -> list[_Place]:
        """What the node writes. A skipped one must find all its results in place already."""
        writes = results
        can_alias = contract.skippable and not any(t.dtype.is_packed for t in node.result_types)
        if can_alias and isinstance(node.op, JoinOp):
            (whole,) = results
            self._require_one_to_one(whole, unless=skipped)
            layouts = node.op.operand_layouts(node.operand_types, whole.layout)
            parts = [
                (operand, _Place.at(whole.name, whole.memory, operand.type, layout))
                for operand, layout in zip(node.operands, layouts, strict=True)
            ]
            writes = [part for operand, part in parts if not self._fills(operand, part, whole.type)]
        elif can_alias and skipped and isinstance(node.op, ViewOp):
            (source,) = node.operands
            writes = self._missing_views(node.op, source, results)
        elif skipped:
            self._fail("is skipped, but its kernel must run")
        if skipped and writes:
            operands = ", ".join(operand.name for operand in node.operands[:8])
            self._fail(f"is skipped, but {writes[0].name} is not where {operands} would put it")
        return writes

    def _fills(self, operand: Tensor, part: _Place, whole: TensorType) -> bool:
        return not operand.type.nbytes or (
            not operand.is_constant
            and operand.type.quantisation == whole.quantisation
            and self.places[operand].is_same_as(part)
        )

    def _missing_views(self, op: ViewOp, source: Tensor, results: list[_Place]) -> list[_Place]:
        place = self.places.get(source)
        layouts = None if place is None else op.result_layouts(place.type, place.layout)
        if place is None or layouts is None:
            return results
        return [
            result
            for result, layout in zip(results, layouts, strict=True)
            if result.type.quantisation != source.type.quantisation
            or not result.is_same_as(_Place.at(source.name, place.memory, result.type, layout))
        ]

    def _compute(
        self,
        node: Node,
        step: Step,
        contract: Contract,
        reads: list[tuple[int, _Place]],
        writes: list[_Place],
    ) -> None:
        """A kernel reads and writes in any order, so all that it touches must stay apart."""
        first = self.places[node.results[0]] if node.results else None
        temporaries = [
            self._temporary(index, f"{role} of {node.label}")
            for index, role in ((step.scratch, "the scratch"), (step.body_arena, "the sub-graphs"))
            if index is not None
        ]
        times = [(place, self._write(place)) for place in temporaries]
        times += [(place, self._write(place)) for place in writes if place is not first]
        for _, place in reads:
            self._read(place)
        if first is not None and any(place is first for place in writes):
            times.append((first, self._write(first)))
            for index, place in reads:
                is_near = place.memory == first.memory and place.footprint.meets(first.footprint)
                if is_near and not self._may_overlap(contract, index, node, first):
                    self._read(place)
        for place, time in times:
            self._require_unwritten(place, time, "writes")

    def _may_overlap(self, contract: Contract, index: int, node: Node, result: _Place) -> bool:
        operand = self.places[node.operands[index]]
        if index in contract.in_place and operand.is_same_as(result):
            return True
        return (
            index in contract.leads
            and operand.is_dense
            and result.is_dense
            and operand.layout.offset - result.layout.offset >= contract.leads[index]
        )

    def _check_kernel(
        self, node: Node, step: Step, contract: Contract, results: list[_Place]
    ) -> None:
        for index, operand in enumerate(node.operands):
            if not operand.is_constant:
                self._require_usable(self.places[operand], contract.reads_operand(index), contract)
        for place in results:
            self._require_usable(place, contract.writes, contract)
            if place.memory[0] is Space.INPUT:
                self._fail(f"writes {place.name} over the caller's input")
            if (place.memory[0] is Space.HEAP) != (
                contract.allocates or place.type.dtype.is_object
            ):
                self._fail(f"can't have {place.name} in {place.memory[0]} memory")
        scratch = 0 if step.scratch is None else self.plan.buffers[step.scratch].nbytes
        if scratch < contract.scratch_bytes:
            self._fail(f"needs {contract.scratch_bytes} bytes of scratch, but has {scratch}")
        for body in step.bodies:
            if body.boundary != contract.body_boundary:
                self._fail(f"passes values to {body.graph.name} in another way than was planned")
            try:
                replay(body, self.target)
            except VerificationError as error:
                self._fail(f"runs sub-graph {body.graph.name}, where {error}")

    def _locate(self, tensor: Tensor) -> _Place:
        view, buffer = self.plan.views[tensor.name], self.plan.buffer_of(tensor)
        base, room, memory = 0, buffer.nbytes, (buffer.space, buffer.offset)
        if buffer.space in (Space.ARENA, Space.STATE):
            base, memory = buffer.offset, (buffer.space, 0)
        elif buffer.space is Space.HEAP:
            memory = (buffer.space, view.buffer)
        else:
            owners = self.graph.inputs if buffer.space is Space.INPUT else self.graph.outputs
            room = min(room, owners[buffer.offset].type.nbytes)
            if self.plan.views.get(owners[buffer.offset].name, view).buffer != view.buffer:
                self._fail(f"has {tensor.name} in the caller's memory for another tensor")
        layout = Layout(base + view.byte_offset, view.byte_strides)
        place = self.places[tensor] = _Place.at(tensor.name, memory, tensor.type, layout)
        start, stop = place.footprint.start - base, place.footprint.stop - base
        if start < stop and not 0 <= start <= stop <= room:
            self._fail(f"has {tensor.name} at bytes [{start}:{stop}] of a buffer of {room}")
        if any(amount % tensor.type.itemsize for amount in (layout.offset, *layout.strides)):
            self._fail(f"has the elements of {tensor.name} misaligned")
        if tensor.type.dtype.is_object and buffer.space is not Space.HEAP:
            self._fail(f"has the objects of {tensor.name} in raw bytes")
        is_whole = buffer.space is Space.HEAP
        if (is_whole or tensor.type.dtype.is_packed) and not place.is_dense:
            self._fail(f"has {tensor.name} strided, which it can't be")
        if is_whole and (layout.offset != 0 or buffer.name != tensor.name):
            self._fail(f"has {tensor.name} in heap memory that is not its own")
        return place

    def _temporary(self, index: int, name: str) -> _Place:
        buffer = self.plan.buffers[index]
        return _Place.at(
            name,
            (Space.ARENA, 0),
            TensorType(DType.UINT8, (buffer.nbytes,)),
            Layout(buffer.offset, (1,)),
        )

    def _write(self, place: _Place) -> int:
        self._require_one_to_one(place)
        self.time += 1
        self.ledgers[place.memory].record(Write(self.time, place.footprint, place.name, self.step))
        if self.step < 0:
            self.whole_at[place.name] = self.time
        return self.time

    def _read(self, place: _Place) -> None:
        self._require_unwritten(place, self.whole_at[place.name], "reads")

    def _require_unwritten(self, place: _Place, since: int, verb: str) -> None:
        write = self.ledgers[place.memory].written_since(place.footprint, since)
        if write is not None:
            start = max(place.footprint.start, write.footprint.start)
            stop = min(place.footprint.stop, write.footprint.stop)
            when = "before the run" if write.step < 0 else f"at step {write.step}"
            self._fail(
                f"{verb} {place.name} in {place.memory[0]} bytes [{start}:{stop}], "
                f"which {write.what} overwrote {when}"
            )

    def _require_one_to_one(self, place: _Place, unless: bool = False) -> None:
        if not place.footprint.is_one_to_one and not unless:
            self._fail(f"writes {place.name}, whose elements overlap each other")

    def _require_usable(self, place: _Place, accepts: Accepts, contract: Contract) -> None:
        if place.type.nbytes and place.layout.offset % contract.alignment:
            self._fail(f"needs {place.name} aligned to {contract.alignment} bytes")
        if not self._is_accepted(place, accepts):
            self._fail(f"can't use {place.name} with byte strides {list(place.layout.strides)}")

    def _require_home(self, place: _Place, memory: Memory) -> None:
        is_at_start = memory[0] is Space.STATE or place.layout.offset == 0
        if place.memory != memory or not place.is_dense or not is_at_start:
            self._fail(f"doesn't find {place.name} whole in its {memory[0]} memory")

    def _require_in_arena(self, place: _Place) -> None:
        is_heap = place.memory[0] is Space.HEAP and (place.type.dtype.is_object or self.step >= 0)
        if place.memory[0] is not Space.ARENA and not is_heap:
            self._fail(f"has {place.name} in {place.memory[0]} memory, not in the arena")
        if not self._is_accepted(place, self.target.accepts_boundary):
            self._fail(f"can't pass {place.name} with byte strides {list(place.layout.strides)}")

    def _require_live(self, tensor: Tensor) -> None:
        if not tensor.is_constant:
            buffer = self.plan.buffer_of(tensor)
            if not buffer.lower <= min(self.step, max(len(self.plan.steps), 1) - 1) < buffer.upper:
                self._fail(f"uses {tensor.name} outside its buffer's lifetime")

    @staticmethod
    def _is_accepted(place: _Place, accepts: Accepts) -> bool:
        strides = (stride // place.type.itemsize for stride in place.layout.strides)
        return place.is_dense or accepts(place.type.shape, tuple(strides))

    def _fail(self, problem: str) -> NoReturn:
        if self.step < 0:
            raise VerificationError(f"the start of the run {problem}")
        if self.step == len(self.graph.nodes):
            raise VerificationError(f"the end of the run {problem}")
        raise VerificationError(f"step {self.step} ({self.graph.nodes[self.step].label}) {problem}")
