"""RNN, GRU and LSTM layers. The states live in their results while the layer runs."""

from collections.abc import Sequence
from functools import partial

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
    (batch, hidden), time = node.results[0].type.static_shape, x.static_shape[op.batch_first]
    rows, number = GATES[op.cell] * hidden, x.dtype.numpy
    spare = [each for f in op.activations for each in formula_for(f, x.dtype).spare]
    least = scratch_size(rows + hidden, number) + scratch_size(hidden, *spare)
    held = scratch_size(batch * rows, number) + scratch_size(batch * hidden, *spare)
    step = scratch_size(batch * rows, number) + scratch_size(batch * x.static_shape[2], number)
    most = held + max(min(time * step, CACHE_BYTES), step)

    def bind(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Thunk:
        operands, results = list(operands), list(results)
        if op.batch_first:
            operands[0] = operands[0].swapaxes(0, 1)
            results[op.state_count :] = [y.swapaxes(0, 1) for y in results[op.state_count :]]
        span = min((scratch.size - held) // max(step, 1), time)
        layer = partial(_Layer, node, operands, results, scratch, span)
        if span > 0 or batch == 1:
            return layer(slice(None)).run

        def one_by_one() -> None:
            for row in range(batch):
                layer(slice(row, row + 1)).run()

        return one_by_one

    reads = (any_strides, is_matrix, is_matrix, *(any_strides for _ in node.operands[3:]))
    # A layer with one row of biases is TensorFlow Lite's, and is meant for a small arena.
    if batch == 1 or node.operands[3].type.shape[0] == 1:
        return Kernel(Contract(reads, dense, scratch_bytes=least, wanted_scratch_bytes=most), bind)
    return Kernel(Contract(reads, dense, **scratch_range(node, held + step, most)), bind)


class _Layer:
    def __init__(
        self,
        node: Node,
        operands: Sequence[Array],
        results: Sequence[Array],
        scratch: Array,
        span: int,
        group: slice,
    ) -> None:
        """Runs a group of the sequences. The inputs of `span` time steps are gathered, and
        multiplied by their weights in one call. With no room for that, it takes a gate at a time.
        """
        assert isinstance(node.op, Recurrent)
        self.op, self.label, count = node.op, node.label, node.op.state_count
        self.input_weights, self.state_weights, self.biases = operands[1:4]
        self.x, self.lengths, self.peepholes = (
            operands[0][:, group],
            operands[4][group],
            operands[-1],
        )
        self.initial = [each[group] for each in operands[5 : 5 + count]]
        self.states = [each[group] for each in results[:count]]
        self.sequence = results[-1][:, group] if self.op.sequence else None
        dtype, (batch, hidden), rows = self.x.dtype, self.states[0].shape, len(self.input_weights)
        room = Scratch(scratch)
        self.formulas = [formula_for(f, DType.of(dtype)) for f in self.op.activations]
        self.spare = [[room.take((batch, hidden), t) for t in f.spare] for f in self.formulas]
        if span > 0:
            self.terms = room.take((batch, rows), dtype)
            self.projected = room.take((span, batch, rows), dtype)
        else:
            self.projected, terms = np.split(room.take((1, 1, rows + hidden), dtype), [rows], 2)
            self.terms = terms[0]
        self.inputs = room.take((span, batch, self.x.shape[2]), dtype) if span > 0 else None
        self.term = self.terms[:, :hidden]

    def run(self) -> None:
        time, span = len(self.x), len(self.projected)
        shortest = int(self.lengths.min(initial=time))
        if shortest < 0 or self.lengths.max(initial=0) > time:
            raise InputError(f"{self.label} has {time} steps. Feed lengths from 0 to {time}.")
        for state, initial in zip(self.states, self.initial, strict=True):
            state[...] = initial
        if not self.term.size:
            return
        advance = {"rnn": self._rnn, "gru": self._gru, "lstm": self._lstm}[self.op.cell]
        order = -1 if self.op.reverse else 1
        for start in range(0, time, span)[::order]:
            projected = self._project(self.x[start : start + span])
            for offset in range(len(projected))[::order]:
                states = advance(projected[offset], self.states[0])
                self._commit(states, start + offset, is_ragged=start + offset >= shortest)
        if shortest == 0:
            # As in ONNX Runtime, an empty sequence gives zeros and not its initial state.
            for state in self.states:
                np.copyto(state, 0, where=np.equal(self.lengths[:, None], 0, self._flags()))

    def _flags(self) -> Array:
        """A bool for each sequence, in the room of a term that is not in use."""
        return self.terms.view(bool)[:, :1]

    def _project(self, x: Array) -> Array:
        projected, count = self.projected[: len(x)], len(x) * x.shape[1]
        if self.inputs is not None:
            self.inputs[: len(x)] = x
            x = self.inputs[: len(x)]
        flat = projected.reshape(count, projected.shape[2])
        np.matmul(x.reshape(count, x.shape[2]), self.input_weights.T, out=flat)
        flat += self.biases[0]
        return projected

    def _commit(self, states: Sequence[Array], step: int, is_ragged: bool) -> None:
        """A batch that is past its length keeps its state, and gives zeros."""
        where = np.greater(self.lengths[:, None], step, self._flags()) if is_ragged else True
        for state, value in zip(self.states, states, strict=True):
            np.copyto(state, value, where=where)
        if self.sequence is not None:
            if is_ragged:
                self.sequence[step] = 0
            np.copyto(self.sequence[step], states[0], where=where)

    def _weighed(self, state: Array, start: int, stop: int) -> Array:
        """The state times those rows of its weights."""
        term: Array = np.matmul(
            state, self.state_weights[start:stop].T, out=self.terms[:, : stop - start]
        )
        if len(self.biases) > 1:
            term += self.biases[1, start:stop]
        return term

    def _gates(self, sums: Array, hidden: Array, count: int) -> list[Array]:
        """Each gate's sums, to the first `count` of which the state's share is added."""
        size, width = hidden.shape[1], self.terms.shape[1]
        for start in range(0, count * size, width):
            stop = min(start + width, count * size)
            sums[:, start:stop] += self._weighed(hidden, start, stop)
        return [sums[:, start : start + size] for start in range(0, sums.shape[1], size)]

    def _activate(self, index: int, x: Array) -> Array:
        if self.op.clip is not None:
            x.clip(-self.op.clip, self.op.clip, x)
        self.formulas[index].apply(x, *self.spare[index], out=x)
        return x

    # Each of these leaves the next states in the room of its gates.

    def _rnn(self, sums: Array, hidden: Array) -> Sequence[Array]:
        return [self._activate(0, *self._gates(sums, hidden, 1))]

    def _gru(self, sums: Array, hidden: Array) -> Sequence[Array]:
        (update, reset, fresh), size = self._gates(sums, hidden, 2), hidden.shape[1]
        for gate in (update, reset):
            self._activate(0, gate)
        if self.op.linear_before_reset:
            reset *= self._weighed(hidden, 2 * size, 3 * size)
            fresh += reset
        else:
            fresh += self._weighed(np.multiply(hidden, reset, reset), 2 * size, 3 * size)
        self._activate(1, fresh)
        fresh += np.multiply(np.subtract(hidden, fresh, self.term), update, self.term)
        return [fresh]

    def _lstm(self, sums: Array, hidden: Array) -> Sequence[Array]:
        (entry, exit_, kept, fresh), cell = self._gates(sums, hidden, 4), self.states[1]
        self._lstm_gate(entry, 0, cell)
        if self.op.coupled:
            np.subtract(1, entry, kept)
        else:
            self._lstm_gate(kept, 2, cell)
        kept *= cell
        kept += np.multiply(self._activate(1, fresh), entry, fresh)
        if self.op.cell_clip is not None:
            kept.clip(-self.op.cell_clip, self.op.cell_clip, kept)
        self.formulas[2].apply(kept, *self.spare[2], out=fresh)
        fresh *= self._lstm_gate(exit_, 1, kept)
        return fresh, kept

    def _lstm_gate(self, gate: Array, peephole: int, cell: Array) -> Array:
        if self.op.peepholes:
            gate += np.multiply(cell, self.peepholes[peephole], self.term)
        return self._activate(0, gate)
