"""How an operator's work divides into pieces, and what each piece reads."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Positions = TypeVar("Positions", int, NDArray[np.int64])


@dataclass(frozen=True, slots=True)
class Reach:
    """The positions along one axis of an operand that each position of a cut reads.

    Position `p` reads from `(p * stride + first) // divisor` to `(p * stride + last) // divisor`,
    both included. Whatever lies outside the operand is padding.
    """

    axis: int
    stride: int = 1
    first: int = 0
    last: int = 0
    divisor: int = 1

    @staticmethod
    def scaled(axis: int, read: int, per: int) -> "Reach":
        """Each run of `per` positions reads its own run of `read`."""
        return Reach(axis, stride=read, last=read - 1, divisor=per)

    @property
    def overlaps(self) -> bool:
        """Whether neighbouring pieces read some of the same positions."""
        return self.last - self.first >= self.stride

    def start(self, start: Positions) -> Positions:
        return (start * self.stride + self.first) // self.divisor

    def stop(self, stop: Positions) -> Positions:
        return ((stop - 1) * self.stride + self.last) // self.divisor + 1

    def within(self, start: int, stop: int, length: int) -> tuple[int, int]:
        """What a piece reads of an operand that has `length` positions."""
        return max(self.start(start), 0), min(self.stop(stop), length)

    def padding(self, start: int, stop: int, length: int) -> tuple[int, int]:
        """How far a piece reaches past each end of the operand."""
        return max(-self.start(start), 0), max(self.stop(stop) - length, 0)


@dataclass(frozen=True, slots=True)
class Cut:
    """`length` positions, of an axis of the result or of a sum, that can be computed apart."""

    length: int
    reads: tuple[Reach | None, ...]
    """For each operand. None if every piece reads all of it."""
    grain: int = 1
    """Pieces start at multiples of this."""
    is_uniform: bool = True
    """Pieces of one size that reach no end of an operand have the same operator."""
    ends: tuple[int, int] = (1, 1)
    """The fewest positions that the first piece can have, and the last."""


def broadcast_reach(shape: tuple[object, ...], rank: int, axis: int) -> Reach | None:
    """For an operand of this shape that is broadcast to `rank` axes, of which `axis` is cut."""
    own = axis - rank + len(shape)
    return Reach(own) if own >= 0 and shape[own] != 1 else None
