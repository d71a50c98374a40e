"""Overwriting the arena's bytes as they die, so that a plan that still reads them goes wrong."""

from collections import defaultdict

from ir.dims import fixed, fixed_shape
from ir.dtypes import Array
from ir.graph import Tensor
from passes.plan import MemoryPlan, Role
from planner.runtime.memory.arrays import extent

POISON = 0xFF
"""NaN in every float, and -1 or the largest value in every integer."""

Span = tuple[int, int]


def dying_spans(memory: MemoryPlan) -> dict[int, list[Span]]:
    """For each step, the arena bytes that were live in the step before, and hold nothing now."""
    changes: dict[int, set[int]] = defaultdict(set)
    for index, buffer in enumerate(memory.buffers):
        if buffer.role is Role.ARENA:
            edges = (step for gap in buffer.gaps for step in (gap.lower, gap.upper))
            for step in (buffer.lower, buffer.upper, *edges):
                changes[step].add(index)
    live: dict[int, Span] = {}
    dying = {}
    for step in sorted(changes):
        before = [live[index] for index in changes[step] if index in live]
        now = {index: memory.buffers[index].taken_at(step) for index in changes[step]}
        # Under a partial overlap, a buffer that ends shares bytes with one that goes on.
        surviving = [_common(span, now.get(index, span)) for index, span in live.items()]
        dying[step] = [part for span in before for part in _without(span, surviving)]
        for index, span in now.items():
            live.pop(index, None)
            live.update({index: span} if span else {})
    return dying


def poison(arena: Array, spans: list[Span]) -> None:
    for start, stop in spans:
        arena[start:stop] = POISON


def is_all_live(memory: MemoryPlan, tensor: Tensor, step: int) -> bool:
    """A view may have parts that nothing reads, and their bytes may be another tensor's."""
    buffer, type_ = memory.buffer_of(tensor), tensor.type
    if buffer.role is not Role.ARENA:
        return buffer.lower <= step < buffer.upper
    strides = fixed_shape(memory.views[tensor.name].byte_strides)
    address = fixed(memory.address(tensor))
    span = extent(fixed_shape(type_.storage_shape), address, strides, type_.itemsize)
    return _common(span, buffer.taken_at(step)) == span


def _common(span: Span, other: Span | None) -> Span:
    return (max(span[0], other[0]), min(span[1], other[1])) if other else (0, 0)


def _without(span: Span, others: list[Span]) -> list[Span]:
    start, stop = span
    parts = []
    for low, high in sorted(each for each in others if max(each[0], start) < min(each[1], stop)):
        parts.append((start, low))
        start = max(start, high)
    return [(low, high) for low, high in (*parts, (start, stop)) if low < high]
