"""The determinant."""

from dataclasses import dataclass

from ir.op import Op, Types, require, require_count


@dataclass(frozen=True)
class Determinant(Op):
    """Of each square matrix in the last two axes."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 1)
        (x,) = operands
        require(x.dtype.is_float and not x.dtype.is_packed, "it works on unpacked floats")
        require(x.rank >= 2 and x.shape[-1] == x.shape[-2], "its matrices must be square")
        return (x.with_shape(x.shape[:-2]),)
