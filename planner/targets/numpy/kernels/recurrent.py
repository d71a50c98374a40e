"""RNN, GRU and LSTM layers. The states live in their results while the layer runs."""

from collections.abc import Sequence

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import InputError, UnsupportedError
from ir.graph import Node
from ir.ops.recurrent import GATES, Recurrent
from passes.target import Contract, any_strides, dense
from planner.targets.numpy.formulas import formula_for
from planner.targets.numpy.kernel import Kernel, Thunk, kernel
from planner.targets.numpy.products import is_matrix
from planner.targets.numpy.scratch import CACHE_BYTES, Scratch, scratch_range, scratch_size


@kernel(Recurrent)
def _recurrent(node: Node) -> Kernel:
    op, x = node.op, node.operands[0].type
    assert isinstance(op, Recurrent)
    if x.dtype not in (DType.FLOAT32, DType.FLOAT64):
        raise UnsupportedError(f"no kernel computes it in {x.dtype}. Cast to float32 first")
    time, batch, size = x.static_shape
    state = batch * node.results[0].type.static_shape[1]
    gates = GATES[op.cell] * state
    spare = [each for f in op.activations for each in formula_for(f, x.dtype).spare]
    number = x.dtype.numpy
    held = scratch_size(gates, number) + scratch_size(state, number, number, number, *spare)
    held += scratch_size(batch, bool)
    step = scratch_size(gates, number) + scratch_size(batch * size, number)
    scratch_needs = scratch_range(node, held + step, held + min(time * step, CACHE_BYTES))

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        span = max(min((scratch.size - held) // max(step, 1), time), 1)
        return _Layer(node, operands, results, Scratch(scratch), span).run

    reads = (any_strides, is_matrix, is_matrix, *(any_strides for _ in node.operands[3:]))
    return Kernel(Contract(reads, dense, **scratch_needs), bind)


class _Layer:
    def __init__(
        self,
        node: Node,
        operands: Sequence[Array],
        results: Sequence[Array],
        room: Scratch,
        span: int,
    ) -> None:
        """The inputs of `span` time steps are multiplied by their weights in one call."""
        assert isinstance(node.op, Recurrent)
        self.op, self.label = node.op, node.label
        self.x, self.input_weights, self.state_weights, self.biases, self.lengths = operands[:5]
        self.initial, self.peepholes = operands[5 : 5 + self.op.state_count], operands[-1]
        self.states, self.sequence = results[: self.op.state_count], results[-1]
        dtype, (batch, hidden), rows = self.x.dtype, results[0].shape, len(self.input_weights)
        self.formulas = [formula_for(f, DType.of(dtype)) for f in self.op.activations]
        self.spare = [[room.take((batch, hidden), t) for t in f.spare] for f in self.formulas]
        self.next_hidden, self.next_cell, self.term = (
            room.take((batch, hidden), dtype) for _ in range(3)
        )
        self.active = room.take((batch, 1), bool)
        self.gate_rows = room.take((batch, rows), dtype)
        self.gates = np.split(self.gate_rows, GATES[self.op.cell], axis=1)
        self.inputs = room.take((span, batch, self.x.shape[2]), dtype)
        self.projected = room.take((span, batch, rows), dtype)

    def run(self) -> None:
        time, span = len(self.x), len(self.inputs)
        shortest = int(self.lengths.min(initial=time))
        if shortest < 0 or self.lengths.max(initial=0) > time:
            raise InputError(f"{self.label} has {time} steps. Feed lengths from 0 to {time}.")
        for state, initial in zip(self.states, self.initial, strict=True):
            state[...] = initial
        advance = {"rnn": self._rnn, "gru": self._gru, "lstm": self._lstm}[self.op.cell]
        order = -1 if self.op.reverse else 1
        for start in range(0, time, span)[::order]:
            projected = self._project(self.x[start : start + span])
            for offset in range(len(projected))[::order]:
                advance(projected[offset], self.states[0])
                self._commit(start + offset, is_ragged=start + offset >= shortest)
        if shortest == 0:
            # As in ONNX Runtime, an empty sequence gives zeros and not its initial state.
            for state in self.states:
                np.copyto(state, 0, where=np.equal(self.lengths[:, None], 0, self.active))

    def _project(self, x: Array) -> Array:
        inputs, projected = self.inputs[: len(x)], self.projected[: len(x)]
        inputs[...] = x
        count = len(x) * x.shape[1]
        flat = projected.reshape(count, projected.shape[2])
        np.matmul(inputs.reshape(count, x.shape[2]), self.input_weights.T, out=flat)
        flat += self.biases[0]
        return projected

    def _commit(self, step: int, is_ragged: bool) -> None:
        """A batch that is past its length keeps its state, and gives zeros."""
        where = np.greater(self.lengths[:, None], step, self.active) if is_ragged else True
        for state, value in zip(self.states, (self.next_hidden, self.next_cell), strict=False):
            np.copyto(state, value, where=where)
        if self.op.sequence:
            if is_ragged:
                self.sequence[step] = 0
            np.copyto(self.sequence[step], self.next_hidden, where=where)

    def _weigh_state(self, hidden: Array, rows: slice, out: Array) -> None:
        np.matmul(hidden, self.state_weights[rows].T, out=out)
        out += self.biases[1, rows]

    def _activate(self, index: int, x: Array, out: Array) -> None:
        if self.op.clip is not None:
            x.clip(-self.op.clip, self.op.clip, x)
        self.formulas[index].apply(x, *self.spare[index], out=out)

    def _rnn(self, projected: Array, hidden: Array) -> None:
        self._weigh_state(hidden, slice(None), self.gate_rows)
        self.gate_rows += projected
        self._activate(0, self.gate_rows, self.next_hidden)

    def _gru(self, projected: Array, hidden: Array) -> None:
        split = 2 * hidden.shape[1]
        (update, reset, _), both, fresh = self.gates, self.gate_rows[:, :split], self.next_hidden
        self._weigh_state(hidden, slice(split), both)
        both += projected[:, :split]
        for gate in (update, reset):
            self._activate(0, gate, gate)
        if self.op.linear_before_reset:
            self._weigh_state(hidden, slice(split, None), fresh)
            fresh *= reset
        else:
            self._weigh_state(np.multiply(hidden, reset, self.term), slice(split, None), fresh)
        fresh += projected[:, split:]
        self._activate(1, fresh, fresh)
        fresh += np.multiply(np.subtract(hidden, fresh, self.term), update, self.term)

    def _lstm(self, projected: Array, hidden: Array) -> None:
        (entry, exit_, forget, candidate), cell = self.gates, self.states[1]
        self._weigh_state(hidden, slice(None), self.gate_rows)
        self.gate_rows += projected
        self._lstm_gate(entry, 0, cell)
        if self.op.coupled:
            np.subtract(1, entry, self.term)
            np.multiply(self.term, cell, self.next_cell)
        else:
            np.multiply(self._lstm_gate(forget, 2, cell), cell, self.next_cell)
        self._activate(1, candidate, self.term)
        self.next_cell += np.multiply(self.term, entry, self.term)
        self.formulas[2].apply(self.next_cell, *self.spare[2], out=self.next_hidden)
        self.next_hidden *= self._lstm_gate(exit_, 1, self.next_cell)

    def _lstm_gate(self, gate: Array, peephole: int, cell: Array) -> Array:
        if self.op.peepholes:
            gate += np.multiply(cell, self.peepholes[peephole], self.term)
        self._activate(0, gate, gate)
        return gate
