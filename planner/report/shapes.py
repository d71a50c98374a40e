"""The shapes on a memory map. A buffer that holds only a window of its bytes is a staircase."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from passes.plan import PlannedBuffer
from planner.report.model import Entry, Run, Share

# Looking at more than this many of the shapes on top would make a wide concat quadratic.
_MAX_COVERS = 32


def runs_of(buffer: PlannedBuffer) -> tuple[Run, ...]:
    edges = {buffer.lower, buffer.upper}
    edges.update(step for gap in buffer.gaps for step in (gap.lower, gap.upper))
    spans = ((lower, upper, buffer.taken_at(lower)) for lower, upper in pairwise(sorted(edges)))
    return _merged(Run(lower, upper, *span) for lower, upper, span in spans if span)


def clipped(runs: Sequence[Run], box: Run) -> tuple[Run, ...]:
    first = bisect_right(runs, box.lower, key=lambda run: run.upper)
    last = bisect_right(runs, box.upper - 1, key=lambda run: run.lower)
    parts = (
        Run(
            max(lower, box.lower), min(upper, box.upper), max(start, box.start), min(stop, box.stop)
        )
        for lower, upper, start, stop in runs[first:last]
    )
    return _merged(part for part in parts if part.start < part.stop)


def outlines(runs: Sequence[Run]) -> Iterator[list[tuple[int, int]]]:
    """The corners, as (step, byte), of each stretch of runs that follow without a pause."""
    top: list[tuple[int, int]] = []
    bottom: list[tuple[int, int]] = []
    for index, run in enumerate(runs):
        top += [(run.lower, run.stop), (run.upper, run.stop)]
        bottom += [(run.lower, run.start), (run.upper, run.start)]
        if index + 1 == len(runs) or runs[index + 1].lower != run.upper:
            yield top + bottom[::-1]
            top, bottom = [], []


def with_faces(entries: Sequence[Entry], shares: Iterable[Share]) -> tuple[Entry, ...]:
    """Each entry with a large rectangle of it that no overlap or later entry covers."""
    covers: dict[int, deque[Run]] = defaultdict(lambda: deque(maxlen=_MAX_COVERS))
    for share in shares:
        if share.overlapped and share.other is not None:
            covers[entries[share.other].block].append(share.overlapped)
    faced = []
    for entry in reversed(entries):
        if entry.runs:
            boxes = (max(_inscribed(runs), key=_area) for runs in (entry.runs, entry.runs[::-1]))
            face = max((_uncovered(box, covers[entry.block]) for box in boxes), key=_area)
            covers[entry.block] += reversed(entry.runs)
            entry = entry if face == entry.runs[0] else replace(entry, face=face)
        faced.append(entry)
    return tuple(reversed(faced))


def _inscribed(runs: Sequence[Run]) -> Iterator[Run]:
    """The rectangles that fit in the first run, in the first two, and so on."""

    def common(a: Run, b: Run) -> Run:
        steps = min(a.lower, b.lower), max(a.upper, b.upper)
        return Run(*steps, max(a.start, b.start), min(a.stop, b.stop))

    return accumulate(runs, common)


def _area(run: Run) -> int:
    return (run.upper - run.lower) * (run.stop - run.start)


def _uncovered(run: Run, covers: Iterable[Run]) -> Run:
    """The longest stretch of a run that nothing covers."""
    stretches, at = [], run.lower
    for cover in sorted(covers):
        if cover.start < run.stop and run.start < cover.stop and cover.lower < run.upper:
            stretches.append((at, max(cover.lower, at)))
            at = min(max(cover.upper, at), run.upper)
    lower, upper = max([*stretches, (at, run.upper)], key=lambda steps: steps[1] - steps[0])
    return run._replace(lower=lower, upper=upper)


def _merged(runs: Iterable[Run]) -> tuple[Run, ...]:
    merged: list[Run] = []
    for run in runs:
        if merged and merged[-1][1:] == (run.lower, run.start, run.stop):
            merged[-1] = merged[-1]._replace(upper=run.upper)
        else:
            merged.append(run)
    return tuple(merged)
