"""A lifetimes file as a placement problem, and back again with offsets."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np

from passes.placement.problem import INT64_MAX, UNPINNED, Integers, Problem, ProblemError, gap_table
from planner.formats.files import PathLike, atomic_writer
from planner.formats.lifetimes.sheet import Sheet, open_sheet

# In the order of `Problem.table`, with what a blank cell means.
_NUMBERS = {"lower": None, "upper": None, "size": None, "alignment": 1, "offset": UNPINNED}
_GAP = re.compile(r"(-?\d{1,19})-(-?\d{1,19})(?:@(\d{1,19}):(\d{1,19}))?")
# Data-frame libraries write 16.0 in a column that has blanks. 16.000 could mean 16000.
_WHOLE_DECIMAL = re.compile(r"([-+]?\d+)[.,]00?")
# A spreadsheet runs such a cell, unless an apostrophe comes first.
_FORMULA = re.compile(r"^(?:[=@]|[-+](?![\d.]*$))", re.MULTILINE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Trace:
    """The `offset` column is the problem's pins, so a solved file has every buffer pinned."""

    problem: Problem
    sheet: Sheet
    lines: Sequence[int]
    """Each buffer's line number in the file."""

    def offsets(self) -> Integers:
        """The offsets of a solved file."""
        blank = np.flatnonzero(self.problem.pin == UNPINNED)
        if len(blank):
            raise self.sheet.error(
                self.lines[blank[0]],
                f"buffer {self.problem.ids[blank[0]]!r} has no offset. "
                "Give a solved file, such as `planner solve -o` writes.",
            )
        return self.problem.pin

    def where(self, buffers: Sequence[int]) -> str:
        return _where(self.sheet, self.lines, buffers)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Adds the file and the rows to errors about the problem's buffers."""
        with _naming_rows(self.sheet, self.lines):
            yield

    def write(self, path: PathLike, offsets: Sequence[int]) -> None:
        """Writes the file's own columns and the offsets, separated by commas."""
        header = self.sheet.header
        at = self.sheet.columns.get("offset", len(header))
        with atomic_writer(path) as file:
            text = io.TextIOWrapper(file, encoding="utf-8", newline="")
            # The writer quotes a carriage return only if the line terminator has one.
            has_return = re.search(rb"\r(?!\n)", self.sheet.data) is not None
            writer = csv.writer(text, lineterminator="\r\n" if has_return else "\n")
            writer.writerow(_as_text([*header[:at], "offset", *header[at + 1 :]]))
            cells = map(str, offsets)
            for lines, columns in self.sheet.batches():
                gaps = self.sheet.columns.get("gaps")
                columns = [each if i == gaps else _as_text(each) for i, each in enumerate(columns)]
                columns[at : at + 1] = [list(islice(cells, len(lines)))]
                writer.writerows(zip(*columns, strict=True))
            text.detach()


def read_trace(path: PathLike) -> Trace:
    sheet = open_sheet(path)
    lines: list[int] = []
    ids: list[str] = []
    gaps: list[Sequence[int]] = []
    tables = [np.empty((0, len(_NUMBERS)), np.int64)]
    for batch_lines, cells in sheet.batches():
        columns = {name: cells[at] for name, at in sheet.columns.items()}
        _refuse_totals(sheet, batch_lines, columns, tables)
        numbers = [_numbers(sheet, batch_lines, name, columns.get(name)) for name in _NUMBERS]
        tables.append(np.stack(numbers, axis=1))
        for at, cell in enumerate(columns.get("gaps", ())):
            gaps += [(len(ids) + at, *_gap(sheet, batch_lines[at], gap)) for gap in cell.split()]
        lines += batch_lines
        ids += _from_text(columns["id"])
    _check_ids(sheet, lines, ids)
    table = np.concatenate(tables)
    if sheet.ends_are_inclusive:
        table[:, 1] += table[:, 1] >= table[:, 0]  # A backwards lifetime stays backwards.
    with _naming_rows(sheet, lines):
        problem = Problem(ids, table, gap_table(gaps, ids), np.empty((0, 3), np.int64))
    return Trace(problem, sheet, lines)


def _as_text(cells: list[str]) -> list[str]:
    if not _FORMULA.search("\n".join(cells)):
        return cells
    return [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]


def _from_text(cells: list[str]) -> list[str]:
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell for cell in cells]


def _refuse_totals(
    sheet: Sheet, lines: Sequence[int], columns: dict[str, list[str]], earlier: list[Integers]
) -> None:
    """To skip the row would be unsafe if it is a buffer after all."""
    name = columns["id"][-1]
    if not _TOTAL.fullmatch(name):
        return
    for at, title in enumerate(("lower", "upper", "size")):
        *cells, last = columns[title]
        above = [
            _number(sheet, line, title, cell) for line, cell in zip(lines, cells, strict=False)
        ]
        total = sum(above) + sum(sum(table[:, at].tolist()) for table in earlier)
        if last and _number(sheet, lines[-1], title, last) != total:
            return
    if lines[1:] or earlier[1:]:
        raise sheet.error(
            lines[-1],
            f"{name!r} holds the sums of the columns above it. "
            "Delete the row, or rename it if it is really a buffer.",
        )


def _numbers(
    sheet: Sheet, lines: Sequence[int], name: str, cells: Sequence[str] | None
) -> Integers:
    if cells is None:
        return np.full(len(lines), _NUMBERS[name], np.int64)
    try:
        numbers = np.array(list(map(int, cells)), np.int64)
        if numbers.min() >= 0 and numbers.max() < INT64_MAX:
            return numbers
    except (ValueError, OverflowError):
        pass  # The slow way knows more spellings, and names the row.
    pairs = zip(lines, cells, strict=True)
    return np.array([_number(sheet, line, name, cell) for line, cell in pairs], np.int64)


def _number(sheet: Sheet, line: int, name: str, cell: str) -> int:
    title = sheet.header[sheet.columns[name]]
    if not cell:
        if (default := _NUMBERS[name]) is None:
            raise sheet.error(line, f"{title} is blank. Give a whole number.")
        return default
    whole = _WHOLE_DECIMAL.fullmatch(cell)
    try:
        number = int(whole[1] if whole else cell, 16 if cell[:2] in ("0x", "0X") else 10)
    except ValueError:
        raise sheet.error(
            line,
            f"{title} is {cell[:40]!r}. Give a whole number, with no separators, exponent or unit.",
        ) from None
    if abs(number) > INT64_MAX - (name == "upper"):
        raise sheet.error(line, f"{title} is past 2^63. Check the value.")
    if name == "offset" and number < 0:
        raise sheet.error(line, "offset is negative. Leave it blank if the buffer is not pinned.")
    return number


def _gap(sheet: Sheet, line: int, text: str) -> tuple[int, int, int, int]:
    match = _GAP.fullmatch(text)
    if match is None:
        raise sheet.error(
            line,
            f"{text[:40]!r} is not a gap. Write gaps as 7-8 or 9-10@1:17, with spaces between.",
        )
    lower, upper, low, high = map(int, match.groups("0"))
    return lower, upper + (sheet.ends_are_inclusive and upper >= lower), low, high


def _check_ids(sheet: Sheet, lines: list[int], ids: list[str]) -> None:
    if all(ids) and len(set(ids)) == len(ids):
        return
    first_lines: dict[str, int] = {}
    for line, name in zip(lines, ids, strict=True):
        if not name:
            raise sheet.error(line, "the id is blank. Give each buffer a name.")
        if (first := first_lines.setdefault(name, line)) != line:
            raise sheet.error(line, f"the id {name!r} is also in row {first}. Rename one of them.")


def _where(sheet: Sheet, lines: Sequence[int], buffers: Sequence[int]) -> str:
    rows = " and ".join(f"row {lines[index]}" for index in buffers)
    return f"{sheet.path}, {rows}" if rows else str(sheet.path)


@contextmanager
def _naming_rows(sheet: Sheet, lines: Sequence[int]) -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        message = f"{_where(sheet, lines, error.buffers)}: {error}"
        raise ProblemError(message, *error.buffers) from None
