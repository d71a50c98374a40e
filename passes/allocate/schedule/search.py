"""The search for an order: dynamic programming over the sets of finished nodes.

It is exact while those sets are few enough to keep them all, and otherwise keeps the most
promising. A large graph is improved one window of steps at a time, around its peak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ir.graph import Graph
from passes.live_bytes import Loads, loads_of
from passes.plan import MemoryPlan
from passes.settings import Settings
from passes.target import Contract

_WINDOW = 400
_EFFORT = 300_000
"""How many single steps the search may try in all."""


def schedule(
    graph: Graph, draft: MemoryPlan, contracts: Sequence[Contract], settings: Settings
) -> Graph:
    """The graph in an order with a lower peak, or the same graph if none is found."""
    order = best_order(loads_of(graph, contracts, settings, draft))
    if order == list(range(len(order))):
        return graph
    return replace(graph, nodes=tuple(graph.nodes[step] for step in order))


def best_order(model: Loads) -> list[int]:
    count = len(model.tasks)
    if count < 2:
        return list(range(count))
    starts = (list(range(count)), _depth_first(model))
    order = min(starts, key=lambda each: max(model.profile(each)[0]))
    effort = _EFFORT
    while effort > 0:
        during, before = model.profile(order)
        peak = max(during)
        first = max(0, min(during.index(peak) - _WINDOW // 2, count - _WINDOW))
        window = _Stretch(model, order, first, min(first + _WINDOW, count))
        better = window.search(before[first], peak, effort // 2)
        if better is None:
            break
        order[first : first + _WINDOW] = better
        if count <= _WINDOW and not window.was_cut:
            break
        effort -= window.tried + count
    return order


def _depth_first(model: Loads) -> list[int]:
    """An order that follows each task with the readers that it makes ready."""
    readers: list[list[int]] = [[] for _ in model.tasks]
    waiting = [len(task.after) for task in model.tasks]
    for index, task in enumerate(model.tasks):
        for earlier in task.after:
            readers[earlier].append(index)
    stack = [index for index in reversed(range(len(waiting))) if not waiting[index]]
    order = []
    while stack:
        order.append(stack.pop())
        for reader in reversed(readers[order[-1]]):
            waiting[reader] -= 1
            if not waiting[reader]:
                stack.append(reader)
    return order


class _Prefix(NamedTuple):
    peak: int
    live: int
    done: int
    """A bit for each finished task of the window."""
    ready: int
    """A bit for each task that could come next."""
    last: int
    before: "_Prefix | None"


class _Stretch:
    """Steps `[first, stop)` of an order. Reordering them changes nothing outside them."""

    def __init__(self, model: Loads, order: list[int], first: int, stop: int) -> None:
        self.model = model
        self.indices = order[first:stop]
        self.tasks = [model.tasks[index] for index in self.indices]
        position = {index: at for at, index in enumerate(self.indices)}
        read_later = {value for index in order[stop:] for value in model.tasks[index].reads}
        self.needs = [0] * len(self.tasks)
        self.unlocks: list[list[int]] = [[] for _ in self.tasks]
        readers: dict[int, int] = {}
        for at, task in enumerate(self.tasks):
            for earlier in filter(position.__contains__, task.after):
                self.needs[at] |= 1 << position[earlier]
                self.unlocks[position[earlier]].append(at)
            for value in task.reads:
                readers[value] = readers.get(value, 0) | 1 << at
        self.endings = [
            [(value, readers[value]) for value in task.reads if value not in read_later]
            for task in self.tasks
        ]
        self.tried = 0
        self.was_cut = False

    def search(self, live: int, ceiling: int, effort: int) -> list[int] | None:
        """The order with the lowest peak found, if that is below `ceiling`."""
        floor = max(map(self._least_bytes, range(len(self.tasks))))
        ready = sum(1 << at for at, needs in enumerate(self.needs) if not needs)
        prefixes = [_Prefix(floor, live, 0, ready, -1, None)] if floor < ceiling else []
        for remaining in range(len(self.tasks), 0, -1):
            longer: dict[int, _Prefix] = {}
            # Most of the sets lie in the middle levels, so a level may take more than its share.
            allowance = self.tried + 3 * (effort - self.tried) // (remaining + 2)
            for rank, prefix in enumerate(prefixes):
                if rank and self.tried > allowance:
                    self.was_cut = True
                    break
                self._extend(prefix, ceiling, longer)
            prefixes = sorted(longer.values(), key=lambda p: (p.live, p.peak))
        if not prefixes:
            return None
        order, best = [], prefixes[0]
        while best.before is not None:
            order.append(self.indices[best.last])
            best = best.before
        return order[::-1]

    def _least_bytes(self, at: int) -> int:
        """What the task needs in any order."""
        task = self.tasks[at]
        operands = sum(self.model.value_bytes[value] for value in task.reads)
        return self.model.step(task, operands, set(task.reads))[0]

    def _extend(self, prefix: _Prefix, ceiling: int, longer: dict[int, _Prefix]) -> None:
        moves = []
        for at in _set_bits(prefix.ready):
            self.tried += 1
            done = prefix.done | 1 << at
            ending = {value for value, readers in self.endings[at] if readers & done == readers}
            during, live = self.model.step(self.tasks[at], prefix.live, ending)
            if during <= prefix.peak and live <= prefix.live:
                # It raises nothing now and can only help later, so some best order takes it.
                moves = [(at, done, prefix.peak, live)]
                break
            if during < ceiling:
                moves.append((at, done, max(during, prefix.peak), live))
        for at, done, peak, live in moves:
            if done not in longer or peak < longer[done].peak:
                unlocked = (n for n in self.unlocks[at] if self.needs[n] & done == self.needs[n])
                ready = prefix.ready - (1 << at) + sum(1 << each for each in unlocked)
                longer[done] = _Prefix(peak, live, done, ready, at, prefix)


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
