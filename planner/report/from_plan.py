"""A plan's report. Addresses and decisions are read from the plan, never worked out again."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from ir.dims import Shape, lower, upper
from ir.graph import Graph, Tensor
from ir.names import brief
from ir.ops.tiled import Tiled
from passes.allocate.liveness import last_reads
from passes.allocate.share.geometry import extent, is_contiguous
from passes.plan import Decision, MemoryPlan, Space
from passes.settings import UNCAPPED, Technique
from passes.target import Target
from planner.formats.model import Model
from planner.formats.options import Options
from planner.formats.sizes import format_size
from planner.report.lanes import assign_lanes
from planner.report.model import (
    Block,
    Chart,
    Entry,
    Figures,
    Kind,
    Operation,
    Report,
    Run,
    Share,
    TiledSpan,
    Use,
)
from planner.report.shapes import clipped, runs_of, with_faces

_ON_THE_MAP = (Space.ARENA, Space.STATE)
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


class Planned(Protocol):
    """A `planner.Plan`, which imports this package to display itself."""

    @property
    def memory(self) -> MemoryPlan: ...
    @property
    def model(self) -> Model: ...
    @property
    def options(self) -> Options: ...
    @property
    def bound_target(self) -> Target: ...
    @property
    def unshared_bytes(self) -> int: ...
    @property
    def weight_bytes(self) -> int: ...


def plan_report(plan: Planned, title: str | None = None) -> Report:
    memory, model = plan.memory, plan.model
    figures = Figures(
        memory.arena_bytes,
        memory.lower_bound_bytes,
        memory.optimal,
        plan.unshared_bytes,
        plan.weight_bytes,
        memory.state_bytes,
        max(plan.bound_target.budgeted_bytes(memory) - memory.arena_bytes, 0),
    )
    sources = source_tensors(model.graph)
    # A chart adds its sub-graphs to the end of this list, so the loop reaches them too.
    scopes = [("whole model", memory)]
    nodes = memory.graph.all_nodes()
    loops = {node.op.body: node.op for node in nodes if isinstance(node.op, Tiled)}
    charts = [
        _Charter(each, sources, loops.get(each.graph)).chart(name, scopes) for name, each in scopes
    ]
    title = title or (model.path.name if model.path else model.graph.name)
    return Report(title, tuple(_flags(plan.options)), figures, tuple(charts))


def source_tensors(graph: Graph) -> dict[str, Tensor]:
    """By name, those of sub-graphs too. The outermost wins."""
    return {name: t for each in reversed(list(graph.walk())) for name, t in each.tensors.items()}


def _flags(options: Options) -> Iterator[str]:
    yield f"--target {options.target}"
    if options.cpu:
        yield f"--cpu {options.cpu}"
    for name, text in options.dim_texts.items():
        yield f"--dim {name}={text}"
    if (budget := options.budget) is not None:
        is_round = isinstance(budget, int) and budget % 1024 == 0
        yield f"--budget {int(budget) // 1024}KiB" if is_round else f"--budget {budget}"
    yield from (f"--memory {name}={size}" for name, size in options.memories)
    yield from (f"--place {name}={memory}" for name, memory in options.place)
    if options.max_recompute != Options().max_recompute:
        yield f"--max-recompute {options.max_recompute * 100:g}%"
    if options.max_slowdown is not None:
        is_lifted = options.max_slowdown == UNCAPPED
        yield f"--max-slowdown {'none' if is_lifted else format(options.max_slowdown, 'g')}"
    if options.io != Options().io:
        yield f"--io {options.io}"
    if options.quantised_io:
        yield "--quantised-io"
    yield from (f"--keep {name}" for name in options.keep)
    yield from (f"--state {current}={following}" for current, following in options.state)
    yield from (
        f"--slide {name}{'=' * bool(name)}{axis}:{hop}" for name, axis, hop in options.slide
    )
    if options.signature:
        yield f"--signature {options.signature}"
    yield from (f"--without {technique}" for technique in options.without)


def _alias(name: str) -> str:
    return "" if brief(name) == name else brief(name)


def _spelled(dims: Shape) -> tuple[int | str, ...]:
    return tuple(dim if isinstance(dim, int) else str(dim) for dim in dims)


def _rings(loop: Tiled, memory: MemoryPlan) -> dict[Tensor, tuple[int, str, bool]]:
    """For each tensor that is never whole: its bytes, why they are held, and if between trips."""
    rings: dict[Tensor, tuple[int, str, bool]] = {}
    for node, pace, ring in zip(loop.body.nodes, loop.paces, loop.rings, strict=True):
        (result,), source = node.results, node.operands[0]
        if pace is None and source in rings:
            rings[result] = (
                rings[source][0],
                f"a view of the pieces of {brief(source.name)}",
                False,
            )
        elif pace and ring:
            held, length = ring.positions(pace), result.type.static_shape[pace.axis]
            what = "a ring" if ring.keeps_rows else "one piece"
            keeper = f"{what}: {held:,} of the {length:,} positions of axis {pace.axis}"
            buffer = memory.buffer_of(result)
            is_carried = ring.keeps_rows or (buffer.lower, buffer.upper) == (0, len(memory.steps))
            rings[result] = (result.type.nbytes // length * held, keeper, is_carried)
    return rings


class _Charter:
    def __init__(self, memory: MemoryPlan, sources: dict[str, Tensor], loop: Tiled | None) -> None:
        """The chart of a `loop`'s body shows one of its trips."""
        self.memory, self.graph, self.sources = memory, memory.graph, sources
        self.rings = _rings(loop, memory) if loop else {}
        self.step_count = max(len(memory.steps), 1)
        self.last_reads = last_reads(self.graph)
        self.lanes = assign_lanes(self.graph, self.last_reads)
        self.boundary = {*self.graph.inputs, *self.graph.outputs}
        self.runs = [runs_of(b) if b.space in _ON_THE_MAP else () for b in memory.buffers]
        self.shared_kinds = self._shared_kinds()
        tensors = [tensor for tensor in self.graph.tensors.values() if not tensor.is_constant]
        self.indices = {tensor.name: index for index, tensor in enumerate(tensors)}
        self.entries = [self._tensor_entry(tensor) for tensor in tensors]

    def chart(self, name: str, scopes: list[tuple[str, MemoryPlan]]) -> Chart:
        memory = self.memory
        operations = tuple(self._operation(step, scopes) for step in range(len(memory.steps)))
        shares = tuple(map(self._share, memory.decisions))
        return Chart(
            name=name,
            arena_bytes=memory.arena_bytes,
            state_bytes=memory.state_bytes,
            lower=0,
            upper=self.step_count,
            curve=tuple(enumerate(memory.needed_bytes)),
            peak_step=memory.peak_step,
            entries=with_faces(self.entries, shares),
            blocks=tuple(self._blocks()),
            operations=operations,
            shares=shares,
            tiles=tuple(self._tiles()),
        )

    def _shared_kinds(self) -> dict[str, Kind]:
        """A tensor's first share says the most about it, since later ones only move it."""
        kinds: dict[str, Kind] = {}
        for decision in self.memory.decisions:
            if decision.technique in _KINDS and not decision.refusal:
                kinds.setdefault(decision.tensor, _KINDS[decision.technique])
        return kinds

    def _tensor_entry(self, tensor: Tensor) -> Entry:
        view, buffer = self.memory.views[tensor.name], self.memory.buffer_of(tensor)
        producer = self.graph.producers.get(tensor)
        born, dead = producer or 0, min(self.last_reads[tensor] + 1, self.step_count)
        start, stop = extent(tensor.type, view.layout)
        box = Run(born, dead, buffer.offset + lower(start), buffer.offset + upper(stop))
        if buffer.space is Space.STATE:
            kind = Kind.STATE
        else:
            plain = Kind.BOUNDARY if tensor in self.boundary else Kind.TENSOR
            kind = self.shared_kinds.get(tensor.name, plain)
        address, source = self.memory.address(tensor), self.sources.get(tensor.itself.tensor)
        is_dense = is_contiguous(tensor.type, view.layout)
        entry = Entry(
            name=tensor.name,
            alias=_alias(tensor.name),
            kind=kind,
            block=view.buffer,
            nbytes=tensor.type.nbytes,
            offset=address if isinstance(address, int) and buffer.space in _ON_THE_MAP else None,
            lower=born,
            upper=dead,
            runs=clipped(self.runs[view.buffer], box) if tensor.type.nbytes else (),
            keeper=self._keeper(tensor, buffer.space),
            dtype=str(tensor.type.dtype),
            shape=_spelled(tensor.type.shape),
            strides=() if is_dense else _spelled(view.byte_strides),
            source=source.name if source else "",
            source_index=source.origin if source else None,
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
            nbytes=nbytes,
            offset=buffer.offset,
            lower=born,
            upper=dead,
            runs=runs,
            keeper=keeper,
        )

    def _keeper(self, tensor: Tensor, space: Space) -> str:
        if space is Space.STATE:
            return "state, kept between runs"
        if tensor in self.graph.observed:
            return f"{'an output' if tensor in self.graph.outputs else 'kept'}, read after the run"
        if not self.graph.readers[tensor]:
            return "never read"
        step = self.last_reads[tensor]
        return f"last read at step {step:,}, by {brief(self.graph.nodes[step].label)}"

    def _operation(self, step: int, scopes: list[tuple[str, MemoryPlan]]) -> Operation:
        node, planned = self.graph.nodes[step], self.memory.steps[step]
        temporaries = (
            (planned.scratch, Kind.SCRATCH),
            *((i, Kind.BODY) for i in planned.body_buffers),
        )
        first_entry, first_scope = len(self.entries), len(scopes)
        self.entries += (self._temporary(b, kind, step) for b, kind in temporaries if b is not None)
        scopes += ((f"{node.label}: {body.graph.name}", body) for body in planned.bodies)
        operands = (tensor for tensor in dict.fromkeys(node.operands) if not tensor.is_constant)
        reads = tuple(self.indices[tensor.name] for tensor in operands)
        writes = tuple(self.indices[tensor.name] for tensor in node.results)
        scratch = range(first_entry, len(self.entries))
        roles = ((reads, Use.READ), (writes, Use.WRITTEN), (scratch, Use.SCRATCH))
        uses = {self.entries[entry].block: use for entries, use in roles for entry in entries}
        return Operation(
            op=node.op.kind,
            name=brief(node.label.removeprefix(node.op.kind).strip()),
            reads=reads,
            writes=writes,
            uses=tuple(uses.items()),
            skipped=planned.skipped,
            bodies=tuple(range(first_scope, len(scopes))),
        )

    def _temporary(self, index: int, kind: Kind, step: int) -> Entry:
        buffer = self.memory.buffers[index]
        nbytes = buffer.nbytes - buffer.spare_bytes
        box = Run(buffer.lower, buffer.upper, buffer.offset, buffer.offset + nbytes)
        keeper = f"used only by step {step:,}"
        if buffer.spare_bytes:
            keeper += f", which also borrows {format_size(buffer.spare_bytes)} of idle room"
        return Entry(
            name=buffer.name,
            alias=_alias(buffer.name),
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
            yield Block(buffer.space, self.runs[index], tuple(holders[index]), buffer.spare_bytes)

    def _share(self, decision: Decision) -> Share:
        made, refused = _SENTENCES[decision.technique]
        step, overlapped = decision.step, None
        if span := self.memory.overlapped(decision):
            overlapped = Run(step, step + 1, *span)
            made = f"{{0}} overlaps {format_size(span[1] - span[0])} of {{1}}"
        wording = refused if decision.refusal else made
        return Share(
            technique=str(decision.technique),
            step=step,
            entry=self.indices.get(decision.tensor),
            other=self.indices.get(decision.other),
            sentence=brief(wording.format(decision.tensor, decision.other)),
            refusal=decision.refusal and brief(decision.refusal),
            overlapped=overlapped,
        )

    def _tiles(self) -> Iterator[TiledSpan]:
        marked = [(step, n.tile.region) for step, n in enumerate(self.graph.nodes) if n.tile]
        regions = self.memory.tiling.regions if self.memory.tiling else ()
        for number, group in groupby(marked if regions else (), key=lambda each: each[1]):
            steps, region = [step for step, _ in group], regions[number]
            what = f"{region.operators} operators, from {region.first} to {region.last}, run"
            what = f"{region.first} runs" if region.operators == 1 else what
            sentence = brief(f"{what} in {region.pieces} pieces.")
            yield TiledSpan(steps[0], steps[-1] + 1, region.pieces, sentence)
