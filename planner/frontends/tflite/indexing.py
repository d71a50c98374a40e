"""Converters for the operators that read or write at positions that an operand gives."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.build.builder import values_of
from ir.dims import Dim, Shape, fixed_shape
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.limits import MAX_FOLDED_GROWTH
from ir.ops.elementwise import Add, Cast, Equal, Less, Max, Min, Sub, Where
from ir.ops.indexing import Combination, GatherElements, GatherND, ScatterND
from ir.ops.movement import Gather, Range
from ir.ops.reduction import TopK
from ir.ops.signal import Frames
from ir.ops.views import Broadcast, Identity, Slice
from planner.frontends.tflite.scope import Context, Converter, expressible


def _positions(context: Context, count: Dim, dtype: DType, axes_after: int = 0) -> Tensor:
    """From 0 up to `count`, shaped to broadcast along an axis that has so many after it."""
    return context.reshaped(context.apply(Range(count, dtype=dtype)), (count, *(1,) * axes_after))


def window_at(context: Context, x: Tensor, starts: Tensor, sizes: Shape) -> Tensor:
    """The part of `x` that has these sizes, and that starts where each run says."""
    x = context.apply(Identity(), x) if sizes == x.type.shape else x
    for axis, size in enumerate(sizes):
        if size != x.type.shape[axis]:
            start = context.apply(Slice((axis,), (1,)), starts)
            picks = context.apply(Add(), _positions(context, size, starts.type.dtype), start)
            x = context.apply(Gather(axis), x, picks)
    return x


def _gather(context: Context) -> Tensor:
    options, data, indices = context.options("GatherOptions"), *map(context.operand, (0, 1))
    batch_rank = options.batch_dims + (indices.type.rank if options.batch_dims < 0 else 0)
    op = Gather(context.axis(options.axis, data.type.rank), batch_rank)
    if not batch_rank and (frames := _as_frames(op.axis, data, indices)):
        return context.compute(frames, data)
    return context.compute(op, data, indices)


def _as_frames(axis: int, data: Tensor, indices: Tensor) -> Frames | None:
    """`tf.signal.frame` gathers its frames. Known as such, they can be made one at a time."""
    kind = data.type
    if not (indices.is_constant and indices.type.rank == 2 and kind.is_static) or kind.quantisation:
        return None
    picks, (count, length) = values_of(indices), indices.type.static_shape
    step = int(picks[1, 0]) if count > 1 and length else 0
    if step < 1 or (kind.static_shape[axis] - length) // step + 1 != count:
        return None
    is_even = np.array_equal(picks, np.add.outer(step * np.arange(count), np.arange(length)))
    return Frames(axis, length, step) if is_even else None


def _gather_nd(context: Context) -> Tensor:
    return context.compute(GatherND(), context.operand(0), context.operand(1))


def _embedding_lookup(context: Context) -> Tensor:
    table = context.operand(1)
    if context.result_type().dtype.is_float:
        table = context.real(table)
    return context.compute(Gather(), table, context.operand(0))


def _top_k(context: Context) -> Sequence[Tensor]:
    x = context.operand(0)
    op = TopK(context.axis(-1, x.type.rank), context.dims(1, 1)[0])
    values, indices = context.apply_many(op, x)
    return values, context.apply(Cast(context.result_type(1).dtype), indices)


def _one_hot(context: Context) -> Tensor:
    indices, (depth,) = context.operand(0), context.dims(1, 1)
    shape = indices.type.shape
    axis = context.axis(context.options("OneHotOptions").axis, len(shape) + 1)
    classes = _positions(context, depth, indices.type.dtype, len(shape) - axis)
    indices = context.reshaped(indices, (*shape[:axis], 1, *shape[axis:]))
    is_hot = context.apply(Equal(), indices, classes)
    return context.compute(Where(), is_hot, context.operand(2), context.operand(3))


def _scatter_nd(context: Context) -> Tensor:
    indices, updates = context.operand(0), context.real(context.operand(1))
    shape = context.result_shape(lambda: context.dims(2))
    zeros = context.apply(Broadcast(shape), context.literal(0, updates.type.dtype))
    return context.apply(ScatterND("add"), zeros, indices, updates)


def _sparse_to_dense(context: Context) -> Tensor:
    indices, shape = context.operand(0), context.result_shape(lambda: context.dims(1))
    if indices.type.rank < 2:
        indices = context.reshaped(indices, (indices.type.size, 1))
    values = context.apply(Broadcast(indices.type.shape[:1]), context.operand(2))
    filled = context.apply(Broadcast(shape), context.operand(3))
    return context.compute(ScatterND(), filled, indices, values)


def _segments(combination: Combination, context: Context) -> Tensor:
    """Rows whose segment is negative are dropped: they land in a spare last one."""
    data, segments = context.real(context.operand(0)), context.operand(1)
    dtype, rest = data.type.dtype, data.type.shape[segments.type.rank :]
    if context.has(2):
        (count,) = context.dims(2, 1)
    else:
        shape = context.result_shape(lambda: (max(context.integers(1), default=-1) + 1, *rest))
        count = shape[context.axis(0, len(shape))]
    limits = np.finfo(dtype.numpy) if dtype.is_float else np.iinfo(dtype.numpy)
    start = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[combination]
    totals = context.apply(Broadcast((count + 1, *rest)), context.literal(start, dtype))
    segments = context.apply(Max(), segments, context.literal(-1, segments.type.dtype))
    segments = context.reshaped(segments, (*segments.type.shape, 1))
    totals = context.apply(ScatterND(combination), totals, segments, data)
    return context.apply(Slice.along(totals.type.shape, 0, 0, count), totals)


def _update_slice(context: Context) -> Tensor:
    """The start is moved back as far as the update needs to fit."""
    x, update, starts = map(context.operand, range(3))
    if update.type.rank != x.type.rank or starts.type.shape != (x.type.rank,):
        raise GraphError(f"{context.label} needs a start and a size for each axis")
    room = fixed_shape(a - b for a, b in zip(x.type.shape, update.type.shape, strict=True))
    depth = max((axis + 1 for axis, spare in enumerate(room) if spare), default=0)
    if not depth:
        return context.apply(Identity(), update)
    sizes, dtype = fixed_shape(update.type.shape[:depth]), starts.type.dtype
    expressible(np.prod(sizes, dtype=object) <= MAX_FOLDED_GROWTH)
    starts = context.apply(Slice((0,), (depth,)), starts)
    starts = context.apply(Max(), starts, context.literal(0, dtype))
    starts = context.apply(Min(), starts, context.literal(room[:depth], dtype))
    grid = context.literal(np.moveaxis(np.indices(sizes), 0, -1), dtype)
    return context.compute(ScatterND(), x, context.apply(Add(), grid, starts), update)


def _reverse_sequence(context: Context) -> Tensor:
    options, x, lengths = context.options("ReverseSequenceOptions"), *map(context.operand, (0, 1))
    rank, dtype = x.type.rank, lengths.type.dtype
    axis, batch_axis = (context.axis(each, rank) for each in (options.seq_dim, options.batch_dim))
    steps = _positions(context, x.type.shape[axis], dtype, rank - 1 - axis)
    lengths = context.reshaped(lengths, (lengths.type.size, *(1,) * (rank - 1 - batch_axis)))
    last = context.apply(Sub(), lengths, context.literal(1, dtype))
    is_inside = context.apply(Less(), steps, lengths)
    picks = context.apply(Where(), is_inside, context.apply(Sub(), last, steps), steps)
    return context.compute(GatherElements(axis), x, context.apply(Broadcast(x.type.shape), picks))


CONVERTERS: dict[str, Converter] = {
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "ONE_HOT": _one_hot,
    "REVERSE_SEQUENCE": _reverse_sequence,
    "SCATTER_ND": _scatter_nd,
    "SEGMENT_SUM": partial(_segments, "add"),
    "SPARSE_TO_DENSE": _sparse_to_dense,
    "TOPK_V2": _top_k,
    "UNSORTED_SEGMENT_MAX": partial(_segments, "max"),
    "UNSORTED_SEGMENT_MIN": partial(_segments, "min"),
    "UNSORTED_SEGMENT_PROD": partial(_segments, "mul"),
    "UNSORTED_SEGMENT_SUM": partial(_segments, "add"),
}
