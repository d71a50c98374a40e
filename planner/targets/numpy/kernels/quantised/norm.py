"""The quantised L2 normalisation: a pass for each row's length, and one for its results."""

from collections.abc import Iterator, Sequence

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.normalisation import UnitLength
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.rescale import Rescaler
from planner.targets.numpy.kernels.quantised.workspace import (
    WORD,
    blockwise_contract,
    lanes,
    replaceable,
)
from planner.targets.numpy.scratch import blocks
from planner.targets.shared.fixed_point.functions import inverse_root
from planner.targets.shared.fixed_point.reduction import UNIT_LENGTH_BITS, unit_length_zero_point
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale


@kernel(UnitLength, numbers="quantised")
def unit_length(node: Node) -> Kernel:
    zero_point, length = unit_length_zero_point(node), node.operands[0].type.static_shape[-1]

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        (x,), (y,), (space, spare) = operands, results, lanes(scratch, 2)

        def centred(row: Array) -> Iterator[tuple[slice, Array]]:
            for (part,) in blocks(row.shape, space.size):
                block = space[: part.stop - part.start]
                np.copyto(block, row[part])
                block -= zero_point
                yield part, block

        def run() -> None:
            for index in np.ndindex(x.shape[:-1]):
                root = inverse_root(sum(int(block @ block) for _, block in centred(x[index])))
                factor = Multiplier(root.value, root.shift + UNIT_LENGTH_BITS)
                rescale = Rescaler(Rescale((factor,), 0, -128, 127))
                for part, block in centred(x[index]):
                    rescale(block, spare[: block.size])
                    np.copyto(y[index][part], block, casting="unsafe")

        return run

    return Kernel(blockwise_contract(node, 2 * WORD * max(length, 1), replaceable(node)), bind)
