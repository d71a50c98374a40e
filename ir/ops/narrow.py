"""Weights of float32 operators that are stored in fewer bits, and widened only as they are read."""

from dataclasses import dataclass

from ir.cuts import Cut, Reach
from ir.dims import Dim, Shape, ceildiv
from ir.dtypes import DType
from ir.op import Op, Types, require, require_count
from ir.types import TensorType

CODES = (DType.FLOAT16, DType.INT8, DType.UINT8)


@dataclass(frozen=True)
class Narrow:
    """Each weight is `code - zero`, times the scale of its block if there are blocks.

    The codes are one operand. The blocks' scales follow it, and then any zero points. A channel's
    weights run along the depth: the axis that a product sums over, or a row of a table.
    """

    zero: int | None = 0
    """None if it is an operand, of the codes' dtype: one for each block, or else each channel."""
    block: int = 0
    """How many weights along the depth share one float32 scale. 0 if there are no blocks."""
    nibbles: bool = False
    """Each uint8 holds two codes that are neighbours along the depth, the first in its low bits."""

    @property
    def operand_count(self) -> int:
        return 1 + bool(self.block) + (self.zero is None)

    def code_count(self, depth: Dim) -> Dim:
        return ceildiv(depth, 2) if self.nibbles else depth

    def block_count(self, depth: Dim) -> Dim:
        return ceildiv(depth, self.block)

    def check(self, operands: Types, parameter_shape: Shape) -> None:
        """For the codes and what follows them."""
        codes, *parameters = operands
        require(
            codes.dtype in CODES and not any(each.quantisation for each in operands),
            "its narrow weights must be plain float16, int8 or uint8",
        )
        require(
            codes.dtype.is_integer or self == Narrow(),
            "float16 weights have no blocks and no zero point",
        )
        require(
            self.block >= 0 and -128 <= (self.zero or 0) < 256,
            "its block size or its zero point is out of range",
        )
        require(
            not self.nibbles or (codes.dtype is DType.UINT8 and self.block > self.block % 2 == 0),
            "4-bit weights must be packed in uint8, in blocks of an even size",
        )
        dtypes = [DType.FLOAT32] * bool(self.block) + [codes.dtype] * (self.zero is None)
        require(
            parameters == [TensorType(dtype, parameter_shape) for dtype in dtypes],
            f"its weights' scales and zero points must have the shape {list(parameter_shape)}",
        )

    def depth_reads(self, axis: int) -> tuple[Reach | None, ...]:
        """What a range of the depth, which is this axis of the codes, reads of each operand."""
        parameters = Reach(axis, divisor=self.block) if self.block else None
        return Reach(axis, divisor=1 + self.nibbles), *(parameters,) * (self.operand_count - 1)


@dataclass(frozen=True)
class NarrowGather(Op):
    """The float32 rows, of `depth` weights, that the indices pick from a narrow table.

    Operands: the indices, and the table's `[row, code]` and `[row, block]` arrays. Integer codes
    always have blocks. A negative index counts from the end.
    """

    narrow: Narrow
    depth: int

    @property
    def kind(self) -> str:
        return "Gather"

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1 + self.narrow.operand_count)
        indices, codes = operands[:2]
        require(indices.dtype.is_integer, "its indices must be integers")
        require(
            codes.rank == 2 and codes.shape[1] == self.narrow.code_count(self.depth),
            f"its table must have rows of {self.depth} weights",
        )
        require(bool(self.narrow.block) == codes.dtype.is_integer, "integer codes need blocks")
        blocks = self.narrow.block_count(self.depth) if self.narrow.block else 0
        self.narrow.check(operands[1:], (codes.shape[0], blocks))
        return (TensorType(DType.FLOAT32, (*indices.shape, self.depth)),)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        if axis == result.rank - 1:
            return None
        return Cut(result.static_shape[axis], (Reach(axis), *(None,) * self.narrow.operand_count))
