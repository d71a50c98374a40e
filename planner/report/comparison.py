"""What changed between two plans, and why the peak moved. Tensors are matched by name."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from passes.plan import Space
from planner.formats.sizes import format_size
from planner.report.findings import describe_change
from planner.report.model import Chart, Entry, Report, Share


@dataclass(frozen=True)
class Holding:
    """What one name costs at a step of one plan. If that is nothing, `fate` says why."""

    nbytes: int
    fate: str = ""

    def __str__(self) -> str:
        return self.fate or format_size(self.nbytes)


@dataclass(frozen=True)
class Difference:
    name: str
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
class Comparison:
    before: Report
    after: Report
    findings: tuple[str, ...]
    steps: tuple[StepComparison, ...]
    operators: tuple[tuple[str, int, int], ...]
    """Each kind of operator whose number changed, with both numbers."""
    shares_gained: tuple[Share, ...]
    shares_lost: tuple[Share, ...]

    def figures(self) -> list[tuple[str, str, str, str]]:
        """Rows of a label, the two sizes and the change."""
        before, after = self.before.figures, self.after.figures
        pairs = {
            "arena": (before.arena_bytes, after.arena_bytes),
            "lower bound": (before.lower_bound_bytes, after.lower_bound_bytes),
            "without reuse": (before.unshared_bytes, after.unshared_bytes),
            "weights": (before.weight_bytes or 0, after.weight_bytes or 0),
            "state": (before.state_bytes or 0, after.state_bytes or 0),
            "overhead": (before.overhead_bytes, after.overhead_bytes),
        }
        return [
            (label, format_size(old), format_size(new), describe_change(old, new))
            for label, (old, new) in pairs.items()
            if old or new or label == "arena"
        ]


def compare(before: Report, after: Report) -> Comparison:
    old, new = before.main, after.main
    old_peak_now, new_peak_then = _counterpart(old, new), _counterpart(new, old)
    stays = old_peak_now == new.peak_step
    steps = []
    if old_peak_now is not None:
        title = "At the peak" if stays else "At the old peak"
        steps.append(_compare_steps(title, old, old.peak_step, new, old_peak_now))
    if new_peak_then is not None and not stays:
        steps.append(_compare_steps("At the new peak", old, new_peak_then, new, new.peak_step))
    if not steps:
        steps.append(_compare_steps("At the two peaks", old, old.peak_step, new, new.peak_step))
    sentences = (
        *_arena_change(before, after),
        *_peak_change(old, new, old_peak_now, new_peak_then),
        *_plan_change(old, new),
    )
    old_ops, new_ops = (Counter(each.op for each in chart.operations) for chart in (old, new))
    changed = sorted(op for op in old_ops | new_ops if old_ops[op] != new_ops[op])
    return Comparison(
        before=before,
        after=after,
        findings=sentences,
        steps=tuple(step for step in steps if step.differences),
        operators=tuple((op, old_ops[op], new_ops[op]) for op in changed),
        shares_gained=_shares_only_in(new, old),
        shares_lost=_shares_only_in(old, new),
    )


def _computed(chart: Chart, step: int) -> set[str]:
    """The model's tensors that a step computes, whole or in part."""
    results = (chart.entries[index] for index in chart.operations[step].writes)
    return {entry.source or entry.name for entry in results}


def _counterpart(chart: Chart, other: Chart) -> int | None:
    """Of the steps of `other` that do the work of the chart's peak, the one that needs most."""
    if not chart.operations or not other.operations:
        return None if chart.operations or other.operations else chart.peak_step
    names, op = _computed(chart, chart.peak_step), chart.operations[chart.peak_step].op
    steps = [step for step in range(len(other.operations)) if names & _computed(other, step)]
    # Tiling adds slices and joins that are named after the same tensor.
    steps = [step for step in steps if other.operations[step].op == op] or steps
    return max(steps, key=other.needed_at, default=None)


def _compare_steps(title: str, old: Chart, then: int, new: Chart, now: int) -> StepComparison:
    before, after = _Holdings(old, then), _Holdings(new, now)
    names = dict.fromkeys((*before.live, *after.live))
    rows = [Difference(name, before.of(name), after.of(name)) for name in names]
    rows = [row for row in rows if row.before.nbytes != row.after.nbytes]
    rows.sort(key=lambda row: -abs(row.before.nbytes - row.after.nbytes))
    return StepComparison(title, then, now, tuple(rows))


class _Holdings:
    """What is live at a step. The pieces of a tiled tensor count as that tensor."""

    def __init__(self, chart: Chart, step: int) -> None:
        self.chart, self.step = chart, step
        self.entries = {entry.source or entry.name: entry for entry in chart.entries}
        self.live: Counter[str] = Counter()
        self.holders: dict[int, Entry] = {}
        for row in chart.live_at(step):
            entry = row.entry
            name = "(scratch)" if entry.is_temporary else entry.source or entry.name
            self.live[name] += row.nbytes
            self.holders[entry.block] = entry

    def of(self, name: str) -> Holding:
        if name in self.live:
            return Holding(self.live[name])
        if name not in self.entries:
            return Holding(0, "none")
        entry = self.entries[name]
        space = self.chart.blocks[entry.block].space
        if space is not Space.ARENA:
            return Holding(0, f"in {space} memory")
        if self.step < entry.lower:
            return Holding(0, "not written yet")
        if self.step >= entry.upper or entry.block not in self.holders:
            return Holding(0, "already dead")
        return Holding(0, f"shares with {self.holders[entry.block].label}")


def _arena_change(before: Report, after: Report) -> Iterator[str]:
    old, new = before.figures.arena_bytes, after.figures.arena_bytes
    if old == new:
        yield f"The arena stays at {new:,} bytes."
    else:
        verb = "grows" if new > old else "shrinks"
        yield f"The arena {verb} by {abs(new - old):,} bytes, from {old:,} to {new:,}."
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


def _plan_change(old: Chart, new: Chart) -> Iterator[str]:
    before, after = ({entry.name: entry for entry in _named(chart)} for chart in (old, new))
    common = [name for name in before if name in after]
    changes = {
        "added": len(after) - len(common),
        "removed": len(before) - len(common),
        "resized": sum(before[name].nbytes != after[name].nbytes for name in common),
        "moved": sum(before[name].offset != after[name].offset for name in common),
    }
    listed = ", ".join(f"{number:,} {verb}" for verb, number in changes.items() if number)
    noun = "Tensors" if old.operations else "Buffers"
    yield f"{noun}: {listed or 'all have the same size and offset'}."
    if old.operations and common != [name for name in after if name in before]:
        yield "The operators run in another order."
    if len(old.tiles) != len(new.tiles):
        yield f"Tiled regions: {len(old.tiles)} before, and {len(new.tiles)} now."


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
            yield (share.technique, *(entry.source or entry.name for entry in pair)), share, pair
