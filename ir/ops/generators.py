"""Operators that have no operands, and make their result from dimensions."""

from dataclasses import dataclass

from ir.dims import Dim
from ir.dtypes import DType
from ir.op import Op, Types, require, require_count
from ir.types import TensorType


@dataclass(frozen=True)
class DimValues(Op):
    """A small tensor whose elements, in order, are the values of dimensions."""

    values: tuple[Dim, ...]
    type: TensorType

    def infer(self, operands: Types) -> Types:
        require_count(operands, 0)
        require(self.type.size == len(self.values), "it needs one value for each element")
        require(self.type.dtype in (DType.INT32, DType.INT64), "its dtype must be int32 or int64")
        return (self.type,)


@dataclass(frozen=True)
class Range(Op):
    """`count` integers from `start` on, `step` apart."""

    count: Dim
    start: Dim = 0
    step: int = 1
    dtype: DType = DType.INT64

    def infer(self, operands: Types) -> Types:
        require_count(operands, 0)
        require(self.dtype.is_integer and not self.dtype.is_packed, "its dtype must be an integer")
        return (TensorType(self.dtype, (self.count,)),)
