"""A tiled region's loop as table entries, whose number doesn't depend on its trips.

The calls of a node's pieces are made run by run, and then merged: a number in which they differ
becomes a formula of the piece, and constants that differ are stored one after another.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ir.cases import Case, Size, dim_of
from ir.dims import Dim, Symbol, maximum, substitute, symbol
from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.layout import Layout, align
from ir.ops.tiled import Tiled
from passes.loops import Pieces, Run, Track, Turn, loop_calls
from passes.plan import MemoryPlan, Role
from planner.targets.c.kernel import (
    LARGEST_INT,
    Assign,
    Bound,
    Call,
    Due,
    Entries,
    Entry,
    Jump,
    Label,
    Stage,
    Value,
    Watch,
)
from planner.targets.c.operands import AddressSpace, Constant, Operand, array_operand
from planner.targets.c.weights import alignment_of

Cases = Callable[[Callable[[Case], list[Entry]]], list[Entry]]
"""The entries that some work gives, for every value of the variables."""

_MOST_BENDS = 6
"""A number that takes a longer formula than this keeps its runs apart."""


class _Counters(NamedTuple):
    trip: Symbol
    piece: Symbol
    left: Symbol
    """How many pieces of the present stage follow this one."""


class _Variant(NamedTuple):
    """The entries of the pieces `[first, stop)`."""

    first: int
    stop: int
    entries: list[Entry]


class _Unlike(Exception):
    """Some variants can't be merged."""


def loop_entries(
    op: Tiled,
    plan: MemoryPlan,
    bound: Bound,
    parts: Mapping[AddressSpace, Operand],
    calls: Entries,
    cases: Cases,
) -> list[Entry]:
    """`parts` are those of the loop's arena. Pieces use `bound.scratch` if theirs is smaller."""
    return _Loop(op, plan, bound, parts, calls, cases, 0).entries()


class _Loop:
    def __init__(
        self,
        op: Tiled,
        plan: MemoryPlan,
        bound: Bound,
        parts: Mapping[AddressSpace, Operand],
        calls: Entries,
        cases: Cases,
        depth: int,
    ) -> None:
        self.op, self.plan, self.calls, self.cases, self.depth = op, plan, calls, cases, depth
        self.scratch = bound.scratch
        self.counters = _Counters(
            *(Symbol(f"loop {depth} {name}", 0, op.trips) for name in _Counters._fields)
        )
        ends = {Role.INPUT: bound.operands, Role.OUTPUT: bound.results}
        self.starts: dict[int, Operand] = {}
        for index, buffer in enumerate(plan.buffers):
            if buffer.role is not Role.ARENA:
                self.starts[index] = ends[buffer.role][buffer.offset]
            elif buffer.nbytes:
                part = parts[AddressSpace(Role.ARENA, buffer.memory)]
                offset = part.byte_offset + plan.offset_in_part(buffer)
                self.starts[index] = Operand.dense(part.base, DType.UINT8, (buffer.nbytes,), offset)

    def entries(self) -> list[Entry]:
        top, trip = Label(), self.counters.trip
        entries: list[Entry] = [Assign(trip, 0), top]
        calls = enumerate(loop_calls(self.op, self.plan))
        guarded = [each for number, call in calls for each in self._guarded(number, call)]
        for (delay, every, first, stop), group in groupby(guarded, key=lambda each: each[0]):
            end = Label()
            entries.append(Due(self.counters, delay, every, first, stop, end))
            entries += [*(stage for _, stage in group), end]
        more = Jump(top, when=self.op.trips - _value_of(trip))
        return [*entries, Assign(trip, _value_of(trip) + 1), more]

    def _guarded(
        self, number: int, call: Pieces | Turn
    ) -> Iterator[tuple[tuple[int, int, int, int], Stage]]:
        """Stages, each with the delay and the period of its node, and its range of pieces."""
        node = self.op.body.nodes[call.step]
        if isinstance(call, Turn):
            turn = Call(
                "turn", {"from": call.source, "bytes": call.nbytes}, [self.starts[call.buffer]]
            )
            stage = Stage(f"the ring of {node.results[0].name} turns", [turn])
            yield (call.delay, call.every, 0, call.count), stage
            return
        variants = [each for run in call.runs for each in self._variants(call, run)]
        for _, alike in groupby(variants, key=lambda each: _outline(each.entries)):
            for first, stop, entries in self._merged(list(alike)):
                watch = [] if self.depth else [Watch(number, self.counters.piece)]
                stage = Stage(node.label, [*entries, *watch])
                yield (call.pace.delay, call.pace.every, first, stop), stage

    def _variants(self, call: Pieces, run: Run) -> Iterator[_Variant]:
        starts = range(run.first, run.stop) if run.varies else [run.first]
        for first in starts:
            work = partial(self._piece_entries, call.node(first), call.step, run)
            yield _Variant(first, first + 1 if run.varies else run.stop, self.cases(work))

    def _piece_entries(self, node: Node, step: int, run: Run, case: Case) -> list[Entry]:
        tensors = zip((*node.operands, *node.results), run.tracks, strict=True)
        *operands, result = (self._operand(tensor, track, run, case) for tensor, track in tensors)
        own = self.plan.steps[step].scratch
        rooms = (None if own is None else self.starts.get(own), self.scratch)
        scratch = max(filter(None, rooms), key=lambda each: each.shape, default=None)
        bound = Bound(operands, [result], scratch)
        if not isinstance(node.op, Tiled):
            return self.calls(node, bound)
        planned = self.plan.steps[step]
        parts = {
            AddressSpace(Role.ARENA): self.starts[i]
            for i in planned.body_buffers
            if i in self.starts
        }
        inner = _Loop(
            node.op, planned.bodies[0], bound, parts, self.calls, self.cases, self.depth + 1
        )
        return inner.entries()

    def _operand(self, tensor: Tensor, track: Track | None, run: Run, case: Case) -> Operand:
        if track is None:
            assert tensor.value is not None
            return array_operand(tensor.name, tensor.value)
        moved, piece = track.phase - run.first * track.advance, _value_of(self.counters.piece)
        if track.modulus:
            offset = (moved % track.modulus + piece * track.advance) % track.modulus
        else:
            offset = moved + piece * track.advance
        start = self.starts[track.buffer]
        offset = case.size(dim_of(start.byte_offset) + track.byte_offset + offset)
        whole = Operand.dense(start.base, tensor.type.dtype, tensor.type.static_shape)
        return whole.at(whole.shape, Layout(offset, track.byte_strides))

    def _merged(self, variants: list[_Variant]) -> list[_Variant]:
        if len(variants) == 1:
            return variants
        merger = _Merger(variants, self.counters)
        try:
            calls = zip(*(each.entries for each in variants), strict=True)
            return [_Variant(variants[0].first, variants[-1].stop, list(map(merger.call, calls)))]
        except _Unlike:
            half = len(variants) // 2
            return [*self._merged(variants[:half]), *self._merged(variants[half:])]


class _Merger:
    def __init__(self, variants: Sequence[_Variant], counters: _Counters) -> None:
        self.variants, self.counters = variants, counters
        self.piece, self.left = _value_of(counters.piece), _value_of(counters.left)
        middle = (len(variants) - 1) // 2
        sizes = [(each.stop - each.first, -abs(i - middle)) for i, each in enumerate(variants)]
        self.steady = sizes.index(max(sizes))

    def call(self, entries: Sequence[Entry]) -> Entry:
        calls = [each for each in entries if isinstance(each, Call)]
        fields = self._value([each.fields for each in calls])
        assert isinstance(fields, Mapping)
        tensors = zip(*(each.tensors for each in calls), strict=True)
        return Call(calls[0].kernel, fields, [self._operand(each) for each in tensors])

    def _value(self, values: Sequence[Value]) -> Value:
        first = values[0]
        if isinstance(first, str | float):
            return first
        if isinstance(first, int | Size):
            return Case().size(self._formula([dim_of(each) for each in values]))  # type: ignore[arg-type]
        if isinstance(first, Mapping):
            return {name: self._value([each[name] for each in values]) for name in first}  # type: ignore[index,call-overload]
        return [self._value(each) for each in zip(*values, strict=True)]

    def _operand(self, given: Sequence[Operand | None]) -> Operand | None:
        operands = [each for each in given if each]
        if not operands:
            return None
        base, offsets = operands[0].base, [dim_of(each.byte_offset) for each in operands]
        if any(each.base != base for each in operands):
            base, starts = _stacked([each.base for each in operands])
            offsets = [start + offset for start, offset in zip(starts, offsets, strict=True)]
        return replace(operands[0], base=base, byte_offset=Case().size(self._formula(offsets)))

    def _formula(self, dims: Sequence[Dim]) -> Dim:
        """That of the steady pieces, bent at each piece near an end that departs from it."""
        if all(each == dims[0] for each in dims):
            return dims[0]
        variants, at = self.variants, self.steady
        formula, last = dims[at], variants[-1].stop - 1
        if variants[at].stop - variants[at].first == 1 and 0 < at < len(dims) - 2:
            slope = self._at(dims[at + 1], variants[at + 1].first) - self._at(
                formula, variants[at].first
            )
            formula = (
                self._at(formula, variants[at].first) + (self.piece - variants[at].first) * slope
            )
        bends = 0
        for index in (*reversed(range(at)), *range(at + 1, len(dims))):
            piece = variants[index].first
            if error := self._at(dims[index], piece) - self._at(formula, piece):
                distance = piece + 1 - self.piece if index < at else last - piece + 1 - self.left
                formula, bends = formula + error * maximum(distance, 0), bends + 1
            if bends > _MOST_BENDS:
                raise _Unlike
        # A piece's own multiplier, say, follows no line, and one that was forced on it overflows.
        if max(map(abs, Case().bounds(formula))) > LARGEST_INT:
            raise _Unlike
        return formula

    def _at(self, dim: Dim, piece: int) -> Dim:
        left = self.variants[-1].stop - 1 - piece
        return substitute(dim, {self.counters.piece.name: piece, self.counters.left.name: left})


def _value_of(counter: Symbol) -> Dim:
    return symbol(counter.name, counter.low, counter.high)


def _outline(entries: Sequence[Entry]) -> Hashable:
    """Equal for entries that differ only in whole numbers, offsets and constants."""

    def outline(value: Value) -> Hashable:
        if isinstance(value, str | float):
            return repr(value)
        if isinstance(value, int | Size):
            return 0
        if isinstance(value, Mapping):
            return tuple((name, outline(each)) for name, each in value.items())
        return tuple(map(outline, value))

    def place(operand: Operand | None) -> Hashable:
        return operand and (
            operand.base if isinstance(operand.base, AddressSpace) else operand.dtype
        )

    return tuple(
        (each.kernel, outline(each.fields), *map(place, each.tensors))
        if isinstance(each, Call)
        else id(each)
        for each in entries
    )


def _stacked(bases: Sequence[AddressSpace | Constant]) -> tuple[Constant, list[int]]:
    """One constant that holds them all, evenly spaced, and where each begins."""
    constants = [each for each in bases if isinstance(each, Constant)]
    arrays = [np.ascontiguousarray(each.make()).reshape(-1) for each in constants]
    if len({each.dtype for each in arrays}) > 1:
        raise _Unlike
    largest = max(each.nbytes for each in arrays)
    spacing = align(largest, alignment_of(largest))
    stack: Array = np.zeros((len(arrays), spacing // arrays[0].itemsize), arrays[0].dtype)
    for row, each in zip(stack, arrays, strict=True):
        row[: each.size] = each
    constant = Constant(tuple(constants), constants[0].name, lambda: stack)
    return constant, [index * spacing for index in range(len(arrays))]
