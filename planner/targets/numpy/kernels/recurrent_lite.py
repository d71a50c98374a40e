"""TensorFlow Lite's LSTM and SVDF, on floats."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.elementwise import Sigmoid, Tanh
from ir.ops.recurrent import SequenceLstm, Svdf
from passes.target import Contract, dense_inner
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import formula_for
from planner.targets.numpy.kernel import Kernel, kernel
from planner.targets.numpy.scratch import Scratch, scratch_size
from planner.targets.numpy.strided import copy_calls, map_calls


def _float_dtype(node: Node) -> DType:
    dtype = node.operands[0].type.dtype
    if dtype not in (DType.FLOAT32, DType.FLOAT64):
        raise UnsupportedError(f"it needs float32, float64 or quantised operands, not {dtype}")
    return dtype


@kernel(SequenceLstm)
def lstm(node: Node) -> Kernel:
    op, dtype = node.op, _float_dtype(node)
    assert isinstance(op, SequenceLstm)
    units = node.results[0].type.static_shape[2]
    sigmoid, tanh = formula_for(Sigmoid(), dtype), formula_for(Tanh(), dtype)
    activations = (sigmoid, sigmoid, tanh if op.cell_gate == "tanh" else sigmoid, sigmoid)

    def step(
        operands: Sequence[Array], x: Array, hidden: Array, cell: Array, room: Scratch
    ) -> Calls:
        *gates, spare = room.take((5, units), dtype.numpy)
        for i, gate in enumerate(gates):
            yield partial(np.vecdot, operands[op.INPUT_WEIGHTS][i], x, out=gate)
            yield partial(np.add, gate, operands[op.BIASES][i], out=gate)
            yield partial(np.vecdot, operands[op.RECURRENT_WEIGHTS][i], hidden, out=spare)
            yield partial(np.add, gate, spare, out=gate)
            yield from map_calls(activations[i], [gate], gate, room.rest)
        admit, forget, candidate, output = gates
        yield partial(np.multiply, cell, forget, out=cell)
        yield partial(np.multiply, admit, candidate, out=spare)
        yield partial(np.add, cell, spare, out=cell)
        if op.cell_clip > 0:
            yield partial(np.clip, cell, -op.cell_clip, op.cell_clip, out=cell)
        yield partial(np.tanh, cell, out=spare)
        yield partial(np.multiply, spare, output, out=hidden)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        x, y = (
            each.swapaxes(0, 1) if op.time_major else each for each in (operands[0], results[0])
        )
        hidden, cell = results[1:]
        yield from copy_calls(operands[op.HIDDEN], hidden)
        yield from copy_calls(operands[op.CELL], cell)
        for row, time in itertools.product(*map(range, x.shape[:2])):
            yield from step(operands, x[row, time], hidden[row], cell[row], Scratch(scratch))
            yield from copy_calls(hidden[row], y[row, time])

    spare_bytes = max(each.scratch_bytes(units) for each in activations)
    scratch_bytes = scratch_size(5 * units, dtype.numpy) + spare_bytes
    return Kernel(Contract(dense_inner(1), scratch_bytes=scratch_bytes), binder(work))


@kernel(Svdf)
def svdf(node: Node) -> Kernel:
    op, dtype = node.op, _float_dtype(node)
    assert isinstance(op, Svdf)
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
