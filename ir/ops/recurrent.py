"""Recurrent layers. State goes in as operands and comes out as results."""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Shape, upper
from ir.op import Op, Types, element_count, require, require_count, require_same_dtype
from ir.ops.elementwise import Unary

Cell = Literal["rnn", "gru", "lstm"]

GATES: dict[Cell, int] = {"rnn": 1, "gru": 3, "lstm": 4}
ACTIVATIONS: dict[Cell, int] = {"rnn": 1, "gru": 2, "lstm": 3}


@dataclass(frozen=True)
class Recurrent(Op):
    """One direction of a layer, with the equations and the order of gates of ONNX.

    Operands: x `[time, batch, input]`; the weights of the input `[gates * hidden, input]` and of
    the state `[gates * hidden, hidden]`; their biases `[2, gates * hidden]`; each batch's length;
    the hidden state `[batch, hidden]`; and for an LSTM the cell state, then any peepholes
    `[3, hidden]`. Results: each last state, then with `sequence` every hidden state.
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

    @property
    def kind(self) -> str:
        return self.cell.upper()

    @property
    def state_count(self) -> int:
        return 2 if self.cell == "lstm" else 1

    def infer(self, operands: Types) -> Types:
        require_count(operands, 5 + self.state_count + self.peepholes)
        x, lengths, state = operands[0], operands[4], operands[5]
        require_same_dtype((*operands[:4], *operands[5:]))
        require(x.dtype.is_float and lengths.dtype.is_integer, "it needs floats, and whole lengths")
        require(
            x.rank == 3 and state.rank == 2, "it needs [time, batch, input] and [batch, hidden]"
        )
        require(len(self.activations) == ACTIVATIONS[self.cell], "it has a wrong activation count")
        require(self.cell == "lstm" or not self.peepholes, "only an LSTM has peepholes")
        (time, batch, size), hidden = x.shape, state.shape[1]
        rows = GATES[self.cell] * hidden
        shapes: list[Shape] = [x.shape, (rows, size), (rows, hidden), (2, rows), (batch,)]
        shapes += [(batch, hidden)] * self.state_count + [(3, hidden)] * self.peepholes
        for operand, shape in zip(operands, shapes, strict=True):
            require(operand.shape == shape, f"its {operand} should have the shape {list(shape)}")
        return (state,) * self.state_count + (x.with_shape((time, batch, hidden)),) * self.sequence


@dataclass(frozen=True)
class SequenceLstm(Op):
    """An LSTM over a whole sequence, with no peepholes, projection or layer normalisation.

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

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return 4 * element_count(results[0]) * upper(operands[0].shape[2] + results[0].shape[2])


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
class LastResultFirst(Op):
    """Only a first result can replace an operand, and a recurrent layer's state comes last."""

    op: Op

    @property
    def kind(self) -> str:
        return self.op.kind

    def infer(self, operands: Types) -> Types:
        results = self.op.infer(operands)
        return (*results[-1:], *results[:-1])

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.op.multiply_accumulates(operands, (*results[1:], *results[:1]))
