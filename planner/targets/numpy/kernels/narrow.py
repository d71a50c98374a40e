"""Gathering rows from a table of narrow weights."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.graph import Node
from ir.ops.narrow import NarrowGather
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.kernels.movement import check_indices
from planner.targets.numpy.narrow import Codes


@kernel(NarrowGather)
def _gather(node: Node) -> Kernel:
    op, label = node.op, node.label
    assert isinstance(op, NarrowGather)

    def gather(indices: Array, columns: Codes, out: Array) -> None:
        for position in np.ndindex(indices.shape):
            columns[:, int(indices[position]), None].widen(out[*position, :, None])

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        indices, *table = operands
        yield partial(check_indices, label, indices, len(table[0]))
        yield partial(gather, indices, Codes.of(op.narrow, [a.T for a in table], 1), results[0])

    return Kernel(Contract(any_strides, any_strides), binder(work))
