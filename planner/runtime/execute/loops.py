"""Running a tiled region's loop with the numpy kernels."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node, Tensor
from ir.ops.streams import Callback, ReadInput
from ir.ops.tiled import Tiled
from passes.loops import Pieces, Run, Track, Turn, loop_calls
from passes.plan import MemoryPlan, Role
from passes.target import LOOP_CONTRACT
from planner.runtime.execute.relocation import constant_track, relocatable
from planner.runtime.execute.streams import Stream
from planner.runtime.memory.buffers import Tensors
from planner.targets.numpy.calls import calls_of
from planner.targets.numpy.kernel import Kernel, Thunk, kernel_for
from planner.targets.numpy.lowering import is_usable

_MOST_KEPT_CALLS = 128
"""Of a piece that runs once. Keeping longer lists would cost much of what tiling has saved."""

WatchPiece = Callable[[Node, int, Tensor, Array], None]
"""Shown each piece that is computed: its whole node, its number, its tensor and the elements."""


def bind_loop(
    op: Tiled,
    plan: MemoryPlan,
    parts: Sequence[Array],
    watch: WatchPiece | None,
    stream: Stream,
    operands: Sequence[Array],
    results: Sequence[Array],
    scratch: Array,
) -> Thunk:
    """`parts` are the bytes of the loop's arena. Pieces use `scratch` if theirs is smaller."""
    buffers = _buffer_bytes(plan, parts, operands, results)
    schedule: list[tuple[int, int, int, Callable[[int], None]]] = []
    for call in loop_calls(op, plan):
        if isinstance(call, Turn):
            # Unlike numpy, this needs no copy where the two ranges overlap.
            room = buffers[call.buffer].data
            move = partial(_move, room[: call.nbytes], room[call.source :][: call.nbytes])
            schedule.append((call.delay, call.every, call.count, move))
            continue
        own = plan.steps[call.step].scratch
        largest = scratch if own is None or buffers[own].size < scratch.size else buffers[own]
        run = _BoundPieces(call, plan, buffers, largest, stream).run
        if watch is not None:
            run = partial(_watched, run, call, buffers, watch)
        schedule.append((call.pace.delay, call.pace.every, call.pace.count, run))
    return partial(_run, op.trips, schedule)


def piece_watcher(
    tensors: Tensors, index: int, watch: WatchPiece
) -> Callable[[int, int], None] | None:
    """For a target that runs the step's loop by itself, and tells of each call and piece."""
    node, step = tensors.memory.graph.nodes[index], tensors.memory.steps[index]
    if not isinstance(node.op, Tiled):
        return None
    parts = [tensors.roots[each].array for each in step.body_buffers]
    ends = ([tensors[t.name].array for t in each] for each in (node.operands, node.results))
    buffers = _buffer_bytes(step.bodies[0], parts, *ends)
    calls = enumerate(loop_calls(node.op, step.bodies[0]))
    pieces = {number: call for number, call in calls if isinstance(call, Pieces)}
    return lambda number, piece: _show(pieces[number], buffers, watch, piece)


def _buffer_bytes(
    plan: MemoryPlan, parts: Sequence[Array], operands: Sequence[Array], results: Sequence[Array]
) -> list[Array]:
    """The memory of each buffer of a loop's body."""
    ends = {Role.INPUT: operands, Role.OUTPUT: results}
    return [
        parts[each.memory][plan.offset_in_part(each) :][: each.nbytes]
        if each.role is Role.ARENA
        else ends[each.role][each.offset].reshape(-1, copy=False).view(np.uint8)
        for each in plan.buffers
    ]


def _show(call: Pieces, buffers: Sequence[Array], watch: WatchPiece, piece: int) -> None:
    """A sum is shown only once it is complete."""
    if call.pace.summed and piece < call.pace.count - 1:
        return
    node, run = call.node(piece), _run_of(call, piece)
    array = _array(node.results[0], run.tracks[-1], piece - run.first, buffers)
    watch(call.division.node, piece, node.results[0], array)


class _BoundPieces:
    """Each run is bound once, so the number of trips costs no memory."""

    __slots__ = ("_bound", "_buffers", "_call", "_plan", "_scratch", "_stream")

    def __init__(
        self,
        call: Pieces,
        plan: MemoryPlan,
        buffers: Sequence[Array],
        scratch: Array,
        stream: Stream,
    ) -> None:
        self._stream = stream
        self._call, self._plan, self._buffers, self._scratch = call, plan, buffers, scratch
        self._bound: dict[int, Callable[[int], object]] = {}

    def run(self, piece: int) -> None:
        run = _run_of(self._call, piece)
        bound = self._bound.get(run.first)
        if bound is None:
            bound = self._bound[run.first] = self._bind(run)
        bound(piece - run.first)

    def _bind(self, run: Run) -> Callable[[int], object]:
        count, buffers = run.stop - run.first, self._buffers
        bind = self._binder(run, run.first)
        first = bind(0)
        moving = [(each, buffers[each.buffer]) for each in run.tracks if each and each.advance]
        if count == 1 and len(calls_of(first)) > _MOST_KEPT_CALLS:
            return lambda index: bind(index)()
        if count == 1 or not (moving or run.varies):
            return lambda index: first()
        if run.varies:
            bind, moving = partial(self._bind_alone, run), [*moving, *self._constant_tracks(run)]
        others = map(bind, range(1, count if run.varies else 2))
        return relocatable(first, others, moving) or (lambda index: bind(index)())

    def _bind_alone(self, run: Run, index: int) -> Thunk:
        return self._binder(run, run.first + index)(index)

    def _constant_tracks(self, run: Run) -> Iterator[tuple[Track, Array]]:
        nodes = (self._call.node(run.first), self._call.node(run.first + 1))
        # Where the operands of a sum's pieces are fewer, those that are cut come first.
        wholes = self._call.division.node.operands
        for piece, following, whole in zip(
            *(node.operands for node in nodes), wholes, strict=False
        ):
            arrays = [each.value for each in (piece, following, whole) if each.value is not None]
            if len(arrays) == 3 and piece is not whole:
                yield constant_track(*arrays)

    def _binder(self, run: Run, piece: int) -> Callable[[int], Thunk]:
        node, buffers = self._call.node(piece), self._buffers
        if isinstance(node.op, Tiled):
            step = self._plan.steps[self._call.step]
            parts = [buffers[each] for each in step.body_buffers]
            kernel = Kernel(
                LOOP_CONTRACT,
                partial(bind_loop, node.op, step.bodies[0], parts, None, self._stream),
            )
        elif isinstance(node.op, Callback):
            theirs = run.tracks[0 if isinstance(node.op, ReadInput) else -1]
            assert theirs is not None
            kernel = self._stream.kernel(node, buffers[theirs.buffer])
        else:
            kernel = kernel_for(node)
        tensors = list(zip((*node.operands, *node.results), run.tracks, strict=True))

        def bind(index: int) -> Thunk:
            arrays = [_array(tensor, track, index, buffers) for tensor, track in tensors]
            for position, operand in enumerate(node.operands if run.varies else ()):
                accepts = kernel.contract.reads_operand(position)
                if operand.value is not None and not is_usable(operand.value, accepts):
                    arrays[position] = operand.value.copy()
            return kernel.bind(arrays[:-1], arrays[-1:], self._scratch)

        return bind


def _run(trips: int, schedule: Sequence[tuple[int, int, int, Callable[[int], None]]]) -> None:
    for trip in range(trips):
        for delay, every, count, call in schedule:
            index, late = divmod(trip - delay, every)
            if not late and 0 <= index < count:
                call(index)


def _move(start: memoryview, end: memoryview, lap: int) -> None:
    start[:] = end


def _watched(
    run: Callable[[int], None],
    call: Pieces,
    buffers: Sequence[Array],
    watch: WatchPiece,
    piece: int,
) -> None:
    run(piece)
    _show(call, buffers, watch, piece)


def _run_of(call: Pieces, piece: int) -> Run:
    return call.runs[bisect_right(call.runs, piece, key=lambda run: run.stop)]


def _array(tensor: Tensor, track: Track | None, index: int, buffers: Sequence[Array]) -> Array:
    if track is None:
        assert tensor.value is not None
        return tensor.value
    kind, memory = tensor.type, buffers[track.buffer]
    return np.ndarray(
        kind.static_shape, kind.dtype.storage, memory, track.at(index), track.byte_strides
    )
