"""Storing unsigned quantised tensors as signed ones, so that no kernel needs both.

Taking half the range from the values and from the zero point changes no real number.
"""

from dataclasses import replace

import numpy as np

from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.op import ViewOp
from ir.ops.detection import DetectBoxes
from ir.ops.elementwise import Comparison, Requantise, Unary, Where
from ir.ops.linalg import Product
from ir.ops.movement import Gather, Pad
from ir.ops.normalisation import Softmax, UnitLength
from ir.ops.reduction import ArgReduce
from ir.ops.rounding import Rounded
from ir.ops.views import Concat
from ir.rewrite import Names
from ir.types import TensorType

SIGNED = {DType.UINT8: DType.INT8, DType.UINT16: DType.INT16}

# Any other operator may mean the stored values themselves, as a Cast does.
_ON_REAL_NUMBERS = (
    Rounded,
    ViewOp,
    ArgReduce,
    Comparison,
    Concat,
    DetectBoxes,
    Gather,
    Pad,
    Unary,
    UnitLength,
    Where,
)


def make_signed(graph: Graph) -> Graph:
    """Inputs, outputs and states keep their types, and are converted where they are used."""
    if not any(map(_is_unsigned, graph.tensors.values())):
        return graph
    signer = _Signer(graph)
    for node in graph.nodes:
        signer.add(node)
    for tensor in (*graph.outputs, *graph.kept, *(state.next for state in graph.states)):
        signer.unsigned(tensor)
    return replace(graph, nodes=tuple(signer.nodes))


def signed_type(kind: TensorType) -> TensorType:
    if kind.quantisation is None or kind.dtype not in SIGNED:
        return kind
    half = 1 << kind.dtype.bits - 1
    zero_points = tuple(each - half for each in kind.quantisation.zero_points)
    quantisation = replace(kind.quantisation, zero_points=zero_points)
    return TensorType(SIGNED[kind.dtype], kind.shape, quantisation)


def signed_twin(tensor: Tensor, name: str) -> Tensor:
    kind, value = signed_type(tensor.type), tensor.value
    if value is not None and kind.dtype is not tensor.type.dtype:
        value = np.asarray(value ^ 1 << kind.dtype.bits - 1).view(kind.dtype.numpy)
        value.flags.writeable = False
    return Tensor(name, kind, value, provenance=tensor.itself)


def _is_unsigned(tensor: Tensor) -> bool:
    return tensor.type.quantisation is not None and tensor.type.dtype in SIGNED


class _Signer:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self._graph = graph
        self._names = Names(graph.tensors)
        self._twins: dict[Tensor, Tensor] = {}
        self._only_signed: dict[Tensor, Node] = {}
        """The tensors that nothing computes in their own type yet, with their producers."""

    def add(self, node: Node) -> None:
        if isinstance(node.op, Requantise):
            self._add_conversion(node, node.op)
        elif self._reads_real_numbers(node):
            operands = tuple(self._signed(each, node) for each in node.operands)
            results = tuple(self._result(each, node) for each in node.results)
            op = node.op
            if isinstance(op, Product | Softmax) and op.dtype in SIGNED:
                op = replace(op, dtype=SIGNED[op.dtype])
            self.nodes.append(replace(node, op=op, operands=operands, results=results))
        else:
            self.nodes.append(replace(node, operands=tuple(map(self.unsigned, node.operands))))

    def unsigned(self, tensor: Tensor) -> Tensor:
        """Make sure that the tensor exists in its own type."""
        if producer := self._only_signed.pop(tensor, None):
            self._convert(self._twins[tensor], tensor, producer)
        return tensor

    def _reads_real_numbers(self, node: Node) -> bool:
        """A float product takes its narrow weights as they are."""
        plain = [t for t in (*node.operands, *node.results) if not t.type.quantisation]
        return (
            isinstance(node.op, _ON_REAL_NUMBERS)
            and not (isinstance(node.op, Product) and node.operands[0] in plain)
            and not any(each.type.dtype in SIGNED for each in plain)
        )

    def _add_conversion(self, node: Node, op: Requantise) -> None:
        """It reads and writes either type, so it takes whichever saves a step."""
        (x,), (y,) = node.operands, node.results
        x = self._twins[x] if x in self._only_signed else x
        y = y if y in self._graph.observed else self._result(y, node)
        op = replace(op, dtype=y.type.dtype)
        self.nodes.append(replace(node, op=op, operands=(x,), results=(y,)))

    def _signed(self, tensor: Tensor, reader: Node) -> Tensor:
        if _is_unsigned(tensor) and tensor not in self._twins:
            twin = self._new_twin(tensor)
            if not twin.is_constant:
                self._convert(tensor, twin, reader)
        return self._twins.get(tensor, tensor)

    def _result(self, tensor: Tensor, producer: Node) -> Tensor:
        if not _is_unsigned(tensor):
            return tensor
        self._only_signed[tensor] = producer
        return self._new_twin(tensor)

    def _new_twin(self, tensor: Tensor) -> Tensor:
        self._twins[tensor] = signed_twin(tensor, self._names.fresh(f"{tensor.name}.signed"))
        return self._twins[tensor]

    def _convert(self, x: Tensor, y: Tensor, cause: Node) -> None:
        self.nodes.append(Node(Requantise(y.type.dtype), (x,), (y,), origin=cause.origin))
