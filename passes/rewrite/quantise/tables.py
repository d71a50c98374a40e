"""Element-wise work on one int8 tensor, however many operators it takes, is one table."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.ops.elementwise import Binary, Unary
from ir.ops.integer import DequantiseLinear
from ir.types import TensorType
from passes.rewrite.quantise.twins import Twins
from passes.rewrite.quantise.weights import real_values

EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)


class Function(NamedTuple):
    source: Tensor
    values: Array
    """For each of `EVERY_INT8` in the source."""


class Functions:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        self._reals: dict[Tensor, Function] = {}
        self._stored: dict[Tensor, Function] = {}

    def of(self, tensor: Tensor) -> Function | None:
        """The float tensor as a function of an int8 one."""
        twin = self._twins.twin_of(tensor)
        if twin is None or twin.type.dtype is not DType.INT8 or twin.is_constant:
            return self._reals.get(tensor)
        source, stored = self._stored.get(twin, Function(twin, EVERY_INT8))
        return Function(source, real_values(Tensor("", twin.type.with_shape((256,)), stored)))

    def follow(self, node: Node) -> None:
        if (
            not isinstance(node.op, Unary | Binary)
            or node.results[0].type.dtype is not DType.FLOAT32
        ):
            return
        tables = list(map(self.of, node.operands))
        sources = {each.source for each in tables if each}
        if len(sources) != 1 or (source := sources.pop()).type.shape != node.results[0].type.shape:
            return
        given = [
            t.values if t else self._scalar(x) for t, x in zip(tables, node.operands, strict=True)
        ]
        values = [each for each in given if each is not None]
        if len(values) == len(given):
            operands = tuple(Tensor("", TensorType(DType.FLOAT32, each.shape)) for each in values)
            small = Node(node.op, operands, (Tensor("", TensorType(DType.FLOAT32, (256,))),))
            with suppress(UnsupportedError):
                (found,) = self._twins.target.evaluate(small, values)
                self._reals[node.results[0]] = Function(source, found)

    def follow_stored(self, tensor: Tensor, twin: Tensor, table: Function) -> None:
        """With several readers it is a source itself, so that its own can be freed."""
        if _reader_count(self._twins.graph, tensor) == 1:
            self._stored[twin] = table

    def _scalar(self, tensor: Tensor) -> Array | None:
        constant = self._twins.twins.get(tensor, tensor)
        is_scalar = constant.is_constant and constant.type.size == 1
        return real_values(constant).reshape(()) if is_scalar else None


def _reader_count(graph: Graph, tensor: Tensor) -> int:
    readers = graph.reader_nodes(tensor)
    return sum(
        _reader_count(graph, node.results[0]) if isinstance(node.op, DequantiseLinear) else 1
        for node in readers
    )
