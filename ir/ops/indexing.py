"""Operators that read, write or select elements at positions that depend on data.

A negative index counts from the end. One outside its axis is an error of the run.
"""

from dataclasses import dataclass
from typing import Literal

from ir.dims import Dim, Shape, Symbol, fixed, lower, symbols
from ir.dtypes import DType
from ir.op import Op, Types, require, require_axes, require_count, require_same_dtype
from ir.ops.views import resized
from ir.types import TensorType

Combination = Literal["none", "add", "mul", "max", "min"]
"""How an update is combined with the element that it lands on."""


@dataclass(frozen=True)
class GatherElements(Op):
    """Operands: data and indices of one rank, as in `numpy.take_along_axis`."""

    axis: int

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        data, indices = operands
        _check_elements(data, indices, self.axis)
        return (data.with_shape(indices.shape),)


@dataclass(frozen=True)
class ScatterElements(Op):
    """Operands: data, indices and updates. It writes where `GatherElements` would read."""

    axis: int
    combination: Combination = "none"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        data, indices, updates = operands
        _check_elements(data, indices, self.axis)
        _check_updates(data, updates, indices.shape)
        return (data,)


@dataclass(frozen=True)
class GatherND(Op):
    """Operands: data, and indices whose last axis holds positions on data's leading axes.

    The first `batch_rank` axes are common to both, and each batch has its own indices.
    """

    batch_rank: int = 0

    def infer(self, operands: Types) -> Types:
        require_count(operands, 2)
        return (operands[0].with_shape(_picked_shape(operands[0], operands[1], self.batch_rank)),)


@dataclass(frozen=True)
class ScatterND(Op):
    """Operands: data, indices and updates. It writes where `GatherND` would read."""

    combination: Combination = "none"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        data, indices, updates = operands
        _check_updates(data, updates, _picked_shape(data, indices, 0))
        return (data,)


@dataclass(frozen=True)
class UpdateCache(Op):
    """Operands: a cache, an update, and for each batch the position on `axis` to write it at."""

    axis: int
    circular: bool = False
    """Positions wrap round the end of the axis."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        cache, update, starts = operands
        require_axes([0, self.axis], min(cache.rank, update.rank))
        _check_updates(cache, update, resized(cache.shape, self.axis, update.shape[self.axis]))
        require(_fits(update.shape[self.axis], cache.shape[self.axis]), "its update is too long")
        require(
            starts.dtype.is_integer and starts.shape == cache.shape[:1],
            "it needs an integer position for each batch",
        )
        return (cache,)


def _fits(part: Dim, whole: Dim) -> bool:
    """With bounded dimensions this rejects only what is always wrong."""
    return lower(part - whole) <= 0


def _check_elements(data: TensorType, indices: TensorType, axis: int) -> None:
    require_axes([axis], data.rank)
    require(indices.dtype.is_integer, "its indices must be integers")
    require(
        indices.rank == data.rank and all(map(_fits, resized(indices.shape, axis, 0), data.shape)),
        f"its indices must have its data's rank, and be no larger except on axis {axis}",
    )


def _check_updates(data: TensorType, updates: TensorType, shape: Shape) -> None:
    require_same_dtype((data, updates))
    require(updates.shape == shape, f"its updates must have the shape {list(shape)}")


def _picked_shape(data: TensorType, indices: TensorType, batch: int) -> Shape:
    require(indices.dtype.is_integer, "its indices must be integers")
    require(
        0 <= batch < indices.rank and data.shape[:batch] == indices.shape[:batch],
        "its operands must have the same batch axes",
    )
    depth = batch + fixed(indices.shape[-1])
    require(batch < depth <= data.rank, "its indices must address from one axis of its data to all")
    return (*indices.shape[:-1], *data.shape[depth:])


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
