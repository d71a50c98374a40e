"""The candidates that the search may choose from, estimated only once the peak comes near them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from ir.errors import UnsupportedError
from ir.graph import Tensor
from passes.tile import estimate, timetable
from passes.tile.baseline import Baseline
from passes.tile.chain import Chain, chains_to
from passes.tile.measure import loop_peak
from passes.tile.segment import Estimate, Segment, TileSize
from passes.tile.tuning import TUNING
from passes.tile.unrolled import estimate as unrolled_estimate
from passes.tile.unrolled import timetable as unrolled_timetable

_Row = tuple[TileSize, Estimate]


@dataclass(frozen=True)
class Candidate:
    segment: Segment
    estimate: Estimate
    row: int
    """Among the candidates of its sink."""


class Candidates:
    """Those that end at one step, as columns."""

    def __init__(self, rows: list[tuple[Chain, TileSize, Estimate]]) -> None:
        self._rows = rows
        self.firsts = np.array([estimate.first for _, _, estimate in rows])
        self.peaks = np.array([estimate.peak for _, _, estimate in rows])
        self.costs = np.array([estimate.costs for _, _, estimate in rows], float)
        self.is_measured = np.zeros(len(rows), bool)

    def __iter__(self) -> Iterator[Candidate]:
        return map(self.candidate, range(len(self._rows)))

    def candidate(self, row: int) -> Candidate:
        chain, tile_size, estimate = self._rows[row]
        return Candidate(Segment(chain, estimate.first, tile_size), estimate, row)

    def correct(self, candidate: Candidate, peak: int) -> None:
        """Take a measured peak, and expect a like error however finely the steps are divided."""
        segment, error = candidate.segment, peak - candidate.estimate.peak
        for row in np.flatnonzero((self.firsts == segment.first) & ~self.is_measured):
            chain, _, estimate = self._rows[row]
            if chain is segment.chain:
                scaled = error * estimate.peak // max(candidate.estimate.peak, 1)
                self.peaks[row] = max(self.peaks[row], estimate.peak + min(error, scaled))
        self.peaks[candidate.row] = peak


class Catalogue:
    def __init__(self, base: Baseline) -> None:
        self.base = base
        self.by_sink: dict[int, Candidates] = {}
        self.met_recompute_cap = False
        """Whether a candidate was cut short because it alone would recompute too much."""
        self._visited: set[int] = set()
        self._known: dict[Hashable, tuple[int, list[_Row]]] = {}
        self._signatures: dict[Chain, Hashable] = {}
        self._measured: dict[Hashable, int] = {}
        self._effort = 0.0
        self._untiled_peak = max(base.loads)

    def cover(self, limit: int) -> None:
        """Add the candidates that could bring the steps that are above `limit` down to it."""
        for sink in self._sinks(limit):
            if sink not in self._visited and self._effort < TUNING.estimates:
                self._visited.add(sink)
                chains = chains_to(self.base, sink)
                if rows := [(chain, *row) for chain in chains for row in self._rows(chain)]:
                    self.by_sink[sink] = Candidates(rows)

    def measure(self, candidate: Candidate) -> bool:
        """Replace a loop's estimate with what it takes when planned. False if that was done."""
        segment = candidate.segment
        chain, size = segment.chain, segment.tile_size
        candidates = self.by_sink[chain.sink]
        if not self.base.costs.loops or candidates.is_measured[candidate.row]:
            return False
        key = (self._signatures[chain], chain.sink - segment.first, size)
        if key not in self._measured:
            try:
                self._measured[key] = loop_peak(self.base, segment, candidate.estimate)
            except UnsupportedError:
                self._measured[key] = -1
        candidates.is_measured[candidate.row] = True
        if self._measured[key] < 0:
            candidates.peaks[candidate.row] = 2 * self._untiled_peak
        else:
            candidates.correct(candidate, self._measured[key])
        return True

    @property
    def measurements(self) -> int:
        return len(self._measured)

    def correct(self, candidate: Candidate, peak: int) -> None:
        self.by_sink[candidate.segment.chain.sink].correct(candidate, peak)

    def withdraw(self, candidate: Candidate) -> None:
        self.correct(candidate, 2 * self._untiled_peak)

    def _sinks(self, limit: int) -> Iterator[int]:
        """A region is only worth prolonging to a step that leaves less in memory."""
        base = self.base
        lowest, hot = 0, -TUNING.overrun_steps - 1
        for step, load in enumerate(base.loads):
            if load > limit:
                lowest, hot = limit, step
            left = base.live[step + 1]
            if step - hot <= TUNING.overrun_steps and left <= lowest and not base.is_free(step):
                yield step
                # Just after a peak, steps that leave as much often work in place on its result.
                lowest = left if step - hot <= 2 else left - 1

    def _rows(self, chain: Chain) -> list[_Row]:
        """Repeated layers are estimated once."""
        key = self._signatures[chain] = self._signature(chain)
        self._effort += len(chain.members) * TUNING.walk_effort
        if key not in self._known:
            self._known[key] = chain.sink, list(self._estimated(chain))
            self._effort += len(self._known[key][1])
        sink, rows = self._known[key]
        shift = chain.sink - sink
        return [
            (tile_size, each._replace(first=each.first + shift))
            for tile_size, each in rows
            if each.peak < self._untiled_peak
        ]

    def _estimated(self, chain: Chain) -> Iterator[_Row]:
        base, most_bytes = self.base, self._untiled_peak
        most_products = base.prober.settings.max_recompute * base.multiply_accumulates
        if base.costs.loops:
            sizes = timetable.tile_sizes(chain, 2 * most_bytes)
            found = ((size, estimate.estimates(base, chain, size, most_bytes)) for size in sizes)
        else:
            sizes = unrolled_timetable.tile_sizes(chain)
            found = (
                (size, unrolled_estimate.estimates(base, chain, size, most_products))
                for size in sizes
            )
        for size, each in found:
            for row in each:
                if row.costs.multiply_accumulates > most_products:
                    self.met_recompute_cap = True
                    break
                yield size, row

    def _signature(self, chain: Chain) -> Hashable:
        """Equal for chains whose estimates are."""
        base = self.base
        numbers: dict[Tensor, int] = {}

        def describe(tensor: Tensor) -> Hashable:
            number = numbers.setdefault(tensor, len(numbers))
            kept = tensor in chain.outliving and not tensor.is_constant
            return number, tensor.type.dtype, tensor.type.shape, base.arena_bytes(tensor), kept

        steps: list[object] = []
        for step in range(min(chain.members), chain.sink + 1):
            node, division = base.graph.nodes[step], chain.members.get(step)
            role = (type(node.op), division.cut, division.axis) if division else step in chain.early
            tensors = tuple(map(describe, (*node.operands, *node.results)))
            steps.append((role, tensors, base.live[step], base.loads[step]))
        return tuple(steps)
