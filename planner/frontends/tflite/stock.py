"""A TFLite file as TFLM runs it: one node for each operator, with the file's own tensors.

A node is an ordinary one where a pass could gain by knowing what it does, and otherwise opaque.
Variables live in TFLM's tail, outside the plan. The operators that touch one are kept in order
by tokens: tensors with no elements, which each passes to the next.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ir.dtypes import DType
from ir.graph import Graph, Node, State, Tensor
from ir.layout import align
from ir.ops.foreign import Opaque, OpaqueCall, OpaqueCalls
from ir.types import TensorType
from planner.formats.tflite.builtins import ARITHMETIC, BINARY, DECODE, REDUCTIONS, UNARY
from planner.formats.tflite.file import TfliteFile, type_name
from planner.formats.tflite.offline_plan import ONLINE, is_foreign, offline_offsets
from planner.frontends.tflite.operators import convert
from planner.frontends.tflite.scope import Context, Scope
from planner.frontends.tflite.variables import ACCESSES, Key, find_variables, resource_key

TOKEN = TensorType(DType.BOOL, (0,))

_ALIGNMENT = 16
_UNDERSTOOD = {
    *UNARY,
    *BINARY,
    *ARITHMETIC,
    *REDUCTIONS,
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    *("QUANTIZE", "DEQUANTIZE", "LEAKY_RELU", "SOFTMAX", "PAD", "PADV2", "TRANSPOSE"),
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V"),
    *("CONCATENATION", "PACK", "UNPACK", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}


class StockGraphs:
    """The graph of each subgraph of a file, made when it is first asked for."""

    def __init__(self, file: TfliteFile) -> None:
        self.file = file
        self.variables = find_variables(file)
        operators = (each for subgraph in file.subgraphs for each in subgraph.operators)
        self.calls = Counter([0, *(n for each in operators for n in file.called_subgraphs(each))])
        self.offsets = offline_offsets(file) if is_foreign(file) else None
        self._graphs: dict[int, Graph] = {}

    def graph(self, number: int = 0) -> Graph:
        if number not in self._graphs:
            self._graphs[number] = _Subgraph(self, number).graph()
        return self._graphs[number]


class _Subgraph:
    def __init__(self, graphs: StockGraphs, number: int) -> None:
        self.graphs = graphs
        self.scope = scope = Scope(graphs.file, number)
        self.handles: dict[int, Key] = {}
        self.tokens: dict[Key | None, Tensor] = {}
        """The last token of each variable. Under None is the last that stands for all."""
        for index, table in enumerate(scope.tables):
            if table.is_variable:
                variable = graphs.variables[number, index]
                name = scope.labels[index]
                scope.bound[index] = Tensor(name, variable.type, variable.initial, index)

    def graph(self) -> Graph:
        scope, subgraph = self.scope, self.scope.subgraph
        inputs = tuple(map(scope.define, subgraph.inputs))
        nodes = tuple(self._nodes())
        outputs = tuple(map(scope.read, subgraph.outputs))
        if scope.number:
            outputs = tuple(each for each in dict.fromkeys(outputs) if not each.is_constant)
            return Graph(inputs, nodes, outputs, name=scope.name)
        states = []
        for variable in self.graphs.variables.values():
            current = scope.temporary(variable.name, variable.type)
            initial = scope.temporary(f"{variable.name}_initial", variable.type)
            states.append(State(current, current, replace(initial, value=variable.initial)))
        return Graph(inputs, nodes, outputs, tuple(states), name=scope.name)

    def _nodes(self) -> Iterator[Node]:
        """Firmware may decompress all weights into one place, so nothing may come between a
        TFLM_DECODE and the operator after it. They are one node."""
        count, waiting = len(self.scope.subgraph.operators), None
        for index in range(count):
            context = Context(self.scope, index)
            node = self._node(context, must_be_opaque=waiting is not None)
            node, waiting = node if waiting is None else _joined(waiting, node), None
            if context.name == DECODE and index + 1 < count:
                waiting = node
            else:
                yield node

    def _node(self, context: Context, must_be_opaque: bool) -> Node:
        scope, outputs = self.scope, context.operator.outputs
        is_plain = not must_be_opaque and not context.variable_tensors()
        if context.builtin in _UNDERSTOOD and is_plain and convert(context):
            if len(context.nodes) == 1:
                return context.nodes[0]
            operands, results = context.operands(), tuple(map(scope.read, outputs))
        else:
            operands, workspaces = context.operands(), context.workspaces()
            written = dict.fromkeys((*outputs, *workspaces))
            results = tuple(scope.define(i) for i in written if not scope.tables[i].is_variable)
            if workspaces and self.graphs.offsets:
                results = self._counted_once(operands, results, workspaces)
        if context.builtin == "VAR_HANDLE":
            self.handles.update(dict.fromkeys(outputs, resource_key(context.operator)))
        awaited, passed = self._tokens(context)
        results += passed
        op = self._op(context, tuple(result.type for result in results))
        return Node(op, operands + awaited, results, origin=context.index)

    def _counted_once(
        self, operands: tuple[Tensor, ...], results: tuple[Tensor, ...], workspaces: list[int]
    ) -> tuple[Tensor, ...]:
        """An NPU's compiler puts operands and results inside its workspace, which counts without
        them. Such a file is written unchanged, so only the sum of the sizes matters."""
        assert self.graphs.offsets is not None
        offsets, counted = self.graphs.offsets[self.scope.number], dict[Tensor, range]()
        ends = [each for each in (*operands, *results) if not each.is_constant]
        for tensor in sorted(ends, key=lambda t: (t.origin in workspaces, t.type.nbytes)):
            start = ONLINE if tensor.origin is None else offsets[tensor.origin]
            span = range(start, start + tensor.type.nbytes)
            inside = (t for t, other in counted.items() if other.start in span and start != ONLINE)
            shared = sum(align(each.type.nbytes, _ALIGNMENT) for each in inside)
            if tensor.origin in workspaces and shared:
                own = TensorType(DType.UINT8, (max(len(span) - shared, 0),))
                smaller = self.scope.bound[tensor.origin] = replace(tensor, type=own)
                results, tensor = tuple(smaller if t is tensor else t for t in results), smaller
            counted[tensor] = span
        return results

    def _op(self, context: Context, types: tuple[TensorType, ...]) -> Opaque:
        numbers = self.scope.file.called_subgraphs(context.operator)
        # A tensor has one offset, so a subgraph with several callers is left for TFLM to place.
        if not numbers or any(self.graphs.calls[number] > 1 for number in numbers):
            return Opaque(context.name, types)
        first, *others = (self.graphs.graph(number) for number in numbers)
        if others:
            return OpaqueCalls(context.name, types, first, others[0])
        return OpaqueCall(context.name, types, first)

    def _tokens(self, context: Context) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The tokens that the operator waits for, and the one that it passes on, if any."""
        keys = self._touched(context)
        if keys == []:
            return (), ()
        token = self.scope.temporary(f"after_operator_{context.index}", TOKEN)
        if keys is None:
            awaited = list(self.tokens.values())
            self.tokens = {None: token}
        else:
            awaited = [self.tokens[key] for key in (None, *keys) if key in self.tokens]
            self.tokens.update(dict.fromkeys(keys, token))
        return tuple(dict.fromkeys(awaited)), (token,)

    def _touched(self, context: Context) -> list[Key] | None:
        """The variables that the operator reads or writes, or None if it may have any effect."""
        scope, inputs = self.scope, context.operator.inputs
        keys: list[Key] = [(scope.number, index) for index in context.variable_tensors()]
        if context.builtin in ACCESSES and inputs and inputs[0] in self.handles:
            return [self.handles[inputs[0]], *keys]
        # What a last TFLM_DECODE gives must outlast all others', so then they keep their order.
        if context.name == DECODE != scope.file.operator_name(scope.subgraph.operators[-1]):
            return keys
        is_unknown = (
            context.builtin in ("", "CALL", *ACCESSES)
            or context.builtin.startswith("STABLEHLO")
            or scope.file.called_subgraphs(context.operator)
            or any(type_name(scope.tables[index]) == "RESOURCE" for index in inputs if index >= 0)
        )
        return None if is_unknown else keys


def _joined(decoding: Node, reader: Node) -> Node:
    assert isinstance(reader.op, Opaque)
    operands = (*decoding.operands, *(t for t in reader.operands if t not in decoding.results))
    results = (*decoding.results, *reader.results)
    name, types = f"{DECODE} and {reader.op.name}", tuple(each.type for each in results)
    op = replace(reader.op, name=name, types=types)
    return replace(reader, op=op, operands=operands, results=results)
