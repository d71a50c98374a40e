"""Telling the user what tiling traded for memory, or why a budget can't be met."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ir.errors import BudgetError
from ir.graph import Node, Tensor
from ir.names import brief
from ir.pieces import divisions
from passes.plan import MemoryPlan, Role, TiledRegion, Tiling
from passes.settings import Settings
from passes.target import Target
from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate
from passes.tile.probe import Prober
from passes.tile.search import Cap
from passes.tile.timetable import sink_pace
from passes.tile.unrolled.timetable import timetable

_MAX_LISTED = 5
_FEW_RANGES = 16
"""A node blocks tiling if it takes a tensor in this many times fewer ranges than it has rows."""


def trade(
    base: Baseline,
    plan: MemoryPlan,
    chosen: Sequence[Candidate],
    untiled_bytes: int,
    untiled: MemoryPlan | None = None,
) -> Tiling:
    target, before = base.prober.target, sum(base.times)
    after = before + sum(candidate.estimate.costs.time for candidate in chosen)
    if not base.costs.loops:
        after = sum(map(target.step_cost, plan.graph.nodes))
    if untiled and (cost := target.plan_cost(untiled)):
        before, after = cost, target.plan_cost(plan) or cost
    return Tiling(
        regions=tuple(_described(base, each) for each in chosen),
        untiled_bytes=untiled_bytes,
        untiled_multiply_accumulates=base.multiply_accumulates,
        estimated_slowdown=round(max(after / max(before, 1), 1), 3),
    )


def _described(base: Baseline, candidate: Candidate) -> TiledRegion:
    chain, first, size = (
        candidate.segment.chain,
        candidate.segment.first,
        candidate.segment.tile_size,
    )
    if base.costs.loops:
        pieces = sink_pace(chain, size.pieces).count
    else:
        pieces = len(next(timetable(chain, size)).pieces.times)
    return TiledRegion(
        first=chain.members[first].node.label,
        last=chain.members[chain.sink].node.label,
        operators=sum(step >= first for step in chain.members),
        pieces=pieces,
        axis=chain.members[chain.sink].axis,
        extra_multiply_accumulates=max(candidate.estimate.costs.multiply_accumulates, 0),
    )


def budget_error(
    plan: MemoryPlan, size: int, budget: int, cap: Cap | None, target: Target, settings: Settings
) -> BudgetError:
    overhead = size - plan.arena_bytes
    parts = f" ({plan.arena_bytes:,} of arena, {overhead:,} for the runtime)" if overhead else ""
    lines = [
        f"the model doesn't fit in {budget:,} bytes. The smallest plan found takes "
        f"{size:,} bytes{parts}, {size - budget:,} too many."
    ]
    held = _held_at_peak(plan)
    if plan.steps:
        lines.append(f"Its peak is at {plan.graph.nodes[plan.peak_step].label}, which holds:")
        lines += (f"  {nbytes:>12,} bytes  {name}" for name, nbytes in held[:_MAX_LISTED])
        if rest := held[_MAX_LISTED:]:
            lines.append(f"  {sum(n for _, n in rest):>12,} bytes  in {len(rest)} more")
    lines += islice(_blockers(plan, size, target, settings), 1)
    if cap:
        lines.append(f"Finer pieces might need less, but they would pass tiling's cap on {cap}.")
    lines.append("What would help:")
    movable = {name for name, _ in held} if target.takes_caller_io else set()
    lines += (f"  {remedy}" for remedy in _remedies(plan, movable, cap, target, settings))
    lines.append(f"  --budget {size}, which is met")
    return BudgetError(brief("\n".join(lines)))


def _blockers(plan: MemoryPlan, size: int, target: Target, settings: Settings) -> Iterator[str]:
    """The operators that keep a large tensor whole at the peak, for the largest first."""
    graph, prober = plan.graph, Prober(target, settings)
    large = size // (2 * _MAX_LISTED)
    held = [
        tensor
        for tensor in graph.producers
        if tensor not in graph.observed
        and tensor.type.is_static
        and tensor.type.rank
        and tensor.type.nbytes >= large
        and plan.buffer_of(tensor).role is Role.ARENA
        and graph.producers[tensor] <= plan.peak_step <= max(graph.readers[tensor], default=0)
    ]
    suspects = [(graph, tensor) for tensor in held]
    # A loop may have had to cut across the rows, in a few large pieces.
    for body in plan.steps[plan.peak_step].bodies if plan.steps else ():
        rings = (t for t in body.graph.producers if t.type.is_static and t.type.rank)
        suspects += ((body.graph, t) for t in rings if body.buffer_of(t).nbytes >= large)
    for scope, tensor in sorted(suspects, key=lambda each: -each[1].type.nbytes):
        for node in (scope.nodes[i] for i in (scope.producers[tensor], *scope.readers[tensor])):
            longest = max(tensor.type.static_shape)
            if node.tile is None and _most_ranges(node, tensor, prober) * _FEW_RANGES <= longest:
                yield f"{node.label} blocks tiling: it can't take {tensor.name} by rows."


def _most_ranges(node: Node, tensor: Tensor, prober: Prober) -> int:
    """In how many ranges, at the most, the node's pieces can read or write one of its tensors."""
    counts = [1]
    for division in divisions(node):
        reads = zip(node.operands, division.cut.reads, strict=True)
        is_cut = any(reach and operand is tensor for operand, reach in reads)
        is_cut |= tensor in node.results and division.axis is not None
        counts.append(division.units if is_cut and prober.piece_traits(division) else 1)
    return max(counts)


def _held_at_peak(plan: MemoryPlan) -> list[tuple[str, int]]:
    spans = (
        (buffer.name, buffer.taken_at(plan.peak_step))
        for buffer in plan.buffers
        if buffer.role is Role.ARENA
    )
    held = [(name, span[1] - span[0]) for name, span in spans if span is not None]
    return sorted(held, key=lambda each: -each[1])


def _remedies(
    plan: MemoryPlan, held: set[str], cap: Cap | None, target: Target, settings: Settings
) -> list[str]:
    graph, remedies = plan.graph, []
    ends = [
        tensor.name
        for tensor in dict.fromkeys((*graph.inputs, *graph.outputs))
        if not tensor.is_constant and plan.buffer_of(tensor).name in held
    ]
    if names := ", ".join(ends[:_MAX_LISTED]):
        remedies.append(f"--io stream or --io caller, which take {names} out of the arena")
    remedies += looser_options(plan, settings)
    if cap is Cap.RECOMPUTATION:
        remedies.append(f"a --max-recompute above {settings.max_recompute * 100:g}%")
    if cap is Cap.TIME:
        most = settings.max_slowdown or target.tiling.max_slowdown
        remedies.append(f"a --max-slowdown above {most:g}, or none")
    return remedies


def looser_options(plan: MemoryPlan, settings: Settings) -> Iterator[str]:
    """What the user asked for that costs memory, whether in one arena or in several memories."""
    if plan.graph.kept:
        yield "fewer --keep tensors: they stay whole to the end of the run"
    if plan.dims:
        flags = " ".join(f"--dim {each.as_given[0]}=N" for each in plan.dims)
        yield f"narrower bounds, or {flags}: fixed shapes can be tiled in more ways"
    if settings.without:
        names = ", ".join(sorted(settings.without))
        yield f"turning techniques back on: leave out --without {names}"
