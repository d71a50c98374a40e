"""The pace of each of a chain's members in a loop, and the ring that its result needs.

The sink sets the pace. Every other member computes what its readers need, as late as it can. Until
the loop is written, time is counted in units so small that every period is a whole number of them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from ir.cuts import Reach
from ir.graph import Tensor
from ir.ops.tiled import Pace, Ring
from ir.pieces import Division
from passes.tile.chain import Chain
from passes.tile.segment import TileSize
from passes.tile.tuning import TUNING


class PacedMember(NamedTuple):
    step: int
    pace: Pace | None
    """None for a view, through which its readers read."""
    readers: Sequence[tuple[int, Pace]]
    """The steps that read its result, with their windows."""
    reads: Sequence[tuple[Tensor, Pace | None]]
    """What it takes of each operand that is not a constant. None if all of it."""


def tile_sizes(chain: Chain, most_bytes: int) -> Iterator[TileSize]:
    """The ways of dividing a chain that are worth estimating."""
    paced = [each for step, each in chain.members.items() if step not in chain.views]
    units = _units(chain, chain.sink)
    # A sink that takes more at once than the nodes just before it saves steps, but not memory.
    steps = (step for step in chain.members if step not in chain.views)
    in_step = takewhile(lambda step: _units(chain, step) == units, steps)
    last = [touched_bytes(chain.members[step]) for step in islice(in_step, TUNING.sink_nodes)]
    finest = min(touched_bytes(each) // each.units for each in paced)
    piece_bytes = 1 << (min(max(map(touched_bytes, paced)), most_bytes) - 1).bit_length()
    found: dict[tuple[int, ...], TileSize] = {}
    while piece_bytes > max(finest, 1):
        piece_bytes = piece_bytes * 3 // 4 if piece_bytes.bit_count() == 1 else piece_bytes * 2 // 3
        limits = (max(piece_bytes * units // touched, 1) for touched in (last[0], max(last)))
        for most in dict.fromkeys(min(each, -(-units // 2)) for each in limits):
            size = TileSize(-(-units // _convenient(most, units, chain.has_halos)), piece_bytes)
            found.setdefault(tuple(e.pace.step for e in timetable(chain, size) if e.pace), size)
    sizes = list(found.values())
    yield from sizes
    fewest = min(each.units for each in paced)
    if not chain.has_halos and fewest <= TUNING.unrolled_pieces[-1]:
        # Pieces of the sink then end where those of the coarsest member can.
        yield from (TileSize(n, most_bytes) for n in range(2, fewest + 1) if fewest % n == 0)
        largest = max(map(touched_bytes, paced)) // fewest
        for count in TUNING.nested_pieces if largest > most_bytes // TUNING.nested_share else ():
            yield TileSize(fewest, most_bytes, inner_bytes=-(-largest // count))
    for recomputed in _recomputations(chain):
        yield from (replace(size, recomputed=recomputed) for size in sizes[-3:])


def timetable(chain: Chain, size: TileSize) -> Iterator[PacedMember]:
    """From the sink backwards. An entry doesn't depend on those that follow it."""
    readers: dict[Tensor, list[tuple[int, Pace]]] = defaultdict(list)
    for step, division in chain.members.items():
        node, pace = division.node, None
        wanted = readers[node.results[0]]
        taken = [each for _, each in wanted]
        if step == chain.sink:
            pace = sink_pace(chain, size.pieces)
        elif not taken or any(_rates_differ(each, taken[0]) for each in taken):
            return
        elif step not in chain.views:
            if chain.sink - step in size.recomputed and node.results[0] not in chain.results:
                pace = _again(division, taken)
            pace = pace or _rolling(chain, step, taken, size.piece_bytes)
        reads = []
        for operand, reach in zip(node.operands, division.cut.reads, strict=True):
            if operand.is_constant:
                continue
            for reader, each in [(step, pace)] if pace else wanted:
                window = _through(each, reach, operand) if reach else None
                reads.append((operand, window))
                readers[operand] += [(reader, window)] if window else []
        yield PacedMember(step, pace, wanted, reads)


def ring_for(pace: Pace, readers: Sequence[Pace]) -> Ring:
    """The least room in which each of these windows is whole when it is read."""
    step = pace.step
    held = max([step + pace.again, *(_most_held(pace, each) for each in readers)])
    first = pace.second - step - pace.start
    after = max(pace.stop - pace.second - (pace.count - 1) * step, 0)
    ends_later = any(each.last_trip >= pace.last_trip + pace.every for each in readers)
    if held <= step + pace.again and not (after and ends_later):
        return Ring(1, max(pace.again, first), after)
    line_buffer = Ring(1, max(held - step, first), after, "late")
    pieces = -(-(held + after) // step)
    before = max(first, *(_straddle(pace, pieces * step, each) for each in readers))
    wrapping = Ring(pieces, before, after, "late" if before + after else "never")
    growth = wrapping.positions(pace) / line_buffer.positions(pace)
    if pace.again or line_buffer.before <= 2 * step or growth > TUNING.wrap_growth:
        return line_buffer
    return wrapping


def touched_bytes(division: Division) -> int:
    """The bytes of the activations that are divided among the pieces."""
    node = division.node
    reads = zip(node.operands, division.cut.reads, strict=True)
    divided = sum(each.type.nbytes for each, reach in reads if reach and not each.is_constant)
    return max(divided + (0 if division.axis is None else node.results[0].type.nbytes), 1)


def _units(chain: Chain, step: int) -> int:
    return -(-chain.members[step].cut.length // chain.grains[step])


def _convenient(most: int, units: int, has_halos: bool) -> int:
    """A size of piece that the members before can halve, or else that makes all pieces equal."""
    if has_halos:
        power = 1 << most.bit_length() - 1
        return power * 3 // 2 if power * 3 // 2 <= most else power
    sizes = range(most, most * 2 // 3, -1)
    return next((size for size in sizes if units % size == 0), most)


def _through(pace: Pace, reach: Reach, operand: Tensor) -> Pace | None:
    if pace.step * reach.stride % reach.divisor:
        return None
    return pace.through(reach, operand.type.static_shape[reach.axis])


def _rates_differ(left: Pace, right: Pace) -> bool:
    return left.step * right.every != right.step * left.every


def sink_pace(chain: Chain, pieces: int) -> Pace:
    division = chain.members[chain.sink]
    step = -(-_units(chain, chain.sink) // pieces) * chain.grains[chain.sink]
    reaches = (reach for each in chain.members.values() for reach in each.cut.reads if reach)
    per_position = math.prod(reach.stride for reach in reaches)
    pace = _pace(division, step, 0, step, division.cut.length, step * per_position)
    if division.axis is not None:
        return pace
    sums = division.node.op.sums(division.node.operand_types)
    return replace(pace, axis=sums.index(division.cut), summed=True)


def _pace(division: Division, step: int, start: int, edge: int, stop: int, every: int) -> Pace:
    """Pieces end a whole number of steps from `edge`, where the operator lets them."""
    least = max(start + 1, division.first_stop)
    second = least + (edge - least) % step
    count = 1 + max((min(stop - 1, division.last_start) - second) // step + 1, 0)
    return Pace(division.axis or 0, count, step, start, second, stop, 0, every)


def _rolling(chain: Chain, index: int, readers: Sequence[Pace], piece_bytes: int) -> Pace:
    """Each position once."""
    division, grain = chain.members[index], chain.grains[index]
    length, wanted = division.cut.length, min(each.step for each in readers)
    most = max(piece_bytes * length // touched_bytes(division), grain)
    step = math.lcm(wanted, grain)
    if step > most:
        units = step // grain
        step //= next(n for n in range(-(-step // most), units + 1) if units % n == 0)
    per_position = readers[0].every // readers[0].step
    start, stop = 0, length
    if division.node.results[0] not in chain.results:
        start = min(division.last_start, *(each.start for each in readers)) // grain * grain
        stop = max(division.first_stop, *(each.stop for each in readers))
        stop = min(-(-stop // grain) * grain, length)
    urgent = max(readers, key=lambda each: each.second * per_position - each.delay)
    edge = -(-urgent.second // grain) * grain
    pace = _pace(division, step, start, edge, stop, step * per_position)
    return replace(pace, delay=min(_latest_delay(pace, each) for each in readers))


def _latest_delay(pace: Pace, reader: Pace) -> int:
    """When the first piece must run, for each window to be complete in time."""

    def delay_for(piece: int) -> int:
        needed = -((pace.second - reader.span(piece)[1]) // pace.step)
        return reader.trip(piece) - min(max(needed, 0), pace.count - 1) * pace.every

    common = math.gcd(pace.step, reader.step)
    surplus = pace.step - common + (pace.second - reader.second) % common
    steady = reader.delay - (reader.second - pace.second + surplus) * pace.every // pace.step
    return min(steady, delay_for(0), delay_for(reader.count - 1))


def _again(division: Division, readers: Sequence[Pace]) -> Pace | None:
    """Just what the readers take, each time that they do."""
    if len({(each.count, each.delay, each.every) for each in readers}) > 1:
        return None
    second = max(each.second for each in readers)
    pace = replace(
        readers[0],
        start=min(each.start for each in readers),
        second=second,
        stop=max(each.stop for each in readers),
        again=max(each.again + second - each.second for each in readers),
    )
    is_inside = division.first_stop <= pace.span(0)[1]
    is_inside &= pace.span(pace.count - 1)[0] <= division.last_start
    return pace if is_inside and division.cut.grain == 1 else None


def _most_held(pace: Pace, reader: Pace) -> int:
    """From the start of a window to the end of the newest piece, at the most."""
    wait = reader.delay - pace.delay
    wait -= wait % math.gcd(pace.every, reader.every)
    ahead = pace.second + wait * pace.step // pace.every
    at_first = pace.second + (reader.delay - pace.delay) // pace.every * pace.step
    return max(ahead - (reader.second - reader.step - reader.again), at_first - reader.start)


def _straddle(pace: Pace, size: int, reader: Pace) -> int:
    """How far before the start of a lap a window that ends in that lap can begin."""
    width, start = reader.step + reader.again, reader.second - reader.step - reader.again
    ends = (reader.span(0), reader.span(reader.count - 1))
    if (widest := max(stop - start for start, stop in ends)) > width:
        return widest - 1
    lap_start = pace.second - pace.step
    return max(width - 1 - (width - 1 - lap_start + start) % math.gcd(size, reader.step), 0)


def _recomputations(chain: Chain) -> Iterator[frozenset[int]]:
    """Ever larger sets of steps that widen their operands for a reader whose windows overlap."""
    makers = {each.node.results[0]: step for step, each in chain.members.items()}
    prices: dict[tuple[int, ...], float] = {}
    for division in chain.members.values():
        for operand, reach in zip(division.node.operands, division.cut.reads, strict=True):
            if reach and reach.overlaps and (steps := _expansion(chain, makers, operand)):
                maker = chain.members[steps[-1]]
                rows = (reach.last - reach.first + 1) / reach.stride
                saved = max(operand.type.nbytes - _operand_bytes(maker), 1) / maker.cut.length
                prices[steps] = maker.node.multiply_accumulates * (rows - 1) / saved
    ranked = sorted(prices, key=prices.__getitem__)
    levels = TUNING.recompute_levels
    for count in sorted({math.ceil(len(ranked) ** (n / levels)) for n in range(1, levels + 1)}):
        if count:
            yield frozenset(chain.sink - step for steps in ranked[:count] for step in steps)


def _expansion(chain: Chain, makers: dict[Tensor, int], tensor: Tensor) -> tuple[int, ...]:
    """The steps, last first, that make a tensor position by position from narrower ones."""
    steps: list[int] = []
    while (step := makers.get(tensor)) is not None and tensor not in chain.results:
        division = chain.members[step]
        reaches = [each for each in division.cut.reads if each]
        if chain.grains[step] > 1 or any(each.overlaps or each.divisor > 1 for each in reaches):
            break
        steps.append(step)
        if tensor.type.nbytes >= TUNING.expansion * _operand_bytes(division):
            return tuple(steps)
        operands = [each for each in division.node.operands if not each.is_constant]
        if len(operands) != 1 or division.node.multiply_accumulates:
            break
        (tensor,) = operands
    return ()


def _operand_bytes(division: Division) -> int:
    return touched_bytes(division) - division.node.results[0].type.nbytes
