"""Copying a tensor between memories, where that leaves less traffic in the slower one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ir.graph import Graph, Node, Tensor
from ir.ops.views import Transfer
from ir.rewrite import Names
from passes.plan import MemoryPlan, Role


def promising_copies(plan: MemoryPlan) -> Iterator[tuple[str, int]]:
    """Tensors in a slower memory that several steps read, each with the step to copy it before.

    One that a step computes may then be made in a faster memory, and wait in the slower. One that
    must be in the slower is fetched once for all its readers.
    """
    graph, required = plan.graph, {name for each in plan.memories for name in each.required}
    for tensor in sorted(graph.readers, key=lambda each: -each.type.nbytes):
        steps = graph.readers[tensor]
        if tensor.is_constant or tensor.type.dtype.is_object or len(steps) < 2:
            continue
        buffer = plan.buffer_of(tensor)
        if buffer.role is Role.ARENA and buffer.memory:
            last_early = max(pairwise(steps), key=lambda pair: pair[1] - pair[0])[0]
            yield tensor.name, steps[0] if tensor.name in required else last_early + 1


def with_copy(graph: Graph, name: str, step: int) -> Graph:
    """From `step` on, nodes read a copy of the tensor."""
    tensor = graph.tensors[name]
    copy = _twin(graph, tensor)
    later = _swapped(graph.nodes[step:], tensor, copy)
    return replace(graph, nodes=(*graph.nodes[:step], Node(Transfer(), (tensor,), (copy,)), *later))


def isolated(graph: Graph, name: str) -> Graph:
    """The tensor shares with no other, so the memory that it must be in binds nothing else."""
    tensor = graph.tensors[name]
    if tensor not in graph.producers:
        return with_copy(graph, name, 0) if graph.readers[tensor] else graph
    original, stop = _twin(graph, tensor), graph.producers[tensor] + 1
    nodes = _swapped(graph.nodes, tensor, original)
    transfer = Node(Transfer(), (original,), (tensor,))
    return replace(graph, nodes=(*nodes[:stop], transfer, *nodes[stop:]))


def _twin(graph: Graph, tensor: Tensor) -> Tensor:
    name = Names(graph.tensors).fresh(f"{tensor.name}.copy")
    return Tensor(name, tensor.type, provenance=tensor.itself)


def _swapped(nodes: tuple[Node, ...], old: Tensor, new: Tensor) -> list[Node]:
    def swap(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(new if each is old else each for each in tensors)

    return [replace(n, operands=swap(n.operands), results=swap(n.results)) for n in nodes]
