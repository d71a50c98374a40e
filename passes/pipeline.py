"""The whole flow, from an imported graph to a verified plan."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ir.errors import UnsupportedError
from ir.graph import Graph, Node
from ir.ops.tiled import Tiled
from ir.rewrite import bottom_up
from passes.allocate.search import allocate
from passes.memories.fitting import fit_memories
from passes.plan import MemoryPlan, Slide
from passes.rewrite.canonical import rewrite
from passes.rewrite.stream import streamed
from passes.settings import Settings
from passes.slide import slide_windows
from passes.target import Target, contract_of
from passes.tile import fit
from passes.verify import verify

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class MissingKernel(NamedTuple):
    node: Node
    reason: str


class MissingKernelsError(UnsupportedError):
    def __init__(self, missing: Sequence[MissingKernel]) -> None:
        super().__init__("\n".join(f"{node.label}: {reason}" for node, reason in missing))
        self.missing = missing


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Planning keeps most of what it makes, so the collector can take a fifth of its time."""
    thresholds = gc.get_threshold()
    if not 0 < thresholds[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield  # The program, or another thread's compile, has seen to it.
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_rarely()
def plan_memory(
    graph: Graph, target: Target, settings: Settings, slides: tuple[Slide, ...] = ()
) -> MemoryPlan:
    if any(isinstance(node.op, Tiled) for node in graph.all_nodes()):
        raise UnsupportedError("the graph is already tiled. Compile the model that it came from.")
    settings.progress("simplifying")
    graph = prepare(graph, target, settings)
    sliding = None
    try:
        if slides:
            graph, sliding = slide_windows(graph, target, slides)
        graph = streamed(graph) if settings.boundary.streams else graph
        search = fit_memories if settings.memories else allocate if settings.budget is None else fit
        plan = search(graph, target, settings)
    except UnsupportedError:
        if missing := missing_kernels(graph, target):
            raise MissingKernelsError(missing) from None
        raise
    settings.progress("verifying")
    verify(plan, target)
    return replace(plan, sliding=sliding) if sliding else plan


def prepare(graph: Graph, target: Target, settings: Settings) -> Graph:
    """The graph simplified, fused, and lowered to the nodes that the target has kernels for."""
    return bottom_up(graph, lambda each: rewrite(each, target, settings))


def missing_kernels(graph: Graph, target: Target) -> list[MissingKernel]:
    """Of a prepared graph: all of them, so that the user needn't find them one at a time."""
    missing = []
    for node in graph.all_nodes():
        try:
            contract_of(node, target)
        except UnsupportedError as error:
            missing.append(MissingKernel(node, str(error)))
    return missing
