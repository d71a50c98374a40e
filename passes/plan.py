"""What the passes produce: where every tensor is, at every step.

Runtimes, exporters and reports read addresses from here, and never derive one themselves.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise

from ir.dims import Dim, Symbol, Values, substitute
from ir.graph import Graph, Tensor
from ir.layout import Layout
from ir.rewrite import specialise, symbols_in
from passes.placement.problem import Gap
from passes.settings import Boundary, DeviceMemory, Technique


class Role(StrEnum):
    """What a buffer is for, which says who provides its bytes."""

    ARENA = "arena"
    STATE = "state"
    INPUT = "input"
    """One of the caller's inputs, which is only read."""
    OUTPUT = "output"
    """One of the caller's outputs, which may hold intermediates first."""
    HEAP = "heap"
    """Strings, objects, and results that their kernel allocates. Freed when the buffer ends."""


@dataclass(frozen=True, slots=True)
class View:
    """A tensor's elements within a buffer. The strides are those of its `storage_shape`."""

    buffer: int
    byte_offset: Dim
    byte_strides: tuple[Dim, ...]

    @property
    def layout(self) -> Layout:
        return Layout(self.byte_offset, self.byte_strides)


@dataclass(frozen=True, slots=True)
class PlannedBuffer:
    name: str
    """The tensor that fills it whole, or the node whose scratch it is."""
    role: Role
    nbytes: int
    offset: int
    """In the arena or the state region, the first byte. For an input or an output, its index."""
    lower: int
    upper: int
    """It is live during the steps `[lower, upper)`."""
    gaps: tuple[Gap, ...] = ()
    """The steps during which only some of its bytes are live, or none."""
    spare_bytes: int = 0
    """Of `nbytes`, the idle room that a scratch was lent after placement. It costs nothing."""
    memory: int = 0
    """In the arena, the part that holds it."""

    def taken_at(self, step: int) -> tuple[int, int] | None:
        """The range of the arena, or of the state, that it takes during `step`, if any."""
        window: tuple[int, int] | None = (0, self.nbytes)
        index = bisect_right(self.gaps, step, key=lambda gap: gap.lower) - 1
        if index >= 0 and step < self.gaps[index].upper:
            window = self.gaps[index].window
        if window is None or window[0] == window[1] or not self.lower <= step < self.upper:
            return None
        return self.offset + window[0], self.offset + window[1]


@dataclass(frozen=True, slots=True)
class Step:
    """How one node runs."""

    skipped: bool = False
    """Its results are views, or its operands are already in place: there is nothing to do."""
    scratch: int | None = None
    body_arena: int | None = None
    """The buffer that each of `bodies` uses as its arena."""
    bodies: tuple[MemoryPlan, ...] = ()
    further_parts: tuple[int, ...] = ()
    """If a body's arena is in parts, `body_arena` holds the first, and these the others."""

    @property
    def body_buffers(self) -> tuple[int, ...]:
        return () if self.body_arena is None else (self.body_arena, *self.further_parts)


@dataclass(frozen=True, slots=True)
class Decision:
    """At `step`, `tensor` was given the bytes of `other`, or was refused them."""

    technique: Technique
    step: int
    tensor: str
    other: str
    refusal: str | None = None


@dataclass(frozen=True, slots=True)
class TiledRegion:
    """Operators that run piece by piece. Its index in the plan is its nodes' `Tile.region`."""

    first: str
    last: str
    """The labels of its first and last operators."""
    operators: int
    pieces: int
    """Of its last operator. Those before it may be divided more finely."""
    axis: int | None
    """Of its result. None if the pieces are ranges of a sum."""
    extra_multiply_accumulates: int


@dataclass(frozen=True, slots=True)
class Tiling:
    """What was traded to meet a budget."""

    regions: tuple[TiledRegion, ...]
    untiled_bytes: int
    """What a budget would have to be for nothing to be tiled."""
    untiled_multiply_accumulates: int
    estimated_slowdown: float
    """The run's time over the untiled run's, by the target's cost model."""

    @property
    def extra_multiply_accumulates(self) -> int:
        return sum(region.extra_multiply_accumulates for region in self.regions)

    @property
    def extra_share(self) -> float:
        return self.extra_multiply_accumulates / max(self.untiled_multiply_accumulates, 1)


@dataclass(frozen=True, slots=True)
class Slide:
    """An input that is a window on a stream. Each run takes the `hop` new positions of `axis`."""

    input: str
    axis: int
    hop: int


@dataclass(frozen=True, slots=True)
class Recomputed:
    """Work that every run of a sliding plan does again, for one reason."""

    reason: str
    operators: int
    multiply_accumulates: int


@dataclass(frozen=True, slots=True)
class Sliding:
    slides: tuple[Slide, ...]
    window_multiply_accumulates: int
    """Of the model as it is, on a whole window."""
    new_multiply_accumulates: int
    recomputed: tuple[Recomputed, ...]

    @property
    def multiply_accumulates(self) -> int:
        """Of one run."""
        again = sum(each.multiply_accumulates for each in self.recomputed)
        return self.new_multiply_accumulates + again


@dataclass(frozen=True, eq=False)
class MemoryPlan:
    graph: Graph
    """As it runs: simplified, fused, tiled and in order. It ends by copying each `State.next`
    into its state's buffer, unless the value is there already."""
    boundary: Boundary
    buffers: tuple[PlannedBuffer, ...]
    views: Mapping[str, View]
    """By tensor name. Constants have none: kernels read their values."""
    steps: tuple[Step, ...]
    arena_bytes: int
    state_bytes: int
    lower_bound_bytes: int
    optimal: bool
    decisions: tuple[Decision, ...]
    tiling: Tiling | None = None
    sliding: Sliding | None = None
    cuts: tuple[int, ...] = ()
    """The offsets at which the arena comes apart. No buffer lies across one, so the parts need
    not be adjacent on the device, though offsets count as if they were."""
    memories: tuple[DeviceMemory, ...] = ()
    """The one that holds each part, if the user named them."""

    @cached_property
    def parts(self) -> list[range]:
        return [range(*ends) for ends in pairwise((0, *self.cuts, self.arena_bytes))]

    @property
    def caller_bytes(self) -> int:
        """Of the inputs and outputs that the caller must hold whole. A stream's are nowhere."""
        graph, boundary = self.graph, self.boundary
        ends = (*graph.inputs * boundary.caller_inputs, *graph.outputs * boundary.caller_outputs)
        held = (each.type.nbytes for each in ends if not each.type.dtype.is_object)
        return 0 if boundary.streams else sum(held)

    def buffer_of(self, tensor: Tensor) -> PlannedBuffer:
        return self.buffers[self.views[tensor.name].buffer]

    def scratch_bytes(self, step: Step) -> int:
        return 0 if step.scratch is None else self.buffers[step.scratch].nbytes

    def offset_in_part(self, buffer: PlannedBuffer) -> int:
        return buffer.offset - self.parts[buffer.memory].start

    def address(self, tensor: Tensor) -> Dim:
        """The offset of the tensor's first element within the arena, the state or its buffer."""
        buffer = self.buffer_of(tensor)
        base = buffer.offset if buffer.role in (Role.ARENA, Role.STATE) else 0
        return base + self.views[tensor.name].byte_offset

    @cached_property
    def dims(self) -> tuple[Symbol, ...]:
        """The bounded dimensions, apart from those that its loops set."""
        own = {dim for node in self.graph.nodes for dim in node.op.own_dims()}
        return tuple(dim for dim in symbols_in(self.graph) if dim not in own)

    @cached_property
    def live_bytes(self) -> list[int]:
        """For each step, the arena bytes of its live buffers. Overlapped bytes count twice."""
        changes = [0] * (max(len(self.steps), 1) + 1)
        for buffer in self.buffers:
            if buffer.role is Role.ARENA:
                changes[buffer.lower] += buffer.nbytes
                changes[buffer.upper] -= buffer.nbytes
                for gap in buffer.gaps:
                    start, stop = gap.window or (0, 0)
                    changes[gap.lower] -= buffer.nbytes - (stop - start)
                    changes[gap.upper] += buffer.nbytes - (stop - start)
        return list(accumulate(changes[:-1]))

    def overlapped(self, decision: Decision) -> tuple[int, int] | None:
        """The arena bytes that placement gave to both tensors of an overlap, if any."""
        if decision.technique is not Technique.OVERLAP or decision.refusal:
            return None
        first, second = (
            self.buffers[self.views[name].buffer].taken_at(decision.step) or (0, 0)
            for name in (decision.tensor, decision.other)
        )
        start, stop = max(first[0], second[0]), min(first[1], second[1])
        return (start, stop) if start < stop else None

    @cached_property
    def needed_bytes(self) -> list[int]:
        """`live_bytes` once placed: overlapped bytes count once, and spare scratch not at all."""
        needed = list(self.live_bytes)
        for buffer in self.buffers:
            needed[buffer.lower] -= buffer.spare_bytes
        for decision in self.decisions:
            start, stop = self.overlapped(decision) or (0, 0)
            needed[decision.step] -= stop - start
        return needed

    @cached_property
    def peak_step(self) -> int:
        """The first step that needs the most bytes, preferring one that computes."""
        needed, steps = self.needed_bytes, self.steps
        return max(range(len(steps)), key=lambda at: (needed[at], not steps[at].skipped), default=0)

    def walk(self) -> Iterator[MemoryPlan]:
        """This plan and every plan nested in it."""
        yield self
        for step in self.steps:
            for body in step.bodies:
                yield from body.walk()

    def specialise(self, values: Values) -> MemoryPlan:
        """The plan for these values of its bounded dimensions. No buffer moves."""
        return self._specialised(specialise(self.graph, values), values)

    def _specialised(self, graph: Graph, values: Values) -> MemoryPlan:
        views = {
            name: View(
                view.buffer,
                substitute(view.byte_offset, values),
                tuple(substitute(stride, values) for stride in view.byte_strides),
            )
            for name, view in self.views.items()
        }
        steps = []
        for step, node in zip(self.steps, graph.nodes, strict=True):
            pairs = zip(step.bodies, node.bodies, strict=True)
            steps.append(replace(step, bodies=tuple(p._specialised(g, values) for p, g in pairs)))
        return replace(self, graph=graph, views=views, steps=tuple(steps))
