"""Reading and writing elements at positions that depend on data, and choosing the best of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ir.dims import fixed, upper
from ir.dtypes import DType
from ir.graph import Node
from ir.ops.indexing import GatherElements, ScatterElements, ScatterND, SuppressBoxes, UpdateCache
from ir.ops.movement import Range
from ir.ops.reduction import TopK
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    ELEMENTS,
    LARGEST_INT,
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    require_dtypes,
)
from planner.targets.c.kernels.walks import copy_calls, walk_calls
from planner.targets.c.operands import Constant, Operand, table
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.fixed_point.scaling import supported

_OPERATIONS = {"none": "REPLACE", "add": "ADD", "mul": "MUL", "max": "MAX", "min": "MIN"}


def _indexed_calls(
    operation: str,
    tensors: Mapping[str, Operand],
    axes: Sequence[tuple[int, int]],
    kind: str = "EITHER_END",
    index_step: int = 0,
) -> Iterator[Call]:
    """`tensors` are those of indexed.h, in one shape. Each axis has its choices and its stride."""
    indices, picked = tensors["indices"], tensors["picked"]
    fields: Fields = {
        "operation": f"INDEXED_{operation}",
        "range": f"RANGE_{kind}",
        "index_element": element(indices.dtype),
        "element_bytes": picked.itemsize,
        "element": 0 if operation in ("GATHER", "REPLACE") else element(picked.dtype),
        "axes": len(axes),
        "index_step": index_step,
        "choices": [choices for choices, _ in axes],
        "steps": [stride for _, stride in axes],
    }
    return iter(()) if picked.is_empty else walk_calls("indexed", fields, tensors)


def _along(
    operation: str, axis: int, data: Operand, indices: Operand, picked: Operand
) -> Iterator[Call]:
    """Each picked element has its own index on one axis."""
    strides = (*data.strides[:axis], 0, *data.strides[axis + 1 :])
    walked = replace(data, shape=picked.shape, strides=strides)
    tensors = {"indices": indices.broadcast(picked.shape), "picked": picked, "data": walked}
    return _indexed_calls(operation, tensors, [(data.shape[axis], data.strides[axis])])


def row_transfer_calls(
    stack: Operand, index: Operand, row: Operand, is_read: bool
) -> Iterator[Call]:
    """Copies a row from or to a place on the first axis that a scalar gives."""
    picked = row.transposed((None, *range(len(row.shape))))
    return _along("GATHER" if is_read else "REPLACE", 0, stack, index.transposed(()), picked)


def _require_plain_moves(node: Node, indices: int) -> None:
    require_dtypes([node.operands[indices]], *ELEMENTS)
    moved = (t for t in (*node.operands, *node.results) if t is not node.operands[indices])
    is_alike = len({each.type.quantisation for each in moved}) == 1
    supported(is_alike, "its operands and its result must have one quantisation")


def _update_contract(node: Node) -> Contract:
    """The data is replaced only if nothing else of the node has yet to be read from it."""
    in_place = () if node.operands[0] in node.operands[1:] else (0,)
    return Contract(any_strides, any_strides, in_place=in_place)


@kernel(GatherElements, numbers="any")
def gather_elements(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, GatherElements)
    _require_plain_moves(node, 1)

    def calls(bound: Bound) -> Iterator[Call]:
        return _along("GATHER", op.axis, bound.operands[0], bound.operands[1], bound.results[0])

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


@kernel(ScatterElements, ScatterND, numbers="any")
def scatter(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ScatterElements | ScatterND)
    _require_plain_moves(node, 1)
    operation = _OPERATIONS[op.combination]
    if op.combination != "none":
        require_dtypes(node.results, *ELEMENTS)
        supported(not node.results[0].type.quantisation, "it can't combine quantised values")
    if isinstance(op, ScatterND):
        most = defined_numbers("indexed.h", None)["INDEXED_AXES"]
        supported(
            node.operands[1].type.static_shape[-1] <= most,
            f"the C kernel indexes up to {most} axes",
        )

    def calls(bound: Bound) -> Iterator[Call]:
        (data, indices, updates), (y,) = bound.operands, bound.results
        yield from copy_calls(data, y)
        if isinstance(op, ScatterElements):
            yield from _along(operation, op.axis, y, indices, updates)
        elif op.combination == "none" and (box := _box(y, indices)):
            yield from copy_calls(updates, box)
        else:
            yield from _tuple_calls(operation, y, indices, updates)

    return Kernel(_update_contract(node), calls)


def _tuple_calls(
    operation: str, data: Operand, indices: Operand, updates: Operand
) -> Iterator[Call]:
    outer, depth = len(indices.shape) - 1, indices.shape[-1]
    inner = len(updates.shape) - outer
    tensors = {
        "indices": indices.transposed((*range(outer), *[None] * inner)).broadcast(updates.shape),
        "picked": updates,
        "data": replace(data, shape=updates.shape, strides=(*[0] * outer, *data.strides[depth:])),
    }
    axes = list(zip(data.shape[:depth], data.strides, strict=False))
    return _indexed_calls(operation, tensors, axes, index_step=indices.strides[-1])


def _box(data: Operand, indices: Operand) -> Operand | None:
    """The view that constant indices pick, if they are distinct and evenly spaced.

    PyTorch exports `x[:, a:b] = y` so, and the indices would take more flash than the weights.
    """
    if not isinstance(indices.base, Constant) or indices.is_empty:
        return None
    tuples, depth = indices.values().astype(np.int64), indices.shape[-1]
    sizes, strides = data.shape[:depth], data.strides[:depth]
    if not all(isinstance(each, int) for each in (*sizes, *strides)):
        return None
    if not ((-np.array(sizes) <= tuples) & (tuples < sizes)).all():
        return None
    places = np.asarray(tuples % sizes @ strides)
    first = int(places.flat[0])
    steps = [
        int(places.take(min(1, n - 1), axis).flat[0]) - first for axis, n in enumerate(places.shape)
    ]
    even = first + np.tensordot(np.array(steps, int), np.indices(places.shape), 1)
    if (places != even).any() or np.unique(places).size < places.size:
        return None
    shape, offset = (*places.shape, *data.shape[depth:]), data.byte_offset + first * data.itemsize
    return replace(data, shape=shape, strides=(*steps, *data.strides[depth:]), byte_offset=offset)


@kernel(UpdateCache, numbers="any")
def update_cache(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, UpdateCache)
    _require_plain_moves(node, 2)

    def calls(bound: Bound) -> Iterator[Call]:
        (cache, update, starts), (y,) = bound.operands, bound.results
        room, length, stride = y.shape[op.axis], update.shape[op.axis], y.strides[op.axis]

        def spread(vector: Operand, axis: int) -> Operand:
            axes = [0 if each == axis else None for each in range(len(y.shape))]
            return vector.transposed(axes).broadcast(update.shape)

        yield from copy_calls(cache, y)
        tensors = {
            "indices": spread(starts, 0),
            "picked": update,
            "data": replace(y, shape=update.shape),
        }
        if op.circular:
            tensors["data"] = y.sliced(op.axis, range(1)).broadcast(update.shape)
            tensors["shifts"] = spread(table("positions", range(length), DType.INT32), op.axis)
            yield from _indexed_calls("REPLACE", tensors, [(room, stride)], "WRAPPED")
        else:
            yield from _indexed_calls(
                "REPLACE", tensors, [(room - length + 1, stride)], "FROM_START"
            )

    return Kernel(_update_contract(node), calls)


@kernel(Range)
def range_(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Range)
    require_dtypes(node.results, *ELEMENTS)
    supported(
        max(abs(upper(op.start)), abs(op.step)) <= LARGEST_INT,
        "its start and step must fit an int32",
    )
    fields: Fields = {
        "element": element(op.dtype),
        "count": fixed(op.count),
        "start": fixed(op.start),
        "step": op.step,
    }
    return Kernel(Contract(), lambda bound: [Call("range", fields, bound.results)])


@kernel(TopK, numbers="any")
def top_k(node: Node) -> Kernel:
    op, source = node.op, node.operands[0].type
    assert isinstance(op, TopK)
    require_dtypes(node.operands, *ELEMENTS)
    is_alike = source.quantisation == node.results[0].type.quantisation
    supported(is_alike, "its result must have its operand's quantisation")

    def calls(bound: Bound) -> Iterator[Call]:
        order = [*(axis for axis in range(source.rank) if axis != op.axis), op.axis]
        x, values, positions = (t.transposed(order) for t in (*bound.operands, *bound.results))
        fields: Fields = {
            "element": element(x.dtype),
            "element_bytes": x.itemsize,
            "is_largest": op.largest,
            "count": values.shape[-1],
        }
        return walk_calls(
            "top_k", fields, {"x": x, "values": values, "positions": positions}, kept=1
        )

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


@kernel(SuppressBoxes)
def suppress_boxes(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, SuppressBoxes)
    batches, classes, boxes = node.operands[1].type.static_shape
    fields = {"batches": batches, "classes": classes, "boxes": boxes, "limit": fixed(op.limit)}

    def calls(bound: Bound) -> Iterator[Call]:
        tensors = (*map(bound.whole, range(4)), *bound.results, bound.scratch)
        yield Call("suppress_boxes", fields, tensors)

    return Kernel(Contract(scratch_bytes=boxes), calls)
