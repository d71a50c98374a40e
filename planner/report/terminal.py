"""The answers as lines of plain text, with the memory map in a few lines of ASCII."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from rich.cells import cell_len

from passes.plan import Space
from planner.formats.printable import one_line, shorten
from planner.formats.sizes import format_exact_size, format_size
from planner.report.comparison import Comparison
from planner.report.findings import describe_replan, findings, headlines, refusals_at_peak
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
    yield from _paragraphs(findings(chart) if is_peak else [needs])
    if rows:
        yield from _live(chart, step, rows)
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
        "offset": _place(entry, block.space),
        "byte strides": ", ".join(map(str, entry.strides)),
        "live in": _steps(entry),
        "producer": "" if entry.producer is None else chart.describe_step(entry.producer),
        "kept alive": entry.keeper,
    }
    yield from _table([(label, text) for label, text in facts.items() if text], "<<")
    yield from _section("Read by", list(map(chart.describe_step, entry.readers)))
    yield from _section("Shares", [_share(each) for each in shares if not each.refusal])
    yield from _section("Refused shares", [_share(each) for each in shares if each.refusal])
    yield from _section("In the same buffer", [other.label for other in chart.sharers_of(entry)])
    if entry.runs and block.space is Space.ARENA:
        marks = {"+": chart.needed_runs(entry), "#": entry.runs}
        yield from ("", *sketch(chart, chart.peak_step, marks))
        yield "# is this, + the rest of its buffer, and ^ the peak."


def comparison_lines(comparison: Comparison) -> Iterator[str]:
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
    marks = {letter: chart.needed_runs(row.entry) for letter, row in lettered.items()}
    yield from ("", *sketch(chart, step, marks), "")
    titles = ("here it is", "kept alive") if chart.operations else ("", "live in")
    cells = [("", "name", "bytes", "offset", *titles)]
    for letter, (entry, offset, nbytes, use) in lettered.items():
        name, keeper = shorten(entry.label, 48), entry.keeper or _steps(entry)
        cells.append((letter, name, f"{nbytes:,}", f"{offset:,}", use or "", keeper))
    yield from _table(cells, "<<>><<")
    if rest := rows[_MAX_LISTED:]:
        size = format_size(sum(row.nbytes for row in rest))
        yield f"   and {len(rest):,} more, with {size}; --json lists them all"


def _savings(savings: Savings) -> Iterator[str]:
    def cells(replan: Replan) -> tuple[str, ...]:
        size = "" if replan.arena_bytes is None else format_size(replan.arena_bytes)
        words = ": ".join(filter(None, (replan.meaning, replan.note)))
        return f"  {replan.flags}", size, describe_replan(replan), words

    if savings.options:
        yield from ("", "What other options would reach")
        yield from _table(map(cells, savings.options), "<>><")
    yield from ("", "What each technique saved: the arena without it")
    yield from _table(map(cells, savings.used), "<>><")
    yield from _paragraphs([savings.summary], indent="  ")


def _source(entry: Entry) -> str:
    if not entry.source:
        return "none: the planner added it" if entry.dtype else ""
    number = "" if entry.source_index is None else f" (tensor {entry.source_index})"
    return f"{'' if entry.source == entry.name else 'a piece of '}{entry.source}{number}"


def _place(entry: Entry, space: Space) -> str:
    if space not in (Space.ARENA, Space.STATE):
        return f"in {space} memory, outside the arena"
    if entry.offset is None:
        return "depends on a bounded dimension"
    return f"{entry.offset:,} ({entry.offset:#x}) in the {space}"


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


def sketch(chart: Chart, step: int, marks: Mapping[str, Sequence[Run]]) -> list[str]:
    """Each of `marks` is drawn in its character, over the other buffers. `^` points at `step`."""
    steps = chart.upper - chart.lower
    columns = _COLUMNS if steps >= _COLUMNS else steps * min(_COLUMNS // steps, 6)
    grid = [[" "] * columns for _ in range(_ROWS)]

    def paint(runs: Sequence[Run], character: str) -> None:
        # A marked buffer always shows. If the others did too, slivers would fill the map.
        least = 0 if character == _OTHER else 1
        for run in runs:
            left, right = _cells(run.lower - chart.lower, run.upper - chart.lower, steps, columns)
            for row in grid[slice(*_cells(run.start, run.stop, chart.arena_bytes, _ROWS, least))]:
                row[left:right] = character * (right - left)

    for entry in chart.entries:
        if chart.blocks[entry.block].space is Space.ARENA:
            paint(entry.runs, _OTHER)
    # The first marks are the largest, which must not hide the small ones.
    for character, runs in marks.items():
        paint(runs, character)
    scale = {0: format_size(chart.arena_bytes), _ROWS - 1: "0"}
    lines = [
        f"{scale.get(index, ''):>{_MARGIN}} |{''.join(row)}".rstrip()
        for index, row in enumerate(reversed(grid))
    ]
    left, right = _cells(step - chart.lower, step + 1 - chart.lower, steps, columns)
    rule = ("-" * ((left + right) // 2) + "^").ljust(columns, "-")
    first, last = f"{chart.lower:,}", f"{chart.upper - 1:,}" if steps > 1 else ""
    return [
        *lines,
        f"{'':>{_MARGIN}} +{rule}",
        f"{'step':>{_MARGIN}}  {first} {last:>{max(columns - len(first) - 1, 1)}}".rstrip(),
    ]


def _cells(low: int, high: int, total: int, cells: int, least: int = 1) -> tuple[int, int]:
    """The nearest range of cells, with at least `least` in it."""
    first = min(round(low * cells / total), cells - least)
    return first, max(round(high * cells / total), first + least)
