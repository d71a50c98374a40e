"""The graph's layout. Its x axis is the map's, so all that is left is a row for each tensor.

A tensor is a line along its lane, from the operator that writes it to the last that reads it.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping

from ir.graph import Graph, Tensor


def assign_lanes(graph: Graph, last_reads: Mapping[Tensor, int]) -> dict[Tensor, int]:
    """A result carries on in the lane of an operand that ends there, so that chains are level."""
    lanes: dict[Tensor, int] = {}
    ending: dict[int, list[int]] = defaultdict(list)
    free: list[int] = []
    opened = 0

    def place(tensor: Tensor, inherited: list[int]) -> None:
        nonlocal opened
        if inherited or free:
            lanes[tensor] = heapq.heappop(inherited or free)
        else:
            lanes[tensor], opened = opened, opened + 1
        ending[last_reads[tensor]].append(lanes[tensor])

    for tensor in (*graph.inputs, *(state.current for state in graph.states)):
        place(tensor, [])
    for step, node in enumerate(graph.nodes):
        ended = sorted(ending.pop(step, []))
        for result in node.results:
            place(result, ended)
        for lane in ended + ending.pop(step, []):
            heapq.heappush(free, lane)
    return lanes
