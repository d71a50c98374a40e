"""Convolutions, transposed convolutions and matrix products."""

from dataclasses import dataclass

from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops.linalg import MatMul, Product
from ir.ops.rounding import rounds_in_floats
from ir.ops.spatial import Conv, ConvTranspose
from planner.targets.shared.fixed_point.scaling import (
    SIGNED,
    Affine,
    Multiplier,
    Rescale,
    affine,
    require_symmetric,
    scales_of,
    single,
    supported,
)

_MAX_WIDE_SHIFT = 7


@dataclass(frozen=True, slots=True)
class ProductParameters:
    """`rescale(sum((x - input_zero_point) * (w - weight_zero_point)) + bias)`.

    Padding adds nothing to the sum. A float32 result is `sum * multiplier + bias`, unrounded.
    """

    input_zero_point: int
    weight_zero_points: tuple[int, ...]
    """One in all, or one for each channel if they differ."""
    rescale: Rescale


def check_product(node: Node) -> None:
    """Raise what `product_parameters` would, without its work for each channel."""
    op = node.op
    assert isinstance(op, Product)
    x, weights, y = *node.operands[:2], node.results[0]
    supported(not op.scale and not op.addend, "a quantised product can fuse no scale or addend")
    in_floats, is_int16 = rounds_in_floats(op), x.type.dtype is DType.INT16
    supported(in_floats or not op.dtype, "its result must have its operand's dtype")
    source, result = affine(x), _result(node)
    result.activation_range(op.activation)
    is_general = in_floats or isinstance(op, MatMul)
    scales = scales_of(weights, SIGNED if is_general and is_int16 else (DType.INT8,))
    if len(scales) > 1:
        _check_channels(op, weights, y)
    else:
        affine(weights)
    if not in_floats and len(scales) > 1:
        require_symmetric(weights)
    if is_int16 and not is_general:
        require_symmetric(x, weights, y)
    if op.bias:
        allowed = (DType.INT16, DType.INT32, DType.INT64) if is_int16 else (DType.INT32,)
        allowed = (DType.FLOAT32,) if op.dtype is DType.FLOAT32 else allowed
        bias = node.operands[2].type.dtype
        supported(bias in allowed, f"its bias must be {allowed[-1]}, not {bias}")
    largest = _multiplier(node, source, max(scales), result)
    check_rescale(Rescale((largest,), 0, 0, 0, _is_wide(node) and not in_floats))


def check_rescale(rescale: Rescale) -> None:
    supported(
        not rescale.wide or all(each.shift <= _MAX_WIDE_SHIFT for each in rescale.multipliers),
        "its result's scale is too small for a 64-bit sum; check the model's quantisation",
    )


def product_parameters(node: Node) -> ProductParameters:
    """For a `Conv`, a `ConvTranspose` or a `MatMul`."""
    check_product(node)
    op, weights = node.op, node.operands[1].type.quantisation
    assert isinstance(op, Product) and weights
    source, result = affine(node.operands[0]), _result(node)
    multipliers = tuple(_multiplier(node, source, scale, result) for scale in weights.scales)
    low, high = result.activation_range(op.activation)
    in_floats, zeros = rounds_in_floats(op), weights.zero_points
    rescale = Rescale(multipliers, result.zero_point, low, high, _is_wide(node), in_floats)
    return ProductParameters(
        source.zero_point, zeros if len(set(zeros)) > 1 else zeros[:1], rescale
    )


def _result(node: Node) -> Affine:
    assert isinstance(node.op, Product)
    if node.op.dtype is not DType.FLOAT32:
        return affine(node.results[0])
    supported(not node.op.activation, "a quantised product with a float result fuses no activation")
    return Affine(1.0, 0, 0, 0)


def _multiplier(node: Node, source: Affine, weight_scale: float, result: Affine) -> Multiplier:
    product = source.scale * single(weight_scale)
    if not rounds_in_floats(node.op):
        return Multiplier.of(product / result.scale)
    exact = Multiplier.of_float32(single(product) / result.scale)
    # Below that, every 32-bit sum rounds to zero, so the int8 kernels never meet a lower shift.
    matters = exact.shift >= -31 or _is_wide(node) or not node.results[0].type.quantisation
    return exact if matters else Multiplier(0, 0)


def _is_wide(node: Node) -> bool:
    has_narrow_bias = len(node.operands) > 2 and node.operands[2].type.dtype is DType.INT32
    wraps = has_narrow_bias and not rounds_in_floats(node.op)
    return DType.INT16 in (node.operands[0].type.dtype, node.results[0].type.dtype) and not wraps


def _check_channels(op: Product, weights: Tensor, y: Tensor) -> None:
    axis = weights.type.rank - 1
    if isinstance(op, Conv):
        axis = 0
    elif isinstance(op, ConvTranspose) and not op.channels_last:
        axis = 1
    quantisation = weights.type.quantisation
    assert quantisation
    supported(
        quantisation.axis == axis
        and len(quantisation.scales) == y.type.shape[op.channel_axis(y.type.rank)],
        f"{weights.name} needs one scale, or one for each output channel, along axis {axis}",
    )
