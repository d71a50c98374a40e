"""What a target makes of a node and of its pieces, found by showing it samples."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from ir.graph import Graph, Node, Tensor, Tile
from ir.op import JoinOp, ViewOp
from ir.ops.views import Concat, Slice
from ir.pieces import (
    Division,
    constant_part,
    part_type,
    partial_nodes,
    piece_node,
)
from ir.rewrite import Names, replace_tensors
from ir.types import TensorType
from passes.settings import Settings, Technique
from passes.target import Contract, Target, contract_of

_SAMPLE = Tile(0, 0)


@dataclass(frozen=True)
class Traits:
    """How a kernel treats memory, in terms that hold for pieces of any size."""

    contract: Contract
    margins: Mapping[int, int]
    """The operands that the result can be written over, each with the bytes that the two then
    take beyond the larger of them."""
    is_free: bool
    """It only rearranges, and is skipped."""
    overhead_bytes: int = 0
    time: float = 0.0
    copy_margin: int | None = None
    """If lowering puts a copy before it, such as padding: the margin between the operand and that
    copy, or -1 if they can't overlap."""

    def is_in_place(self, index: int) -> bool:
        return not self.is_free and self.margins.get(index) == 0


class Prober:
    def __init__(self, target: Target, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self._pieces: dict[int, Traits | None] = {}
        self._kinds: dict[Hashable, int] = {}
        self._kind_of: dict[Division, int] = {}
        self._sized: dict[tuple[int, int], Traits | None] = {}
        self._slicings: dict[tuple[TensorType, int], Traits | None] = {}
        self._joinings: dict[tuple[TensorType, int], Traits | None] = {}

    def traits(self, node: Node, contract: Contract) -> Traits:
        uses = self.settings.uses
        margins: dict[int, int] = {}
        is_free = contract.skippable and (
            (isinstance(node.op, ViewOp) and uses(Technique.VIEWS))
            or (isinstance(node.op, JoinOp) and uses(Technique.CONCAT))
        )
        if is_free:
            margins = dict.fromkeys(range(len(node.operands)), 0)
        elif node.results:
            written = node.results[0].type.nbytes
            if uses(Technique.IN_PLACE):
                sizes = {index: node.operands[index].type.nbytes for index in contract.in_place}
                margins = {index: 0 for index, nbytes in sizes.items() if nbytes == written}
            for index, lead in contract.leads.items() if uses(Technique.OVERLAP) else ():
                read = node.operands[index].type.nbytes
                margins.setdefault(index, max(lead + read - max(read, written), 0))
        return Traits(contract, margins, is_free)

    def piece_traits(self, division: Division) -> Traits | None:
        """Of a piece from the middle. None if the target lacks a kernel for some piece."""
        key = self._kind(division)
        if key not in self._pieces:
            ends = (0, division.first_stop), (division.last_start, division.cut.length)
            # A large piece shows what can overlap.
            ranges = (_middle(division, max(division.units // 2, 1) * division.cut.grain), *ends)
            samples = [self._lowered_traits(_sample(division, *each)) for each in ranges]
            self._pieces[key] = samples[0] if all(samples) else None
        return self._pieces[key]

    def scratch_bytes(self, division: Division, size: int) -> int:
        """Of a piece of this many positions."""
        traits = self._of_size(division, size)
        return traits.contract.scratch_bytes if traits else 0

    def time(self, division: Division, count: int, positions: int) -> float:
        """Of `count` pieces that have this many positions in all."""
        grain = division.cut.grain
        size = max(round(positions / count / grain), 1) * grain
        traits = self._of_size(division, size)
        return traits.time * positions / size if traits else 0.0

    def _of_size(self, division: Division, size: int) -> Traits | None:
        key = self._kind(division), size
        if key not in self._sized:
            self._sized[key] = self._lowered_traits(_sample(division, *_middle(division, size)))
        return self._sized[key]

    def _kind(self, division: Division) -> int:
        """The same for divisions whose pieces are alike."""
        if division not in self._kind_of:
            node = division.node
            constants = tuple(each.is_constant for each in node.operands)
            key = node.op, node.operand_types, node.result_types, constants, division.cut
            self._kind_of[division] = self._kinds.setdefault((key, division.axis), len(self._kinds))
        return self._kind_of[division]

    def can_move(self, whole: TensorType, axis: int) -> bool:
        """Whether the target can take parts of such a tensor, and join them."""
        has_own_scales = whole.quantisation is not None and whole.quantisation.axis == axis
        if self.target.tiling.loops:
            return not has_own_scales
        if (whole, axis) not in self._slicings:
            length = whole.static_shape[axis]
            tensor = Tensor("whole", whole)
            head = Tensor("head", part_type(whole, axis, 0, length // 2 or 1))
            tail = Tensor("tail", part_type(whole, axis, length // 2, length))
            taking = Slice.along(whole.shape, axis, 0, head.type.shape[axis])
            slicing, joining = (
                Node(taking, (tensor,), (head,)),
                Node(Concat(axis), (head, tail), (tensor,)),
            )
            self._slicings[whole, axis] = self._lowered_traits([slicing])
            self._joinings[whole, axis] = self._lowered_traits([joining])
        return not has_own_scales and all(
            (self._slicings[whole, axis], self._joinings[whole, axis])
        )

    def slicing(self, whole: TensorType, axis: int) -> Traits:
        """For a tensor that `can_move` has allowed."""
        return cast(Traits, self._slicings[whole, axis])

    def joining(self, whole: TensorType, axis: int) -> Traits:
        return cast(Traits, self._joinings[whole, axis])

    def overhead_bytes(self, nodes: Sequence[Node]) -> int:
        """What these nodes add to the runtime's own memory, given the tensors that they read."""
        once = Graph.of(nodes, nodes[-1].results)
        names = Names(once.tensors)
        copies = {each: replace(each, name=names.fresh(each.name)) for each in once.producers}
        twice = replace(once, nodes=once.nodes + replace_tensors(once, copies).nodes)
        return self.target.overhead_bytes(twice) - self.target.overhead_bytes(once)

    def _lowered_traits(self, nodes: Sequence[Node]) -> Traits | None:
        tiled = [replace(node, tile=_SAMPLE) for node in nodes]
        # A loop runs its pieces as they are.
        lowered = (
            nodes
            if self.target.tiling.loops
            else self.target.lower(Graph.of(tiled, tiled[-1].results)).nodes
        )
        if not all(map(self.target.supports, lowered)):
            return None
        each = [self.traits(node, contract_of(node, self.target)) for node in lowered]
        added = max(len(lowered) - len(nodes), 0)
        return replace(
            each[added],
            overhead_bytes=0 if self.target.tiling.loops else self.overhead_bytes(lowered),
            time=sum(map(self.target.step_cost, lowered)),
            copy_margin=each[0].margins.get(0, -1) if added else None,
        )


def _middle(division: Division, size: int) -> tuple[int, int]:
    length, grain = division.cut.length, division.cut.grain
    size = min(size, length)
    start = min((length - size) // 2 // grain * grain, division.last_start)
    stop = max(-(-(start + size) // grain) * grain, division.first_stop)
    return start, min(stop, length)


def _sample(division: Division, start: int, stop: int) -> list[Node]:
    """The nodes of one piece, apart from any graph."""
    names = Names(each.name for each in (*division.node.operands, *division.node.results))

    def make(name: str, tensor: TensorType) -> Tensor:
        return Tensor(names.fresh(name), tensor)

    def take(whole: Tensor, axis: int, start: int, stop: int) -> Tensor:
        if whole.is_constant:
            return constant_part(whole, names.fresh(whole.name), axis, start, stop)
        return make(whole.name, part_type(whole.type, axis, start, stop))

    if division.axis is not None:
        return [piece_node(division, start, stop, take, make)]
    totals = partial_nodes(division, 0, start, None, take, make)[0].results[0] if start else None
    return partial_nodes(division, start, stop, totals, take, make)
