"""A plan's report. Addresses and decisions are read from the plan, never worked out again."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from ir.dims import Shape, lower, upper
from ir.graph import Graph, Tensor
from ir.names import Shortener
from ir.ops.tiled import Pace, Tiled
from passes.allocate.liveness import last_reads
from passes.allocate.share.geometry import extent, is_contiguous
from passes.plan import Decision, MemoryPlan, PlannedBuffer, Role
from passes.settings import Technique
from planner.formats.sizes import format_size
from planner.report.ends import streamed_ends
from planner.report.figures import Planned, costs_of, figures_of, flags_of
from planner.report.findings import count, listed
from planner.report.lanes import assign_lanes
from planner.report.memories import Home, body_homes, homes_of, with_memories, within_memories
from planner.report.model import (
    Block,
    Chart,
    Entry,
    Kind,
    Operation,
    Relation,
    Report,
    Run,
    Share,
    TiledSpan,
    Use,
)
from planner.report.shapes import clipped, runs_of, with_faces
from planner.report.unshared import why_unshared

_ON_THE_MAP = (Role.ARENA, Role.STATE)
_KINDS = {
    Technique.VIEWS: Kind.VIEW,
    Technique.IN_PLACE: Kind.IN_PLACE,
    Technique.CONCAT: Kind.CONCAT,
}
# What is said of a share that was made, and of one that was refused.
_SENTENCES = {
    Technique.VIEWS: ("{0} is a view of {1}", "{0} is a copy, not a view, of {1}"),
    Technique.IN_PLACE: ("{0} is written over {1}", "{0} is not written over {1}"),
    Technique.CONCAT: ("{0} is built inside {1}", "{0} is copied into {1}"),
    Technique.OVERLAP: ("{0} may overlap {1}, but did not need to", "{0} can't overlap {1}"),
}


@dataclass(frozen=True)
class _Scope:
    """A graph that gets a chart."""

    name: str
    memory: MemoryPlan
    homes: tuple[Home, ...]
    loop: Tiled | None = None


class _Ring(NamedTuple):
    """The room that a loop holds of a tensor that is never whole."""

    nbytes: int
    keeper: str
    is_carried: bool
    """From one trip to the next."""


def plan_report(plan: Planned, title: str | None = None) -> Report:
    memory, model, figures = plan.memory, plan.model, figures_of(plan)
    sources = source_tensors(model.graph)
    graphs = (*model.graph.walk(), *memory.graph.walk())
    shorten = Shortener(t.name for g in graphs for t in g.tensors.values() if not t.is_constant)
    scopes, charts = [_Scope("whole model", memory, homes_of(memory))], list[Chart]()
    # Each chart's sub-graphs go on the end of the list, so the loop reaches them too.
    for scope in scopes:
        chart = _Charter(scope, plan, sources, shorten).chart(len(scopes))
        if memory.memories and charts:
            chart = within_memories(chart, scope.memory, scope.homes, charts[0])
        elif memory.memories:
            chart = with_memories(chart, memory)
        charts.append(chart)
        scopes += _inner_scopes(scope, chart)
    return Report(
        title=title or (model.path.name if model.path else model.graph.name),
        flags=tuple(flags_of(plan.options)),
        figures=figures,
        charts=tuple(charts),
        costs=tuple(costs_of(memory, figures)),
    )


def source_tensors(graph: Graph) -> dict[str, Tensor]:
    """By name, those of sub-graphs too. The outermost wins."""
    return {name: t for each in reversed(list(graph.walk())) for name, t in each.tensors.items()}


def _inner_scopes(scope: _Scope, chart: Chart) -> Iterator[_Scope]:
    memory = scope.memory
    for step, (node, planned) in enumerate(zip(memory.graph.nodes, memory.steps, strict=True)):
        for body in planned.bodies:
            homes, operation = body_homes(chart, planned.body_buffers, body), chart.operations[step]
            if isinstance(node.op, Tiled):
                place = "inner loop" if scope.loop else f"loop at step {step:,}"
                yield _Scope(f"{place}: {operation.name}", body, homes, node.op)
            else:
                yield _Scope(f"{operation.label}: {body.graph.name}", body, homes)


def _relation(tensor: Tensor, source: Tensor | None) -> Relation:
    origin = tensor.itself
    if source is None:
        return Relation.ITSELF
    if origin.starts is not None:
        return Relation.PIECE
    if origin.picks:
        return Relation.CHANNELS
    if origin.axes and list(origin.axes) != sorted(origin.axes):
        return Relation.PERMUTED
    return Relation.ITSELF if tensor.name == source.name else Relation.COPY


def _spelled(dims: Shape) -> tuple[int | str, ...]:
    return tuple(dim if isinstance(dim, int) else str(dim) for dim in dims)


def _rings(loop: Tiled, memory: MemoryPlan, shorten: Shortener) -> dict[Tensor, _Ring]:
    rings: dict[Tensor, _Ring] = {}
    for node, pace, ring in zip(loop.body.nodes, loop.paces, loop.rings, strict=True):
        (result,), source = node.results, node.operands[0]
        if pace is None and source in rings:
            keeper = f"a view of the pieces of {shorten(source.name)}"
            rings[result] = _Ring(rings[source].nbytes, keeper, False)
        elif pace and ring:
            held, length = ring.positions(pace), result.type.static_shape[pace.axis]
            what = "a ring" if ring.keeps_rows else "one piece"
            keeper = f"{what}: {held:,} of the {length:,} positions of axis {pace.axis}"
            buffer = memory.buffer_of(result)
            is_carried = ring.keeps_rows or (buffer.lower, buffer.upper) == (0, len(memory.steps))
            rings[result] = _Ring(result.type.nbytes // length * held, keeper, is_carried)
    return rings


def _describe_pace(pace: Pace | None) -> str:
    if pace is None:
        return ""
    along = "of its sum" if pace.summed else f"of axis {pace.axis}"
    often = "each trip" if pace.every == 1 else f"every {pace.every:,} trips"
    return (
        f"It runs in {count(pace.count, 'piece')}, one {often} from trip {pace.delay:,}, and "
        f"moves on by {count(pace.step, 'position')} {along}."
    )


class _Charter:
    def __init__(
        self, scope: _Scope, plan: Planned, sources: dict[str, Tensor], shorten: Shortener
    ) -> None:
        memory, loop = scope.memory, scope.loop
        self.scope, self.memory, self.graph = scope, memory, memory.graph
        self.sources, self.shorten = sources, shorten
        self.rings = _rings(loop, memory, shorten) if loop else {}
        self.unshared = {} if loop else why_unshared(memory, plan)
        self.streamed = {end.name: str(end) for end in streamed_ends(memory)}
        self.step_count = max(len(memory.steps), 1)
        self.last_reads = last_reads(self.graph)
        self.lanes = assign_lanes(self.graph, self.last_reads)
        self.boundary = {*self.graph.inputs, *self.graph.outputs}
        self.buffers = list(map(self._in_its_memory, memory.buffers))
        self.runs = [runs_of(b) if b.role in _ON_THE_MAP else () for b in self.buffers]
        self.shared_kinds = self._shared_kinds()
        tensors = [tensor for tensor in self.graph.tensors.values() if not tensor.is_constant]
        self.indices = {tensor.name: index for index, tensor in enumerate(tensors)}
        self.entries = [self._tensor_entry(tensor) for tensor in tensors]

    def chart(self, first_body: int) -> Chart:
        """Its sub-graphs' charts are numbered from `first_body` on."""
        memory, operations = self.memory, []
        for step, planned in enumerate(memory.steps):
            bodies = range(first_body, first_body + len(planned.bodies))
            operations.append(self._operation(step, tuple(bodies)))
            first_body = bodies.stop
        shares = tuple(map(self._share, memory.decisions))
        return Chart(
            name=self.scope.name,
            arena_bytes=memory.arena_bytes,
            state_bytes=memory.state_bytes,
            lower=0,
            upper=self.step_count,
            curve=tuple(enumerate(memory.needed_bytes)),
            peak_step=memory.peak_step,
            entries=with_faces(self.entries, shares),
            blocks=tuple(self._blocks()),
            operations=tuple(operations),
            shares=shares,
            tiles=tuple(self._tiles()),
            trips=self.scope.loop.trips if self.scope.loop else 0,
        )

    def _home(self, buffer: PlannedBuffer) -> Home:
        return self.scope.homes[buffer.memory] if buffer.role is Role.ARENA else Home()

    def _in_its_memory(self, buffer: PlannedBuffer) -> PlannedBuffer:
        shift = self._home(buffer).shift
        return replace(buffer, offset=buffer.offset + shift) if shift else buffer

    def _alias(self, name: str) -> str:
        return "" if (short := self.shorten(name)) == name else short

    def _shared_kinds(self) -> dict[str, Kind]:
        """A tensor's first share says the most about it, since later ones only move it."""
        kinds: dict[str, Kind] = {}
        for decision in self.memory.decisions:
            if decision.technique in _KINDS and not decision.refusal:
                kinds.setdefault(decision.tensor, _KINDS[decision.technique])
        return kinds

    def _tensor_entry(self, tensor: Tensor) -> Entry:
        view = self.memory.views[tensor.name]
        buffer = self.buffers[view.buffer]
        producer = self.graph.producers.get(tensor)
        born, dead = producer or 0, min(self.last_reads[tensor] + 1, self.step_count)
        start, stop = extent(tensor.type, view.layout)
        box = Run(born, dead, buffer.offset + lower(start), buffer.offset + upper(stop))
        if buffer.role is Role.STATE:
            kind = Kind.STATE
        else:
            plain = Kind.BOUNDARY if tensor in self.boundary else Kind.TENSOR
            kind = self.shared_kinds.get(tensor.name, plain)
        address = self.memory.address(tensor) + self._home(buffer).shift
        source = self.sources.get(tensor.itself.tensor)
        is_dense = is_contiguous(tensor.type, view.layout)
        entry = Entry(
            name=tensor.name,
            alias=self._alias(tensor.name),
            kind=kind,
            block=view.buffer,
            nbytes=tensor.type.nbytes,
            offset=address if isinstance(address, int) and buffer.role in _ON_THE_MAP else None,
            lower=born,
            upper=dead,
            runs=clipped(self.runs[view.buffer], box) if tensor.type.nbytes else (),
            keeper=self._keeper(tensor, buffer.role),
            dtype=str(tensor.type.dtype),
            shape=_spelled(tensor.type.shape),
            strides=() if is_dense else _spelled(view.byte_strides),
            source=source.name if source else "",
            source_index=source.origin if source else None,
            relation=_relation(tensor, source),
            unshared=self.unshared.get(tensor, ""),
            producer=producer,
            readers=tuple(self.graph.readers[tensor]),
            lane=self.lanes[tensor],
        )
        if tensor not in self.rings:
            return entry
        nbytes, keeper, is_carried = self.rings[tensor]
        born, dead = (0, self.step_count) if is_carried else (born, dead)
        runs = clipped(
            self.runs[view.buffer], Run(born, dead, buffer.offset, buffer.offset + nbytes)
        )
        return replace(
            entry,
            kind=Kind.RING,
            relation=Relation.PIECE,
            unshared="a loop gives each tensor room of its own, for as long as a piece is needed",
            nbytes=nbytes,
            offset=buffer.offset,
            lower=born,
            upper=dead,
            runs=runs,
            keeper=keeper,
        )

    def _keeper(self, tensor: Tensor, role: Role) -> str:
        if role is Role.STATE:
            return "state, kept between runs"
        if self.scope.loop and role is not Role.ARENA:
            return f"{'an operand' if role is Role.INPUT else 'a result'} of the loop, outside it"
        if tensor.name in self.streamed:
            return self.streamed[tensor.name]
        if tensor in self.graph.observed:
            return f"{'an output' if tensor in self.graph.outputs else 'kept'}, read after the run"
        if not self.graph.readers[tensor]:
            return "never read"
        step = self.last_reads[tensor]
        return f"last read at step {step:,}, by {self.shorten(self.graph.nodes[step].label)}"

    def _operation(self, step: int, bodies: tuple[int, ...]) -> Operation:
        node, planned, loop = self.graph.nodes[step], self.memory.steps[step], self.scope.loop
        first_entry = len(self.entries)
        if planned.scratch is not None:
            self.entries.append(self._temporary(planned.scratch, Kind.SCRATCH, step))
        self.entries += (self._body_part(step, part) for part in range(len(planned.body_buffers)))
        operands = (tensor for tensor in dict.fromkeys(node.operands) if not tensor.is_constant)
        reads = tuple(self.indices[tensor.name] for tensor in operands)
        writes = tuple(self.indices[tensor.name] for tensor in node.results)
        scratch = range(first_entry, len(self.entries))
        roles = ((reads, Use.READ), (writes, Use.WRITTEN), (scratch, Use.SCRATCH))
        uses = {self.entries[entry].block: use for entries, use in roles for entry in entries}
        return Operation(
            op=node.op.kind,
            name=self.shorten(node.label.removeprefix(node.op.kind).strip()),
            reads=reads,
            writes=writes,
            uses=tuple(uses.items()),
            skipped=planned.skipped,
            bodies=bodies,
            note=_describe_pace(loop.paces[step]) if loop else "",
        )

    def _body_part(self, step: int, part: int) -> Entry:
        planned = self.memory.steps[step]
        entry = self._temporary(planned.body_buffers[part], Kind.BODY, step)
        if not isinstance(self.graph.nodes[step].op, Tiled):
            return entry
        buffers = planned.bodies[0].buffers
        inside = [each for each in buffers if each.role is Role.ARENA and each.memory == part]
        names = [self.shorten(each.name) for each in sorted(inside, key=lambda b: -b.nbytes)]
        number = f", part {part + 1}" if planned.further_parts else ""
        keeper = f"room for {listed(names)}" if names else entry.keeper
        return replace(entry, name=f"loop at step {step}{number}", alias="", keeper=keeper)

    def _temporary(self, index: int, kind: Kind, step: int) -> Entry:
        buffer = self.buffers[index]
        nbytes = buffer.nbytes - buffer.spare_bytes
        box = Run(buffer.lower, buffer.upper, buffer.offset, buffer.offset + nbytes)
        keeper = f"used only by step {step:,}"
        if buffer.spare_bytes:
            keeper += f", which also borrows {format_size(buffer.spare_bytes)} of idle room"
        return Entry(
            name=buffer.name,
            alias=self._alias(buffer.name),
            kind=kind,
            block=index,
            nbytes=nbytes,
            offset=buffer.offset,
            lower=buffer.lower,
            upper=buffer.upper,
            runs=clipped(self.runs[index], box),
            keeper=keeper,
            producer=step,
        )

    def _blocks(self) -> Iterator[Block]:
        holders: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for index, entry in enumerate(self.entries):
            held = holders[entry.block]
            if not held or entry.upper >= self.entries[held[-1][1]].upper:
                held.append((entry.lower, index))
        for index, buffer in enumerate(self.memory.buffers):
            home, keepers = self._home(buffer), tuple(holders[index])
            block = Block(buffer.role, self.runs[index], keepers, buffer.spare_bytes, home.memory)
            yield replace(block, reason=home.reason) if home.reason else block

    def _share(self, decision: Decision) -> Share:
        made, refused = _SENTENCES[decision.technique]
        step, overlapped = decision.step, None
        if span := self.memory.overlapped(decision):
            buffer = self.buffers[self.memory.views[decision.tensor].buffer]
            overlapped = Run(step, step + 1, *span).shifted(self._home(buffer).shift)
            made = f"{{0}} overlaps {format_size(span[1] - span[0])} of {{1}}"
        wording = refused if decision.refusal else made
        return Share(
            technique=str(decision.technique),
            step=step,
            entry=self.indices.get(decision.tensor),
            other=self.indices.get(decision.other),
            sentence=wording.format(*map(self.shorten, (decision.tensor, decision.other))),
            refusal=decision.refusal and self.shorten(decision.refusal),
            overlapped=overlapped,
        )

    def _tiles(self) -> Iterator[TiledSpan]:
        marked = [(step, n.tile.region) for step, n in enumerate(self.graph.nodes) if n.tile]
        regions = self.memory.tiling.regions if self.memory.tiling else ()
        for number, group in groupby(marked if regions else (), key=lambda each: each[1]):
            steps, region = [step for step, _ in group], regions[number]
            first, last = self.shorten(region.first), self.shorten(region.last)
            what = f"{region.operators} operators, from {first} to {last}, run"
            what = f"{first} runs" if region.operators == 1 else what
            ops = (self.graph.nodes[step].op for step in steps)
            loop = next((op for op in ops if isinstance(op, Tiled)), None)
            times, unit = (loop.trips, "trips") if loop else (region.pieces, "pieces")
            sentence = f"{what} in {'a loop of ' if loop else ''}{times:,} {unit}."
            yield TiledSpan(steps[0], steps[-1] + 1, times, unit, sentence)
