"""The headline figures, and why the arena is as big as it is, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from passes.plan import Role
from planner.formats.sizes import format_size
from planner.report.model import Chart, Figures, Kind, Memory, Replan, Report, Share, Use

# A step that needs this share of the peak's bytes is as much in the way as the peak is.
_NEAR_PEAK = 0.9


class Headline(NamedTuple):
    label: str
    value: str
    note: str


def headlines(report: Report) -> list[Headline]:
    figures, chart = report.figures, report.main
    arena, gap = figures.arena_bytes, figures.arena_bytes - figures.lower_bound_bytes
    proof = "the placement is optimal" if figures.optimal else f"{gap:,} bytes below the arena"
    proof = "the placement is not safe" if report.warning else proof
    ratio = f"{figures.unshared_bytes / arena:,.1f}x the arena" if arena else ""
    rows = [
        Headline("arena", format_size(arena), f"{arena:,} bytes"),
        *_beside_the_arena(figures),
        Headline("lower bound", format_size(figures.lower_bound_bytes), proof),
        Headline("without reuse", format_size(figures.unshared_bytes), ratio),
    ]
    if figures.weight_bytes is not None:
        rows.append(Headline("weights", format_size(figures.weight_bytes), "outside the arena"))
    if figures.state_bytes is not None:
        note = "in a region of its own" if figures.state_bytes else "nothing outlives a run"
        rows.append(Headline("state", format_size(figures.state_bytes), note))
    if chart.tiles:
        rows.append(Headline("tiled", f"{figures.estimated_slowdown:.2f}x", "the time, estimated"))
    if chart.operations:
        note = chart.operations[chart.peak_step].label
    else:
        note = f"{len(chart.peak):,} of {len(chart.blocks):,} buffers are live"
    return [*rows, Headline("peak", f"step {chart.peak_step:,}", note)]


def _beside_the_arena(figures: Figures) -> Iterator[Headline]:
    arena, tail, total = figures.arena_bytes, figures.overhead_bytes, figures.total_bytes
    if figures.smallest_arena_bytes is not None:
        yield Headline("head + tail", format_size(arena + tail), f"{arena:,} + {tail:,} bytes")
        yield Headline("smallest arena", format_size(total), f"{total:,} bytes to start")
    elif figures.caller_bytes:
        yield Headline("the caller's", format_size(figures.caller_bytes), "inputs and outputs")
        yield Headline("in all", format_size(total), f"{total:,} bytes")


def describe_memory(memory: Memory) -> str:
    if memory.capacity_bytes is None:
        return f"{memory.name}: offsets {memory.start:,} to {memory.stop:,}"
    state = f", and {format_size(memory.state_bytes)} of state," if memory.state_bytes else ""
    return (
        f"{memory.name}: {format_size(memory.stop)}{state} of "
        f"{format_size(memory.capacity_bytes)}; traffic {format_size(memory.traffic_bytes)}"
    )


def findings(chart: Chart) -> list[str]:
    if not chart.peak_bytes:
        return ["Nothing needs any bytes of the arena.", *_heap(chart)]
    return [
        *_loop(chart),
        *_composition(chart),
        *_waiting(chart),
        *_runner_up(chart),
        *_slack(chart),
        *_heap(chart),
    ]


def refusals_at_peak(chart: Chart) -> list[Share]:
    """The refused shares that leave two buffers at the peak where there might have been one."""
    live = {row.entry.block for row in chart.peak}
    return [
        share
        for share in chart.shares
        if share.refusal
        and share.entry is not None
        and share.other is not None
        and {chart.entries[share.entry].block, chart.entries[share.other].block} <= live
    ]


def describe_change(before: int, after: int) -> str:
    """As in `-35%`, `+2.5%` or `3.1x`."""
    change = after - before
    if not change:
        return "the same"
    if before and after >= 2 * before:
        return f"{after / before:,.1f}x"
    if not before or abs(change) < before / 1000:
        return f"{'+' if change > 0 else ''}{format_size(change)}"
    return f"{change / before:+.{1 if abs(change) < before / 10 else 0}%}"


def describe_replan(replan: Replan) -> str:
    """The change in all that a run needs, since moving bytes out of the arena saves none."""
    if replan.figures is None:
        return "refused"
    return describe_change(replan.base.total_bytes, replan.figures.total_bytes)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def _loop(chart: Chart) -> Iterator[str]:
    if chart.trips:
        rings = sum(entry.kind is Kind.RING for entry in chart.entries)
        yield (
            f"The map shows one of the loop's {count(chart.trips, 'trip')}. It makes "
            f"{count(rings, 'tensor')} in pieces, and never holds them whole."
        )


def _composition(chart: Chart) -> Iterator[str]:
    totals: Counter[Use | None] = Counter()
    for row in chart.peak:
        totals[row.use] += row.nbytes
    has_body = any(row.entry.kind is Kind.BODY for row in chart.peak)
    words = {
        Use.READ: "that it reads",
        Use.WRITTEN: "that it writes",
        Use.SCRATCH: "for its sub-graph" if has_body else "of scratch",
        Use.WAITING: "held for later",
    }
    parts = [f"{format_size(totals[use])} {words[use]}" for use in words if totals[use]]
    if overlapped := totals.total() - chart.peak_bytes:
        parts.append(f"less {format_size(overlapped)} that overlap")
    yield (
        f"The peak, {chart.describe_step(chart.peak_step)}, needs {format_size(chart.peak_bytes)} "
        f"in {count(len(chart.peak), 'buffer')}{': ' if parts else ''}{', '.join(parts)}."
    )


def _waiting(chart: Chart) -> Iterator[str]:
    if row := next((row for row in chart.peak if row.use is Use.WAITING and row.nbytes), None):
        yield (
            f"The largest that only waits is {row.entry.label} ({format_size(row.nbytes)}): "
            f"{row.entry.keeper}."
        )


def _runner_up(chart: Chart) -> Iterator[str]:
    others = [change for change in chart.curve if change[0] != chart.peak_step]
    if not others or not chart.operations:
        return
    near = sum(nbytes >= _NEAR_PEAK * chart.peak_bytes for _, nbytes in others)
    step, nbytes = max(others, key=lambda change: change[1])
    if nbytes == chart.arena_bytes:
        sentence = f"Shrinking this step alone saves nothing: step {step:,} needs as much."
    else:
        sentence = (
            f"Shrinking this step alone saves at most {format_size(chart.arena_bytes - nbytes)}: "
            f"step {step:,} needs {format_size(nbytes)}."
        )
    yield sentence + (f" {near:,} other steps are within 10% of the peak." if near > 1 else "")


def _slack(chart: Chart) -> Iterator[str]:
    if (slack := chart.arena_bytes - chart.peak_bytes) > 0:
        apart = ", and each memory has a peak of its own" if chart.memories[1:] else ""
        yield (
            f"The arena is {format_size(slack)} ({slack / chart.peak_bytes:.1%}) larger than the "
            f"peak, because a buffer can't move once it is placed{apart}."
        )


def _heap(chart: Chart) -> Iterator[str]:
    names = [entry.label for entry in chart.entries if chart.blocks[entry.block].role is Role.HEAP]
    if names:
        yield f"On the heap, and so not counted in the arena: {listed(names)}."
