"""The bytes that one run reads and writes in each buffer.

A kernel call counts each element of its operands and results once, however often its window
passes over it, and its operands once more each way for a scratch that they go through. The bodies
of If and Loop count as if each ran once, since only a run knows better.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ir.dims import upper
from ir.graph import Node
from ir.op import JoinOp, ViewOp
from ir.ops.tiled import Pace, Tiled, positions_computed
from passes.loops import TensorWindows, Turn, loop_calls, windows
from passes.plan import MemoryPlan, Role


@dataclass(frozen=True)
class MemoryUse:
    name: str
    nbytes: int
    """Its part of the arena."""
    capacity_bytes: int
    traffic_bytes: int
    state_bytes: int
    """Beside that part, if the state was placed there."""


def memory_uses(plan: MemoryPlan) -> tuple[MemoryUse, ...]:
    if not plan.memories:
        return ()
    return tuple(
        MemoryUse(m.name, len(part), m.capacity_bytes, traffic, plan.state_bytes * m.holds_state)
        for m, part, traffic in zip(plan.memories, plan.parts, memory_traffic(plan), strict=True)
    )


def buffer_traffic(plan: MemoryPlan) -> list[int]:
    traffic = [0] * len(plan.buffers)
    for step in range(len(plan.steps)):
        for buffer, nbytes in _moved(plan, step):
            traffic[buffer] += nbytes
    return traffic


def memory_traffic(plan: MemoryPlan) -> list[int]:
    """For each part of the arena. The state counts with the memory that holds it, if one does."""
    return _by_part(plan, buffer_traffic(plan))


def slow_traffic(plan: MemoryPlan) -> int:
    """What the search lowers: a byte counts once in the second memory, twice in the third."""
    return sum(rank * nbytes for rank, nbytes in enumerate(memory_traffic(plan)))


def _by_part(plan: MemoryPlan, traffic: list[int]) -> list[int]:
    totals = [0] * len(plan.parts)
    holders = [index for index, memory in enumerate(plan.memories) if memory.holds_state]
    for buffer, nbytes in zip(plan.buffers, traffic, strict=True):
        if buffer.role is Role.ARENA:
            totals[buffer.memory] += nbytes
        elif buffer.role is Role.STATE and holders:
            totals[holders[0]] += nbytes
    return totals


def _moved(plan: MemoryPlan, index: int) -> Iterator[tuple[int, int]]:
    node, step = plan.graph.nodes[index], plan.steps[index]
    if step.skipped:
        return
    if isinstance(node.op, Tiled):
        yield from _moved_by_loop(plan, index, node.op)
        return
    yield from _touched(plan, node)
    if step.scratch is not None and plan.buffers[step.scratch].nbytes:
        read = sum(each.type.nbytes for each in node.operands if not each.is_constant)
        yield step.scratch, 2 * read
    for body in step.bodies:
        yield from zip(step.body_buffers, memory_traffic(body), strict=True)


def _moved_by_loop(plan: MemoryPlan, index: int, op: Tiled) -> Iterator[tuple[int, int]]:
    node, step = plan.graph.nodes[index], plan.steps[index]
    (body,) = step.bodies
    ends = {Role.INPUT: node.operands, Role.OUTPUT: node.results}
    for inner, nbytes in _moved_within(body, op):
        buffer = body.buffers[inner]
        if buffer.role is Role.ARENA:
            yield step.body_buffers[buffer.memory], nbytes
        elif not (tensor := ends[buffer.role][buffer.offset]).is_constant:
            yield plan.views[tensor.name].buffer, nbytes


def _moved_within(body: MemoryPlan, op: Tiled) -> Iterator[tuple[int, int]]:
    """Rows that neighbouring pieces both read count twice, and so do those that a ring moves."""
    for call in loop_calls(op, body):
        if isinstance(call, Turn):
            yield call.buffer, 2 * call.count * call.nbytes
            continue
        *operands, result = windows(op, call.step)
        read = [(w, _window_bytes(w, call.pace)) for w in operands if not w.tensor.is_constant]
        written = _window_bytes(result, call.pace) * (2 if call.pace.summed else 1)
        yield from ((body.views[w.tensor.name].buffer, n) for w, n in (*read, (result, written)))
        scratch = body.steps[call.step].scratch
        if scratch is not None and body.buffers[scratch].nbytes:
            yield scratch, 2 * sum(nbytes for _, nbytes in read)


def _window_bytes(window: TensorWindows, pieces: Pace) -> int:
    kind = window.tensor.type
    if window.pace is None:
        return kind.nbytes * pieces.count
    return kind.nbytes // upper(kind.shape[window.pace.axis]) * positions_computed(window.pace)


def _touched(plan: MemoryPlan, node: Node) -> Iterator[tuple[int, int]]:
    views = plan.views
    written = [(views[each.name].buffer, each.type.nbytes) for each in node.results]
    read = [(views[t.name].buffer, t.type.nbytes) for t in node.operands if not t.is_constant]
    if isinstance(node.op, ViewOp):
        picked = sum(nbytes for _, nbytes in written)
        read = [(buffer, min(nbytes, picked)) for buffer, nbytes in read]
    elif isinstance(node.op, JoinOp):
        ((result, nbytes),) = written
        in_place = sum(size for buffer, size in read if buffer == result)
        read = [each for each in read if each[0] != result]
        written = [(result, max(nbytes - in_place, 0))]
    yield from (*read, *written)
