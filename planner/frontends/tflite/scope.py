"""One subgraph's tensors as ours, and one operator while it is being converted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ir.build.builder import constant_tensor, transposed, values_of
from ir.dims import Shape
from ir.dtypes import Array, DType
from ir.errors import GraphError, UnsupportedError
from ir.graph import Node, Tensor
from ir.op import JoinOp, Op, ViewOp
from ir.ops.elementwise import Cast, Requantise
from ir.ops.views import Reshape
from ir.rewrite import Names
from ir.types import TensorType
from ir.validate import infer
from planner.formats.tflite.file import ABSENT, TfliteFile, options_of, tensor_type, text
from planner.formats.tflite.flatbuffer import Table


class Scope:
    """What each tensor index of one subgraph now stands for."""

    def __init__(self, file: TfliteFile, number: int) -> None:
        self.file = file
        self.number = number
        self.subgraph = file.subgraphs[number]
        self.tables: tuple[Table, ...] = self.subgraph.tensors
        self.names = Names()
        self.labels = [
            self.names.fresh(text(table.name) or f"tensor_{index}")
            for index, table in enumerate(self.tables)
        ]
        self.bound: dict[int, Tensor] = {}
        self._transposed: dict[tuple[Tensor, tuple[int, ...]], Tensor] = {}

    @property
    def name(self) -> str:
        return text(self.subgraph.name) or (f"subgraph_{self.number}" if self.number else "main")

    def declared(self, index: int) -> TensorType:
        return tensor_type(self.tables[index])

    def define(self, index: int) -> Tensor:
        """A new value for an index that has none yet."""
        table = self.tables[index]
        if index in self.bound or self.file.has_data(table) or table.is_variable:
            raise GraphError(
                f"tensor {self.labels[index]} is written twice, or is a constant or a variable "
                "that is also an input or a result"
            )
        self.bound[index] = Tensor(self.labels[index], self.declared(index), origin=index)
        return self.bound[index]

    def is_unwritten(self, index: int) -> bool:
        has_value = index in self.bound or self.file.has_data(self.tables[index])
        return not has_value and bool(self.declared(index).nbytes)

    def read(self, index: int) -> Tensor:
        if self.is_unwritten(index):
            raise GraphError(f"tensor {self.labels[index]} is read before anything writes it")
        if index not in self.bound:
            table, type_ = self.tables[index], self.declared(index)
            value = self.file.value(table, type_)
            self.bound[index] = Tensor(self.labels[index], type_, value, index)
        return self.bound[index]

    def temporary(self, stem: str, type_: TensorType) -> Tensor:
        return Tensor(self.names.fresh(stem), type_)

    def transposed(self, constant: Tensor, permutation: tuple[int, ...]) -> Tensor:
        if (constant, permutation) not in self._transposed:
            name = self.names.fresh(f"{constant.name}.T")
            self._transposed[constant, permutation] = transposed(constant, permutation, name)
        return self._transposed[constant, permutation]


class NoEquivalentError(UnsupportedError):
    """The operator is valid, but none of ours means the same. It becomes `Opaque`."""


def expressible(condition: object) -> None:
    if not condition:
        raise NoEquivalentError("the operator has no equivalent")


class Context:
    """One operator. Its converter reads operands here, and adds the nodes that do its work."""

    def __init__(self, scope: Scope, index: int) -> None:
        self.scope = scope
        self.index = index
        self.operator: Table = scope.subgraph.operators[index]
        self.name = scope.file.operator_name(self.operator)
        self.builtin = scope.file.builtin(self.operator)
        self.label = f"operator {index} ({self.name})"
        self.nodes: list[Node] = []
        self.updates: dict[int, Tensor] = {}
        """The new value of each variable tensor that it writes, by the tensor's index."""

    def options(self, kind: str) -> Table:
        return options_of(self.operator, kind)

    def has(self, position: int) -> bool:
        inputs = self.operator.inputs
        return position < len(inputs) and inputs[position] != ABSENT

    def operand(self, position: int) -> Tensor:
        if not self.has(position):
            raise GraphError(f"{self.label} lacks operand {position}")
        return self.scope.read(self.operator.inputs[position])

    def operands(self) -> tuple[Tensor, ...]:
        """Those that are given, and hold a value."""
        empty = {ABSENT, *self.workspaces()}
        return tuple(self.scope.read(index) for index in self.operator.inputs if index not in empty)

    def workspaces(self) -> list[int]:
        """The operands of a custom operator that nothing has written, such as an NPU's memory."""
        scope = self.scope
        given = () if self.builtin else dict.fromkeys(self.operator.inputs)
        return [index for index in given if index != ABSENT and scope.is_unwritten(index)]

    def variable_tensors(self) -> list[int]:
        """The indices of its operands and results that keep their values between runs."""
        ends = dict.fromkeys((*self.operator.inputs, *self.operator.outputs))
        return [index for index in ends if index != ABSENT and self.scope.tables[index].is_variable]

    def define(self, index: int) -> Tensor:
        """A result. One that is a variable tensor is that variable's next value."""
        scope = self.scope
        if not scope.tables[index].is_variable:
            return scope.define(index)
        self.updates[index] = scope.temporary(scope.labels[index], scope.declared(index))
        return self.updates[index]

    def image(self, position: int) -> Tensor:
        """An operand with four axes."""
        operand = self.operand(position)
        if operand.type.rank != 4:
            raise GraphError(f"{self.label} needs four axes in {operand.name}, {operand.type}")
        return operand

    def constant(self, position: int) -> Array:
        operand = self.operand(position)
        expressible(operand.is_constant)
        return values_of(operand)

    def integers(self, position: int, count: int | None = None) -> list[int]:
        value = self.constant(position)
        if value.dtype.kind not in "iu" or count not in (None, value.size):
            raise GraphError(f"{self.label} needs {count or 'some'} integers as operand {position}")
        return [int(each) for each in value.reshape(-1)]

    def axis(self, given: int, rank: int) -> int:
        if not -rank <= given < rank:
            raise GraphError(f"{self.label} has axis {given}, but only {rank} axes")
        return given % rank

    def result_type(self, position: int = 0) -> TensorType:
        if position >= len(self.operator.outputs):
            raise GraphError(f"{self.label} lacks result {position}")
        return self.scope.declared(self.operator.outputs[position])

    def literal(self, value: Any, dtype: DType) -> Tensor:
        name = self.scope.names.fresh(f"{self.name.lower()}_constant")
        return constant_tensor(name, np.asarray(value), dtype)

    def apply_many(self, op: Op, *operands: Tensor) -> tuple[Tensor, ...]:
        types = infer(op, tuple(operand.type for operand in operands), self.label)
        stem = f"{self.name.lower()}_{self.index}_{op.kind.lower()}"
        results = tuple(self.scope.temporary(stem, type_) for type_ in types)
        self.nodes.append(Node(op, operands, results, origin=self.index))
        return results

    def apply(self, op: Op, *operands: Tensor) -> Tensor:
        return self.apply_many(op, *operands)[0]

    def compute(self, op: Op, *operands: Tensor) -> Tensor:
        """Like `apply`, for the node that gives the operator's result its quantisation."""
        result = self.apply(op, *operands)
        quantisation = self.result_type().quantisation
        return self._swap(
            result, replace(result, type=replace(result.type, quantisation=quantisation))
        )

    def reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        return tensor if tensor.type.shape == shape else self.apply(Reshape(shape), tensor)

    def widened(self, tensor: Tensor, dtype: DType) -> Tensor:
        """The same stored integers and quantisation, in a wider dtype."""
        result = self.apply(Requantise(dtype), tensor)
        return self._swap(result, replace(result, type=replace(tensor.type, dtype=dtype)))

    def relabelled(self, tensor: Tensor, type_: TensorType) -> Tensor:
        """The same bytes as another type of the same dtype and size."""
        if tensor.type.dtype is not type_.dtype:
            raise GraphError(f"{self.label} takes {tensor.type} as {type_}")
        tensor = self.reshaped(tensor, type_.shape)
        if tensor.type == type_:
            return tensor
        result = self.apply(Cast(type_.dtype), tensor)
        return self._swap(result, replace(result, type=type_))

    def update(self, position: int, value: Tensor) -> None:
        """The operator writes `value` into the variable tensor that is its operand."""
        index = self.operator.inputs[position]
        expressible(self.scope.tables[index].is_variable)
        self.updates[index] = value

    def finish(self, results: Sequence[Tensor]) -> None:
        """Give the nodes' last results the names and types that the file declares."""
        outputs = self.operator.outputs
        if len(results) != len(outputs):
            raise GraphError(f"{self.label} has {len(outputs)} results, not {len(results)}")
        for result, index in zip(results, outputs, strict=True):
            declared = self.define(index)
            found, wanted = result.type, declared.type
            if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
                raise GraphError(f"{self.label} gives {found}, but {declared.name} is {wanted}")
            producer = next(node for node in reversed(self.nodes) if result in node.results)
            if found != wanted and isinstance(producer.op, ViewOp | JoinOp):
                # TFLM copies the bytes, whatever the two quantisations are.
                result = self.apply(Cast(found.dtype), result)
            self._swap(result, declared)

    def _swap(self, old: Tensor, new: Tensor) -> Tensor:
        for step in reversed(range(len(self.nodes))):
            node = self.nodes[step]
            if old in node.results:
                results = tuple(new if each is old else each for each in node.results)
                self.nodes[step] = replace(node, results=results)
                break
        return new
