"""Sums that are taken in pieces, of floats and of quantised values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node, Tensor
from ir.op import element_count
from ir.ops.linalg import MatMul
from ir.ops.partial import Finish, Partial, PartialMatMul, PartialSum
from ir.ops.reduction import Reduce
from ir.ops.spatial import Pool
from passes.target import Contract, any_strides, dense
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import formula_for
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.accumulate import Accumulator
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.pooling import divide
from planner.targets.numpy.kernels.quantised.products import matrix_sizes, multiply_batches
from planner.targets.numpy.kernels.quantised.reduction import bind_sum, sum_bytes
from planner.targets.numpy.kernels.quantised.rescale import TERMS, rescaler, saturate
from planner.targets.numpy.scratch import Block, blocks, extents, scratch_range
from planner.targets.numpy.strided import copy_calls, map_calls
from planner.targets.shared.fixed_point.products import check_product, product_parameters
from planner.targets.shared.fixed_point.reduction import sum_parameters
from planner.targets.shared.fixed_point.scaling import affine, supported

_Step = Callable[[slice, Array, Array, Array], None]
"""Turns a block of totals into results, given its channels, a spare and a flat workspace."""


def _carrying_contract(node: Node, whole_bytes: int) -> Contract:
    assert isinstance(node.op, Partial)
    return blockwise_contract(node, whole_bytes, (len(node.operands) - 1,) * node.op.carried)


@kernel(PartialSum, numbers="any")
def partial_sum(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, PartialSum)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        def carry(box: Block, total: Array, spare: Array) -> None:
            if op.carried:
                np.copyto(spare, operands[1][..., None][box])
                total += spare

        return bind_sum(operands[0], op.axes, results[0], carry, scratch)

    return Kernel(_carrying_contract(node, sum_bytes(node)), bind)


@kernel(PartialMatMul, numbers="quantised")
def partial_matmul(node: Node) -> Kernel:
    weights, sizes = node.operands[1].type.quantisation, matrix_sizes(node)
    assert weights
    supported(len(set(weights.zero_points)) == 1, "its weights must have one zero point")
    zero_points = (affine(node.operands[0]).zero_point, weights.zero_points[:1])

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        accumulator = Accumulator(sizes, zero_points, None, scratch)
        carried = operands[2] if len(operands) > 2 else None
        return lambda: multiply_batches(accumulator, operands[0], operands[1], carried, results[0])

    return Kernel(_carrying_contract(node, sizes.whole().nbytes), bind)


def _whole(node: Node) -> Node:
    """The node whose sum was taken in pieces."""
    op = node.op
    assert isinstance(op, Finish)
    is_known = (
        (isinstance(op.whole, Reduce) and op.whole.reduction in ("sum", "mean"))
        or (isinstance(op.whole, MatMul) and not op.whole.scale and not op.whole.addend)
        or (
            isinstance(op.whole, Pool) and not any(op.whole.counted_before + op.whole.counted_after)
        )
    )
    supported(is_known, f"no kernel finishes the totals of this {op.whole.kind}")
    operands = tuple(Tensor(f"operand {i}", each) for i, each in enumerate(op.summed))
    return Node(op.whole, operands, node.results)


def _divisor(whole: Node) -> int:
    if isinstance(whole.op, MatMul) or (
        isinstance(whole.op, Reduce) and whole.op.reduction == "sum"
    ):
        return 1
    return element_count(whole.operands[0].type) // max(element_count(whole.results[0].type), 1)


@kernel(Finish)
def finish_floats(node: Node) -> Kernel:
    whole, result = _whole(node), node.results[0].type
    activation = whole.op.activation if isinstance(whole.op, MatMul | Pool) else None
    formula = activation and formula_for(activation, result.dtype)
    counts = (1, element_count(result))
    needs = (formula.scratch_bytes(count) if formula else 0 for count in counts)
    scratch_needs = scratch_range(node, *needs)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        (y,) = results
        yield from copy_calls(operands[0].reshape(y.shape, copy=False), y)
        yield partial(np.divide, y, _divisor(whole), out=y)
        for bias in operands[1:]:
            yield partial(np.add, y, bias, out=y)
        if formula:
            yield from map_calls(formula, [y], y, scratch)

    in_place = (0,) if node.operands[0].type.shape == result.shape else ()
    contract = Contract(in_place=in_place, **scratch_needs)
    return Kernel(contract, binder(work))


@kernel(Finish, numbers="quantised")
def finish_integers(node: Node) -> Kernel:
    whole = _whole(node)
    if isinstance(whole.op, MatMul):
        check_product(whole)
    else:
        _integer_step(whole)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        y, step = results[0][None], _integer_step(whole)
        totals = operands[0].reshape(y.shape, copy=False)
        (words,) = lanes(scratch, 1)
        limit = words.size // (2 + TERMS)

        def run() -> None:
            for box in blocks(y.shape, limit):
                total, spare = shaped(words, (2, *extents(box)))
                np.copyto(total, totals[box])
                for bias in operands[1:]:
                    np.copyto(spare, bias[box[-1]])
                    total += spare
                step(box[-1], total, spare, words[2 * limit :])
                np.copyto(y[box], total, casting="unsafe")

        return run

    size = max(math.prod(node.results[0].type.static_shape), 1)
    contract = blockwise_contract(node, WORD * (2 + TERMS) * size)
    return Kernel(replace(contract, reads=(dense, any_strides)[: len(node.operands)]), bind)


def _integer_step(whole: Node) -> _Step:
    if isinstance(whole.op, Pool):
        low, high = affine(whole.results[0]).activation_range(whole.op.activation)

        def average(channels: slice, total: Array, spare: Array, room: Array) -> None:
            spare.fill(_divisor(whole))
            divide(total, spare, shaped(room, total.shape))
            saturate(total, low, high)

        return average
    if isinstance(whole.op, Reduce):
        parameters = sum_parameters(whole)
        offset, rescale = parameters.offset, rescaler(parameters.rescale)
    else:
        offset, rescale = 0, rescaler(product_parameters(whole).rescale)

    def scale(channels: slice, total: Array, spare: Array, room: Array) -> None:
        total -= offset
        rescale.select(channels, shaped(room, (TERMS, total.shape[-1])))
        rescale(total, spare)

    return scale
