"""Dividing a long kernel call into shorter ones, between which a run can yield.

The plan stays as it is. A node is divided only if its slices, in order, overwrite nothing that a
later one reads, and each one's kernel gets what its contract asks for.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ir.cases import span
from ir.dims import ceildiv, fixed, fixed_shape
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor, Tile
from ir.op import element_count
from ir.ops.spatial import Pool
from ir.pieces import Division, divisions, part_of, piece_node
from passes.target import Contract
from passes.verify.ledger import Footprint
from planner.targets.c.kernel import Bound, Entry, kernel_for
from planner.targets.c.operands import AddressSpace, Operand, array_operand
from planner.targets.shared.cpus import Cpu

_ELEMENT_WORK = 8


class _Slice(NamedTuple):
    node: Node
    bound: Bound


def sliced_entries(node: Node, bound: Bound, cpu: Cpu | None, most_work: int | None) -> list[Entry]:
    slices = _slices(_Slice(node, bound), cpu, most_work) if most_work else [_Slice(node, bound)]
    return [entry for each in slices for entry in kernel_for(each.node, cpu).entries(each.bound)]


def _work(node: Node) -> int:
    """Multiply-accumulates. An element that has none counts as several, as its rescaling takes."""
    operands, results = node.operand_types, node.result_types
    elements = max(map(element_count, results))
    if isinstance(node.op, Pool):
        return elements * math.prod(node.op.window.size)
    return node.op.multiply_accumulates(operands, results) + _ELEMENT_WORK * elements


def _slices(whole: _Slice, cpu: Cpu | None, most_work: int) -> list[_Slice]:
    """Along the outermost axis that allows it, and then along inner ones as far as is needed."""
    ways = [each for each in divisions(whole.node) if each.axis is not None]
    count = fixed(ceildiv(_work(whole.node), most_work)) if ways else 1
    for division in ways if count > 1 else ():
        parts = list(_parts(whole, division, count))
        with suppress(UnsupportedError):
            if len(parts) > 1 and _are_safe(parts, cpu):
                return [each for part in parts for each in _slices(part, cpu, most_work)]
    return [whole]


def _parts(whole: _Slice, division: Division, count: int) -> Iterator[_Slice]:
    cut, (y,) = division.cut, whole.bound.results
    size = max(division.units // count, 1) * cut.grain
    stops = [
        s for s in range(size, cut.length, size) if division.first_stop <= s <= division.last_start
    ]
    assert division.axis is not None
    for start, stop in pairwise([0, *stops, cut.length]):
        node = piece_node(division, start, stop, part_of, Tensor)
        operands = []
        for tensor, place, reach in zip(
            node.operands, whole.bound.operands, cut.reads, strict=True
        ):
            if reach and tensor.value is not None:
                place = array_operand(tensor.name, tensor.value)
            elif reach:
                rows = range(*reach.within(start, stop, place.shape[reach.axis]))
                place = place.sliced(reach.axis, rows)
            operands.append(place)
        result = y.sliced(division.axis, range(start, stop))
        # Marked as pieces, they all choose one layout for the weights that they share.
        node = replace(node, tile=node.tile or Tile(0, 0))
        yield _Slice(node, whole.bound._replace(operands=operands, results=[result]))


def _are_safe(parts: Sequence[_Slice], cpu: Cpu | None) -> bool:
    for index, (node, bound) in enumerate(parts):
        later = (x for each in parts[index + 1 :] for x in each.bound.operands)
        if any(_meet(bound.results[0], x) for x in later):
            return False
        if not _suits(kernel_for(node, cpu).contract, bound):
            return False
    return True


def _suits(contract: Contract, bound: Bound) -> bool:
    (y,), room = bound.results, bound.scratch.shape[0] if bound.scratch else 0
    uses = [
        (contract.writes, y),
        *((contract.reads_operand(i), x) for i, x in enumerate(bound.operands)),
    ]
    for accepts, place in (each for each in uses if isinstance(each[1].base, AddressSpace)):
        is_aligned = place.byte_offset % contract.alignment == 0
        if not is_aligned or not (place.is_dense or accepts(place.shape, place.strides)):
            return False
    for index, x in enumerate(bound.operands):
        is_replaced = index in contract.in_place and x.shape == y.shape and x.is_same_view(y)
        distance, lead = span(x.byte_offset - y.byte_offset)[0], contract.leads.get(index)
        is_led = lead is not None and x.is_dense and y.is_dense and distance >= lead
        if _meet(x, y) and not (is_replaced or is_led):
            return False
    return contract.least_scratch_bytes <= room


def _meet(first: Operand, second: Operand) -> bool:
    a, b = (
        Footprint.of(each.byte_offset, each.shape, fixed_shape(each.layout.strides), each.itemsize)
        for each in (first, second)
    )
    return first.base == second.base and a.meets(b)
