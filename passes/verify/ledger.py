"""Who last wrote each byte. The cost depends on how many writes there are, not on their sizes."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ir.cases import Size, dim_of, span
from ir.dtypes import Array
from ir.errors import UnsupportedError


class Footprint(NamedTuple):
    """A set of bytes: runs of `run` bytes, repeated along `repeats`, within `[start, stop)`."""

    start: int
    stop: int
    run: int
    repeats: tuple[tuple[int, int], ...]
    """Each is a count and a positive stride."""
    is_one_to_one: bool = True
    """No two elements have a byte in common."""

    @staticmethod
    def of_range(start: int, nbytes: int) -> "Footprint":
        return Footprint(start, start + nbytes, nbytes, ())

    @staticmethod
    def of(offset: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> "Footprint":
        if 0 in shape:
            return Footprint.of_range(offset, 0)
        axes = []
        for count, stride in zip(shape, strides, strict=True):
            if count > 1:
                offset += min(0, (count - 1) * stride)
                axes.append((abs(stride), count))
        run = reach = itemsize
        repeats: list[tuple[int, int]] = []
        is_one_to_one = True
        for stride, count in sorted(axes, key=lambda axis: span(axis[0])):
            is_one_to_one &= stride >= reach
            reach += (count - 1) * stride
            if _is_never_above(stride, run) and not repeats:
                run = reach
            else:
                repeats.append((count, stride))
        return Footprint(offset, offset + reach, run, tuple(repeats), is_one_to_one)

    def moved(self, offset: int) -> "Footprint":
        start, stop, run, repeats, is_one_to_one = self
        return Footprint(start + offset, stop + offset, run, repeats, is_one_to_one)

    @property
    def varies(self) -> bool:
        return isinstance(self.start, Size) or isinstance(self.stop, Size)

    @property
    def hull(self) -> tuple[int, int]:
        """The bytes that it stays within, whatever the bounded dimensions are."""
        return span(self.start)[0], span(self.stop)[1]

    def meets(self, other: "Footprint") -> bool:
        """With bounded dimensions, false only if that is proved for all their values."""
        if self.varies or other.varies:
            return not (self._lies_before(other) or other._lies_before(self))
        if max(self.start, other.start) >= min(self.stop, other.stop):
            return False
        if not self.repeats and not other.repeats:
            return True
        try:
            return bool(np.shares_memory(self._phantom(), other._phantom(), max_work=1 << 22))  # type: ignore[arg-type,unused-ignore]
        except (np.exceptions.TooHardError, OverflowError, ValueError):
            return True

    def _lies_before(self, other: "Footprint") -> bool:
        """Wholly, or in each period of a stride at which the two interleave."""
        if not self.run or _is_never_above(self.stop, other.start):
            return True
        for _, period in (*self.repeats, *other.repeats):
            distance = other.start - self.start
            if isinstance(distance, int) and isinstance(period, int):
                distance %= period
            end = distance + other._width(period)
            if _is_never_above(self._width(period), distance) and _is_never_above(end, period):
                return True
        return False

    def _width(self, period: int) -> int:
        """Its bytes are within this many of its start, plus some multiple of the period."""
        inner = (each for each in self.repeats if not _divides(period, each[1]))
        return self.run + sum((count - 1) * stride for count, stride in inner)

    def _phantom(self) -> Array:
        """An array at these addresses, for numpy's exact overlap solver. It must never be read."""
        interface = {
            "version": 3,
            "typestr": "|u1",
            "data": (4096 + self.start, True),
            "shape": (self.run, *(count for count, _ in self.repeats)),
            "strides": (1, *(stride for _, stride in self.repeats)),
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def _is_never_above(left: int, right: int) -> bool:
    return span(left - right)[1] <= 0


def _divides(divisor: int, dividend: int) -> bool:
    try:
        return dim_of(dividend) % dim_of(divisor) == 0
    except UnsupportedError:
        return False


class Write(NamedTuple):
    time: int
    footprint: Footprint
    what: str
    step: int


class _History(NamedTuple):
    newest: Write
    older: "_History | None"


class Ledger:
    """One memory, cut into disjoint ranges that each know the writes still visible in them."""

    def __init__(self) -> None:
        self._starts = [0]
        self._histories: list[_History | None] = [None]

    def record(self, write: Write) -> None:
        footprint = write.footprint
        if not footprint.run:
            return
        first, stop = map(self._cut, footprint.hull)
        if footprint.repeats or footprint.varies:
            for index in range(first, stop):
                self._histories[index] = _History(write, self._histories[index])
        else:
            self._starts[first:stop] = [footprint.start]
            self._histories[first:stop] = [_History(write, None)]

    def written_since(self, footprint: Footprint, time: int) -> Write | None:
        """A write after `time` to any of these bytes."""
        if not footprint.run:
            return None
        start, stop = footprint.hull
        first = bisect_right(self._starts, start) - 1
        harmless = set()
        for history in self._histories[first : bisect_left(self._starts, stop)]:
            while history is not None and history.newest.time > time:
                write, history = history
                if write.time not in harmless and write.footprint.meets(footprint):
                    return write
                harmless.add(write.time)
        return None

    def _cut(self, address: int) -> int:
        index = bisect_left(self._starts, address)
        if index == len(self._starts) or self._starts[index] != address:
            self._starts.insert(index, address)
            self._histories.insert(index, self._histories[index - 1])
        return index
