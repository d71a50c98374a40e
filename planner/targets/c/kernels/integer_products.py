"""Quantised convolutions, transposed convolutions and matrix products, whole or in pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.linalg import MatMul, Product
from ir.ops.partial import PartialMatMul
from ir.ops.rounding import rounds_in_floats
from ir.ops.spatial import Conv, ConvTranspose
from passes.target import Contract, any_strides
from planner.targets.c.kernel import (
    Bound,
    Call,
    Fields,
    Kernel,
    cpu_kernel,
    element,
    kernel,
    rescale_fields,
)
from planner.targets.c.kernels import micro_products, products
from planner.targets.c.kernels.convolutions import Convolution, convolutions, pack_blocks, pack_taps
from planner.targets.c.operands import Constant, Operand, table
from planner.targets.c.sources import defined_numbers
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.fixed_point.products import (
    ProductParameters,
    check_product,
    product_parameters,
)
from planner.targets.shared.fixed_point.scaling import affine, supported


@dataclass(frozen=True)
class _Scaling:
    parameters: ProductParameters
    multipliers: Operand
    shifts: Operand


def _scaling(node: Node) -> _Scaling:
    op, y = node.op, node.results[0].type
    assert isinstance(op, Product)
    parameters = product_parameters(node)
    each = parameters.rescale.multipliers
    repeats = y.static_shape[op.channel_axis(y.rank)] // len(each)
    name = node.operands[1].name
    return _Scaling(
        parameters,
        table(f"multipliers for {name}", [m.value for m in each] * repeats, DType.INT32),
        table(f"shifts for {name}", [m.shift for m in each] * repeats, DType.INT8),
    )


@cpu_kernel(Conv, ConvTranspose, MatMul, numbers="quantised")
def product(node: Node, cpu: Cpu | None) -> Kernel:
    op, (x, weights, *_) = node.op, node.operands
    assert isinstance(op, Product)
    check_product(node)
    products.check_windows(node)
    if cpu and cpu.is_microcontroller:
        return (
            micro_products.product(node, cpu) if micro_products.suits(node) else _general(node, op)
        )
    is_usual = (
        x.type.dtype is DType.INT8
        and all(each.is_constant for each in node.operands[1:])
        and weights.type.quantisation is not None
        and not any(weights.type.quantisation.zero_points)
        and not op.dtype
        and not rounds_in_floats(op)
        and (op.channels_last if isinstance(op, Conv | ConvTranspose) else weights.type.rank == 2)
    )
    if not is_usual:
        return _general(node, op)
    return _depthwise(node, op) if products.is_depthwise(node) else _blocked(node, op, cpu)


def _parts(node: Node, bound: Bound, addend: Operand | None = None) -> Iterator[Convolution]:
    x, weights, *_ = bound.operands
    return convolutions(node.op, x.whole(), weights, bound.results[0], addend)


def _int8_arguments(node: Node, op: Product, bound: Bound) -> tuple[Fields, tuple[Operand, ...]]:
    """The fields and the tables of channels_s8.h."""
    scaling = _scaling(node)
    rescale = scaling.parameters.rescale
    fields: Fields = {
        "x_zero_point": scaling.parameters.input_zero_point,
        "range": {"zero_point": rescale.zero_point, "low": rescale.low, "high": rescale.high},
    }
    bias = bound.whole(op.bias_index) or table(
        "no bias", [0] * scaling.shifts.shape[0], DType.INT32
    )
    return fields, (bias, scaling.multipliers, scaling.shifts)


def _depthwise(node: Node, op: Product) -> Kernel:
    def calls(bound: Bound) -> Iterator[Call]:
        fields, tables = _int8_arguments(node, op, bound)
        for part in _parts(node, bound):
            tensors = (part.x, part.weights.packed(pack_taps), part.y, *tables)
            sizes = {"channels": part.y.shape[3], **part.fields()}
            yield Call("depthwise_s8", {**sizes, **fields}, tensors)

    images, leads = products.dense_channels, products.product_leads(node)
    return Kernel(Contract(images, images, leads=leads, interleaves=True), calls)


def _blocked(node: Node, op: Product, cpu: Cpu | None) -> Kernel:
    tile = defined_numbers("conv_s8.h", cpu)
    pixels, block = tile["CONV_S8_PIXELS"], defined_numbers("channels_s8.h", cpu)["BLOCK"]
    filters = node.results[0].type.static_shape[-1]
    groups = op.groups if isinstance(op, Conv | ConvTranspose) else 1
    depth = math.prod(node.operands[1].type.static_shape) // max(filters, 1)
    # One block of filters reads each window once, however deep it is.
    reads_once = depth <= tile["CONV_S8_DEPTH"] or filters // groups <= block
    scratch_bytes = 0 if reads_once else 2 * (pixels * (depth + depth % 2) + block)

    def calls(bound: Bound) -> Iterator[Call]:
        fields, tables = _int8_arguments(node, op, bound)
        has_room = bound.scratch and bound.scratch.shape[0] >= scratch_bytes > 0
        for part in _parts(node, bound):
            weights = part.weights.packed(pack_blocks, block, 2)
            tensors = (part.x, weights, part.y, *tables, bound.scratch if has_room else None)
            sizes = {**part.group_fields(), "x_extent": part.x.span[1]}
            yield Call("conv_s8", {**sizes, **fields}, tensors)

    contract = Contract(
        any_strides,
        products.dense_channels,
        leads=products.product_leads(node, 0 if reads_once and groups == 1 else pixels),
        interleaves=True,
        wanted_scratch_bytes=scratch_bytes,
    )
    return Kernel(contract, calls)


def _general(node: Node, op: Product) -> Kernel:
    def calls(bound: Bound) -> Iterator[Call]:
        for part in _parts(node, bound):
            yield from scaled_sum_calls(node, part, bound, bound.whole(op.bias_index))

    contract = Contract(
        products.operand_strides(node, any_strides, any_strides, None),
        any_strides,
        leads=products.product_leads(node),
        interleaves=True,
        scratch_bytes=products.staging_bytes(node),
    )
    return Kernel(contract, calls)


def scaled_sum_calls(
    node: Node, part: Convolution, bound: Bound, bias: Operand | None
) -> Iterator[Call]:
    """One part of a whole product, with its bias and its rescaling."""
    scaling = _scaling(node)
    zeros = scaling.parameters.weight_zero_points
    each_zero = table("weights' zero points", zeros, DType.INT16) if len(zeros) > 1 else None
    fields: Fields = {
        "bias_element": element(bias.dtype) if bias else 0,
        "x_zero_point": scaling.parameters.input_zero_point,
        "weight_zero_point": zeros[0],
        "rescale": rescale_fields(scaling.parameters.rescale),
    }
    return _sum_calls(part, bound, fields, (bias, scaling.multipliers, scaling.shifts), each_zero)


def _sum_calls(
    part: Convolution,
    bound: Bound,
    fields: Fields,
    tables: tuple[Operand | None, ...],
    zero_points: Operand | None = None,
) -> Iterator[Call]:
    weights = part.weights
    if bound.scratch:
        weights, copies = products.staged(weights, range(5), bound)
        yield from copies
    elif isinstance(weights.base, Constant) and not part.weight_batch:
        weights = Operand.dense(weights.packed(np.asarray).base, weights.dtype, weights.shape)
    layout: Fields = {
        "weight_batch": part.weight_batch,
        "weight_filter": weights.strides[1],
        "weight_channel": weights.strides[4],
        "x_element": element(part.x.dtype),
        "weight_element": element(weights.dtype),
        "y_element": element(part.y.dtype),
    }
    tensors = (part.x, weights, part.y, *tables, part.addend, zero_points)
    yield Call("conv_int", {**part.group_fields(), **layout, **fields}, tensors)


@kernel(PartialMatMul, numbers="quantised")
def partial_product(node: Node) -> Kernel:
    op, (x, weights, *_) = node.op, node.operands
    assert isinstance(op, PartialMatMul) and weights.type.quantisation
    zero_points = set(weights.type.quantisation.zero_points)
    supported(len(zero_points) == 1, "its weights must have one zero point")
    fields = {"x_zero_point": affine(x).zero_point, "weight_zero_point": zero_points.pop()}

    def calls(bound: Bound) -> Iterator[Call]:
        for part in _parts(node, bound, bound.operands[2] if op.carried else None):
            yield from _sum_calls(part, bound, fields, (None, None, None))

    in_place = (2,) if op.carried else ()
    return Kernel(Contract(any_strides, any_strides, in_place=in_place, interleaves=True), calls)
