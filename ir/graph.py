"""The graph: immutable, in SSA form. The order of its nodes is the schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from ir.dims import Dim
from ir.dtypes import Array
from ir.op import Op, Types
from ir.types import TensorType


@dataclass(frozen=True, slots=True)
class Provenance:
    """What a tensor that a rewrite made is of the source graph, the model as imported.

    It is the source's `tensor` with its axes in the order `axes`, and of that, the box that begins
    at `starts` and has its own shape. Its dtype and quantisation may differ, but not the real
    numbers that it stands for.
    """

    tensor: str
    axes: tuple[int, ...] | None = None
    starts: tuple[Dim, ...] | None = None
    picks: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Axes of the source of which only the listed indices are left, before all else."""


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    """One value. Its name is unique in its graph, and it equals only itself."""

    name: str
    type: TensorType
    value: Array | None = field(default=None, repr=False)
    """A constant's data, read-only, with any strides, in the type's storage dtype and shape."""
    origin: int | None = None
    """Its index in the source file, if the format numbers its tensors."""
    provenance: Provenance | None = None
    """None for a tensor of the source graph itself, and for one that is nothing of it."""

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    def with_value(self, value: Array) -> Tensor:
        """As a constant, which shares the array's memory and can't write it."""
        view = np.asarray(value).view()
        view.flags.writeable = False
        return replace(self, value=view)

    @property
    def itself(self) -> Provenance:
        """The provenance of a copy."""
        return self.provenance or Provenance(self.name)

    def permuted(self, axes: tuple[int, ...]) -> Provenance:
        """The provenance of this tensor with its axes in another order."""
        own = self.itself
        return replace(
            own,
            axes=tuple(own.axes[axis] for axis in axes) if own.axes else axes,
            starts=own.starts and tuple(own.starts[axis] for axis in axes),
        )

    def part(self, axis: int, start: Dim) -> Provenance:
        """The provenance of a range of one of this tensor's axes."""
        own = self.itself
        starts = list(own.starts or (0,) * self.type.rank)
        starts[axis] += start
        return replace(own, starts=tuple(starts))


@dataclass(frozen=True, slots=True)
class Tile:
    """Marks a node as computing one piece of a tiled region."""

    region: int
    piece: int


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    op: Op
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    name: str = ""
    origin: int | None = None
    """The index in the source file of the operator that it came from."""
    tile: Tile | None = None

    @property
    def operand_types(self) -> Types:
        return tuple([tensor.type for tensor in self.operands])

    @property
    def result_types(self) -> Types:
        return tuple([tensor.type for tensor in self.results])

    @property
    def multiply_accumulates(self) -> int:
        return self.op.multiply_accumulates(self.operand_types, self.result_types)

    @property
    def label(self) -> str:
        """How messages name the node."""
        name = self.name or (self.results[0].name if self.results else "")
        return f"{self.op.kind} {name}".rstrip()

    @property
    def bodies(self) -> tuple[Graph, ...]:
        """The operator's sub-graphs, in the order of its fields."""
        names = _body_fields(self.op)
        return tuple(getattr(self.op, name) for name in names) if names else ()

    def map_bodies(self, change: Callable[[Graph], Graph]) -> Node:
        names = _body_fields(self.op)
        if not names:
            return self
        bodies = {name: change(getattr(self.op, name)) for name in names}
        return replace(self, op=replace(self.op, **bodies))


@dataclass(frozen=True, eq=False, slots=True)
class State:
    """A value that survives between runs: this run's `next` is the next run's `current`."""

    current: Tensor
    next: Tensor
    initial: Tensor
    """A constant: what `current` is at first, and after a reset."""


@dataclass(frozen=True, eq=False)
class Graph:
    """A sub-graph is closed: it reads only its own inputs and constants, and has no state."""

    inputs: tuple[Tensor, ...]
    nodes: tuple[Node, ...] = field(repr=False)
    outputs: tuple[Tensor, ...]
    states: tuple[State, ...] = ()
    kept: tuple[Tensor, ...] = ()
    """Inputs and intermediates that can be read after a run."""
    name: str = "main"

    @staticmethod
    def of(nodes: Sequence[Node], outputs: Iterable[Tensor], name: str = "main") -> Graph:
        """Some nodes as a graph, whose inputs are what they read and don't compute."""
        computed = {result for node in nodes for result in node.results}
        read = dict.fromkeys(operand for node in nodes for operand in node.operands)
        inputs = tuple(each for each in read if not each.is_constant and each not in computed)
        return Graph(inputs, tuple(nodes), tuple(outputs), name=name)

    @cached_property
    def observed(self) -> frozenset[Tensor]:
        """The tensors that are read after the last node, which no pass may remove."""
        return frozenset((*self.outputs, *self.kept, *(state.next for state in self.states)))

    @cached_property
    def producers(self) -> dict[Tensor, int]:
        """The step that computes each tensor. Inputs, states and constants have none."""
        return {result: step for step, node in enumerate(self.nodes) for result in node.results}

    def producer(self, tensor: Tensor) -> Node | None:
        return self.nodes[self.producers[tensor]] if tensor in self.producers else None

    @cached_property
    def readers(self) -> dict[Tensor, list[int]]:
        """For every tensor, the steps that read it, in order and without repeats."""
        readers: dict[Tensor, list[int]] = {tensor: [] for tensor in self.tensors.values()}
        for step, node in enumerate(self.nodes):
            for operand in dict.fromkeys(node.operands):
                readers[operand].append(step)
        return readers

    def reader_nodes(self, tensor: Tensor) -> list[Node]:
        return [self.nodes[step] for step in self.readers[tensor]]

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """Every tensor, constants too, by name and in order of first mention."""
        return {tensor.name: tensor for tensor in self.mentions()}

    @property
    def multiply_accumulates(self) -> int:
        return sum(node.multiply_accumulates for node in self.nodes)

    def mentions(self) -> Iterator[Tensor]:
        yield from self.inputs
        for state in self.states:
            yield from (state.current, state.initial)
        for node in self.nodes:
            yield from node.operands
            yield from node.results
        yield from self.outputs
        yield from self.kept
        yield from (state.next for state in self.states)

    def walk(self) -> Iterator[Graph]:
        """This graph and every graph nested in it."""
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.walk()

    def all_nodes(self) -> Iterator[Node]:
        """Its own, and then those of its sub-graphs."""
        return (node for graph in self.walk() for node in graph.nodes)


_BODY_FIELDS: dict[type[Op], tuple[str, ...]] = {}


def _body_fields(op: Op) -> tuple[str, ...]:
    if type(op) not in _BODY_FIELDS:
        names = (each.name for each in fields(op) if each.type in (Graph, "Graph"))
        _BODY_FIELDS[type(op)] = tuple(names)
    return _BODY_FIELDS[type(op)]
