"""Replacing segments of a graph with loops."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor, Tile
from ir.op import ViewOp
from ir.ops.tiled import Pace, Ring, Tiled, with_axis_first
from ir.ops.views import Identity, Transpose
from ir.rewrite import Names, without_unread
from passes.allocate.loops import idles, unusable_windows
from passes.allocate.search import arrange
from passes.loops import ring_readers, windows
from passes.target import LOOP_CONTRACT
from passes.tile.baseline import Baseline
from passes.tile.chain import chains_to
from passes.tile.nesting import inner_pieces, nested
from passes.tile.segment import Segment, TileSize
from passes.tile.timetable import PacedMember, ring_for, timetable

_Paced = list[tuple[Node, Pace | None]]


def with_loops(base: Baseline, segments: Sequence[Segment]) -> Graph:
    """The segments are in order, and have no step in common."""
    graph, writer = base.graph, LoopWriter(base)
    nodes: list[Node] = []
    done = 0
    for number, segment in enumerate(segments):
        chain = segment.chain
        steps = range(segment.first, chain.sink)
        whole = [step for step in steps if step not in chain.members or step in chain.views]
        nodes += graph.nodes[done : segment.first]
        nodes += (graph.nodes[step] for step in whole if step in chain.early)
        nodes += (replace(node, tile=Tile(number, 0)) for node in writer.nodes(segment))
        nodes += (graph.nodes[step] for step in whole if step not in chain.early)
        done = chain.sink + 1
    return replace(graph, nodes=_without_unread_views(graph, [*nodes, *graph.nodes[done:]]))


class LoopWriter:
    def __init__(self, base: Baseline) -> None:
        self.base, self.names = base, Names(base.graph.tensors)
        self._by_rows: dict[Tensor, tuple[Tensor, int]] = {}
        """The tensors that loops take or give with an inner axis outermost, and that axis."""

    def nodes(self, segment: Segment) -> list[Node]:
        """The loop, and what it needs around it. `UnsupportedError` if a kernel can't run in it."""
        base, chain = self.base, segment.chain
        entries = takewhile(lambda e: e.step >= segment.first, timetable(chain, segment.tile_size))
        paced = _in_trips(self._nested(segment, list(entries)[::-1]))
        paced[-1], after = self._with_totals(*paced[-1])
        made = [node.results[0] for node, pace in paced[:-1] if pace]
        outputs = [paced[-1][0].results[0], *(each for each in made if each in chain.results)]
        outputs.sort(key=lambda each: -base.arena_bytes(each))
        op = self._usable(self._with_views(paced), outputs, chain.has_halos)
        before, operands = self._operands(op)
        results = []
        for output, axis in zip(outputs, op.outermost[len(operands) :], strict=True):
            results.append(self._rows_of(output, axis) if axis else output)
            if axis:
                back = (*range(1, axis + 1), 0, *range(axis + 1, output.type.rank))
                after.insert(0, Node(Transpose(back), (results[-1],), (output,)))
        sink = base.graph.nodes[chain.sink]
        name = sink.name or sink.results[0].name
        return [*before, Node(op, operands, tuple(results), name, sink.origin), *after]

    def _nested(self, segment: Segment, entries: list[PacedMember]) -> _Paced:
        """Members whose pieces are too large become one, whose pieces are loops."""
        chain, size, nodes = segment.chain, segment.tile_size, self.base.graph.nodes
        paced: _Paced = [(nodes[entry.step], entry.pace) for entry in entries]
        counts = {e.step: inner_pieces(chain, e.step, e.pace, size) for e in entries if e.pace}
        large = [entry for entry in entries if counts.get(entry.step, 1) > 1]
        if len(large) < 2 or (pace := large[-1].pace) is None:
            return paced
        # The first to shrink the largest result again, and all that feeds nothing but that.
        widths = [nodes[entry.step].results[0].type.nbytes for entry in large]
        after = range(widths.index(max(widths)), len(large))
        last = next((large[i] for i in after if 2 * widths[i] <= max(widths)), large[-1])
        pace, group = last.pace or pace, [last.step]
        for entry in reversed(entries):
            (result,), readers = nodes[entry.step].results, {step for step, _ in entry.readers}
            is_timely = entry.pace and (entry.pace.count, entry.pace.delay) == (
                pace.count,
                pace.delay,
            )
            is_inner = entry.step in chain.views or (is_timely and counts[entry.step] > 1)
            if is_inner and readers and readers <= {*group} and result not in chain.results:
                group.insert(0, entry.step)
        inner = TileSize(max(counts.get(step, 1) for step in group), size.piece_bytes)
        divisions = [chain.members[step] for step in group]
        node = nested(divisions, pace.count, partial(self._inner_loop, inner))
        if node is None:
            return paced
        needed, kept = set(node.operands), []
        for entry in reversed(entries):
            own = node if entry.step == group[-1] else nodes[entry.step]
            if entry.step not in group[:-1] or own.results[0] in needed:
                kept.append((own, entry.pace))
                needed.update(own.operands)
        return kept[::-1]

    def _inner_loop(self, size: TileSize, graph: Graph) -> Tiled | None:
        """With all of a graph of pieces in its body, if that can be."""
        prober = self.base.prober
        settings = replace(prober.settings, boundary=LOOP_CONTRACT.body_boundary)
        base = Baseline(graph, arrange(graph, prober.target, settings), prober)
        work = {step for step, node in enumerate(graph.nodes) if not isinstance(node.op, ViewOp)}
        chains = [
            chain
            for chain in chains_to(base, len(graph.nodes) - 1)
            if chain.members[chain.sink].axis is not None
            and work <= {entry.step for entry in timetable(chain, size)}
        ]
        for chain in sorted(chains, key=lambda each: -each.members[each.sink].units)[:1]:
            *views, loop = with_loops(base, [Segment(chain, min(chain.members), size)]).nodes
            if isinstance(loop.op, Tiled) and all(isinstance(n.op, ViewOp) for n in views):
                return loop.op
        return None

    def _with_totals(self, node: Node, pace: Pace | None) -> tuple[tuple[Node, Pace], list[Node]]:
        """A sum whose totals are not yet its result is finished after the loop."""
        assert pace is not None
        types, (result,) = node.operand_types, node.results
        finish = node.op.finish(types, result.type) if pace.summed else None
        if finish is None:
            return (node, pace), []
        op, indices = node.op.partial(types, True, False)
        (kind,) = op.infer(tuple(types[index] for index in indices))
        totals = Tensor(self.names.fresh(f"{result.name}[sum]"), kind)
        summing = replace(node, op=op, operands=tuple(node.operands[i] for i in indices))
        rest = (node.operands[index] for index in finish.operands)
        finishing = replace(node, op=finish.op, operands=(totals, *rest))
        return (replace(summing, results=(totals,)), pace), [finishing]

    def _with_views(self, paced: _Paced) -> _Paced:
        """A loop's operands are dense, so it reads others through the views that make them."""
        base, made = self.base, {node.results[0] for node, _ in paced}
        views: set[int] = set()
        pending = [operand for node, _ in paced for operand in node.operands]
        while pending:
            tensor = pending.pop()
            step = base.graph.producers.get(tensor)
            if step is not None and tensor not in made and base.is_strided_view(step):
                views.add(step)
                pending += base.graph.nodes[step].operands
        return [*((base.graph.nodes[step], None) for step in sorted(views)), *paced]

    def _usable(self, paced: _Paced, outputs: list[Tensor], has_halos: bool) -> Tiled:
        """With copies for the kernels that refuse a tensor's strides in the loop."""
        target, settings = self.base.prober.target, self.base.prober.settings
        op = self._loop(paced, outputs, has_halos)
        refused = unusable_windows(op, target, settings)
        if refused:
            op = self._loop(list(self._with_copies(op, refused)), outputs, has_halos)
            if unusable_windows(op, target, settings):
                raise UnsupportedError(f"a kernel can't run in pieces in {op.body.name}")
        return op

    def _loop(self, paced: _Paced, outputs: list[Tensor], has_halos: bool) -> Tiled:
        nodes, paces = (tuple(each) for each in zip(*paced, strict=True))
        body = Graph.of(nodes, outputs, "tile")
        ends = (*body.inputs, *outputs)
        trips = 1 + max(pace.last_trip for pace in paces if pace)
        op = Tiled(body, trips, paces, (None,) * len(nodes), (0,) * len(ends))
        outermost = [self._outermost(op, each, has_halos) for each in ends]
        return replace(op, rings=_rings(op), outermost=tuple(outermost))

    def _outermost(self, op: Tiled, tensor: Tensor, has_halos: bool) -> int:
        """A result can be written over an operand only if the rows of both are runs of bytes."""
        steps = op.body.readers[tensor]
        if not all(op.paces[step] for step in steps):
            return 0  # A view of it might then have no strides.
        if tensor in self._by_rows:
            return self._by_rows[tensor][1]
        if tensor in op.body.producers:
            steps = [op.body.producers[tensor]]
        taken = [w for s in steps for w in windows(op, s) if w.tensor is tensor]
        axes = {window.pace.axis if window.pace else 0 for window in taken}
        axis = axes.pop() if len(axes) == 1 else 0
        is_moved = math.prod(tensor.type.static_shape[:axis]) > 1
        return axis if is_moved and self.base.has_rows(tensor, axis, has_halos) else 0

    def _rows_of(self, tensor: Tensor, axis: int) -> Tensor:
        order = with_axis_first(tuple(range(tensor.type.rank)), axis)
        kind = tensor.type.with_shape(with_axis_first(tensor.type.shape, axis))
        name = self.names.fresh(f"{tensor.name}.rows")
        self._by_rows[tensor] = Tensor(name, kind, provenance=tensor.permuted(order)), axis
        return self._by_rows[tensor][0]

    def _operands(self, op: Tiled) -> tuple[list[Node], tuple[Tensor, ...]]:
        views, operands = [], []
        for tensor, axis in zip(op.body.inputs, op.outermost, strict=False):
            if axis and tensor not in self._by_rows:
                order = with_axis_first(tuple(range(tensor.type.rank)), axis)
                views.append(Node(Transpose(order), (tensor,), (self._rows_of(tensor, axis),)))
            operands.append(self._by_rows[tensor][0] if axis else tensor)
        return views, tuple(operands)

    def _with_copies(
        self, op: Tiled, refused: set[tuple[int, Tensor]]
    ) -> Iterator[tuple[Node, Pace | None]]:
        for step, (node, pace) in enumerate(zip(op.body.nodes, op.paces, strict=True)):
            if pace is None:
                yield node, pace
                continue
            operands, (result,) = list(node.operands), node.results
            for index, window in enumerate(windows(op, step)[:-1]):
                if (step, window.tensor) in refused:
                    if window.pace is None or window.pace.stop - window.pace.start < 2:
                        raise UnsupportedError(f"{node.label} can't read {window.tensor.name}")
                    operands[index] = self._copy_of(window.tensor)
                    yield Node(Identity(), (window.tensor,), (operands[index],)), window.pace
            written = self._copy_of(result) if (step, result) in refused else result
            yield replace(node, operands=tuple(operands), results=(written,)), pace
            if written is not result:
                if pace.summed:
                    raise UnsupportedError(f"{node.label} can't add to its totals in place")
                yield Node(Identity(), (written,), (result,)), pace

    def _copy_of(self, tensor: Tensor) -> Tensor:
        name = self.names.fresh(f"{tensor.name}.dense")
        return Tensor(name, tensor.type, provenance=tensor.itself)


def _in_trips(paced: _Paced) -> _Paced:
    paces = [pace for _, pace in paced if pace]
    unit = math.gcd(*(pace.every for pace in paces))
    start = min(pace.delay // unit for pace in paces)
    return [
        (node, pace and replace(pace, delay=pace.delay // unit - start, every=pace.every // unit))
        for node, pace in paced
    ]


def _rings(op: Tiled) -> tuple[Ring | None, ...]:
    """A line buffer that turns early leaves its end idle, and one that turns late its start.

    So if two are never in use at the same step, one of each kind can share those rows.
    """
    readers, rings, idle = ring_readers(op), list[Ring | None](), []
    for step, (node, pace) in enumerate(zip(op.body.nodes, op.paces, strict=True)):
        (result,), taken = node.results, [each for _, each in readers[step]]
        ring = None if pace is None or result in op.body.outputs else ring_for(pace, taken)
        rings.append(ring)
        if pace and ring and idles(ring, pace, taken):
            nbytes = result.type.nbytes // result.type.static_shape[pace.axis] * pace.step
            idle.append((-nbytes, step, max(reader for reader, _ in readers[step]), ring))
    idle.sort(key=lambda each: each[:2])
    while idle:
        _, first, last, ring = idle.pop(0)
        partner = next((each for each in idle if each[1] > last or each[2] < first), None)
        if partner is not None:
            idle.remove(partner)
            rings[first] = replace(ring, turns="early")
    return tuple(rings)


def _without_unread_views(graph: Graph, nodes: list[Node]) -> tuple[Node, ...]:
    """Those that loops now have in their bodies, or have no use for."""
    views = {node for node in graph.nodes if isinstance(node.op, ViewOp) and len(node.results) == 1}
    turned = {node for node in nodes if node.tile and isinstance(node.op, Transpose)}
    return without_unread(nodes, graph.observed, (views | turned).__contains__)
