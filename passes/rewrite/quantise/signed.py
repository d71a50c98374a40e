"""Storing unsigned quantised tensors as signed ones, so that no kernel needs both.

Taking half the range from the values and from the zero point changes no real number.
"""

from dataclasses import replace

import numpy as np

from ir.dtypes import Array, DType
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
from ir.types import TensorType
from passes.rewrite.rebuild import Rebuilder

_SIGNED = {DType.UINT8: DType.INT8, DType.UINT16: DType.INT16}

# Any other operator may mean the stored values themselves, as a Cast does.
_ON_REAL_NUMBERS = (
    *(Rounded, ViewOp, Unary, Comparison),
    *(ArgReduce, Concat, DetectBoxes, Gather, Pad, UnitLength, Where),
)


def make_signed(graph: Graph) -> Graph:
    """Inputs, outputs and states keep their types, and are converted where they are used."""
    if not any(map(_is_unsigned, graph.tensors.values())):
        return graph
    signer = _Signer(graph)
    for node in graph.nodes:
        signer.visit(node)
    return signer.finish()


def signed_type(kind: TensorType) -> TensorType:
    if kind.quantisation is None or kind.dtype not in _SIGNED:
        return kind
    half = 1 << kind.dtype.bits - 1
    zero_points = tuple(each - half for each in kind.quantisation.zero_points)
    quantisation = replace(kind.quantisation, zero_points=zero_points)
    return TensorType(_SIGNED[kind.dtype], kind.shape, quantisation)


def signed_values(value: Array, dtype: DType) -> Array:
    """For a constant of this dtype that gets its `signed_type`."""
    if dtype not in _SIGNED:
        return value
    value = np.asarray(value ^ 1 << dtype.bits - 1).view(_SIGNED[dtype].numpy)
    value.flags.writeable = False
    return value


def conversion(x: Tensor, y: Tensor, cause: Node) -> Node:
    """For a change of type that rounds nothing."""
    return Node(Requantise(y.type.dtype), (x,), (y,), origin=cause.origin)


def _is_unsigned(tensor: Tensor) -> bool:
    return tensor.type.quantisation is not None and tensor.type.dtype in _SIGNED


def _reads_real_numbers(node: Node) -> bool:
    """A float product takes its narrow weights as they are."""
    plain = [t for t in (*node.operands, *node.results) if not t.type.quantisation]
    return (
        isinstance(node.op, _ON_REAL_NUMBERS)
        and not (isinstance(node.op, Product) and node.operands[0] in plain)
        and not any(each.type.dtype in _SIGNED for each in plain)
    )


class _Signer(Rebuilder):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._twins: dict[Tensor, Tensor] = {}
        self._computed_signed: set[Tensor] = set()

    def visit(self, node: Node) -> None:
        op = node.op
        if isinstance(op, Requantise):
            self._requantise(node, op)
        elif _reads_real_numbers(node):
            if isinstance(op, Product | Softmax) and op.dtype in _SIGNED:
                op = replace(op, dtype=_SIGNED[op.dtype])
            operands = tuple(self._signed(each, node) for each in node.operands)
            results = tuple(self._twin(t) if _is_unsigned(t) else t for t in node.results)
            self.add(replace(node, op=op, operands=operands, results=results))
            for result in filter(_is_unsigned, node.results):
                self._computed_signed.add(result)
                self.defer(conversion(self._twins[result], result, node))
        else:
            self.add(node)

    def _requantise(self, node: Node, op: Requantise) -> None:
        """It reads and writes either type, so it needs no conversion of its own."""
        (x,), (y,) = node.operands, node.results
        node = replace(node, operands=(self._twins[x] if x in self._computed_signed else x,))
        self.add(node)
        if _is_unsigned(y):
            twin = self._twin(y)
            self.add(replace(node, op=replace(op, dtype=twin.type.dtype), results=(twin,)))

    def _signed(self, tensor: Tensor, reader: Node) -> Tensor:
        if _is_unsigned(tensor) and tensor not in self._twins:
            twin = self._twin(tensor)
            if tensor.value is None:
                self.defer(conversion(tensor, twin, reader))
            else:
                value = signed_values(tensor.value, tensor.type.dtype)
                self._twins[tensor] = replace(twin, value=value)
        return self._twins.get(tensor, tensor)

    def _twin(self, tensor: Tensor) -> Tensor:
        self._twins[tensor] = self.tensor(tensor, "signed", signed_type(tensor.type))
        return self._twins[tensor]
