"""What a candidate really needs, so that its estimate can be corrected."""

from collections.abc import Mapping
from dataclasses import replace

from ir.graph import Graph
from ir.ops.tiled import Tiled
from passes.allocate.loops import plan_loop
from passes.allocate.search import Arrangement
from passes.placement import DEFAULT_NODES, Buffer, Gap, Overlap, Problem, place
from passes.settings import Technique
from passes.tile.baseline import Baseline
from passes.tile.emit import LoopWriter
from passes.tile.segment import Estimate, Segment


def loop_peak(base: Baseline, segment: Segment, estimate: Estimate) -> int:
    """With the loop planned by itself. Raises `UnsupportedError` if it can't be."""
    settings = base.prober.settings
    op = next(node.op for node in LoopWriter(base).nodes(segment) if node.bodies)
    assert isinstance(op, Tiled)
    body, contract = plan_loop(op, base.prober.target, settings)
    first = op.body.outputs[0]
    written = base.arena_bytes(first) if first in base.roots else first.type.nbytes
    savings = [0]
    for index, operand in enumerate(op.body.inputs):
        if (
            base.ends[base.roots[operand]] > segment.chain.sink
            or operand in segment.chain.outliving
        ):
            continue
        if index in contract.in_place and settings.uses(Technique.IN_PLACE):
            savings.append(min(base.arena_bytes(operand), written))
        elif index in contract.leads and settings.uses(Technique.OVERLAP):
            savings.append(min(base.arena_bytes(operand), written - contract.leads[index]))
    return max(estimate.resident - max(savings) + body.arena_bytes, estimate.whole_peak)


def heights(base: Baseline, arrangement: Arrangement, segments: Mapping[int, Segment]) -> list[int]:
    """The arena that the steps of each region would need, if they were placed alone."""
    buffers = arrangement.problem.buffers()
    overlaps = [Overlap(*row) for row in arrangement.problem.overlaps.tolist()]
    spans = (_steps(base, arrangement.draft.graph, *each) for each in segments.items())
    nodes = DEFAULT_NODES // (4 * len(segments))
    return [place(_during(buffers, overlaps, steps), nodes=nodes).height for steps in spans]


def _steps(base: Baseline, tiled: Graph, region: int, segment: Segment) -> range:
    whole = set(base.graph.nodes[segment.first : segment.chain.sink])
    steps = [
        step
        for step, node in enumerate(tiled.nodes)
        if node in whole or (node.tile and node.tile.region == region)
    ]
    return range(steps[0], steps[-1] + 1)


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
