"""An operator that the user defines."""

from dataclasses import dataclass
from typing import ClassVar

from ir.op import Op, Types
from ir.types import TensorType


@dataclass(frozen=True)
class Attribute:
    name: str
    value: int | float | str | tuple[int | float | str, ...]


@dataclass(frozen=True)
class Custom(Op):
    """Its kernel is registered under `name`, and is not saved with a graph or a plan."""

    name: str
    types: tuple[TensorType, ...]
    attributes: tuple[Attribute, ...] = ()

    # Nothing is known of the user's code, so it is neither dropped nor run while compiling.
    has_effects: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        return self.name

    def infer(self, operands: Types) -> Types:
        return self.types
