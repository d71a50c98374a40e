"""Operators that find how many elements they give from their operands' data."""

from dataclasses import dataclass

from ir.dims import Dim, Symbol, symbols
from ir.dtypes import DType
from ir.op import Op, Types, require, require_count
from ir.types import TensorType


@dataclass(frozen=True)
class Selection(Op, abstract=True):
    count: Dim
    """A bounded dimension of its own, until the graph is specialised."""

    def measured_dims(self) -> tuple[Symbol, ...]:
        return tuple(symbols(self.count))


class NonZero(Selection):
    """The int64 positions of the elements that are not zero: `[rank, count]`."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        return (TensorType(DType.INT64, (operands[0].rank, self.count)),)


class Leading(Selection):
    """Operands: a scalar count, and tensors. Results: that many rows of each tensor.

    It follows an operator for which measuring would be as much work as computing.
    """

    def infer(self, operands: Types) -> Types:
        require(
            len(operands) > 1 and operands[0] == TensorType(DType.INT64, ()),
            "it needs an int64 scalar, and at least one tensor",
        )
        require(all(each.rank for each in operands[1:]), "a scalar has no rows")
        return tuple(each.with_shape((self.count, *each.shape[1:])) for each in operands[1:])


@dataclass(frozen=True)
class SuppressBoxes(Op):
    """Greedy non-maximum suppression, of at most `limit` boxes for each batch and class.

    Operands, all float32: boxes `[batch, box, 4]` as two opposite corners, scores
    `[batch, class, box]`, and the scalar thresholds for overlap and for score. Results, int64: how
    many are kept, and that many rows of (batch, class, box) followed by rows of zeros.
    """

    limit: Dim

    def infer(self, operands: Types) -> Types:
        require_count(operands, 4)
        boxes, scores, *thresholds = operands
        require(all(each.dtype is DType.FLOAT32 for each in operands), "it works on float32")
        require(
            scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4),
            "it needs boxes [batch, box, 4] and scores [batch, class, box]",
        )
        require(not any(each.rank for each in thresholds), "its thresholds must be scalars")
        rows = scores.shape[0] * scores.shape[1] * self.limit
        return TensorType(DType.INT64, ()), TensorType(DType.INT64, (rows, 3))
