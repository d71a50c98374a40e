"""Meeting a budget: choose on estimates, allocate for real, correct the estimates, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ir.graph import Graph
from passes.allocate.search import Arrangement, allocated, arrange, scheduled
from passes.plan import MemoryPlan
from passes.settings import Settings, Technique
from passes.target import Target
from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate
from passes.tile.estimate import Costs
from passes.tile.measure import region_heights
from passes.tile.probe import Prober
from passes.tile.rewrite import rewrite
from passes.tile.search import Allowance, Cap, Choice, Search
from passes.tile.trade import budget_error, trade

# Effort is counted in steps allocated, not seconds, so that the result is repeatable.
_MAX_EFFORT = 12_000
_EFFORT_PER_TRIAL = 1_000
# Estimates err both ways, so a few choices are tried that seem a little worse than the best.
_LONG_SHOTS = 2
_ESTIMATE_ERROR = 0.04


@dataclass(frozen=True)
class _Trial:
    plan: MemoryPlan
    arrangement: Arrangement
    size: int
    """The arena and the target's overhead: what a budget counts."""
    chosen: tuple[Candidate, ...] = ()
    """In the order of their region numbers."""

    def meets(self, goal: int | None) -> bool:
        return goal is not None and self.size <= goal


def fit(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """The fastest plan found within `settings.budget`, or for "min", the smallest."""
    goal = settings.budget if isinstance(settings.budget, int) else None
    best = untiled = _allocated(graph, target, settings)
    cap = None
    if not untiled.meets(goal) and graph.nodes and settings.uses(Technique.TILING):
        prober = Prober(target, settings)
        base = _baseline(scheduled(graph, target, settings), prober)
        best, cap = _tiled(base, untiled, goal)
        if best.chosen:
            tiling = trade(base, best.chosen, untiled.size)
            best = replace(best, plan=replace(best.plan, tiling=tiling))
    if goal is not None and best.size > goal:
        raise budget_error(best.plan, best.size, goal, cap, target, settings)
    return best.plan


def _tiled(base: Baseline, untiled: _Trial, goal: int | None) -> tuple[_Trial, Cap | None]:
    """Tile once. If that is not enough, tile the pieces of some regions again.

    Also gives the cap that stopped the search, if one did.
    """
    search = Search(base, Allowance.of(base))
    best = _Fitter(search).fit(untiled, goal)
    if best.meets(goal):
        return best, None
    outer = search.outer_candidates(best.plan.arena_bytes)
    graph = base.prober.target.lower(
        rewrite(base.graph, [candidate.segment for candidate in outer])
    )
    if not outer or _refused(graph, base.prober.target):
        return best, search.stopped_by
    spent = Costs.total([candidate.estimate.costs for candidate in outer])
    inner = Search(_baseline(graph, base.prober), search.allowance.less(spent))
    best = _Fitter(inner, outer).fit(best, goal)
    return best, inner.stopped_by or search.stopped_by


class _Fitter:
    def __init__(self, search: Search, outer: Sequence[Candidate] = ()) -> None:
        """The search's graph is already tiled by the regions in `outer`."""
        self.search, self.outer = search, outer
        self.target, self.settings = search.base.prober.target, search.base.prober.settings

    def fit(self, best: _Trial, goal: int | None) -> _Trial:
        if goal is None:
            return self._refine(best, None, None, _MAX_EFFORT)
        aimed = self._refine(best, goal, goal, _MAX_EFFORT // 2)
        if aimed.meets(goal):
            return aimed
        # Retracing the search for the smallest plan means that its size is always met.
        self.search.catalogue.forget_corrections()
        return self._refine(best, None, goal, _MAX_EFFORT)

    def _refine(self, best: _Trial, aim: int | None, goal: int | None, effort: int) -> _Trial:
        """Try choices that promise `aim`, or the least, until one meets `goal` or none promises."""
        tried: set[object] = set()
        long_shots = _LONG_SHOTS
        while effort > 0 and not best.meets(goal):
            choices = (each for each in self.search.choices() if each.key not in tried)
            if aim is None:
                choice = min(choices, key=lambda each: each.size, default=None)
            else:
                choice = next((each for each in choices if each.size <= aim), None)
            if choice is None or choice.size > best.size * (1 + _ESTIMATE_ERROR):
                break
            long_shots -= choice.size >= best.size
            if long_shots < 0:
                break
            tried.add(choice.key)
            effort -= _EFFORT_PER_TRIAL + len(self.search.base.loads) + choice.costs.steps
            trial = self._try(choice)
            if trial is not None and trial.size < best.size:
                best = trial
        return best

    def _try(self, choice: Choice) -> _Trial | None:
        target, catalogue = self.target, self.search.catalogue
        chosen = dict(enumerate(choice.chosen, len(self.outer)))
        regions = [candidate.segment for candidate in choice.chosen]
        graph = target.lower(rewrite(self.search.base.graph, regions, len(self.outer)))
        if refused := _refused(graph, target):
            for number in refused.intersection(chosen):
                catalogue.withdraw(chosen[number])
            return None
        message = f"tiling: trying {len(regions)} region(s) for about {choice.size:,} bytes"
        settings = replace(self.settings, progress=lambda _: self.settings.progress(message))
        trial = _allocated(graph, target, settings)
        if trial.plan.arena_bytes > choice.peak:
            for number, height in region_heights(trial.arrangement, chosen).items():
                catalogue.correct(chosen[number], height)
        return replace(trial, chosen=(*self.outer, *choice.chosen))


def _allocated(graph: Graph, target: Target, settings: Settings) -> _Trial:
    plan, arrangement = allocated(graph, target, settings)
    return _Trial(plan, arrangement, target.budgeted_bytes(plan))


def _baseline(graph: Graph, prober: Prober) -> Baseline:
    return Baseline(graph, arrange(graph, prober.target, prober.settings), prober)


def _refused(graph: Graph, target: Target) -> set[int]:
    """The regions with a piece that the target lacks a kernel for, though it had for samples."""
    return {node.tile.region for node in graph.nodes if node.tile and not target.supports(node)}
