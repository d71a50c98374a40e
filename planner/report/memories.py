"""Several memories: where on them a plan's offsets lie, and why each buffer is in its own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from passes.memories.traffic import buffer_traffic, memory_uses
from passes.plan import MemoryPlan, Role
from planner.formats.sizes import format_size
from planner.report.findings import listed
from planner.report.model import Block, Chart, Memory, Run


class Home(NamedTuple):
    """Where one part of a plan's arena lies."""

    memory: int = 0
    shift: int = 0
    """What turns the plan's offsets into that memory's."""
    reason: str = ""


def homes_of(plan: MemoryPlan) -> tuple[Home, ...]:
    """For a whole model's plan, or for any plan in one arena."""
    parts = enumerate(plan.parts)
    return tuple(Home(index, -part.start) if plan.memories else Home() for index, part in parts)


def body_homes(chart: Chart, buffers: Sequence[int], body: MemoryPlan) -> tuple[Home, ...]:
    """Each part of a body's arena is one of the `buffers` of the graph that runs it."""
    if not chart.memories or not buffers:
        return homes_of(body)
    blocks = (chart.blocks[index] for index in buffers)
    return tuple(
        Home(block.memory, (block.runs[0].start if block.runs else 0) - part.start, block.reason)
        for block, part in zip(blocks, body.parts, strict=True)
    )


def with_memories(chart: Chart, plan: MemoryPlan) -> Chart:
    """The whole model's chart, with each memory's figures and each buffer's reason."""
    memories = tuple(
        Memory(use.name, 0, use.nbytes, use.capacity_bytes, use.traffic_bytes, use.state_bytes)
        for use in memory_uses(plan)
    )
    chart = replace(chart, memories=memories)
    placed = {plan.views[name].buffer: name for each in plan.memories for name in each.required}
    reasoner = _Reasoner(chart, placed)
    blocks = (
        replace(block, traffic_bytes=traffic, reason=reasoner.reason(index, traffic))
        for index, (block, traffic) in enumerate(
            zip(chart.blocks, buffer_traffic(plan), strict=True)
        )
    )
    return replace(chart, blocks=tuple(blocks))


def within_memories(chart: Chart, plan: MemoryPlan, homes: Sequence[Home], outer: Chart) -> Chart:
    """A sub-graph's chart, whose maps show only the stretch of each memory that it has."""
    memories = []
    for index, memory in enumerate(outer.memories):
        own = zip(homes, plan.parts, strict=True)
        spans = [(p.start + h.shift, p.stop + h.shift) for h, p in own if h.memory == index and p]
        ends = [end for span in spans for end in span] or [0]
        memories.append(Memory(memory.name, min(ends), max(ends)))
    return replace(chart, memories=tuple(memories))


class _Reasoner:
    """The search keeps no reasons, so these are read from what the finished plan holds."""

    def __init__(self, chart: Chart, placed: Mapping[int, str]) -> None:
        self.chart, self.placed = chart, placed

    def reason(self, index: int, traffic_bytes: int) -> str:
        block = self.chart.blocks[index]
        if block.role is Role.STATE:
            is_placed = any(each.state_bytes for each in self.chart.memories)
            return "--place put the state there" if is_placed else ""
        if block.role is not Role.ARENA or not block.runs:
            return ""
        if index in self.placed:
            label = next(e.label for e in self.chart.entries if e.name == self.placed[index])
            return f"--place put {label} there"
        if not block.memory:
            return "that is the fastest memory"
        faster = range(block.memory)
        return "; and ".join(self._kept_out(block, each, traffic_bytes) for each in faster)

    def _kept_out(self, block: Block, index: int, traffic_bytes: int) -> str:
        memory = self.chart.memories[index]
        room, runs = memory.room_bytes or 0, _needed(block)
        if (nbytes := max(run.stop - run.start for run in runs)) > room:
            has = f"{format_size(room)}{' beside the state' if memory.state_bytes else ''}"
            return f"its buffer, {format_size(nbytes)}, is too large for {memory.name}, with {has}"
        sizes = {at: run.stop - run.start for run in runs for at in range(run.lower, run.upper)}
        free = {at: sum(_gaps(self._taken[index, at], room)) for at in sizes}
        step = min(sizes, key=lambda at: free[at] - sizes[at])
        if free[step] < sizes[step]:
            return (
                f"at {self.chart.describe_step(step)} its buffer takes {format_size(sizes[step])}, "
                f"and {memory.name} has {format_size(free[step])} free: "
                f"it holds {self._holders(index, step)}"
            )
        widest = max(_gaps((run for at in sizes for run in self._taken[index, at]), room))
        if widest < nbytes:
            return (
                f"its buffer takes {format_size(nbytes)}, and the widest range of {memory.name} "
                f"that stays free for all its steps has {format_size(widest)}"
            )
        if not traffic_bytes:
            return f"a run neither reads nor writes it, so {memory.name} would gain nothing"
        return f"the search did not use the room that {memory.name} has for it"

    @cached_property
    def _taken(self) -> Mapping[tuple[int, int], list[Run]]:
        """By memory and step."""
        taken = defaultdict(list)
        for block in self.chart.blocks:
            for run in _needed(block) if block.role is Role.ARENA else ():
                for step in range(run.lower, run.upper):
                    taken[block.memory, step].append(run)
        return taken

    def _holders(self, memory: int, step: int) -> str:
        rows = [row for row in self.chart.live_at(step) if self.chart.is_on_map(row.entry, memory)]
        return listed([f"{row.entry.label} ({format_size(row.nbytes)})" for row in rows])


def _needed(block: Block) -> list[Run]:
    return [run._replace(stop=run.stop - block.spare_bytes) for run in block.runs]


def _gaps(runs: Iterable[Run], room: int) -> list[int]:
    """The sizes of the ranges of `[0, room)` that no run takes."""
    gaps, reached = [], 0
    for start, stop in (*sorted((run.start, run.stop) for run in runs), (room, room)):
        gaps.append(max(start - reached, 0))
        reached = max(reached, stop)
    return gaps
