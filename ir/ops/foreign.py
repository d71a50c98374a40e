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
class Foreign(Op, abstract=True):
    name: str
    types: tuple[TensorType, ...]

    # Nothing is known of its code, so it is neither dropped nor run while compiling.
    has_effects: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        return self.name

    def infer(self, operands: Types) -> Types:
        return self.types


@dataclass(frozen=True)
class Custom(Foreign):
    """Its kernel is registered under `name`, and is not saved with a graph or a plan."""

    attributes: tuple[Attribute, ...] = ()


@dataclass(frozen=True)
class Opaque(Foreign):
    """It can be planned and exported, sharing nothing, but not run."""


@dataclass(frozen=True)
class OpaqueCall(Opaque):
    """It copies values into and out of its body, whose memory is planned like any other."""

    body: Graph


@dataclass(frozen=True)
class OpaqueCalls(Opaque):
    """Likewise with two bodies, of which only one is in use at a time."""

    first: Graph
    second: Graph
