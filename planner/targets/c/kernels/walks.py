"""Calls of the kernels that walk over strided tensors, as walk.h does."""

from collections.abc import Iterator, Mapping, Sequence

from ir.graph import Node
from passes.target import Contract, any_strides
from planner.targets.c.kernel import Call, Fields
from planner.targets.c.operands import Operand, merged, with_rank
from planner.targets.shared.leads import elementwise_lead

WALK_RANK = 4


def elementwise_contract(node: Node) -> Contract:
    """For a kernel that reads each element before it stores that element's result."""
    result = node.results[0].type
    alike = [(i, t.type) for i, t in enumerate(node.operands) if t.type.shape == result.shape]
    return Contract(
        any_strides,
        any_strides,
        in_place=tuple(i for i, each in alike if each.itemsize == result.itemsize),
        leads={i: elementwise_lead(t, result) for i, t in alike if t.itemsize != result.itemsize},
        interleaves=True,
    )


def elementwise_calls(
    kernel: str, fields: Fields, tensors: Mapping[str, Operand], *tables: Operand | None
) -> Iterator[Call]:
    """The last tensor is the result. The others broadcast to it, and follow its memory order."""
    *_, result = tensors.values()
    order = sorted(range(len(result.shape)), key=lambda axis: -abs(result.strides[axis]))
    ordered = {name: t.broadcast(result.shape).transposed(order) for name, t in tensors.items()}
    return walk_calls(kernel, fields, ordered, tables)


def row_calls(
    kernel: str, fields: Fields, x: Operand, y: Operand, axis: int, *tables: Operand | None
) -> Iterator[Call]:
    """For a kernel that works on whole rows along `axis`."""
    order = [*(each for each in range(len(x.shape)) if each != axis), axis]
    return walk_calls(
        kernel, fields, {"x": x.transposed(order), "y": y.transposed(order)}, tables, 1
    )


def copy_calls(source: Operand, result: Operand) -> Iterator[Call]:
    """Nothing, if the elements are in place already."""
    if not result.is_empty and not source.broadcast(result.shape).is_same_view(result):
        fields = {"element_bytes": result.itemsize}
        yield from elementwise_calls("copy", fields, {"x": source, "y": result})


def walk_calls(
    kernel: str,
    fields: Fields,
    tensors: Mapping[str, Operand],
    tables: Sequence[Operand | None] = (),
    kept: int = 0,
) -> Iterator[Call]:
    """In the order of the tensors' own axes, of which the last `kept` are not merged."""
    for parts in with_rank(merged(list(tensors.values()), kept), WALK_RANK):
        strides = {name: part.strides for name, part in zip(tensors, parts, strict=True)}
        yield Call(kernel, {**fields, "shape": parts[0].shape, **strides}, (*parts, *tables))
