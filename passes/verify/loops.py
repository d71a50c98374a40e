"""The proof for a loop: in every trip, each piece finds what it reads.

It checks the calls that runtimes are given against the operators' own cuts. The trips near either
end are checked one by one. Between them no run of pieces begins or ends, so from one period to the
next every position and address moves by a fixed amount, and an inequality that holds for the first
period and the last holds for all. The cost therefore doesn't depend on the number of trips.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ir.cuts import Reach
from ir.dims import fixed, fixed_shape
from ir.graph import Node, Tensor
from ir.layout import Layout, is_dense
from ir.limits import MAX_LOOP_EDGE_TRIPS, check_limit
from ir.op import ViewOp
from ir.ops.tiled import Pace, Ring, Tiled, with_axis_first
from ir.validate import infer
from passes.loops import Pieces, Run, Track, Turn, loop_calls
from passes.plan import MemoryPlan, Role
from passes.target import LOOP_CONTRACT, Target
from passes.verify.kernels import PlacedNode
from passes.verify.ledger import Footprint
from passes.verify.places import ARENA, Fault, Place

Integers = NDArray[np.int64]
Span = tuple[Integers, Integers]


def check_loop(op: Tiled, plan: MemoryPlan, ends: list[Place], target: Target) -> None:
    """`ends` are the places of the loop's operands and then its results."""
    _require(type(op) is Tiled, "is no loop by itself")
    _Proof(op, plan, ends, target).check()


@dataclass(frozen=True)
class _Clock:
    """When a call runs. A moment counts the calls of all trips, whether they are due or not."""

    first: int
    period: int
    count: int

    def moments(self, indices: Integers) -> Integers:
        return self.first + indices * self.period

    def done(self, moments: Integers) -> Integers:
        """How many times it has run before each moment."""
        return np.clip(-((self.first - moments) // self.period), 0, self.count)


class _Sharing(NamedTuple):
    """How the results of a run's pieces may lie on one of their operands."""

    in_place: bool
    """Element for element, wherever that may be."""
    trailing: bool
    """Just as they do, for neither moves."""


@dataclass(frozen=True, eq=False)
class _Access:
    """One operand, or the result, of the pieces of a node."""

    label: str
    clock: _Clock
    pace: Pace
    tensor: Tensor
    reach: Reach | None
    root: Tensor
    views: tuple[Node, ...]
    """From the tensor back to the root."""
    runs: list[tuple[Run, Track]]
    sharing: list[_Sharing]
    """For each run."""

    def span(self, pieces: Integers) -> Span:
        assert self.reach is not None
        start, stop = _spans(self.pace, pieces)
        length = self.tensor.type.static_shape[self.reach.axis]
        return np.maximum(self.reach.start(start), 0), np.minimum(self.reach.stop(stop), length)

    def run_of(self, pieces: Integers) -> Integers:
        return np.searchsorted([run.first for run, _ in self.runs], pieces, "right") - 1

    def address(self, pieces: Integers) -> Integers:
        table = [(r.first, t.byte_offset, t.advance, t.modulus, t.phase) for r, t in self.runs]
        first, offset, advance, modulus, phase = np.array(table)[self.run_of(pieces)].T
        moved = phase + (pieces - first) * advance
        address: Integers = offset + np.where(modulus, moved % np.maximum(modulus, 1), moved)
        return address

    def extent(self, pieces: Integers) -> Span:
        """From the lowest byte of its buffer that each piece touches, to just past the highest."""
        kind, low = self.tensor.type, self.address(pieces)
        high = low + kind.itemsize
        for axis, stride in enumerate(self.runs[0][1].byte_strides):
            count = np.full_like(pieces, kind.static_shape[axis])
            if self.reach is not None and axis == self.reach.axis:
                count = -np.subtract(*self.span(pieces))
            low, high = low + (count - 1) * min(stride, 0), high + (count - 1) * max(stride, 0)
        return low, high


class _Written(NamedTuple):
    """Bytes of the loop's own memory that a call writes, each time that it is sampled."""

    what: str
    clock: _Clock
    buffer: int
    extent: Span
    owner: Tensor | None = None
    """The tensor whose ring that is."""
    piece: _Access | None = None
    """If it is a node's result, and no turn or scratch."""


class _Proof:
    def __init__(self, op: Tiled, plan: MemoryPlan, ends: list[Place], target: Target) -> None:
        self.op, self.plan, self.body, self.target = op, plan, op.body, target
        self.ends = dict(zip((*op.body.inputs, *op.body.outputs), ends, strict=True))
        self._check_layouts()
        self.calls = loop_calls(op, plan)
        self.turns: dict[Tensor, tuple[Turn, _Clock]] = {}
        self.writes: dict[Tensor, _Access] = {}
        self.reads: list[_Access] = []
        for order, call in enumerate(self.calls):
            time = call.pace if isinstance(call, Pieces) else call
            first = time.delay * len(self.calls) + order
            clock = _Clock(first, time.every * len(self.calls), time.count)
            if isinstance(call, Pieces):
                self._add_pieces(call, clock)
            else:
                self._add_turn(call, clock)
        paced = [n.results[0] for n, pace in zip(op.body.nodes, op.paces, strict=True) if pace]
        _require(list(self.writes) == paced, "doesn't run each of its nodes")
        self.trips = self._telling_trips()

    def check(self) -> None:
        for write in self.writes.values():
            self._check_address(write, self._sample(write.clock), is_write=True)
        for read in self.reads:
            self._check_address(read, self._sample(read.clock), is_write=False)
        for written in self._writes_in_rings():
            for read in self.reads:
                if read.root not in self.ends and read.root is not written.owner:
                    self._check_spared(written, read)
        for result in self.body.outputs:
            for read in self.reads:
                if read.root in self.body.inputs:
                    self._check_operand_spared(self.writes[result], read)

    # What doesn't depend on time.

    def _check_layouts(self) -> None:
        plan, body, outermost = self.plan, self.body, iter(self.op.outermost)
        for role, tensors in ((Role.INPUT, body.inputs), (Role.OUTPUT, body.outputs)):
            for index, tensor in enumerate(tensors):
                view, buffer, kind = plan.views[tensor.name], plan.buffer_of(tensor), tensor.type
                strides = with_axis_first(view.byte_strides, next(outermost))
                _require(
                    (buffer.role, buffer.offset, view.byte_offset) == (role, index, 0)
                    and is_dense(self.ends[tensor].type.shape, strides, kind.itemsize)
                    and self.ends[tensor].is_dense,
                    f"doesn't find {tensor.name} dense in its {role} memory",
                )
        for step, node in enumerate(body.nodes):
            pace, ring = self.op.paces[step], self.op.rings[step]
            _require(plan.steps[step].skipped == (pace is None), f"skips {node.label} wrongly")
            if pace is None:
                self._check_view(node)
            elif ring is not None:
                self._check_room(node.results[0], pace, ring)

    def _check_view(self, node: Node) -> None:
        assert isinstance(node.op, ViewOp)
        (source,), (result,) = node.operands, node.results
        whole, view = self.plan.views[source.name], self.plan.views[result.name]
        _require(
            self.target.contract(node).skippable
            and source.type.quantisation == result.type.quantisation
            and view.buffer == whole.buffer
            and node.op.result_layouts(source.type, whole.layout) == (view.layout,),
            f"skips {node.label}, but {result.name} is not where {source.name} would put it",
        )

    def _check_room(self, tensor: Tensor, pace: Pace, ring: Ring) -> None:
        view, buffer, kind = self.plan.views[tensor.name], self.plan.buffer_of(tensor), tensor.type
        shape, strides = list(kind.static_shape), fixed_shape(view.byte_strides)
        shape[pace.axis] = 1
        row = Footprint.of(0, shape, strides, kind.itemsize)
        shape[pace.axis] = ring.positions(pace)
        room = Footprint.of(0, shape, strides, kind.itemsize)
        _require(
            buffer.role is Role.ARENA
            and view.byte_offset == 0 == room.start
            and room.stop <= buffer.nbytes
            and room.is_one_to_one
            and strides[pace.axis] > 0
            and (not ring.keeps_rows or (row.stop <= strides[pace.axis] and pace.again >= 0))
            and (not ring.keeps_rows or shape[pace.axis] * strides[pace.axis] <= buffer.nbytes),
            f"has no room for the ring of {tensor.name}",
        )

    def _add_turn(self, turn: Turn, clock: _Clock) -> None:
        (tensor,) = self.body.nodes[turn.step].results
        pace, ring, row = self._ring_of(tensor)
        moved = (ring.pieces * pace.step * row, (ring.before + ring.after) * row)
        _require(
            tensor not in self.turns
            and ring.turns != "never"
            and (turn.buffer, turn.every) == (self._buffer(tensor), ring.pieces * pace.every)
            and (turn.source, turn.nbytes) == moved
            and 0
            <= turn.delay
            <= turn.delay + turn.count * turn.every
            < self.op.trips + turn.every,
            f"turns the ring of {tensor.name} wrongly",
        )
        self.turns[tensor] = turn, clock

    def _add_pieces(self, call: Pieces, clock: _Clock) -> None:
        node, pace, cut = self.body.nodes[call.step], call.pace, self.op.division(call.step).cut
        edges = [0, *(run.stop for run in call.runs)]
        _require(
            (pace, call.division.node, call.division.cut) == (self.op.paces[call.step], node, cut)
            and [(run.first, run.stop) for run in call.runs] == list(pairwise(edges))
            and all(run.first < run.stop for run in call.runs)
            and edges[-1] == pace.count,
            f"doesn't run each piece of {node.label} once",
        )
        tensors = (*node.operands, *node.results)
        reaches = (*cut.reads, None if pace.summed else Reach(pace.axis))
        has_own = any(t.is_constant and r for t, r in zip(tensors, reaches, strict=True))
        used: dict[int, list[tuple[Run, Track, _Sharing]]] = {}
        for run in call.runs:
            _require(run.varies or (cut.is_uniform and not has_own), f"repeats {node.label}")
            replaceable, trailed = self._check_kernels(call, run)
            indices = tuple(range(len(node.operands)))
            if pace.summed:
                indices = node.op.partial(node.operand_types, run.first == 0, False).operands
            positions = [*enumerate(indices), (len(run.tracks) - 1, len(node.operands))]
            for position, index in positions:
                track = run.tracks[position]
                _require((track is None) == tensors[index].is_constant, f"misplaces {node.label}")
                if track is not None:
                    sharing = _Sharing(position in replaceable, position in trailed)
                    used.setdefault(index, []).append((run, track, sharing))
        for index, runs in used.items():
            access = self._access(node.label, clock, pace, tensors[index], reaches[index], runs)
            if index < len(node.operands):
                self.reads.append(access)
            else:
                self.writes[access.tensor] = access

    def _check_kernels(self, call: Pieces, run: Run) -> tuple[set[int], set[int]]:
        """Also gives the operands that each piece's result may replace, and those it may trail."""
        pieces = range(run.first, run.stop) if run.varies else sorted({run.first, run.stop - 1})
        step, first = self.plan.steps[call.step], call.node(run.first)
        scratch_bytes = self.plan.scratch_bytes(step)
        replaceable, trailed = set(range(len(first.operands))), set(range(len(first.operands)))
        for piece in pieces:
            node = call.node(piece)
            tensors, is_loop = (*node.operands, *node.results), isinstance(node.op, Tiled)
            contract = LOOP_CONTRACT if is_loop else self.target.contract(node)
            shapes = [each.type.shape for each in tensors]
            _require(
                len(tensors) == len(run.tracks)
                and shapes == [each.type.shape for each in (*first.operands, *first.results)]
                and (run.varies or node.op == first.op),
                f"takes unlike pieces of {node.label} for one",
            )
            inferred = infer(node.op, node.operand_types, node.label)
            _require([each.shape for each in inferred] == shapes[-1:], f"miscuts {node.label}")
            _require(not contract.allocates, f"can't have {node.label} allocate")
            least = contract.least_scratch_bytes
            _require(scratch_bytes >= least, f"has not {least} bytes of scratch for {node.label}")
            replaceable &= set(contract.in_place)
            ends: dict[int, Place] = {}
            for index, (tensor, track) in enumerate(zip(tensors, run.tracks, strict=True)):
                if track is not None:
                    is_read = index < len(node.operands)
                    ends[index] = self._piece_place(tensor, track, index, contract.alignment)
                    accepts = contract.reads_operand(index) if is_read else contract.writes
                    ends[index].require_strides(accepts, "use")
            if isinstance(node.op, Tiled):
                _require(len(ends) == len(tensors), f"gives {node.label} a constant")
                check_loop(node.op, step.bodies[0], [*ends.values()], self.target)
            # The proof of an inner loop has covered the places that it was given truly.
            placed = PlacedNode(node, contract, {tensors[i]: place for i, place in ends.items()})
            fixed_ends = {index for index, place in ends.items() if place.memory == ARENA}
            trailed = {
                index
                for index in trailed
                if {index, len(node.operands)} <= fixed_ends
                and (is_loop or (index in contract.leads and placed.may_overlap(index)))
            }
        if first.operands[-1:] == first.results:
            _require(
                len(first.operands) - 1 in replaceable and run.tracks[-2] == run.tracks[-1],
                f"can't add to the totals of {first.label} where they are",
            )
        return replaceable, trailed

    def _piece_place(self, tensor: Tensor, track: Track, index: int, alignment: int) -> Place:
        """Where a piece's tensor is in the loop's memory, if it stays there.

        Any other is put in a memory of its own, no better aligned than it is along its track.
        """
        buffer, itemsize = self.plan.buffers[track.buffer], tensor.type.itemsize
        base = buffer.offset
        if buffer.role is not Role.ARENA:
            owners = self.body.inputs if buffer.role is Role.INPUT else self.body.outputs
            base = fixed(self.ends[owners[buffer.offset]].layout.offset)
        amounts = (base + track.byte_offset, track.advance, track.modulus, track.phase)
        _require(
            not any(each % max(alignment, itemsize) for each in amounts)
            and not any(each % itemsize for each in track.byte_strides),
            f"has {tensor.name} misaligned",
        )
        if buffer.role is Role.ARENA and not track.advance:
            layout = Layout(base + track.at(0), track.byte_strides)
            return Place.at(tensor.name, ARENA, tensor.type, layout)
        layout = Layout(math.gcd(*amounts), track.byte_strides)
        return Place.at(tensor.name, (Role.INPUT, index), tensor.type, layout)

    def _access(
        self,
        label: str,
        clock: _Clock,
        pace: Pace,
        tensor: Tensor,
        reach: Reach | None,
        used: list[tuple[Run, Track, _Sharing]],
    ) -> _Access:
        views, root, view = [], tensor, self.plan.views[tensor.name]
        while (step := self.body.producers.get(root)) is not None and self.op.paces[step] is None:
            views.append(self.body.nodes[step])
            root = views[-1].operands[0]
        runs = [(run, track) for run, track, _ in used]
        clock = _Clock(clock.first, clock.period, runs[-1][0].stop)
        sharing = [each for _, _, each in used]
        access = _Access(label, clock, pace, tensor, reach, root, tuple(views), runs, sharing)
        for run, track in runs:
            is_even = (track.buffer, track.byte_strides) == (view.buffer, view.byte_strides)
            if reach is not None:
                moved = (run.stop - 1 - run.first) * pace.step * reach.stride // reach.divisor
                ends = access.span(np.array([run.first, run.stop - 1]))
                is_even &= all(last - first == moved for first, last in ends)
            _require(is_even, f"has the pieces of {tensor.name} in {label} unevenly placed")
        return access

    def _telling_trips(self) -> Integers:
        """Every trip, but for the middle of the longest stretch in which nothing begins or ends."""
        pieces = [call for call in self.calls if isinstance(call, Pieces)]
        turns = [turn for turn, _ in self.turns.values()]
        events = {c.pace.trip(at) for c in pieces for r in c.runs for at in (r.first, r.stop - 1)}
        events |= {turn.delay + at * turn.every for turn in turns for at in (0, turn.count - 1)}
        period = math.lcm(*(call.pace.every for call in pieces))
        rings = zip(self.op.paces, self.op.rings, strict=True)
        laps = [math.lcm(period, ring.pieces * pace.every) for pace, ring in rings if pace and ring]
        margin = 2 * max([period, *laps])
        start = stop = self.op.trips
        for low, high in pairwise(sorted(events)):
            is_steady = all(c.pace.delay <= low and high <= c.pace.last_trip for c in pieces)
            if is_steady and high - low - 2 * margin > stop - start:
                start, stop = low + margin, high - margin
        count = start + self.op.trips - stop
        check_limit(
            "the number of trips in which a loop fills or drains", count, MAX_LOOP_EDGE_TRIPS
        )
        return np.concatenate([np.arange(start), np.arange(stop, self.op.trips)])

    def _sample(self, clock: _Clock) -> Integers:
        calls = len(self.calls)
        indices, late = np.divmod(self.trips - clock.first // calls, clock.period // calls)
        sample: Integers = indices[(late == 0) & (indices >= 0) & (indices < clock.count)]
        return sample

    # Each piece is where its ring has it.

    def _check_address(self, access: _Access, pieces: Integers, is_write: bool) -> None:
        view = self.plan.views[access.tensor.name]
        expected = np.full_like(pieces, fixed(view.byte_offset))
        if access.reach is not None:
            expected += access.span(pieces)[0] * fixed(view.byte_strides[access.reach.axis])
        moments = access.clock.moments(pieces) + is_write
        name = access.tensor.name
        if access.root in self.writes and not is_write:
            start, stop = self._root_span(access, pieces)
            is_there = (start >= self.writes[access.root].pace.start) & (
                stop <= self._computed(access.root, moments)
            )
            self._require_each(is_there, access, pieces, f"reads {name} before it is computed")
        is_steady = not any(track.modulus for _, track in access.runs)
        if access.root not in self.ends:
            origin = self._origin_for(access, pieces, moments, is_write)
            expected -= origin * self._ring_of(access.root)[2]
            is_steady = self._keeps_up(access)
        _require(is_steady, f"lets {name} drift away from {access.label}")
        is_right = access.address(pieces) == expected
        self._require_each(is_right, access, pieces, f"has {name} at another address")

    def _origin_for(
        self, access: _Access, pieces: Integers, moments: Integers, is_write: bool
    ) -> Integers:
        """The position that was at the start of the ring when each window was put where it is."""
        root = access.root
        pace, ring, _ = self._ring_of(root)
        start, stop = self._root_span(access, pieces)
        lap, size = self._lap(root, moments), ring.pieces * pace.step
        origin = ring.origin(pace, 0) + lap * size
        is_old = (start < origin) & (ring.pieces > 1 and not is_write)
        written = self._computed(root, moments) - origin
        if root in self.turns:
            written = np.maximum(written, ring.before + ring.after)
            was_there = stop <= self._computed(root, self.turns[root][1].moments(lap - 1))
            is_held = np.ones_like(is_old)
        else:
            was_there = stop <= _spans(pace, lap * ring.pieces - 1)[1]
            is_held = start >= _spans(pace, (lap - is_old) * ring.pieces)[0]
        origin = origin - is_old * size
        is_held &= ~is_old | ((lap > 0) & was_there & (start - origin >= written))
        is_held &= (start >= origin) & (stop - origin <= ring.positions(pace))
        problem = f"{'writes' if is_write else 'reads'} more of {root.name} than its ring holds"
        self._require_each(is_held, access, pieces, problem)
        return origin

    def _keeps_up(self, access: _Access) -> bool:
        """Whether its windows, and their addresses, go round as fast as the ring's pieces do."""
        pace, ring, row = self._ring_of(access.root)
        step = access.pace.step
        for reach in self._reaches(access):
            step, rest = divmod(step * reach.stride, reach.divisor)
            if rest:
                return False
        lap = ring.pieces * pace.step * row
        return step * pace.every == pace.step * access.pace.every and all(
            (track.advance, track.modulus) in ((0, 0), (step * row, lap))
            for _, track in access.runs
        )

    def _reaches(self, access: _Access) -> list[Reach]:
        """From a piece's positions to those of a root that the loop computes."""
        reaches = [access.reach]
        for view in access.views:
            last, result = reaches[-1], view.results[0].type
            cut = last and view.op.cut(view.operand_types, result, last.axis)
            reaches.append(cut.reads[0] if cut else None)
        pace, last = self.writes[access.root].pace, reaches[-1]
        if last is None or pace.summed or last.axis != pace.axis:
            raise Fault(f"has {access.label} read {access.root.name} across its pieces")
        return [each for each in reaches if each]

    def _root_span(self, access: _Access, pieces: Integers) -> Span:
        reaches = self._reaches(access)
        start, stop = access.span(pieces)
        for reach in reaches[1:]:
            start, stop = reach.start(start), reach.stop(stop)
        return start, stop

    def _computed(self, tensor: Tensor, moments: Integers) -> Integers:
        """How far the pieces before each moment have got."""
        write = self.writes[tensor]
        done = write.clock.done(moments)
        return np.where(done, _spans(write.pace, done - 1)[1], write.pace.start)

    def _lap(self, tensor: Tensor, moments: Integers) -> Integers:
        if tensor in self.turns:
            return self.turns[tensor][1].done(moments)
        latest = np.maximum(self.writes[tensor].clock.done(moments) - 1, 0)
        return latest // self._ring_of(tensor)[1].pieces

    # Nothing else is written there meanwhile.

    def _writes_in_rings(self) -> Iterator[_Written]:
        for tensor, (turn, clock) in self.turns.items():
            zeros = np.zeros_like(self._sample(clock))
            extent = zeros, zeros + turn.nbytes
            yield _Written(f"the turn of {tensor.name}", clock, turn.buffer, extent, tensor)
        for tensor, write in self.writes.items():
            pieces, buffer = self._sample(write.clock), self._buffer(tensor)
            (low, high), zeros = write.extent(pieces), np.zeros_like(pieces)
            if tensor not in self.ends:
                if self._ring_of(tensor)[1].pieces > 1:
                    low, high = zeros, zeros + self.plan.buffers[buffer].nbytes
                yield _Written(tensor.name, write.clock, buffer, (low, high), tensor, write)
            step, base = (
                self.plan.steps[self.body.producers[tensor]],
                self.plan.buffers[buffer].offset,
            )
            taken = [] if tensor in self.ends else [(low + base, high + base)]
            for index in (each for each in (step.scratch, *step.body_buffers) if each is not None):
                room = self.plan.buffers[index]
                start, stop = zeros + room.offset, zeros + room.offset + room.nbytes
                for each in taken if room.nbytes else ():
                    problem = f"overwrites the {room.name}"
                    self._require_each(_apart(each, start, stop), write, pieces, problem)
                taken.append((start, stop))
                yield _Written(room.name, write.clock, index, (zeros, zeros + room.nbytes))

    def _check_spared(self, written: _Written, read: _Access) -> None:
        what, clock, buffer, extent, _, writer = written
        own, other = self.plan.buffers[buffer], self.plan.buffer_of(read.root)
        if own.offset + own.nbytes <= other.offset or other.offset + other.nbytes <= own.offset:
            return
        if not own.nbytes:
            return
        indices, root = self._sample(clock), read.root
        moments, write = clock.moments(indices), self.writes[root]
        pending = read.clock.done(moments)
        if writer is not None:
            pending += self._replaces(writer, read, indices, other.offset - own.offset)
        done = write.clock.done(moments)
        start = self._root_span(read, np.minimum(pending, read.clock.count - 1))[0]
        stop = self._computed(root, moments)
        is_needed = (pending < read.clock.count) & (start < stop)
        pace, ring, row = self._ring_of(root)
        low, high = np.zeros_like(start), np.full_like(start, other.nbytes)
        if not ring.keeps_rows:
            # The next piece is written from scratch, so only this one's readers count.
            is_sooner = read.clock.moments(pending) < write.clock.moments(done)
            is_needed &= is_sooner | (done == write.clock.count)
        elif ring.pieces == 1:
            origin = ring.origin(pace, 0) + self._lap(root, moments) * pace.step
            low, high = (start - origin) * row, (stop - origin) * row
        placed = extent[0] + own.offset, extent[1] + own.offset
        is_spared = ~is_needed | _apart(placed, low + other.offset, high + other.offset)
        if not is_spared.all():
            trip = moments[is_spared.argmin()] // len(self.calls)
            raise Fault(f"has {what} overwrite {root.name} in trip {trip}, before {read.label}")

    def _check_operand_spared(self, write: _Access, read: _Access) -> None:
        """A result stays on one side of what is still to be read of an operand under it."""
        result, operand = self.ends[write.tensor], self.ends[read.root]
        if result.memory != operand.memory or not result.footprint.meets(operand.footprint):
            return
        shift = fixed(operand.layout.offset) - fixed(result.layout.offset)
        pieces = self._sample(write.clock)
        pending = read.clock.done(write.clock.moments(pieces))
        pending += self._replaces(write, read, pieces, shift)
        is_needed = pending < read.clock.count
        pieces, pending = pieces[is_needed], pending[is_needed]
        lowest = np.minimum(
            read.extent(pending)[0], read.extent(pending * 0 + read.clock.count - 1)[0]
        )
        is_spared = write.extent(pieces)[1] <= lowest + shift
        if (
            not is_spared.all()
            and read.tensor is read.root
            and shift == 0
            and _are_alike(read, write)
            and write.reach is not None
            and read.reach is not None
            and write.reach.axis == read.reach.axis
        ):
            is_spared = write.span(pieces)[1] <= read.span(pending)[0]
        problem = f"overwrites {read.root.name}, which {read.label} has yet to read"
        self._require_each(is_spared, write, pieces, problem)

    def _replaces(self, write: _Access, read: _Access, pieces: Integers, shift: int) -> Integers:
        """1 for each piece whose result lies on this operand of its own as its kernel allows."""
        if read.clock.first != write.clock.first:
            return np.zeros_like(pieces)
        own = np.minimum(pieces, read.clock.count - 1)
        in_place, trailing = np.array(read.sharing)[read.run_of(own)].T
        in_place = in_place & (read.reach == write.reach and _are_alike(read, write))
        in_place &= read.address(own) + shift == write.address(pieces)
        replaces: Integers = ((own == pieces) & (in_place | trailing)).astype(int)
        return replaces

    def _ring_of(self, tensor: Tensor) -> tuple[Pace, Ring, int]:
        """With the bytes from one position to the next."""
        step = self.body.producers[tensor]
        pace, ring = self.op.paces[step], self.op.rings[step]
        if pace is None or ring is None:
            raise Fault(f"has no ring for {tensor.name}")
        return pace, ring, fixed(self.plan.views[tensor.name].byte_strides[pace.axis])

    def _buffer(self, tensor: Tensor) -> int:
        return self.plan.views[tensor.name].buffer

    def _require_each(
        self, holds: NDArray[np.bool_], access: _Access, pieces: Integers, problem: str
    ) -> None:
        if not holds.all():
            piece = int(pieces[holds.argmin()])
            trip = access.pace.trip(piece)
            raise Fault(f"runs piece {piece} of {access.label} in trip {trip}, which {problem}")


def _are_alike(*accesses: _Access) -> bool:
    """Whether their tensors have one shape, one size of element and the same strides."""
    kinds = ((each.tensor.type, each.runs[0][1].byte_strides) for each in accesses)
    return len({(kind.shape, kind.itemsize, strides) for kind, strides in kinds}) == 1


def _spans(pace: Pace, pieces: Integers) -> Span:
    stop = pace.second + pieces * pace.step
    start = np.where(pieces, np.maximum(stop - pace.step - pace.again, pace.start), pace.start)
    return start, np.where(pieces == pace.count - 1, pace.stop, np.minimum(stop, pace.stop))


def _apart(span: Span, low: Integers | int, high: Integers | int) -> NDArray[np.bool_]:
    return (span[1] <= low) | (span[0] >= high)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise Fault(problem)
