"""Choosing candidates: for a limit on the peak, the cheapest way through the graph within it."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate, Catalogue
from passes.tile.segment import Costs
from passes.tile.tuning import TUNING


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


@dataclass(frozen=True)
class Allowance:
    """The most that tiling may add."""

    time: float
    multiply_accumulates: float

    @staticmethod
    def of(base: Baseline) -> "Allowance":
        costs, settings = base.costs, base.prober.settings
        time = ((settings.max_slowdown or costs.max_slowdown) - 1) * max(sum(base.times), 1)
        if settings.max_slowdown is None:
            time = max(time, TUNING.free_steps * costs.per_step)
        return Allowance(time, settings.max_recompute * base.multiply_accumulates)

    def less(self, spent: Costs) -> "Allowance":
        products = self.multiply_accumulates - spent.multiply_accumulates
        return Allowance(self.time - spent.time, products)


class Search:
    def __init__(self, base: Baseline, allowance: Allowance) -> None:
        self.base, self.allowance = base, allowance
        self.catalogue = Catalogue(base)
        self.stopped_by: Cap | None = None
        """The cap, if any, that kept the last choice from going lower."""
        self._lowest_peak = max(base.loads)

    def choice(self, aim: int | None, tried: Container[object]) -> Choice | None:
        """The fastest that promises `aim`, or without one, the smallest."""
        if not self.base.costs.loops:
            choices = (each for each in self._series() if each.key not in tried)
            if aim is None:
                return min(choices, key=lambda each: each.size, default=None)
            return next((each for each in choices if each.size <= aim), None)
        most = self.catalogue.measurements + TUNING.measurements
        while True:
            choice = self._lowest() if aim is None else self._allowed(aim)
            if choice is None or self.catalogue.measurements >= most:
                break
            if not sum(map(self.catalogue.measure, choice.chosen)):
                break
        return choice if choice and choice.key not in tried else None

    def _series(self) -> Iterator[Choice]:
        """By falling peak. Where the runtime keeps bytes for each piece, any may be smallest."""
        peak = max(self.base.loads)
        while peak > 0 and (choice := self._allowed(_below(peak, TUNING.descent))):
            yield choice
            peak = choice.peak

    def _lowest(self) -> Choice | None:
        """Estimates have changed little since the last call, so it starts from what that found."""
        top, limit, share = max(self.base.loads), self._lowest_peak, TUNING.descent
        while (best := self._allowed(limit)) is None and limit < top:
            limit, share = min(int(limit * (1 + share)) + 1, top), share * 2
        if best is None:
            return None
        share = 1 / 8 if limit == top else share
        while best.peak > 0:
            limit = _below(best.peak, share)
            if lower := self._allowed(limit):
                best = lower
            elif limit == best.peak - 1:
                break
            else:
                share = share / 4 if share > TUNING.descent else 0
        self._lowest_peak = best.peak
        return best if best.chosen else None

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
        hopeful.sort(key=lambda each: (each.estimate.resident, each.estimate.costs.time))
        taken: set[int] = set()
        chosen = []
        for candidate in hopeful:
            steps = candidate.segment.steps
            if taken.isdisjoint(steps) and max(self.base.loads[step] for step in steps) > peak:
                taken.update(steps)
                chosen.append(candidate)
        return sorted(chosen, key=lambda candidate: candidate.segment.first)

    def _allowed(self, limit: int) -> Choice | None:
        """Recomputation that passes its allowance is made dearer, until a choice keeps to it."""
        self.base.prober.settings.progress(f"tiling: looking for a peak within {limit:,} bytes")
        self.catalogue.cover(limit)
        per_product, self.stopped_by = 0.0, None
        for _ in range(4):
            choice = self._cheapest(limit, per_product)
            if choice is None:
                self.stopped_by = Cap.RECOMPUTATION if self.catalogue.met_recompute_cap else None
                return None
            if choice.costs.time > self.allowance.time:
                self.stopped_by = self.stopped_by or Cap.TIME
                return None
            if choice.costs.multiply_accumulates <= self.allowance.multiply_accumulates:
                self.stopped_by = None
                return choice
            self.stopped_by = Cap.RECOMPUTATION
            per_product = max(per_product * 4096, self.base.costs.per_multiply_accumulate * 4)
        return None

    def _cheapest(self, limit: int, per_product: float) -> Choice | None:
        """A shortest path over the cuts between steps, by single steps and by candidates."""
        loads = self.base.loads
        weights = np.array([1.0, TUNING.per_overhead_byte, per_product, 0.0])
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


def _below(peak: int, share: float) -> int:
    return min(int(peak * (1 - share)), peak - 1)
