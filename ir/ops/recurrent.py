"""Recurrent layers that take their initial state as operands, and give their last as results."""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Shape
from ir.op import Op, Types, require, require_count, require_same_dtype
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
