"""Views, joins, padding and gathering. They copy only what the plan has not put in place."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ir.dims import Shape, fixed_shape
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.layout import Layout, reshaped_strides
from ir.op import JoinOp, ViewOp
from ir.ops.indexing import GatherND
from ir.ops.movement import Gather, Pad
from ir.ops.views import Reshape
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    ELEMENTS,
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    require_dtypes,
)
from planner.targets.c.kernels.quantised import requantise_fields
from planner.targets.c.kernels.walks import copy_calls, elementwise_calls
from planner.targets.c.operands import Extents, Operand, table
from planner.targets.shared.fixed_point.scaling import affine, supported
from planner.targets.shared.fixed_point.unary import STORED
from planner.targets.shared.leads import pad_lead

_GATHER_AXES = 5


def _conversion(source: Tensor, result: Tensor) -> Fields | None:
    """How to requantise, unless the stored values keep their meaning."""
    before, after = source.type.quantisation, result.type.quantisation
    if before == after or not before or not after or len(before.scales) + len(after.scales) > 2:
        return None
    return requantise_fields(source, result)


def _move(conversion: Fields | None, x: Operand, y: Operand) -> Iterator[Call]:
    if conversion is None or y.is_empty:
        return copy_calls(x, y)
    return elementwise_calls("requantise", conversion, {"x": x, "y": y})


def reshaped(operand: Operand, shape: Extents) -> Operand | None:
    """A view of the same elements in the same order, if strides can give one."""
    unit = operand.itemsize
    strides = reshaped_strides(operand.shape, operand.layout.strides, shape, unit)
    return None if strides is None else operand.at(shape, Layout(operand.byte_offset, strides))


@kernel(ViewOp, numbers="any")
def view(node: Node) -> Kernel:
    op, source = node.op, node.operands[0]
    assert isinstance(op, ViewOp)
    conversions = [_conversion(source, result) for result in node.results]

    def keeps_order(shape: Shape, strides: Shape) -> bool:
        return reshaped_strides(shape, strides, source.type.shape, 1) is not None

    def calls(bound: Bound) -> Iterator[Call]:
        (x,) = bound.operands
        layouts = op.result_layouts(source.type, x.layout)
        for index, (conversion, y) in enumerate(zip(conversions, bound.results, strict=True)):
            if layouts is None:
                as_source = reshaped(y, x.shape)
                assert as_source
                yield from _move(conversion, x, as_source)
            else:
                yield from _move(conversion, x.at(y.shape, layouts[index]), y)

    writes = keeps_order if isinstance(op, Reshape) else any_strides
    is_copy = not any(conversions)
    return Kernel(Contract(any_strides, writes, interleaves=True, skippable=is_copy), calls)


@kernel(JoinOp, numbers="any")
def join(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, JoinOp)
    conversions = [_conversion(part, node.results[0]) for part in node.operands]

    def calls(bound: Bound) -> Iterator[Call]:
        (y,) = bound.results
        layouts = op.operand_layouts(node.operand_types, y.layout)
        for conversion, x, layout in zip(conversions, bound.operands, layouts, strict=True):
            yield from _move(conversion, x, y.at(x.shape, layout))

    is_copy = not any(conversions)
    return Kernel(Contract(any_strides, any_strides, interleaves=True, skippable=is_copy), calls)


@kernel(Pad, numbers="any")
def pad(node: Node) -> Kernel:
    op, source, result = node.op, node.operands[0].type, node.results[0]
    assert isinstance(op, Pad)
    value = affine(result, STORED).stored(op.value) if result.type.quantisation else op.value
    if not source.dtype.is_float and not math.isfinite(value):
        raise UnsupportedError(f"{source.dtype} can't be padded with {value}")
    before = fixed_shape(op.before)

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        inside = list(zip(before, x.shape, strict=True))
        yield from copy_calls(x, _part(y, inside))
        # The borders come last, since they may overlap the operand. Each axis pads what the later
        # ones have already grown.
        for axis in reversed(range(len(inside))):
            slab, (skip, dim) = _part(y, inside[:axis]), inside[axis]
            for start, count in ((0, skip), (skip + dim, y.shape[axis] - skip - dim)):
                border = slab.part(axis, start, count)
                if op.mode == "constant":
                    yield from copy_calls(table("padding", [value], y.dtype), border)
                elif count < dim and op.mode in ("edge", "reflect"):
                    edge = skip + dim - 1 if start else skip
                    first = edge - 1 if start else edge + count
                    source = (edge, count, 0) if op.mode == "edge" else (first, count, -1)
                    yield from copy_calls(slab.part(axis, *source), border)
                else:
                    runs = (range(skip, skip + dim), range(start, start + count))
                    yield from _repeat(op, slab, axis, *runs)

    leads = {0: pad_lead(source, result.type, before)} if source.nbytes else {}
    return Kernel(Contract(any_strides, any_strides, leads=leads, interleaves=True), calls)


def _part(whole: Operand, runs: Sequence[tuple[int, int]]) -> Operand:
    """Each of the first axes has a start and a count."""
    for axis, run in enumerate(runs):
        whole = whole.part(axis, *run)
    return whole


def _repeat(op: Pad, slab: Operand, axis: int, inside: range, border: range) -> Iterator[Call]:
    """Fill a border from the inside, in runs whose sources are evenly spaced."""
    amounts = (inside.start, slab.shape[axis] - inside.stop)
    sources = np.pad(np.array(inside), amounts, op.mode).tolist() if border else []
    start = border.start
    while start < border.stop:
        stop = min(start + 2, border.stop)
        step = sources[stop - 1] - sources[start]
        while stop < border.stop and sources[stop] - sources[stop - 1] == step:
            stop += 1
        picked = range(sources[start], sources[stop - 1] + (step or 1), step or 1)
        yield from copy_calls(slab.sliced(axis, picked), slab.sliced(axis, range(start, stop)))
        start = stop


@kernel(Gather, GatherND, numbers="any")
def gather(node: Node) -> Kernel:
    op, (data, picks) = node.op, (each.static_shape for each in node.operand_types)
    assert isinstance(op, Gather | GatherND)
    require_dtypes(node.operands[1:], *ELEMENTS)
    first, axes = (op.axis, 1) if isinstance(op, Gather) else (op.batch_rank, picks[-1])
    supported(1 <= axes <= _GATHER_AXES, f"the C kernel indexes from 1 to {_GATHER_AXES} axes")
    fields: Fields = {
        "batches": math.prod(data[: op.batch_rank]),
        "outer": math.prod(data[op.batch_rank : first]),
        "picks": math.prod(picks[op.batch_rank :]) // axes,
        "slice_bytes": math.prod(data[first + axes :]) * node.results[0].type.itemsize,
        "index_element": element(node.operands[1].type.dtype),
        "axes": axes,
        "choices": data[first : first + axes],
    }

    def calls(bound: Bound) -> Iterator[Call]:
        yield Call("gather", fields, (bound.whole(0), bound.whole(1), bound.results[0]))

    return Kernel(Contract(), calls)
