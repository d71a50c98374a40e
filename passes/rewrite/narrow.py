"""Moving the widening of constant weights into the float product or the gather that reads them.

It must run before constants are folded, which would store the weights as float32.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ir.build.builder import constant_tensor, values_of
from ir.build.folding import distinct
from ir.dtypes import Array, DType, pack
from ir.graph import Graph, Node, Tensor
from ir.op import Op
from ir.ops.elementwise import Cast, Requantise
from ir.ops.integer import DequantiseLinear
from ir.ops.linalg import MatMul, Product
from ir.ops.movement import Gather
from ir.ops.narrow import Narrow, NarrowGather
from ir.ops.spatial import Conv, ConvTranspose
from ir.ops.views import Identity, Reshape, Transpose
from ir.rewrite import Names, without_unread

_BYTES = {DType.INT8: np.int8, DType.INT4: np.int8, DType.UINT8: np.uint8, DType.UINT4: np.uint8}


class _Codes(NamedTuple):
    """The float32 constant `(codes - zeros) * scales`. All have one shape, and 4 bits take 8."""

    codes: Array
    scales: Array
    zeros: Array

    def viewed(self, view: Callable[[Array], Array]) -> "_Codes":
        return _Codes(*map(view, self))

    def run(self, axis: int) -> int:
        """How many neighbours along this axis always share a scale and a zero point."""
        changes = []
        for parameter in (self.scales, self.zeros):
            lines = np.moveaxis(distinct(parameter), axis, 0)
            differs = (lines[1:] != lines[:-1]).any(axis=tuple(range(1, lines.ndim)))
            changes += (np.flatnonzero(differs) + 1).tolist()
        return math.gcd(*changes) or int(self.codes.shape[axis])


@dataclass(frozen=True)
class _Stored:
    """A widened constant. Reshaping its scales may copy them, so that waits for a reader."""

    name: str
    make: Callable[[], _Codes]

    @staticmethod
    def of(source: Tensor, scales: Array, zeros: Array) -> "_Stored | None":
        kind = source.type
        dtype = _BYTES.get(kind.dtype, np.float16)
        with np.errstate(all="ignore"):
            whole_zeros = distinct(zeros).astype(dtype)
        shape = np.broadcast_shapes(kind.static_shape, scales.shape, zeros.shape)
        if not kind.nbytes or shape != kind.shape or (whole_zeros != distinct(zeros)).any():
            return None

        def make() -> _Codes:
            codes = values_of(source).astype(dtype, copy=False)
            given = _Codes(codes, scales.astype(np.float32, copy=False), whole_zeros)
            return given.viewed(lambda each: np.broadcast_to(each, shape))

        return _Stored(source.name, make)

    def viewed(self, view: Callable[[Array], Array]) -> "_Stored":
        return _Stored(self.name, lambda: self.make().viewed(view))


def keep_weights_narrow(graph: Graph) -> Graph:
    """Not its sub-graphs. A widening that has other readers as well stays for them."""
    stored: dict[Tensor, _Stored] = {}
    names, nodes = Names(graph.tensors), []
    for node in graph.nodes:
        if found := _widened_by(node, stored):
            stored[node.results[0]] = found
        nodes.append(_narrowed(node, stored, names) or node)
    if nodes == list(graph.nodes):
        return graph
    kept = without_unread(nodes, graph.observed, lambda node: stored.keys() & node.results)
    return replace(graph, nodes=kept)


def _widened_by(node: Node, stored: dict[Tensor, _Stored]) -> _Stored | None:
    """The node's result, if that is a narrow constant made float32."""
    if not (node.operands and node.results and _is_float32(node.results[0])):
        return None
    source, result = node.operands[0], node.results[0].type
    match node.op:
        case Identity() if source in stored:
            return stored[source]
        case Transpose(order) if source in stored:
            return stored[source].viewed(lambda each: each.transpose(order))
        case Reshape() if source in stored and result.is_static:
            return stored[source].viewed(lambda each: each.reshape(result.static_shape))
        case Cast() | Requantise() if source.is_constant and source.type.dtype is DType.FLOAT16:
            return _Stored.of(source, np.ones(()), np.zeros(()))
        case Requantise():
            return _quantised(source)
        case DequantiseLinear() if all(each.is_constant for each in node.operands):
            is_narrow = source.type.dtype in _BYTES
            return _Stored.of(source, *map(values_of, node.operands[1:])) if is_narrow else None
    return None


def _quantised(tensor: Tensor) -> _Stored | None:
    kind, quantisation = tensor.type, tensor.type.quantisation
    if not tensor.is_constant or quantisation is None or kind.dtype not in _BYTES:
        return None
    shape = [-1 if axis == quantisation.axis else 1 for axis in range(kind.rank)]
    parameters = (np.reshape(a, shape) for a in (quantisation.scales, quantisation.zero_points))
    return _Stored.of(tensor, *parameters)


def _is_float32(tensor: Tensor) -> bool:
    return tensor.type.dtype is DType.FLOAT32 and tensor.type.quantisation is None


_Rewritten = tuple[Op, Sequence[Tensor | Array]]
"""An operator and its operands, of which the arrays are to be constants."""


def _narrowed(node: Node, stored: dict[Tensor, _Stored], names: Names) -> Node | None:
    op, operands, rewritten = node.op, node.operands, None
    if isinstance(op, Gather) and op == Gather() and (weights := stored.get(operands[0])):
        rewritten = _gather(weights.make(), operands[1])
    elif isinstance(op, Product) and not (op.narrow or op.scale):
        is_float = all(map(_is_float32, (operands[0], *operands[2:], *node.results)))
        if is_float and (weights := stored.get(operands[1]) or _quantised(operands[1])):
            rewritten = _product(op, weights.make(), operands)
    if rewritten is None or weights is None:
        return None
    constants = (
        each if isinstance(each, Tensor) else constant_tensor(names.fresh(weights.name), each)
        for each in rewritten[1]
    )
    return replace(node, op=rewritten[0], operands=tuple(constants))


def _gather(table: _Codes, indices: Tensor) -> _Rewritten | None:
    if table.codes.ndim != 2:
        return None
    is_half = table.codes.dtype == np.float16
    blocks = (Narrow(), [table.codes]) if is_half else _in_blocks(table, table.run(1))
    if blocks is None:
        return None
    return NarrowGather(blocks[0], table.codes.shape[1]), [indices, *blocks[1]]


def _product(op: Product, weights: _Codes, operands: Sequence[Tensor]) -> _Rewritten | None:
    (x, _, *epilogue), codes = operands, weights.codes
    if isinstance(op, MatMul) and codes.ndim != 2:
        return None
    if codes.dtype == np.float16:
        return replace(op, narrow=Narrow()), [x, codes, *epilogue]
    channel = 0 if isinstance(op, Conv) else op.channel_axis(codes.ndim)
    runs = {axis: weights.run(axis) for axis in range(codes.ndim) if axis != channel}
    has_blocks = any(run < codes.shape[axis] for axis, run in runs.items())
    wants_blocks = isinstance(op, MatMul) and (has_blocks or _fits_nibbles(codes))
    if wants_blocks and (blocks := _in_blocks(weights.viewed(np.transpose), runs[0])):
        return replace(op, narrow=blocks[0]), [x, *(a.T for a in blocks[1]), *epilogue]
    _, scales, zeros = weights.viewed(lambda a: np.moveaxis(a, channel, -1)[(0,) * len(runs)])
    zero = _common(zeros)
    if has_blocks or (isinstance(op, ConvTranspose) and zero is None):
        return None
    scales = np.tile(scales, op.groups if isinstance(op, ConvTranspose) else 1)
    parameters = [zeros.copy()] * (zero is None)
    return replace(op, narrow=Narrow(zero), scale=True), [x, codes, *parameters, scales, *epilogue]


def _common(zeros: Array) -> int | None:
    return int(zeros.flat[0]) if (zeros == zeros.flat[0]).all() else None


def _fits_nibbles(codes: Array) -> bool:
    # The first row nearly always decides it, and the rest of a mapped file then stays unread.
    return all(int(part.max()) - min(int(part.min()), 0) < 16 for part in (codes[:1], codes))


def _in_blocks(rows: _Codes, block: int) -> tuple[Narrow, list[Array]] | None:
    """The operands for a matrix whose second axis is the depth, if its blocks are worth having."""
    codes, depth = rows.codes, rows.codes.shape[1]
    if block == 1 < depth:
        return None
    _, scales, zeros = rows.viewed(lambda each: each[:, ::block])
    nibbles = (block % 2 == 0 or block == depth) and _fits_nibbles(codes)
    offset = -min(int(codes.min()), int(zeros.min()), 0) if nibbles else 0
    nibbles = nibbles and int(codes.max()) + offset < 16
    if nibbles:
        unsigned = np.pad((codes + offset).view(np.uint8), ((0, 0), (0, depth % 2)))
        codes = pack(unsigned, DType.UINT4).reshape(len(codes), -1)
        zeros, block = (zeros.astype(np.int16) + offset).astype(np.uint8), block + block % 2
    zero = _common(zeros)
    scales = np.broadcast_to(distinct(scales).copy(), scales.shape)
    return Narrow(zero, block, nibbles), [codes, scales, *[zeros.copy()] * (zero is None)]
