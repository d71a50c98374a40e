"""The bytes that one run reads and writes in each buffer.

A kernel call counts each element of its operands and results once, however often its window
passes over it, and its operands once more each way for a scratch that they go through. The bodies
of If and Loop count as if each ran once, since only a run knows better.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ir.graph import Node
from ir.op import JoinOp, ViewOp
from passes.plan import MemoryPlan, Space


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
        if buffer.space is Space.ARENA:
            totals[buffer.memory] += nbytes
        elif buffer.space is Space.STATE and holders:
            totals[holders[0]] += nbytes
    return totals


def _moved(plan: MemoryPlan, index: int) -> Iterator[tuple[int, int]]:
    node, step = plan.graph.nodes[index], plan.steps[index]
    if step.skipped:
        return
    touched = list(_touched(plan, node))
    yield from touched
    if step.scratch is not None and plan.buffers[step.scratch].nbytes:
        read = sum(each.type.nbytes for each in node.operands if not each.is_constant)
        yield step.scratch, 2 * read
    for body in step.bodies:
        yield from zip(step.body_buffers, memory_traffic(body), strict=True)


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
