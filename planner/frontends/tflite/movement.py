"""Converters for the operators that only move elements."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ir.dims import Dim, Shape, lower, product, upper
from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.ops.elementwise import Bitcast, Requantise
from ir.ops.movement import Pad
from ir.ops.views import (
    Broadcast,
    Concat,
    Identity,
    Reshape,
    Slice,
    Split,
    Transpose,
    clamped_range,
)
from planner.frontends.tflite.indexing import window_at
from planner.frontends.tflite.scope import Context, Converter, expressible


def _reshape(inferred: Callable[[Context, Shape], Iterable[Dim]], context: Context) -> Tensor:
    """TFLM takes the shape from the result, and ignores the operand that gives it."""
    x = context.operand(0)
    parts = (2,) * (context.operator.inputs[0] in context.scope.spectra)
    old = x.type.shape[: x.type.rank - len(parts)]
    return context.apply(
        Reshape(context.result_shape(lambda: (*inferred(context, old), *parts))), x
    )


def _asked_shape(context: Context, old: Shape) -> Iterable[Dim]:
    is_operand = context.has(1) and context.operand(1).type.rank == 1
    asked = context.dims(1) if is_operand else context.options("ReshapeOptions").new_shape
    # Old converters wrote a scalar's shape as [0].
    asked = [] if tuple(asked) == (0,) and product(old) == 1 else asked
    rest = product(dim for dim in asked if dim != -1)
    return (product(old) // (rest or 1) if dim == -1 else dim for dim in asked)


def _squeezed_shape(context: Context, old: Shape) -> Iterable[Dim]:
    axes = {context.axis(a, len(old)) for a in context.options("SqueezeOptions").squeeze_dims}
    return (dim for axis, dim in enumerate(old) if not (axis in axes if axes else dim == 1))


def _expanded_shape(context: Context, old: Shape) -> Iterable[Dim]:
    axis = context.axis(context.integers(1, 1)[0], len(old) + 1)
    return (*old[:axis], 1, *old[axis:])


def _transpose(context: Context) -> Tensor:
    x = context.operand(0)
    permutation = (context.axis(axis, x.type.rank) for axis in context.integers(1, x.type.rank))
    return context.apply(Transpose(tuple(permutation)), x)


def _slice(context: Context) -> Tensor:
    x = context.operand(0)
    sizes = context.dims(2, x.type.rank)
    if not context.is_known(1):
        expressible(-1 not in sizes)
        return window_at(context, x, context.operand(1), tuple(sizes))
    axes = zip(x.type.shape, starts := context.dims(1, x.type.rank), sizes, strict=True)
    resolved = tuple(dim - start if size == -1 else size for dim, start, size in axes)
    return context.apply(Slice(tuple(starts), resolved), x)


def _strided_slice(context: Context) -> Tensor:
    options, x = context.options("StridedSliceOptions"), context.operand(0)
    if not (context.is_known(1) and context.is_known(2)):
        return _strided_slice_at(context)
    begins = context.dims(1)
    ends, steps = context.dims(2, len(begins)), context.integers(3, len(begins))
    is_new = options.new_axis_mask & ~options.ellipsis_mask
    spare = x.type.rank - sum(not is_new >> entry & 1 for entry in range(len(begins)))
    if 0 in steps or spare < -bool(options.ellipsis_mask) or options.ellipsis_mask.bit_count() > 1:
        raise GraphError(f"{context.label} has a stride of 0, or more ranges than axes")
    dims = list(x.type.shape)
    ranges: list[tuple[Dim, Dim, int]] = []
    shape: list[Dim] = []

    def take_whole(count: int) -> None:
        for dim in dims[len(ranges) :][:count]:
            ranges.append((0, dim, 1))
            shape.append(dim)

    for entry, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        if options.ellipsis_mask >> entry & 1:
            take_whole(spare + 1)
        elif is_new >> entry & 1:
            shape.append(1)
        elif len(ranges) < len(dims):
            ranges.append(_range(context, entry, dims[len(ranges)], begin, end, step))
            shape += [] if options.shrink_axis_mask >> entry & 1 else [ranges[-1][1]]
    take_whole(len(dims))
    starts, sizes, strides = zip(*ranges, strict=True) if ranges else ((), (), ())
    part = context.apply(Slice(starts, sizes, strides if set(strides) - {1} else ()), x)
    if options.shrink_axis_mask or is_new:
        return context.reshaped(part, context.result_shape(lambda: shape))
    return part


def _range(
    context: Context, entry: int, dim: Dim, begin: Dim, end: Dim, step: int
) -> tuple[Dim, Dim, int]:
    """The start, the size and the step of one entry of a STRIDED_SLICE."""
    options = context.options("StridedSliceOptions")
    if options.begin_mask >> entry & 1:
        begin = 0 if step > 0 else dim
    if options.shrink_axis_mask >> entry & 1:
        return clamped_range(dim, begin, dim, 1)[0], 1, 1
    if options.end_mask >> entry & 1:
        end = dim if step > 0 else -dim - 1
    elif options.offset:
        end += clamped_range(dim, begin, dim if step > 0 else -dim - 1, step)[0]
    if step < 0 and upper(begin + dim) < 0:
        return 0, 0, step
    return *clamped_range(dim, begin, end, step), step


def _strided_slice_at(context: Context) -> Tensor:
    """`x[i]`, `x[:, i]` and the like, where only a run gives `i`."""
    options, x = context.options("StridedSliceOptions"), context.operand(0)
    count, picked = len(context.integers(3)), options.shrink_axis_mask
    whole = options.begin_mask & options.end_mask & ~picked
    expressible(not (options.ellipsis_mask or options.new_axis_mask or options.begin_mask & picked))
    expressible(set(context.integers(3)) == {1} and ~(whole | picked) & ((1 << count) - 1) == 0)
    sizes = tuple(1 if picked >> axis & 1 else dim for axis, dim in enumerate(x.type.shape))
    shape = tuple(dim for axis, dim in enumerate(sizes) if not picked >> axis & 1)
    return context.apply(Reshape(shape), window_at(context, x, context.operand(1), sizes))


def _reverse(context: Context) -> Tensor:
    x = context.operand(0)
    axes = {context.axis(axis, x.type.rank) for axis in context.integers(1)}
    starts = tuple(dim - 1 if axis in axes else 0 for axis, dim in enumerate(x.type.shape))
    steps = tuple(-1 if axis in axes else 1 for axis in range(x.type.rank))
    return context.apply(Slice(starts, x.type.shape, steps), x)


def _split(context: Context) -> Sequence[Tensor]:
    x, count = context.operand(1), len(context.operator.outputs)
    axis = context.axis(context.integers(0, 1)[0], x.type.rank)
    return context.apply_many(Split(axis, (x.type.shape[axis] // max(count, 1),) * count), x)


def _split_by_sizes(context: Context) -> Sequence[Tensor]:
    x = context.operand(0)
    axis, sizes = context.axis(context.integers(2, 1)[0], x.type.rank), context.dims(1)
    rest = x.type.shape[axis] - sum(size for size in sizes if size != -1)
    return context.apply_many(Split(axis, tuple(rest if n == -1 else n for n in sizes)), x)


def _unpack(context: Context) -> Sequence[Tensor]:
    x = context.operand(0)
    axis = context.axis(context.options("UnpackOptions").axis, x.type.rank)
    shape = (*x.type.shape[:axis], *x.type.shape[axis + 1 :])
    count = len(context.operator.outputs)
    parts = (x,) if count == 1 else context.apply_many(Split(axis, (1,) * count), x)
    return [context.apply(Reshape(shape), part) for part in parts]


def _concatenation(context: Context) -> Tensor:
    options = context.options("ConcatenationOptions")
    expressible(options.fused_activation_function == 0)
    axis = context.axis(options.axis, context.operand(0).type.rank)
    return context.compute(Concat(axis), *(_rescaled(context, x) for x in context.operands()))


def _rescaled(context: Context, part: Tensor) -> Tensor:
    """Parts of uint8 may differ in scale from their whole, and LiteRT converts them in floats."""
    is_alike = part.type.quantisation == context.result_type().quantisation
    if is_alike or part.type.dtype is not DType.UINT8 or context.scope.known is None:
        return part
    return context.compute(Requantise(DType.UINT8, arithmetic="float32"), part)


def _pack(context: Context) -> Tensor:
    shape = context.operand(0).type.shape
    axis = context.axis(context.options("PackOptions").axis, len(shape) + 1)
    widen = Reshape((*shape[:axis], 1, *shape[axis:]))
    parts = [context.apply(widen, operand) for operand in context.operands()]
    return parts[0] if len(parts) == 1 else context.apply(Concat(axis), *parts)


def _amounts(context: Context) -> tuple[Shape, Shape]:
    amounts = context.dims(1, 2 * context.operand(0).type.rank)
    return tuple(amounts[::2]), tuple(amounts[1::2])


def _pad(context: Context) -> Tensor:
    value = 0.0
    if context.has(2):
        stored, quantisation = context.constant(2), context.result_type().quantisation
        if stored.size != 1 or context.operand(2).type.dtype is not context.result_type().dtype:
            raise GraphError(f"{context.label} needs one value of its result's type to pad with")
        value = stored.item()
        if quantisation is not None:
            value = quantisation.scale * (value - quantisation.zero_point)
    return context.compute(Pad(*_amounts(context), value=value), context.operand(0))


def _mirror_pad(context: Context) -> Tensor:
    is_symmetric = context.options("MirrorPadOptions").mode == 1
    op = Pad(*_amounts(context), "symmetric" if is_symmetric else "reflect")
    return context.compute(op, context.operand(0))


def _tile(context: Context) -> Tensor:
    """Each axis that is repeated gets one before it, along which nothing changes."""
    x = context.operand(0)
    axes = list(zip(context.dims(1, x.type.rank), x.type.shape, strict=True))
    spread = [pair for count, dim in axes for pair in ((1, count), (dim, dim)) if pair[1] != 1]
    x = context.reshaped(x, tuple(old for old, _ in spread))
    repeated = context.apply(Broadcast(tuple(new for _, new in spread)), x)
    return context.apply(Reshape(tuple(count * dim for count, dim in axes)), repeated)


def _permute_blocks(context: Context, split: Shape, shape: Shape) -> Tensor:
    blocks = context.apply(Reshape(split), context.image(0))
    return context.apply(Reshape(shape), context.apply(Transpose((0, 1, 3, 2, 4, 5)), blocks))


def _space_to_depth(context: Context) -> Tensor:
    batch, height, width, channels = context.image(0).type.shape
    block = max(context.options("SpaceToDepthOptions").block_size, 1)
    rows, columns = height // block, width // block
    split = (batch, rows, block, columns, block, channels)
    return _permute_blocks(context, split, (batch, rows, columns, channels * block**2))


def _depth_to_space(context: Context) -> Tensor:
    batch, height, width, channels = context.image(0).type.shape
    block = max(context.options("DepthToSpaceOptions").block_size, 1)
    depth = channels // block**2
    split = (batch, height, width, block, block, depth)
    return _permute_blocks(context, split, (batch, height * block, width * block, depth))


def _blocks(context: Context) -> tuple[list[int], Shape, Shape]:
    """The size of a block on each spatial axis, and the margins before and after every axis."""
    spatial = context.operand(0).type.rank - 2
    expressible(spatial in (1, 2))
    blocks, margins = context.integers(1, spatial), context.dims(2, 2 * spatial)
    if min(blocks) < 1 or min(map(lower, margins)) < 0:
        raise GraphError(f"{context.label} has an empty block, or a negative margin")
    return blocks, (0, *margins[::2], 0), (0, *margins[1::2], 0)


def _space_to_batch(context: Context) -> Tensor:
    blocks, before, after = _blocks(context)
    expressible(context.operand(0).type.quantisation == context.result_type().quantisation)
    padded = context.apply(Pad(before, after), context.operand(0))
    batch, *spatial, channels = padded.type.shape
    split = (n for dim, block in zip(spatial, blocks, strict=True) for n in (dim // block, block))
    last = 2 * len(blocks) + 1
    order = Transpose((*range(2, last, 2), 0, *range(1, last, 2), last))
    moved = context.apply(order, context.apply(Reshape((batch, *split, channels)), padded))
    kept = moved.type.shape[len(blocks) + 1 :]
    return context.apply(Reshape((batch * math.prod(blocks), *kept)), moved)


def _batch_to_space(context: Context) -> Tensor:
    (blocks, before, after), x = _blocks(context), context.operand(0)
    count, (batches, *spatial, channels) = len(blocks), x.type.shape
    batch = batches // math.prod(blocks)
    split = context.apply(Reshape((*blocks, batch, *spatial, channels)), x)
    pairs = (axis for block in range(count) for axis in (count + 1 + block, block))
    moved = context.apply(Transpose((count, *pairs, 2 * count + 1)), split)
    grown = (dim * block for dim, block in zip(spatial, blocks, strict=True))
    whole = context.apply(Reshape((batch, *grown, channels)), moved)
    sizes = (dim - a - b for dim, a, b in zip(whole.type.shape, before, after, strict=True))
    return context.apply(Slice(before, tuple(sizes)), whole)


def _bitcast(context: Context) -> Tensor:
    x, dtype = context.operand(0), context.result_type().dtype
    expressible(x.type.dtype.bits == dtype.bits)
    return context.apply(Bitcast(dtype), x)


def _densify(context: Context) -> Tensor:
    """A sparse constant is made dense when it is read."""
    return context.apply(Identity(), context.operand(0))


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BITCAST": _bitcast,
    "CONCATENATION": _concatenation,
    "DENSIFY": _densify,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EXPAND_DIMS": partial(_reshape, _expanded_shape),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RESHAPE": partial(_reshape, _asked_shape),
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPLIT": _split,
    "SPLIT_V": _split_by_sizes,
    "SQUEEZE": partial(_reshape, _squeezed_shape),
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}
