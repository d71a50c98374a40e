"""When tensors, and the bytes of the buffers that hold them, are needed."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from ir.graph import Graph, Tensor
from passes.placement.problem import Gap


class Hold(NamedTuple):
    """Bytes `[start, stop)` of a buffer must be left alone during steps `[lower, upper)`."""

    lower: int
    upper: int
    start: int
    stop: int


def last_reads(graph: Graph) -> dict[Tensor, int]:
    """The last step that needs each tensor.

    What is read after the run has `len(graph.nodes)`. What is never read has the step that writes
    it, since it is still written.
    """
    return {
        tensor: len(graph.nodes)
        if tensor in graph.observed
        else steps[-1]
        if steps
        else graph.producers.get(tensor, 0)
        for tensor, steps in graph.readers.items()
    }


def lifetime(holds: Sequence[Hold], nbytes: int) -> tuple[int, int, tuple[Gap, ...]]:
    """A buffer's first and last step, and the stretches in which it needs only a window."""
    first, last = min(hold.lower for hold in holds), max(hold.upper for hold in holds)
    waiting = sorted(holds, reverse=True)
    lowest: list[tuple[int, int]] = []
    highest: list[tuple[int, int]] = []
    gaps: list[Gap] = []
    step = first
    while step < last:
        while waiting and waiting[-1].lower <= step:
            hold = waiting.pop()
            if hold.start < hold.stop:
                heapq.heappush(lowest, (hold.start, hold.upper))
                heapq.heappush(highest, (-hold.stop, hold.upper))
        for heap in (lowest, highest):
            while heap and heap[0][1] <= step:
                heapq.heappop(heap)
        until = waiting[-1].lower if waiting else last
        window = None
        if lowest:
            until = min(until, lowest[0][1], highest[0][1])
            window = (lowest[0][0], -highest[0][0])
        if nbytes and window != (0, nbytes):
            continues = gaps and (gaps[-1].upper, gaps[-1].window) == (step, window)
            gaps.append(Gap(gaps.pop().lower if continues else step, until, window))
        step = until
    return first, last, tuple(gaps)
