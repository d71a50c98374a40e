"""Resizing: nearest and linear over two axes at once, and by any filter along one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ir.cases import largest
from ir.dtypes import DType
from ir.graph import Node
from ir.ops.sampling import Resize
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    Bound,
    Call,
    Fields,
    Kernel,
    element,
    kernel,
    require_dtypes,
    rescale_fields,
)
from planner.targets.c.kernels.images import strides_fields
from planner.targets.c.kernels.walks import row_calls
from planner.targets.c.operands import Operand, table
from planner.targets.shared.fixed_point.resize import ResizeParameters, resize_parameters
from planner.targets.shared.fixed_point.scaling import supported
from planner.targets.shared.resampling import ResizedAxis

_BY_SCALE_ALONE = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")


@kernel(Resize, numbers="any")
def resize(node: Node) -> Kernel:
    op, source = node.op, node.operands[0].type
    assert isinstance(op, Resize)
    is_filtered = op.mode == "cubic" or op.antialias or op.region or source.rank > 4
    if is_filtered and not source.quantisation:
        return _resample(node, op)
    node = _at_largest(node, op)
    integers = resize_parameters(node) if source.quantisation else None
    if integers is None:
        require_dtypes(node.operands if op.mode == "linear" else (), DType.FLOAT32)
    moved: list[int | None] = (
        [*integers.axes] if integers else [a for a in op.axes if not _stays(node, op, a)]
    )
    others = [axis for axis in range(source.rank) if axis not in moved]
    supported(len(moved) <= 2 and source.rank <= 4, "the C kernel resizes two axes of up to four")
    order = [*others, *[None] * (4 - source.rank)]
    while len(moved) < 2:
        moved.append(order.pop())

    def calls(bound: Bound) -> Iterator[Call]:
        x, y = (
            t[0].transposed([order[0], *moved, order[1]]) for t in (bound.operands, bound.results)
        )
        fields: Fields = {
            **dict(zip(("images", "rows", "columns", "channels"), y.shape, strict=True)),
            "element": element(y.dtype) if op.mode == "linear" else 0,
            "last_row": x.shape[1] - 1,
            "last_column": x.shape[2] - 1,
            "element_bytes": y.itemsize,
            "x": strides_fields(x),
            "y": strides_fields(y),
            **(_blend_fields(integers) if integers else {}),
        }
        positions, shares = zip(*(_tables(node, op, axis, integers) for axis in moved), strict=True)
        yield Call("resize", fields, (x, y, *positions, *(shares if op.mode == "linear" else ())))

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


def _at_largest(node: Node, op: Resize) -> Node:
    """An axis that varies at a constant scale reads the start of its largest size's tables."""
    (x,), (y,) = node.operands, node.results
    olds, news = list(x.type.static_shape), list(y.type.static_shape)
    for axis, (old, new) in enumerate(zip(olds, news, strict=True)):
        is_alike = op.coordinates in _BY_SCALE_ALONE and new > 1
        if axis not in op.axes or (is_alike and old * largest(new) == new * largest(old)):
            olds[axis], news[axis] = largest(old), largest(new)
    x, y = (replace(t, type=t.type.with_shape(shape)) for t, shape in ((x, olds), (y, news)))
    return replace(node, operands=(x,), results=(y,))


def _resample(node: Node, op: Resize) -> Kernel:
    require_dtypes(node.operands, DType.FLOAT32)
    supported(len(op.axes) == 1, "the C kernel filters one axis at a time")
    resized = _resized(node, op, op.axes[0])

    def calls(bound: Bound) -> Iterator[Call]:
        taps = resized.taps(slice(0, resized.new), DType.FLOAT32.numpy)
        positions = taps.indices + taps.window.start
        weights = np.ones(positions.shape) if taps.weights is None else taps.weights
        if taps.outside is not None:
            positions[0, taps.outside] = -1
        fields = {"outputs": resized.new, "taps": len(positions), "outside": op.extrapolation}
        tables = (
            table("positions", positions.T.ravel().tolist(), DType.INT32),
            table("shares", weights.T.ravel().tolist(), DType.FLOAT32),
        )
        x, y = bound.operands[0], bound.results[0]
        return row_calls("resample_f32", fields, x, y, op.axes[0], *tables)

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


def _blend_fields(integers: ResizeParameters) -> Fields:
    fields: Fields = {"share_bits": integers.bits, "x_zero_point": integers.zero_point}
    return {**fields, "rescale": rescale_fields(integers.rescale)} if integers.rescale else fields


def _resized(node: Node, op: Resize, axis: int) -> ResizedAxis:
    old, new = (each[0].type.static_shape[axis] for each in (node.operands, node.results))
    return ResizedAxis(op, op.axes.index(axis), old, new)


def _stays(node: Node, op: Resize, axis: int) -> bool:
    resized = _resized(node, op, axis)
    return resized.old == resized.new and (resized.old == 1 or resized.line == (1, 0))


def _tables(
    node: Node, op: Resize, axis: int | None, integers: ResizeParameters | None
) -> tuple[Operand, Operand]:
    """For each position of the result, the two that it reads, and the share of the second."""
    count = 1 if axis is None else node.results[0].type.static_shape[axis]
    dtype = DType.INT32 if integers else DType.FLOAT32
    pairs, shares = np.arange(count).repeat(2), np.zeros(count)
    if axis is not None and integers:
        found = integers.taps(axis, slice(0, count))
        pairs, shares = found[:2].T.ravel(), found[2]
    elif axis in op.axes:
        taps = _resized(node, op, axis).taps(slice(0, count), dtype.numpy)
        pairs = (taps.indices[[0, -1]].T + taps.window.start).ravel()
        shares = shares if taps.weights is None else taps.weights[1]
    return table("positions", pairs.tolist(), DType.INT32), table("shares", shares.tolist(), dtype)
