"""What a quantised product with constant weights does with each channel."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ir.build.builder import constant_tensor, values_of
from ir.dtypes import Array, DType
from ir.graph import Node, Tensor
from ir.ops.linalg import MatMul
from ir.ops.spatial import Conv
from ir.ops.views import resized
from ir.types import Quantisation, TensorType
from passes.target import Target

# Beyond this a sum, or a sum that is scaled up, may wrap, and results stop rising with it.
_LARGEST_SUM = 1 << 29


@dataclass(frozen=True)
class KnownChannels:
    """What is known of a tensor whatever the model's inputs are."""

    axis: int
    is_constant: Array
    """For each channel: all its elements have one value."""
    values: Array
    """Those stored values. The others mean nothing."""

    @property
    def count(self) -> int:
        return len(self.values)


def taken(tensor: Tensor, axis: int, indices: Array) -> Tensor:
    """With only these indices of one axis."""
    kind, value, quantisation = tensor.type, tensor.value, tensor.type.quantisation
    if quantisation and quantisation.axis == axis:
        picked = [(quantisation.scales[i], quantisation.zero_points[i]) for i in indices.tolist()]
        scales, zero_points = zip(*picked, strict=True)
        quantisation = Quantisation(scales, zero_points, axis)
    if value is not None:
        value = value.take(indices, axis)
        value.flags.writeable = False
    shape = resized(kind.shape, axis, len(indices))
    return replace(tensor, type=TensorType(kind.dtype, shape, quantisation), value=value)


class Sums:
    """A convolution with one group, a depthwise one, or a product with one matrix."""

    def __init__(self, node: Node, op: Conv | MatMul) -> None:
        self.node, self._op = node, op
        x, self._weights = node.operands[0].type, node.operands[1]
        assert x.quantisation
        self._x = x.quantisation
        self.input_axis = op.channel_axis(x.rank)
        self.filter_axis, self._depth_axis = (
            (1, 0) if isinstance(op, MatMul) else (0, self.input_axis)
        )
        self.is_depthwise = isinstance(op, Conv) and op.groups > 1
        self._is_padded = isinstance(op, Conv) and any(op.window.before + op.window.after)

    @staticmethod
    def of(node: Node) -> "Sums | None":
        op = node.op
        if not isinstance(op, Conv | MatMul) or op.scale or op.addend or op.narrow:
            return None
        x, weights = node.operand_types[:2]
        filters = node.results[0].type.shape[op.channel_axis(node.results[0].type.rank)]
        is_simple = (
            weights.rank == 2
            if isinstance(op, MatMul)
            else op.groups == 1 or op.groups == filters == x.shape[op.channel_axis(x.rank)]
        )
        is_quantised = all(t.quantisation and t.dtype.bits in (8, 16) for t in (x, weights))
        is_fixed = x.is_static and x.nbytes and weights.nbytes
        is_fixed = is_fixed and all(each.is_constant for each in node.operands[1:])
        return Sums(node, op) if is_simple and is_quantised and is_fixed else None

    def _centred(self) -> Array:
        """The weights less their zero points, as `[filters, inputs, taps]`."""
        value, quantisation = self._weights.value, self._weights.type.quantisation
        assert value is not None and quantisation
        value = np.moveaxis(value, (self.filter_axis, self._depth_axis), (0, 1))
        zero_points = np.array(quantisation.zero_points, np.int32)[:, None, None]
        centred: Array = value.reshape(*value.shape[:2], -1) - zero_points
        return centred

    @cached_property
    def _reads(self) -> Array:
        """Whether each filter has any weight for each input."""
        return np.asarray(self._centred().any(2))

    @property
    def _bias(self) -> Array:
        value = self.node.operands[2].value if self._op.bias else None
        filters = self._weights.type.static_shape[self.filter_axis]
        return np.zeros(filters, np.int64) if value is None else value.astype(np.int64)

    def constant_results(self, source: KnownChannels | None, target: Target) -> KnownChannels:
        """The filters whose least and greatest possible sums round to the same value."""
        y, weights = self.node.results[0].type, self._weights.type.quantisation
        assert y.quantisation and weights
        sums = self._sum_bounds(source) + self._bias
        steps = sums * (self._x.scale * np.array(weights.scales) / y.quantisation.scale)
        limits, zero = np.iinfo(y.dtype.numpy), y.quantisation.zero_point
        lowest = 0 if self._op.activation else limits.min - zero
        # Most filters are plainly not constant, and needn't be rounded exactly.
        is_flat = (
            (steps[1] - steps[0] < 2) | (steps[1] < lowest + 1) | (steps[0] > limits.max - zero - 1)
        )
        is_flat &= np.maximum(np.abs(sums), np.abs(steps)).max(0) < _LARGEST_SUM
        values = np.zeros(len(is_flat), np.int64)
        if (filters := np.flatnonzero(is_flat)).size:
            low, high = (self._rounded(each[filters], filters, target) for each in sums)
            is_flat[filters], values[filters] = low == high, low
        return KnownChannels(self._op.channel_axis(y.rank), is_flat, values)

    def _sum_bounds(self, source: KnownChannels | None) -> Array:
        x, weights = self.node.operands[0].type, self._centred()
        limits = np.iinfo(x.dtype.numpy)
        ends = np.repeat([[limits.min], [limits.max]], x.static_shape[self.input_axis], 1)
        if source:
            ends = np.where(source.is_constant, source.values, ends)
        low, high = ends - self._x.zero_point
        if self._is_padded:
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        rising = np.maximum(weights, 0).sum(2, np.int64)
        falling = weights.sum(2, np.int64) - rising
        if self.is_depthwise:
            rising, falling = rising[:, 0], falling[:, 0]
        times = np.multiply if self.is_depthwise else np.matmul
        pairs = ((low, high), (high, low))
        return np.array([times(rising, a) + times(falling, b) for a, b in pairs])

    def _rounded(self, sums: Array, filters: Array, target: Target) -> Array:
        """By the kernel itself: as the bias of a product of one term that is zero."""
        op, x, y = self._op, self.node.operands[0].type, self.node.results[0].type
        weights = taken(Tensor("w", self._weights.type), self.filter_axis, filters).type
        scales, row = weights.quantisation, (1, len(filters))
        if scales and scales.axis is not None:
            scales = replace(scales, axis=1)
        bias_dtype = DType.INT32 if self._bias_dtype is DType.INT32 else DType.INT64
        operands = (
            constant_tensor("x", [[self._x.zero_point]], x.dtype, self._x),
            constant_tensor("w", np.zeros(row), weights.dtype, scales),
            constant_tensor("bias", sums, bias_dtype),
        )
        one = MatMul(bias=True, activation=op.activation, arithmetic=op.arithmetic, dtype=op.dtype)
        node = Node(one, operands, (Tensor("y", y.with_shape(row)),))
        return target.evaluate(node, list(map(values_of, operands)))[0].ravel()

    @property
    def _bias_dtype(self) -> DType:
        if self._op.bias:
            return self.node.operands[2].type.dtype
        return DType.INT32 if self.node.operands[0].type.dtype is DType.INT8 else DType.INT64

    def needed_inputs(self, filters: Array | slice, source: KnownChannels) -> Array:
        """Only a zero can be left out under a padded window, since borders miss some taps."""
        is_zero = source.values == self._x.zero_point
        has_room = (
            self._bias_dtype in (DType.INT32, DType.INT64) and self._op.dtype is not DType.FLOAT32
        )
        is_folded = source.is_constant & (is_zero | (has_room and not self._is_padded))
        return np.asarray(self._reads[filters].any(0) & ~is_folded)

    def without_inputs(self, dropped: Array, source: KnownChannels) -> Node:
        """Filters that read a dropped input which isn't constant must be dropped too."""
        x, weights, *bias = self.node.operands
        shares = np.where(dropped & source.is_constant, source.values - self._x.zero_point, 0)
        if (
            added := self._centred().sum(2, np.int64) @ shares
        ).any() and self._op.dtype is not DType.FLOAT32:
            # If this wraps, then so did the sum, and in the same way.
            total = (self._bias + added).astype(self._bias_dtype.numpy)
            bias = [constant_tensor(bias[0].name if bias else f"{weights.name}.bias", total)]
        weights = taken(weights, self._depth_axis, np.flatnonzero(~dropped))
        return replace(
            self.node, op=replace(self._op, bias=bool(bias)), operands=(x, weights, *bias)
        )
