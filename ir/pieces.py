"""The node that computes one piece of another, and the tensors that it works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ir.cuts import Cut
from ir.graph import Node, Tensor
from ir.rewrite import symbols_in
from ir.types import TensorType


@dataclass(frozen=True, eq=False)
class Division:
    """One way to run a node in pieces."""

    node: Node
    cut: Cut
    axis: int | None
    """Of the result. None if the pieces are ranges of a sum, and add to running totals."""
    first_stop: int
    last_start: int
    """A piece that ended sooner or started later would lack what its padding is made of."""

    @property
    def units(self) -> int:
        """The most pieces that there can be."""
        return -(-self.cut.length // self.cut.grain)


Take = Callable[[Tensor, int, int, int], Tensor]
"""Gives a part of a tensor: `(tensor, axis, start, stop)`."""
Make = Callable[[str, TensorType], Tensor]
"""Gives a new tensor, with a name like the one asked for."""


def is_divisible(node: Node) -> bool:
    types = (*node.operand_types, *node.result_types)
    return (
        len(node.results) == 1
        and not node.op.has_effects
        and not node.results[0].type.dtype.is_packed
        and all(each.is_static and each.nbytes and not each.dtype.is_object for each in types)
        and not symbols_in(node.op)
    )


def divisions(node: Node) -> list[Division]:
    """Every way to run the node in pieces."""
    if not is_divisible(node):
        return []
    operands, (result,) = node.operand_types, node.result_types
    cuts = [(axis, node.op.cut(operands, result, axis)) for axis in range(result.rank)]
    found = (divide(node, *each) for each in (*cuts, *((None, c) for c in node.op.sums(operands))))
    return [each for each in found if each]


def divide(node: Node, axis: int | None, cut: Cut | None) -> Division | None:
    """None unless `cut` gives at least two pieces, each of which reads something."""
    if cut is None or cut.length <= cut.grain:
        return None
    head, tail = cut.ends
    first_stop = -(-head // cut.grain) * cut.grain
    last_start = (cut.length - tail) // cut.grain * cut.grain
    for operand, reach in zip(node.operands, cut.reads, strict=True):
        if reach is None:
            continue
        if operand.type.dtype.is_packed:
            return None
        while first_stop < cut.length and reach.stop(first_stop) <= 0:
            first_stop += cut.grain
        while last_start > 0 and reach.start(last_start) >= operand.type.static_shape[reach.axis]:
            last_start -= cut.grain
    return Division(node, cut, axis, first_stop, last_start) if first_stop <= last_start else None


def part_type(whole: TensorType, axis: int, start: int, stop: int) -> TensorType:
    scales = whole.quantisation
    if scales is not None and scales.axis == axis:
        part = slice(start, stop)
        scales = replace(scales, scales=scales.scales[part], zero_points=scales.zero_points[part])
    shape = (*whole.shape[:axis], stop - start, *whole.shape[axis + 1 :])
    return TensorType(whole.dtype, shape, scales)


def part_name(whole: Tensor, start: int, stop: int) -> str:
    return f"{whole.name}[{start}:{stop}]"


def constant_part(whole: Tensor, name: str, axis: int, start: int, stop: int) -> Tensor:
    """A view: no weight is copied."""
    assert whole.value is not None
    value = whole.value[(*(slice(None),) * axis, slice(start, stop))]
    return Tensor(name, part_type(whole.type, axis, start, stop), value)


def piece_node(division: Division, start: int, stop: int, take: Take, make: Make) -> Node:
    """The node for a range of the result."""
    node, axis = division.node, division.axis
    assert axis is not None
    (whole,) = node.results
    op = node.op.piece(node.operand_types, whole.type, axis, start, stop)
    operands = _operands(division, range(len(node.operands)), start, stop, take)
    result = make(part_name(whole, start, stop), part_type(whole.type, axis, start, stop))
    result = replace(result, provenance=whole.part(axis, start))
    return replace(node, op=op, operands=operands, results=(result,))


def partial_nodes(
    division: Division, start: int, stop: int, totals: Tensor | None, take: Take, make: Make
) -> list[Node]:
    """The node that adds a range of the sum to `totals`, and after the last, any that ends it."""
    node = division.node
    (whole,) = node.results
    is_last = stop == division.cut.length
    op, indices = node.op.partial(node.operand_types, totals is None, is_last)
    operands = _operands(division, indices, start, stop, take) + ((totals,) if totals else ())
    finish = node.op.finish(node.operand_types, whole.type)
    if is_last and finish is None:
        return [replace(node, op=op, operands=operands)]
    (summed,) = op.infer(tuple(each.type for each in operands))
    totals = make(f"{whole.name}[sum:{stop}]", summed)
    nodes = [replace(node, op=op, operands=operands, results=(totals,))]
    if is_last and finish is not None:
        rest = (node.operands[index] for index in finish.operands)
        nodes.append(replace(node, op=finish.op, operands=(totals, *rest)))
    return nodes


def loop_piece(division: Division, start: int, stop: int) -> Node:
    """A piece apart from any graph. One of a sum adds to the node's own result."""
    if division.axis is not None:
        return piece_node(division, start, stop, part_of, Tensor)
    node = division.node
    op, indices = node.op.partial(node.operand_types, start == 0, stop == division.cut.length)
    operands = _operands(division, indices, start, stop, part_of)
    return replace(node, op=op, operands=operands + node.results * (start > 0))


def part_of(whole: Tensor, axis: int, start: int, stop: int) -> Tensor:
    name = part_name(whole, start, stop)
    if whole.is_constant:
        return constant_part(whole, name, axis, start, stop)
    return Tensor(name, part_type(whole.type, axis, start, stop))


def _operands(
    division: Division, indices: Sequence[int], start: int, stop: int, take: Take
) -> tuple[Tensor, ...]:
    operands = []
    for index in indices:
        operand, reach = division.node.operands[index], division.cut.reads[index]
        if reach is not None:
            length = operand.type.static_shape[reach.axis]
            operand = take(operand, reach.axis, *reach.within(start, stop, length))
        operands.append(operand)
    return tuple(operands)
