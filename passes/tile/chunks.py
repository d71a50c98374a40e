"""Putting the nodes that treat each position of a bounded dimension alone into loops along it.

A loop ends where some node needs all the positions, as attention needs all its keys.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from ir.dims import Dim, Expr, Symbol, symbol
from ir.errors import InputError
from ir.graph import Graph, Node, Tensor
from ir.op import Op, ViewOp
from ir.ops.chunked import Chunked
from ir.ops.streams import Callback
from ir.ops.views import resized
from ir.pieces import is_divisible
from ir.rewrite import Names, specialise_node, symbols_in
from ir.types import TensorType
from passes.rewrite.dead_code import remove_dead_code
from passes.target import sample_dims

_MOST_REMADE = 12
"""The longest chain of nodes that each loop computes again."""

_Use = tuple[Tensor, int | None]
"""A tensor, and the axis along which a loop takes it in pieces, if any."""


class _Way(NamedTuple):
    """How a node can be computed a range of the dimension at a time."""

    axis: int
    reads: tuple[int | None, ...]
    is_resized: bool
    """The operator's fields name the dimension."""


class Chunker:
    def __init__(self, graph: Graph, dim: Symbol) -> None:
        self.graph, self.dim, self.length = graph, dim, symbol(dim.name, *dim.bounds)
        self.ways: dict[Node, _Way] = {}
        self.levels: dict[Node, int] = {}
        """A loop has the nodes of one level that have a way. The others run just before it."""
        for node in graph.nodes:
            way = min(self._ways(node), key=partial(self._level, node), default=None)
            self.levels[node] = self._level(node, way)
            self.ways |= {node: way} if way else {}

    def chunked(self, size: int) -> Graph:
        by_level: dict[int, list[Node]] = {}
        for node, level in self.levels.items():
            by_level.setdefault(level, []).append(node)
        needed, nodes = set(self.graph.observed), list[Node]()
        for level in sorted(by_level, reverse=True):
            members = [node for node in by_level[level] if node in self.ways]
            others = [node for node in by_level[level] if node not in self.ways]
            for node in reversed([*others, *self._loop(members, needed, size)]):
                if node.op.has_effects or not needed.isdisjoint(node.results):
                    nodes.append(node)
                    needed.update(node.operands)
        return replace(self.graph, nodes=tuple(reversed(nodes)))

    def _loop(self, members: list[Node], needed: set[Tensor], size: int) -> list[Node]:
        """The nodes as they are, unless a loop would keep some tensor from being whole."""
        results = [node.results[0] for node in members if node.results[0] in needed]
        computing = sum(not isinstance(node.op, ViewOp) for node in members)
        if not results or computing <= len(results):
            return members
        return [_Body(self, members, size).loop(results)]

    def _level(self, node: Node, way: _Way | None) -> int:
        levels = [0]
        for index, operand in enumerate(node.operands):
            if source := self.graph.producer(operand):
                own = self.ways.get(source)
                is_barrier = own is not None and (way is None or way.reads[index] != own.axis)
                levels.append(self.levels[source] + is_barrier)
        return max(levels)

    def _ways(self, node: Node) -> Iterator[_Way]:
        """Operators say how they are cut only for fixed shapes, so two sizes must agree."""
        shape = node.results[0].type.shape if len(node.results) == 1 else ()
        for axis in (axis for axis, dim in enumerate(shape) if dim == self.length):
            largest, _, middle = sample_dims(symbols_in(node))
            first, second = (_way(specialise_node(node, each), axis) for each in (largest, middle))
            if first and first == second and self._is_sound(node, first):
                yield first

    def _is_sound(self, node: Node, way: _Way) -> bool:
        piece, reads = _piece(self.dim, 2), list(zip(node.operand_types, way.reads, strict=True))
        if any(axis is not None and kind.shape[axis] != self.length for kind, axis in reads):
            return False
        with suppress(InputError):
            (kind,) = _piece_op(node, way, piece).infer(tuple(_cut(*each, piece) for each in reads))
            return kind.shape == _cut(node.results[0].type, way.axis, piece).shape
        return False


class _Body:
    """One loop's body, made from its results backwards."""

    def __init__(self, chunker: Chunker, members: Sequence[Node], size: int) -> None:
        self._chunker, self._members, self._size = chunker, dict.fromkeys(members), size
        self._piece = _piece(chunker.dim, size)
        self._names = Names()
        self._nodes: list[Node] = []
        self._known: dict[_Use, Tensor] = {}
        self._inputs: dict[_Use, Tensor] = {}

    def loop(self, results: list[Tensor]) -> Node:
        chunker = self._chunker
        axes = {node.results[0]: chunker.ways[node].axis for node in self._members}
        for use in axes.items():
            self._tensor(*use)
        # Only the first result can take an operand's place.
        taken = {(tensor.type, axis) for tensor, axis in self._inputs}
        results = sorted(results, key=lambda t: ((t.type, axes[t]) not in taken, -t.type.nbytes))
        outputs = tuple(self._known[each, axes[each]] for each in results)
        body = Graph(tuple(self._inputs.values()), tuple(self._nodes), outputs, name="pieces")
        body = remove_dead_code(body)
        uses = [use for use, tensor in self._inputs.items() if body.readers[tensor]]
        body = replace(body, inputs=tuple(self._inputs[use] for use in uses))
        start = symbol(f"start of a piece of {chunker.dim.name}", 0, chunker.dim.high)
        cuts = tuple(axis for _, axis in uses), tuple(axes[each] for each in results)
        op = Chunked(body, chunker.length, self._size, start, self._piece, *cuts)
        return Node(op, tuple(tensor for tensor, _ in uses), tuple(results))

    def _tensor(self, tensor: Tensor, axis: int | None) -> Tensor:
        if (tensor, axis) in self._known:
            return self._known[tensor, axis]
        made = Tensor(
            self._names.fresh(tensor.name), _cut(tensor.type, axis, self._piece), tensor.value
        )
        node, ways = self._chunker.graph.producer(tensor), self._chunker.ways
        if node and axis is not None and (node in self._members or self._is_remade(tensor, axis)):
            self._add(node, made)
        elif node and axis is None and node not in ways and _is_view(node):
            # A body reads dense tensors, so a view of one is taken inside it.
            operands = (self._tensor(node.operands[0], None),)
            self._nodes.append(replace(node, operands=operands, results=(made,)))
        elif not tensor.is_constant:
            self._inputs[tensor, axis] = made
        self._known[tensor, axis] = made
        return made

    def _add(self, node: Node, result: Tensor) -> None:
        way = self._chunker.ways[node]
        operands = tuple(map(self._tensor, node.operands, way.reads))
        op = _piece_op(node, way, self._piece)
        self._nodes.append(replace(node, op=op, operands=operands, results=(result,)))

    def _is_remade(self, tensor: Tensor, axis: int) -> bool:
        """Whether each loop computes it again, as it does a mask that grows with the square."""

        def is_cheap(each: Tensor, along: int | None, depth: int) -> bool:
            if each is not tensor and _varying_axes(each) < 2:
                return True
            node = self._chunker.graph.producer(each)
            way = self._chunker.ways.get(node) if node else None
            if not node or not way or way.axis != along or not depth:
                return False
            uses = zip(node.operands, way.reads, strict=True)
            return not node.multiply_accumulates and all(is_cheap(*use, depth - 1) for use in uses)

        return _varying_axes(tensor) > 1 and is_cheap(tensor, axis, _MOST_REMADE)


def _piece_op(node: Node, way: _Way, piece: Dim) -> Op:
    if not way.is_resized:
        return node.op
    return node.op.piece(node.operand_types, node.results[0].type, way.axis, 0, cast(int, piece))


def _way(node: Node, axis: int) -> _Way | None:
    operands, (result,) = node.operand_types, node.result_types
    cut = node.op.cut(operands, result, axis) if is_divisible(node) else None
    # Such a loop copies its share of each operand, which a stream's caller doesn't have whole.
    if cut is None or cut.grain > 1 or not cut.is_uniform or isinstance(node.op, Callback):
        return None
    for reach in filter(None, cut.reads):
        if reach.stride != reach.divisor or (reach.start(0), reach.stop(1)) != (0, 1):
            return None
    reads = tuple(reach.axis if reach else None for reach in cut.reads)
    return _Way(axis, reads, node.op.piece(operands, result, axis, 0, 1) != node.op)


def _piece(dim: Symbol, size: int) -> Dim:
    return symbol(f"a piece of {dim.name}", 1, size)


def _cut(kind: TensorType, axis: int | None, piece: Dim) -> TensorType:
    return kind if axis is None else kind.with_shape(resized(kind.shape, axis, piece))


def _is_view(node: Node) -> bool:
    return isinstance(node.op, ViewOp) and len(node.results) == 1


def _varying_axes(tensor: Tensor) -> int:
    return sum(isinstance(dim, Expr) for dim in tensor.type.shape)
