"""TensorFlow Lite's SVDF, on floats."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.recurrent import Svdf
from passes.target import Contract, dense_inner
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import formula_for
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import Scratch, scratch_size
from planner.targets.numpy.strided import copy_calls, map_calls


@kernel(Svdf)
def svdf(node: Node) -> Kernel:
    op, dtype = node.op, node.operands[0].type.dtype
    assert isinstance(op, Svdf)
    if dtype not in (DType.FLOAT32, DType.FLOAT64):
        raise UnsupportedError(f"it needs float32, float64 or quantised operands, not {dtype}")
    filters, memory = node.operands[2].type.static_shape
    activation = op.activation and formula_for(op.activation, dtype)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, feature_weights, time_weights = operands[:3]
        room = Scratch(scratch)
        values = room.take(filters, dtype.numpy)
        for row, y in enumerate(results[0]):
            old, new = (
                state[row].reshape(filters, memory, copy=False)
                for state in (operands[-1], results[1])
            )
            yield from copy_calls(old[:, 1:], new[:, :-1])
            yield partial(np.vecdot, feature_weights, x[row], out=values)
            yield from copy_calls(values, new[:, -1])
            yield partial(np.vecdot, time_weights, new, out=values)
            yield partial(np.add.reduce, values.reshape(-1, op.rank), axis=1, out=y)
            if op.bias:
                yield partial(np.add, y, operands[3], out=y)
            if activation:
                yield from map_calls(activation, [y], y, room.rest)

    spare_bytes = activation.scratch_bytes(filters // op.rank) if activation else 0
    scratch_bytes = scratch_size(filters, dtype.numpy) + spare_bytes
    return Kernel(Contract(dense_inner(1), scratch_bytes=scratch_bytes), binder(work))
