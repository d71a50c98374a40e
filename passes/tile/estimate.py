"""A quick estimate of what a loop needs and costs, for every step at which it could start.

Nodes are added one at a time, from the sink backwards. Each turns its result from an operand of
the loop into a ring. Before a loop is chosen, it is planned for real and its estimate replaced.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ir.graph import Tensor
from ir.ops.tiled import Pace, positions_computed
from ir.pieces import Division
from passes.allocate.loops import idles, is_in_step
from passes.tile.baseline import Baseline
from passes.tile.chain import Chain
from passes.tile.nesting import inner_pieces
from passes.tile.segment import Costs, Estimate, TileSize
from passes.tile.timetable import PacedMember, ring_for, timetable


def estimates(base: Baseline, chain: Chain, size: TileSize, most_bytes: int) -> Iterator[Estimate]:
    """Until the rings alone take `most_bytes`."""
    loop, done = _Loop(base, chain, size), chain.sink + 1
    for entry in timetable(chain, size):
        if entry.step == chain.sink and entry.pace and entry.pace.count < 2:
            return
        for step in range(done - 1, entry.step, -1):
            loop.add_whole(step)
        loop.add_member(entry)
        done = entry.step
        if loop.kept_bytes >= most_bytes:
            return
        yield loop.estimate(entry.step)


class _Loop:
    def __init__(self, base: Baseline, chain: Chain, size: TileSize) -> None:
        self.base, self.chain, self.size = base, chain, size
        self.inner_pieces: dict[int, int] = {}
        self.after_bytes = base.live[chain.sink + 1]
        """What is live when the loop has ended."""
        self.awaited: set[Tensor] = set()
        """The roots among that which only the nodes moved behind the loop still need."""
        self.ending: dict[Tensor, list[Pace | None]] = {}
        """The operands that the loop is the last to need, with the windows that it takes."""
        self.result: tuple[Tensor, Pace, int] | None = None
        """The largest, with its bytes."""
        self.whole_peak = 0
        self.kept_bytes = self.idle_bytes = self.most_running = 0
        """What rings hold from trip to trip, their other bytes, and the most of those at a step."""
        self.running: dict[int, int] = defaultdict(int)
        self.time, self.products = 0.0, 0

    def estimate(self, first: int) -> Estimate:
        base = self.base
        ending = sum(map(base.arena_bytes, {base.roots[each] for each in self.ending}))
        resident = self.after_bytes + ending
        # Two line buffers can share the rows that they need only while they are written and read.
        own = self.kept_bytes + max(self.most_running, self.idle_bytes // 2)
        saved = max(map(self._shared_bytes, self.ending), default=0)
        peak = max(resident - saved + own, self.whole_peak)
        costs = Costs(self.time, 0, self.products)
        return Estimate(first, peak, resident, costs, self.whole_peak, own)

    def add_whole(self, step: int) -> None:
        base, node = self.base, self.base.graph.nodes[step]
        own = sum(map(base.arena_bytes, {base.roots.get(t, t) for t in node.operands}))
        self.whole_peak = max(self.whole_peak, own + base.loads[step] - base.live[step])
        made = [each for each in node.results if base.roots[each] is each]
        if step in self.chain.early:
            # What it makes is an operand of the loop, and stays one.
            return
        self.after_bytes -= sum(base.arena_bytes(each) for each in made if self._outlives(each))
        self.whole_peak = max(
            self.whole_peak, self.after_bytes + base.loads[step] - base.live[step]
        )
        for operand in node.operands:
            if not operand.is_constant and not self._outlives(operand):
                self.awaited.add(base.roots[operand])
                self.after_bytes += base.arena_bytes(operand)
                self.ending.pop(operand, None)

    def add_member(self, entry: PacedMember) -> None:
        division, pace = self.chain.members[entry.step], entry.pace
        (result,) = division.node.results
        self.ending.pop(result, None)
        for operand, window in entry.reads:
            if not self._outlives(operand) and self.base.arena_bytes(operand):
                self.ending.setdefault(operand, []).append(window)
        if pace is None:
            return
        self.inner_pieces[entry.step] = inner_pieces(self.chain, entry.step, pace, self.size)
        self._add_work(entry.step, division, pace)
        if result in self.chain.results:
            self._add_result(result, division, pace)
        else:
            self._add_ring(entry, result, pace)

    def _outlives(self, tensor: Tensor) -> bool:
        root = self.base.roots[tensor]
        return self.base.ends[root] > self.chain.sink or root in self.awaited

    def _add_work(self, step: int, division: Division, pace: Pace) -> None:
        prober, positions = self.base.prober, positions_computed(pace)
        self.time += prober.time(division, pace.count, positions) - self.base.times[step]
        products = division.node.multiply_accumulates
        self.products += products * positions // division.cut.length - products
        if self.chain.traits[step].contract.scratch_bytes:
            scratch = prober.scratch_bytes(division, pace.step + max(pace.again, 0))
            self._run(step, step, scratch // self.inner_pieces[step])

    def _add_result(self, result: Tensor, division: Division, pace: Pace) -> None:
        base, node = self.base, division.node
        nbytes = base.arena_bytes(result)
        if base.roots[result] is not result and nbytes:
            self.after_bytes += nbytes * (base.roots[result] in self.chain.results)
        if pace.summed and node.op.finish(node.operand_types, result.type):
            op, indices = node.op.partial(node.operand_types, True, False)
            (totals,) = op.infer(tuple(node.operand_types[index] for index in indices))
            self.after_bytes += totals.nbytes - nbytes
            self.time += base.costs.time(1, totals.nbytes)
            nbytes = totals.nbytes
        if self.result is None or nbytes > self.result[2]:
            self.result = result, pace, nbytes

    def _add_ring(self, entry: PacedMember, result: Tensor, pace: Pace) -> None:
        readers = [each for _, each in entry.readers]
        ring, row = ring_for(pace, readers), _row_bytes(result, pace)
        last, nbytes = max(step for step, _ in entry.readers), ring.positions(pace) * row
        if ring.turns != "never":
            laps = pace.count // ring.pieces
            self.time += self.base.costs.turn_time(laps, laps * (ring.before + ring.after) * row)
        if idles(ring, pace, readers):
            self.kept_bytes += nbytes - pace.step * row
            self.idle_bytes += pace.step * row
            self._run(entry.step, last, pace.step * row)
        elif ring.keeps_rows or not all(is_in_step(each, pace) for each in readers):
            self.kept_bytes += nbytes
        else:
            steps = (entry.step, *(step for step, _ in entry.readers))
            if (inner := min(self.inner_pieces[step] for step in steps)) > 1:
                nbytes //= inner
                self.time += self.base.costs.time(len(steps) * pace.count * inner, 0)
            is_replaced = len(readers) == 1 and self._is_in_place(last, result)
            self._run(entry.step, last - is_replaced, nbytes)

    def _is_in_place(self, step: int, operand: Tensor) -> bool:
        node, traits = self.chain.members[step].node, self.chain.traits[step]
        indices = (index for index, each in enumerate(node.operands) if each is operand)
        return node.results[0] not in self.chain.results and any(map(traits.is_in_place, indices))

    def _run(self, first: int, last: int, nbytes: int) -> None:
        for step in range(first, last + 1):
            self.running[step] += nbytes
            self.most_running = max(self.most_running, self.running[step])

    def _shared_bytes(self, operand: Tensor) -> int:
        """What is saved by writing the largest result over what the loop has read of `operand`."""
        base, windows = self.base, self.ending[operand]
        assert self.result is not None
        result, pace, nbytes = self.result
        if pace.summed:
            is_addend = self.chain.members[self.chain.sink].node.operands[-1] is operand
            return nbytes * (is_addend and len(windows) == 1 and operand.type == result.type)
        taken = [each for each in windows if each]
        if len(taken) < len(windows):
            return 0
        lead = _lead(pace, _row_bytes(result, pace), taken, operand)
        is_alike = (operand.type.shape, operand.type.nbytes) == (result.type.shape, nbytes)
        if is_alike and all(each.axis == pace.axis for each in taken):
            return nbytes - max(lead - pace.step * _row_bytes(result, pace), 0)
        ends = ((result, pace.axis), *((operand, each.axis) for each in taken))
        if not all(base.has_rows(*end, self.chain.has_halos) for end in ends):
            return 0
        return max(min(base.arena_bytes(operand), nbytes - lead), 0)


def _lead(pace: Pace, row: int, windows: Sequence[Pace], operand: Tensor) -> int:
    """The furthest that a result gets ahead of what is still to be read, at either end."""
    leads = [0]
    for taken in windows:
        last = min((taken.last_trip - pace.delay) // pace.every, pace.count - 1)
        for piece in (0, last) if last >= 0 else ():
            pending = max(-((taken.delay - pace.trip(piece)) // taken.every), 0)
            leads.append(
                pace.span(piece)[1] * row - taken.span(pending)[0] * _row_bytes(operand, taken)
            )
    return max(leads)


def _row_bytes(tensor: Tensor, pace: Pace) -> int:
    return tensor.type.nbytes // tensor.type.static_shape[pace.axis]
