"""Pools, reductions, and the sums that tiling takes in pieces."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops.elementwise import Div
from ir.ops.linalg import MatMul
from ir.ops.partial import Finish, PartialSum
from ir.ops.reduction import ArgReduce, Cumulative, Reduce
from ir.ops.spatial import Pool
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    ELEMENTS,
    Bound,
    Call,
    Entry,
    Fields,
    Kernel,
    element,
    kernel,
    kernel_for,
    require_dtypes,
    rescale_fields,
)
from planner.targets.c.kernels.convolutions import Convolution
from planner.targets.c.kernels.elementwise import Activation, binary_calls
from planner.targets.c.kernels.images import as_image, check_window, sliding_fields, window_axes
from planner.targets.c.kernels.integer_products import scaled_sum_calls
from planner.targets.c.kernels.walks import WALK_RANK, row_calls
from planner.targets.c.operands import Extents, Operand, merged, table, with_rank
from planner.targets.shared.fixed_point.reduction import sum_parameters
from planner.targets.shared.fixed_point.scaling import affine, supported
from planner.targets.shared.leads import window_lead

_STARTS = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}


@kernel(Pool, numbers="any")
def pool(node: Node) -> Kernel:
    op, x, y = node.op, node.operands[0], node.results[0]
    assert isinstance(op, Pool)
    check_window(op.window, x.type, op.channels_last)
    if x.type.quantisation:
        supported(not any(op.counted_before + op.counted_after), "integer pools count no padding")
        name, activation = "pool_int", Activation(None)
        fields: Fields = {"element": element(x.type.dtype), **_stored_range(y, op)}
    elif x.type.dtype in (DType.INT8, DType.UINT8) and op.reduction == "max" and not op.activation:
        name, activation, limits = "pool_int", Activation(None), np.iinfo(x.type.dtype.numpy)
        fields = {"element": element(x.type.dtype), "low": limits.min, "high": limits.max}
    else:
        require_dtypes([x], DType.FLOAT32)
        name, activation = "pool_f32", Activation(op.activation)
        fields = {**counted_padding(op), **activation.clamp}

    def calls(bound: Bound) -> Iterator[Call]:
        source, result = (as_image(t[0], op.channels_last) for t in (bound.operands, bound.results))
        sizes = sliding_fields(window_axes(op.window), source, result)
        kind = {"is_average": op.reduction == "average", "channels": result.shape[3]}
        yield Call(name, {**kind, **sizes, **fields}, (source, result))
        yield from activation.calls(result)

    return Kernel(pool_contract(node), calls)


def pool_contract(node: Node) -> Contract:
    op, (x,), (y,) = node.op, node.operand_types, node.result_types
    assert isinstance(op, Pool)
    leads = {}
    if op.channels_last and x.nbytes and y.nbytes:
        leads[0] = window_lead(x, y, op.window, x.static_shape[-1])
    return Contract(any_strides, any_strides, leads=leads, interleaves=True)


def _stored_range(result: Tensor, op: Pool) -> Fields:
    low, high = affine(result).activation_range(op.activation)
    return {"low": low, "high": high}


def counted_padding(op: Pool) -> Fields:
    names = ("counted_rows", "counted_columns")[2 - op.window.rank :]
    counted = (fixed_shape(each) for each in (op.counted_before, op.counted_after))
    reached = (fixed_shape(each) for each in (op.window.before, op.window.after))
    before, after = (map(min, *pair) for pair in zip(counted, reached, strict=True))
    return {
        name: {"before": a, "after": b} for name, a, b in zip(names, before, after, strict=False)
    }


@kernel(Reduce, numbers="any")
def reduce(node: Node) -> Kernel:
    op, x = node.op, node.operands[0].type
    assert isinstance(op, Reduce)
    count = math.prod(x.static_shape[axis] for axis in op.axes)
    fields: Fields = {}
    if x.quantisation and op.reduction in ("sum", "mean"):
        fields = _rescaled_total(node)
    elif x.quantisation:
        supported(op.reduction != "prod", "no C kernel for a quantised product")
        is_alike = x.quantisation == node.results[0].type.quantisation
        supported(is_alike, "its result must have its operand's quantisation")
    elif op.reduction == "mean":
        require_dtypes(node.operands, DType.FLOAT32)
        fields = {"divisor": count}
    return _reduction(node, op.reduction, op.axes, fields)


@kernel(ArgReduce, numbers="any")
def arg_reduce(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, ArgReduce)
    require_dtypes(node.operands, *ELEMENTS)

    def calls(bound: Bound) -> Iterator[Call]:
        (x,), (y,) = bound.operands, bound.results
        kind = {"is_max": op.reduction == "max", "takes_last": op.last}
        fields: Fields = {"element": element(x.dtype), **kind}
        return row_calls("arg_reduce", fields, x, y.broadcast(x.shape), op.axis)

    return Kernel(Contract(any_strides, any_strides, interleaves=True), calls)


@kernel(Cumulative)
def cumulative(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Cumulative)
    require_dtypes(node.operands, *ELEMENTS)

    def calls(bound: Bound) -> Iterator[Call]:
        count = bound.results[0].shape[op.axis]
        order = (count - 1, count, -1) if op.reverse else (0, count, 1)
        x, y = (each[0].part(op.axis, *order) for each in (bound.operands, bound.results))
        kind = {"is_product": op.reduction == "prod", "is_exclusive": op.exclusive}
        return row_calls("cumulative", {"element": element(x.dtype), **kind}, x, y, op.axis)

    return Kernel(Contract(any_strides, any_strides, in_place=(0,), interleaves=True), calls)


@kernel(PartialSum, numbers="any")
def partial_sum(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, PartialSum)
    general = _reduction(node, "sum", op.axes, {})

    def calls(bound: Bound) -> Iterable[Entry]:
        """The usual case has a kernel of its own, at a tenth of the general one's flash."""
        (x, *carried), (y,) = bound.operands, bound.results
        kept = [axis for axis in range(len(x.shape)) if axis not in op.axes]
        (pixels,), channels = (
            merged([x.transposed(op.axes)]),
            merged([x.transposed(kept), y.transposed(kept)]),
        )
        is_usual = x.dtype is DType.INT8 and all(each.strides == (1,) for each in channels)
        if not is_usual or len(pixels.shape) > 1 or not all(map(y.is_same_view, carried)):
            return general.calls(bound)
        fields = {
            "channels": channels[0].shape[0],
            "pixels": math.prod(pixels.shape),
            "stride": sum(pixels.strides),
            "is_first": int(not carried),
        }
        return [Call("totals_s8", fields, (x, y))]

    return replace(general, calls=calls)


def _rescaled_total(node: Node) -> Fields:
    parameters = sum_parameters(node)
    rescale = rescale_fields(parameters.rescale)
    return {"finish": "FINISH_RESCALE", "offset": parameters.offset, "rescale": rescale}


def _reduction(node: Node, reduction: str, axes: Extents, fields: Fields) -> Kernel:
    """A second operand holds the totals so far."""
    source = node.operands[0].type
    require_dtypes(node.operands, *ELEMENTS)
    sizes = [source.static_shape[axis] for axis in axes]
    supported(0 not in sizes, "no C kernel reduces an empty axis")
    supported(sum(size > 1 for size in sizes) <= WALK_RANK, "the C kernels reduce up to 4 axes")

    def calls(bound: Bound) -> Iterator[Call]:
        (x, *carried), (y,) = bound.operands, bound.results
        return _reduce_calls(reduction, axes, fields, x, [y, *carried])

    in_place = (1,) if len(node.operands) > 1 else ()
    return Kernel(Contract(any_strides, any_strides, in_place=in_place, interleaves=True), calls)


def _reduce_calls(
    reduction: str, axes: Extents, fields: Fields, x: Operand, totals: list[Operand]
) -> Iterator[Call]:
    """`totals` are the result, and then those that are carried, if any are."""
    operation = {"operation": f"REDUCE_{'SUM' if reduction == 'mean' else reduction.upper()}"}
    if x.dtype is DType.FLOAT32:
        name, fields = "reduce_f32", {"start": _STARTS[reduction], "divisor": 1.0, **fields}
    else:
        elements = {"x_element": element(x.dtype), "y_element": element(totals[0].dtype)}
        name, fields = "reduce_int", {**elements, **fields}
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    totals = [each.transposed(kept) if len(each.shape) > len(kept) else each for each in totals]
    ((reduced,),) = with_rank(merged([x.transposed(sorted(axes))]), WALK_RANK)
    for parts in with_rank(merged([x.transposed(kept), *totals]), WALK_RANK):
        walks = {
            "shape": parts[0].shape,
            **{key: part.strides for key, part in zip(("x", "y", "carried"), parts, strict=False)},
            "reduced_shape": reduced.shape,
            "reduced_x": reduced.strides,
        }
        yield Call(name, {**operation, **fields, "axes": walks}, parts)


@kernel(Finish, numbers="any")
def finish(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Finish)
    summed = tuple(Tensor(node.results[0].name, each) for each in op.summed)
    whole = replace(node, op=op.whole, operands=summed)
    kernel_for(whole)

    def calls(bound: Bound) -> Iterator[Call]:
        (y,) = bound.results
        totals = bound.operands[0].whole()
        totals = Operand.dense(totals.base, totals.dtype, y.shape, totals.byte_offset)
        if isinstance(whole.op, MatMul):
            return _finish_product(whole, totals, y, bound.whole(1 if whole.op.bias else None))
        return _finish_sum(whole, totals, y)

    # Each result is stored after its own total is read, and is no wider than that.
    is_same_size = node.operands[0].type.nbytes == node.results[0].type.nbytes
    is_same_shape = node.operands[0].type.shape == node.results[0].type.shape
    in_place = (0,) if is_same_size and is_same_shape else ()
    return Kernel(Contract(in_place=in_place, leads={} if in_place else {0: 0}), calls)


def _finish_sum(whole: Node, totals: Operand, y: Operand) -> Iterator[Call]:
    op, (x,), (result,) = whole.op, whole.operand_types, whole.results
    count = math.prod(x.static_shape) // math.prod(y.shape)
    if totals.dtype is DType.FLOAT32:
        divisor = 1 if isinstance(op, Reduce) and op.reduction == "sum" else count
        divide = Div(op.activation if isinstance(op, Pool) else None)
        return binary_calls(divide, totals, table("count", [divisor], DType.FLOAT32), y)
    if isinstance(op, Pool):
        fields = {"channels": math.prod(y.shape), "divisor": count, **_stored_range(result, op)}
        return iter([Call("totals_s8", fields, (y, totals))])
    return _reduce_calls("sum", (), _rescaled_total(whole), totals, [y])


def _finish_product(
    whole: Node, totals: Operand, y: Operand, bias: Operand | None
) -> Iterator[Call]:
    """A product of no terms, to which the totals are added."""
    image = (1, 1, math.prod(y.shape[:-1]), y.shape[-1])
    totals, y = (Operand.dense(t.base, t.dtype, image, t.byte_offset) for t in (totals, y))
    weights = Operand.dense(y.base, y.dtype, (1, image[3], 1, 1, 0), y.byte_offset)
    return scaled_sum_calls(whole, Convolution(y, weights, y, totals), Bound((), ()), bias)
