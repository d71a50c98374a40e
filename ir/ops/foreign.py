"""Operators that others define: the user's own, and those of which only the types are known."""

from dataclasses import dataclass
from typing import ClassVar

from ir.graph import Graph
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


@dataclass(frozen=True)
class OpaqueCall(Opaque):
    """It copies values into and out of its body, whose memory is planned like any other."""

    body: Graph


@dataclass(frozen=True)
class OpaqueCalls(Opaque):
    """Likewise with two bodies, of which only one is in use at a time."""

    first: Graph
    second: Graph
