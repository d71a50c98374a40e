"""Opaque operators that run sub-graphs, in a way that only their own runtime knows."""

from dataclasses import dataclass

from ir.graph import Graph
from ir.ops.opaque import Opaque


@dataclass(frozen=True)
class OpaqueCall(Opaque):
    """It copies values into and out of its body, whose memory is planned like any other."""

    body: Graph


@dataclass(frozen=True)
class OpaqueCalls(Opaque):
    """Likewise with two bodies, of which only one is in use at a time."""

    first: Graph
    second: Graph
