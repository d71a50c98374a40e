"""The bytes that a region holds while each of its pieces runs, as a sum of separate effects.

A slot is one piece, or one node that runs whole, by its place in the order of the region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ir.types import TensorType
from passes.tile.probe import Traits
from passes.tile.unrolled.timetable import Integers, Ranges


class Phase(IntEnum):
    """When the bytes that are entered at a slot are needed."""

    ONWARDS = 0
    """From the end of the slot on. Negative for bytes that are freed."""
    GATHERING = 1
    """Only while the slot's operands are put together."""
    RUNNING = 2
    """Only while its kernel runs."""


@dataclass
class Effect:
    """What one node, or the holding of one tensor, adds to a region's memory and cost."""

    changes: list[tuple[Phase, Integers, Integers | int]] = field(default_factory=list)
    time: float = 0.0
    overhead_bytes: int = 0
    multiply_accumulates: int = 0
    steps: int = 0

    def add(self, phase: Phase, slots: Integers, nbytes: Integers | int) -> None:
        self.changes.append((phase, slots, nbytes))


class Profile:
    def __init__(self, slots: int) -> None:
        self._rows = [np.zeros(slots, np.int64) for _ in Phase]
        self.totals = Effect()

    def enter(self, effect: Effect, sign: int = 1) -> None:
        for phase, slots, nbytes in effect.changes:
            self._rows[phase][slots] += nbytes if sign > 0 else -nbytes
        self.totals.time += sign * effect.time
        self.totals.overhead_bytes += sign * effect.overhead_bytes
        self.totals.multiply_accumulates += sign * effect.multiply_accumulates
        self.totals.steps += sign * effect.steps

    def heights(self, pauses: Integers) -> tuple[int, int]:
        """The most that is ever held, and the most that is held just after the slots `pauses`."""
        onwards, gathering, running = self._rows
        held = np.cumsum(onwards)
        return int((held - onwards + np.maximum(gathering, running)).max()), int(held[pauses].max())


class Read(NamedTuple):
    """One operand of one node."""

    slots: Integers
    axis: int | None
    ranges: Ranges | None
    """Both are None if it is read whole."""
    traits: Traits
    operand: int
    written: Integers | None
    """The size of each result, if this is the operand that results may be written over."""

    def taken_bytes(self, tensor: TensorType) -> Integers:
        if self.ranges is None or self.axis is None:
            return np.full(len(self.slots), tensor.nbytes)
        return self.ranges.sizes * row_bytes(tensor, self.axis)


def row_bytes(tensor: TensorType, axis: int) -> int:
    return tensor.nbytes // tensor.static_shape[axis]


def freed_by(reads: Sequence[Read], nbytes: int, stride: int) -> list[Integers]:
    """What each read frees of `nbytes`: the rows, `stride` bytes each, that are finished with.

    With a stride of zero, the last read frees it all.
    """
    slots = np.sort(np.concatenate([read.slots for read in reads])) if reads[1:] else reads[0].slots
    freed = np.full(len(slots), nbytes)
    for read in reads:
        needed = np.full(len(read.slots) + 1, nbytes)
        needed[:-1] = 0 if read.ranges is None else read.ranges.starts * stride
        np.minimum(freed, needed[read.slots.searchsorted(slots, "right")], out=freed)
    freed[1:] -= freed[:-1].copy()
    if len(reads) == 1:
        return [freed]
    shares = []
    for read in reads:
        at = slots.searchsorted(read.slots)
        shares.append(freed[at])
        freed[at] = 0
    return shares
