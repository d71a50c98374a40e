"""Softmax, and the normalisations."""

from collections.abc import Sequence

from ir.dims import product
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import require
from ir.ops.elementwise import Abs, Add, Div, Equal, Mul, Pow, Sqrt, Sub, Where
from ir.ops.normalisation import ChannelAffine, LayerNorm, Softmax
from ir.ops.reduction import Reduce
from ir.ops.spatial import Pool, Window
from planner.frontends.onnx.builder import Builder, Value
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import converts


def softmax_operand(node: Context, g: Builder) -> tuple[Tensor, int]:
    """Before opset 13, every axis from `axis` on is taken together."""
    x = node.operand(0)
    axis = node.axis(x.type.rank)
    is_merged = node.opset < 13 and axis < x.type.rank - 1
    return (g.flatten(x, axis), 1) if is_merged else (x, axis)


@converts("Softmax", "LogSoftmax")
def softmax(node: Context, g: Builder) -> Tensor:
    x, axis = softmax_operand(node, g)
    y = g.apply(Softmax(axis, log=node.op_type == "LogSoftmax"), x)
    return g.reshape(y, node.operand(0).type.shape)


@converts("BatchNormalization")
def batch_norm(node: Context, g: Builder) -> Sequence[Tensor]:
    x = node.operand(0)
    wide = DType.FLOAT64 if x.type.dtype is DType.FLOAT64 else DType.FLOAT32
    scale, bias, mean, variance = (g.cast(each, wide) for each in node.operands(1))
    running = []
    if node.flag("training_mode", False):
        current = _batch_statistics(g, g.cast(x, wide))
        keep = node.number("momentum")
        for index, old, new in zip((3, 4), (mean, variance), current, strict=True):
            mixed = g.apply(Add(), g.apply(Mul(), old, keep), g.apply(Mul(), new, 1 - keep))
            running.append(g.cast(mixed, node.operand(index).type.dtype))
        mean, variance = current
    scale = g.apply(Div(), scale, g.apply(Sqrt(), g.apply(Add(), variance, node.number("epsilon"))))
    bias = g.apply(Sub(), bias, g.apply(Mul(), mean, scale))
    image = x if x.type.rank > 1 else g.unsqueeze(x, 1)
    y = g.apply(ChannelAffine(), image, g.cast(scale, x.type.dtype), g.cast(bias, x.type.dtype))
    return g.reshape(y, x.type.shape), *running


def _batch_statistics(g: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    average = Reduce("mean", (0, *range(2, x.type.rank)))
    mean = g.apply(average, x)
    centred = g.apply(Sub(), x, mean)
    variance = g.apply(average, g.apply(Mul(), centred, centred))
    return g.reshape(mean, x.type.shape[1:2]), g.reshape(variance, x.type.shape[1:2])


@converts("LayerNormalization", "RMSNormalization")
def layer_norm(node: Context, g: Builder) -> Sequence[Value | None]:
    x = node.operand(0)
    affine = [node.operand(1), *filter(None, [node.optional(2)])]
    axis = node.axis(x.type.rank)
    shape = x.type.shape[axis:]
    is_plain = all(t.type.dtype is x.type.dtype and t.type.rank <= len(shape) for t in affine)
    if node.wants(1) or node.wants(2) or not is_plain:
        return node.expand()
    is_centred = node.op_type == "LayerNormalization"
    op = LayerNorm(axis, node.number("epsilon"), bias=node.has(2), centred=is_centred)
    return [g.apply(op, x, *(g.broadcast(each, shape) for each in affine))]


@converts("SimplifiedLayerNormalization")
def simplified_layer_norm(node: Context, g: Builder) -> Tensor:
    """ONNX Runtime's name for RMSNormalization."""
    x = node.operand(0)
    axis, scale = node.axis(x.type.rank, -1), node.operand(1)
    op = LayerNorm(axis, node.number("epsilon", 1e-5), bias=False, centred=False)
    return g.apply(op, g.cast(x, scale.type.dtype), g.broadcast(scale, x.type.shape[axis:]))


@converts("InstanceNormalization", "GroupNormalization")
def group_norm(node: Context, g: Builder) -> Tensor:
    x, scale, bias = node.operands()
    batch, channels, *spatial = x.type.shape
    groups = node.integer("num_groups") if node.op_type == "GroupNormalization" else channels
    grouped = g.reshape(x, (batch, groups, channels // groups * product(spatial)))
    y = g.apply(LayerNorm(2, node.number("epsilon"), scale=False, bias=False), grouped)
    # Before opset 21, a group's channels share one scale and one bias.
    y = y if scale.type.shape == (groups,) else g.reshape(y, x.type.shape)
    return g.reshape(g.apply(ChannelAffine(), y, scale, bias), x.type.shape)


@converts("LpNormalization")
def lp_norm(node: Context, g: Builder) -> Tensor:
    x, p = g.widen(node.operand(0)), node.integer("p")
    require(p in (1, 2), "its p must be 1 or 2")
    total = Reduce("sum", (node.axis(x.type.rank),))
    if p == 1:
        norm = g.apply(total, g.apply(Abs(), x))
    else:
        norm = g.apply(Sqrt(), g.apply(total, g.apply(Mul(), x, x)))
    y = g.apply(Div(), x, g.apply(Where(), g.apply(Equal(), norm, 0), 1, norm))
    return g.cast(y, node.operand(0).type.dtype)


@converts("LRN")
def local_response_norm(node: Context, g: Builder) -> Tensor:
    """The mean square over neighbouring channels is a pooling along the channel axis."""
    x, size = g.widen(node.operand(0)), node.integer("size")
    batch, channels, *spatial = x.type.shape
    squares = g.reshape(g.apply(Mul(), x, x), (batch, 1, channels, product(spatial)))
    window = Window((size, 1), (1, 1), (1, 1), ((size - 1) // 2, 0), (size // 2, 0))
    means = g.apply(Pool("average", window, False, window.before, window.after), squares)
    scaled = g.apply(Mul(), g.reshape(means, x.type.shape), node.number("alpha"))
    base = g.apply(Add(), scaled, node.number("bias"))
    y = g.apply(Div(), x, g.apply(Pow(), base, node.number("beta")))
    return g.cast(y, node.operand(0).type.dtype)
