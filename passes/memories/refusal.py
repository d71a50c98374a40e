"""Telling the user why a model doesn't fit its memories, and what would help."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ir.errors import BudgetError
from ir.names import brief
from passes.memories.spread import Spreader
from passes.plan import MemoryPlan, Role
from passes.settings import DeviceMemory, Settings
from passes.tile.trade import looser_options

_PRECISION = 32
"""A size that is offered is within one part in this many of the least that was met."""


def refusal(spreaders: Sequence[Spreader], plan: MemoryPlan, settings: Settings) -> BudgetError:
    """`plan` is the smallest for one arena."""
    memories = settings.memories
    listed = ", ".join(f"{each.name} ({each.capacity_bytes:,} bytes)" for each in memories)
    causes = list(_too_large(spreaders[-1].draft, memories)) or [_too_many(plan, memories)]
    lines = [f"the model doesn't fit in {listed}.", *causes, "What would help:"]
    for index, memory in enumerate(memories):
        if size := _enough(spreaders, memories, index, plan):
            lines.append(f"  --memory {memory.name}={size}, which is met")
    if not settings.boundary.caller_inputs:
        lines.append("  --io stream or --io caller, which take inputs and outputs out of the arena")
    if any(each.required or each.holds_state for each in memories):
        lines.append("  fewer --place options")
    lines += (f"  {each}" for each in looser_options(plan, settings))
    return BudgetError(brief("\n".join(lines)))


def _too_large(plan: MemoryPlan, memories: Sequence[DeviceMemory]) -> Iterator[str]:
    for memory in memories:
        wanted = {name: plan.graph.tensors[name].type.nbytes for name in memory.required}
        wanted |= {"the state": plan.state_bytes} if memory.holds_state else {}
        for name, nbytes in wanted.items():
            if nbytes > memory.capacity_bytes:
                yield f"{name} takes {nbytes:,} bytes, too many for {memory.name}, its place."
    roomiest = max(memories, key=lambda each: each.capacity_bytes)
    buffers = [each for each in plan.buffers if each.role is Role.ARENA]
    largest = max(buffers, key=lambda each: each.nbytes, default=None)
    if largest and largest.nbytes > roomiest.capacity_bytes:
        yield (
            f"In the smallest plan found, {largest.name} takes {largest.nbytes:,} bytes in one "
            f"piece, too many for the largest memory, {roomiest.name}."
        )


def _too_many(plan: MemoryPlan, memories: Sequence[DeviceMemory]) -> str:
    step, total = plan.peak_step, sum(each.capacity_bytes for each in memories)
    where = f"at {plan.graph.nodes[step].label} " if plan.steps else ""
    how = "more than all of them have" if plan.arena_bytes > total else "which don't divide so"
    return f"The smallest plan found needs {plan.arena_bytes:,} bytes {where}in one memory, {how}."


def _enough(
    spreaders: Sequence[Spreader], memories: Sequence[DeviceMemory], index: int, plan: MemoryPlan
) -> int | None:
    """A size for one memory with which the model fits, if the others stay as they are."""

    def fits(size: int) -> bool:
        trying = list(memories)
        trying[index] = replace(memories[index], capacity_bytes=size)
        return any(each.spread(trying) for each in reversed(spreaders))

    low = memories[index].capacity_bytes
    high = 2 * plan.arena_bytes + plan.state_bytes + low
    if not fits(high):
        return None
    while (high - low) * _PRECISION > high > low + 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high
