"""A lifetimes file as cells of text: finding its header and separator, and walking its rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

from ir.errors import InputError
from ir.limits import MAX_TEXT_BYTES, check_limit
from planner.formats.files import PathLike, map_file

_REQUIRED = ("id", "lower", "upper", "size")
_COLUMNS = {
    **{name: name for name in (*_REQUIRED, "alignment", "offset", "gaps")},
    "buffer": "id",
    "buffer_id": "id",
    "start": "lower",
    "begin": "lower",
    "end": "upper",
}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_SNIFFED_BYTES = 1 << 16
# Few enough that a batch stays in the cache.
_BATCH_ROWS = 512


@dataclass(frozen=True)
class Sheet:
    path: Path
    data: bytes
    separator: str
    header_line: int
    header: list[str]
    columns: dict[str, int]
    """Where each known column is, by its first spelling."""

    @property
    def ends_are_inclusive(self) -> bool:
        return self.header[self.columns["upper"]] == "end"

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, row {line}: {message}")

    def batches(self) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        """A few buffers at a time: their line numbers, and the stripped cells of each column."""
        for lines, rows in self._raw_batches():
            # Looking at each row in Python would take most of the time on a large, clean file.
            columns = _transpose(rows) if set(map(len, rows)) == {len(self.header)} else None
            if columns and all(columns[self.columns["id"]]):
                yield lines, columns
            elif kept := [pair for pair in zip(lines, rows, strict=True) if _has_data(pair[1])]:
                yield [line for line, _ in kept], _transpose([self._fit(*pair) for pair in kept])

    def _raw_batches(self) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        # A buffer with thousands of gaps passes the module's default limit.
        csv.field_size_limit(max(csv.field_size_limit(), len(self.data)))
        text = islice(_lines(self.data), self.header_line, None)
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        while True:
            lines_before = reader.line_num
            first = self.header_line + lines_before + 1
            rows: list[list[str]] = []
            try:
                rows += islice(reader, _BATCH_ROWS)
            except csv.Error as error:
                line = _line_numbers(first, rows)[-1]
                raise self.error(line, f"{error}. Check the quotation marks.") from None
            if not rows:
                return
            if reader.line_num - lines_before == len(rows):
                yield range(first, first + len(rows)), rows
            else:
                yield _line_numbers(first, rows)[:-1], rows

    def _fit(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.header)
        if "".join(cells[width:]).strip():
            raise self.error(
                line,
                f"there are {len(cells)} cells under a header of {width}. "
                f"Quote any text that holds {self.separator!r}, and write numbers without it.",
            )
        return (cells + [""] * width)[:width]


def open_sheet(path: PathLike) -> Sheet:
    path = Path(path)
    mapped = map_file(path)
    check_limit(f"the size of {path}", len(mapped), MAX_TEXT_BYTES)
    data = bytes(mapped)
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, row {line}: this is not UTF-8 text. Give a CSV file, saved as UTF-8."
        ) from None
    missing, line, separator, header = _likeliest_header(data)
    if missing:
        where = f", row {line}: the header" if len(missing) < len(_REQUIRED) else ""
        raise InputError(
            f"{path}{where} has no column named {' or '.join(missing)}. "
            f"A lifetimes file starts with the header {','.join(_REQUIRED)}."
        )
    columns: dict[str, int] = {}
    sheet = Sheet(path, data, separator, line, header, columns)
    for at, name in enumerate(header):
        if name in _COLUMNS and columns.setdefault(_COLUMNS[name], at) != at:
            earlier = header[columns[_COLUMNS[name]]]
            raise sheet.error(line, f"the columns {earlier} and {name} mean the same. Remove one.")
    return sheet


def is_lifetimes_file(path: PathLike) -> bool:
    """Whether the file is meant as a lifetimes CSV, even a faulty one. It reads only the start."""
    data = map_file(path)
    missing = _likeliest_header(bytes(data[:_SNIFFED_BYTES]))[0]
    is_text = 0 not in data[:_SNIFFED_BYTES]
    return (is_text and not missing) or Path(path).suffix.lower() in (".csv", ".tsv")


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace", newline="")


def _line_numbers(first: int, rows: list[list[str]]) -> list[int]:
    """Where each row starts, and the one after them. A quoted cell may hold line breaks."""
    lengths = (1 + len(re.findall(r"\r\n?|\n", ",".join(row))) for row in rows)
    return list(accumulate(lengths, initial=first))


def _has_data(row: list[str]) -> bool:
    is_comment = len(row) == 1 and row[0].startswith("#")
    return bool("".join(row).strip()) and not is_comment


def _transpose(rows: list[list[str]]) -> list[list[str]]:
    return [list(map(str.strip, column)) for column in zip(*rows, strict=True)]


def _likeliest_header(data: bytes) -> tuple[list[str], int, str, list[str]]:
    """The required columns that it lacks, its line number, its separator and its names."""
    best: tuple[list[str], int, str, list[str]] = (list(_REQUIRED), 0, ",", [])
    for line, text in enumerate(islice(_lines(data), _HEADER_WITHIN_LINES), 1):
        for separator in _SEPARATORS if len(text) <= _SNIFFED_BYTES else "":
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            header = [_spelling(cell) for cell in cells]
            found = {_COLUMNS.get(name) for name in header}
            missing = [name for name in _REQUIRED if name not in found]
            if len(missing) < len(best[0]):
                while not header[-1]:
                    header.pop()
                best = (missing, line, separator, header)
            if not missing:
                return best
    return best


def _spelling(cell: str) -> str:
    """A known column's name in lower case, and any other as it was written."""
    name = "_".join(cell.lower().split())
    return name if name in _COLUMNS else cell.strip()
