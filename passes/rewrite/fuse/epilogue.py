"""Moving element-wise work into the convolution or matrix product before it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ir.dtypes import Array
from ir.graph import Node, Tensor
from ir.ops.elementwise import Add, Binary, Mul, Sub, Unary
from ir.ops.linalg import Product
from ir.ops.normalisation import ChannelAffine
from passes.rewrite.fuse.rewriter import Fusion, Rewriter, Rule, either_way, is_plain


def _open_product(tensor: Tensor, reader: Node, rewriter: Rewriter) -> tuple[Node, Product] | None:
    """The product that computes the tensor, if more can still follow in its epilogue."""
    node = rewriter.producer(tensor)
    if node is None or not isinstance(node.op, Product) or node.op.activation:
        return None
    return (node, node.op) if rewriter.is_private(tensor) and is_plain(node, reader) else None


def _activation(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    assert isinstance(node.op, Unary)
    if found := _open_product(node.operands[0], node, rewriter):
        product, op = found
        fused = replace(op, activation=node.op)
        yield Fusion.of(node, [product], fused, product.operands, product)


def _residual(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    """The product keeps its step, so this applies to the operand that is computed last."""
    assert isinstance(node.op, Add)
    for value, addend in either_way(node):
        if (found := _open_product(value, node, rewriter)) and not found[1].addend:
            product, op = found
            fused = replace(op, addend=True, activation=node.op.activation)
            yield Fusion.of(node, [product], fused, (*product.operands, addend), product)


def _batch_norm(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    assert isinstance(node.op, ChannelAffine)
    x, scale, bias = node.operands
    found = _open_product(x, node, rewriter)
    if found and found[1].channel_axis(x.type.rank) == node.op.axis:
        yield from _affine(node, found[0], scale, bias, rewriter)


def _per_channel(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    """Adding, subtracting or multiplying by a constant that has one value for each channel."""
    orders = list(either_way(node))
    for x, other in orders[:1] if isinstance(node.op, Sub) else orders:
        found = _open_product(x, node, rewriter)
        if not found or other.value is None or other.type.dtype.is_packed:
            continue
        trailing = x.type.rank - 1 - found[1].channel_axis(x.type.rank)
        shape = other.type.shape
        if len(shape) <= trailing or shape[-1 - trailing] != other.value.size:
            continue
        if isinstance(node.op, Sub) or len(shape) > 1:
            values = other.value.reshape(-1)
            other = rewriter.constant(other.name, -values if isinstance(node.op, Sub) else values)
        scale, bias = (other, None) if isinstance(node.op, Mul) else (None, other)
        yield from _affine(node, found[0], scale, bias, rewriter)


def _affine(
    node: Node, product: Node, scale: Tensor | None, bias: Tensor | None, rewriter: Rewriter
) -> Iterator[Fusion]:
    """Follow the product's own scale and bias with these. The weights are never touched."""
    op = product.op
    assert isinstance(op, Product)
    old_scale, old_bias = (
        None if index is None else product.operands[index]
        for index in (op.scale_index, op.bias_index)
    )
    if scale and op.addend:
        return
    try:
        if scale and old_bias:
            old_bias = _combined(np.multiply, old_bias, scale, rewriter)
        scale = _combined(np.multiply, old_scale, scale, rewriter)
        bias = _combined(np.add, old_bias, bias, rewriter)
    except _CannotFoldError:
        return
    activation = node.op.activation if isinstance(node.op, Binary) else None
    fused = replace(op, scale=bool(scale), bias=bool(bias), activation=activation)
    addend = product.operands[-1] if op.addend else None
    operands = filter(None, (*product.operands[: op.factor_count], scale, bias, addend))
    yield Fusion.of(node, [product], fused, operands, product)


class _CannotFoldError(Exception):
    """Two per-channel operands can't be made one."""


def _combined(
    combine: np.ufunc, left: Tensor | None, right: Tensor | None, rewriter: Rewriter
) -> Tensor | None:
    if left is None or right is None:
        return left or right
    if left.value is None or right.value is None or left.type != right.type:
        raise _CannotFoldError
    with np.errstate(all="ignore"):
        values: Array = combine(left.value, right.value)
    # The steps might have stayed in range, each on its own.
    if not np.isfinite(values).all():
        raise _CannotFoldError
    return rewriter.constant(right.name, values)


RULES: tuple[Rule, ...] = (
    (Unary, _activation),
    (ChannelAffine, _batch_norm),
    ((Add, Sub, Mul), _per_channel),
    (Add, _residual),
)
