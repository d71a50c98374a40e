"""One arrangement of a graph, placed over several memories."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from ir.layout import align
from passes.allocate.scratch import widen_scratch
from passes.allocate.search import Arrangement, placement_problem
from passes.allocate.share.overlap import find_overlaps
from passes.memories.assignment import Item, assign
from passes.memories.traffic import buffer_traffic
from passes.placement import DEFAULT_NODES, Overlap, Solution, place
from passes.plan import MemoryPlan, Role
from passes.settings import DeviceMemory, Settings, Technique
from passes.target import Target

_ROUNDS = 12
"""Of asking for less of a memory, when what fits at every step can't be placed in it."""
_NODES_TO_FIT = DEFAULT_NODES // 50


class Spreader:
    def __init__(self, arrangement: Arrangement, target: Target, settings: Settings) -> None:
        self.target, self.settings, self.contracts = target, settings, arrangement.contracts
        self.overlaps: list[Overlap] = []
        if settings.uses(Technique.OVERLAP):
            self.overlaps = find_overlaps(arrangement.draft, self.contracts)[0]
        self.draft = _with_bodies_in_parts(arrangement.draft, target.alignment)
        self.traffic = buffer_traffic(self.draft)
        self.in_arena = [i for i, b in enumerate(self.draft.buffers) if b.role is Role.ARENA]

    def spread(self, memories: Sequence[DeviceMemory], polish: bool = False) -> MemoryPlan | None:
        """None if it doesn't fit. With `polish`, each memory's part is then made small."""
        items = self._items(memories)
        position = {index: at for at, index in enumerate(self.in_arena)}
        overlaps = [Overlap(position[o.below], position[o.above], o.lead) for o in self.overlaps]
        room = [room_in(each, self.draft, self.target.alignment) for each in memories]
        limits = list(room)
        for attempt in range(_ROUNDS if items is not None and min(room) >= 0 else 0):
            assert items is not None
            # A chain of overlaps drifts downwards, which the sizes at one step don't show.
            homes = assign(items, overlaps if attempt < _ROUNDS // 2 else [], limits)
            if homes is None:
                return None
            members = [
                [index for index, home in zip(self.in_arena, homes, strict=True) if home == memory]
                for memory in range(len(memories))
            ]
            placed = [self._place(*each, polish) for each in zip(members, room, strict=True)]
            excess = [each.height - nbytes for each, nbytes in zip(placed, room, strict=True)]
            if max(excess) <= 0:
                return self._assembled(memories, members, placed)
            limits = [
                limit - min(max(over, 0), max(limit // 16, self.target.alignment))
                for limit, over in zip(limits, excess, strict=True)
            ]
            limits = list(room) if attempt + 1 == _ROUNDS // 2 else limits
        return None

    def _items(self, memories: Sequence[DeviceMemory]) -> list[Item] | None:
        """None if two tensors that must be in different memories share a buffer."""
        required: dict[int, int] = {}
        for at, memory in enumerate(memories):
            for name in memory.required:
                if required.setdefault(self.draft.views[name].buffer, at) != at:
                    return None
        buffers = self.draft.buffers
        return [Item(buffers[i], self.traffic[i], required.get(i)) for i in self.in_arena]

    def _place(self, members: list[int], capacity: int, polish: bool) -> Solution:
        problem = placement_problem(self.draft, members, self.overlaps, self.target.alignment)
        searches = self.settings.uses(Technique.SEARCH)
        found = place(problem, capacity=capacity, nodes=_NODES_TO_FIT * searches)
        if polish and found.height <= capacity and not found.optimal:
            lower = place(problem, nodes=DEFAULT_NODES * searches)
            return lower if lower.height <= found.height else found
        return found

    def _assembled(
        self, memories: Sequence[DeviceMemory], members: list[list[int]], placed: list[Solution]
    ) -> MemoryPlan:
        alignment, buffers = self.target.alignment, list(self.draft.buffers)
        starts = [0, *accumulate(align(each.height, alignment) for each in placed)]
        for memory, (indices, solution) in enumerate(zip(members, placed, strict=True)):
            for index, offset in zip(indices, solution.offsets, strict=True):
                at = starts[memory] + offset
                buffers[index] = replace(buffers[index], offset=at, memory=memory)
        plan = replace(
            self.draft,
            buffers=tuple(buffers),
            arena_bytes=starts[-1],
            lower_bound_bytes=sum(each.lower_bound for each in placed),
            optimal=all(each.optimal for each in placed),
            cuts=tuple(starts[1:-1]),
            memories=tuple(memories),
        )
        return widen_scratch(plan, self.contracts, alignment)


def room_in(memory: DeviceMemory, plan: MemoryPlan, alignment: int) -> int:
    """The bytes that are left for the arena. It is negative if the state doesn't fit."""
    return (memory.capacity_bytes - plan.state_bytes * memory.holds_state) // alignment * alignment


def _with_bodies_in_parts(plan: MemoryPlan, alignment: int) -> MemoryPlan:
    """A loop's rings become buffers of their own, so that they can be in different memories."""
    buffers, steps = list(plan.buffers), list(plan.steps)
    for index, step in enumerate(plan.steps):
        if len(step.bodies) == 1 and step.body_arena is not None:
            body = _in_parts(_without_spare(step.bodies[0]), alignment)
            whole = buffers[step.body_arena]
            first, *others = (replace(whole, nbytes=align(len(p), alignment)) for p in body.parts)
            further = range(len(buffers), len(buffers) + len(others))
            buffers[step.body_arena] = first
            buffers += others
            steps[index] = replace(step, bodies=(body,), further_parts=tuple(further))
    return replace(plan, buffers=tuple(buffers), steps=tuple(steps))


def _without_spare(body: MemoryPlan) -> MemoryPlan:
    """The idle bytes that a scratch was lent would tie its neighbours together."""
    buffers = (replace(b, nbytes=b.nbytes - b.spare_bytes, spare_bytes=0) for b in body.buffers)
    return replace(body, buffers=tuple(buffers))


def _in_parts(body: MemoryPlan, alignment: int) -> MemoryPlan:
    """Cut wherever no buffer lies across."""
    cuts, reached = [], 0
    inside = (each for each in body.buffers if each.role is Role.ARENA and each.nbytes)
    for buffer in sorted(inside, key=lambda each: each.offset):
        if 0 < reached <= buffer.offset and buffer.offset % alignment == 0:
            cuts.append(buffer.offset)
        reached = max(reached, buffer.offset + buffer.nbytes)
    buffers = (
        replace(each, memory=bisect_right(cuts, each.offset)) if each.role is Role.ARENA else each
        for each in body.buffers
    )
    return replace(body, buffers=tuple(buffers), cuts=tuple(cuts))
