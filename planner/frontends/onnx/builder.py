"""The graph under construction. Each operator is typed, and folded if it can be, as it is added."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from ir.build.builder import constant_tensor
from ir.build.folding import Folder, widens_weights
from ir.build.ratios import follow_ratios
from ir.build.symbolic import follow, is_symbolic
from ir.dims import Dim, Shape, product, symbol, upper
from ir.dtypes import Array, DType
from ir.graph import Graph, Node, Tensor
from ir.limits import MAX_NODES, check_limit
from ir.op import Op
from ir.ops.elementwise import Cast
from ir.ops.indexing import NonZero
from ir.ops.movement import DimValues
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Transpose
from ir.rewrite import Names, without_unread
from ir.types import TensorType
from ir.validate import infer

Value = Tensor | tuple[Tensor, ...]
"""A tensor, or an ONNX sequence, which exists only during the import."""

Operand = Tensor | float
"""A Python number becomes a constant, with the dtype of the last operand that is a tensor."""

_LARGEST_SETTING = 8


@dataclass
class _Shared:
    """What a graph's builder shares with those of its sub-graphs."""

    names: Names
    unclaimed: set[str]
    folder: Folder
    symbolic: dict[Tensor, Array] = field(default_factory=dict)
    """Tensors that follow from bounded dimensions. A node computes one only where it is read."""
    ratios: dict[Tensor, Array] = field(default_factory=dict)
    """Floats that follow from bounded dimensions. They have nodes, but may become sizes again."""
    postponed: dict[Tensor, tuple[Node, int]] = field(default_factory=dict)
    """What depends only on constants, but is left to the passes, since it widens weights."""


class Builder:
    def __init__(self, shared: _Shared, outer: Builder | None = None) -> None:
        self._shared, self._outer = shared, outer
        self.inputs: tuple[Tensor, ...] = ()
        """The model's own, in the outermost graph."""
        self._nodes: list[Node] = []
        self._stem = ""
        self.captures: dict[Tensor, Tensor] = {}
        """For each tensor of the enclosing graph that is read here, the input that brings it."""
        self.non_zeros: dict[Tensor, Tensor] = {}
        """For each mask, its positions. What one mask selects must share one measured length."""

    @staticmethod
    def outermost(reserved: set[str], folder: Folder) -> Builder:
        """Generated names avoid those in `reserved`, which `claim` then gives out."""
        return Builder(_Shared(Names(reserved), set(reserved), folder))

    def nested(self) -> Builder:
        return Builder(self._shared, self)

    def claim(self, name: str) -> str:
        """A source name, with a suffix if another scope has already used it."""
        if name not in self._shared.unclaimed:
            return self._shared.names.fresh(name)
        self._shared.unclaimed.remove(name)
        return name

    def fresh(self, role: str) -> str:
        return self._shared.names.fresh(f"{self._stem}/{role}")

    def capture(self, outer: Tensor) -> Tensor:
        outer = self.folded(outer)
        if self.known(outer) is not None:
            return outer
        return self.captures.setdefault(outer, Tensor(outer.name, outer.type))

    def known(self, tensor: Tensor) -> Array | None:
        """A constant's stored value, or the dimensions that a symbolic tensor holds."""
        return self._shared.symbolic.get(tensor) if tensor.value is None else tensor.value

    def settings_behind(self, tensor: Tensor) -> list[Tensor]:
        """The inputs that a tensor follows from, if they are small enough to be given as --fix."""
        needed, builder = {tensor}, self
        while True:
            for node in reversed(builder._nodes):
                if not needed.isdisjoint(node.results):
                    needed = needed.difference(node.results).union(node.operands)
            needed = {each for each in needed if self.known(each) is None}
            if builder._outer is None:
                break
            outer = {inner: each for each, inner in builder.captures.items()}
            needed, builder = {outer.get(each, each) for each in needed}, builder._outer
        found = [each for each in builder.inputs if each in needed and _is_setting(each.type)]
        return found if len(found) == len(needed) else []

    def folded(self, tensor: Tensor) -> Tensor:
        """As a constant, if its folding was only postponed."""
        if tensor not in self._shared.postponed:
            return tensor
        node, index = self._shared.postponed[tensor]
        operands = tuple(map(self.folded, node.operands))
        values = self._shared.folder.fold(replace(node, operands=operands))
        if values is None:
            return tensor
        return self._with_value(Tensor(self.fresh("constant"), tensor.type), values[index])

    def measured(self, role: str, high: Dim) -> Dim:
        """A new dimension, which an operator finds from its data at run time."""
        stem = "".join(each if each.isalnum() else "_" for each in self._stem).strip("_0123456789")
        return symbol(self._shared.names.fresh(f"{stem or 'found'}_{role}"), 0, upper(high))

    # Adding tensors

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> Tensor:
        with np.errstate(all="ignore"):
            return constant_tensor(self.fresh("constant"), value, dtype)

    def full(self, shape: Shape, value: float, dtype: DType) -> Tensor:
        return self.broadcast(self.constant(value, dtype), shape)

    def dim_values(self, dims: Dim | Sequence[Dim], dtype: DType = DType.INT64) -> Tensor:
        """A scalar or a vector of dimensions: a constant, unless some are bounded."""
        value = np.array(dims, object)
        return self._with_value(Tensor(self.fresh("dims"), TensorType(dtype, value.shape)), value)

    def apply(self, op: Op, *operands: Operand) -> Tensor:
        return self.apply_many(op, *operands)[0]

    def apply_many(self, op: Op, *operands: Operand) -> tuple[Tensor, ...]:
        node = self._node(op, operands)
        if self._is_postponed(node):
            self._shared.postponed.update({t: (node, i) for i, t in enumerate(node.results)})
            return self._append(node)
        values = [value for each in node.operands if (value := self.known(each)) is not None]
        results = None
        if len(values) == len(operands):
            is_constant = all(each.is_constant for each in node.operands)
            results = self._shared.folder.fold(node) if is_constant else follow(node, values)
        if results is None:
            results = self._follow_floats(node)
        if results is None:
            return self._append(node)
        return tuple(map(self._with_value, node.results, results))

    def emit(self, op: Op, *operands: Tensor) -> tuple[Tensor, ...]:
        """Add an operator that must run even if its operands are constants."""
        return self._append(self._node(op, operands))

    # Shorthands, which add nothing where they would change nothing

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.type.dtype is dtype else self.apply(Cast(dtype), x)

    def widen(self, x: Tensor) -> Tensor:
        """Sums and squares overflow narrow floats long before the result would."""
        dtype = x.type.dtype
        return self.cast(x, DType.FLOAT32) if dtype.is_float and dtype.bits < 32 else x

    def reshape(self, x: Tensor, shape: Iterable[Dim]) -> Tensor:
        shape = tuple(shape)
        return x if shape == x.type.shape else self.apply(Reshape(shape), x)

    def flatten(self, x: Tensor, axis: int) -> Tensor:
        return self.reshape(x, (product(x.type.shape[:axis]), product(x.type.shape[axis:])))

    def unsqueeze(self, x: Tensor, axis: int) -> Tensor:
        return self.reshape(x, (*x.type.shape[:axis], 1, *x.type.shape[axis:]))

    def along(self, vector: Tensor, axis: int, rank: int) -> Tensor:
        """A vector shaped to broadcast along one axis of a tensor of this rank."""
        return self.reshape(vector, (vector.type.size, *(1,) * (rank - axis - 1)))

    def transpose(self, x: Tensor, permutation: Iterable[int]) -> Tensor:
        order = tuple(permutation)
        return x if order == tuple(range(x.type.rank)) else self.apply(Transpose(order), x)

    def move_axis(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = list(range(x.type.rank))
        order.insert(destination % len(order), order.pop(source))
        return self.transpose(x, order)

    def broadcast(self, x: Tensor, shape: Iterable[Dim]) -> Tensor:
        shape = tuple(shape)
        return x if shape == x.type.shape else self.apply(Broadcast(shape), x)

    def slice(self, x: Tensor, axis: int, start: Dim, stop: Dim) -> Tensor:
        if start == 0 and stop == x.type.shape[axis]:
            return x
        return self.apply(Slice.along(x.type.shape, axis, start, stop), x)

    def pick(self, x: Tensor, axis: int, index: Dim) -> Tensor:
        """One index of an axis, without that axis."""
        shape = (*x.type.shape[:axis], *x.type.shape[axis + 1 :])
        return self.reshape(self.slice(x, axis, index, index + 1), shape)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.apply(Concat(axis), *parts)

    # One source node at a time

    def begin(self, stem: str) -> int:
        self._stem = stem
        check_limit("the number of nodes", len(self._nodes), MAX_NODES)
        return len(self._nodes)

    def made_since(self, start: int) -> list[Tensor]:
        return [result for node in self._nodes[start:] for result in node.results]

    def finish(
        self, start: int, results: Mapping[str, Value], prefix: str, name: str, origin: int
    ) -> dict[str, Value]:
        """Give the nodes since `begin` their source's names, and drop the needless ones."""
        made = set(self.made_since(start))
        renamed: dict[Tensor, Tensor] = {}
        named: dict[str, Value] = {}
        needed: set[Tensor] = set()
        for source_name, value in results.items():
            if not isinstance(value, Tensor):
                named[source_name] = value
                needed.update(value)
                continue
            tensor = Tensor(self.claim(prefix + source_name), value.type, value.value)
            named[source_name] = tensor
            for followed in (self._shared.symbolic, self._shared.ratios):
                if value in followed:
                    followed[tensor] = followed[value]
            if value in self._shared.postponed:
                self._shared.postponed[tensor] = self._shared.postponed[value]
            if self.known(value) is None:
                if value not in made or value in renamed:
                    (value,) = self.emit(Identity(), value)
                renamed[value] = tensor
        self._nodes[start:] = [
            Node(
                node.op,
                tuple(renamed.get(each, each) for each in node.operands),
                tuple(renamed.get(each, each) for each in node.results),
                node.name or name,
                origin,
            )
            for node in without_unread(self._nodes[start:], needed.union(renamed), _is_droppable)
        ]
        for node in self._nodes[start:]:
            if type(node.op) is NonZero:
                self.non_zeros[node.operands[0]] = node.results[0]
        return named

    def build(self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Graph:
        for each in dict.fromkeys(outputs):
            if each in self._shared.symbolic:
                self._compute(each, each)
        return Graph(tuple(inputs), tuple(self._nodes), tuple(outputs), name=name)

    def _node(self, op: Op, given: Sequence[Operand]) -> Node:
        tensors = [each for each in given if isinstance(each, Tensor)]
        operands = tuple(
            each if isinstance(each, Tensor) else self.constant(each, tensors[-1].type.dtype)
            for each in given
        )
        types = infer(op, tuple(each.type for each in operands), op.kind)
        return Node(op, operands, tuple(Tensor(self.fresh(op.kind), each) for each in types))

    def _is_postponed(self, node: Node) -> bool:
        if widens_weights(node):
            # A scalar, or a vector that is only cast, is more likely a setting than weights.
            return node.results[0].type.rank > isinstance(node.op, Cast)
        postponed = self._shared.postponed
        computed = [each for each in node.operands if not each.is_constant]
        return bool(computed) and all(each in postponed for each in computed)

    def _follow_floats(self, node: Node) -> list[Array] | None:
        """Note a float result's ratios, or give the dimensions that a cast makes of them."""
        shared = self._shared
        if not shared.symbolic or not any(
            each in shared.ratios or each in shared.symbolic for each in node.operands
        ):
            return None
        given = [shared.ratios.get(each, self.known(each)) for each in node.operands]
        values = [each for each in given if each is not None]
        result = follow_ratios(node, values) if len(values) == len(given) else None
        if result is not None and node.results[0].type.dtype.is_float:
            shared.ratios[node.results[0]] = result
            return None
        return None if result is None else [result]

    def _append(self, node: Node) -> tuple[Tensor, ...]:
        symbolic = self._shared.symbolic
        if symbolic and any(each in symbolic for each in node.operands):
            operands = [
                self._compute(each, replace(each, name=self.fresh("dims")))
                if each in symbolic
                else each
                for each in node.operands
            ]
            node = replace(node, operands=tuple(operands))
        self._nodes.append(node)
        return node.results

    def _compute(self, symbolic: Tensor, result: Tensor) -> Tensor:
        op = DimValues(tuple(self._shared.symbolic[symbolic].flat), symbolic.type)
        self._nodes.append(Node(op, (), (result,)))
        return result

    def _with_value(self, tensor: Tensor, value: Array) -> Tensor:
        dtype = tensor.type.dtype
        if value.dtype == object and not dtype.is_object:
            if is_symbolic(value):
                self._shared.symbolic[tensor] = value
                return tensor
            value = value.astype(dtype.numpy)
        return Tensor(tensor.name, tensor.type).with_value(value)


def _is_setting(kind: TensorType) -> bool:
    return upper(kind.size) <= (1 if kind.dtype.is_float and kind.rank > 1 else _LARGEST_SETTING)


def _is_droppable(node: Node) -> bool:
    return not node.op.has_effects and not node.op.measured_dims()
