"""Choosing the loops that keep the most bytes out of slow memory: a shortest path over the steps.

A budget asks for the lowest peak, and leaves all else whole. Here a loop is worth having wherever
its rings fit in fast memory and the tensors that they replace do not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ir.graph import Tensor
from passes.tile.baseline import Baseline
from passes.tile.catalogue import Candidate
from passes.tile.chain import Chain, chains_to
from passes.tile.estimate import estimates
from passes.tile.search import Allowance
from passes.tile.segment import Segment
from passes.tile.timetable import tile_sizes
from passes.tile.tuning import TUNING

_MOST_SPILLED = 2
"""A loop is considered while its rings take no more than this many times the fast memory."""


@dataclass(frozen=True, slots=True)
class _Option:
    candidate: Candidate
    ends: tuple[int, ...]
    """The sizes of its operands and results, smallest first."""
    inner_bytes: int
    """What goes through its rings."""
    passed: tuple[int, ...]
    """The steps within it that run whole."""


class LoopSearch:
    def __init__(self, base: Baseline, fast_bytes: int, total_bytes: int) -> None:
        self.base, self.total_bytes = base, total_bytes
        self.allowance = Allowance.of(base)
        self.options: dict[int, list[_Option]] = {}
        effort = 0
        for sink in self._sinks():
            if effort < TUNING.estimates:
                chains = chains_to(base, sink)
                found = [each for chain in chains for each in self._options(chain, fast_bytes)]
                self.options[sink] = found
                effort += len(found)

    def choose(self, fast_bytes: int) -> tuple[Candidate, ...]:
        """Time only decides between choices of equal traffic."""
        whole = [self._whole_cost(step, fast_bytes) for step in range(len(self.base.loads))]
        best: list[tuple[tuple[float, float], tuple[Candidate, ...]]] = [((0, 0), ())]
        for sink, cost in enumerate(whole):
            (traffic, time), chosen = best[sink]
            best.append(((traffic + cost, time), chosen))
            for option in self.options.get(sink, ()):
                estimate = option.candidate.estimate
                if estimate.own > _MOST_SPILLED * fast_bytes:
                    continue
                (traffic, time), chosen = best[estimate.first]
                traffic += _slow_bytes(option.ends, fast_bytes - estimate.own)
                traffic += option.inner_bytes * max(1 - fast_bytes / max(estimate.own, 1), 0)
                traffic += sum(whole[step] for step in option.passed)
                total = (traffic, time + max(estimate.costs.time, 1))
                if total < best[-1][0] and total[1] <= self.allowance.time:
                    best[-1] = total, (*chosen, option.candidate)
        return best[-1][1]

    def _sinks(self) -> Iterator[int]:
        """No loop ends where the next step, or the last, would leave less to write."""
        base = self.base
        for step in range(len(base.loads)):
            before, left, *after = base.live[step : step + 3]
            is_crest = bool(after) and before < left > after[0]
            if not is_crest and not base.is_free(step):
                yield step

    def _options(self, chain: Chain, fast_bytes: int) -> Iterator[_Option]:
        most, shapes = _MOST_SPILLED * fast_bytes, dict(self._shapes(chain))
        for size in tile_sizes(chain, most):
            for estimate in estimates(self.base, chain, size, most):
                # Work that is done again would have to be rationed among all the loops.
                if estimate.own > most or estimate.costs.multiply_accumulates > 0:
                    break
                if estimate.peak <= self.total_bytes:
                    candidate = Candidate(Segment(chain, estimate.first, size), estimate, 0)
                    yield _Option(candidate, *shapes[estimate.first])

    def _shapes(
        self, chain: Chain
    ) -> Iterator[tuple[int, tuple[tuple[int, ...], int, tuple[int, ...]]]]:
        """For each first step, the fields of an option that don't depend on the tile size."""
        base, inner, passed = self.base, 0, list[int]()
        operands: set[Tensor] = set()
        results: list[Tensor] = []
        for step in range(chain.sink, min(chain.members) - 1, -1):
            node = base.graph.nodes[step]
            if step not in chain.members:
                passed.append(step)
                continue
            (result,) = node.results
            operands = operands - {result} | {t for t in node.operands if not t.is_constant}
            if result in chain.results:
                results.append(result)
            elif step not in chain.views:
                inner += result.type.nbytes * (1 + len(base.graph.readers[result]))
            yield step, (self._sizes((*operands, *results)), inner, tuple(passed))

    def _whole_cost(self, step: int, fast_bytes: int) -> float:
        base, node = self.base, self.base.graph.nodes[step]
        if base.loads[step] > self.total_bytes:
            return float(sum(base.loads))
        if base.is_free(step) or base.loads[step] <= fast_bytes:
            return 0
        sizes = self._sizes([t for t in (*node.operands, *node.results) if not t.is_constant])
        return _slow_bytes(sizes, fast_bytes - base.temporary_bytes(step))

    def _sizes(self, tensors: Sequence[Tensor]) -> tuple[int, ...]:
        in_arena = (t for t in tensors if self.base.arena_bytes(self.base.roots[t]))
        return tuple(sorted(each.type.nbytes for each in in_arena))


def _slow_bytes(sizes: Sequence[int], room: int) -> int:
    """Of tensors that are each passed over once, those that find no room in fast memory."""
    for index, nbytes in enumerate(sizes):
        room -= nbytes
        if room < 0:
            return sum(sizes[index:])
    return 0
