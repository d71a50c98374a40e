"""Which pieces a chain's members compute, and when.

Each piece of the sink has a time of its own, at which every other member computes what that piece
needs. Pieces of one time run in the order of their steps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ir.graph import Tensor
from ir.pieces import Division
from passes.tile.chain import Chain
from passes.tile.segment import TileSize
from passes.tile.tuning import TUNING

Integers = NDArray[np.int64]


class Ranges(NamedTuple):
    """Ranges of one axis that never move backwards, each with its time."""

    times: Integers
    starts: Integers
    stops: Integers

    @property
    def sizes(self) -> Integers:
        return self.stops - self.starts


class TimedMember(NamedTuple):
    step: int
    pieces: Ranges
    reads: tuple[Ranges | None, ...]
    """What the pieces read of each operand. None if they read it whole."""


def tile_sizes(chain: Chain) -> Iterator[TileSize]:
    """The ways of dividing a chain that are worth estimating."""
    counts, fewest = TUNING.unrolled_pieces, min(each.units for each in chain.members.values())
    if fewest <= counts[-1] and not chain.has_halos:
        # Pieces of the sink then end where those of the coarsest member can.
        for count in (count for count in range(2, fewest + 1) if fewest % count == 0):
            yield TileSize(count, is_finest=count == fewest)
    yield from (TileSize(count) for count in counts if count <= chain.members[chain.sink].units)


def timetable(chain: Chain, tile_size: TileSize) -> Iterator[TimedMember]:
    """From the sink backwards. An entry doesn't depend on those that follow it."""
    demands: dict[Tensor, list[Ranges]] = defaultdict(list)
    for step, division in chain.members.items():
        node = division.node
        is_whole = node.results[0] in chain.outliving
        if step == chain.sink:
            pieces = _even(division, tile_size.pieces)
        else:
            pieces = _recomputed(division, demands[node.results[0]], is_whole)
        reads: list[Ranges | None] = []
        for operand, reach in zip(node.operands, division.cut.reads, strict=True):
            read = None
            if reach is not None:
                starts = np.maximum(reach.start(pieces.starts), 0)
                stops = np.minimum(reach.stop(pieces.stops), operand.type.static_shape[reach.axis])
                read = Ranges(pieces.times, starts, stops)
                demands[operand].append(read)
            reads.append(read)
        yield TimedMember(step, pieces, tuple(reads))


def _even(division: Division, count: int) -> Ranges:
    times = np.arange(1, count + 1)
    stops = np.maximum(
        -(-times * division.units // count) * division.cut.grain, division.first_stop
    )
    stops[stops > division.last_start] = division.cut.length
    starts = np.concatenate(([0], stops[:-1]))
    is_new = stops > starts
    return Ranges(times[is_new], starts[is_new], stops[is_new])


def _recomputed(division: Division, demands: Sequence[Ranges], is_whole: bool) -> Ranges:
    grain, length = division.cut.grain, division.cut.length
    starts = np.minimum.reduce([each.starts for each in demands]) // grain * grain
    stops = -(-np.maximum.reduce([each.stops for each in demands]) // grain) * grain
    stops = np.minimum(np.maximum(stops, division.first_stop), length)
    if is_whole:
        stops[-1] = length
        starts = np.minimum(starts, np.concatenate(([0], stops[:-1])))
    return Ranges(demands[0].times, np.minimum(starts, division.last_start), stops)
