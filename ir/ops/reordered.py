"""An operator with its results in another order."""

from dataclasses import dataclass

from ir.op import Op, Types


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
