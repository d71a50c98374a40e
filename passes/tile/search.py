"""Choosing regions: for a limit on the peak, the cheapest way through the graph that keeps to it.

Lowering the limit step by step gives a series of ever smaller and slower choices.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from passes.tile.baseline import Baseline
from passes.tile.catalogue import Catalogue, Option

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
    options: tuple[Option, ...]
    peak: int
    overhead_bytes: int
    time: float
    multiply_accumulates: int
    steps: int

    @property
    def size(self) -> int:
        return self.peak + self.overhead_bytes

    @property
    def key(self) -> tuple[tuple[int, int], ...]:
        return tuple((option.region.chain.sink, option.row) for option in self.options)


class Search:
    def __init__(self, base: Baseline) -> None:
        self.base = base
        self.catalogue = Catalogue(base)
        settings, costs = base.prober.settings, base.costs
        self._max_products = settings.max_recompute * base.multiply_accumulates
        self._max_time = max(
            (costs.max_slowdown - 1) * sum(base.times), _FREE_STEPS * costs.step_ns
        )

    def choices(self) -> Iterator[Choice]:
        """By falling peak, until no more can be gained within the limits."""
        peak = max(self.base.loads)
        while peak > 0:
            limit = min(int(peak * (1 - _DESCENT)), peak - 1)
            self.catalogue.cover(limit)
            choice = self._within_limits(limit)
            if choice is None:
                return
            yield choice
            peak = choice.peak

    def _within_limits(self, limit: int) -> Choice | None:
        """Whatever goes past its own limit is made dearer, until a choice keeps to them all."""
        costs = self.base.costs
        product_ns = step_ns = 0.0
        for _ in range(8):
            choice = self._cheapest(limit, product_ns, step_ns)
            if choice is None or choice.time > self._max_time:
                return None
            if choice.multiply_accumulates > self._max_products:
                product_ns = max(product_ns * 64, costs.multiply_accumulate_ns * 4)
            elif choice.steps > _MAX_ADDED_STEPS:
                step_ns = max(step_ns * 8, costs.step_ns * 4)
            else:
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
            shelf = self.catalogue.shelves.get(step)
            if shelf is not None and len(rows := np.flatnonzero(shelf.peaks <= limit)):
                totals = cheapest[shelf.firsts[rows]] + np.maximum(shelf.costs[rows] @ weights, 1)
                if totals.min() < cheapest[step + 1]:
                    cheapest[step + 1], taken[step] = totals.min(), int(rows[totals.argmin()])
        return self._trace(taken) if np.isfinite(cheapest[-1]) else None

    def _trace(self, taken: dict[int, int]) -> Choice:
        options: list[Option] = []
        peak, step = 0, len(self.base.loads) - 1
        while step >= 0:
            if step in taken:
                shelf = self.catalogue.shelves[step]
                options.append(shelf.option(taken[step]))
                peak, step = max(peak, int(shelf.peaks[taken[step]])), options[-1].region.first
            else:
                peak = max(peak, self.base.loads[step])
            step -= 1
        found = [option.estimate for option in options]
        return Choice(
            tuple(reversed(options)),
            peak,
            self.base.overhead_bytes + sum(each.overhead_bytes for each in found),
            sum(each.time for each in found),
            sum(each.multiply_accumulates for each in found),
            sum(each.steps for each in found),
        )
