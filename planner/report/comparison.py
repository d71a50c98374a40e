"""What changed between two plans, and why the peak moved.

The pieces, rings and copies that a plan makes of one of the model's tensors count as that tensor.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ir.names import Shortener
from passes.plan import Role
from planner.formats.sizes import format_size
from planner.report.findings import describe_change, listed
from planner.report.model import Chart, Entry, Figures, Kind, Relation, Report, Share

_IN_PIECES = "in pieces"
_SCRATCH, _OVERLAP = "(scratch)", "(less what overlaps)"


@dataclass(frozen=True)
class Holding:
    """What one name costs at a step of one plan. If that is little or nothing, `fate` says why."""

    nbytes: int
    fate: str = ""

    def __str__(self) -> str:
        size = format_size(self.nbytes) if self.nbytes or not self.fate else ""
        return ", ".join(filter(None, (size, self.fate)))


@dataclass(frozen=True)
class Difference:
    name: str
    label: str
    before: Holding
    after: Holding


@dataclass(frozen=True)
class StepComparison:
    """One plan's peak, beside the step that does the same work in the other."""

    title: str
    before_step: int
    after_step: int
    differences: tuple[Difference, ...]
    """The largest first."""


@dataclass(frozen=True)
class PlanComparison:
    before: Report
    after: Report
    findings: tuple[str, ...]
    steps: tuple[StepComparison, ...]
    in_pieces: tuple[Difference, ...]
    """The tensors that only one plan ever holds whole, with the most that each holds in one."""
    operators: tuple[tuple[str, int, int], ...]
    """Each kind of operator whose number changed, with both numbers."""
    shares_gained: tuple[Share, ...]
    shares_lost: tuple[Share, ...]

    def figures(self) -> list[tuple[str, str, str, str]]:
        """Rows of a label, the two sizes and the change."""
        before, after = _sizes(self.before), _sizes(self.after)
        pairs = {key: (before.get(key, 0), after.get(key, 0)) for key in (*before, *after)}
        if all(len(set(pair)) == 1 for pair in zip(pairs["arena"], pairs["in all"], strict=True)):
            del pairs["in all"]
        rows = [
            (label, format_size(old), format_size(new), describe_change(old, new))
            for label, (old, new) in pairs.items()
            if old or new or label == "arena"
        ]
        was, now = (each.figures.estimated_slowdown for each in (self.before, self.after))
        times = ("estimated time", f"{was:.2f}x", f"{now:.2f}x", "")
        return rows + [times] * (was != 1 or now != 1)


def _sizes(report: Report) -> dict[str, int]:
    figures, memories = report.figures, report.main.memories
    is_tflm = figures.smallest_arena_bytes is not None
    return {
        "arena": figures.arena_bytes,
        "tail": figures.overhead_bytes,
        "head + tail": (figures.arena_bytes + figures.overhead_bytes) * is_tflm,
        "state": figures.state_bytes or 0,
        "the caller's": figures.caller_bytes,
        "in all": figures.total_bytes,
        "lower bound": figures.lower_bound_bytes,
        "without reuse": figures.unshared_bytes,
        "weights": figures.weight_bytes or 0,
        **{f"in {each.name}": each.stop for each in memories},
        **{f"traffic of {each.name}": each.traffic_bytes for each in memories},
    }


def compare(before: Report, after: Report) -> PlanComparison:
    old, new = before.main, after.main
    old_peak_now, new_peak_then = _counterpart(before, after), _counterpart(after, before)
    stays = old_peak_now == new.peak_step
    pairs = []
    if old_peak_now is not None:
        pairs.append(("At the peak" if stays else "At the old peak", old.peak_step, old_peak_now))
    if new_peak_then is not None and not stays:
        pairs.append(("At the new peak", new_peak_then, new.peak_step))
    pairs = pairs or [("At the two peaks", old.peak_step, new.peak_step)]
    shorten = Shortener(_key(e) for each in (before, after) for c in each.charts for e in c.entries)
    steps = [
        StepComparison(
            title, then, now, _differences(_Holdings(before, then), _Holdings(after, now), shorten)
        )
        for title, then, now in pairs
    ]
    in_pieces = _made_in_pieces(before, after, shorten)
    sentences = (
        *_arena_change(before, after),
        *_peak_change(old, new, old_peak_now, new_peak_then),
        *_pieces_change(in_pieces),
        *(cost for cost in after.costs if cost not in before.costs),
        *_plan_change(before, after),
    )
    old_ops, new_ops = (
        Counter(each.op for chart in _with_loops(report) for each in chart.operations)
        for report in (before, after)
    )
    changed = sorted(op for op in old_ops | new_ops if old_ops[op] != new_ops[op])
    return PlanComparison(
        before=before,
        after=after,
        findings=sentences,
        steps=tuple(step for step in steps if step.differences),
        in_pieces=in_pieces,
        operators=tuple((op, old_ops[op], new_ops[op]) for op in changed),
        shares_gained=_shares_only_in(new, old),
        shares_lost=_shares_only_in(old, new),
    )


def _key(entry: Entry) -> str:
    return entry.source or entry.name


def _loops(report: Report, chart: Chart, step: int) -> Iterator[Chart]:
    """The loop that a step runs, if it does, and those within it."""
    for body in (report.charts[index] for index in chart.operations[step].bodies):
        if body.trips:
            yield body
            for inner in range(len(body.operations)):
                yield from _loops(report, body, inner)


def _with_loops(report: Report) -> list[Chart]:
    """The charts of the model's own graph, however it was tiled."""
    steps = range(len(report.main.operations))
    return [report.main, *(loop for step in steps for loop in _loops(report, report.main, step))]


def _computed(report: Report, step: int) -> set[tuple[str, str]]:
    """The model's tensors that a step computes, whole or in part, each with its operator."""
    chart = report.main
    operations = [(chart, chart.operations[step])]
    operations += ((loop, each) for loop in _loops(report, chart, step) for each in loop.operations)
    return {(_key(c.entries[index]), each.op) for c, each in operations for index in each.writes}


def _counterpart(report: Report, other: Report) -> int | None:
    """Of the steps of `other` that do the work of the report's peak, the one that needs most."""
    chart, theirs = report.main, other.main
    if not chart.operations or not theirs.operations:
        return None if chart.operations or theirs.operations else chart.peak_step
    work = _computed(report, chart.peak_step)
    names = {name for name, _ in work}
    done = [_computed(other, step) for step in range(len(theirs.operations))]
    # Tiling adds slices and joins that are named after the same tensor.
    steps = [step for step, each in enumerate(done) if each & work]
    steps = steps or [step for step, each in enumerate(done) if names & {name for name, _ in each}]
    return max(steps, key=theirs.needed_at, default=None)


class _Holdings:
    """What is live at a step. A loop's arena counts as the tensors whose rings it holds."""

    def __init__(self, report: Report, step: int) -> None:
        chart = self.chart = report.main
        self.step, self.figures = step, report.figures
        self.entries = {_key(entry): entry for entry in chart.entries}
        self.in_pieces = {name for name, each in _largest(report).items() if each.fate}
        self.live: Counter[str] = Counter()
        self.holders: dict[int, Entry] = {}
        loops = list(_loops(report, chart, step)) if chart.operations else []
        for row in chart.live_at(step):
            entry = row.entry
            if not (loops and entry.kind is Kind.BODY):
                self.live[_SCRATCH if entry.is_temporary else _key(entry)] += row.nbytes
            self.holders[entry.block] = entry
        if overlapped := sum(row.nbytes for row in chart.live_at(step)) - chart.needed_at(step):
            self.live[_OVERLAP] = overlapped
        for loop in loops:
            rings = {e.block: e for e in reversed(loop.entries) if e.kind is Kind.RING}
            self.live += Counter({_key(entry): entry.nbytes for entry in rings.values()})
            self.live |= Counter({_SCRATCH: _most_scratch(loop)})

    def of(self, name: str) -> Holding:
        if name in self.live:
            return Holding(self.live[name], _IN_PIECES if name in self.in_pieces else "")
        if name in self.in_pieces:
            return Holding(0, "in pieces, at other steps")
        if name not in self.entries:
            return Holding(0, "none")
        entry = self.entries[name]
        role = self.chart.blocks[entry.block].role
        if role in (Role.INPUT, Role.OUTPUT):
            return Holding(0, "held by the caller" if self.figures.caller_bytes else "streamed")
        if role is not Role.ARENA:
            return Holding(0, f"in {role} memory")
        if self.step < entry.lower:
            return Holding(0, "not written yet")
        if self.step >= entry.upper or entry.block not in self.holders:
            return Holding(0, "already dead")
        return Holding(0, f"shares with {self.holders[entry.block].label}")


def _most_scratch(chart: Chart) -> int:
    return max((entry.nbytes for entry in chart.entries if entry.kind is Kind.SCRATCH), default=0)


def _differences(before: _Holdings, after: _Holdings, shorten: Shortener) -> tuple[Difference, ...]:
    names = dict.fromkeys((*before.live, *after.live))
    rows = (Difference(name, shorten(name), before.of(name), after.of(name)) for name in names)
    return _largest_first(row for row in rows if row.before.nbytes != row.after.nbytes)


def _largest_first(rows: Iterable[Difference]) -> tuple[Difference, ...]:
    return tuple(sorted(rows, key=lambda row: -abs(row.before.nbytes - row.after.nbytes)))


def _largest(report: Report) -> dict[str, Holding]:
    """The size of each tensor in the arena or, if it is never whole, of its largest piece."""
    found: dict[str, Holding] = {}
    for chart in _with_loops(report):
        for entry in _named(chart):
            if chart.blocks[entry.block].role is Role.ARENA:
                held = Holding(entry.nbytes, _IN_PIECES * (entry.relation is Relation.PIECE))
                known = found.get(_key(entry), held)
                found[_key(entry)] = max(known, held, key=lambda it: (not it.fate, it.nbytes))
    return found


def _made_in_pieces(before: Report, after: Report, shorten: Shortener) -> tuple[Difference, ...]:
    old, new = _largest(before), _largest(after)
    changed = (name for name in old if name in new and old[name].fate != new[name].fate)
    return _largest_first(Difference(name, shorten(name), old[name], new[name]) for name in changed)


def _pieces_change(rows: Iterable[Difference]) -> Iterator[str]:
    if names := [row.label for row in rows if row.after.fate]:
        yield f"{listed(names)} {'are' if names[1:] else 'is'} now made in pieces, and never whole."
    if names := [row.label for row in rows if row.before.fate]:
        yield f"{listed(names)} {'are' if names[1:] else 'is'} no longer made in pieces."


def _total_change(before: Figures, after: Figures) -> Iterator[str]:
    old, new = before.total_bytes, after.total_bytes
    if new - old == after.arena_bytes - before.arena_bytes:
        return
    beside = {
        "what the caller holds": after.caller_bytes or before.caller_bytes,
        "TFLM's tail": after.overhead_bytes or before.overhead_bytes,
        "the state": after.state_bytes or before.state_bytes,
    }
    parts = " and ".join(name for name, nbytes in beside.items() if nbytes)
    verb = "stays at" if old == new else f"{'rises' if new > old else 'falls'} from {old:,} to"
    yield f"With {parts}, the total {verb} {new:,} bytes."


def _arena_change(before: Report, after: Report) -> Iterator[str]:
    old, new = before.figures.arena_bytes, after.figures.arena_bytes
    if old == new:
        yield f"The arena stays at {new:,} bytes."
    else:
        verb = "grows" if new > old else "shrinks"
        yield f"The arena {verb} by {abs(new - old):,} bytes, from {old:,} to {new:,}."
    yield from _total_change(before.figures, after.figures)
    for verb, mine, theirs in (("added", after, before), ("dropped", before, after)):
        if flags := [flag for flag in mine.flags if flag not in theirs.flags]:
            yield f"Options {verb}: {' '.join(flags)}."


def _peak_change(old: Chart, new: Chart, now: int | None, then: int | None) -> Iterator[str]:
    was, needs = format_size(old.peak_bytes), format_size(new.peak_bytes)
    old_peak, new_peak = old.describe_step(old.peak_step), new.describe_step(new.peak_step)
    if now == new.peak_step:
        amount = needs if old.peak_bytes == new.peak_bytes else f"{needs}, not {was}"
        yield f"The peak stays at {new_peak}, and needs {amount}."
    else:
        yield f"The peak moves from {old_peak}, with {was}, to {new_peak}, with {needs}."
        if now is None:
            yield "The old peak's operator is gone: it was fused, removed or renamed."
        else:
            is_tiled = any(tile.lower <= now < tile.upper for tile in new.tiles)
            how = "runs in pieces, and needs" if is_tiled else "needs"
            yield f"The old peak now {how} {format_size(new.needed_at(now))}."
        if then is None:
            yield "The new peak's operator did not run before, under that name."
        else:
            yield f"The new peak needed {format_size(old.needed_at(then))} before."
    old_slack, new_slack = (chart.arena_bytes - chart.peak_bytes for chart in (old, new))
    if old_slack != new_slack:
        added = format_size(old_slack)
        yield f"Placement adds {format_size(new_slack)} to the peak, where it added {added}."


def _plan_change(earlier: Report, later: Report) -> Iterator[str]:
    old, new = earlier.main, later.main
    before, after = (
        {entry.name: entry for chart in reversed(_with_loops(each)) for entry in _named(chart)}
        for each in (earlier, later)
    )
    common = [name for name in before if name in after]
    changes = {
        "added": len(after) - len(common),
        "removed": len(before) - len(common),
        "resized": sum(before[name].nbytes != after[name].nbytes for name in common),
        "moved": sum(before[name].offset != after[name].offset for name in common),
    }
    counts = ", ".join(f"{number:,} {verb}" for verb, number in changes.items() if number)
    noun = "Tensors" if old.operations else "Buffers"
    yield f"{noun}: {counts or 'all have the same size and offset'}."
    orders = ([each.name for each in _named(chart)] for chart in (old, new))
    if old.operations and not _agree(*orders):
        yield "The operators run in another order."
    if len(old.tiles) != len(new.tiles):
        yield f"Tiled regions: {len(old.tiles)} before, and {len(new.tiles)} now."


def _agree(first: list[str], second: list[str]) -> bool:
    """Whether the names that both have come in one order."""
    both = set(first) & set(second)
    return [name for name in first if name in both] == [name for name in second if name in both]


def _named(chart: Chart) -> Iterator[Entry]:
    return (entry for entry in chart.entries if not entry.is_temporary)


def _shares_only_in(chart: Chart, other: Chart) -> tuple[Share, ...]:
    """Of tensors that both plans have. Each carries the other plan's refusal, if it gave one."""
    names = {entry.name for entry in other.entries}
    theirs = {key: share for key, share, _ in _keyed_shares(other)}
    made = {key for key, share, _ in _keyed_shares(other) if share.is_made}
    return tuple(
        replace(share, refusal=theirs[key].refusal if key in theirs else None)
        for key, share, pair in _keyed_shares(chart)
        if share.is_made and key not in made and all(entry.name in names for entry in pair)
    )


def _keyed_shares(chart: Chart) -> Iterator[tuple[tuple[str, ...], Share, list[Entry]]]:
    """The key is the same for a share between two tensors and one between their pieces."""
    for share in chart.shares:
        if share.entry is not None and share.other is not None:
            pair = [chart.entries[share.entry], chart.entries[share.other]]
            yield (share.technique, *map(_key, pair)), share, pair
