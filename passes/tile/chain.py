"""Which nodes can run in pieces together, found by walking back from the last of them.

A chain is a run of steps that ends at its sink. Its members run in pieces. Each other node of the
run goes whole: before the pieces if one of them needs it, and otherwise after them. Any member can
be the first of a region.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ir.graph import Node, Tensor
from ir.pieces import Division, divide, divisions, is_divisible
from passes.tile.baseline import Baseline
from passes.tile.probe import Traits


@dataclass(frozen=True, eq=False)
class Chain:
    sink: int
    members: Mapping[int, Division]
    """By step, from the sink backwards."""
    traits: Mapping[int, Traits]
    """Of each member's pieces."""
    early: frozenset[int]
    outliving: frozenset[Tensor]
    """The tensors that are still needed, whole, after the last piece."""
    views: frozenset[int]
    """The members that a loop only reads through."""
    results: frozenset[Tensor]
    """What a loop must keep whole: the tensors that outlive it, or whose views do."""
    grains: Mapping[int, int]
    """For each member, what its pieces in a loop must be multiples of."""

    @cached_property
    def has_halos(self) -> bool:
        """Whether neighbouring pieces read some of the same positions."""
        reads = (reach for each in self.members.values() for reach in each.cut.reads if reach)
        return any(reach.overlaps for reach in reads)


def chains_to(base: Baseline, sink: int) -> Iterator[Chain]:
    """One for each way to divide the node at `sink`, but not two that differ only in direction."""
    longest: dict[tuple[bool, frozenset[int]], int] = {}
    for division in divisions(base.graph.nodes[sink]):
        if chain := _Walk(base, sink).chain(division):
            key = (division.axis is None, frozenset(chain.members))
            if not chain.has_halos or division.units > longest.get(key, 0):
                longest[key] = division.units if chain.has_halos else 0
                yield chain


class _Walk:
    def __init__(self, base: Baseline, sink: int) -> None:
        self.base, self.sink = base, sink
        self.members: dict[int, Division] = {}
        self.traits: dict[int, Traits] = {}
        self.early: set[int] = set()
        self.outliving: set[Tensor] = set()
        self.wanted: dict[Tensor, int | None] = {}
        """The axis by which all the readers so far take a tensor. None if any needs it whole."""

    def chain(self, division: Division) -> Chain | None:
        graph = self.base.graph
        self.outliving.update(division.node.results)
        if not self._admit(self.sink, division):
            return None
        for step in reversed(range(self.sink)):
            node = graph.nodes[step]
            is_open = any(
                axis is not None and tensor in graph.producers
                for tensor, axis in self.wanted.items()
            )
            # Nothing is moved past a node whose place in the order matters.
            if not is_open or node.op.has_effects or node.op.measured_dims():
                break
            self._visit(step, node)
        first = min(self.members)
        early = frozenset(step for step in self.early if step > first)
        views = frozenset(step for step in self.members if self.base.is_free(step))
        views -= {self.sink}
        results = set(self.outliving)
        for step in sorted(views, reverse=True):
            node = graph.nodes[step]
            results.update(node.operands if node.results[0] in results else ())
        grains = {step: self._grain(division, views) for step, division in self.members.items()}
        outliving = frozenset(self.outliving)
        return Chain(
            self.sink,
            self.members,
            self.traits,
            early,
            outliving,
            views,
            frozenset(results),
            grains,
        )

    def _grain(self, division: Division, views: frozenset[int]) -> int:
        """Windows must also advance by whole positions of what they are views of."""
        grain, producers = division.cut.grain, self.base.graph.producers
        for operand, reach in zip(division.node.operands, division.cut.reads, strict=True):
            rate, needed = Fraction(1), 1
            while reach is not None and (step := producers.get(operand)) in self.members:
                rate *= Fraction(reach.stride, reach.divisor)
                needed = math.lcm(needed, rate.denominator)
                if step not in views:
                    grain = math.lcm(grain, needed)
                    break
                (operand,), (reach,) = (
                    self.members[step].node.operands,
                    self.members[step].cut.reads,
                )
        return grain

    def _visit(self, step: int, node: Node) -> None:
        axes = [self.wanted.pop(result) for result in node.results if result in self.wanted]
        self._note_later_readers(node.results)
        if not axes:
            self.outliving.update(node.operands)
            return
        division = None
        if axes[0] is not None and is_divisible(node):
            cut = node.op.cut(node.operand_types, node.results[0].type, axes[0])
            division = divide(node, axes[0], cut)
        if division is None or not self._admit(step, division):
            self.early.add(step)
            self.wanted.update(dict.fromkeys(node.operands))
            self._note_later_readers(node.operands)

    def _admit(self, step: int, division: Division) -> bool:
        prober, node = self.base.prober, division.node
        reads = list(zip(node.operands, division.cut.reads, strict=True))
        moved = [(t, reach.axis) for t, reach in reads if reach and not t.is_constant]
        if division.axis is not None:
            moved.append((node.results[0], division.axis))
        traits = prober.piece_traits(division)
        if traits is None or not all(prober.can_move(t.type, axis) for t, axis in moved):
            return False
        self.members[step], self.traits[step] = division, traits
        for operand, reach in reads:
            axis = None if reach is None else reach.axis
            self.wanted[operand] = axis if self.wanted.get(operand, axis) == axis else None
        self._note_later_readers(node.operands)
        return True

    def _note_later_readers(self, tensors: tuple[Tensor, ...]) -> None:
        self.outliving.update(t for t in tensors if self.base.last_reads[t] > self.sink)
