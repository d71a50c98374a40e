"""A fast estimate of what a region needs and costs, for every step at which it could start.

The pieces are laid out in the order that they run. Nodes are then added one at a time, from the
sink backwards: each adds the bytes that it writes, and turns its result from an input of the
region into a tensor that only exists in parts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ir.graph import Node, Tensor
from ir.op import JoinOp
from passes.tile.baseline import Baseline
from passes.tile.chain import Chain
from passes.tile.segment import Costs, Estimate, TileSize
from passes.tile.unrolled.holding import assembled, held_in_parts, held_whole
from passes.tile.unrolled.profile import Effect, Phase, Profile, Read, row_bytes
from passes.tile.unrolled.timetable import Integers, TimedMember, timetable

_NEVER = 1 << 60


def estimates(
    base: Baseline, chain: Chain, size: TileSize, most_products: float
) -> Iterator[Estimate]:
    """Up to the first that computes more than `most_products` again."""
    entries: list[TimedMember] = []
    products = 0
    for entry in timetable(chain, size):
        entries.append(entry)
        division = chain.members[entry.step]
        again = int(entry.pieces.sizes.sum()) - division.cut.length
        products += division.node.multiply_accumulates * again // division.cut.length
        if products > most_products:
            break
    if len(entries[0].pieces.times) > 1:
        yield from _Estimator(base, chain, entries).run()


class _Estimator:
    def __init__(self, base: Baseline, chain: Chain, entries: Sequence[TimedMember]) -> None:
        self.base, self.chain = base, chain
        self.entries = {entry.step: entry for entry in entries}
        self.steps = range(entries[-1].step, chain.sink + 1)
        self.slots, self.closing = self._order()
        self.profile = Profile(sum(map(len, self.slots.values())) + 1)
        self.reads: dict[Tensor, list[Read]] = defaultdict(list)
        """By the nodes added so far, the last first."""
        self.inputs: dict[Tensor, Effect] = defaultdict(Effect)

    def run(self) -> Iterator[Estimate]:
        for step in reversed(self.steps):
            if step not in self.entries:
                self._add_whole(step)
                continue
            self._add_member(self.entries[step])
            peak, resident = self.profile.heights(self.slots[self.chain.sink])
            added, live = self.profile.totals, self.base.live[step]
            costs = Costs(added.time, added.overhead_bytes, added.multiply_accumulates, added.steps)
            yield Estimate(step, live + peak, live + resident, costs)

    def _order(self) -> tuple[dict[int, Integers], Integers]:
        """The slots of each step, and the one in which the region's results are assembled."""
        times = [
            self.entries[step].pieces.times
            if step in self.entries
            else np.array([-_NEVER if step in self.chain.early else _NEVER])
            for step in self.steps
        ]
        order = np.argsort(np.concatenate([*times, np.array([_NEVER - 1])]), kind="stable")
        slots = np.empty_like(order)
        slots[order] = np.arange(len(order))
        by_step, at = {}, 0
        for step, each in zip(self.steps, times, strict=True):
            by_step[step] = slots[at : at + len(each)]
            at += len(each)
        return by_step, slots[at:]

    def _add_whole(self, step: int) -> None:
        node, traits = self.base.graph.nodes[step], self.base.traits[step]
        written = np.array([self.base.new_bytes(step)])
        self._write(Effect(), step, written, self.base.temporary_bytes(step))
        whole = Read(self.slots[step], None, None, traits, 0, written)
        self._read(node, step, [whole._replace(operand=i) for i in range(len(node.operands))])

    def _add_member(self, entry: TimedMember) -> None:
        step, slots = entry.step, self.slots[entry.step]
        division, traits = self.chain.members[step], self.chain.traits[step]
        node, scratch = division.node, 0
        if traits.contract.scratch_bytes and not traits.is_free:
            sizes = np.sort(entry.pieces.sizes)
            scratch = self.base.prober.scratch_bytes(division, int(sizes[len(sizes) * 3 // 4]))
        repeated = len(node.operands)
        if division.axis is None:
            effect, written = self._totals(node, entry)
            # Only the first piece of a sum reads its bias and its addend, as the whole node would.
            repeated = len(node.op.partial(node.operand_types, False, False).operands)
            traits = self.base.traits[step]
        else:
            effect, written = self._parts(node, division.axis, entry)
            if node.results[0] in self.chain.outliving:
                # Its place is in the assembled result, where it can't trail an operand.
                margins = {index: 0 for index, margin in traits.margins.items() if not margin}
                traits = replace(traits, margins=margins)
        self._write(effect, step, written, scratch)
        reads = []
        for index, reach in enumerate(division.cut.reads):
            count, axis = len(slots) if index < repeated else 1, reach.axis if reach else None
            reads.append(
                Read(slots[:count], axis, entry.reads[index], traits, index, written[:count])
            )
        self._read(node, step, reads)

    def _totals(self, node: Node, entry: TimedMember) -> tuple[Effect, Integers]:
        op, indices = node.op.partial(node.operand_types, True, False)
        (totals,) = op.infer(tuple(node.operand_types[index] for index in indices))
        written = np.zeros_like(entry.pieces.times)
        written[0] = totals.nbytes
        effect = self._work(entry)
        effect.add(Phase.ONWARDS, self.closing, self.base.new_bytes(entry.step) - totals.nbytes)
        return effect, written

    def _parts(self, node: Node, axis: int, entry: TimedMember) -> tuple[Effect, Integers]:
        base, (result,) = self.base, node.results
        written = entry.pieces.sizes * row_bytes(result.type, axis)
        effect = self._work(entry)
        is_kept = result in self.chain.outliving
        reads = [read for read in self.reads[result] if read.ranges is not None]
        self.profile.enter(self.inputs[result], -1)
        self.profile.enter(held_in_parts(base, result, axis, entry.pieces, reads, is_kept))
        if is_kept:
            self.profile.enter(assembled(base, result, axis, len(written), self.closing))
        is_outside = is_kept and not base.is_view(entry.step) and not base.arena_bytes(result)
        return effect, written * (not is_outside)

    def _work(self, entry: TimedMember) -> Effect:
        """What a member's pieces cost beyond the whole node."""
        base, step = self.base, entry.step
        division, traits = self.chain.members[step], self.chain.traits[step]
        node, length = division.node, division.cut.length
        count, positions = len(entry.pieces.times), int(entry.pieces.sizes.sum())
        products = node.multiply_accumulates * positions // length
        time = base.prober.time(division, count, positions)
        return Effect(
            time=time - base.times[step],
            overhead_bytes=count * traits.overhead_bytes - base.node_overhead_bytes(step),
            multiply_accumulates=products - node.multiply_accumulates,
            steps=count - 1,
        )

    def _write(self, effect: Effect, step: int, written: Integers, temporary: int) -> None:
        effect.add(Phase.ONWARDS, self.slots[step], written)
        effect.add(Phase.RUNNING, self.slots[step], written + temporary)
        self.profile.enter(effect)

    def _read(self, node: Node, step: int, reads: Sequence[Read]) -> None:
        """Until its own node is added, each operand is an input of the region."""
        may_replace = True
        for operand, read in zip(node.operands, reads, strict=True):
            if operand.is_constant:
                continue
            is_last = self.base.last_reads[operand] == step
            if may_replace and is_last and read.operand in read.traits.margins:
                may_replace = isinstance(node.op, JoinOp)
            else:
                read = read._replace(written=None)
            self.reads[operand].append(read)
            self.profile.enter(self.inputs[operand], -1)
            nbytes = self._freed_with(operand)
            self.inputs[operand] = held_whole(self.base, operand, self.reads[operand], nbytes)
            self.profile.enter(self.inputs[operand])

    def _freed_with(self, tensor: Tensor) -> int:
        """The arena bytes that are free once the region is done with a tensor that exists whole."""
        base = self.base
        views = [
            each
            for each in base.aliases[base.roots[tensor]]
            if each is tensor or base.graph.producers.get(each) not in self.entries
        ]
        is_last = max(views, key=base.last_reads.__getitem__) is tensor
        return base.arena_bytes(tensor) if is_last and tensor not in self.chain.outliving else 0
