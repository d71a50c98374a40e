"""Which nodes can run in pieces together, found by walking back from the last of them.

A chain is a run of steps that ends at its sink. Its members run in pieces. Each other node of the
run goes whole: before the pieces if one of them needs it, and otherwise after them. Any member can
be the first of a region.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ir.graph import Node, Tensor
from ir.pieces import Division, divide
from ir.rewrite import symbols_in
from passes.tile.baseline import Baseline
from passes.tile.probe import Traits

# The larger the graph, the shorter its chains, so that the search can still reach all of it.
_MAX_STEPS, _MIN_STEPS = 128, 32
_STEPS_IN_ALL = 16_000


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

    @property
    def has_halos(self) -> bool:
        """Whether neighbouring pieces read some of the same positions."""
        reads = (reach for each in self.members.values() for reach in each.cut.reads if reach)
        return any(reach.last - reach.first >= reach.stride for reach in reads)


def chains_to(base: Baseline, sink: int) -> Iterator[Chain]:
    """One for each way to divide the node at `sink`, but not two that differ only in direction."""
    node = base.graph.nodes[sink]
    if not _is_divisible(node):
        return
    (result,) = node.result_types
    cuts = [(axis, node.op.cut(node.operand_types, result, axis)) for axis in range(result.rank)]
    longest: dict[tuple[bool, frozenset[int]], int] = {}
    for axis, cut in [*cuts, *((None, cut) for cut in node.op.sums(node.operand_types))]:
        division = divide(node, axis, cut)
        chain = division and _Walk(base, sink).chain(division)
        if division and chain:
            key = (axis is None, frozenset(chain.members))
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
        steps = min(max(_STEPS_IN_ALL // len(graph.nodes), _MIN_STEPS), _MAX_STEPS)
        for step in range(self.sink - 1, max(self.sink - steps, -1), -1):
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
        return Chain(self.sink, self.members, self.traits, early, frozenset(self.outliving))

    def _visit(self, step: int, node: Node) -> None:
        axes = [self.wanted.pop(result) for result in node.results if result in self.wanted]
        self._note_later_readers(node.results)
        if not axes:
            self.outliving.update(node.operands)
            return
        division = None
        if axes[0] is not None and _is_divisible(node):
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


def _is_divisible(node: Node) -> bool:
    types = (*node.operand_types, *node.result_types)
    return (
        len(node.results) == 1
        and not node.op.has_effects
        and not node.bodies
        and not node.results[0].type.dtype.is_packed
        and all(each.is_static and each.nbytes and not each.dtype.is_object for each in types)
        and not symbols_in(node.op)
    )
