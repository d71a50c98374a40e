"""The ends of a stream: the only operators that touch its caller's inputs and outputs."""

from dataclasses import dataclass

from ir.cuts import Cut, Reach
from ir.op import Op, Types, require, require_count
from ir.types import TensorType


@dataclass(frozen=True)
class Callback(Op, abstract=True):
    """A copy that the caller makes, given where the bytes are in its dense tensor."""

    indices: tuple[int, ...]
    """Which of the graph's inputs or outputs it is. An output may be listed more than once."""
    axis: int | None
    """That of the rows. It is never cut along another, and if this is None, not at all."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        require(bool(self.indices) and not operands[0].dtype.is_object, "it needs bytes to move")
        return operands

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        return Cut(result.static_shape[axis], (Reach(axis),)) if axis == self.axis else None


@dataclass(frozen=True)
class ReadInput(Callback):
    """Asks the caller for its operand."""


@dataclass(frozen=True)
class WriteOutput(Callback):
    """Hands its result to the caller."""
