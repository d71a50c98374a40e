"""Running one node on arrays of its own, for constant folding and for tests."""

from collections.abc import Sequence

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array
from ir.graph import Node
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.lowering import is_usable
from planner.targets.numpy.scratch import fresh_scratch


def evaluate(node: Node, values: Sequence[Array]) -> tuple[Array, ...]:
    """The node's results, as new dense arrays. Values are in storage form, with any strides.

    Raises `UnsupportedError` if the node has no kernel.
    """
    kernel = kernel_for(node)
    contract = kernel.contract
    operands = [
        value if is_usable(value, contract.reads_operand(index)) else value.copy()
        for index, value in enumerate(map(np.asarray, values))
    ]
    results = tuple(
        np.empty(fixed_shape(each.storage_shape), each.dtype.storage) for each in node.result_types
    )
    scratch = fresh_scratch(max(contract.scratch_bytes, contract.wanted_scratch_bytes))
    with np.errstate(all="ignore"):
        kernel.bind(operands, results, scratch)()
    return results
