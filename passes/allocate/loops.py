"""Planning a loop: where its rings are, and how its first result may lie on an operand.

To the graph around it, a loop is then one step with a contract, like any kernel.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ir.dims import fixed
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.layout import Layout, align, is_dense
from ir.op import ViewOp
from ir.ops.streams import WriteOutput
from ir.ops.tiled import Pace, Ring, Tiled
from ir.pieces import part_type
from passes.allocate.liveness import Hold, lifetime
from passes.allocate.scratch import widen_scratch
from passes.allocate.share import geometry
from passes.loops import (
    Pieces,
    Run,
    TensorWindows,
    Track,
    loop_calls,
    piece_windows,
    ring_readers,
    windows,
)
from passes.placement import DEFAULT_NODES, Buffer, Overlap, Problem, place
from passes.plan import MemoryPlan, PlannedBuffer, Role, Step, View
from passes.settings import Settings, Technique
from passes.target import LOOP_CONTRACT, Accepts, Contract, Target


class PlannedLoop(NamedTuple):
    body: MemoryPlan
    contract: Contract


class _Use(NamedTuple):
    """One operand, or the result, of the first `count` pieces of a node."""

    step: int
    window: TensorWindows
    count: int  # type: ignore[assignment]
    is_usable: bool
    is_replaceable: bool
    """Each piece's result may be written over it."""
    lead: int | None
    """If it may overlap this in part: how far the result's buffer must start below this one's."""


def plan_loop(op: Tiled, target: Target, settings: Settings) -> PlannedLoop:
    loop = _Loop(op, target, settings)
    if loop.unusable():
        raise UnsupportedError(f"a kernel can't use the rings of {op.body.name}")
    return PlannedLoop(loop.placed(), loop.contract())


def unusable_windows(op: Tiled, target: Target, settings: Settings) -> set[tuple[int, Tensor]]:
    """The steps whose kernels refuse a tensor where the loop has it, so that it needs a copy."""
    return _Loop(op, target, settings).unusable()


@dataclass
class _Needs:
    """What the kernels of all of a node's pieces ask for."""

    scratch_bytes: int = 0
    wanted_scratch_bytes: int = 0
    interleaves: bool = True
    body: MemoryPlan | None = None
    """If they are loops themselves."""


class _Loop:
    def __init__(self, op: Tiled, target: Target, settings: Settings) -> None:
        self.op, self.body, self.target, self.settings = op, op.body, target, settings
        self.readers = ring_readers(op)
        self.buffers: list[PlannedBuffer] = []
        self.views: dict[str, View] = {}
        self._lay_out()
        self.needs = [_Needs() for _ in op.paces]
        self.uses: list[_Use] = []
        for call in loop_calls(op, self._plan([Step()] * len(op.paces))):
            if isinstance(call, Pieces):
                self.uses += self._ask_kernels(call)

    def unusable(self) -> set[tuple[int, Tensor]]:
        return {(use.step, use.window.tensor) for use in self.uses if not use.is_usable}

    def _lay_out(self) -> None:
        body, outermost = self.body, iter(self.op.outermost)
        for role, tensors in ((Role.INPUT, body.inputs), (Role.OUTPUT, body.outputs)):
            for index, tensor in enumerate(tensors):
                layout = geometry.dense_layout(tensor.type)
                if axis := next(outermost):
                    layout = geometry.axis_major_layout(tensor.type, axis)
                self._add(tensor, role, tensor.type.nbytes, layout, index)
        for node, pace, ring in zip(body.nodes, self.op.paces, self.op.rings, strict=True):
            (result,) = node.results
            if pace is None:
                self._add_view(node)
            elif ring is not None:
                room = part_type(result.type, pace.axis, 0, ring.positions(pace))
                layout = geometry.dense_layout(room)
                if ring.keeps_rows:
                    layout = geometry.axis_major_layout(room, pace.axis)
                self._add(result, Role.ARENA, align(room.nbytes, self.target.alignment), layout)

    def _add(self, tensor: Tensor, role: Role, nbytes: int, layout: Layout, at: int = 0) -> None:
        self.views[tensor.name] = View(len(self.buffers), *layout)
        self.buffers.append(PlannedBuffer(tensor.name, role, nbytes, at, 0, len(self.body.nodes)))

    def _add_view(self, node: Node) -> None:
        assert isinstance(node.op, ViewOp)
        source = self.views[node.operands[0].name]
        layouts = node.op.result_layouts(node.operands[0].type, source.layout)
        if layouts is None:
            raise UnsupportedError(f"no strides of a ring give {node.label}")
        self.views[node.results[0].name] = View(source.buffer, *layouts[0])

    def _ask_kernels(self, call: Pieces) -> list[_Use]:
        needs, taken = self.needs[call.step], windows(self.op, call.step)
        uses: dict[int, _Use] = {}
        for run in call.runs:
            for piece in range(run.first, run.stop if run.varies else run.first + 1):
                node = call.node(piece)
                contract = self._contract(node, needs)
                needs.scratch_bytes = max(needs.scratch_bytes, contract.scratch_bytes)
                needs.wanted_scratch_bytes = max(
                    needs.wanted_scratch_bytes, contract.wanted_scratch_bytes
                )
                needs.interleaves &= contract.interleaves
                used = piece_windows(call.division, taken, node)
                for index, (window, track) in enumerate(zip(used, run.tracks, strict=True)):
                    if track is None:
                        continue
                    is_usable = _is_usable(node, contract, index, track)
                    may_replace = index in contract.in_place
                    if window is taken[-1] and index < len(node.operands):
                        is_usable &= may_replace  # Running totals are added to where they are.
                    lead = _buffer_lead(node, contract, index, run)
                    if before := uses.get(id(window)):
                        is_usable &= before.is_usable
                        may_replace &= before.is_replaceable
                        leads = [each for each in (lead, before.lead) if each is not None]
                        lead = max(leads) if len(leads) == 2 else None
                    uses[id(window)] = _Use(
                        call.step, window, run.stop, is_usable, may_replace, lead
                    )
        return list(uses.values())

    def _contract(self, piece: Node, needs: _Needs) -> Contract:
        if not isinstance(piece.op, Tiled):
            return self.target.contract(piece)
        needs.body, contract = plan_loop(piece.op, self.target, self.settings)
        return replace(contract, in_place=())

    def placed(self) -> MemoryPlan:
        holds = self._holds()
        for index, held in holds.items():
            lower, upper, gaps = lifetime(held, self.buffers[index].nbytes)
            self.buffers[index] = replace(self.buffers[index], lower=lower, upper=upper, gaps=gaps)
        steps = [self._step(step) for step in range(len(self.needs))]
        live = [*holds, *(i for s in steps for i in (s.scratch, s.body_arena) if i is not None)]
        alignment = self.target.alignment
        buffers = [
            Buffer(str(index), each.lower, each.upper, each.nbytes, alignment, gaps=each.gaps)
            for index in live
            for each in [self.buffers[index]]
        ]
        problem = Problem.of(buffers, list(self._overlaps(live)))
        nodes = DEFAULT_NODES // 8 if self.settings.uses(Technique.SEARCH) else 0
        solution = place(problem, nodes=nodes)
        offsets = dict(zip(live, map(int, solution.offsets), strict=True))
        kept = [i for i, b in enumerate(self.buffers) if i in offsets or b.role is not Role.ARENA]
        number: dict[int | None, int] = {index: position for position, index in enumerate(kept)}
        self.buffers = [
            replace(self.buffers[i], offset=offsets.get(i, self.buffers[i].offset)) for i in kept
        ]
        views = {name: replace(v, buffer=number[v.buffer]) for name, v in self.views.items()}
        steps = [
            replace(s, scratch=number.get(s.scratch), body_arena=number.get(s.body_arena))
            for s in steps
        ]
        plan = replace(
            self._plan(steps),
            views=views,
            arena_bytes=solution.height,
            lower_bound_bytes=solution.lower_bound,
            optimal=solution.lower_bound == solution.height,
        )
        wants = [Contract(wanted_scratch_bytes=each.wanted_scratch_bytes) for each in self.needs]
        return widen_scratch(plan, wants, alignment)

    def _overlaps(self, live: list[int]) -> Iterator[Overlap]:
        """A brief result may trail a brief operand, if their buffers meet at that step alone."""
        for use in self.uses if self.settings.uses(Technique.OVERLAP) else ():
            source = self.body.producers.get(use.window.root)
            if use.lead is None or source is None:
                continue
            tensors = (self.body.nodes[use.step].results[0], use.window.root)
            below, above = (self.views[each.name].buffer for each in tensors)
            reads = [e for e in self.uses if (e.step, e.window.root) == (use.step, use.window.root)]
            if (
                below != above
                and len(reads) == 1
                and self._is_brief(source)
                and self._is_brief(use.step)
                and self.buffers[below].lower == use.step == self.buffers[above].upper - 1
            ):
                lead = align(use.lead, self.target.alignment)
                yield Overlap(live.index(below), live.index(above), lead)

    def _plan(self, steps: list[Step]) -> MemoryPlan:
        return MemoryPlan(
            graph=self.body,
            boundary=LOOP_CONTRACT.body_boundary,
            buffers=tuple(self.buffers),
            views=self.views,
            steps=tuple(steps),
            arena_bytes=0,
            state_bytes=0,
            lower_bound_bytes=0,
            optimal=False,
            decisions=(),
        )

    def _step(self, step: int) -> Step:
        needs, label = self.needs[step], self.body.nodes[step].label

        def add(name: str, nbytes: int) -> int:
            nbytes = align(nbytes, self.target.alignment)
            self.buffers.append(PlannedBuffer(name, Role.ARENA, nbytes, 0, step, step + 1))
            return len(self.buffers) - 1

        has_scratch = needs.scratch_bytes or needs.wanted_scratch_bytes
        scratch = add(f"scratch of {label}", needs.scratch_bytes) if has_scratch else None
        if needs.body is None:
            return Step(self.op.paces[step] is None, scratch)
        return Step(False, scratch, add(f"rings of {label}", needs.body.arena_bytes), (needs.body,))

    def _holds(self) -> dict[int, list[Hold]]:
        """For each ring, the bytes that it needs at each step of any trip."""
        holds: dict[int, list[Hold]] = {}
        for step, (pace, ring) in enumerate(zip(self.op.paces, self.op.rings, strict=True)):
            if pace is None or ring is None:
                continue
            (result,) = self.body.nodes[step].results
            own = self.views[result.name].buffer
            buffer = self._replaced_buffer(step, pace, ring) if self._is_brief(step) else None
            if buffer is not None:
                self.views |= {
                    name: replace(view, buffer=buffer)
                    for name, view in self.views.items()
                    if view.buffer == own
                }
            nbytes, last = self.buffers[own].nbytes, self._last_reader(step)
            held = holds.setdefault(own if buffer is None else buffer, [])
            held.append(Hold(step, last + 1, 0, nbytes))
            if not self._is_brief(step):
                held.append(Hold(0, len(self.needs), *self._kept_bytes(step, pace, ring, nbytes)))
        return holds

    def _last_reader(self, step: int) -> int:
        return max((reader for reader, _ in self.readers[step]), default=step)

    def _is_brief(self, step: int) -> bool:
        """Whether each piece is finished with in the trip that computes it."""
        pace, ring = self.op.paces[step], self.op.rings[step]
        assert pace is not None
        return (
            ring is not None
            and not ring.keeps_rows
            and all(
                is_in_step(taken, pace) and taken.last_trip <= pace.last_trip
                for _, taken in self.readers[step]
            )
        )

    def _kept_bytes(self, step: int, pace: Pace, ring: Ring, nbytes: int) -> tuple[int, int]:
        """What a ring needs from one trip to the next."""
        if not idles(ring, pace, [taken for _, taken in self.readers[step]]):
            return 0, nbytes
        view = self.views[self.body.nodes[step].results[0].name]
        row, alignment = fixed(view.byte_strides[pace.axis]), self.target.alignment
        if ring.turns == "early":
            return 0, align((ring.before + ring.after) * row, alignment)
        return pace.step * row // alignment * alignment, nbytes

    def _replaced_buffer(self, step: int, pace: Pace, ring: Ring) -> int | None:
        """That of a brief operand which the result can be written over, piece for piece."""
        (result,) = self.body.nodes[step].results
        reads = [use for use in self.uses if use.step == step and use.window.root is not result]
        for use in reads if self.settings.uses(Technique.IN_PLACE) else ():
            operand = use.window.tensor
            source = self.body.producers.get(operand)
            if (
                source is not None
                and (self.op.paces[source], self.op.rings[source]) == (pace, ring)
                and (operand.type.shape, operand.type.itemsize)
                == (result.type.shape, result.type.itemsize)
                and self._is_brief(source)
                and self._last_reader(source) == step
                and all(
                    each.is_replaceable and each.window == (operand, pace, operand, pace)
                    for each in reads
                    if each.window.root is operand
                )
            ):
                return self.views[operand.name].buffer
        return None

    def contract(self) -> Contract:
        result = self.body.outputs[0]
        step = self.body.producers[result]
        in_place, leads = [], {}
        # What a stream's caller is given is in no memory that could hold an operand first.
        is_handed_over = isinstance(self.body.nodes[step].op, WriteOutput)
        for index, operand in enumerate(() if is_handed_over else self.body.inputs):
            reads = [use for use in self.uses if use.window.root is operand]
            if self._can_replace(step, operand, reads):
                in_place.append(index)
            lead = max((self._lead(step, use) for use in reads), default=0)
            if lead < result.type.nbytes:
                leads[index] = max(lead, 0)
        return replace(
            LOOP_CONTRACT,
            in_place=tuple(in_place),
            leads=leads,
            wanted_scratch_bytes=max(each.wanted_scratch_bytes for each in self.needs),
        )

    def _can_replace(self, step: int, operand: Tensor, reads: list[_Use]) -> bool:
        """Whether each piece of the step's result is written where `operand` is finished with."""
        pace, result = self.op.paces[step], self.body.nodes[step].results[0].type
        assert pace is not None
        if (operand.type.shape, operand.type.itemsize) != (result.shape, result.itemsize):
            return False
        if self.views[operand.name].layout != self.views[self.body.outputs[0].name].layout:
            return False
        for use in reads:
            taken, is_direct = use.window.pace, use.window.tensor is operand
            is_own = use.step == step and use.is_replaceable and is_direct
            is_own &= taken == (None if pace.summed else pace)
            if use.step == step and not is_own and not self.needs[step].interleaves:
                return False
            for piece, pending in self._meetings(step, use, is_own):
                if taken is None or pace.summed or not is_direct or taken.axis != pace.axis:
                    return False
                if pace.span(piece)[1] > taken.span(pending)[0]:
                    return False
        return True

    def _lead(self, step: int, use: _Use) -> int:
        """The furthest that the step's result gets ahead of the bytes that are still to be read."""
        written = windows(self.op, step)[-1]
        last = self._extent(use.window, use.count - 1)[0]
        ahead = (
            self._extent(written, piece)[1] - min(self._extent(use.window, pending)[0], last)
            for piece, pending in self._meetings(step, use, False)
        )
        return max(ahead, default=0)

    def _extent(self, window: TensorWindows, piece: int) -> tuple[int, int]:
        kind, (offset, strides) = window.tensor.type, self.views[window.tensor.name].layout
        if window.pace is not None:
            start, stop = window.pace.span(piece)
            kind = part_type(kind, window.pace.axis, start, stop)
            offset += start * strides[window.pace.axis]
        low, high = geometry.extent(kind, Layout(offset, strides))
        return fixed(low), fixed(high)

    def _meetings(self, step: int, use: _Use, is_replaced: bool) -> Iterator[tuple[int, int]]:
        """Pieces of a step, each with the first piece of `use` that is then still to be read.

        Between those that are given, both advance evenly.
        """
        pace, reader = self.op.paces[step], self.op.paces[use.step]
        assert pace is not None and reader is not None
        taken = use.window.pace or reader
        clipped = (max(taken.again, 0) // taken.step + 2) * reader.every
        near = (clipped + math.lcm(pace.every, reader.every)) // pace.every + 2
        trips = (pace.delay, pace.last_trip, reader.delay, reader.trip(use.count - 1))
        centres = [(trip - pace.delay) // pace.every for trip in trips]
        has_run = use.step < step or is_replaced
        for piece in {piece for at in centres for piece in range(at - near, at + near + 1)}:
            pending = max(-((reader.delay - pace.trip(piece) - has_run) // reader.every), 0)
            if 0 <= piece < pace.count and pending < use.count:
                yield piece, pending


def idles(ring: Ring, pace: Pace, readers: Sequence[Pace]) -> bool:
    """Whether it is a line buffer that needs room for a piece only while a trip uses it."""
    is_line_buffer = ring.pieces == 1 and ring.turns != "never"
    return is_line_buffer and all(is_in_step(each, pace) for each in readers)


def is_in_step(reader: Pace, writer: Pace) -> bool:
    """Whether the reader runs only in trips in which the writer does, or would."""
    return reader.every % writer.every == 0 == (reader.delay - writer.delay) % writer.every


def _buffer_lead(node: Node, contract: Contract, index: int, run: Run) -> int | None:
    operand, result = run.tracks[index], run.tracks[-1]
    if index not in contract.leads or operand is None or result is None:
        return None
    for tensor, track in ((node.operands[index], operand), (node.results[0], result)):
        kind = tensor.type
        if track.advance or not is_dense(kind.shape, track.byte_strides, kind.itemsize):
            return None
    return contract.leads[index] + result.at(0) - operand.at(0)


def _is_usable(node: Node, contract: Contract, index: int, track: Track) -> bool:
    is_read = index < len(node.operands)
    kind = (node.operands[index] if is_read else node.results[0]).type
    accepts: Accepts = contract.reads_operand(index) if is_read else contract.writes
    strides = tuple(stride // kind.itemsize for stride in track.byte_strides)
    amounts = (track.byte_offset, track.advance, track.modulus, track.phase)
    is_aligned = not any(each % contract.alignment for each in amounts)
    return is_aligned and (is_dense(kind.shape, strides) or accepts(kind.shape, strides))
