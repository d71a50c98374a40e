"""Operators whose results have a length that depends on the data, and is bounded by an input's."""

import math
from collections.abc import Sequence

import numpy as np

from ir.dims import maximum, minimum
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.limits import MAX_FOLDED_GROWTH
from ir.op import element_count, require
from ir.ops.elementwise import Add, Equal, Mul, Not, Sub
from ir.ops.indexing import Leading, NonZero, ScatterElements, SuppressBoxes
from ir.ops.movement import Gather
from ir.ops.reduction import Cumulative, TopK
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.registry import converts


def _non_zero(g: Builder, x: Tensor) -> Tensor:
    if x.is_constant and x.type.rank and element_count(x.type) <= MAX_FOLDED_GROWTH:
        truth = g.cast(x, DType.BOOL).value
        if truth is not None:
            return g.constant(np.array(np.nonzero(truth)), DType.INT64)
    return g.non_zeros.get(x) or g.emit(NonZero(g.measured("count", x.type.size)), x)[0]


def _true_places(g: Builder, vector: Tensor) -> Tensor:
    return g.pick(_non_zero(g, vector), 0, 0)


def _flat_or_axis(node: Context, g: Builder) -> tuple[Tensor, int]:
    x = node.operand(0)
    if "axis" in node.attributes:
        return x, node.axis(x.type.rank)
    return g.reshape(x, (x.type.size,)), 0


@converts("NonZero")
def non_zero(node: Context, g: Builder) -> Tensor:
    return _non_zero(g, node.operand(0))


@converts("Compress")
def compress(node: Context, g: Builder) -> Tensor:
    (x, axis), condition = _flat_or_axis(node, g), node.operand(1)
    require(condition.type.rank == 1, "its condition must be a vector")
    condition = g.slice(condition, 0, 0, minimum(condition.type.size, x.type.shape[axis]))
    return g.apply(Gather(axis), x, _true_places(g, condition))


@converts("Unique")
def unique(node: Context, g: Builder) -> Sequence[Tensor]:
    """Sort, and keep the first of each run of equal values."""
    x, _ = _flat_or_axis(node, g)
    if x.type.rank != 1 or x.type.dtype.is_object:
        raise UnsupportedError("it is supported for single numbers only. Export it with no axis.")
    size = x.type.size
    if size == 0:
        return x, *(g.full((0,), 0, DType.INT64) for _ in range(3))
    ordered, sources = g.apply_many(TopK(0, size, largest=False), x)
    repeats = g.apply(Equal(), g.slice(ordered, 0, 1, size), g.slice(ordered, 0, 0, size - 1))
    is_first = g.concat([g.constant([True]), g.apply(Not(), repeats)], 0)
    runs = g.apply(Sub(), g.apply(Cumulative("sum", 0), g.cast(is_first, DType.INT64)), 1)
    inverse = g.apply(ScatterElements(0), runs, sources, runs)
    firsts = g.apply(Gather(), sources, _true_places(g, is_first))
    count = firsts.type.size
    if not node.flag("sorted"):
        firsts, order = g.apply_many(TopK(0, count, largest=False), firsts)
        ranks = g.apply(ScatterElements(0), order, order, positions(g, count, 0, 1))
        inverse = g.apply(Gather(), ranks, inverse)
    zeros, ones = g.full((count,), 0, DType.INT64), g.full((size,), 1, DType.INT64)
    counts = g.apply(ScatterElements(0, "add"), zeros, inverse, ones)
    return g.apply(Gather(), x, firsts), firsts, inverse, counts


@converts("NonMaxSuppression")
def non_max_suppression(node: Context, g: Builder) -> Tensor:
    boxes, scores = node.operand(0), node.operand(1)
    require(boxes.type.rank == 3, "its boxes must be [batch, box, 4]")
    if node.flag("center_point_box"):
        centres, half = g.slice(boxes, 2, 0, 2), g.apply(Mul(), g.slice(boxes, 2, 2, 4), 0.5)
        boxes = g.concat([g.apply(Sub(), centres, half), g.apply(Add(), centres, half)], 2)
    limit = minimum(maximum(node.scalar(2), 0), boxes.type.shape[1]) if node.has(2) else 0
    thresholds = (
        g.reshape(node.optional(index) or g.constant(default, DType.FLOAT32), ())
        for index, default in ((3, 0), (4, -math.inf))
    )
    count, rows = g.apply_many(SuppressBoxes(limit), boxes, scores, *thresholds)
    return g.emit(Leading(g.measured("count", rows.type.shape[0])), count, rows)[0]
