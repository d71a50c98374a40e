"""One subgraph's tensors as ours, and one operator while it is being converted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ir.build.builder import constant_tensor, transposed, values_of
from ir.dims import Dim, Shape, fixed_shape
from ir.dtypes import Array, DType
from ir.errors import GraphError, UnsupportedError
from ir.graph import Node, Tensor
from ir.op import JoinOp, Op, ViewOp
from ir.ops.elementwise import Cast, Requantise
from ir.ops.views import Reshape, Transpose
from ir.rewrite import Names
from ir.types import TensorType
from ir.validate import infer
from planner.formats.tflite.file import (
    ABSENT,
    TfliteFile,
    options_of,
    tensor_name,
    tensor_type,
    text,
)
from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.sparse import densified
from planner.frontends.tflite.known import Known


class Scope:
    """What each tensor index of one subgraph now stands for.

    With `known`, the file is read as LiteRT reads it: constants are folded, and shapes that it
    leaves open are inferred. Without, it is read as TFLM does, which believes every shape.
    """

    def __init__(
        self, file: TfliteFile, number: int, known: Known | None = None, host: "Scope | None" = None
    ) -> None:
        """`host` is the scope that this subgraph's nodes are copied into, if they are."""
        self.file = file
        self.number = number
        self.known = known
        self.subgraph = file.subgraphs[number]
        self.tables: tuple[Table, ...] = self.subgraph.tensors
        self.names: Names = host.names if host else Names()
        self.labels = [
            self.names.fresh(tensor_name(table, index)) for index, table in enumerate(self.tables)
        ]
        self.bound: dict[int, Tensor] = {}
        self.spectra = _spectra(file, self.subgraph) if known else set()
        """Complex tensors that we hold as floats, with the two parts on a last axis."""
        self._has_origins = host is None
        self._constants: dict[tuple[int, int], Tensor] = host._constants if host else {}
        self._transposed: dict[tuple[Tensor, tuple[int, ...]], Tensor] = (
            host._transposed if host else {}
        )

    @property
    def name(self) -> str:
        return text(self.subgraph.name) or (f"subgraph_{self.number}" if self.number else "main")

    def declared(self, index: int) -> TensorType:
        type_ = tensor_type(self.tables[index])
        return TensorType(DType.FLOAT32, (*type_.shape, 2)) if index in self.spectra else type_

    def is_open(self, index: int) -> bool:
        """Whether the declared shape may be a placeholder. No axes also stands for unknown."""
        is_unknown = self.file.has_open_shapes or not self.tables[index].shape
        return self.known is not None and is_unknown

    def define(self, index: int, shape: Shape | None = None) -> Tensor:
        """A new value for an index that has none yet, by default of the declared shape."""
        table, type_ = self.tables[index], self.declared(index)
        if index in self.bound or self.file.has_data(table) or table.is_variable:
            raise GraphError(
                f"tensor {self.labels[index]} is written twice, or is a constant or a variable "
                "that is also an input or a result"
            )
        self.bound[index] = self._tensor(index, type_ if shape is None else type_.with_shape(shape))
        return self.bound[index]

    def is_unwritten(self, index: int) -> bool:
        table = self.tables[index]
        has_value = index in self.bound or self.file.has_data(table) or table.sparsity
        return not has_value and bool(self.declared(index).nbytes)

    def read(self, index: int) -> Tensor:
        if self.is_unwritten(index):
            raise GraphError(f"tensor {self.labels[index]} is read before anything writes it")
        if index in self.bound:
            return self.known.folded(self.bound[index]) if self.known else self.bound[index]
        if (self.number, index) not in self._constants:
            table, type_ = self.tables[index], self.declared(index)
            value = (densified if table.sparsity else TfliteFile.value)(self.file, table, type_)
            self._constants[self.number, index] = self._tensor(index, type_, value)
        return self._constants[self.number, index]

    def _tensor(self, index: int, type_: TensorType, value: Array | None = None) -> Tensor:
        return Tensor(self.labels[index], type_, value, index if self._has_origins else None)

    def temporary(self, stem: str, type_: TensorType) -> Tensor:
        return Tensor(self.names.fresh(stem), type_)

    def transposed(self, constant: Tensor, permutation: tuple[int, ...]) -> Tensor:
        if (constant, permutation) not in self._transposed:
            name = self.names.fresh(f"{constant.name}.T")
            self._transposed[constant, permutation] = transposed(constant, permutation, name)
        return self._transposed[constant, permutation]


def _spectra(file: TfliteFile, subgraph: Table) -> set[int]:
    """The results of Fourier transforms, if nothing but reshapes comes before their real uses."""
    found: set[int] = set()
    for operator in subgraph.operators:
        builtin, is_reader = file.builtin(operator), not found.isdisjoint(operator.inputs)
        if builtin == "RFFT2D" or (is_reader and builtin in ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")):
            found.update(operator.outputs)
        elif is_reader and builtin not in ("COMPLEX_ABS", "IMAG", "REAL"):
            return set()
    return found if found.isdisjoint(subgraph.outputs) else set()


class NoEquivalentError(UnsupportedError):
    """The operator is valid, but none of ours means the same. It becomes `Opaque`."""


def expressible(condition: object) -> None:
    if not condition:
        raise NoEquivalentError("the operator has no equivalent")


Converter = Callable[["Context"], Tensor | Sequence[Tensor]]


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

    def define(self, index: int, shape: Shape | None = None) -> Tensor:
        """A result. One that is a variable tensor is that variable's next value."""
        scope = self.scope
        if not scope.tables[index].is_variable:
            return scope.define(index, shape)
        self.updates[index] = scope.temporary(scope.labels[index], scope.declared(index))
        return self.updates[index]

    def image(self, position: int, rank: int = 4) -> Tensor:
        operand = self.operand(position)
        if operand.type.rank != rank:
            raise GraphError(f"{self.label} needs {rank} axes in {operand.name}, {operand.type}")
        return operand

    def constant(self, position: int) -> Array:
        operand = self.operand(position)
        expressible(operand.is_constant)
        return values_of(operand)

    def is_known(self, position: int) -> bool:
        operand, known = self.operand(position), self.scope.known
        return operand.is_constant or (known is not None and known.values(operand) is not None)

    def dims(self, position: int, count: int | None = None) -> list[Dim]:
        """An operand's elements, which the model may compute from bounded dimensions."""
        expressible(self.is_known(position))
        operand, known = self.operand(position), self.scope.known
        value = known.values(operand) if known else values_of(operand)
        if value is None or not operand.type.dtype.is_integer or count not in (None, value.size):
            raise GraphError(f"{self.label} needs {count or 'some'} integers as operand {position}")
        return list(value.reshape(-1).tolist())

    def integers(self, position: int, count: int | None = None) -> list[int]:
        return list(fixed_shape(self.dims(position, count)))

    def axis(self, given: int, rank: int) -> int:
        if not -rank <= given < rank:
            raise GraphError(f"{self.label} has axis {given}, but only {rank} axes")
        return given % rank

    def result_type(self, position: int = 0) -> TensorType:
        if position >= len(self.operator.outputs):
            raise GraphError(f"{self.label} lacks result {position}")
        return self.scope.declared(self.operator.outputs[position])

    def result_shape(self, inferred: Callable[[], Iterable[Dim]]) -> Shape:
        """As the file declares it, or as `inferred` finds it if that may be a placeholder."""
        declared, index = self.result_type().shape, self.operator.outputs[0]
        if not self.scope.is_open(index):
            return declared
        try:
            return tuple(inferred())
        except NoEquivalentError:
            # Only a run gives its amounts, so the file must vouch for this shape.
            if not declared or -1 in self.scope.tables[index].shape_signature:
                raise
            return declared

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

    def transposed(self, tensor: Tensor, permutation: tuple[int, ...]) -> Tensor:
        if tensor.is_constant:
            return self.scope.transposed(tensor, permutation)
        return self.apply(Transpose(permutation), tensor)

    def signed(self, weights: Tensor) -> Tensor:
        """A dynamic-range model's weights, which the first converters wrongly called uint8."""
        kind = weights.type.quantisation
        is_misnamed = weights.type.dtype is DType.UINT8 and kind and not any(kind.zero_points)
        if not (is_misnamed and weights.is_constant):
            return weights
        name = self.scope.names.fresh(weights.name)
        return constant_tensor(name, values_of(weights).view("int8"), quantisation=kind)

    def real(self, tensor: Tensor) -> Tensor:
        """Dequantised, if it is quantised. `finish` quantises what is computed from it."""
        return self.apply(Requantise(DType.FLOAT32), tensor) if tensor.type.quantisation else tensor

    def widened(self, tensor: Tensor, dtype: DType) -> Tensor:
        """The same stored integers and quantisation, in a wider dtype."""
        if tensor.type.dtype.is_packed and tensor.is_constant:
            name = self.scope.names.fresh(f"{tensor.name}.{dtype}")
            return constant_tensor(name, values_of(tensor), dtype, tensor.type.quantisation)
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
            # Converters can't know the shapes that a custom operator gives.
            is_open = self.scope.is_open(index) or not self.builtin
            declared = self.define(index, result.type.shape if is_open else None)
            if declared.type.quantisation and result.type.dtype is DType.FLOAT32:
                result = self.apply(Requantise(declared.type.dtype), result)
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
