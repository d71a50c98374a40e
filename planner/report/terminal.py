"""The answers as lines of plain text, with the memory map in a few lines of ASCII."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from rich.cells import cell_len

from passes.plan import Role
from planner.formats.printable import one_line, shorten
from planner.formats.sizes import format_exact_size, format_size
from planner.report.comparison import PlanComparison
from planner.report.findings import (
    describe_memory,
    describe_replan,
    findings,
    headlines,
    refusals_at_peak,
)
from planner.report.legend import STYLES
from planner.report.model import Chart, Entry, Live, Replan, Report, Run, Savings, Share
from planner.report.sections import comparison_sections

_WIDTH = 100
_MAX_LISTED = 12


def step_lines(report: Report, step: int) -> Iterator[str]:
    chart = report.main
    is_peak, rows = step == chart.peak_step, chart.live_at(step)
    yield from _table(headlines(report), "<><")
    yield ""
    needs = f"At {chart.describe_step(step)}, {format_exact_size(chart.needed_at(step))} are live."
    yield from _paragraphs([*findings(chart), *report.costs] if is_peak else [needs])
    if rows:
        yield from _live(chart, step, rows)
    unused = (each for each in chart.memories if not each.stop)
    yield from _section("With no part of the arena", list(map(describe_memory, unused)))
    if is_peak:
        yield from _section("Refused at the peak", list(map(_share, refusals_at_peak(chart))))
    if report.savings:
        yield from _savings(report.savings)


def tensor_lines(chart: Chart, index: int, is_nested: bool) -> Iterator[str]:
    entry, shares = chart.entries[index], chart.shares_of(index)
    style, block = STYLES[entry.kind], chart.blocks[entry.block]
    facts = {
        "name": entry.name,
        "in the graph": chart.name if is_nested else "",
        "in the model": _source(entry),
        "kind": f"{style.label}: {style.meaning}",
        "type": entry.type,
        "size": format_exact_size(entry.nbytes),
        "offset": _place(chart, entry),
        "its buffer": _buffer(chart, entry),
        "memory": block.reason and f"{chart.memory_of(entry)}, because {block.reason}",
        "traffic": f"{format_size(block.traffic_bytes)} in a run" if block.traffic_bytes else "",
        "byte strides": ", ".join(map(str, entry.strides)),
        "live in": _steps(entry),
        "producer": "" if entry.producer is None else chart.describe_step(entry.producer),
        "kept alive": entry.keeper,
        "not shared": entry.unshared,
    }
    yield from _table([(label, text) for label, text in facts.items() if text], "<<")
    yield from _section("Read by", list(map(chart.describe_step, entry.readers)))
    yield from _section("Shares", [_share(each) for each in shares if not each.refusal])
    yield from _section("Refused shares", [_share(each) for each in shares if each.refusal])
    yield from _section("In the same buffer", [other.label for other in chart.sharers_of(entry)])
    if entry.runs and block.role is Role.ARENA:
        marks = {"+": chart.needed_runs(entry), "#": entry.runs}
        yield from _sketch(chart, block.memory, chart.peak_step, marks)
        yield "# is this, + the rest of its buffer, and ^ the peak."


def comparison_lines(comparison: PlanComparison) -> Iterator[str]:
    titles = ("", shorten(comparison.before.title, 30), shorten(comparison.after.title, 30), "")
    yield from _table([titles, *comparison.figures()], "<>>>")
    yield from ("", *_paragraphs(comparison.findings))
    for section in comparison_sections(comparison, _MAX_LISTED):
        rows = [section.header] if section.header else []
        rows += (
            [shorten(cell, 48) for cell in row] if section.header else row for row in section.rows
        )
        yield from ("", one_line(section.title))
        yield from (f"  {line}" for line in _table(rows, "<>>"[: len(rows[0])]))
        yield from ([f"  {section.footnote}"] if section.footnote else [])


def _live(chart: Chart, step: int, rows: Sequence[Live]) -> Iterator[str]:
    lettered = dict(zip(ascii_uppercase[:_MAX_LISTED], rows, strict=False))
    for memory in chart.shown_maps:
        here = {key: row for key, row in lettered.items() if chart.is_on_map(row.entry, memory)}
        marks = {letter: chart.needed_runs(row.entry) for letter, row in here.items()}
        yield from _sketch(chart, memory, step, marks)
    titles = ("here it is", "kept alive") if chart.operations else ("", "live in")
    cells = [("", "name", "bytes", "offset", *titles)]
    for letter, row in lettered.items():
        keeper, home = row.entry.keeper or _steps(row.entry), chart.memory_of(row.entry)
        offset = f"{home} + {row.offset:,}" if home else f"{row.offset:,}"
        name = shorten(row.label, 48)
        cells.append((letter, name, f"{row.nbytes:,}", offset, row.use or "", keeper))
    yield from ("", *_table(cells, "<<>><<"))
    if rest := rows[_MAX_LISTED:]:
        size = format_size(sum(row.nbytes for row in rest))
        yield f"   and {len(rest):,} more, with {size}; --json lists them all"


def _savings(savings: Savings) -> Iterator[str]:
    def cells(replan: Replan) -> tuple[str, ...]:
        arena = total = ""
        if figures := replan.figures:
            arena = format_size(figures.arena_bytes)
            total = f" ({format_size(figures.total_bytes)} in all)" * savings.has_totals
        words = ": ".join(filter(None, (replan.meaning, replan.note)))
        return f"  {replan.flags}", arena + total, describe_replan(replan), words

    if savings.options:
        yield from ("", "What other options would reach")
        yield from _table(map(cells, savings.options), "<>><")
    if savings.budgets:
        yield from ("", "Memory against estimated time")
        rows = (
            (
                f"  {point.flags}",
                format_size(point.total_bytes),
                f"{point.estimated_slowdown:.2f}x",
                "this plan" * point.is_this_plan,
            )
            for point in savings.budgets
        )
        yield from _table(rows, "<>><")
    yield from ("", "What each technique saved: the arena without it")
    yield from _table(map(cells, savings.used), "<>><")
    yield from _paragraphs([savings.summary], indent="  ")


def _source(entry: Entry) -> str:
    if not entry.source:
        return "none: the planner added it" if entry.dtype else ""
    number = "" if entry.source_index is None else f" (tensor {entry.source_index})"
    return f"{entry.relation} {entry.source}{number}".removeprefix(" ")


def _place(chart: Chart, entry: Entry) -> str:
    role = chart.blocks[entry.block].role
    if role is Role.HEAP:
        return "on the heap, outside the arena"
    if role in (Role.INPUT, Role.OUTPUT):
        return f"none: it is its caller's {role}, outside the arena"
    if entry.offset is None:
        return "depends on a bounded dimension"
    home = role is Role.ARENA and chart.memory_of(entry)
    return f"{entry.offset:,} ({entry.offset:#x}) in {home or f'the {role}'}"


def _buffer(chart: Chart, entry: Entry) -> str:
    """Only if its numbers are not the tensor's own."""
    runs = chart.needed_runs(entry)
    start, stop = min((r.start for r in runs), default=0), max((r.stop for r in runs), default=0)
    is_same = not runs or (start, stop - start) == (entry.offset, entry.nbytes)
    return "" if is_same else f"{format_exact_size(stop - start)} at {start:,}"


def _steps(entry: Entry) -> str:
    if entry.upper - entry.lower > 1:
        return f"steps {entry.lower:,} to {entry.upper - 1:,}"
    return f"step {entry.lower:,}"


def _share(share: Share) -> str:
    return share.sentence + (f", because {share.refusal}" if share.refusal else "")


def _section(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ("", title, *(f"  {one_line(item)}" for item in items[:_MAX_LISTED]))
    if len(items) > _MAX_LISTED:
        yield f"  and {len(items) - _MAX_LISTED:,} more; --json lists them all"


def _paragraphs(sentences: Iterable[str], indent: str = "") -> Iterator[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, indent, indent, break_long_words=False, break_on_hyphens=False
    )
    for sentence in sentences:
        yield from wrapper.wrap(one_line(sentence))


def _table(rows: Iterable[Sequence[str]], alignments: str) -> Iterator[str]:
    """Padded by the width on screen, where a Chinese character takes two places."""
    lines = [list(map(one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for cell, width, alignment in zip(line, widths, alignments, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if alignment == "<" else padding + cell)
        yield "  ".join(cells).rstrip()


_ROWS, _COLUMNS, _MARGIN = 12, 64, 11
_OTHER = "."


def _sketch(chart: Chart, memory: int, step: int, marks: Mapping[str, Sequence[Run]]) -> list[str]:
    """Each of `marks` is drawn in its character, over the other buffers. `^` points at `step`."""
    steps, shown = chart.upper - chart.lower, chart.maps[memory]
    nbytes = shown.top - shown.start
    columns = _COLUMNS if steps >= _COLUMNS else steps * min(_COLUMNS // steps, 6)
    grid = [[" "] * columns for _ in range(_ROWS)]

    def paint(runs: Sequence[Run], character: str) -> None:
        # A marked buffer always shows. If the others did too, slivers would fill the map.
        least = 0 if character == _OTHER else 1
        for run in (each.shifted(-shown.start) for each in runs):
            left, right = _cells(run.lower - chart.lower, run.upper - chart.lower, steps, columns)
            for row in grid[slice(*_cells(run.start, run.stop, nbytes, _ROWS, least))]:
                row[left:right] = character * (right - left)

    for entry in chart.entries:
        if chart.is_on_map(entry, memory):
            paint(entry.runs, _OTHER)
    # The first marks are the largest, which must not hide the small ones.
    for character, runs in marks.items():
        paint(runs, character)
    scale = {0: format_size(shown.top), _ROWS - 1: format_size(shown.start) if shown.start else "0"}
    lines = [
        f"{scale.get(index, ''):>{_MARGIN}} |{''.join(row)}".rstrip()
        for index, row in enumerate(reversed(grid))
    ]
    left, right = _cells(step - chart.lower, step + 1 - chart.lower, steps, columns)
    rule = ("-" * ((left + right) // 2) + "^").ljust(columns, "-")
    first, last = f"{chart.lower:,}", f"{chart.upper - 1:,}" if steps > 1 else ""
    return [
        "",
        *([one_line(describe_memory(shown))] if shown.name else []),
        *lines,
        f"{'':>{_MARGIN}} +{rule}",
        f"{'step':>{_MARGIN}}  {first} {last:>{max(columns - len(first) - 1, 1)}}".rstrip(),
    ]


def _cells(low: int, high: int, total: int, cells: int, least: int = 1) -> tuple[int, int]:
    """The nearest range of cells, with at least `least` in it."""
    first = min(round(low * cells / total), cells - least)
    return first, max(round(high * cells / total), first + least)
