"""A run of steps that could be tiled, and what that is expected to take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passes.tile.chain import Chain


@dataclass(frozen=True)
class TileSize:
    pieces: int
    """Of the sink."""
    piece_bytes: int = 0
    """In a loop, other nodes take smaller pieces than the sink asks for, to touch no more."""
    recomputed: frozenset[int] = frozenset()
    """In a loop, the nodes whose windows are computed anew each time, and need no line buffer.
    Each is given by its distance from the sink."""
    inner_bytes: int = 0
    """If given, pieces that touch far more than this become loops of their own."""
    is_finest: bool = False
    """Some member has a piece for each of its few positions, such as the heads of attention."""


@dataclass(frozen=True)
class Segment:
    """The steps of a chain from `first` to its sink."""

    chain: Chain
    first: int
    tile_size: TileSize

    @property
    def steps(self) -> range:
        return range(self.first, self.chain.sink + 1)


class Costs(NamedTuple):
    """What tiling adds to the untiled graph."""

    time: float = 0.0
    overhead_bytes: int = 0
    multiply_accumulates: int = 0
    steps: int = 0

    @staticmethod
    def total(parts: Sequence["Costs"]) -> "Costs":
        return Costs(*map(sum, zip(*parts, strict=True)))


class Estimate(NamedTuple):
    first: int
    peak: int
    resident: int
    """What is held outside the pieces: for a loop, its operands, its results and all else."""
    costs: Costs
    whole_peak: int = 0
    """The least that the nodes need which run whole, before or after the pieces."""
    own: int = 0
    """A loop's rings and scratch."""
