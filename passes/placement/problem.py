"""The placement problem: sizes and lifetimes in, offsets out. It knows nothing of graphs.

Every range is half-open.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ir.errors import InputError

Integers = NDArray[np.int64]

UNPINNED = -1
INT64_MAX = 2**63 - 1


class ProblemError(InputError):
    """Buffers that make no sense. `buffers` holds the culprits' indices."""

    def __init__(self, message: str, *buffers: int) -> None:
        super().__init__(message)
        self.buffers = buffers


@dataclass(frozen=True, slots=True)
class Gap:
    """During `[lower, upper)` a buffer takes only the bytes in `window`, or none at all."""

    lower: int
    upper: int
    window: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Buffer:
    """`size` bytes that are live during `[lower, upper)`. An `offset` pins them."""

    id: str
    lower: int
    upper: int
    size: int
    alignment: int = 1
    offset: int | None = None
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True, slots=True)
class Overlap:
    """Two buffers, by index, that may share bytes if `offset[above] >= offset[below] + lead`.

    They may also simply stay apart, in either order. `lead` may be zero or negative.
    """

    below: int
    above: int
    lead: int


@dataclass(frozen=True, eq=False)
class Problem:
    """Buffers as tables of integers, checked on construction."""

    ids: Sequence[str]
    table: Integers
    """A row for each buffer: lower, upper, size, alignment, and its pin or `UNPINNED`."""
    gaps: Integers
    """Sorted rows of buffer, lower, upper, and the two ends of the window."""
    overlaps: Integers
    """Rows of below, above, lead."""

    def __post_init__(self) -> None:
        self._check_buffers()
        self._check_total()
        self._check_gaps()
        self._check_overlaps()

    @classmethod
    def of(cls, buffers: Iterable[Buffer], overlaps: Iterable[Overlap] = ()) -> Self:
        buffers = list(buffers)
        ids = [buffer.id for buffer in buffers]
        rows = [
            (b.lower, b.upper, b.size, b.alignment, UNPINNED if b.offset is None else b.offset)
            for b in buffers
        ]
        table = integer_table(rows, 5, ids, lambda row: row)
        for index in np.flatnonzero(table[:, 4] == UNPINNED).tolist():
            if buffers[index].offset is not None:
                raise _fault(ids, index, _NEGATIVE_PIN)
        gaps = [
            (index, gap.lower, gap.upper, *(gap.window or (0, 0)))
            for index, buffer in enumerate(buffers)
            for gap in buffer.gaps
        ]
        # A lead beyond any size means no more than the largest one does.
        pairs = [(o.below, o.above, max(-INT64_MAX, min(o.lead, INT64_MAX))) for o in overlaps]
        return cls(ids, table, gap_table(gaps, ids), np.array(pairs, np.int64).reshape(-1, 3))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def lower(self) -> Integers:
        return self.table[:, 0]

    @property
    def upper(self) -> Integers:
        return self.table[:, 1]

    @property
    def size(self) -> Integers:
        return self.table[:, 2]

    @property
    def alignment(self) -> Integers:
        return self.table[:, 3]

    @property
    def pin(self) -> Integers:
        return self.table[:, 4]

    def buffers(self) -> list[Buffer]:
        """The buffers as objects again."""
        gaps: dict[int, list[Gap]] = {}
        for index, lower, upper, low, high in self.gaps.tolist():
            gap = Gap(lower, upper, (low, high) if low < high else None)
            gaps.setdefault(index, []).append(gap)
        return [
            Buffer(
                self.ids[index],
                lower,
                upper,
                size,
                alignment,
                None if pin == UNPINNED else pin,
                tuple(gaps.get(index, ())),
            )
            for index, (lower, upper, size, alignment, pin) in enumerate(self.table.tolist())
        ]

    def check_pins(self) -> None:
        """Not part of construction, since a faulty solved file must load to be verified."""
        self._refuse(
            (self.pin != UNPINNED) & (self.pin % self.alignment != 0),
            "has an offset that is not a multiple of its alignment. Change one of them",
        )

    def _refuse(self, faulty: NDArray[np.bool], fault: str, owners: Integers | None = None) -> None:
        if faulty.any():
            first = int(faulty.argmax())
            raise _fault(self.ids, first if owners is None else int(owners[first]), fault)

    def _check_buffers(self) -> None:
        self._refuse(self.size < 0, "has a negative size. Give its size in bytes")
        self._refuse(self.upper < self.lower, "ends before it starts. Swap or correct its times")
        self._refuse(self.alignment < 1, "has an alignment below 1. Use 1 for no alignment")
        self._refuse(self.pin < UNPINNED, _NEGATIVE_PIN)

    def _check_total(self) -> None:
        """If the buffers fit end to end above the pins, no offset that is tried can overflow."""
        if not len(self):
            return
        highest_pin = max(0, int(self.pin.max()))
        if highest_pin + self.table[:, 2:4].sum(dtype=np.float64) < 2**62:
            return
        padded = (size + alignment - 1 for size, alignment in self.table[:, 2:4].tolist())
        for index, total in enumerate(accumulate(padded)):
            if highest_pin + total > INT64_MAX:
                fault = "takes the total of sizes and offsets past 2^63 bytes. Check the sizes"
                raise _fault(
                    self.ids, index if total > INT64_MAX else int(self.pin.argmax()), fault
                )

    def _check_gaps(self) -> None:
        owner, lower, upper, low, high = self.gaps.T
        self._refuse(upper < lower, "has a gap that ends before it starts. Correct it", owner)
        self._refuse(
            (lower < self.lower[owner]) | (upper > self.upper[owner]),
            "has a gap outside its lifetime. Shorten the gap",
            owner,
        )
        self._refuse(
            (low < 0) | (high < low) | (high > self.size[owner]),
            "has a gap whose window is not a range of its bytes. Keep it within 0 and the size",
            owner,
        )
        self._refuse(
            (owner[1:] == owner[:-1]) & (lower[1:] < upper[:-1]),
            "has two gaps at the same time. Merge or shorten them",
            owner,
        )

    def _check_overlaps(self) -> None:
        pairs = self.overlaps[:, :2]
        faulty = ((pairs < 0) | (pairs >= len(self))).any(axis=1) | (pairs[:, 0] == pairs[:, 1])
        if faulty.any():
            below, above = pairs[faulty.argmax()].tolist()
            raise ProblemError(
                f"an overlap names buffers {below} and {above}. "
                f"Give two different indices below {len(self)}."
            )


_NEGATIVE_PIN = "has a negative offset. Give no offset if it is not pinned"


def _fault(ids: Sequence[str], index: int, fault: str) -> ProblemError:
    return ProblemError(f"buffer {ids[index]!r} {fault}.", index)


def integer_table(
    rows: Sequence[Sequence[int]], width: int, ids: Sequence[str], owner: Callable[[int], int]
) -> Integers:
    """The rows as an array, refusing whatever numpy would round or wrap."""
    try:
        table = np.array(rows)
        if table.dtype == np.int64 and table.shape == (len(rows), width):
            return table
    except ValueError:
        pass  # Ragged; the loop below finds where.
    for number, row in enumerate(rows):
        try:
            if len(row) != width:
                raise TypeError
            too_large = any(abs(operator.index(value)) > INT64_MAX for value in row)
        except TypeError:
            fault = "has a value that is not an integer. Give whole numbers"
            raise _fault(ids, owner(number), fault) from None
        if too_large:
            raise _fault(ids, owner(number), "has a value past 2^63. Check its size and times")
    return np.array(rows, np.int64).reshape(-1, width)


def gap_table(rows: Sequence[Sequence[int]], ids: Sequence[str]) -> Integers:
    """`Problem.gaps`, from rows in any order."""
    gaps = integer_table(rows, 5, ids, lambda row: rows[row][0])
    gaps = gaps[gaps[:, 1] != gaps[:, 2]]
    in_order: Integers = gaps[np.lexsort((gaps[:, 1], gaps[:, 0]))]
    return in_order
