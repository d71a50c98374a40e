"""The arena that TFLM needs for a file, worked out by following its start-up step by step.

TFLM keeps what lasts in the arena's tail, which grows down from the end. The head holds
activations and scratch, but until they are placed, start-up borrows it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ir.types import TensorType
from planner.formats.tflite.file import ABSENT, TfliteFile, options_of, tensor_type, type_name
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.offline_plan import ONLINE, offline_offsets
from planner.targets.tflm.kernels.operator import StockOperator, scale_count
from planner.targets.tflm.kernels.reference import ALIGNMENT, Library, aligned

_SPARE_REQUESTS = 12
"""TFLM keeps room for this many more requests for scratch, the most that an operator may make."""
_PLANNER_ENTRY_BYTES = 40
_HANDLE_BYTES = 4
_UNKNOWN_KERNEL_BYTES = 376
"""An allowance for a custom kernel's data: more than any of TFLM's own keeps but the LSTM."""


@dataclass(frozen=True)
class Footprint:
    head_bytes: int
    tail_bytes: int
    needed_bytes: int
    """Enough to start in, as well as to run."""

    @property
    def total_bytes(self) -> int:
        return self.head_bytes + self.tail_bytes

    def improves_on(self, other: "Footprint") -> bool:
        """Whether it needs less either once running or while it starts, and never more."""
        mine, theirs = ((each.total_bytes, each.needed_bytes) for each in (self, other))
        return mine != theirs and mine[0] <= theirs[0] and mine[1] <= theirs[1]


def footprint(file: TfliteFile, library: Library) -> Footprint:
    subgraphs = [_Subgraph(file, number, library) for number in range(len(file.subgraphs))]
    start = _StartUp(library)
    start.create(subgraphs, len(_variable_names(file)))
    start.prepare(subgraphs)
    _mark_lifetimes(subgraphs, 0, 0)
    tensors = (buffer for each in subgraphs for buffer in each.buffers if buffer.nbytes)
    buffers = [*tensors, *(b for each in subgraphs for group in each.scratch for b in group)]
    start.plan(subgraphs, len(buffers))
    head = _greedy_head([each for each in buffers if each.nbytes])
    start.expose(subgraphs[0])
    needed = aligned(max(start.most_bytes, head + start.tail_bytes))
    names = (operator.name for each in subgraphs for operator in each.operators)
    allowance = _UNKNOWN_KERNEL_BYTES * sum(not library.knows(name) for name in names)
    return Footprint(head, start.tail_bytes + allowance, needed + allowance + library.margin_bytes)


def all_operators(file: TfliteFile) -> list[StockOperator]:
    return [each for number in range(len(file.subgraphs)) for each in operators_of(file, number)]


def operators_of(file: TfliteFile, number: int) -> list[StockOperator]:
    subgraph = file.subgraphs[number]
    types = [tensor_type(each) for each in subgraph.tensors]
    constants = {index for index, each in enumerate(subgraph.tensors) if file.has_data(each)}
    return [StockOperator.of_file(file, each, types, constants) for each in subgraph.operators]


@dataclass
class _Buffer:
    nbytes: int
    offset: int = ONLINE
    first: int = -1
    last: int = -1
    """Both inclusive, as TFLM has them. What no operator touches lives at -1."""

    def touch(self, time: int, creates: bool) -> None:
        self.first = time if creates and self.first < 0 else self.first
        self.last = time


class _Subgraph:
    def __init__(self, file: TfliteFile, number: int, library: Library) -> None:
        self.file, self.table = file, file.subgraphs[number]
        self.operators = operators_of(file, number)
        self.scratch = [
            [_Buffer(aligned(nbytes)) for nbytes in library.scratch(each)]
            for each in self.operators
        ]
        offsets = offline_offsets(file)
        # That kernel keeps its result in the tail.
        handles = {
            index
            for each in self.table.operators
            if file.builtin(each) == "VAR_HANDLE"
            for index in each.outputs
        }
        self.buffers: list[_Buffer] = []
        self.variable_bytes: list[int] = []
        for index, table in enumerate(self.table.tensors):
            offset, nbytes = offsets[number][index] if offsets else ONLINE, 0
            if not file.has_data(table) and index not in handles:
                is_handle = type_name(table) == "RESOURCE"
                nbytes = _HANDLE_BYTES if is_handle else tensor_type(table).nbytes
            if table.is_variable and offset == ONLINE:
                self.variable_bytes.append(tensor_type(table).nbytes)
                nbytes = 0
            self.buffers.append(_Buffer(aligned(nbytes), offset))


class _StartUp:
    """The tail as it grows, for an arena whose end is aligned."""

    def __init__(self, library: Library) -> None:
        self.library, self.pointer_bytes = library, library.pointer_bytes
        self.tail_bytes = self.most_bytes = self.requests = 0

    def keep(self, nbytes: int, alignment: int = ALIGNMENT) -> None:
        self.tail_bytes = aligned(self.tail_bytes + nbytes, alignment)

    def keep_structs(self, name: str, count: int = 1) -> None:
        self.keep(self.library.struct_bytes(name) * count, self.pointer_bytes)

    @property
    def request_bytes(self) -> int:
        """The list of requests for scratch, which is at the start of the head."""
        return self.library.struct_bytes("request") * (self.requests + _SPARE_REQUESTS)

    def create(self, subgraphs: Sequence[_Subgraph], variables: int) -> None:
        library = self.library
        self.keep_structs("allocator")
        if variables:
            self.keep(library.struct_bytes("variables"))
            self.keep(library.struct_bytes("variable") * variables)
        self.keep_structs("parser")
        self.keep_structs("subgraph", len(subgraphs))
        self.keep_structs("tensor", sum(len(each.buffers) for each in subgraphs))
        names = [operator.name for each in subgraphs for operator in each.operators]
        self.keep_structs("node", len(names))
        for name in names:
            self.keep(*library.options(name))
        for nbytes in filter(None, map(library.data_bytes, names)):
            self.keep(nbytes)

    def prepare(self, subgraphs: Sequence[_Subgraph]) -> None:
        allocated: set[object] = set()
        for subgraph in subgraphs:
            handles = _handles(subgraph.file, subgraph.table.operators)
            for operator, scratch in zip(subgraph.operators, subgraph.scratch, strict=True):
                for nbytes in self.library.kept(operator):
                    self.keep(nbytes)
                if operator.name == "ASSIGN_VARIABLE" and operator.table and operator.table.inputs:
                    name = handles.get(operator.table.inputs[0])
                    if name is not None and name not in allocated:
                        allocated.add(name)
                        self.keep(operator.operand(1).nbytes)
                borrowed = sum(map(self._described_bytes, self.library.opened(operator)))
                needed = self.request_bytes + borrowed + self.tail_bytes
                self.most_bytes = max(self.most_bytes, needed)
                self.requests += len(scratch)

    def plan(self, subgraphs: Sequence[_Subgraph], placed: int) -> None:
        if self.requests:
            self.keep(self.pointer_bytes * self.requests, self.pointer_bytes)
        for nbytes in (nbytes for each in subgraphs for nbytes in each.variable_bytes):
            self.keep(nbytes)
        listed = sum(len(each.buffers) for each in subgraphs) + self.requests
        below = self.request_bytes + self.pointer_bytes * len(subgraphs)
        below += self.library.struct_bytes("lifetime") * listed
        needed = aligned(below) + _PLANNER_ENTRY_BYTES * placed + aligned(self.tail_bytes)
        self.most_bytes = max(self.most_bytes, needed)

    def expose(self, main: _Subgraph) -> None:
        """The program's view of the inputs and the outputs."""
        for ends in (main.table.inputs, main.table.outputs):
            self.keep(self.pointer_bytes * len(ends))
            for index in ends:
                self.keep_structs("description")
                if scales := scale_count(tensor_type(main.table.tensors[index])):
                    self.keep_structs("quantisation")
                    self.keep(4 + 4 * scales, 4)

    def _described_bytes(self, tensor: TensorType) -> int:
        """A kernel that looks at a tensor while it prepares gets a copy of its zero points."""
        nbytes = self.library.struct_bytes("description")
        if scales := scale_count(tensor):
            nbytes += self.library.struct_bytes("quantisation")
            nbytes += aligned(4 + 4 * scales, self.pointer_bytes)
        return nbytes


def _handles(file: TfliteFile, operators: Iterable[Table]) -> dict[int, tuple[bytes, bytes]]:
    """The name of the variable that each of these operators' handles stands for."""
    return {
        index: (options.container, options.shared_name)
        for each in operators
        if file.builtin(each) == "VAR_HANDLE"
        for options in [options_of(each, "VarHandleOptions")]
        for index in each.outputs
    }


def _variable_names(file: TfliteFile) -> set[tuple[bytes, bytes]]:
    return {name for each in file.subgraphs for name in _handles(file, each.operators).values()}


def _mark_lifetimes(subgraphs: Sequence[_Subgraph], number: int, time: int) -> int:
    """Gives the time at the subgraph's end."""
    subgraph = subgraphs[number]
    table, tensors = subgraph.table, subgraph.buffers
    for index in table.inputs:
        tensors[index].touch(time, creates=True)
    for operator, scratch in zip(table.operators, subgraph.scratch, strict=True):
        time += 1
        written = [*(tensors[index] for index in operator.outputs), *scratch]
        for buffer in written:
            buffer.touch(time, creates=True)
        for called in subgraph.file.called_subgraphs(operator):
            time = _mark_lifetimes(subgraphs, called, time + 1)
        for buffer in (*written, *(tensors[i] for i in operator.inputs if i != ABSENT)):
            buffer.touch(time, creates=False)
    for index in table.outputs:
        tensors[index].touch(time, creates=True)
    return time


def _greedy_head(buffers: list[_Buffer]) -> int:
    """The largest first, each in the lowest gap that the offline plan and the others leave."""
    online = sorted((b for b in reversed(buffers) if b.offset == ONLINE), key=lambda b: -b.nbytes)
    ordered = [each for each in buffers if each.offset != ONLINE] + online
    rows = [(each.offset, each.nbytes, each.first, each.last) for each in ordered]
    offsets, sizes, firsts, lasts = np.array(rows, np.int64).reshape(-1, 4).T
    for new in range(len(ordered) - len(online), len(ordered)):
        live = np.flatnonzero((firsts[:new] <= lasts[new]) & (lasts[:new] >= firsts[new]))
        live = live[np.argsort(offsets[live], kind="stable")]
        floors = np.maximum.accumulate(np.append(0, offsets[live] + sizes[live]))
        fits = np.append(offsets[live] - floors[:-1] >= sizes[new], True)
        offsets[new] = floors[np.argmax(fits)]
    return int((offsets + sizes).max(initial=0))
