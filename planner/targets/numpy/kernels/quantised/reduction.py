"""Quantised sums and means. A maximum or a minimum is that of the stored values."""

import math
from collections.abc import Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.reduction import Reduce
from planner.targets.fixed_point.reduction import sum_parameters
from planner.targets.fixed_point.scaling import supported
from planner.targets.numpy.kernel import Call, Kernel, kernel
from planner.targets.numpy.kernels.quantised.rescale import Rescaler
from planner.targets.numpy.kernels.quantised.stored import on_stored_values
from planner.targets.numpy.kernels.quantised.workspace import (
    WORD,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.scratch import blocks, extents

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
    summed = tuple(source.static_shape[axis] for axis in op.axes)
    count, size = max(math.prod(summed), 1), max(math.prod(result.static_shape), 1)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Call:
        # The extra axis keeps a scalar result's block an array.
        x = np.moveaxis(operands[0], op.axes, range(len(summed)))[..., None]
        y = (results[0].squeeze(op.axes) if op.keep_dims else results[0])[..., None]
        rescale = Rescaler(parameters.rescale)
        (words,) = lanes(scratch, 1)
        depth = min(count, max(words.size // min(size, _ROW_LENGTH) - 2, 1))
        width = words.size // (depth + 2)
        totals, spares, terms = words[:width], words[width : 2 * width], words[2 * width :]

        def run() -> None:
            for box in blocks(y.shape, width):
                total, spare = shaped(totals, extents(box)), shaped(spares, extents(box))
                total.fill(-parameters.offset)
                for part in blocks(summed, depth):
                    block = shaped(terms, extents(part + box))
                    np.copyto(block, x[part + box])
                    total += np.add.reduce(block.reshape(-1, *total.shape), axis=0, out=spare)
                rescale(total, spare)
                np.copyto(y[box], total, casting="unsafe")

        return run

    return Kernel(blockwise_contract(node, WORD * (count + 2) * size), bind)
