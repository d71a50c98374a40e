"""An operator of which only the result types are known."""

from dataclasses import dataclass
from typing import ClassVar

from ir.op import Op, Types
from ir.types import TensorType


@dataclass(frozen=True)
class Opaque(Op):
    """It can be planned and exported, sharing nothing, but not run."""

    name: str
    types: tuple[TensorType, ...]

    has_effects: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        return self.name

    def infer(self, operands: Types) -> Types:
        return self.types
