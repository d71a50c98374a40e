"""The arena that TFLM needs for a file, worked out without TFLM, by following its own planner."""

from dataclasses import dataclass

import numpy as np

from planner.formats.tflite.builtins import REDUCTIONS
from planner.formats.tflite.file import ABSENT, TfliteFile, tensor_type, type_name
from planner.frontends.tflite.stock import StockGraphs
from planner.targets.tflm.metadata import ONLINE, offline_offsets
from planner.targets.tflm.scratch import ALIGNMENT, aligned, scratch_requests
from planner.targets.tflm.tail import model_bytes, planner_bytes, subgraph_bytes

# The tail holds the operators' options in order. These have options that aren't aligned to 4
# bytes as the others' are, so that the padding before them depends on what came earlier.
_UNEVEN_OPTIONS = {
    *("FULLY_CONNECTED", "VAR_HANDLE", "BATCH_MATMUL", "CUMSUM", "GELU", "REDUCE_ALL", *REDUCTIONS),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
_MAX_PADDING_BYTES = 8
_NO_KERNEL_DATA = ("RESHAPE", "SLICE", "TRANSPOSE", "SPLIT", "SPLIT_V", "PACK", "UNPACK")


@dataclass(frozen=True)
class Footprint:
    head_bytes: int
    """Exact, for the reference kernels and the custom operators that `scratch_requests` knows."""
    tail_bytes: int
    """At least that of a 64-bit build with the reference kernels."""
    planning_bytes: int
    """What TFLM's planner borrows from the head while the interpreter starts."""
    stretches: tuple[tuple[str, ...], ...]
    """All that the tail's padding depends on, of the operators' order."""

    @property
    def total_bytes(self) -> int:
        return self.head_bytes + self.tail_bytes

    @property
    def needed_bytes(self) -> int:
        """Enough to start in, as well as to run."""
        return max(self.head_bytes, self.planning_bytes) + self.tail_bytes

    def improves_on(self, other: "Footprint") -> bool:
        """Whether it needs less once running, and no more while it starts."""
        padding = 0
        if self.stretches != other.stretches:
            padding = ALIGNMENT + _MAX_PADDING_BYTES * len(self.stretches)
        is_smaller = self.total_bytes + padding < other.total_bytes
        return is_smaller and self.needed_bytes + padding <= other.needed_bytes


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
    planning = planner_bytes(len(everything), len(buffers))
    return Footprint(_greedy_head(buffers), _file_tail(file, graphs), planning, _stretches(file))


def _stretches(file: TfliteFile) -> tuple[tuple[str, ...], ...]:
    """The first operator with data of its own, and the operators up to each with uneven options."""
    names = [file.operator_name(op) for each in file.subgraphs for op in each.operators]
    stretches: list[list[str]] = [[name for name in names if name not in _NO_KERNEL_DATA][:1], []]
    for name in names:
        stretches[-1].append(name)
        if name in _UNEVEN_OPTIONS:
            stretches += [[stretches[-1].pop()], []]
    return tuple(tuple(sorted(each)) for each in stretches)


def _file_tail(file: TfliteFile, graphs: StockGraphs) -> int:
    total = model_bytes(graphs.graph())
    for number, subgraph in enumerate(file.subgraphs):
        operators = zip(
            map(file.builtin, subgraph.operators), graphs.graph(number).nodes, strict=True
        )
        total += subgraph_bytes(len(subgraph.tensors), operators)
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
