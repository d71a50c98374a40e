"""A TFLite file as a graph: its subgraphs, with variables threaded through them as values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ir.errors import GraphError
from ir.graph import Graph, Node, State, Tensor
from ir.ops.views import Identity
from ir.types import TensorType
from planner.formats.tflite.file import ABSENT, TfliteFile
from planner.frontends.tflite.control import branch, loop
from planner.frontends.tflite.operators import convert, convert_to_opaque
from planner.frontends.tflite.scope import Context, Scope
from planner.frontends.tflite.variables import (
    ACCESSES,
    Key,
    find_variables,
    initial_values,
    resource_key,
)


class Importer:
    def __init__(self, file: TfliteFile) -> None:
        self.file = file
        self.variables = find_variables(file)

    def graph(self) -> Graph:
        frame = Frame(self, 0, list(self.variables))
        before = dict(frame.values)
        outputs = frame.run()
        scope, states = frame.scope, []
        for key, current in before.items():
            name = scope.names.fresh(f"{current.name}_initial")
            initial = Tensor(name, current.type, self.variables[key].initial)
            states.append(State(current, frame.values[key], initial))
        returned = (frame.copy(each) if each in before.values() else each for each in outputs)
        outputs = tuple(returned)
        return Graph(frame.inputs, tuple(frame.nodes), outputs, tuple(states), name=scope.name)

    def body(
        self, number: int, caller: "Frame", arguments: Sequence[int], keys: list[Key]
    ) -> Graph:
        """A subgraph that takes these variables after its inputs, and returns them likewise."""
        frame = Frame(self, number, keys)
        if len(arguments) != len(frame.inputs):
            raise GraphError(f"subgraph {number} is called with the wrong number of operands")
        for index, argument in zip(frame.scope.subgraph.inputs, arguments, strict=True):
            if argument in caller.handles:
                frame.handles[index] = caller.handles[argument]
        inputs = (*frame.inputs, *frame.values.values())
        outputs = (*frame.run(), *frame.values.values())
        return Graph(inputs, tuple(frame.nodes), outputs, name=frame.scope.name)

    def has_variables(self, number: int) -> bool:
        """Whether the subgraph, or one that it calls, may touch a variable."""
        file, subgraph = self.file, self.file.subgraphs[number]
        return any(each.is_variable for each in subgraph.tensors) or any(
            file.builtin(each) in ACCESSES
            or any(map(self.has_variables, file.called_subgraphs(each)))
            for each in subgraph.operators
        )


class Frame:
    """One subgraph while it is imported."""

    def __init__(self, importer: Importer, number: int, keys: list[Key]) -> None:
        self.importer = importer
        self.scope = scope = Scope(importer.file, number)
        self.inputs = tuple(map(scope.define, scope.subgraph.inputs))
        self.nodes: list[Node] = []
        self.handles: dict[int, Key] = {}
        self.has_accessed = False
        self.values: dict[Key, Tensor] = {}
        """What each variable now holds."""
        for key in keys:
            variable = importer.variables[key]
            is_own = key[0] == number and variable.origin is not None
            name = scope.labels[int(key[1])] if is_own else scope.names.fresh(variable.name)
            self.assign(
                key, Tensor(name, variable.type, origin=variable.origin if is_own else None)
            )

    def assign(self, key: Key, value: Tensor) -> None:
        self.values[key] = value
        if key[0] == self.scope.number:
            self.scope.bound[int(key[1])] = value

    def copy(self, tensor: Tensor) -> Tensor:
        result = self.scope.temporary(tensor.name, tensor.type)
        self.nodes.append(Node(Identity(), (tensor,), (result,)))
        return result

    def run(self) -> tuple[Tensor, ...]:
        """Import the operators, and give the subgraph's outputs."""
        subgraph = self.scope.subgraph
        for index in range(len(subgraph.operators)):
            context = Context(self.scope, index)
            if not self._convert_stateful(context) and not convert(context):
                convert_to_opaque(context)
            self.nodes += context.nodes
            for variable, value in context.updates.items():
                self.assign((self.scope.number, variable), value)
        return tuple(map(self.scope.read, subgraph.outputs))

    def _convert_stateful(self, context: Context) -> bool:
        if context.builtin == "VAR_HANDLE":
            for index in context.operator.outputs:
                self.handles[index] = resource_key(context.operator)
                handle = self.scope.define(index)
                empty = TensorType(handle.type.dtype, (0,))
                value = np.zeros(0, empty.dtype.storage)
                self.scope.bound[index] = replace(handle, type=empty, value=value)
            return True
        if context.builtin in ACCESSES:
            return self._access(context)
        if context.builtin == "CALL_ONCE":
            return self._initialise(context)
        if context.builtin in ("IF", "WHILE"):
            self._control(context)
            return True
        return False

    def _control(self, context: Context) -> None:
        importer, is_loop = self.importer, context.builtin == "WHILE"
        numbers = importer.file.called_subgraphs(context.operator)
        keys = list(self.values) if any(map(importer.has_variables, numbers)) else []
        self.has_accessed |= bool(keys)
        arguments = context.operator.inputs[0 if is_loop else 1 :]
        if ABSENT in context.operator.inputs:
            raise GraphError(f"{context.label} lacks an operand")
        bodies = [importer.body(number, self, arguments, keys) for number in numbers]
        results = (loop if is_loop else branch)(context, bodies, [self.values[key] for key in keys])
        count = len(results) - len(keys)
        context.finish(results[:count])
        for key, value in zip(keys, results[count:], strict=True):
            self.assign(key, value)
        for index, argument in zip(context.operator.outputs, arguments, strict=False):
            if is_loop and argument in self.handles:
                self.handles[index] = self.handles[argument]

    def _access(self, context: Context) -> bool:
        context.operand(0)
        key = self.handles.get(context.operator.inputs[0])
        if key is None or key not in self.values:
            return False
        self.has_accessed = True
        if context.builtin == "READ_VARIABLE":
            context.finish([context.apply(Identity(), self.values[key])])
        else:
            self.assign(key, context.relabelled(context.operand(1), self.values[key].type))
        return True

    def _initialise(self, context: Context) -> bool:
        (number,) = self.importer.file.called_subgraphs(context.operator)
        values = initial_values(self.importer.file, number)
        if values is None or self.scope.number or self.has_accessed:
            return False
        for key, value in values.items():
            self.importer.variables[key].initial = value
        return True
