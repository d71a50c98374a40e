"""Convolutions, transposed convolutions and matrix products."""

from dataclasses import dataclass

from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops.linalg import MatMul, Product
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

    Padding adds nothing to the sum. Only a matrix product can have a weight zero point.
    """

    input_zero_point: int
    weight_zero_point: int
    rescale: Rescale


def check_product(node: Node) -> None:
    """Raise what `product_parameters` would, without its work for each channel."""
    op = node.op
    assert isinstance(op, Product)
    x, weights, y = *node.operands[:2], node.results[0]
    supported(not op.scale and not op.addend, "a quantised product can fuse no scale or addend")
    source, result = affine(x), affine(y, (x.type.dtype,))
    result.activation_range(op.activation)
    is_int16 = x.type.dtype is DType.INT16
    is_matrix = isinstance(op, MatMul)
    scales = scales_of(weights, SIGNED if is_matrix and is_int16 else (DType.INT8,))
    if len(scales) > 1:
        _check_channels(op, weights, y)
    if is_matrix and len(scales) == 1:
        affine(weights)
    else:
        require_symmetric(weights, *((x, y) if is_int16 and not is_matrix else ()))
    if op.bias:
        allowed = (DType.INT16, DType.INT32, DType.INT64) if is_int16 else (DType.INT32,)
        bias = node.operands[2].type.dtype
        supported(bias in allowed, f"its bias must be {allowed[-1]}, not {bias}")
    largest = _multiplier(source, max(scales), result)
    check_rescale(Rescale((largest,), 0, 0, 0, _is_wide(node)))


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
    source, result = affine(node.operands[0]), affine(node.results[0])
    multipliers = tuple(_multiplier(source, scale, result) for scale in weights.scales)
    low, high = result.activation_range(op.activation)
    rescale = Rescale(multipliers, result.zero_point, low, high, _is_wide(node))
    return ProductParameters(source.zero_point, weights.zero_point, rescale)


def _multiplier(source: Affine, weight_scale: float, result: Affine) -> Multiplier:
    return Multiplier.of(source.scale * single(weight_scale) / result.scale)


def _is_wide(node: Node) -> bool:
    has_narrow_bias = len(node.operands) > 2 and node.operands[2].type.dtype is DType.INT32
    return node.operands[0].type.dtype is DType.INT16 and not has_narrow_bias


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
