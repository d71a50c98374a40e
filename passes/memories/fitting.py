"""Choosing what to tile and what to copy, so that a graph fits its memories with least traffic."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from ir.errors import BudgetError
from ir.graph import Graph
from passes.allocate.search import allocate
from passes.memories.copies import isolated, promising_copies, with_copy
from passes.memories.refusal import refusal
from passes.memories.spread import Spreader, room_in
from passes.memories.traffic import slow_traffic
from passes.plan import MemoryPlan
from passes.settings import Settings, Technique
from passes.target import Target
from passes.tile import fit

_MOST_COPIES_TRIED = 8


class _Trial(NamedTuple):
    traffic: int
    plan: MemoryPlan
    spreader: Spreader


def fit_memories(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """Of plans with equal traffic the first is kept, so nothing is tiled or copied for no gain."""
    fitter = _Fitter(target, settings)
    best: _Trial | None = None
    for plan in fitter.tilings(graph):
        best = _better(best, fitter.attempt(plan))
        if any(each.required for each in settings.memories):
            best = _better(best, fitter.attempt(fitter.with_required_isolated(plan)))
        if best and not best.traffic:
            break
    if best is None:
        raise refusal(fitter.spreaders, settings)
    best = fitter.with_copies(best)
    return best.spreader.spread(settings.memories, polish=True) or best.plan


def _better(best: _Trial | None, other: _Trial | None) -> _Trial | None:
    return other if best is None or (other and other.traffic < best.traffic) else best


class _Fitter:
    def __init__(self, target: Target, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self.spreaders: list[Spreader] = []

    def tilings(self, graph: Graph) -> Iterator[MemoryPlan]:
        target, settings = self.target, self.settings
        untiled = allocate(graph, target, settings)
        yield untiled
        if not settings.uses(Technique.TILING):
            return
        smallest = fit(graph, target, replace(settings, budget="min"))
        fastest = room_in(settings.memories[0], untiled, target.alignment)
        if smallest.arena_bytes <= fastest:
            with suppress(BudgetError):
                yield fit(graph, target, replace(settings, budget=fastest))
        yield smallest

    def attempt(self, plan: MemoryPlan) -> _Trial | None:
        self.settings.progress(f"spreading {plan.arena_bytes:,} bytes over the memories")
        spreader = Spreader(plan, self.target, self.settings)
        self.spreaders.append(spreader)
        found = spreader.spread(self.settings.memories)
        return None if found is None else _Trial(slow_traffic(found), found, spreader)

    def with_required_isolated(self, plan: MemoryPlan) -> MemoryPlan:
        names = (name for each in self.settings.memories for name in each.required)
        return self._changed(plan, reduce(isolated, names, plan.graph))

    def with_copies(self, best: _Trial) -> _Trial:
        tried: set[str] = set()
        for _ in range(_MOST_COPIES_TRIED):
            untried = (each for each in promising_copies(best.plan) if each[0] not in tried)
            for name, step in islice(untried, 1):
                tried.add(name)
                copied = self._changed(best.plan, with_copy(best.plan.graph, name, step))
                best = _better(best, self.attempt(copied)) or best
        return best

    def _changed(self, plan: MemoryPlan, graph: Graph) -> MemoryPlan:
        # Another order would put each copy where it does the least for a single arena.
        settings = replace(self.settings, without=self.settings.without | {Technique.REORDER})
        return replace(allocate(graph, self.target, settings), tiling=plan.tiling)
