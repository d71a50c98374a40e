"""The arena that TFLM needs for a file, worked out without TFLM, by following its own planner."""

from dataclasses import dataclass

import numpy as np

from planner.frontends.tflite.file import ABSENT, TfliteFile, tensor_type, type_name
from planner.targets.tflm.metadata import ONLINE, offline_offsets
from planner.targets.tflm.scratch import aligned, scratch_requests
from planner.targets.tflm.stock import StockGraphs
from planner.targets.tflm.tail import TENSOR_BYTES, subgraph_bytes, tail_bytes, tensor_count

# What the planner itself borrows from the head while the interpreter starts.
_ALLOCATION_INFO_BYTES = 32
_PLANNER_ENTRY_BYTES = 40


@dataclass(frozen=True)
class Footprint:
    head_bytes: int
    """Exact, for the reference kernels and if no custom operator asks for scratch."""
    tail_bytes: int
    """At least that of a 64-bit build with the reference kernels."""
    planning_bytes: int

    @property
    def total_bytes(self) -> int:
        return self.head_bytes + self.tail_bytes

    def improves_on(self, other: "Footprint") -> bool:
        """Whether it needs less once running, and no more while it starts."""
        mine, theirs = (max(f.head_bytes, f.planning_bytes) + f.tail_bytes for f in (self, other))
        return self.total_bytes < other.total_bytes and mine <= theirs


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


def footprint(file: TfliteFile) -> Footprint:
    graphs = StockGraphs(file)
    timeline = _Timeline(file, graphs)
    timeline.run(0)
    everything = [
        each for group in (*timeline.tensors, *timeline.scratch.values()) for each in group
    ]
    buffers = [each for each in everything if each.nbytes]
    planning = _ALLOCATION_INFO_BYTES * len(everything) + _PLANNER_ENTRY_BYTES * len(buffers)
    return Footprint(_greedy_head(buffers), _file_tail(file, graphs), planning)


def _file_tail(file: TfliteFile, graphs: StockGraphs) -> int:
    """The tail of the main graph, and of the subgraphs and tensors that it doesn't reach."""
    total, reached = tail_bytes(graphs.graph()), set(graphs.graph().walk())
    for number, subgraph in enumerate(file.subgraphs):
        graph = graphs.graph(number)
        total += 0 if graph in reached else subgraph_bytes(graph)
        total += TENSOR_BYTES * max(0, len(subgraph.tensors) - tensor_count(graph))
    return total


class _Timeline:
    """Every buffer of the head, with the lifetime that TFLM gives it."""

    def __init__(self, file: TfliteFile, graphs: StockGraphs) -> None:
        self.file, self.time = file, 0
        offsets = offline_offsets(file)
        self.tensors = [
            [
                self._tensor_buffer(number, index, offsets[number][index] if offsets else ONLINE)
                for index in range(len(subgraph.tensors))
            ]
            for number, subgraph in enumerate(file.subgraphs)
        ]
        self.scratch = {
            (number, index): [_Buffer(aligned(nbytes)) for nbytes in scratch_requests(node)]
            for number in range(len(file.subgraphs))
            for index, node in enumerate(graphs.graph(number).nodes)
        }

    def _tensor_buffer(self, number: int, index: int, offset: int) -> _Buffer:
        table = self.file.subgraphs[number].tensors[index]
        if self.file.has_data(table) or (table.is_variable and offset == ONLINE):
            return _Buffer(0)
        is_handle = type_name(table) == "RESOURCE"
        return _Buffer(aligned(4 if is_handle else tensor_type(table).nbytes), offset)

    def run(self, number: int) -> None:
        subgraph, tensors = self.file.subgraphs[number], self.tensors[number]
        for index in subgraph.inputs:
            tensors[index].touch(self.time, creates=True)
        for position, operator in enumerate(subgraph.operators):
            self.time += 1
            written = [*(tensors[i] for i in operator.outputs), *self.scratch[number, position]]
            for buffer in written:
                buffer.touch(self.time, creates=True)
                # That kernel keeps its result in the tail.
                buffer.nbytes *= self.file.builtin(operator) != "VAR_HANDLE"
            for called in self.file.called_subgraphs(operator):
                self.time += 1
                self.run(called)
            for buffer in (*written, *(tensors[i] for i in operator.inputs if i != ABSENT)):
                buffer.touch(self.time, creates=False)
        for index in subgraph.outputs:
            tensors[index].touch(self.time, creates=True)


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
