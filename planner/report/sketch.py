"""The memory map in a few lines of ASCII."""

from collections.abc import Mapping, Sequence

from passes.plan import Space
from planner.formats.sizes import format_size
from planner.report.model import Chart, Run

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
