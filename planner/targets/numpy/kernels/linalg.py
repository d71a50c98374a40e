"""Matrix products, with any batch strides and matrices by rows or by columns, and determinants."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.op import element_count
from ir.ops.linalg import Determinant, MatMul
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import FLOAT64
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.products import ProductNode, is_matrix, product_bytes, product_calls
from planner.targets.numpy.scratch import Scratch, blocks, scratch_range, scratch_size
from planner.targets.numpy.strided import TEMPORARY_BYTES

# With a larger block of sums, BLAS is no faster.
_USEFUL_SUMS = 1 << 18


@kernel(MatMul)
@shared
def _matmul(node: Node) -> Kernel:
    product = ProductNode.of(node)
    result = node.results[0].type
    depth = node.operands[0].type.static_shape[-1]
    count = min(element_count(result), _USEFUL_SUMS)
    lines = min(max(result.static_shape[-2:]), 256)
    scratch_needs = scratch_range(
        node, product_bytes(product, depth, 1, 1), product_bytes(product, depth, count, lines)
    )
    weights = any_strides if product.op.narrow else is_matrix
    contract = Contract(
        reads=(is_matrix, weights, *(any_strides for _ in node.operands[2:])),
        writes=is_matrix,
        in_place=product.in_place(node),
        interleaves=True,
        **scratch_needs,
    )

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        (out,) = results
        epilogue = product.epilogue(operands, out, (*(1,) * (out.ndim - 1), out.shape[-1]))
        weights = product.weights(operands, operands[1].ndim - 1)
        return product_calls(operands[0], weights, epilogue, product.wide, scratch)

    return Kernel(contract, binder(work))


@kernel(Determinant)
def _determinant(node: Node) -> Kernel:
    side = node.operands[0].type.static_shape[-1]
    # Each matrix of a block has a few rows on the heap at a time.
    fitting = TEMPORARY_BYTES // (FLOAT64.itemsize * (side + 2) ** 2)
    count = max(min(fitting, element_count(node.results[0].type)), 1)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, out = operands[0][None], results[0][None]
        for block in blocks(out.shape, count):
            room = Scratch(scratch)
            shape = (out[block].size, side, side)
            matrices, products = room.take(shape, FLOAT64), room.take(shape, FLOAT64)
            yield partial(_eliminate, x[block], matrices, products, out[block])

    nbytes = scratch_size(count * side * side, FLOAT64, FLOAT64)
    return Kernel(Contract(any_strides, any_strides, scratch_bytes=nbytes), binder(work))


def _eliminate(x: Array, matrices: Array, products: Array, out: Array) -> None:
    """With partial pivoting. Each pivot's row is cleared, so that the matrices stay dense."""
    matrices.reshape(x.shape)[...] = x
    each, total = np.arange(len(matrices)), np.ones(len(matrices))
    for step in range(x.shape[-1]):
        best = step + np.abs(matrices[:, step:, step]).argmax(1)
        row = matrices[each, best]
        matrices[each, best] = matrices[:, step].copy()
        matrices[:, step] = 0
        pivot = row[:, step, None]
        total *= np.where(best == step, pivot[:, 0], -pivot[:, 0])
        factors = matrices[:, :, step] / np.where(pivot == 0, 1, pivot)
        matrices -= np.multiply(factors[:, :, None], row[:, None], products)
    out[...] = total.reshape(out.shape)
