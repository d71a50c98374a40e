"""Choosing regions: for a limit on the peak, the cheapest way through the graph that keeps to it.

Lowering the limit step by step gives a series of ever smaller and slower choices.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate, Catalogue
from passes.tile.estimate import Costs

# Each choice in the series is at least this much smaller than the one before.
_DESCENT = 0.01
# Steps cost planning time and flash, so tiling never adds more than this many.
_MAX_ADDED_STEPS = 6000
# However quick the model, tiling may always add the time of this many steps.
_FREE_STEPS = 200
# A byte that the runtime keeps counts against the budget, so it outweighs any time.
_OVERHEAD_NS = 1e9


@dataclass(frozen=True)
class Choice:
    chosen: tuple[Candidate, ...]
    peak: int
    size: int
    """The peak and the target's overhead."""

    @property
    def costs(self) -> Costs:
        return Costs.total([candidate.estimate.costs for candidate in self.chosen])

    @property
    def key(self) -> tuple[tuple[int, int], ...]:
        return tuple((candidate.segment.chain.sink, candidate.row) for candidate in self.chosen)


class Cap(StrEnum):
    """One part of an `Allowance`."""

    TIME = "run time"
    RECOMPUTATION = "recomputation"
    STEPS = "added steps"


@dataclass(frozen=True)
class Allowance:
    """The most that tiling may add."""

    time: float
    multiply_accumulates: float
    steps: int

    @staticmethod
    def of(base: Baseline) -> "Allowance":
        costs = base.costs
        time = max((costs.max_slowdown - 1) * sum(base.times), _FREE_STEPS * costs.step_ns)
        products = base.prober.settings.max_recompute * base.multiply_accumulates
        return Allowance(time, products, _MAX_ADDED_STEPS)

    def less(self, spent: Costs) -> "Allowance":
        products = self.multiply_accumulates - spent.multiply_accumulates
        return Allowance(self.time - spent.time, products, self.steps - spent.steps)


class Search:
    def __init__(self, base: Baseline, allowance: Allowance) -> None:
        self.base, self.allowance = base, allowance
        self.catalogue = Catalogue(base)
        self.stopped_by: Cap | None = None
        """The cap, if any, that kept the last series of choices from going lower."""

    def choices(self) -> Iterator[Choice]:
        """By falling peak, until no more can be gained within the allowance."""
        peak = max(self.base.loads)
        while peak > 0:
            limit = min(int(peak * (1 - _DESCENT)), peak - 1)
            self.base.prober.settings.progress(f"tiling: looking for a peak below {limit:,} bytes")
            self.catalogue.cover(limit)
            choice = self._allowed(limit)
            if choice is None:
                return
            yield choice
            peak = choice.peak

    def outer_candidates(self, peak: int) -> list[Candidate]:
        """Regions that can't be cut any finer and so stay above `peak`, as attention by head does,
        but hold far less between their pieces: tiling each piece again could get below it.
        """
        hopeful = [
            candidate
            for candidates in self.catalogue.by_sink.values()
            for candidate in candidates
            if candidate.segment.tile_size.is_finest
            and candidate.estimate.peak >= peak > candidate.estimate.resident * 5 // 4
        ]
        hopeful.sort(
            key=lambda candidate: (candidate.estimate.resident, candidate.estimate.costs.time)
        )
        taken: set[int] = set()
        chosen = []
        for candidate in hopeful:
            steps = range(candidate.segment.first, candidate.segment.chain.sink + 1)
            if taken.isdisjoint(steps) and max(self.base.loads[step] for step in steps) > peak:
                taken.update(steps)
                chosen.append(candidate)
        return sorted(chosen, key=lambda candidate: candidate.segment.first)

    def _allowed(self, limit: int) -> Choice | None:
        """Whatever goes past its allowance is made dearer, until a choice keeps to them all."""
        costs, allowance = self.base.costs, self.allowance
        product_ns = step_ns = 0.0
        self.stopped_by = None
        for _ in range(8):
            choice = self._cheapest(limit, product_ns, step_ns)
            if choice is None:
                self.stopped_by = Cap.RECOMPUTATION if self.catalogue.met_recompute_cap else None
                return None
            if choice.costs.time > allowance.time:
                self.stopped_by = self.stopped_by or Cap.TIME
                return None
            if choice.costs.multiply_accumulates > allowance.multiply_accumulates:
                self.stopped_by = Cap.RECOMPUTATION
                product_ns = max(product_ns * 64, costs.multiply_accumulate_ns * 4)
            elif choice.costs.steps > allowance.steps:
                self.stopped_by = Cap.STEPS
                step_ns = max(step_ns * 8, costs.step_ns * 4)
            else:
                self.stopped_by = None
                return choice
        return None

    def _cheapest(self, limit: int, product_ns: float, step_ns: float) -> Choice | None:
        """A shortest path over the cuts between steps, by single steps and by regions."""
        loads = self.base.loads
        weights = np.array([1.0, _OVERHEAD_NS, product_ns, step_ns])
        cheapest = np.full(len(loads) + 1, np.inf)
        cheapest[0] = 0
        taken: dict[int, int] = {}
        for step, load in enumerate(loads):
            if load <= limit:
                cheapest[step + 1] = cheapest[step]
            candidates = self.catalogue.by_sink.get(step)
            if candidates is not None and len(rows := np.flatnonzero(candidates.peaks <= limit)):
                # No region is free, so none is chosen where whole steps would do.
                prices = np.maximum((candidates.costs[rows] * weights).sum(axis=1), 1)
                totals = cheapest[candidates.firsts[rows]] + prices
                if totals.min() < cheapest[step + 1]:
                    cheapest[step + 1], taken[step] = totals.min(), int(rows[totals.argmin()])
        return self._trace(taken) if np.isfinite(cheapest[-1]) else None

    def _trace(self, taken: dict[int, int]) -> Choice:
        chosen: list[Candidate] = []
        peak, step = 0, len(self.base.loads) - 1
        while step >= 0:
            if step in taken:
                candidates = self.catalogue.by_sink[step]
                chosen.append(candidates.candidate(taken[step]))
                peak, step = max(peak, int(candidates.peaks[taken[step]])), chosen[-1].segment.first
            else:
                peak = max(peak, self.base.loads[step])
            step -= 1
        overhead = sum(candidate.estimate.costs.overhead_bytes for candidate in chosen)
        return Choice(tuple(reversed(chosen)), peak, peak + self.base.overhead_bytes + overhead)
