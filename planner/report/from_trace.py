"""The report of a solved lifetimes file: buffers alone, with no graph."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from passes.placement.validate import find_violation
from passes.plan import PlannedBuffer, Role
from planner.formats.lifetimes import Trace
from planner.report.model import Block, Chart, Entry, Figures, Kind, Report
from planner.report.shapes import runs_of


def trace_report(trace: Trace, title: str) -> Report:
    """An unsafe placement is drawn too, with a warning, since a picture helps to mend it."""
    offsets = trace.offsets()
    entries, blocks = [], []
    pairs = zip(trace.problem.buffers(), offsets.tolist(), strict=True)
    for index, (row, offset) in enumerate(pairs):
        steps = (row.lower, row.upper)
        runs = runs_of(PlannedBuffer(row.id, Role.ARENA, row.size, offset, *steps, row.gaps))
        entries.append(Entry(row.id, Kind.BUFFER, index, row.size, offset, *steps, runs))
        blocks.append(Block(Role.ARENA, runs, ((row.lower, index),)))
    first = min((entry.lower for entry in entries), default=0)
    last = max([first + 1, *(entry.upper for entry in entries)])
    curve = _curve(blocks, first)
    peak_step, bound = max(curve, key=lambda change: change[1])
    height = int((offsets + trace.problem.size).max(initial=0))
    chart = Chart("buffers", height, 0, first, last, curve, peak_step, (*entries,), (*blocks,))
    fault = find_violation(trace.problem, offsets)
    unshared = sum(entry.nbytes for entry in entries)
    return Report(
        title=title,
        flags=(),
        figures=Figures(height, bound, height == bound and not fault, unshared),
        charts=(chart,),
        warning=f"This placement is not safe: {fault.message}." if fault else "",
    )


def _curve(blocks: Iterable[Block], first: int) -> tuple[tuple[int, int], ...]:
    changes = Counter({first: 0})
    for block in blocks:
        for run in block.runs:
            changes[run.lower] += run.stop - run.start
            changes[run.upper] -= run.stop - run.start
    steps = sorted(changes)
    return tuple(zip(steps, accumulate(changes[step] for step in steps), strict=True))
