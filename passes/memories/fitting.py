"""Choosing what to tile and what to copy, so that a graph fits its memories with least traffic."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

from ir.errors import UnsupportedError
from ir.graph import Graph
from ir.op import JoinOp, ViewOp
from passes.allocate.search import Arrangement, allocated, arrange, scheduled
from passes.memories.copies import isolated, promising_copies, with_copy
from passes.memories.refusal import refusal
from passes.memories.regions import LoopSearch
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


class _Trial(NamedTuple):
    traffic: int
    plan: MemoryPlan
    spreader: Spreader


def fit_memories(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """Of plans with equal traffic the first is kept, so nothing is tiled or copied for no gain."""
    fitter = _Fitter(target, settings)
    required = [name for each in settings.memories for name in each.required]
    for arrangement in fitter.tilings(graph):
        fitter.attempt(arrangement)
        if required:
            apart = reduce(isolated, required, arrangement.draft.graph)
            fitter.attempt(fitter.arranged(apart, arrangement.draft.tiling))
        if fitter.best and not fitter.best.traffic:
            break
    if fitter.best is None:
        raise refusal(fitter.spreaders, fitter.smallest, settings)
    fitter.try_copies()
    return fitter.best.spreader.spread(settings.memories, polish=True) or fitter.best.plan


def _round_sizes(limit: int) -> list[int]:
    """Loops are chosen for each of these, so more memory only ever adds to what is tried."""
    sizes = (leading << shift for shift in range(4, 60) for leading in (4, 5, 6, 7))
    return list(takewhile(lambda size: size <= limit, sizes))[::-1]


def _least_traffic(graph: Graph, settings: Settings, fast: int) -> int:
    """What kernels read and write of the tensors that are too large for the fast memory."""
    outside = {*graph.inputs, *graph.outputs} if settings.boundary.caller_inputs else set()
    outside.update(each for state in graph.states for each in (state.current, state.next))
    return sum(
        tensor.type.nbytes
        for node in graph.nodes
        if not isinstance(node.op, ViewOp | JoinOp)
        for tensor in (*node.operands, *node.results)
        if not tensor.is_constant and tensor not in outside and tensor.type.nbytes > fast
    )


class _Fitter:
    def __init__(self, target: Target, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self.best: _Trial | None = None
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
        regions = LoopSearch(base, fast, sum(each.capacity_bytes for each in settings.memories))
        for chosen in filter(None, dict.fromkeys(map(regions.choose, _round_sizes(fast)))):
            with suppress(UnsupportedError):
                graph = with_loops(base, [each.segment for each in chosen])
                if self.best and _least_traffic(graph, settings, fast) >= self.best.traffic:
                    continue
                tiled = self.arranged(graph, None)
                tiling = trade(base, tiled.draft, chosen, untiled_bytes)
                yield replace(tiled, draft=replace(tiled.draft, tiling=tiling))

    def attempt(self, arrangement: Arrangement) -> None:
        self.settings.progress(f"spreading {arrangement.lower_bound_bytes:,} bytes over memories")
        spreader = Spreader(arrangement, self.target, self.settings)
        self.spreaders.append(spreader)
        found = spreader.spread(self.settings.memories)
        if found and (self.best is None or slow_traffic(found) < self.best.traffic):
            self.best = _Trial(slow_traffic(found), found, spreader)

    def try_copies(self) -> None:
        tried: set[str] = set()
        while self.best and len(tried) < _MOST_COPIES_TRIED:
            plan = self.best.plan
            copy = next((each for each in promising_copies(plan) if each[0] not in tried), None)
            if copy is None:
                return
            tried.add(copy[0])
            self.attempt(self.arranged(with_copy(plan.graph, *copy), plan.tiling))

    def arranged(self, graph: Graph, tiling: Tiling | None) -> Arrangement:
        # Another order would put each copy where it does the least for a single arena.
        settings = replace(self.settings, without=self.settings.without | {Technique.REORDER})
        found = allocated(graph, self.target, settings)[1]
        return replace(found, draft=replace(found.draft, tiling=tiling))
