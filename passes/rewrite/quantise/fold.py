"""Folding ONNX's quantising and dequantising into the operators between them.

Twins are followed forward from each `DequantiseLinear`. Each `QuantiseLinear` then looks back for
an operator that can give its integers straight from twins. The rest runs in floats.
"""

from dataclasses import replace

import numpy as np

from ir.build.builder import constant_tensor
from ir.dtypes import Array, DType
from ir.graph import Graph, Node, Tensor
from ir.op import Op, element_count
from ir.ops import elementwise as ops
from ir.ops.integer import DequantiseLinear, LinearMap, QuantiseLinear
from ir.ops.linalg import Product
from ir.ops.movement import Pad
from ir.ops.normalisation import ChannelAffine, Softmax
from ir.ops.reduction import Reduce
from ir.ops.rounding import Rounded
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, Pool, Window
from ir.types import Quantisation, TensorType
from passes.rewrite.quantise.signed import signed_type
from passes.rewrite.quantise.tables import EVERY_INT8, Function, Functions
from passes.rewrite.quantise.twins import Twins, on_twins, picked_operands
from passes.rewrite.quantise.weights import linear_type, real_values, with_whole_bias
from passes.target import Target

# How many operators a QuantiseLinear looks back through.
_MOST_DEPTH = 16


def fold_quantisation(graph: Graph, target: Target) -> Graph:
    """Not its sub-graphs. It must run before constants are folded, which would widen weights."""
    if not any(isinstance(node.op, LinearMap) for node in graph.nodes):
        return graph
    quantiser = _Quantiser(graph, target)
    for node in graph.nodes:
        quantiser.visit(node)
    return quantiser.finish()


def _stored_values(reals: Array, kind: TensorType) -> Array:
    assert kind.quantisation
    limits = np.iinfo(kind.dtype.numpy)
    with np.errstate(all="ignore"):
        steps = np.rint(reals.astype(np.float32) / np.float32(kind.quantisation.scale))
    stored = np.fmin(np.fmax(steps + kind.quantisation.zero_point, limits.min), limits.max)
    return np.asarray(stored, kind.dtype.numpy)


def _clamp(op: ops.Relu | ops.Clip, kind: TensorType) -> ops.Unary | None:
    """With bounds that the type holds exactly. None if it saturates there by itself."""
    assert kind.quantisation
    bounds = (0, np.inf) if isinstance(op, ops.Relu) else (min(op.low, op.high), op.high)
    low, high, *limits = _stored_values(np.array([*bounds, -np.inf, np.inf]), kind).tolist()
    scale, zero = kind.quantisation.scale, kind.quantisation.zero_point
    if [low, high] == limits:
        return None
    if (low, high) == (zero, limits[1]):
        return ops.Relu()
    return ops.Clip((low - zero) * scale, (high - zero) * scale)


class _Quantiser(Twins):
    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(graph, target)
        self._functions = Functions(self)
        self._quantised: dict[tuple[Tensor, TensorType], Tensor] = {}

    def visit(self, node: Node) -> None:
        if kind := self._integer_type(node):
            if isinstance(node.op, DequantiseLinear):
                self.dequantise(node, kind)
            else:
                self._quantise(node, signed_type(kind))
        elif not self.pick(node):
            self._functions.follow(node)
            self.add(self._float_product(node) or node)

    def _integer_type(self, node: Node) -> TensorType | None:
        """Of a `LinearMap` that can be folded. Only constants can have several scales."""
        if not isinstance(node.op, LinearMap):
            return None
        x, y = node.operands[0], node.results[0]
        real, stored = (x, y) if isinstance(node.op, QuantiseLinear) else (y, x)
        kind = linear_type(node, stored.type)
        if not kind or real.type.dtype is not DType.FLOAT32 or stored.type.quantisation:
            return None
        is_simple = kind.quantisation and kind.quantisation.axis is None and kind.dtype.bits < 32
        return kind if stored.is_constant or is_simple else None

    def _quantise(self, node: Node, kind: TensorType) -> None:
        x, y = node.operands[0], node.results[0]
        if (x, kind) not in self._quantised:
            result = self.tensor(y, "quantised", kind)
            twin = self._quantised[x, kind] = self._compute(x, result, node, _MOST_DEPTH)
            table = self._functions.of(x)
            if table and twin is result and kind.dtype is DType.INT8:
                stored = Function(table.source, _stored_values(table.values, kind))
                self._functions.follow_stored(y, twin, stored)
        self.stands_for(self._quantised[x, kind], y, node)

    def _compute(self, x: Tensor, y: Tensor, cause: Node, depth: int) -> Tensor:
        """Quantise `x` into `y`, or return another tensor that holds those integers."""
        constant = self.twins.get(x, x)
        if constant.type == y.type:
            return constant
        if constant.is_constant:
            value = _stored_values(real_values(constant), y.type)
            return constant_tensor(y.name, value, None, y.type.quantisation)
        if found := self._look_up(x, y, cause) or self._fold(x, y, None, depth):
            return found
        op = ops.Requantise(y.type.dtype, arithmetic="float32")
        self.add(replace(cause, op=op, operands=(self.twin_of(x) or x,), results=(y,)))
        return y

    def _look_up(self, x: Tensor, y: Tensor, cause: Node) -> Tensor | None:
        table = self._functions.of(x)
        if table is None or y.type.dtype is not DType.INT8:
            return None
        values = _stored_values(table.values, y.type)
        if table.source.type == y.type and (values == EVERY_INT8).all():
            return table.source
        last = cause if x in self.twins else self.graph.nodes[self.graph.producers[x]]
        return self._try(last, ops.Lookup(tuple(values.tolist())), [table.source], y)

    def _fold(self, x: Tensor, y: Tensor, clamp: ops.Unary | None, depth: int) -> Tensor | None:
        """Have the operator that computes `x` give `y`, clamped, in its place."""
        node = self._private_producer(x)
        if node is None or not depth or x in self.twins:
            return None
        op = node.op
        if isinstance(op, Product):
            return self._product(node, y, clamp)
        if isinstance(op, ops.Binary) and not op.activation:
            return self._biased(node, y, clamp) or self._binary(node, op, node.operands, y, clamp)
        if isinstance(op, ChannelAffine):
            return self._channel_affine(node, op, y, clamp)
        if isinstance(op, ops.LeakyRelu):
            slope = constant_tensor(self.names.fresh(f"{x.name}.slope"), np.float32(op.alpha))
            return self._binary(node, ops.PRelu(), (*node.operands, slope), y, clamp)
        if clamp:
            return None
        if isinstance(op, ops.Relu | ops.Clip):
            return self._clamped(node, _clamp(op, y.type), y, depth - 1)
        if picked_operands(node):
            return self._picked(node, y, depth - 1)
        twin = self.twin_of(node.operands[0]) if node.operands else None
        rounded = twin and _on_integers(op, twin.type, y.type)
        return self._try(node, rounded, [twin], y) if twin and rounded else None

    def _private_producer(self, x: Tensor) -> Node | None:
        """Unless the floats are needed anyway: by two operators, or after the run."""
        graph = self.graph
        readers = graph.reader_nodes(x)
        kinds = {(isinstance(n.op, QuantiseLinear) and self._integer_type(n)) or n for n in readers}
        node = graph.producer(x)
        if node is None or x in graph.observed or len(kinds) > 1:
            return None
        return node if len(node.results) == 1 else None

    def _try(self, node: Node, op: Op, operands: list[Tensor], y: Tensor) -> Tensor | None:
        if isinstance(op, Rounded):
            op = replace(op, arithmetic="float32")
        folded = replace(node, op=op, operands=tuple(operands), results=(y,))
        if not self.target.supports(folded):
            return None
        self.add(folded)
        return y

    def _clamped(self, node: Node, clamp: ops.Unary | None, y: Tensor, depth: int) -> Tensor | None:
        """Rounding keeps the order of numbers, so a clamp can come after it."""
        (x,) = node.operands
        if clamp is None:
            return self._compute(x, y, node, depth)
        if found := self._fold(x, y, clamp, depth):
            return found
        unclamped = self._compute(x, self._part(x, y), node, depth)
        self.add(replace(node, op=clamp, operands=(unclamped,), results=(y,)))
        return y

    def _picked(self, node: Node, y: Tensor, depth: int) -> Tensor | None:
        """And so can picking. Floats are quantised first, unless fewer of them are picked."""
        picked = picked_operands(node)
        parts = [self._part(each, y) for each in picked]
        pads_inexactly = isinstance(node.op, Pad) and node.op.value != 0
        if pads_inexactly or not self.target.supports(on_twins(node, parts, [y])):
            return None
        if element_count(picked[0].type) <= element_count(y.type):
            found = [self._compute(x, p, node, depth) for x, p in zip(picked, parts, strict=True)]
        else:
            x, part = picked[0], parts[0]
            found = list(
                filter(None, [self._look_up(x, part, node) or self._fold(x, part, None, depth)])
            )
        if not found:
            return None
        self.add(on_twins(node, found, [y]))
        return y

    def _part(self, x: Tensor, y: Tensor) -> Tensor:
        """`x`, rounded as `y` is. It is nothing of the source graph."""
        return Tensor(self.names.fresh(f"{x.name}.quantised"), y.type.with_shape(x.type.shape))

    def _binary(
        self,
        node: Node,
        op: ops.Binary,
        operands: tuple[Tensor, ...],
        y: Tensor,
        clamp: ops.Unary | None,
    ) -> Tensor | None:
        given = [self.twin_of(each) or each for each in operands]
        # An operand of another width than the result is taken as floats.
        given = [
            t if t.type.dtype is y.type.dtype else x for t, x in zip(given, operands, strict=True)
        ]
        if not any(each.type.quantisation and not each.is_constant for each in given):
            return None
        return self._try(node, replace(op, activation=clamp), given, y)

    def _factors(self, node: Node) -> tuple[Tensor, Tensor] | None:
        op = node.op
        if not isinstance(op, Product) or op.scale or op.addend or op.activation or op.narrow:
            return None
        x, weights = self.twin_of(node.operands[0]), self.twins.get(node.operands[1])
        return (x, weights) if x and weights and node.operands[0].type.dtype.is_float else None

    def _float_product(self, node: Node) -> Node | None:
        """A product of integers whose result nothing quantises."""
        factors = self._factors(node)
        if factors is None or not isinstance(node.op, Product):
            return None
        op = replace(node.op, arithmetic="float32", dtype=DType.FLOAT32)
        product = replace(node, op=op, operands=(*factors, *node.operands[2:]))
        return product if self.target.supports(product) else None

    def _product(self, node: Node, y: Tensor, clamp: ops.Unary | None) -> Tensor | None:
        factors = self._factors(node)
        bias = self.twins.get(node.operands[2], node.operands[2]) if node.operands[2:] else None
        return factors and self._integer_product(node, node.op, factors, bias, y, clamp)

    def _integer_product(
        self,
        node: Node,
        op: Op,
        factors: tuple[Tensor, Tensor],
        bias: Tensor | None,
        y: Tensor,
        clamp: ops.Unary | None,
    ) -> Tensor | None:
        assert isinstance(op, Product)
        (x, weights), operands = factors, list(factors)
        if bias:
            whole = bias.is_constant and with_whole_bias(op, x.type, weights, bias, y.type)
            if not whole:
                return None
            if whole[0] is not weights:
                weights = replace(whole[0], name=self.names.fresh(weights.name), provenance=None)
            operands = [x, weights, constant_tensor(self.names.fresh(bias.name), whole[1])]
        dtype = None if y.type.dtype is x.type.dtype else y.type.dtype
        op = replace(op, bias=bool(bias), activation=clamp, dtype=dtype)
        return self._try(node, op, operands, y)

    def _biased(self, node: Node, y: Tensor, clamp: ops.Unary | None) -> Tensor | None:
        """A product whose bias is an Add of its own."""
        for x, other in (node.operands, node.operands[::-1]) if node.op == ops.Add() else ():
            product, bias = self._private_producer(x), self.twins.get(other, other)
            factors = product and self._factors(product)
            if not product or not factors or product.operands[2:] or bias.value is None:
                continue
            assert isinstance(product.op, Product)
            axis = product.op.channel_axis(x.type.rank) - x.type.rank
            shape, quantisation = bias.type.shape, bias.type.quantisation
            is_vector = len(shape) >= -axis and shape[axis] == bias.value.size == x.type.shape[axis]
            if is_vector and x.type.shape == y.type.shape:
                if quantisation and quantisation.axis is not None:
                    quantisation = replace(quantisation, axis=0)
                bias = constant_tensor(bias.name, bias.value.reshape(-1), None, quantisation)
                return self._integer_product(product, product.op, factors, bias, y, clamp)
        return None

    def _channel_affine(
        self, node: Node, op: ChannelAffine, y: Tensor, clamp: ops.Unary | None
    ) -> Tensor | None:
        """A batch norm is a depthwise convolution with one tap, whose scales do the work."""
        x, rank = self.twin_of(node.operands[0]), y.type.rank
        scale, bias = (self.twins.get(each, each) for each in node.operands[1:])
        if x is None or not scale.is_constant or op.axis != 1 or rank < 3:
            return None
        factors = real_values(scale)
        if not np.isfinite(factors).all():
            return None
        # Large weights make the unit of the sum small, and so the rounding of the bias.
        scales = Quantisation((np.abs(factors) / 64).tolist(), (0,) * factors.size, 0)
        values = 64 * np.sign(factors).reshape(-1, *(1,) * (rank - 1))
        weights = constant_tensor(self.names.fresh(scale.name), values, DType.INT8, scales)
        conv = Conv(Window.of((1,) * (rank - 2)), factors.size)
        return self._integer_product(node, conv, (x, weights), bias, y, clamp)


def _on_integers(op: Op, x: TensorType, y: TensorType) -> Op | None:
    """For an operator of one operand that rounds its result."""
    if isinstance(op, Softmax):
        return replace(op, dtype=None if y.dtype is x.dtype else y.dtype)
    if y.dtype is not x.dtype or not isinstance(op, Pool | Reduce | Resize):
        return None
    if not isinstance(op, Pool) or op.activation or not op.is_global(x):
        return op
    first = 1 if op.channels_last else 2
    return Reduce("mean", tuple(range(first, first + op.window.rank)))
