"""Which pieces a chain's members compute, and when.

The sink's pieces are evenly spaced in time. Every other member computes what its readers need, by
the time that they need it. Pieces of one time run in the order of their steps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ir.graph import Tensor
from ir.pieces import Division
from passes.tile.chain import Chain

Integers = NDArray[np.int64]

# The time between the sink's pieces, which leaves room to fit others between them.
_PERIOD = 1 << 24
_PIECE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64)
_MAX_PIECES = 256


@dataclass(frozen=True)
class TileSize:
    pieces: int
    """Of the sink."""
    piece_bytes: int | None = None
    """With line buffers, no row is computed twice, and a piece that would touch more bytes than
    this is split. Without them it is None: each piece of the sink has all it needs computed anew.
    """
    is_finest: bool = False
    """Some member has a piece for each of its few positions, such as the heads of attention."""


class Ranges(NamedTuple):
    """Ranges of one axis that never move backwards, each with its time."""

    times: Integers
    starts: Integers
    stops: Integers

    @property
    def sizes(self) -> Integers:
        return self.stops - self.starts


class Entry(NamedTuple):
    step: int
    pieces: Ranges
    reads: tuple[Ranges | None, ...]
    """What the pieces read of each operand. None if they read it whole."""


def tile_sizes(chain: Chain, line_buffers: bool, most_bytes: int) -> Iterator[TileSize]:
    """The ways of dividing a chain that are worth estimating."""
    sink = chain.members[chain.sink]
    fewest = min(each.units for each in chain.members.values())
    if fewest <= _PIECE_COUNTS[-1] and not chain.has_halos:
        # Pieces of the sink then end where those of the coarsest member can.
        for count in (count for count in range(2, fewest + 1) if fewest % count == 0):
            yield TileSize(count, most_bytes if line_buffers else None, is_finest=count == fewest)
    if not line_buffers:
        yield from (TileSize(count) for count in _PIECE_COUNTS if count <= sink.units)
        return
    sizes = [(_touched_bytes(each), each.units) for each in chain.members.values()]
    finest = min(nbytes // min(units, _MAX_PIECES) for nbytes, units in sizes)
    piece_bytes = 1 << (min(max(sizes)[0], most_bytes) - 1).bit_length()
    while piece_bytes > max(finest, 1):
        piece_bytes //= 2
        most = max(piece_bytes * sink.units // _touched_bytes(sink), 1)
        yield TileSize(min(max(-(-sink.units // most), 2), _MAX_PIECES), piece_bytes)


def timetable(chain: Chain, tile_size: TileSize) -> Iterator[Entry]:
    """From the sink backwards. An entry doesn't depend on those that follow it."""
    demands: dict[Tensor, list[Ranges]] = defaultdict(list)
    for step, division in chain.members.items():
        node = division.node
        is_whole = node.results[0] in chain.outliving
        if step == chain.sink:
            pieces = _even(division, tile_size.pieces)
        elif tile_size.piece_bytes is None:
            pieces = _recomputed(division, demands[node.results[0]], is_whole)
        else:
            most = max(tile_size.piece_bytes * division.units // _touched_bytes(division), 1)
            pieces = _rolling(division, demands[node.results[0]], is_whole, most)
        reads: list[Ranges | None] = []
        for operand, reach in zip(node.operands, division.cut.reads, strict=True):
            read = None
            if reach is not None:
                starts = np.maximum(reach.start(pieces.starts), 0)
                stops = np.minimum(reach.stop(pieces.stops), operand.type.static_shape[reach.axis])
                read = Ranges(pieces.times, starts, stops)
                demands[operand].append(read)
            reads.append(read)
        yield Entry(step, pieces, tuple(reads))


def _touched_bytes(division: Division) -> int:
    """The bytes of the activations that are divided among the pieces."""
    node = division.node
    reads = zip(node.operands, division.cut.reads, strict=True)
    divided = sum(each.type.nbytes for each, reach in reads if reach and not each.is_constant)
    return max(divided + (0 if division.axis is None else node.results[0].type.nbytes), 1)


def _even(division: Division, count: int) -> Ranges:
    rounds = np.arange(1, count + 1)
    return _consecutive(division, rounds * _PERIOD, 0, -(-rounds * division.units // count))


def _recomputed(division: Division, demands: Sequence[Ranges], is_whole: bool) -> Ranges:
    grain, length = division.cut.grain, division.cut.length
    starts = np.minimum.reduce([each.starts for each in demands]) // grain * grain
    stops = -(-np.maximum.reduce([each.stops for each in demands]) // grain) * grain
    stops = np.minimum(np.maximum(stops, division.first_stop), length)
    if is_whole:
        stops[-1] = length
        starts = np.minimum(starts, np.concatenate(([0], stops[:-1])))
    return Ranges(demands[0].times, np.minimum(starts, division.last_start), stops)


def _rolling(division: Division, demands: Sequence[Ranges], is_whole: bool, most: int) -> Ranges:
    """Each position once, in pieces of at most `most` grains."""
    grain = division.cut.grain
    times, _, stops = demands[0]
    if len(demands) > 1:
        times = np.concatenate([each.times for each in demands])
        order = np.argsort(times, kind="stable")
        stops = np.concatenate([each.stops for each in demands])[order]
        times, stops = times[order], np.maximum.accumulate(stops)
    begin = 0 if is_whole else min(division.last_start, *(int(d.starts[0]) for d in demands))
    begin //= grain
    ends = -(-stops // grain)
    if is_whole:
        ends[-1] = division.units
    sizes = _increments(ends, begin)
    if sizes.max() > most:
        is_new = sizes > 0
        times, ends = _spread(times[is_new], ends[is_new], sizes[is_new], most)
    return _consecutive(division, times, begin, ends)


def _spread(
    times: Integers, ends: Integers, sizes: Integers, most: int
) -> tuple[Integers, Integers]:
    """Split each large range, and space its parts evenly over the time since the one before."""
    # Filling the line buffers at the start goes at the same pace as what follows.
    run_up = (times[1] - times[0]) * sizes[0] // sizes[1] if len(times) > 1 else _PERIOD
    spans = _increments(times, int(times[0] - min(run_up, _PERIOD << 12)))
    counts: Integers = -(-sizes // most)
    owner = np.repeat(np.arange(len(times)), counts)
    left: Integers = np.cumsum(counts)[owner] - 1 - np.arange(len(owner))
    return (
        times[owner] - spans[owner] * left // counts[owner],
        ends[owner] - sizes[owner] * left // counts[owner],
    )


def _consecutive(division: Division, times: Integers, begin: int, ends: Integers) -> Ranges:
    """Pieces that follow one another from `begin` to each of `ends`, both counted in grains."""
    grain = division.cut.grain
    stops = np.maximum(ends * grain, division.first_stop)
    stops[stops > division.last_start] = division.cut.length
    starts = np.concatenate(([begin * grain], stops[:-1]))
    is_new = stops > starts
    return Ranges(times[is_new], starts[is_new], stops[is_new])


def _increments(values: Integers, before: int) -> Integers:
    increments = values.copy()
    increments[1:] -= values[:-1]
    increments[0] -= before
    return increments
