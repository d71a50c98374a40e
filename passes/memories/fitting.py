"""Choosing what to tile and what to copy, so that a graph fits its memories with least traffic."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from ir.errors import UnsupportedError
from ir.graph import Graph
from passes.allocate.search import Arrangement, allocated, arrange, scheduled
from passes.memories.copies import isolated, promising_copies, with_copy
from passes.memories.refusal import refusal
from passes.memories.regions import Regions
from passes.memories.spread import Spreader, room_in
from passes.memories.traffic import slow_traffic
from passes.plan import MemoryPlan, Tiling
from passes.settings import Settings, Technique
from passes.target import Target
from passes.tile import fit
from passes.tile.baseline import Baseline
from passes.tile.emit import with_loops
from passes.tile.probe import Prober
from passes.tile.trade import trade

_MOST_COPIES_TRIED = 8
_SHARES_OF_FAST = (1, 0.9, 0.75, 0.5)


class _Trial(NamedTuple):
    traffic: int
    plan: MemoryPlan
    spreader: Spreader


def fit_memories(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """Of plans with equal traffic the first is kept, so nothing is tiled or copied for no gain."""
    fitter = _Fitter(target, settings)
    best: _Trial | None = None
    required = [name for each in settings.memories for name in each.required]
    for arrangement in fitter.tilings(graph):
        best = _better(best, fitter.attempt(arrangement))
        if required:
            apart = reduce(isolated, required, arrangement.draft.graph)
            best = _better(best, fitter.attempt(fitter.arranged(apart, arrangement.draft.tiling)))
        if best and not best.traffic:
            break
    if best is None:
        raise refusal(fitter.spreaders, fitter.smallest, settings)
    best = fitter.with_copies(best)
    return best.spreader.spread(settings.memories, polish=True) or best.plan


def _better(best: _Trial | None, other: _Trial | None) -> _Trial | None:
    return other if best is None or (other and other.traffic < best.traffic) else best


class _Fitter:
    def __init__(self, target: Target, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self.spreaders: list[Spreader] = []
        """Of the graphs that would be tried whatever the sizes of the memories."""
        self.smallest: MemoryPlan
        """The smallest plan for one arena."""

    def tilings(self, graph: Graph) -> Iterator[Arrangement]:
        target, settings = self.target, self.settings
        untiled, arrangement = allocated(graph, target, settings)
        self.smallest = untiled
        yield arrangement
        if not settings.uses(Technique.TILING) or not graph.nodes:
            return
        self.smallest = fit(graph, target, replace(settings, budget="min"))
        fast = room_in(settings.memories[0], untiled, target.alignment)
        if self.smallest.arena_bytes <= fast:
            within = fit(graph, target, replace(settings, budget=fast))
            yield self.arranged(within.graph, within.tiling)
        yield self.arranged(self.smallest.graph, self.smallest.tiling)
        lasting = len(self.spreaders)
        yield from self._for_traffic(scheduled(graph, target, settings), untiled.arena_bytes, fast)
        del self.spreaders[lasting:]

    def _for_traffic(self, graph: Graph, untiled_bytes: int, fast: int) -> Iterator[Arrangement]:
        target, settings = self.target, self.settings
        base = Baseline(graph, arrange(graph, target, settings), Prober(target, settings))
        regions = Regions(base, fast, sum(each.capacity_bytes for each in settings.memories))
        # Estimates may be a little low, so loops are also chosen as if there were less.
        choices = (regions.choose(int(fast * share)) for share in _SHARES_OF_FAST)
        for chosen in filter(None, dict.fromkeys(choices)):
            with suppress(UnsupportedError):
                tiled = self.arranged(with_loops(base, [each.segment for each in chosen]), None)
                tiling = trade(base, tiled.draft, chosen, untiled_bytes)
                yield replace(tiled, draft=replace(tiled.draft, tiling=tiling))

    def attempt(self, arrangement: Arrangement) -> _Trial | None:
        self.settings.progress(f"spreading {arrangement.lower_bound_bytes:,} bytes over memories")
        spreader = Spreader(arrangement, self.target, self.settings)
        self.spreaders.append(spreader)
        found = spreader.spread(self.settings.memories)
        return None if found is None else _Trial(slow_traffic(found), found, spreader)

    def with_copies(self, best: _Trial) -> _Trial:
        tried: set[str] = set()
        for _ in range(_MOST_COPIES_TRIED):
            untried = (each for each in promising_copies(best.plan) if each[0] not in tried)
            for name, step in islice(untried, 1):
                tried.add(name)
                copied = self.arranged(with_copy(best.plan.graph, name, step), best.plan.tiling)
                best = _better(best, self.attempt(copied)) or best
        return best

    def arranged(self, graph: Graph, tiling: Tiling | None) -> Arrangement:
        # Another order would put each copy where it does the least for a single arena.
        settings = replace(self.settings, without=self.settings.without | {Technique.REORDER})
        found = allocated(graph, self.target, settings)[1]
        return replace(found, draft=replace(found.draft, tiling=tiling))
