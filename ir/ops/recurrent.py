"""Recurrent layers. State goes in as operands and comes out as results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from ir.dims import Shape, upper
from ir.graph import Node
from ir.op import Op, Types, element_count, require, require_count, require_same_dtype
from ir.ops.elementwise import Unary

_T = TypeVar("_T")

Cell = Literal["rnn", "gru", "lstm"]

GATES: dict[Cell, int] = {"rnn": 1, "gru": 3, "lstm": 4}
ACTIVATIONS: dict[Cell, int] = {"rnn": 1, "gru": 2, "lstm": 3}


@dataclass(frozen=True)
class Recurrent(Op):
    """One direction of a layer, with the equations and the order of gates of ONNX.

    Operands: x `[time, batch, input]`; the weights of the input `[gates * hidden, input]` and of
    the state `[gates * hidden, hidden]`; their biases `[2, gates * hidden]`, or just the input's
    `[1, gates * hidden]`; each batch's length; the hidden state `[batch, hidden]`; and for an LSTM
    the cell state, then any peepholes `[3, hidden]`. Results: each last state, then with `sequence`
    every hidden state.

    A quantised LSTM has TensorFlow Lite's arithmetic, and weights with a scale for each row. A
    float layer may have such weights too, and computes with the real numbers that they stand for.
    """

    cell: Cell
    activations: tuple[Unary, ...]
    reverse: bool = False
    sequence: bool = True
    clip: float | None = None
    """The bound on what goes into a gate's activation."""
    peepholes: bool = False
    coupled: bool = False
    """An LSTM's forget gate is one minus its input gate."""
    linear_before_reset: bool = False
    """A GRU's reset gate applies after the state's weights."""
    batch_first: bool = False
    """The first two axes of x and of the sequence are batch and time."""
    cell_clip: float | None = None
    """The bound on an LSTM's cell state."""

    @property
    def kind(self) -> str:
        return self.cell.upper()

    @property
    def state_count(self) -> int:
        return 2 if self.cell == "lstm" else 1

    def infer(self, operands: Types) -> Types:
        require_count(operands, 5 + self.state_count + self.peepholes)
        x, lengths, state = operands[0], operands[4], operands[5]
        wide = (each for each in operands[1:3] if not each.quantisation)
        require_same_dtype((x, state) if x.quantisation else (x, *wide, operands[3], *operands[5:]))
        is_real = x.dtype.is_float or x.quantisation is not None
        require(is_real and lengths.dtype.is_integer, "it needs floats, and whole lengths")
        require(
            x.rank == 3 and state.rank == 2, "it needs [time, batch, input] and [batch, hidden]"
        )
        require(len(self.activations) == ACTIVATIONS[self.cell], "it has a wrong activation count")
        require(self.cell == "lstm" or not self.peepholes, "only an LSTM has peepholes")
        batch, size, hidden = x.shape[0 if self.batch_first else 1], x.shape[2], state.shape[1]
        rows, biases = GATES[self.cell] * hidden, 1 if operands[3].shape[:1] == (1,) else 2
        shapes: list[Shape] = [x.shape, (rows, size), (rows, hidden), (biases, rows), (batch,)]
        shapes += [(batch, hidden)] * self.state_count + [(3, hidden)] * self.peepholes
        for operand, shape in zip(operands, shapes, strict=True):
            require(operand.shape == shape, f"its {operand} should have the shape {list(shape)}")
        sequence = state.with_shape((*x.shape[:2], hidden))
        return operands[5 : 5 + self.state_count] + (sequence,) * self.sequence

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        steps = upper(operands[0].shape[0] * operands[0].shape[1])
        return steps * (element_count(operands[1]) + element_count(operands[2]))


def is_whole_length(node: Node) -> bool:
    """Whether a `Recurrent` node is known to run each of its sequences to the end."""
    assert isinstance(node.op, Recurrent)
    time, lengths = node.operands[0].type.shape[node.op.batch_first], node.operands[4].value
    return lengths is not None and bool((lengths == time).all())


@dataclass(frozen=True)
class SequenceLstm(Op):
    """A `Recurrent` LSTM with an operand for each gate. It is planned as that, and has no kernel.

    Operands: x `[batch, time, inputs]`; four input weights `[units, inputs]`; four recurrent
    weights `[units, units]`; four biases `[units]`; the hidden state and the cell state, each
    `[batch, units]`. Each four are for the input, forget, cell and output gates, in that order.

    Results: the hidden state after every step `[batch, time, units]`, the last hidden state and
    the last cell state.
    """

    time_major: bool = False
    """The first two axes of x and of the first result are time and batch."""
    cell_clip: float = 0.0
    """If positive, the largest magnitude of the cell state."""
    cell_gate: Literal["tanh", "sigmoid"] = "tanh"

    INPUT_WEIGHTS = slice(1, 5)
    RECURRENT_WEIGHTS = slice(5, 9)
    BIASES = slice(9, 13)
    HIDDEN = 13
    CELL = 14

    def infer(self, operands: Types) -> Types:
        require_count(operands, 15)
        x, hidden, cell = operands[0], operands[self.HIDDEN], operands[self.CELL]
        require(x.rank == 3 and hidden.rank == 2, "its input needs three axes, and its state two")
        batch, units = x.shape[1 if self.time_major else 0], hidden.shape[1]
        for what, group, shape in (
            ("input weights", operands[self.INPUT_WEIGHTS], (units, x.shape[2])),
            ("recurrent weights", operands[self.RECURRENT_WEIGHTS], (units, units)),
            ("biases", operands[self.BIASES], (units,)),
            ("states", (hidden, cell), (batch, units)),
        ):
            require(
                all(each.shape == shape for each in group),
                f"its {what} must have the shape {list(shape)}",
            )
        require(hidden.dtype is x.dtype, "its hidden state must have its input's dtype")
        if not any(each.quantisation for each in operands):
            require_same_dtype(operands)
        return (hidden.with_shape((*x.shape[:2], units)), hidden, cell)


@dataclass(frozen=True)
class Svdf(Op):
    """A bank of filters over features and then over time, summed in groups of `rank`.

    Operands: x `[batch, inputs]`; the feature weights `[filters, inputs]`; the time weights
    `[filters, memory]`; the bias `[filters / rank]`, if flagged; and the state
    `[batch, filters * memory]`, which holds each filter's latest features, the oldest first.

    Results: the output `[batch, filters / rank]`, and the next state.
    """

    rank: int = 1
    bias: bool = True
    activation: Unary | None = None
    """For floats only: as in TensorFlow Lite Micro, an integer result is just saturated."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 4 + self.bias)
        x, feature, time, state = *operands[:3], operands[-1]
        require(x.rank == feature.rank == time.rank == 2, "its input and weights need two axes")
        (batch, inputs), (filters, memory) = x.shape, time.shape
        require(
            self.rank >= 1 and filters % self.rank == 0,
            f"its rank, {self.rank}, must divide its {filters} filters",
        )
        require(memory != 0, "it must remember at least one step")
        units = filters // self.rank
        for what, tensor, shape in (
            ("feature weights", feature, (filters, inputs)),
            ("state", state, (batch, filters * memory)),
        ):
            require(tensor.shape == shape, f"its {what} must have the shape {list(shape)}")
        require(
            not self.bias or operands[3].shape == (units,),
            f"its bias must have the shape [{units}]",
        )
        if not any(each.quantisation for each in operands):
            require_same_dtype(operands)
        return (x.with_shape((batch, units)), state)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        weights = element_count(operands[1]) + element_count(operands[2])
        return upper(operands[0].shape[0]) * weights


@dataclass(frozen=True)
class StateFirst(Op):
    """A recurrent layer with its first two results swapped. Only a first result can replace an
    operand, and the second is the largest state of both an LSTM and an SVDF.
    """

    op: Op

    @property
    def kind(self) -> str:
        return self.op.kind

    def infer(self, operands: Types) -> Types:
        results = self.op.infer(operands)
        require(len(results) > 1, "its layer needs two results")
        return swapped(results)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.op.multiply_accumulates(operands, swapped(results))


def swapped(results: Sequence[_T]) -> tuple[_T, ...]:
    return (results[1], results[0], *results[2:])
