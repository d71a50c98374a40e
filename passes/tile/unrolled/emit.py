"""Replacing regions of a graph with their pieces, as ordinary nodes in the order that they run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ir.graph import Graph, Node, Tensor, Tile
from ir.ops.views import Concat, Slice
from ir.pieces import (
    constant_part,
    part_name,
    part_type,
    partial_nodes,
    piece_node,
)
from ir.rewrite import Names
from ir.types import TensorType
from passes.tile.segment import Segment
from passes.tile.unrolled.timetable import timetable

# Some runtimes join no more than this many tensors at once.
_MAX_JOINED = 10


class _Part(NamedTuple):
    start: int
    stop: int
    tensor: Tensor


def unrolled(graph: Graph, segments: Sequence[Segment], first_number: int = 0) -> Graph:
    """The segments are in order, and have no step in common."""
    names = Names(graph.tensors)
    nodes: list[Node] = []
    done = 0
    for number, segment in enumerate(segments, first_number):
        chain = segment.chain
        whole = [step for step in range(segment.first, chain.sink) if step not in chain.members]
        nodes += graph.nodes[done : segment.first]
        nodes += (graph.nodes[step] for step in whole if step in chain.early)
        nodes += _Writer(segment, number, names).write()
        nodes += (graph.nodes[step] for step in whole if step not in chain.early)
        done = chain.sink + 1
    return replace(graph, nodes=(*nodes, *graph.nodes[done:]))


class _Writer:
    def __init__(self, segment: Segment, number: int, names: Names) -> None:
        self.segment, self.names = segment, names
        self.tile = Tile(number, 0)
        self.nodes: list[Node] = []
        self.computed: dict[Tensor, list[_Part]] = {}
        """The pieces of each member's result."""
        self.constants: dict[tuple[Tensor, int, int, int], Tensor] = {}
        self.totals: Tensor | None = None

    def write(self) -> list[Node]:
        chain = self.segment.chain
        entries = timetable(chain, self.segment.tile_size)
        pieces = sorted(
            (int(time), entry.step, order, int(start), int(stop))
            for entry in takewhile(lambda entry: entry.step >= self.segment.first, entries)
            for order, (time, start, stop) in enumerate(zip(*entry.pieces, strict=True))
        )
        for position, (_, step, _, start, stop) in enumerate(pieces):
            self._piece(step, start, stop)
            if step == chain.sink and position < len(pieces) - 1:
                self.tile = replace(self.tile, piece=self.tile.piece + 1)
        for step, division in reversed(list(chain.members.items())):
            (result,) = division.node.results
            if (
                step >= self.segment.first
                and division.axis is not None
                and result in chain.outliving
            ):
                self._assemble(result, division.axis)
        return self.nodes

    def _piece(self, step: int, start: int, stop: int) -> None:
        division = self.segment.chain.members[step]
        if division.axis is None:
            nodes = partial_nodes(division, start, stop, self.totals, self._take, self._make)
            self.totals = nodes[0].results[0]
        else:
            nodes = [piece_node(division, start, stop, self._take, self._make)]
            part = _Part(start, stop, nodes[0].results[0])
            self.computed.setdefault(division.node.results[0], []).append(part)
        self.nodes += (replace(node, tile=self.tile) for node in nodes)

    def _make(self, name: str, tensor: TensorType) -> Tensor:
        return Tensor(self.names.fresh(name), tensor)

    def _take(self, whole: Tensor, axis: int, start: int, stop: int) -> Tensor:
        if whole in self.computed:
            return self._slice(whole, self.computed[whole][-1], axis, start, stop)
        length = whole.type.static_shape[axis]
        if not whole.is_constant or stop - start == length:
            return self._slice(whole, _Part(0, length, whole), axis, start, stop)
        key = (whole, axis, start, stop)
        if key not in self.constants:
            name = self.names.fresh(part_name(whole, start, stop))
            self.constants[key] = constant_part(whole, name, axis, start, stop)
        return self.constants[key]

    def _part(self, whole: Tensor, axis: int, start: int, stop: int) -> Tensor:
        part = self._make(part_name(whole, start, stop), part_type(whole.type, axis, start, stop))
        return replace(part, provenance=whole.part(axis, start))

    def _slice(self, whole: Tensor, holder: _Part, axis: int, start: int, stop: int) -> Tensor:
        if (start, stop) == (holder.start, holder.stop):
            return holder.tensor
        op = Slice.along(holder.tensor.type.shape, axis, start - holder.start, stop - holder.start)
        part = self._part(whole, axis, start, stop)
        self.nodes.append(Node(op, (holder.tensor,), (part,), tile=self.tile))
        return part

    def _join(
        self, whole: Tensor, axis: int, parts: list[_Part], result: Tensor | None = None
    ) -> _Part:
        while len(parts) > _MAX_JOINED:
            starts = range(0, len(parts), _MAX_JOINED)
            parts = [self._join(whole, axis, parts[at : at + _MAX_JOINED]) for at in starts]
        if len(parts) == 1 and result is None:
            return parts[0]
        start, stop = parts[0].start, parts[-1].stop
        result = result or self._part(whole, axis, start, stop)
        operands = tuple(part.tensor for part in parts)
        self.nodes.append(Node(Concat(axis), operands, (result,), tile=self.tile))
        return _Part(start, stop, result)

    def _assemble(self, whole: Tensor, axis: int) -> None:
        parts, at = [], 0
        for part in self.computed[whole]:
            if part.stop > at:
                parts.append(_Part(at, part.stop, self._slice(whole, part, axis, at, part.stop)))
                at = part.stop
        self._join(whole, axis, parts, whole)
