"""What each region of a tiled plan really needs, so that its estimate can be corrected."""

from collections.abc import Collection
from dataclasses import replace

from ir.graph import Graph
from passes.allocate.search import Arrangement
from passes.placement import DEFAULT_NODES, Buffer, Gap, Overlap, Problem, place


def region_heights(arrangement: Arrangement, regions: Collection[int]) -> dict[int, int]:
    """The arena that each region would need if it were placed alone."""
    buffers = arrangement.problem.buffers()
    overlaps = [Overlap(*row) for row in arrangement.problem.overlaps.tolist()]
    spans = _spans(arrangement.draft.graph)
    nodes = DEFAULT_NODES // (4 * len(regions))
    return {
        number: place(_during(buffers, overlaps, steps), nodes=nodes).height
        for number, steps in spans.items()
        if number in regions
    }


def _spans(graph: Graph) -> dict[int, range]:
    spans: dict[int, range] = {}
    for step, node in enumerate(graph.nodes):
        if node.tile is not None:
            span = spans.get(node.tile.region)
            spans[node.tile.region] = range(span.start if span else step, step + 1)
    return spans


def _during(buffers: list[Buffer], overlaps: list[Overlap], steps: range) -> Problem:
    def meets(each: Buffer | Gap) -> bool:
        return each.lower < steps.stop and each.upper > steps.start

    def clipped(each: Buffer | Gap) -> tuple[int, int]:
        return max(each.lower, steps.start), min(each.upper, steps.stop)

    kept: list[Buffer] = []
    positions: dict[int, int] = {}
    for index, buffer in enumerate(buffers):
        if meets(buffer):
            positions[index] = len(kept)
            gaps = tuple(Gap(*clipped(gap), gap.window) for gap in buffer.gaps if meets(gap))
            lower, upper = clipped(buffer)
            kept.append(replace(buffer, lower=lower, upper=upper, gaps=gaps))
    pairs = (
        Overlap(positions[each.below], positions[each.above], each.lead)
        for each in overlaps
        if each.below in positions and each.above in positions
    )
    return Problem.of(kept, pairs)
