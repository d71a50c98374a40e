"""Telling the user what tiling traded for memory, or why a budget can't be met."""

from collections.abc import Sequence

from ir.errors import BudgetError
from ir.names import brief
from passes.plan import MemoryPlan, Space, TiledRegion, Tiling
from passes.settings import Settings
from passes.target import Target
from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate
from passes.tile.search import Cap
from passes.tile.timetable import timetable

_MAX_LISTED = 5


def trade(base: Baseline, chosen: Sequence[Candidate], untiled: int) -> Tiling:
    time = sum(candidate.estimate.costs.time for candidate in chosen)
    return Tiling(
        regions=tuple(map(_described, chosen)),
        untiled_bytes=untiled,
        untiled_multiply_accumulates=base.multiply_accumulates,
        estimated_slowdown=round(1 + max(time, 0) / max(sum(base.times), 1), 3),
    )


def _described(candidate: Candidate) -> TiledRegion:
    chain, first = candidate.segment.chain, candidate.segment.first
    last = next(timetable(chain, candidate.segment.tile_size))
    return TiledRegion(
        first=chain.members[first].node.label,
        last=chain.members[chain.sink].node.label,
        operators=sum(step >= first for step in chain.members),
        pieces=len(last.pieces.times),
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
    if cap:
        lines.append(f"Finer pieces might need less, but they would pass tiling's cap on {cap}.")
    lines.append("What would help:")
    movable = {name for name, _ in held} if target.takes_caller_io else set()
    lines += (f"  {remedy}" for remedy in _remedies(plan, movable, cap, settings))
    lines.append(f"  --budget {size}, which is met")
    return BudgetError(brief("\n".join(lines)))


def _held_at_peak(plan: MemoryPlan) -> list[tuple[str, int]]:
    spans = (
        (buffer.name, buffer.taken_at(plan.peak_step))
        for buffer in plan.buffers
        if buffer.space is Space.ARENA
    )
    held = [(name, span[1] - span[0]) for name, span in spans if span is not None]
    return sorted(held, key=lambda each: -each[1])


def _remedies(plan: MemoryPlan, held: set[str], cap: Cap | None, settings: Settings) -> list[str]:
    graph, remedies = plan.graph, []
    ends = [
        tensor.name
        for tensor in dict.fromkeys((*graph.inputs, *graph.outputs))
        if not tensor.is_constant and plan.buffer_of(tensor).name in held
    ]
    if ends:
        remedies.append(
            f"--io caller, which takes {', '.join(ends[:_MAX_LISTED])} out of the arena"
        )
    if graph.kept:
        remedies.append("fewer --keep tensors: they stay whole to the end of the run")
    if plan.dims:
        flags = " ".join(f"--dim {each.name}=N" for each in plan.dims)
        remedies.append(f"{flags}: operators with a bounded dimension are not tiled")
    if settings.without:
        names = ", ".join(sorted(settings.without))
        remedies.append(f"turning techniques back on: leave out --without {names}")
    if cap is Cap.RECOMPUTATION:
        remedies.append(f"a --max-recompute above {settings.max_recompute * 100:g}%")
    return remedies
