"""Replaying a plan with fixed shapes, step by step, without computing anything."""

from collections import defaultdict

from ir.errors import VerificationError
from ir.graph import Node, Tensor
from ir.ops.tiled import Tiled
from passes.plan import MemoryPlan, Role, Step
from passes.target import LOOP_CONTRACT, Contract, Target, sample_dims
from passes.verify.kernels import PlacedNode
from passes.verify.ledger import Footprint, Ledger, Write
from passes.verify.loops import check_loop
from passes.verify.places import ARENA, AddressSpace, Fault, Place, locate


def replay(plan: MemoryPlan, target: Target) -> None:
    run = _Replay(plan, target)
    try:
        run.start()
        for node, step in zip(plan.graph.nodes, plan.steps, strict=True):
            run.advance(node, step)
        run.finish()
    except Fault as fault:
        raise VerificationError(f"{run.moment} {fault}") from None


class _Replay:
    def __init__(self, plan: MemoryPlan, target: Target) -> None:
        self.plan, self.graph, self.target = plan, plan.graph, target
        self.ledgers: dict[AddressSpace, Ledger] = defaultdict(Ledger)
        self.places: dict[Tensor, Place] = {}
        self.whole_at: dict[str, int] = {}
        """The time at which each tensor's bytes were last known to hold its value."""
        self.time = 0
        self.step = -1

    @property
    def moment(self) -> str:
        if self.step < 0:
            return "the start of the run"
        if self.step == len(self.graph.nodes):
            return "the end of the run"
        return f"step {self.step} ({self.graph.nodes[self.step].label})"

    def start(self) -> None:
        given = [*self.graph.inputs, *(state.current for state in self.graph.states)]
        for index, tensor in enumerate(given):
            place = self.places[tensor] = locate(self.plan, tensor)
            if index >= len(self.graph.inputs):
                place.require_home((Role.STATE, 0))
            elif self.plan.boundary.caller_inputs and not tensor.type.dtype.is_object:
                place.require_home((Role.INPUT, index))
            else:
                self._require_in_arena(place)
            self.whole_at[tensor.name] = self._write(place)
        for tensor in given:
            self._read(self.places[tensor])

    def advance(self, node: Node, step: Step) -> None:
        self.step += 1
        contract = LOOP_CONTRACT if isinstance(node.op, Tiled) else self.target.contract(node)
        placed = PlacedNode(node, contract, self.places)
        for result in node.results:
            self.places[result] = locate(self.plan, result)
        for tensor in (*node.operands, *node.results):
            self._require_live(tensor, self.step)
        if step.skipped:
            placed.require_nothing_to_do()
            for _, place in placed.reads():
                self._read(place)
        else:
            placed.require_runnable(self.plan.scratch_bytes(step))
            self._run_bodies(node, step, contract)
            self._compute(placed, step)
        for result in node.results:
            self.whole_at[result.name] = self.time

    def finish(self) -> None:
        self.step += 1
        graph = self.graph
        outputs = self._require_outputs()
        for tensor in (*graph.outputs, *graph.kept):
            if tensor.is_constant:
                continue
            place = self.places[tensor]
            is_callers = place.role is Role.OUTPUT and tensor in outputs
            if not is_callers and tensor in graph.producers:
                self._require_in_arena(place)
            self._require_live(tensor, max(self.step - 1, 0))
            self._read(place)
        for state in graph.states:
            found = self.places.get(state.next)
            if found is None or not found.is_same_as(self.places[state.current]):
                raise Fault(f"doesn't find {state.next.name} in state {state.current.name}")
            self._read(found)

    def _require_outputs(self) -> set[Tensor]:
        """The distinct outputs, each of which is where its caller will look for it."""
        seen: set[Tensor] = set()
        for index, tensor in enumerate(self.graph.outputs):
            if tensor.is_constant:
                raise Fault(f"returns the constant {tensor.name}, which no step copies")
            place = self.places[tensor]
            if place.role is Role.OUTPUT and tensor not in seen:
                place.require_home((Role.OUTPUT, index))
            elif place.role not in (Role.OUTPUT, Role.HEAP) and (
                self.plan.boundary.caller_outputs and tensor in self.graph.producers
            ):
                raise Fault(f"finds {tensor.name} outside the caller's memory")
            seen.add(tensor)
        return seen

    def _run_bodies(self, node: Node, step: Step, contract: Contract) -> None:
        for body in step.bodies:
            if body.boundary != contract.body_boundary:
                raise Fault(f"passes values to {body.graph.name} in another way than was planned")
            if isinstance(node.op, Tiled):
                if any(each.is_constant for each in node.operands):
                    raise Fault("is given a constant, which belongs in its body")
                ends = [self.places[each] for each in (*node.operands, *node.results)]
                check_loop(node.op, body, ends, self.target)
                continue
            try:
                for values in sample_dims(body.dims) if body.dims else [None]:
                    replay(body.specialise(values) if values else body, self.target)
            except VerificationError as error:
                raise Fault(f"runs sub-graph {body.graph.name}, where {error}") from None

    def _compute(self, placed: PlacedNode, step: Step) -> None:
        """A kernel reads and writes in any order, so all that it touches must stay apart."""
        node, reads, writes = placed.node, placed.reads(), placed.writes()
        first = writes[0] if writes and writes[0] is self.places[node.results[0]] else None
        written = []
        parts = ((index, "the sub-graphs") for index in step.body_buffers)
        for index, role in ((step.scratch, "the scratch"), *parts):
            if index is not None:
                buffer, name = self.plan.buffers[index], f"{role} of {node.label}"
                footprint = Footprint.of_range(buffer.offset, buffer.nbytes)
                written.append((name, ARENA, footprint, self._record(name, ARENA, footprint)))
        written += [
            (p.name, p.memory, p.footprint, self._write(p)) for p in writes if p is not first
        ]
        for _, place in reads:
            self._read(place)
        # Only the first result may lie on an operand, so it is written after they are read.
        if first is not None:
            written.append((first.name, first.memory, first.footprint, self._write(first)))
            for index, place in reads:
                is_near = place.memory == first.memory and place.footprint.meets(first.footprint)
                # A loop has been checked piece by piece.
                if is_near and not placed.may_overlap(index) and not isinstance(node.op, Tiled):
                    self._read(place)
        for each in written[:-1]:
            self._require_unwritten("writes", *each)

    def _write(self, place: Place) -> int:
        place.require_one_to_one()
        return self._record(place.name, place.memory, place.footprint)

    def _record(self, name: str, memory: AddressSpace, footprint: Footprint) -> int:
        self.time += 1
        self.ledgers[memory].record(Write(self.time, footprint, name, self.step))
        return self.time

    def _read(self, place: Place) -> None:
        since = self.whole_at[place.name]
        self._require_unwritten("reads", place.name, place.memory, place.footprint, since)

    def _require_unwritten(
        self, verb: str, name: str, memory: AddressSpace, footprint: Footprint, since: int
    ) -> None:
        write = self.ledgers[memory].written_since(footprint, since)
        if write is not None:
            start = max(footprint.start, write.footprint.start)
            stop = min(footprint.stop, write.footprint.stop)
            when = "before the run" if write.step < 0 else f"at step {write.step}"
            raise Fault(
                f"{verb} {name} in {memory[0]} bytes [{start}:{stop}], "
                f"which {write.what} overwrote {when}"
            )

    def _require_in_arena(self, place: Place) -> None:
        is_heap = place.role is Role.HEAP and (place.type.dtype.is_object or self.step >= 0)
        if place.role is not Role.ARENA and not is_heap:
            raise Fault(f"has {place.name} in {place.role} memory, not in the arena")
        place.require_strides(self.target.accepts_boundary, "pass")

    def _require_live(self, tensor: Tensor, step: int) -> None:
        if not tensor.is_constant:
            buffer = self.plan.buffer_of(tensor)
            if not buffer.lower <= step < buffer.upper:
                raise Fault(f"uses {tensor.name} outside its buffer's lifetime")
