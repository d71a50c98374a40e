"""Which positions of each moving tensor a run computes, and which it remembers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ir.graph import Graph, Tensor
from ir.op import JoinOp, ViewOp
from ir.ops.delay import Span
from ir.ops.movement import Pad
from ir.pieces import Division
from passes.slide.flow import Flow, Flows
from passes.slide.lines import piece_reads, whole_reads


class SlideWork(NamedTuple):
    computed: list[Span]
    remembered: range = range(0)
    """These come from earlier runs. The hop that follows them is among the computed."""


def find_work(graph: Graph, flows: Flows) -> dict[Tensor, SlideWork]:
    """From the outputs back, since only what is read needs to exist."""
    needs: dict[Tensor, list[Span]] = defaultdict(list)

    def need_whole(tensors: Iterable[Tensor]) -> None:
        for tensor in (each for each in tensors if each in flows.of):
            needs[tensor].append((0, tensor.type.static_shape[flows.of[tensor].axis]))

    need_whole((*graph.outputs, *(state.next for state in graph.states)))
    need_whole(each for each in graph.kept if each not in graph.inputs)
    work: dict[Tensor, SlideWork] = {}
    for node in reversed(graph.nodes):
        if (division := flows.divisions.get(node)) is None:
            flow = flows.of.get(node.operands[0]) if node.operands else None
            reads = whole_reads(node, flow.axis) if flow else None
            if reads:
                needs[node.operands[0]] += reads[1]
            need_whole(node.operands[bool(reads) :])
            continue
        (result,) = node.results
        work[result] = _work(division, flows.of[result], needs[result])
        for span in work[result].computed:
            for operand, spans in zip(node.operands, piece_reads(division, *span)[1], strict=True):
                needs[operand] += spans or ()
    for tensor in (each for each in graph.inputs if each in flows.of):
        flow = flows.of[tensor]
        new = flow.steady.stop - int(flow.hop)
        oldest = min((start for start, _ in needs[tensor]), default=new)
        work[tensor] = SlideWork([(new, flow.steady.stop)], range(oldest, new))
    return work


def _work(division: Division, flow: Flow, needs: list[Span]) -> SlideWork:
    """Moving elements costs no more than remembering them, so only results of arithmetic are."""
    wanted, steady, hop = _pieces(division, needs), flow.steady, int(flow.hop)
    inside = [(max(a, steady.start), min(b, steady.stop)) for a, b in wanted]
    inside = [(a, b) for a, b in inside if a < b]
    if isinstance(division.node.op, ViewOp | JoinOp | Pad) or sum(b - a for a, b in inside) <= hop:
        return SlideWork(wanted)
    first, stop = inside[0][0], inside[-1][1]
    edges = [span for a, b in wanted for span in ((a, min(b, first)), (max(a, stop), b))]
    return SlideWork(_pieces(division, [*edges, (stop - hop, stop)]), range(first, stop - hop))


def _pieces(division: Division, spans: Iterable[Span]) -> list[Span]:
    """The fewest pieces that the operator can compute, and that cover the spans."""
    cut, pieces = division.cut, list[Span]()
    for start, stop in sorted(span for span in spans if span[0] < span[1]):
        start = min(start // cut.grain * cut.grain, division.last_start)
        stop = min(max(-(-stop // cut.grain) * cut.grain, division.first_stop), cut.length)
        if pieces and start <= pieces[-1][1]:
            start, last = pieces.pop()
            stop = max(stop, last)
        pieces.append((start, stop))
    return pieces
