"""Meeting a budget: choose on estimates, allocate for real, correct the estimates, and repeat."""

from dataclasses import dataclass, replace

from ir.graph import Graph
from passes.allocate import allocate, arrange, scheduled
from passes.plan import MemoryPlan
from passes.settings import Settings, Technique
from passes.target import Target
from passes.tile.baseline import Baseline
from passes.tile.measure import region_heights
from passes.tile.probe import Prober
from passes.tile.rewrite import rewrite
from passes.tile.search import Choice, Search
from passes.tile.trade import budget_error, trade

# Effort is counted in steps allocated, not seconds, so that the result is repeatable.
_MAX_EFFORT = 16_000
_EFFORT_PER_TRIAL = 1_000


@dataclass(frozen=True)
class _Trial:
    plan: MemoryPlan
    size: int
    """The arena and the target's overhead: what a budget counts."""


def fit(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """The fastest plan found within `settings.budget`, or for "min", the smallest."""
    goal = settings.budget if isinstance(settings.budget, int) else None
    untiled = allocate(graph, target, settings)
    best = _Trial(untiled, untiled.arena_bytes + target.overhead_bytes(untiled.graph))
    is_met = goal is not None and best.size <= goal
    if not is_met and graph.nodes and settings.uses(Technique.TILING):
        order = scheduled(graph, target, settings)
        base = Baseline(order, arrange(order, target, settings), Prober(target, settings))
        best = _Fitter(base, best).fit(goal)
    if goal is not None and best.size > goal:
        raise budget_error(best.plan, best.size, goal, settings)
    return best.plan


class _Fitter:
    def __init__(self, base: Baseline, untiled: _Trial) -> None:
        self.base, self.untiled = base, untiled
        self.target, self.settings = base.prober.target, base.prober.settings
        self.search = Search(base)

    def fit(self, goal: int | None) -> _Trial:
        if goal is None:
            return self._refine(None, None, _MAX_EFFORT)
        best = self._refine(goal, goal, _MAX_EFFORT // 2)
        if best.size > goal:
            # Retracing the search for the smallest plan means that its size is always met.
            self.search.catalogue.forget_corrections()
            best = min(self._refine(None, goal, _MAX_EFFORT), best, key=lambda each: each.size)
        return best

    def _refine(self, aim: int | None, goal: int | None, effort: int) -> _Trial:
        """Try choices that promise `aim`, or the least, until one meets `goal` or none promises."""
        best = self.untiled
        tried: set[tuple[tuple[int, int], ...]] = set()
        while effort > 0 and (goal is None or best.size > goal):
            self.settings.progress(f"tiling: choosing regions, {best.size:,} bytes so far")
            choice = self._choose(aim, best.size, tried)
            if choice is None:
                break
            tried.add(choice.key)
            effort -= _EFFORT_PER_TRIAL + choice.steps
            trial = self._try(choice)
            if trial is not None and trial.size < best.size:
                best = trial
        return best

    def _choose(
        self, aim: int | None, to_beat: int, tried: set[tuple[tuple[int, int], ...]]
    ) -> Choice | None:
        smallest = None
        for choice in self.search.choices():
            if choice.key in tried or choice.size >= to_beat:
                continue
            if aim is not None and choice.size <= aim:
                return choice
            smallest, to_beat = choice, choice.size
        return smallest if aim is None else None

    def _try(self, choice: Choice) -> _Trial | None:
        target, catalogue = self.target, self.search.catalogue
        regions = [option.region for option in choice.options]
        message = f"tiling: trying {len(regions)} region(s) for about {choice.size:,} bytes"
        settings = replace(self.settings, progress=lambda _: self.settings.progress(message))
        graph = target.lower(rewrite(self.base.graph, regions))
        refused = {n.tile.region for n in graph.nodes if n.tile and not target.supports(n)}
        for number in refused:
            catalogue.withdraw(choice.options[number])
        if refused:
            return None
        plan = allocate(graph, target, settings)
        if plan.arena_bytes > choice.peak:
            for number, height in region_heights(plan, target, settings).items():
                catalogue.correct(choice.options[number], height)
        plan = replace(plan, tiling=trade(self.base, choice, plan, self.untiled.size))
        return _Trial(plan, plan.arena_bytes + target.overhead_bytes(plan.graph))
