"""What the user asks of the passes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal


@dataclass(frozen=True, slots=True)
class Boundary:
    """Whether a graph's inputs and outputs stay in its caller's memory, or are in its arena.

    The caller's tensors are dense, and its inputs are never written. Whoever binds them must
    check that they are aligned for the kernels that touch them.
    """

    caller_inputs: bool = False
    caller_outputs: bool = False
    streams: bool = False
    """The caller has neither whole: it is asked for its inputs, and given its outputs, in runs."""


IN_CALLERS_MEMORY = Boundary(caller_inputs=True, caller_outputs=True)


@dataclass(frozen=True, slots=True)
class DeviceMemory:
    """One of a board's memories."""

    name: str
    capacity_bytes: int
    required: tuple[str, ...] = ()
    """The tensors that the user wants in it."""
    holds_state: bool = False


class Technique(StrEnum):
    """Each can be turned off."""

    DEAD_CODE = "dead-code"
    CONSTANT_CHANNELS = "constant-channels"
    FUSION = "fusion"
    LAYOUT = "layout"
    REORDER = "reorder"
    VIEWS = "views"
    IN_PLACE = "in-place"
    CONCAT = "concat"
    OVERLAP = "overlap"
    LIVENESS = "liveness"
    SCRATCH = "scratch"
    SEARCH = "search"
    TILING = "tiling"
    REUSE = "reuse"


_REWRITES = {Technique.DEAD_CODE, Technique.CONSTANT_CHANNELS, Technique.FUSION, Technique.LAYOUT}
_KINDS_OF_REUSE = frozenset(Technique) - _REWRITES

UNCAPPED = 1e12
"""A `max_slowdown` that no plan reaches."""

Progress = Callable[[str], None]
"""Told, in a few words, what long work is now doing."""


def silent(message: str) -> None:
    """The default `Progress`."""


@dataclass(frozen=True)
class Settings:
    boundary: Boundary = field(default_factory=Boundary)
    without: frozenset[Technique] = frozenset()
    budget: int | Literal["min"] | None = None
    max_recompute: float = 0.25
    """The extra multiply-accumulates that tiling may add, as a share of the model's."""
    max_slowdown: float | None = None
    """A cap on a tiled plan's estimated time over the untiled plan's, in place of the target's."""
    memories: tuple[DeviceMemory, ...] = ()
    """Fastest first."""
    progress: Progress = field(default=silent, compare=False)

    def uses(self, technique: Technique) -> bool:
        if not self.without:
            return True
        if Technique.REUSE in self.without and technique in _KINDS_OF_REUSE:
            return False
        return technique not in self.without
