"""Quantised convolutions, transposed convolutions and matrix products, whole or in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ir.dtypes import DType
from ir.graph import Node
from ir.ops.linalg import MatMul, Product
from ir.ops.partial import PartialMatMul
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
from planner.targets.c.kernels import products
from planner.targets.c.kernels.block_products import block_product
from planner.targets.c.kernels.convolutions import Convolution, convolutions
from planner.targets.c.kernels.micro_products import micro_product
from planner.targets.c.operands import Constant, Operand, table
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
    check_product(node)
    products.check_windows(node)
    tuned = micro_product(node, cpu) if cpu and cpu.is_microcontroller else block_product(node)
    return tuned or _general(node)


def _parts(node: Node, bound: Bound, addend: Operand | None = None) -> Iterator[Convolution]:
    x, weights, *_ = bound.operands
    return convolutions(node.op, x.whole(), weights, bound.results[0], addend)


def _general(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Product)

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
