"""Meeting a budget: choose on estimates, allocate for real, correct the estimates, and repeat.

Whether a budget can be met is always decided by the search for the smallest plan, which takes the
same course whatever the budget. So a budget is met if, and only if, that plan is within it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ir.errors import UnsupportedError
from ir.graph import Graph
from passes.allocate.search import Arrangement, allocated, arrange, scheduled
from passes.plan import MemoryPlan
from passes.settings import UNCAPPED, Settings, Technique
from passes.target import Target
from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate
from passes.tile.emit import with_loops
from passes.tile.measure import heights
from passes.tile.probe import Prober
from passes.tile.search import Allowance, Cap, Choice, Search
from passes.tile.segment import Costs
from passes.tile.trade import budget_error, trade
from passes.tile.tuning import TUNING
from passes.tile.unrolled.emit import unrolled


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

    @property
    def time(self) -> float:
        return sum(each.estimate.costs.time for each in self.chosen)


def fit(graph: Graph, target: Target, settings: Settings) -> MemoryPlan:
    """The fastest plan found within `settings.budget`, or for "min", the smallest."""
    goal = settings.budget if isinstance(settings.budget, int) else None
    best = untiled = _allocated(graph, target, settings)
    fitters: list[_Fitter] = []
    if not untiled.meets(goal) and graph.nodes and settings.uses(Technique.TILING):
        for trial in _descent(graph, Prober(target, settings), untiled, fitters):
            best = trial
            if best.meets(goal):
                break
    if goal is not None and best.size > goal:
        cap = next((each.cap for each in reversed(fitters) if each.cap), None)
        raise budget_error(best.plan, best.size, goal, cap, target, settings)
    for fitter in fitters if goal is not None else ():
        if quick := next((each for each in fitter.trials(goal, None) if each.meets(goal)), None):
            best = min(quick, best, key=lambda each: each.time)
            break
    return best.plan


def _descent(
    graph: Graph, prober: Prober, untiled: _Trial, fitters: list["_Fitter"]
) -> Iterator[_Trial]:
    """Ever smaller plans. `fitters` gets each search as it begins."""
    size = untiled.size
    # The order that is best for whole tensors may part the nodes that tile well together.
    for order in dict.fromkeys((scheduled(graph, prober.target, prober.settings), graph)):
        base = _baseline(order, prober)
        if fitters and base.graph.nodes == fitters[0].search.base.graph.nodes:
            continue
        fitter: _Fitter | None = _Fitter(Search(base, Allowance.of(base)), base, untiled)
        while fitter is not None:
            fitters.append(fitter)
            for trial in fitter.trials(None, size):
                size = trial.size
                yield trial
            fitter = fitter.inner(size)


class _Fitter:
    def __init__(
        self, search: Search, base: Baseline, untiled: _Trial, outer: Sequence[Candidate] = ()
    ) -> None:
        """The search's graph is that of `base`, already tiled by the regions in `outer`."""
        self.search, self.base, self.untiled, self.outer = search, base, untiled, outer
        self.target, self.settings = search.base.prober.target, search.base.prober.settings
        self.cap: Cap | None = None
        self.was_too_slow = False

    def trials(self, aim: int | None, size: int | None) -> Iterator[_Trial]:
        """Of choices that promise `aim`, or the least. Each is below the last, and `size`."""
        tried: set[object] = set()
        effort, long_shots = TUNING.trial_effort, TUNING.long_shots
        while effort > 0:
            choice = self.search.choice(aim, tried)
            self.cap = Cap.TIME if self.was_too_slow else self.search.stopped_by
            if choice is None or (size and choice.size > size * (1 + TUNING.estimate_error)):
                return
            long_shots -= bool(size and choice.size >= size)
            if long_shots < 0:
                return
            tried.add(choice.key)
            effort -= TUNING.effort_per_trial + len(self.search.base.loads) + choice.costs.steps
            trial = self._try(choice)
            if trial is not None and (size is None or trial.size < size):
                size = trial.size
                yield trial

    def inner(self, size: int) -> "_Fitter | None":
        """A search within the pieces of unrolled regions, if that could get below `size`."""
        base = self.search.base
        outer = [] if self.outer else self.search.outer_candidates(size - base.overhead_bytes)
        graph = outer and self._tiled(outer)
        if not graph:
            return None
        allowance = self.search.allowance.less(Costs.total([c.estimate.costs for c in outer]))
        return _Fitter(Search(_baseline(graph, base.prober), allowance), base, self.untiled, outer)

    def _tiled(self, chosen: Sequence[Candidate]) -> Graph | None:
        """None if the target lacks a kernel for some piece, though it had for samples."""
        base, segments = self.search.base, [each.segment for each in chosen]
        if base.costs.loops:
            try:
                return with_loops(base, segments)
            except UnsupportedError:
                return None
        graph = self.target.lower(unrolled(base.graph, segments, len(self.outer)))
        refused = {n.tile.region for n in graph.nodes if n.tile and not self.target.supports(n)}
        for number, candidate in enumerate(chosen, len(self.outer)):
            if number in refused:
                self.search.catalogue.withdraw(candidate)
        return None if refused else graph

    def _try(self, choice: Choice) -> _Trial | None:
        graph = self._tiled(choice.chosen)
        if graph is None:
            return None
        message = f"tiling: trying {len(choice.chosen)} region(s) for about {choice.size:,} bytes"
        settings = replace(self.settings, progress=lambda _: self.settings.progress(message))
        trial = _allocated(graph, self.target, settings)
        if trial.plan.arena_bytes > choice.peak:
            segments = dict(enumerate((each.segment for each in choice.chosen), len(self.outer)))
            found = heights(self.search.base, trial.arrangement, segments)
            for candidate, height in zip(choice.chosen, found, strict=True):
                self.search.catalogue.correct(candidate, height)
        chosen = (*self.outer, *choice.chosen)
        tiling = trade(self.base, trial.plan, chosen, self.untiled.size, self.untiled.plan)
        # A finished plan may tell more of its time than the search knew.
        if tiling.estimated_slowdown > (self.settings.max_slowdown or UNCAPPED):
            self.was_too_slow = True
            return None
        return replace(trial, plan=replace(trial.plan, tiling=tiling), chosen=chosen)


def _allocated(graph: Graph, target: Target, settings: Settings) -> _Trial:
    plan, arrangement = allocated(graph, target, settings)
    return _Trial(plan, arrangement, target.budgeted_bytes(plan))


def _baseline(graph: Graph, prober: Prober) -> Baseline:
    return Baseline(graph, arrange(graph, prober.target, prober.settings), prober)
