"""The quantised LSTM and SVDF. Both update their state in the result that holds it."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array, DType
from ir.graph import Node
from ir.ops.elementwise import Tanh
from ir.ops.recurrent import Recurrent, Svdf
from planner.targets.numpy.calls import prepared
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.kernels.quantised.accumulate import Accumulator, BlockSizes
from planner.targets.numpy.kernels.quantised.blockwise import (
    WORD,
    Compute,
    Widening,
    blockwise_contract,
    lanes,
    shaped,
)
from planner.targets.numpy.kernels.quantised.rescale import Rescaler, saturate
from planner.targets.numpy.kernels.quantised.unary import squash
from planner.targets.numpy.scratch import blocks, extents
from planner.targets.numpy.strided import copy_calls
from planner.targets.shared.fixed_point.recurrent import (
    GATE_INPUT,
    LstmParameters,
    SvdfParameters,
    lstm_parameters,
    svdf_parameters,
)

_GATES = 4
_LSTM_WIDENING = Widening(5)
_SVDF_LANES = 4


@kernel(Recurrent, numbers="quantised")
def lstm(node: Node) -> Kernel:
    op, x = node.op, node.operands[0].type
    assert isinstance(op, Recurrent)
    parameters = lstm_parameters(node)
    units = node.results[0].type.static_shape[1]
    sizes = BlockSizes(1, units, max(x.static_shape[2], units), x.dtype)
    # The gates in int16, and one more row for the second product of each.
    gate_bytes = -(-2 * (_GATES + 1) * units // WORD) * WORD

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        gates = shaped(scratch[:gate_bytes].view(np.int16), (_GATES + 1, 1, units))
        step = _LstmStep(op, parameters, sizes, operands, gates, scratch[gate_bytes:])
        x, y = (
            each if op.batch_first else each.swapaxes(0, 1) for each in (operands[0], results[2])
        )
        hidden, cell = results[:2]

        def run() -> None:
            np.copyto(hidden, operands[5])
            np.copyto(cell, operands[6])
            for row, time in itertools.product(*map(range, x.shape[:2])):
                step(x[row, time, None], hidden[row, None], cell[row, None])
                np.copyto(y[row, time], hidden[row])

        return run

    whole_bytes = max(sizes.whole().nbytes, _LSTM_WIDENING.nbytes([units]))
    return Kernel(blockwise_contract(node, whole_bytes, reserved_bytes=gate_bytes), bind)


class _LstmStep:
    """One step of one sequence."""

    def __init__(
        self,
        op: Recurrent,
        parameters: LstmParameters,
        sizes: BlockSizes,
        operands: Sequence[Array],
        gates: Array,
        scratch: Array,
    ) -> None:
        self._weights = np.split(operands[1], _GATES), np.split(operands[2], _GATES)
        self._biases = np.split(operands[3][0], _GATES)
        self._from_input = [Accumulator.of(sizes, each, scratch) for each in parameters.from_input]
        self._from_hidden = [
            Accumulator.of(sizes, each, scratch) for each in parameters.from_hidden
        ]
        *self._gates, self._recurrent = gates
        is_tanh = (False, False, False, op.activations[1] == Tanh())
        self._activations = [
            _LSTM_WIDENING.bind(_gate(kind), (gate, self._recurrent), gate, scratch)
            for gate, kind in zip(self._gates, is_tanh, strict=True)
        ]
        self._map = partial(_LSTM_WIDENING.bind, scratch=scratch)
        self._next_cell, self._next_hidden = _next_cell(parameters), _next_hidden(parameters)

    def __call__(self, x: Array, hidden: Array, cell: Array) -> None:
        for i, gate in enumerate(self._gates):
            self._from_input[i].multiply(x, self._weights[0][i], self._biases[i], gate)
            self._from_hidden[i].multiply(hidden, self._weights[1][i], None, self._recurrent)
            self._activations[i]()
        admit, output, forget, candidate = self._gates
        self._map(self._next_cell, (cell, admit, forget, candidate), cell)()
        self._map(self._next_hidden, (cell, output), hidden)()


def _gate(is_tanh: bool) -> Compute:
    activation = squash(GATE_INPUT, is_tanh)

    def compute(x: Array, recurrent: Array, *spares: Array) -> None:
        x += recurrent
        saturate(x, -32768, 32767)
        activation(x, *spares)

    return compute


def _next_cell(parameters: LstmParameters) -> Compute:
    keep, update = Rescaler(parameters.forget), Rescaler(parameters.update)

    def compute(cell: Array, admit: Array, forget: Array, candidate: Array, spare: Array) -> None:
        cell *= forget
        keep(cell, spare)
        candidate *= admit
        update(candidate, spare)
        cell += candidate
        saturate(cell, parameters.cell_low, parameters.cell_high)

    return compute


def _next_hidden(parameters: LstmParameters) -> Compute:
    tanh, rescale = squash(parameters.cell_tanh, is_tanh=True), Rescaler(parameters.output)

    def compute(cell: Array, gate: Array, *spares: Array) -> None:
        tanh(cell, *spares)
        cell *= gate
        rescale(cell, gate)

    return compute


@kernel(Svdf, numbers="quantised")
def svdf(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Svdf)
    parameters = svdf_parameters(node)
    batch, inputs = node.operands[0].type.static_shape
    filters, memory = node.operands[2].type.static_shape
    sizes = BlockSizes(batch, filters, inputs, DType.INT8)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        x, feature_weights, time_weights = operands[:3]
        old, new = (
            each.reshape(batch, filters, memory, copy=False) for each in (operands[-1], results[1])
        )
        features = Accumulator.of(sizes, parameters.feature, scratch)
        age = prepared(partial(copy_calls, old[..., 1:], new[..., :-1]))
        bias = operands[3] if op.bias else None
        over_time = _bind_time_filter(parameters, new, time_weights, bias, results[0], scratch)

        def run() -> None:
            age()
            newest = new[..., -1]
            features.multiply(x, feature_weights, None, newest)
            newest += parameters.state_zero_point
            over_time()

        return run

    whole_bytes = max(sizes.whole().nbytes, WORD * _SVDF_LANES * batch * filters * memory)
    return Kernel(blockwise_contract(node, whole_bytes), bind)


def _bind_time_filter(
    parameters: SvdfParameters,
    state: Array,
    weights: Array,
    bias: Array | None,
    y: Array,
    scratch: Array,
) -> Thunk:
    units, memory = y.shape[1], weights.shape[1]
    depth = (len(weights) // max(units, 1), memory)
    state = state.reshape(*y.shape, *depth, copy=False)
    weights = weights.reshape(units, *depth, copy=False)
    rescale = Rescaler(parameters.output)
    totals, spares, values, factors = lanes(scratch, _SVDF_LANES)
    terms = min(max(depth[0] * depth[1], 1), values.size)

    def run() -> None:
        for box in blocks(y.shape, values.size // terms):
            total, spare = shaped(totals, extents(box)), shaped(spares, extents(box))
            np.copyto(total, 0 if bias is None else bias[box[1]])
            for part in blocks(depth, terms):
                block, factor = (shaped(each, extents(box + part)) for each in (values, factors))
                np.copyto(block, state[box + part])
                np.copyto(factor, weights[box[1], *part])
                block -= parameters.state_zero_point
                block *= factor
                total += np.add.reduce(block, axis=(2, 3), out=spare)
            rescale(total, spare)
            np.copyto(y[box], total, casting="unsafe")

    return run
