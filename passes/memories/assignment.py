"""Giving each buffer a memory: dynamic programming over the steps, on sizes and traffic alone.

A state is the memories of the buffers that outlive a step. That is exact while the states are few
enough to keep, as they are in most networks. Buffers that live for one step, such as a loop's
rings, are then packed into the room that is left.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from passes.placement import Overlap
from passes.plan import PlannedBuffer

_MOST_STATES = 256
_MOST_WORK = 400_000
"""States times steps."""


@dataclass(frozen=True, slots=True)
class Item:
    buffer: PlannedBuffer
    """At offset 0."""
    traffic_bytes: int
    memory: int | None = None
    """The one that it must be in."""

    def bytes_at(self, step: int) -> int:
        start, stop = self.buffer.taken_at(step) or (0, 0)
        return stop - start


class _Path(NamedTuple):
    cost: int
    chosen: tuple[tuple[int, int], ...]
    """The latest items, each with its memory."""
    before: "_Path | None"


_States = dict[tuple[int, ...], _Path]


def assign(
    items: Sequence[Item], overlaps: Sequence[Overlap], capacities: Sequence[int]
) -> list[int] | None:
    """Each item's memory, such that no step needs more than there is. None if none is found."""
    born: dict[int, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        born[item.buffer.lower].append(index)
    overlapping: dict[int, list[Overlap]] = defaultdict(list)
    for overlap in overlaps:
        overlapping[items[overlap.below].buffer.lower].append(overlap)
    paired = {index for each in overlaps for index in (each.below, each.above)}
    steps = max((item.buffer.upper for item in items), default=0)
    search = _Search(items, capacities, max(min(_MOST_STATES, _MOST_WORK // max(steps, 1)), 8))
    for step in range(steps):
        brief = [i for i in born[step] if items[i].buffer.upper == step + 1 and i not in paired]
        for index in born[step]:
            if index not in brief:
                search.add(index, step, overlapping[step])
        search.finish_step(step, brief, overlapping[step])
        if not search.states:
            return None
    memories, path = [0] * len(items), search.states.get(())
    while path:
        for index, memory in path.chosen:
            memories[index] = memory
        path = path.before
    return memories


class _Search:
    def __init__(self, items: Sequence[Item], capacities: Sequence[int], width: int) -> None:
        self.items, self.capacities, self.width = items, capacities, width
        self.live: list[int] = []
        self.states: _States = {(): _Path(0, (), None)}

    def add(self, index: int, step: int, overlaps: Sequence[Overlap]) -> None:
        item = self.items[index]
        self.live.append(index)
        self.states = {
            (*state, memory): _Path(
                path.cost + memory * item.traffic_bytes, ((index, memory),), path
            )
            for state, path in self.states.items()
            for memory in _homes(item, self.capacities)
        }
        if len(self.states) > self.width:
            self._narrow(dict(self._rooms(step, overlaps)))

    def finish_step(self, step: int, brief: Sequence[int], overlaps: Sequence[Overlap]) -> None:
        staying = [at for at, i in enumerate(self.live) if self.items[i].buffer.upper > step + 1]
        packed = lru_cache(maxsize=None)(lambda room: _pack(self.items, brief, room))
        following: _States = {}
        for state, room in self._rooms(step, overlaps):
            if (packing := packed(room)) is not None:
                path, key = self.states[state], tuple(state[at] for at in staying)
                cost = path.cost + packing.cost
                if key not in following or cost < following[key].cost:
                    following[key] = _Path(cost, packing.chosen, path) if brief else path
        self.live, self.states = [self.live[at] for at in staying], following

    def _rooms(
        self, step: int, overlaps: Sequence[Overlap]
    ) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Each state that fits, with the bytes that it leaves free in each memory."""
        sizes = [self.items[index].bytes_at(step) for index in self.live]
        shared = []
        for each in overlaps:
            if each.below in self.live and each.above in self.live:
                below, above = self.live.index(each.below), self.live.index(each.above)
                shared.append((below, above, min(sizes[below] - max(each.lead, 0), sizes[above])))
        for state in self.states:
            room, saved = list(self.capacities), [0] * len(self.capacities)
            for memory, nbytes in zip(state, sizes, strict=True):
                room[memory] -= nbytes
            for below, above, nbytes in shared:
                if state[below] == state[above]:
                    saved[state[below]] = max(saved[state[below]], nbytes)
            left = tuple(map(sum, zip(room, saved, strict=True)))
            if min(left) >= 0:
                yield state, left

    def _narrow(self, rooms: dict[tuple[int, ...], tuple[int, ...]]) -> None:
        """The cheapest states may all be dead ends, so some stay for the room that they leave."""
        cheapest = sorted(rooms, key=lambda state: self.states[state].cost)
        kept = cheapest[: self.width // 2]
        for memory in range(len(self.capacities)):
            roomiest = sorted(cheapest, key=lambda state: -rooms[state][memory])
            kept += roomiest[: max(self.width // 2 // len(self.capacities), 1)]
        self.states = {state: self.states[state] for state in kept}


def _homes(item: Item, room: Sequence[int]) -> list[int]:
    allowed = range(len(room)) if item.memory is None else [item.memory]
    return [memory for memory in allowed if item.buffer.nbytes <= room[memory]]


def _pack(items: Sequence[Item], brief: Sequence[int], room: tuple[int, ...]) -> _Path | None:
    """The least cost for each amount of room left, a buffer at a time, largest first."""
    packings = {room: _Path(0, (), None)}
    for index in sorted(brief, key=lambda each: -items[each].buffer.nbytes):
        item, following = items[index], dict[tuple[int, ...], _Path]()
        for left, packing in packings.items():
            for home in _homes(item, left):
                rest = (*left[:home], left[home] - item.buffer.nbytes, *left[home + 1 :])
                cost = packing.cost + home * item.traffic_bytes
                if rest not in following or cost < following[rest].cost:
                    following[rest] = _Path(cost, (*packing.chosen, (index, home)), None)
        # An even sample by room, since the cheapest so far have the least for what is to come.
        kept = sorted(following)[:: 1 + len(following) // _MOST_STATES]
        packings = {left: following[left] for left in kept}
    return min(packings.values(), key=lambda packing: packing.cost, default=None)
