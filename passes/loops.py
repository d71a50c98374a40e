"""A planned loop as runtimes see it: runs of like pieces, and where each piece's tensors are.

In the plan of a loop's body, a view gives a tensor's strides, and the offset that its first element
would have if its ring never went round. This module turns that into addresses. The verifier checks
what it returns, so whoever runs a loop takes every address from here.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ir.dims import fixed, fixed_shape
from ir.graph import Node, Tensor
from ir.ops.tiled import Pace, Ring, Tiled
from ir.pieces import Division, loop_piece
from passes.plan import MemoryPlan


class TensorWindows(NamedTuple):
    """What the pieces of a node take of one tensor."""

    tensor: Tensor
    pace: Pace | None
    """None if each takes all of it."""
    root: Tensor
    """The tensor itself, or the one that it is a view of."""
    root_pace: Pace | None
    """The same windows, as positions of a root that the loop computes."""


class Track(NamedTuple):
    """Where one tensor of each piece of a run begins, within a buffer of the body's plan."""

    buffer: int
    byte_offset: int
    byte_strides: tuple[int, ...]
    advance: int = 0
    modulus: int = 0
    """If not zero, the piece's address goes round this many bytes, from `phase` on."""
    phase: int = 0

    def at(self, index: int) -> int:
        moved = self.phase + index * self.advance
        return self.byte_offset + (moved % self.modulus if self.modulus else moved)


@dataclass(frozen=True, slots=True)
class Run:
    """The pieces `[first, stop)` of a node, whose tensors have the same shapes."""

    first: int
    stop: int
    tracks: tuple[Track | None, ...]
    """For each operand of a piece and then its result. None for a constant."""
    varies: bool
    """Each piece has constants or fields of its own. Otherwise one kernel serves them all."""


@dataclass(frozen=True, slots=True)
class Pieces:
    """All the pieces of one node of the body."""

    step: int
    division: Division
    pace: Pace
    runs: tuple[Run, ...]

    def node(self, piece: int) -> Node:
        return loop_piece(self.division, *self.pace.span(piece))


@dataclass(frozen=True, slots=True)
class Turn:
    """In `count` trips, `every` apart, a ring's last `nbytes` are moved to its start."""

    step: int
    """Of the node whose ring it is."""
    delay: int
    every: int
    count: int
    buffer: int
    source: int
    nbytes: int


def loop_calls(op: Tiled, plan: MemoryPlan) -> list[Pieces | Turn]:
    """What may be due in a trip, in order."""
    ordered: list[tuple[int, int, Pieces | Turn]] = []
    readers = ring_readers(op)
    for step, (pace, ring) in enumerate(zip(op.paces, op.rings, strict=True)):
        if pace is None:
            continue
        ordered.append((step, 0, _pieces(op, plan, step, pace)))
        if ring is not None and ring.turns != "never":
            turn = _turn(op, plan, step, pace, ring, readers[step])
            last_reader = max((reader for reader, _ in readers[step]), default=step)
            ordered.append((step, -1, turn) if ring.turns == "late" else (last_reader, 1, turn))
    return [call for *_, call in sorted(ordered, key=lambda each: each[:2])]


def windows(op: Tiled, step: int) -> list[TensorWindows]:
    """For each operand of a node that has a pace, and then its result."""
    pace, division = op.paces[step], op.division(step)
    assert pace is not None
    node, found = division.node, []
    for operand, reach in zip(node.operands, division.cut.reads, strict=True):
        taken = pace.through(reach, operand.type.static_shape[reach.axis]) if reach else None
        found.append(_window(op, operand, taken))
    return [*found, _window(op, node.results[0], None if pace.summed else pace)]


def ring_readers(op: Tiled) -> dict[int, list[tuple[int, Pace]]]:
    """For each step, the steps that read its result piece by piece, with their windows."""
    readers: dict[int, list[tuple[int, Pace]]] = {step: [] for step in range(len(op.paces))}
    for step, pace in enumerate(op.paces):
        for window in windows(op, step)[:-1] if pace else ():
            if window.root_pace is not None:
                readers[op.body.producers[window.root]].append((step, window.root_pace))
    return readers


def piece_windows(
    division: Division, taken: list[TensorWindows], piece: Node
) -> list[TensorWindows]:
    """Of `windows`, those of a piece's operands and result. A sum reads its totals last."""
    if division.axis is not None:
        return taken
    node = division.node
    is_first = piece.operands[-1] is not piece.results[0]
    indices = node.op.partial(node.operand_types, is_first, False).operands
    return [*(taken[index] for index in indices), *taken[-1:] * (2 - is_first)]


def run_edges(division: Division, pace: Pace) -> list[int]:
    """Where runs begin and end. A piece that reaches an end of any tensor is a run by itself."""
    node, inner = division.node, range(1, pace.count - 1)
    reads = zip(node.operands, division.cut.reads, strict=True)
    limits = [(reach, t.type.static_shape[reach.axis]) for t, reach in reads if reach]

    def is_clear_of_start(piece: int) -> bool:
        start = pace.second + (piece - 1) * pace.step - pace.again
        return start >= pace.start and all(reach.start(start) >= 0 for reach, _ in limits)

    def meets_end(piece: int) -> bool:
        stop = pace.second + piece * pace.step
        return stop > pace.stop or any(reach.stop(stop) > length for reach, length in limits)

    first = 1 + bisect_left(inner, True, key=is_clear_of_start)
    stop = max(1 + bisect_left(inner, True, key=meets_end), first)
    if first < stop and division.axis is not None:
        # The first and the last piece are often no different.
        size, last = pace.step + pace.again, pace.count - 1
        first -= first == 1 and pace.second - pace.start == size and is_clear_of_start(0)
        stop += stop == last and pace.stop == pace.second + last * pace.step and not meets_end(last)
    return sorted({*range(min(first, pace.count) + 1), *range(stop, pace.count + 1)})


def _window(op: Tiled, tensor: Tensor, pace: Pace | None) -> TensorWindows:
    body, views, root = op.body, [], tensor
    while root in body.producers and op.paces[body.producers[root]] is None:
        views.append(body.nodes[body.producers[root]])
        root = views[-1].operands[0]
    root_pace = pace if root in body.producers else None
    for view in views:
        cut = root_pace and view.op.cut(view.operand_types, view.results[0].type, root_pace.axis)
        reach = cut and cut.reads[0]
        length = view.operands[0].type.static_shape[reach.axis] if reach else 0
        root_pace = root_pace.through(reach, length) if root_pace and reach else None
    return TensorWindows(tensor, pace, root, root_pace)


def _pieces(op: Tiled, plan: MemoryPlan, step: int, pace: Pace) -> Pieces:
    division, taken = op.division(step), windows(op, step)
    has_own = any(each.tensor.is_constant and each.pace for each in taken)
    runs = []
    for first, stop in pairwise(run_edges(division, pace)):
        used = taken
        if division.axis is None:
            used = piece_windows(division, taken, loop_piece(division, *pace.span(first)))
        tracks = (_track(op, plan, each, first, stop) for each in used)
        runs.append(Run(first, stop, tuple(tracks), has_own or not division.cut.is_uniform))
    return Pieces(step, division, pace, tuple(runs))


def _track(
    op: Tiled, plan: MemoryPlan, window: TensorWindows, first: int, stop: int
) -> Track | None:
    if window.tensor.is_constant:
        return None
    view, taken = plan.views[window.tensor.name], window.pace
    track = Track(view.buffer, fixed(view.byte_offset), fixed_shape(view.byte_strides))
    if taken is None:
        return track
    stride = track.byte_strides[taken.axis]
    offset = track.byte_offset + taken.span(first)[0] * stride
    track = track._replace(byte_offset=offset, advance=taken.step * stride * (stop - first > 1))
    step = op.body.producers.get(window.root)
    pace, ring = (None, None) if step is None else (op.paces[step], op.rings[step])
    if pace is None or ring is None or window.root_pace is None:
        return track
    row = fixed(plan.views[window.root.name].byte_strides[pace.axis])
    return _in_ring(track, window.root_pace, first, pace, ring, row)


def _in_ring(track: Track, taken: Pace, first: int, pace: Pace, ring: Ring, row: int) -> Track:
    """A window is found among the positions of the present lap, or else of the one before."""
    lap_trips, lap_size = ring.pieces * pace.every, ring.pieces * pace.step
    lap, into_lap = divmod(taken.trip(first) - pace.delay, lap_trips)
    origin = ring.origin(pace, lap)
    slot = taken.span(first)[0] - origin
    offset = track.byte_offset - (origin - lap_size * (slot < 0)) * row
    if track.advance % (lap_size * row or 1) == 0:
        return track._replace(byte_offset=offset, advance=0)
    # The window is at its lowest when it is read the soonest after a lap has begun.
    phase = (into_lap - into_lap % math.gcd(lap_trips, taken.every)) * pace.step // pace.every
    if slot < phase:
        phase = slot % lap_size
    return track._replace(
        byte_offset=offset - phase * row, modulus=lap_size * row, phase=phase * row
    )


def _turn(
    op: Tiled, plan: MemoryPlan, step: int, pace: Pace, ring: Ring, readers: list[tuple[int, Pace]]
) -> Turn:
    """A ring goes on turning while it is read, so that its last windows don't move."""
    view = plan.views[op.body.nodes[step].results[0].name]
    row, every = fixed(view.byte_strides[pace.axis]), ring.pieces * pace.every
    last = max([pace.last_trip, *(taken.last_trip for _, taken in readers)])
    delay = pace.delay + every - (pace.every if ring.turns == "early" else 0)
    source, nbytes = ring.pieces * pace.step * row, (ring.before + ring.after) * row
    return Turn(step, delay, every, (last - pace.delay) // every, view.buffer, source, nbytes)
