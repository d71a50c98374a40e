"""A model of a window, rewritten as one that takes only the window's new positions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ir.build.builder import constant_tensor, values_of
from ir.dtypes import Array
from ir.graph import Graph, Node, State, Tensor
from ir.ops.movement import Gather
from ir.ops.views import Reshape, Slice, Split
from ir.pieces import Division, constant_part, part_name, part_type
from ir.rewrite import Names
from passes.plan import Recomputed, Slide, Sliding
from passes.slide.flow import Flows, find_flows, source_label
from passes.slide.lines import Line, Lines, piece_reads
from passes.slide.work import SlideWork, find_work
from passes.target import Target


def slide_windows(graph: Graph, target: Target, given: tuple[Slide, ...]) -> tuple[Graph, Sliding]:
    """Each run gives the graph's outputs on the latest window, which starts full of zeros."""
    names = Names(graph.tensors)
    graph = replace(graph, nodes=tuple(n for node in graph.nodes for n in _as_slices(node, names)))
    slides = {graph.tensors[each.input]: each for each in given}
    flows = find_flows(graph, slides)
    work = find_work(graph, flows)
    slider = _Slider(graph, flows, work, _initial_values(graph, flows, work, target))
    inputs = [slider.new_positions(each) if each in slides else each for each in graph.inputs]
    for node in graph.nodes:
        if node in flows.divisions:
            slider.add_pieces(flows.divisions[node])
        else:
            slider.add(node)
    return slider.finish(inputs), _account(graph, given, flows, work)


def _as_slices(node: Node, names: Names) -> list[Node]:
    """A slice says which positions it reads. A split, or a gather of one position, doesn't."""
    op = node.op
    if not isinstance(op, Split | Gather) or not node.operands[0].type.is_static:
        return [node]
    x = node.operands[0]
    if isinstance(op, Split):
        parts = zip(op.sizes, accumulate(op.sizes), node.results, strict=True)
        return [
            replace(node, op=Slice.along(x.type.shape, op.axis, stop - size, stop), results=(y,))
            for size, stop, y in parts
        ]
    picks, (y,), length = node.operands[1], node.results, x.type.static_shape[op.axis]
    is_one = (
        picks.is_constant and picks.type.size == 1 and x.type.quantisation == y.type.quantisation
    )
    if not is_one or not -length <= (index := int(values_of(picks).item())) < length:
        return [node]
    start = index % length
    part = Tensor(names.fresh(f"{y.name}.picked"), part_type(x.type, op.axis, start, start + 1))
    take = Slice.along(x.type.shape, op.axis, start, start + 1)
    return [
        replace(node, op=take, operands=(x,), results=(part,)),
        replace(node, op=Reshape(y.type.shape), operands=(part,)),
    ]


class _Slider(Lines):
    def __init__(
        self,
        graph: Graph,
        flows: Flows,
        work: Mapping[Tensor, SlideWork],
        initial: Mapping[Tensor, Array],
    ) -> None:
        super().__init__(graph)
        self._flows, self._work, self._initial = flows, work, initial

    def new_positions(self, window: Tensor) -> Tensor:
        """The input, which keeps its name."""
        axis, ((start, stop),) = self._flows.of[window].axis, self._work[window].computed
        new = replace(window, type=part_type(window.type, axis, start, stop))
        name = self.names.fresh(f"{window.name}.window")
        line = Line(Tensor(name, window.type, provenance=window.itself), axis, [(start, new)])
        self._complete(window, line)
        return new

    def add_pieces(self, division: Division) -> None:
        node = division.node
        (whole,) = node.results
        line = Line(whole, self._flows.of[whole].axis)
        for span in self._work[whole].computed:
            op, reads = piece_reads(division, *span)
            operands = list(node.operands)
            for index, (reach, spans) in enumerate(zip(division.cut.reads, reads, strict=True)):
                operand = operands[index]
                if reach and spans and operand.is_constant:
                    name = self.names.fresh(part_name(operand, *spans[0]))
                    operands[index] = constant_part(operand, name, reach.axis, *spans[0])
                elif spans:
                    operands[index] = self.take(self.of[operand], spans)
            piece = self.part(line, (span,))
            self.nodes.append(replace(node, op=op, operands=tuple(operands), results=(piece,)))
            line.pieces.append((span[0], piece))
        self._complete(whole, line)

    def _complete(self, tensor: Tensor, line: Line) -> None:
        self.of[tensor] = line
        if remembered := self._work[tensor].remembered:
            kind, name = tensor.type, self.names.fresh(f"{tensor.name}.past")
            value, stem = self._initial[tensor], self.names.fresh(f"{name}_initial")
            initial = constant_tensor(stem, value, kind.dtype, kind.quantisation)
            current = Tensor(name, initial.type)
            hop = int(self._flows.of[tensor].hop)
            self.remember(line, remembered.start, State(current, current, initial), hop)


def _initial_values(
    graph: Graph, flows: Flows, work: Mapping[Tensor, SlideWork], target: Target
) -> dict[Tensor, Array]:
    """What a run on a window of zeros would leave to be remembered."""
    values: dict[Tensor, Array] = {}
    initial: dict[Tensor, Array] = {}

    def record(tensor: Tensor, value: Array) -> None:
        values[tensor] = value
        if remembered := work[tensor].remembered:
            flow = flows.of[tensor]
            past = value.take(np.array(remembered) + int(flow.hop), flow.axis)
            initial[tensor] = _repeated(past, flow.axis)

    for tensor in (each for each in graph.inputs if each in flows.of):
        kind = tensor.type
        zero = np.array(kind.quantisation.zero_point if kind.quantisation else 0, kind.dtype.numpy)
        record(tensor, np.broadcast_to(zero, kind.static_shape))
    for step, node in enumerate(graph.nodes):
        if node in flows.divisions:
            operands = [
                values[each] if each.value is None else each.value for each in node.operands
            ]
            record(node.results[0], target.evaluate(node, operands)[0])
        values = {
            each: value for each, value in values.items() if graph.readers[each][-1:] > [step]
        }
    return initial


def _repeated(past: Array, axis: int) -> Array:
    """As a broadcast, which takes little flash, if only rounding tells its positions apart."""
    first = past.take([0], axis)
    if past.dtype.kind == "f":
        slack = 1e-6 * float(np.abs(first).max(initial=0, where=np.isfinite(first)))
        is_same = np.allclose(past, first, rtol=0, atol=slack, equal_nan=True)
    else:
        is_same = bool((past == first).all())
    return np.broadcast_to(first, past.shape) if is_same else past


def _account(
    graph: Graph, slides: tuple[Slide, ...], flows: Flows, work: Mapping[Tensor, SlideWork]
) -> Sliding:
    """Where the multiply-accumulates of a run go."""
    total = new = 0
    again: dict[str, list[int]] = defaultdict(list)
    padded = ""
    for node in graph.nodes:
        whole = node.multiply_accumulates
        total += whole
        if node in flows.divisions:
            steady, length = flows.of[node.results[0]].steady, flows.divisions[node].cut.length
            spans = work[node.results[0]].computed
            inside = sum(max(min(b, steady.stop) - max(a, steady.start), 0) for a, b in spans)
            new += whole * inside // length
            if edges := sum(b - a for a, b in spans) - inside:
                padded = (
                    padded or f"padding changes the window's ends, from {source_label(node)} on"
                )
                again[padded].append(whole * edges // length)
        elif reason := next((flows.stops[t] for t in node.results if t in flows.stops), None):
            again[reason].append(whole)
        else:
            new += whole
    found = (Recomputed(reason, len(each), sum(each)) for reason, each in again.items())
    return Sliding(
        slides, total, new, tuple(sorted(found, key=lambda each: -each.multiply_accumulates))
    )
