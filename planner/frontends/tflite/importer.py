"""A TFLite file as a graph: its subgraphs, with variables threaded through them as values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ir.build.builder import values_of
from ir.build.folding import Evaluate, Folder
from ir.dims import Shape
from ir.errors import GraphError, UnsupportedError
from ir.graph import Graph, Node, State, Tensor
from ir.ops.foreign import Opaque
from ir.ops.views import Identity
from ir.types import TensorType
from planner.formats.tflite.file import ABSENT, TfliteFile
from planner.frontends.tflite.control import branch, loop
from planner.frontends.tflite.entry import EntryPoint
from planner.frontends.tflite.known import Known
from planner.frontends.tflite.operators import convert, convert_to_opaque
from planner.frontends.tflite.row_updates import find_row_updates
from planner.frontends.tflite.scope import Context, NoEquivalentError, Scope, expressible
from planner.frontends.tflite.variables import (
    ACCESSES,
    Key,
    find_variables,
    initial_values,
    resource_key,
)

_MOST_COPIED_OPERATORS = 50_000
"""Of all the loops that are unrolled."""


class Importer:
    def __init__(self, file: TfliteFile, evaluate: Evaluate) -> None:
        self.file = file
        self.variables = find_variables(file)
        self.known = Known(Folder(evaluate, lambda: len(file.data)))
        self.inferred_shapes: dict[tuple[int, int], Shape] = {}
        """By subgraph and tensor, those that are not as the file declares them."""
        self.operator_types: dict[str, str] = {}
        self.copies_left = _MOST_COPIED_OPERATORS
        self.unknown_shapes: dict[str, None] = {}
        """The operators that we can't run, and whose results have only placeholders for shapes."""

    def graph(self, entry: EntryPoint) -> Graph:
        try:
            return self._graph(entry)
        except GraphError:
            if not self.unknown_shapes:
                raise
            raise UnsupportedError(
                f"only a run can tell the shape that {next(iter(self.unknown_shapes))} gives, and "
                "later operators depend on it. Convert the model with fixed input shapes, or end "
                "it before that operator."
            ) from None

    def _graph(self, entry: EntryPoint) -> Graph:
        frame = Frame(self, entry.subgraph, list(self.variables))
        frame.is_entry = True
        scope, states = frame.scope, []
        inputs = tuple(map(scope.define, scope.subgraph.inputs, entry.shapes))
        before = dict(frame.values)
        outputs = frame.run()
        for key, current in before.items():
            name = scope.names.fresh(f"{current.name}_initial")
            initial = Tensor(name, current.type, self.variables[key].initial)
            states.append(State(current, frame.values[key], initial))
        returned = (frame.copy(each) if each in before.values() else each for each in outputs)
        outputs = tuple(returned)
        return Graph(inputs, tuple(frame.nodes), outputs, tuple(states), name=scope.name)

    def body(
        self,
        number: int,
        caller: "Frame",
        arguments: Sequence[int],
        keys: list[Key],
        fixed: Sequence[int],
    ) -> Graph:
        """A subgraph that takes these variables after its inputs, and returns them likewise.

        The arguments at the positions `fixed` are constants, which it holds instead of taking.
        """
        frame = Frame(self, number, keys)
        scope, inputs = frame.scope, []
        for position, index in enumerate(frame.parameters(len(arguments))):
            given = caller.scope.read(arguments[position])
            own = scope.define(index, given.type.shape if scope.is_open(index) else None)
            if position in fixed:
                scope.bound[index] = replace(own, type=given.type, value=given.value)
            else:
                inputs.append(own)
            if arguments[position] in caller.handles:
                frame.handles[index] = caller.handles[arguments[position]]
        inputs += frame.values.values()
        outputs = (*frame.run(), *frame.values.values())
        return Graph(tuple(inputs), tuple(frame.nodes), outputs, name=scope.name)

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

    def __init__(
        self, importer: Importer, number: int, keys: list[Key], host: Scope | None = None
    ) -> None:
        self.importer = importer
        self.scope = scope = Scope(importer.file, number, importer.known, host)
        self.is_entry = False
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

    def parameters(self, count: int) -> Sequence[int]:
        inputs: Sequence[int] = self.scope.subgraph.inputs
        if len(inputs) != count:
            raise GraphError(
                f"subgraph {self.scope.number} is called with the wrong number of operands"
            )
        return inputs

    def assign(self, key: Key, value: Tensor) -> None:
        self.values[key] = value = self.importer.known.folded(value)
        if key[0] == self.scope.number:
            self.scope.bound[int(key[1])] = value

    def copy(self, tensor: Tensor) -> Tensor:
        result = self.scope.temporary(tensor.name, tensor.type)
        self.nodes.append(Node(Identity(), (tensor,), (result,)))
        return result

    def run(self) -> tuple[Tensor, ...]:
        """Import the operators, and give the subgraph's outputs."""
        scope, subgraph = self.scope, self.scope.subgraph
        updates = find_row_updates(scope)
        replaced = {index for update in updates.values() for index in update.slices}
        for index in (each for each in range(len(subgraph.operators)) if each not in replaced):
            context = Context(self.scope, index)
            if index in updates:
                context.finish([updates[index].convert(context)])
            elif not self._convert_stateful(context) and not convert(context):
                convert_to_opaque(context)
                if any(-1 in scope.tables[n].shape_signature for n in context.operator.outputs):
                    self.importer.unknown_shapes[context.name] = None
            self.nodes += self.importer.known.fold(context.nodes)
            for result in (each for node in context.nodes for each in node.results):
                self.importer.operator_types.setdefault(result.name, context.name)
            for variable, value in context.updates.items():
                self.assign((scope.number, variable), value)
        for index, tensor in scope.bound.items():
            if tensor.type.shape != scope.declared(index).shape and index not in self.handles:
                self.importer.inferred_shapes[scope.number, index] = tensor.type.shape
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
        if context.builtin in ("IF", "WHILE", "STABLEHLO_COMPOSITE"):
            return self._control(context)
        return False

    def _control(self, context: Context) -> bool:
        """Subgraphs are copied in where constants say which run, and a loop only if it must be.

        That is one in which a shape changes from round to round. Unrolled, every shape is fixed.
        """
        importer = self.importer
        numbers = importer.file.called_subgraphs(context.operator)
        keys = list(self.values) if any(map(importer.has_variables, numbers)) else []
        self.has_accessed |= bool(keys)
        if ABSENT in context.operator.inputs:
            raise GraphError(f"{context.label} lacks an operand")
        if context.builtin != "WHILE" and not keys and self._inline(context, numbers):
            return True
        if context.builtin == "STABLEHLO_COMPOSITE":
            return False
        unknown = dict(importer.unknown_shapes)
        try:
            results = self._nested(context, numbers, keys)
        except GraphError:
            if keys or not self._inline(context, numbers):
                raise
        else:
            if keys or not _has_opaque(context.nodes) or not self._inline(context, numbers):
                count = len(results) - len(keys)
                context.finish(results[:count])
                for key, value in zip(keys, results[count:], strict=True):
                    self.assign(key, value)
        if not _has_opaque(context.nodes):
            importer.unknown_shapes = unknown
        return True

    def _nested(self, context: Context, numbers: Sequence[int], keys: list[Key]) -> list[Tensor]:
        """The results of an If or a Loop, and then the variables' next values."""
        is_loop = context.builtin == "WHILE"
        arguments = context.operator.inputs[0 if is_loop else 1 :]
        given = list(map(self.scope.read, arguments))
        fixed = [position for position, each in enumerate(given) if each.is_constant]
        if is_loop:
            body = self.importer.file.subgraphs[numbers[1]]
            fixed = [n for n in fixed if body.inputs[n : n + 1] == body.outputs[n : n + 1]]
            for index, argument in zip(context.operator.outputs, arguments, strict=False):
                if argument in self.handles:
                    self.handles[index] = self.handles[argument]
        bodies = [self.importer.body(number, self, arguments, keys, fixed) for number in numbers]
        operands = [each for position, each in enumerate(given) if position not in fixed]
        variables = [self.values[key] for key in keys]
        if not is_loop:
            return list(branch(context, bodies, operands, variables))
        carried = tuple(each for n, each in enumerate(bodies[1].outputs) if n not in fixed)
        bodies[1] = replace(bodies[1], outputs=carried)
        results = list(loop(context, bodies, operands, variables))
        for position in fixed:
            results.insert(position, context.apply(Identity(), given[position]))
        return results

    def _inline(self, context: Context, numbers: Sequence[int]) -> bool:
        """Copy in the subgraphs that would run. False if only a run can tell which those are."""
        nodes: list[Node] = []
        values = context.operands()
        with suppress(NoEquivalentError):
            if context.builtin == "WHILE":
                while _is_true(self._call(numbers[0], values, nodes)):
                    values = self._call(numbers[1], values, nodes)
            elif context.builtin == "IF":
                values = self._call(numbers[not _is_true(values[:1])], values[1:], nodes)
            else:
                values = self._call(numbers[0], values, nodes)
            context.nodes[:] = (replace(node, origin=context.index) for node in nodes)
            context.finish([context.apply(Identity(), each) for each in values])
            return True
        return False

    def _call(self, number: int, values: Sequence[Tensor], nodes: list[Node]) -> tuple[Tensor, ...]:
        frame = Frame(self.importer, number, [], self.scope)
        self.importer.copies_left -= 1 + len(frame.scope.subgraph.operators)
        expressible(self.importer.copies_left >= 0)
        frame.scope.bound.update(zip(frame.parameters(len(values)), values, strict=True))
        results = frame.run()
        nodes += frame.nodes
        return results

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
        if values is None or not self.is_entry or self.has_accessed:
            return False
        for key, value in values.items():
            self.importer.variables[key].initial = value
        return True


def _has_opaque(nodes: Sequence[Node]) -> bool:
    return any(
        isinstance(node.op, Opaque) or any(_has_opaque(body.nodes) for body in node.bodies)
        for node in nodes
    )


def _is_true(conditions: Sequence[Tensor]) -> bool:
    expressible(len(conditions) == 1 and conditions[0].is_constant)
    expressible(conditions[0].type.size == 1)
    return bool(values_of(conditions[0]).item())
