"""How the runtime calls a target that runs a whole plan by itself."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from ir.dtypes import Array
from passes.plan import MemoryPlan

Watch = Callable[[int, int], None]
Move = Callable[[bool, int, int, memoryview], None]
"""Given whether it is an input, which one, an offset in bytes, and the bytes to fill or take."""
Execute = Callable[
    [
        Sequence[Array],
        Array,
        Sequence[Array],
        Sequence[Array],
        range,
        Sequence[int],
        Watch | None,
        Move | None,
    ],
    None,
]
"""Runs a range of steps, given the arena's parts, the state's bytes, the inputs and outputs
that stay in the caller's memory, and the value of each of the plan's bounded dimensions. `Watch` is
told of each piece that a loop computes: which of `loop_calls`, and which piece. `Move` stands for
the caller of a stream."""


@runtime_checkable
class Executes(Protocol):
    """A target whose own code takes the place of the numpy kernels."""

    def executor(self, memory: MemoryPlan) -> Execute:
        """For a verified plan with fixed shapes, or for one that `serves_every_size` accepts."""

    def serves_every_size(self, memory: MemoryPlan) -> bool:
        """Whether the plan is proved for all values of its dimensions, and one build runs them."""
