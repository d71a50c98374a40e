"""The regions that the search may choose from, estimated only once the peak comes near them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from ir.graph import Tensor
from passes.tile.baseline import Baseline, multiply_accumulates
from passes.tile.chain import Chain, chains_to
from passes.tile.estimate import Estimate, estimates
from passes.tile.rewrite import Segment
from passes.tile.timetable import Entry, TileSize, tile_sizes, timetable

_MAX_REGION_PIECES = 3000
# A region ends at most this many steps after the last one that needs it.
_MAX_OVERRUN = 24
# Effort is counted in estimates, not seconds, so that the result is repeatable.
_MAX_ESTIMATES = 24_000
_WALK_EFFORT = 0.2

_Row = tuple[TileSize, Estimate]


@dataclass(frozen=True)
class Candidate:
    segment: Segment
    estimate: Estimate
    row: int
    """Among the candidates of its sink."""


class Candidates:
    """The regions that end at one step, as columns."""

    def __init__(self, rows: list[tuple[Chain, TileSize, Estimate]]) -> None:
        self._rows = rows
        self.firsts = np.array([estimate.first for _, _, estimate in rows])
        self.peaks = np.array([estimate.peak for _, _, estimate in rows])
        self.costs = np.array([estimate.costs for _, _, estimate in rows], float)

    def __iter__(self) -> Iterator[Candidate]:
        return map(self.candidate, range(len(self._rows)))

    def candidate(self, row: int) -> Candidate:
        chain, tile_size, estimate = self._rows[row]
        return Candidate(Segment(chain, estimate.first, tile_size), estimate, row)

    def correct(self, candidate: Candidate, peak: int) -> None:
        """Take a region's measured peak, and expect a like error however finely it is divided."""
        error = peak - candidate.estimate.peak
        for row, (chain, _, estimate) in enumerate(self._rows):
            if chain is candidate.segment.chain and estimate.first == candidate.segment.first:
                scaled = error * estimate.peak // max(candidate.estimate.peak, 1)
                self.peaks[row] = max(self.peaks[row], estimate.peak + min(error, scaled))
        self.peaks[candidate.row] = peak


class Catalogue:
    def __init__(self, base: Baseline) -> None:
        self.base = base
        self.by_sink: dict[int, Candidates] = {}
        self.met_recompute_cap = False
        """Whether a region was cut short because it alone would recompute too much."""
        self._visited: set[int] = set()
        self._known: dict[Hashable, tuple[int, list[_Row]]] = {}
        self._counted: set[Hashable] = set()
        self._effort = 0.0
        self._untiled_peak = max(base.loads)

    def cover(self, limit: int) -> None:
        """Add the regions that could bring the steps that are above `limit` down to it."""
        for sink in self._sinks(limit):
            if sink not in self._visited and self._effort < _MAX_ESTIMATES:
                self._visited.add(sink)
                chains = chains_to(self.base, sink)
                if rows := [(chain, *row) for chain in chains for row in self._rows(chain)]:
                    self.by_sink[sink] = Candidates(rows)

    def correct(self, candidate: Candidate, peak: int) -> None:
        self.by_sink[candidate.segment.chain.sink].correct(candidate, peak)

    def withdraw(self, candidate: Candidate) -> None:
        self.correct(candidate, 2 * self._untiled_peak)

    def forget_corrections(self) -> None:
        """Start afresh. Estimates that were made are reused, but their effort counts again."""
        self.by_sink.clear()
        self._visited.clear()
        self._counted.clear()
        self._effort = 0.0

    def _sinks(self, limit: int) -> Iterator[int]:
        """A region is only worth prolonging to a step that leaves less in memory."""
        base = self.base
        lowest, hot = 0, -_MAX_OVERRUN - 1
        for step, load in enumerate(base.loads):
            if load > limit:
                lowest, hot = limit, step
            left = base.live[step + 1]
            if step - hot <= _MAX_OVERRUN and left <= lowest and not base.is_view(step):
                yield step
                # Just after a peak, steps that leave as much often work in place on its result.
                lowest = left if step - hot <= 2 else left - 1

    def _rows(self, chain: Chain) -> list[_Row]:
        """Repeated layers are estimated once."""
        key = self._signature(chain)
        self._effort += len(chain.members) * _WALK_EFFORT
        if key not in self._known:
            ways = tile_sizes(chain, self.base.costs.line_buffers, 2 * self._untiled_peak)
            self._known[key] = (
                chain.sink,
                [row for way in ways for row in self._estimate(chain, way)],
            )
        sink, rows = self._known[key]
        if key not in self._counted:
            self._counted.add(key)
            self._effort += len(rows)
        shift = chain.sink - sink
        return [
            (tile_size, each._replace(first=each.first + shift))
            for tile_size, each in rows
            if each.peak < self._untiled_peak
        ]

    def _estimate(self, chain: Chain, tile_size: TileSize) -> list[_Row]:
        entries: list[Entry] = []
        pieces = products = 0
        most_products = self.base.prober.settings.max_recompute * self.base.multiply_accumulates
        for entry in timetable(chain, tile_size):
            division = chain.members[entry.step]
            pieces += len(entry.pieces.times)
            again = int(entry.pieces.sizes.sum()) - division.cut.length
            products += multiply_accumulates(division.node) * again // division.cut.length
            self.met_recompute_cap |= products > most_products
            if pieces > _MAX_REGION_PIECES or products > most_products:
                break
            entries.append(entry)
        if not entries or len(entries[0].pieces.times) < 2:
            return []
        return [(tile_size, each) for each in estimates(self.base, chain, entries)]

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
