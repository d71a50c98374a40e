"""Quantised sums and means. A maximum or a minimum is that of the stored values."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.op import element_count
from ir.ops.reduction import Reduce
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.movement import on_stored_values
from planner.targets.numpy.kernels.quantised.rescale import rescaler
from planner.targets.numpy.scratch import Block, blocks, extents
from planner.targets.shared.fixed_point.reduction import sum_parameters
from planner.targets.shared.fixed_point.scaling import supported

# Rows this long keep numpy's inner loop busy when the summed axes are the outer ones.
_ROW_LENGTH = 64


@kernel(Reduce, numbers="quantised")
def reduce(node: Node) -> Kernel:
    op, source, result = node.op, node.operands[0].type, node.results[0].type
    assert isinstance(op, Reduce)
    if op.reduction in ("max", "min"):
        supported(
            source.quantisation == result.quantisation,
            "its result must have its operand's quantisation",
        )
        return on_stored_values(node)
    supported(op.reduction != "prod", "no kernel for a quantised product; dequantise it first")
    parameters = sum_parameters(node)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        rescale = rescaler(parameters.rescale)

        def finish(box: Block, total: Array, spare: Array) -> None:
            total -= parameters.offset
            rescale(total, spare)

        y = results[0] if op.keep_dims else np.expand_dims(results[0], op.axes)
        return bind_sum(operands[0], op.axes, y, finish, scratch)

    return Kernel(blockwise_contract(node, sum_bytes(node)), bind)


def sum_bytes(node: Node) -> int:
    """The scratch in which `bind_sum` needs only one block."""
    terms, totals = (max(element_count(t.type), 1) for t in (node.operands[0], node.results[0]))
    return WORD * (terms + 2 * totals)


def bind_sum(
    x: Array,
    axes: tuple[int, ...],
    y: Array,
    finish: Callable[[Block, Array, Array], None],
    scratch: Array,
) -> Thunk:
    """Sum into `y`, which has all of `x`'s axes, in 64 bits.

    `finish` changes each block of totals before it is stored. It is given the block's place in
    `y[..., None]`, the totals and a spare. That extra axis keeps a scalar's block an array.
    """
    x, y = x[..., None], y[..., None]
    summed = tuple(x.shape[axis] if axis in axes else 1 for axis in range(x.ndim))
    (words,) = lanes(scratch, 1, np.float64 if x.dtype.kind == "f" else np.int64)
    depth = max(min(math.prod(summed), words.size // min(y.size or 1, _ROW_LENGTH) - 2), 1)
    width = words.size // (depth + 2)
    totals, spares, terms = words[:width], words[width : 2 * width], words[2 * width :]

    def run() -> None:
        for box in blocks(y.shape, width):
            total, spare = shaped(totals, extents(box)), shaped(spares, extents(box))
            total.fill(0)
            for part in blocks(summed, depth):
                source = x[*(part[axis] if axis in axes else at for axis, at in enumerate(box))]
                block = shaped(terms, source.shape)
                np.copyto(block, source)
                total += np.add.reduce(block, axes, out=spare, keepdims=True)
            finish(box, total, spare)
            np.copyto(y[box], total, casting="unsafe")

    return run
