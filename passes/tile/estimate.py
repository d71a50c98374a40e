"""A fast estimate of what a region needs and costs, for every step at which it could start.

The pieces are laid out in the order that they run. Nodes are then added one at a time, from the
sink backwards: each adds the bytes that it writes, and turns its result from an input of the
region into a tensor that only exists in parts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ir.graph import Node, Tensor
from ir.op import JoinOp
from passes.tile.baseline import Baseline, is_in_place, multiply_accumulates, read_bytes, step_time
from passes.tile.chain import Chain
from passes.tile.probe import Traits
from passes.tile.timetable import Entry, Integers, Ranges

_NEVER = 1 << 60


class Estimate(NamedTuple):
    """All but `peak` are what the region adds to the untiled graph's."""

    first: int
    peak: int
    time: float
    overhead_bytes: int
    multiply_accumulates: int
    steps: int


class _Read(NamedTuple):
    """One operand of one node."""

    slots: Integers
    """When it is read: places in the order of the region."""
    axis: int | None
    ranges: Ranges | None
    traits: Traits
    index: int
    written: Integers | None
    """The size of each result, if this is the operand that results may be written over."""


@dataclass
class _Effect:
    """What holding one tensor does to the region's memory and cost."""

    changes: list[tuple[Integers, Integers, Integers]] = field(default_factory=list)
    """A row of `_Ledger`, some slots, and the bytes to add at each."""
    time: float = 0.0
    overhead_bytes: int = 0
    steps: int = 0


class _Ledger:
    def __init__(self, slots: int) -> None:
        self.lasting = np.zeros(slots, np.int64)
        """How the bytes that are held change at each slot."""
        self.before = np.zeros(slots, np.int64)
        """Bytes needed only while the slot's operands are gathered."""
        self.during = np.zeros(slots, np.int64)
        """Bytes needed, beyond those held before it, while its kernel runs."""
        self.time, self.overhead_bytes, self.steps = 0.0, 0, 0

    def enter(self, effect: _Effect, sign: int = 1) -> None:
        for row, slots, nbytes in effect.changes:
            row[slots] += nbytes if sign > 0 else -nbytes
        self.time += sign * effect.time
        self.overhead_bytes += sign * effect.overhead_bytes
        self.steps += sign * effect.steps

    def peak(self) -> int:
        held = np.cumsum(self.lasting) - self.lasting
        return int((held + np.maximum(self.before, self.during)).max())


def estimates(base: Baseline, chain: Chain, entries: Sequence[Entry]) -> Iterator[Estimate]:
    """For the region that starts at each of `entries`."""
    return _Estimator(base, chain, entries).run()


class _Estimator:
    def __init__(self, base: Baseline, chain: Chain, entries: Sequence[Entry]) -> None:
        self.base, self.chain = base, chain
        self.entries = {entry.step: entry for entry in entries}
        self.steps = range(chain.sink, entries[-1].step - 1, -1)
        self.slots, self.closing = self._order()
        self.ledger = _Ledger(sum(map(len, self.slots.values())) + 1)
        self.reads: dict[Tensor, list[_Read]] = defaultdict(list)
        self.as_input: dict[Tensor, _Effect] = {}
        self.products = 0

    def _order(self) -> tuple[dict[int, Integers], Integers]:
        """The slots of each step, and the one in which the region's results are assembled."""
        steps = self.steps[::-1]
        times = [
            self.entries[step].pieces.times
            if step in self.entries
            else np.array([-_NEVER if step in self.chain.early else _NEVER])
            for step in steps
        ]
        order = np.argsort(np.concatenate([*times, [_NEVER - 1]]), kind="stable")
        slots = np.empty_like(order)
        slots[order] = np.arange(len(order))
        by_step, at = {}, 0
        for step, each in zip(steps, times, strict=True):
            by_step[step] = slots[at : at + len(each)]
            at += len(each)
        return by_step, slots[at:]

    def run(self) -> Iterator[Estimate]:
        ledger = self.ledger
        for step in self.steps:
            node, entry = self.base.graph.nodes[step], self.entries.get(step)
            written = self._add_whole(step) if entry is None else self._add_member(node, entry)
            self._add_reads(step, node, written)
            if entry is not None:
                peak = self.base.live[step] + ledger.peak()
                costs = (ledger.time, ledger.overhead_bytes, self.products, ledger.steps)
                yield Estimate(step, peak, *costs)

    def _write(self, slots: Integers, written: Integers, temporary: int) -> None:
        self.ledger.lasting[slots] += written
        self.ledger.during[slots] += written + temporary

    def _add_whole(self, step: int) -> Integers:
        written = np.array([self.base.new_bytes(step)])
        self._write(self.slots[step], written, self.base.temporary_bytes(step))
        return written

    def _add_member(self, node: Node, entry: Entry) -> Integers:
        step, (result,) = entry.step, node.results
        division, traits = self.chain.members[step], self.chain.traits[step]
        sizes = entry.pieces.stops - entry.pieces.starts
        if division.axis is None:
            written = np.zeros_like(sizes)
            written[0] = totals = _totals_bytes(node)
            self.ledger.lasting[self.closing] += self.base.arena_bytes(result) - totals
            moved = 2 * totals * len(sizes)
        else:
            written = sizes * (result.type.nbytes // division.cut.length)
            moved = int(written.sum())
            self.ledger.enter(self.as_input.pop(result, _Effect()), -1)
            self.ledger.enter(self._as_parts(result, division.axis, entry, moved))
            if result in self.chain.outliving and self.base.roots[result] is result:
                written = written if self.base.arena_bytes(result) else written * 0
        self._write(
            self.slots[step], written, 0 if traits.is_free else traits.contract.scratch_bytes
        )
        self._add_costs(node, entry, int(sizes.sum()), moved)
        return written

    def _add_costs(self, node: Node, entry: Entry, positions: int, moved: int) -> None:
        step, count = entry.step, len(entry.pieces.times)
        cut, traits = self.chain.members[step].cut, self.chain.traits[step]
        products = multiply_accumulates(node) * positions // cut.length
        self.products += products - multiply_accumulates(node)
        for operand, reach in zip(node.operands, cut.reads, strict=True):
            nbytes = read_bytes(node, operand)
            moved += nbytes * count if reach is None else nbytes * positions // cut.length
        time = 0.0 if traits.is_free else step_time(self.base.costs, count, moved, products)
        self.ledger.time += time - self.base.times[step]
        self.ledger.overhead_bytes += count * traits.overhead_bytes
        self.ledger.overhead_bytes -= self.base.node_overhead_bytes(step)
        self.ledger.steps += count - 1

    def _add_reads(self, step: int, node: Node, written: Integers) -> None:
        entry, slots = self.entries.get(step), self.slots[step]
        traits = self.chain.traits[step] if entry else self.base.traits[step]
        division = self.chain.members[step] if entry else None
        again = range(len(node.operands))
        if division and division.axis is None:
            again = range(len(node.op.partial(node.operand_types, False, False).operands))
            traits = self.base.traits[step]
        replaced = [i for i in traits.margins if self._is_last_read(node.operands[i], step)]
        for index, operand in enumerate(node.operands):
            if operand.is_constant:
                continue
            reach = division.cut.reads[index] if division else None
            is_replaced = index in (replaced if isinstance(node.op, JoinOp) else replaced[:1])
            count = len(slots) if index in again else 1
            read = _Read(
                slots[:count],
                reach.axis if reach else None,
                entry.reads[index] if entry else None,
                traits,
                index,
                written[:count] if is_replaced else None,
            )
            self.reads[operand].append(read)
            self.ledger.enter(self.as_input.get(operand, _Effect()), -1)
            self.as_input[operand] = self._as_input(operand)
            self.ledger.enter(self.as_input[operand])

    def _is_last_read(self, tensor: Tensor, step: int) -> bool:
        return self.base.last_reads[tensor] == step and tensor in self.base.roots

    def _as_input(self, tensor: Tensor) -> _Effect:
        """The tensor exists whole, and pieces take slices of it."""
        effect, reads = _Effect(), self.reads[tensor]
        nbytes = self._freed_with(tensor)
        axes = {read.axis for read in reads if read.axis is not None}
        axis = axes.pop() if len(axes) == 1 else None
        if axis is not None and not (
            nbytes == tensor.type.nbytes
            and (
                self.base.streams(tensor, axis)
                or any(r.written is not None and is_in_place(r.traits, r.index) for r in reads)
            )
        ):
            axis = None
        for read, freed in zip(reads, _freed(tensor, nbytes, axis, reads), strict=True):
            effect.changes.append((self.ledger.lasting, read.slots, -freed))
            taken = _taken_bytes(tensor, read)
            if read.axis is None:
                self._overwrite(effect, read, freed, freed)
                continue
            slicing, _ = self.base.prober.movers(tensor.type, read.axis)
            assert slicing is not None
            effect.steps += len(taken)
            effect.overhead_bytes += len(taken) * slicing.overhead_bytes
            copies = not slicing.is_free or not self.base.takes_slices(
                tensor, read.axis, read.traits.contract.reads_operand(read.index)
            )
            if copies or read.traits.copy_margin is not None:
                self._copy(
                    effect, read, taken, is_second=copies and read.traits.copy_margin is not None
                )
                effect.changes.append((self.ledger.during, read.slots, taken))
                freed = taken
            self._overwrite(effect, read, taken, freed)
        return effect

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

    def _as_parts(self, tensor: Tensor, axis: int, entry: Entry, computed: int) -> _Effect:
        """The tensor is computed in pieces, of which its readers' windows are made."""
        effect, reads = _Effect(), [each for each in self.reads[tensor] if each.ranges is not None]
        is_kept = tensor in self.chain.outliving
        slicing, joining = self.base.prober.movers(tensor.type, axis)
        assert slicing is not None and joining is not None
        if is_kept:
            self._assemble(effect, tensor, axis, joining, len(entry.pieces.times))
        row_bytes = tensor.type.nbytes // tensor.type.static_shape[axis]
        is_rolling = self.base.costs.line_buffers
        if is_kept:
            frees = [np.zeros_like(read.slots) for read in reads]
        elif is_rolling:
            frees = _freed(tensor, computed, axis, reads)
        else:
            frees = [np.zeros_like(read.slots) for read in reads]
            frees[0] = (entry.pieces.stops - entry.pieces.starts) * row_bytes
        for read, freed in zip(reads, frees, strict=True):
            assert read.ranges is not None
            effect.changes.append((self.ledger.lasting, read.slots, -freed))
            taken = _taken_bytes(tensor, read)
            if is_rolling:
                self._keep_halos(effect, read, row_bytes, taken if is_kept else None)
            elif len(reads) > 1 and read is reads[0]:
                effect.overhead_bytes += len(taken) * slicing.overhead_bytes
            if read.traits.copy_margin is not None:
                self._copy(effect, read, taken, is_second=read is reads[0])
                effect.changes.append(
                    (self.ledger.during, read.slots, np.maximum(taken - freed, 0))
                )
                freed = taken
            self._overwrite(effect, read, taken, freed)
        return effect

    def _assemble(
        self, effect: _Effect, tensor: Tensor, axis: int, joining: Traits, count: int
    ) -> None:
        effect.overhead_bytes += joining.overhead_bytes * (1 + count // 10)
        if not joining.is_free or not self.base.streams(tensor, axis):
            nbytes = self.base.arena_bytes(tensor)
            effect.changes.append((self.ledger.during, self.closing, np.array([nbytes])))
            effect.time += step_time(self.base.costs, 1, 2 * tensor.type.nbytes)

    def _keep_halos(
        self, effect: _Effect, read: _Read, row_bytes: int, copied: Integers | None
    ) -> None:
        """Each window starts with a copy of the rows that it shares with the one before."""
        assert read.ranges is not None
        halos = np.maximum(read.ranges.stops[:-1] - read.ranges.starts[1:], 0) * row_bytes
        if count := int(np.count_nonzero(halos)):
            if copied is None:
                effect.changes.append((self.ledger.before, read.slots[1:], halos))
            else:
                effect.changes.append((self.ledger.during, read.slots, copied))
            effect.time += step_time(self.base.costs, count, 2 * int(halos.sum()))
            effect.steps += 2 * count

    def _copy(self, effect: _Effect, read: _Read, taken: Integers, is_second: bool) -> None:
        """The window is copied before the kernel reads it, perhaps from another copy that ends."""
        margin = read.traits.copy_margin
        needed = taken
        if is_second and margin is not None:
            needed = taken if margin < 0 else np.minimum(taken, margin)
        effect.changes.append((self.ledger.before, read.slots, needed))
        effect.time += step_time(self.base.costs, len(taken), 2 * int(taken.sum()))

    def _overwrite(self, effect: _Effect, read: _Read, taken: Integers, freed: Integers) -> None:
        """Where all that was read is then free, the result can be written over it."""
        if read.written is not None:
            saved = np.maximum(np.minimum(taken, read.written) - read.traits.margins[read.index], 0)
            effect.changes.append((self.ledger.during, read.slots, -saved * (freed >= taken)))


def _totals_bytes(node: Node) -> int:
    op, indices = node.op.partial(node.operand_types, True, False)
    return op.infer(tuple(node.operand_types[index] for index in indices))[0].nbytes


def _taken_bytes(tensor: Tensor, read: _Read) -> Integers:
    if read.ranges is None or read.axis is None:
        return np.full(len(read.slots), tensor.type.nbytes)
    row_bytes = tensor.type.nbytes // tensor.type.static_shape[read.axis]
    return (read.ranges.stops - read.ranges.starts) * row_bytes


def _freed(tensor: Tensor, nbytes: int, axis: int | None, reads: Sequence[_Read]) -> list[Integers]:
    """The bytes that each read frees: along `axis`, those before any that is still to be read."""
    row_bytes = 0 if axis is None else tensor.type.nbytes // tensor.type.static_shape[axis]
    slots = np.sort(np.concatenate([read.slots for read in reads])) if reads[1:] else reads[0].slots
    freed = np.full(len(slots), nbytes)
    for read in reads:
        needed = np.full(len(read.slots) + 1, nbytes)
        needed[:-1] = 0 if read.ranges is None else read.ranges.starts * row_bytes
        np.minimum(freed, needed[read.slots.searchsorted(slots, "right")], out=freed)
    freed[1:] -= freed[:-1].copy()
    if len(reads) == 1:
        return [freed]
    shares = []
    for read in reads:
        at = slots.searchsorted(read.slots)
        shares.append(freed[at])
        freed[at] = 0
    return shares
