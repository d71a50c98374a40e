"""The inputs and outputs of a stream: in which pieces they come and go."""

from collections.abc import Iterator
from typing import NamedTuple

from ir.graph import Node
from ir.names import brief
from ir.ops.streams import Callback, ReadInput
from ir.ops.tiled import Pace, Tiled
from passes.plan import MemoryPlan
from planner.formats.sizes import format_size


class StreamedEnd(NamedTuple):
    name: str
    is_input: bool
    nbytes: int
    pieces: int
    piece_bytes: int
    """Of the largest."""

    def __str__(self) -> str:
        verb = "asked for" if self.is_input else "handed over"
        how = f"in {self.pieces:,} pieces of up to" if self.pieces > 1 else "whole:"
        return f"{brief(self.name)} is {verb} {how} {format_size(self.piece_bytes)}"


def streamed_ends(plan: MemoryPlan) -> list[StreamedEnd]:
    graph, found = plan.graph, []
    for node, pace in _paced_nodes(plan) if plan.boundary.streams else ():
        if isinstance(node.op, Callback):
            is_input, kind = isinstance(node.op, ReadInput), node.results[0].type
            end = (graph.inputs if is_input else graph.outputs)[node.op.indices[0]]
            pieces, largest = 1, kind.nbytes
            if pace:
                spans = (pace.span(min(piece, pace.count - 1)) for piece in (0, 1, pace.count))
                rows = max(stop - start for start, stop in spans)
                pieces, largest = pace.count, kind.nbytes // kind.static_shape[pace.axis] * rows
            found.append(StreamedEnd(end.name, is_input, end.type.nbytes, pieces, largest))
    return found


def describe_streams(ends: list[StreamedEnd]) -> str:
    """What the stream's caller must hold."""
    return (
        "nothing, since its callbacks work in the arena; if it keeps the inputs and outputs whole, "
        f"{format_size(sum(each.nbytes for each in ends))}"
    )


def _paced_nodes(plan: MemoryPlan) -> Iterator[tuple[Node, Pace | None]]:
    for node in plan.graph.nodes:
        if isinstance(node.op, Tiled):
            yield from zip(node.op.body.nodes, node.op.paces, strict=True)
        else:
            yield node, None
