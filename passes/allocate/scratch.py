"""Lending a kernel the arena bytes that are idle during its step, so that it runs faster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ir.layout import align
from passes.plan import MemoryPlan, PlannedBuffer, Role
from passes.target import Contract

# With more buffers live than this, looking for room would make planning quadratic.
_MAX_LIVE = 512


def widen_scratch(plan: MemoryPlan, contracts: Sequence[Contract], alignment: int) -> MemoryPlan:
    """Move each scratch that wants more into the largest free range. The arena doesn't grow."""
    starts: dict[int, list[int]] = defaultdict(list)
    ends: dict[int, list[int]] = defaultdict(list)
    for index, buffer in enumerate(plan.buffers):
        if buffer.role is Role.ARENA:
            starts[buffer.lower].append(index)
            ends[buffer.upper].append(index)
    buffers = list(plan.buffers)
    live: set[int] = set()
    for step, (planned, contract) in enumerate(zip(plan.steps, contracts, strict=True)):
        live.difference_update(ends[step])
        live.update(starts[step])
        if planned.scratch is None or len(live) > _MAX_LIVE:
            continue
        scratch = buffers[planned.scratch]
        wanted = align(contract.wanted_scratch_bytes, alignment)
        if wanted > scratch.nbytes and scratch.upper - scratch.lower == 1:
            others = (buffers[index] for index in live if index != planned.scratch)
            beside = [each for each in others if each.memory == scratch.memory]
            offset, room = _largest_free_range(beside, step, plan.parts[scratch.memory])
            if room > scratch.nbytes:
                nbytes = min(room, wanted)
                buffers[planned.scratch] = replace(
                    scratch, offset=offset, nbytes=nbytes, spare_bytes=nbytes - scratch.nbytes
                )
    return replace(plan, buffers=tuple(buffers))


def _largest_free_range(live: list[PlannedBuffer], step: int, part: range) -> tuple[int, int]:
    taken = sorted(span for buffer in live if (span := buffer.taken_at(step)) is not None)
    best, floor = (0, 0), part.start
    for start, stop in [*taken, (part.stop, part.stop)]:
        if start - floor > best[1]:
            best = (floor, start - floor)
        floor = max(floor, stop)
    return best
