"""The two kinds of value that a TFLite model keeps between runs."""

from dataclasses import dataclass

import numpy as np

from ir.dims import fixed_shape
from ir.dtypes import Array, DType
from ir.errors import GraphError
from ir.types import TensorType
from planner.formats.tflite.file import (
    ABSENT,
    TfliteFile,
    options_of,
    tensor_name,
    tensor_type,
    text,
)
from planner.formats.tflite.flatbuffer import Table

Key = tuple[bytes, bytes] | tuple[int, int]
"""A resource variable's container and name, or a variable tensor's subgraph and index."""

ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")


@dataclass
class Variable:
    name: str
    type: TensorType
    initial: Array
    origin: int | None = None


def resource_key(operator: Table) -> Key:
    options = options_of(operator, "VarHandleOptions")
    return (options.container, options.shared_name)


def find_variables(file: TfliteFile) -> dict[Key, Variable]:
    """Every variable, with the value that TFLM gives it before the model runs."""
    variables: dict[Key, Variable] = {}
    for number, subgraph in enumerate(file.subgraphs):
        for index, table in enumerate(subgraph.tensors):
            if table.is_variable:
                type_ = tensor_type(table)
                initial = _filled(type_, type_.dtype is DType.INT8)
                name = tensor_name(table, index)
                variables[number, index] = Variable(name, type_, initial, index)
        for key, operator in _accesses(file, subgraph):
            if key not in variables:
                type_ = tensor_type(_accessed_tensor(subgraph, operator))
                name = text(bytes(key[1])) or "variable"
                variables[key] = Variable(name, type_, _filled(type_, True))
    return variables


def initial_values(file: TfliteFile, number: int) -> dict[Key, Array] | None:
    """What a CALL_ONCE subgraph gives each variable, or None if it does more than that."""
    subgraph = file.subgraphs[number]
    if not {file.builtin(each) for each in subgraph.operators} <= {"VAR_HANDLE", "ASSIGN_VARIABLE"}:
        return None
    tables = {key: _accessed_tensor(subgraph, each) for key, each in _accesses(file, subgraph)}
    return {key: file.value(table, tensor_type(table)) for key, table in tables.items()}


def _accesses(file: TfliteFile, subgraph: Table) -> list[tuple[Key, Table]]:
    """The reads and writes through handles that the subgraph makes itself."""
    handles = {
        each.outputs[:1]: resource_key(each)
        for each in subgraph.operators
        if file.builtin(each) == "VAR_HANDLE" and each.outputs
    }
    return [
        (handles[each.inputs[:1]], each)
        for each in subgraph.operators
        if file.builtin(each) in ACCESSES and each.inputs[:1] in handles
    ]


def _accessed_tensor(subgraph: Table, operator: Table) -> Table:
    indices = (*operator.inputs[1:], *operator.outputs)
    if len(indices) != 1 or indices[0] == ABSENT:
        raise GraphError("a read or a write of a variable must have exactly one value")
    table: Table = subgraph.tensors[indices[0]]
    return table


def _filled(type_: TensorType, uses_zero_point: bool) -> Array:
    """TFLM sets every byte to the zero point, whatever the size of an element."""
    quantisation, storage = type_.quantisation, type_.dtype.storage
    byte = quantisation.zero_point & 0xFF if quantisation and uses_zero_point else 0
    element = np.full(storage.itemsize, byte, np.uint8).view(storage)[0]
    return np.broadcast_to(element, fixed_shape(type_.storage_shape))
