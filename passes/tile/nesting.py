"""A loop within a loop, for pieces that are too large even when they are as fine as they can be.

Attention is the usual case: the outer loop takes one head a trip, and the inner some of its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ir.graph import Graph, Node, Tensor
from ir.ops.tiled import Nested, Pace, Tiled
from ir.pieces import Division, part_of, piece_node
from passes.tile.chain import Chain
from passes.tile.segment import TileSize
from passes.tile.timetable import touched_bytes


def inner_pieces(chain: Chain, step: int, pace: Pace, size: TileSize) -> int:
    """Into how many each of a member's pieces would be cut again. 1 if they can't or needn't be."""
    division = chain.members[step]
    if not size.inner_bytes or not _is_even(division, pace.count):
        return 1
    return -(-touched_bytes(division) // (pace.count * size.inner_bytes))


def nested(
    divisions: Sequence[Division], count: int, tile: Callable[[Graph], Tiled | None]
) -> Node | None:
    """One node for these, whose `count` pieces are each the loop that `tile` makes of theirs."""
    parts: dict[tuple[Tensor, int], Tensor] = {}

    def take(whole: Tensor, axis: int, start: int, stop: int) -> Tensor:
        if (whole, axis) not in parts:
            part = part_of(whole, axis, start, stop)
            parts[whole, axis] = replace(part, provenance=whole.part(axis, start))
        return parts[whole, axis]

    if not all(_is_even(each, count) for each in divisions):
        return None
    nodes = []
    for each in divisions:
        length = each.cut.length // count
        result = take(each.node.results[0], each.axis or 0, 0, length)
        nodes.append(replace(piece_node(each, 0, length, take, Tensor), results=(result,)))
    wholes = {part: key for key, part in parts.items()}
    is_clear = len({each.name for each in parts.values()}) == len(parts)
    loop = tile(Graph.of(nodes, nodes[-1].results)) if is_clear else None
    if loop is None:
        return None
    ends = [wholes.get(each, (each, None)) for each in (*loop.body.inputs, *loop.body.outputs)]
    op = Nested(
        loop.body,
        loop.trips,
        loop.paces,
        loop.rings,
        loop.outermost,
        count,
        tuple(a for _, a in ends),
    )
    return replace(divisions[-1].node, op=op, operands=tuple(whole for whole, _ in ends[:-1]))


def _is_even(division: Division, count: int) -> bool:
    """Whether `count` equal pieces each read their own equal share, and no constant's."""
    node, cut = division.node, division.cut
    size, rest = divmod(cut.length, count)
    if rest or size % cut.grain or division.axis is None or not cut.is_uniform:
        return False
    return all(
        not operand.is_constant
        and (reach.start(0), reach.start(size)) == (0, reach.stop(size))
        and reach.stop(size) * count == operand.type.static_shape[reach.axis]
        for operand, reach in zip(node.operands, cut.reads, strict=True)
        if reach
    )
