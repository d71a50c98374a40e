"""Tensors that exist only in parts along one axis: pieces of this run, and a ring of the past."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ir.build.builder import constant_tensor
from ir.graph import Graph, Node, State, Tensor
from ir.op import Op
from ir.ops.delay import OLDEST, Advance, Delay, Span
from ir.ops.spatial import Conv, Pool
from ir.ops.views import Concat, Identity, Slice
from ir.pieces import Division, part_name, part_type
from ir.rewrite import Names

Spans = tuple[Span, ...]


def piece_reads(division: Division, start: int, stop: int) -> tuple[Op, list[Spans | None]]:
    """The operator for a range of the result, and the spans that it takes of each operand.

    A dilated window skips most of what it reaches over. Given only its taps, side by side, it is a
    window with less dilation.
    """
    node, axis = division.node, division.axis
    assert axis is not None
    op = node.op.piece(node.operand_types, node.results[0].type, axis, start, stop)
    reads: list[Spans | None] = [
        (reach.within(start, stop, operand.type.static_shape[reach.axis]),) if reach else None
        for operand, reach in zip(node.operands, division.cut.reads, strict=True)
    ]
    own = axis - (1 if op.channels_last else 2) if isinstance(op, Conv | Pool) else -1
    if isinstance(op, Conv | Pool) and 0 <= own < op.window.rank and reads[0]:
        window, first = op.window, reads[0][0][0]
        gap, length = window.dilations[own], (stop - start - 1) * window.strides[own] + 1
        if gap > length and window.before[own] == window.after[own] == 0:
            taps = range(first, first + gap * window.size[own], gap)
            reads[0] = tuple((tap, tap + length) for tap in taps)
            dilations = (*window.dilations[:own], length, *window.dilations[own + 1 :])
            op = replace(op, window=replace(window, dilations=dilations))
    return op, reads


def whole_reads(node: Node, axis: int) -> tuple[Op, Spans] | None:
    """Likewise for all of a result and the first operand, if the node may skip some of that."""
    is_static = all(each.type.is_static for each in (*node.operands, *node.results))
    if not is_static or not isinstance(node.op, Conv | Pool | Slice):
        return None
    cut = node.op.cut(node.operand_types, node.results[0].type, axis)
    if cut is None or not cut.length:
        return None
    op, (spans, *_) = piece_reads(Division(node, cut, axis, 0, 0), 0, cut.length)
    return (op, spans) if spans and spans[0][0] < spans[0][1] else None


@dataclass
class _Ring:
    start: int
    """The position of the line that is its oldest."""
    operands: tuple[Tensor, Tensor, Tensor]
    step: int
    """Where its node goes, once all that is read of it is known."""
    results: list[Tensor]
    reads: list[Spans] = field(default_factory=list)


@dataclass
class Line:
    whole: Tensor
    axis: int
    pieces: list[tuple[int, Tensor]] = field(default_factory=list)
    """Each with its first position."""
    ring: _Ring | None = None
    taken: dict[Spans, Tensor] = field(default_factory=dict)

    def length(self, part: Tensor) -> int:
        return part.type.static_shape[self.axis]


class Lines:
    """Builds a graph in which some tensors are lines."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, Names(graph.tensors)
        self.nodes: list[Node] = []
        self.states = {state.current: state for state in graph.states}
        self.of: dict[Tensor, Line] = {}
        self._oldest: dict[Advance, Tensor] = {}

    def add(self, node: Node) -> None:
        """A node that runs whole. Of a line, it is given only what it reads."""
        line = self.of.get(node.operands[0]) if node.operands else None
        if line and (reads := whole_reads(node, line.axis)):
            operands = (self.take(line, reads[1]), *map(self.whole, node.operands[1:]))
            self.nodes.append(replace(node, op=reads[0], operands=operands))
        else:
            self.nodes.append(replace(node, operands=tuple(map(self.whole, node.operands))))

    def whole(self, tensor: Tensor) -> Tensor:
        line = self.of.get(tensor)
        return self.take(line, ((0, line.length(tensor)),)) if line else tensor

    def part(self, line: Line, spans: Spans) -> Tensor:
        """A new tensor for these spans. For all of a line, it is the line's own tensor."""
        whole, (start, _), (_, stop) = line.whole, spans[0], spans[-1]
        count = sum(b - a for a, b in spans)
        if count == line.length(whole):
            return whole
        name = self.names.fresh(part_name(whole, start, stop))
        provenance = whole.part(line.axis, start) if count == stop - start else None
        return Tensor(name, part_type(whole.type, line.axis, 0, count), provenance=provenance)

    def take(self, line: Line, spans: Spans) -> Tensor:
        """The spans side by side."""
        if spans not in line.taken:
            sources = list(self._sources(line, spans))
            parts = [self._take_from(line, *source) for source in sources]
            if len(parts) > 1:
                joined = self.part(line, spans)
                self.nodes.append(Node(Concat(line.axis), tuple(parts), (joined,)))
                parts = [joined]
            line.taken[spans] = parts[0]
        return line.taken[spans]

    def remember(self, line: Line, start: int, state: State, hop: int) -> None:
        """The state holds the line from `start` on, and the pieces hold the `hop` after that."""
        current, size = state.current, line.length(state.current)
        stop = start + size + hop
        if size <= hop:
            line.pieces.append((start, current))
            following = self.take(line, ((stop - size, stop),))
        else:
            operands = current, self._oldest_of(size, hop), self.take(line, ((stop - hop, stop),))
            following = Tensor(self.names.fresh(f"{current.name}.written"), current.type)
            line.ring = _Ring(start, operands, len(self.nodes), [following])
            self.nodes.append(Node(Identity(), (), ()))
        self.states[current] = replace(state, next=following)

    def finish(self, inputs: Sequence[Tensor]) -> Graph:
        graph = self.graph
        outputs = tuple(map(self.whole, graph.outputs))
        given = dict(zip(graph.inputs, inputs, strict=True))
        kept = tuple(given.get(each) or self.whole(each) for each in graph.kept)
        states = [replace(each, next=self.whole(each.next)) for each in self.states.values()]
        for line in self.of.values():
            if ring := line.ring:
                op = Delay(line.axis, tuple(ring.reads))
                self.nodes[ring.step] = Node(op, ring.operands, tuple(ring.results))
        for advance, oldest in self._oldest.items():
            following = Tensor(self.names.fresh(f"{oldest.name}.advanced"), OLDEST)
            self.nodes.append(Node(advance, (oldest,), (following,)))
            initial = constant_tensor(self.names.fresh(f"{oldest.name}_initial"), np.int32(0))
            states.append(State(oldest, following, initial))
        return Graph(tuple(inputs), tuple(self.nodes), outputs, tuple(states), kept, graph.name)

    def _oldest_of(self, size: int, hop: int) -> Tensor:
        if Advance(size, hop) not in self._oldest:
            self._oldest[Advance(size, hop)] = Tensor(self.names.fresh(f"ring_of_{size}"), OLDEST)
        return self._oldest[Advance(size, hop)]

    def _sources(
        self, line: Line, spans: Spans
    ) -> Iterator[tuple[Spans, tuple[int, Tensor] | None]]:
        """The spans, cut up by the piece that has each part. None stands for the ring."""
        held: list[Span] = []
        for start, stop in spans:
            while start < stop:
                piece = next(
                    (p for p in line.pieces if 0 <= start - p[0] < line.length(p[1])), None
                )
                if piece is None:
                    end = min([stop, *(at for at, _ in line.pieces if at > start)])
                    held.append((start, end))
                else:
                    end = min(stop, piece[0] + line.length(piece[1]))
                    yield from [(tuple(held), None)] if held else []
                    yield ((start, end),), piece
                    held = []
                start = end
        yield from [(tuple(held), None)] if held else []

    def _take_from(self, line: Line, spans: Spans, piece: tuple[int, Tensor] | None) -> Tensor:
        if spans in line.taken:
            return line.taken[spans]
        if piece is None:
            assert line.ring
            first, part = line.ring.start, self.part(line, spans)
            line.ring.reads.append(tuple((start - first, stop - first) for start, stop in spans))
            line.ring.results.append(part)
        else:
            (first, source), ((start, stop),) = piece, spans
            part = source if stop - start == line.length(source) else self.part(line, spans)
            if part is not source:
                op = Slice.along(source.type.shape, line.axis, start - first, stop - first)
                self.nodes.append(Node(op, (source,), (part,)))
        line.taken[spans] = part
        return part
