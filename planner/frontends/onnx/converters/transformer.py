"""The embeddings and the attention that ONNX Runtime's transformer optimiser writes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ir.dims import Dim, fixed, maximum
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.op import require
from ir.ops import elementwise as e
from ir.ops.indexing import UpdateCache
from ir.ops.integer import IntegerMatMul
from ir.ops.linalg import MatMul
from ir.ops.movement import Gather, Pad
from ir.ops.normalisation import LayerNorm, Softmax
from ir.ops.reduction import Reduce
from ir.ops.views import resized
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.attention import (
    attention_scores,
    grouped_product,
    join_heads,
    soft_capped,
    split_heads,
)
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.converters.quantised import parameter
from planner.frontends.onnx.registry import RUNTIME_DOMAIN, converts


@converts("EmbedLayerNormalization", domain=RUNTIME_DOMAIN)
def embed_layer_norm(node: Context, g: Builder) -> Sequence[Tensor]:
    ids = node.operand(0)
    require(ids.type.rank == 2, "its ids must be [batch, position]")
    batch, length = ids.type.shape
    places = node.optional(8) or positions(g, length, 0, 1)
    total = g.apply(Gather(), node.operand(2), ids)
    total = g.apply(e.Add(), total, g.apply(Gather(), node.operand(3), places))
    if node.has(1):
        total = g.apply(e.Add(), total, g.apply(Gather(), node.operand(4), node.operand(1)))
    y = g.apply(
        LayerNorm(2, node.number("epsilon", 1e-12)), total, node.operand(5), node.operand(6)
    )
    if not node.has(7):
        return y, g.full((batch,), 0, DType.INT32), total
    is_used = g.cast(g.apply(e.Equal(), node.operand(7), 1), DType.INT32)
    return y, g.apply(Reduce("sum", (1,), keep_dims=False), is_used), total


@converts("RotaryEmbedding", domain=RUNTIME_DOMAIN)
def rotary_embedding(node: Context, g: Builder) -> Tensor:
    _refuse(node, attributes=["is_packed_batching"])
    x, places, cosines, sines = node.operands()
    require(x.type.rank in (3, 4) and cosines.type.rank == 2, "it needs inputs of rank 3, or 4")
    width = node.integer("rotary_embedding_dim", 0)
    if x.type.rank == 3:
        heads = node.integer("num_heads", 0) if width else 0
        x = split_heads(g, x, heads or x.type.shape[2] // (2 * cosines.type.shape[1]))
    if places.type.rank < 2:
        places = g.apply(e.Add(), g.reshape(places, (1, 1)), positions(g, x.type.shape[2], 0, 1))
    tables = [g.slice(t, 1, 0, (width or x.type.shape[3]) // 2) for t in (cosines, sines)]
    y = _rotated(g, x, places, tables, node.flag("interleaved", False))
    return join_heads(g, y) if node.operand(0).type.rank == 3 else y


def _rotated(
    g: Builder, x: Tensor, places: Tensor, tables: Sequence[Tensor], is_interleaved: bool
) -> Tensor:
    """x is by head, and `places` is `[batch, position]`. The tables have a column for each pair."""
    cos, sin = (g.unsqueeze(g.apply(Gather(), each, places), 1) for each in tables)
    (*outer, size), half = x.type.shape, tables[0].type.shape[1]
    axis, pairs = (4, (half, 2)) if is_interleaved else (3, (2, half))
    turning = g.reshape(g.slice(x, 3, 0, 2 * half), (*outer, *pairs))
    first, second = (g.pick(turning, axis, index) for index in (0, 1))
    turned = (
        g.apply(op, g.apply(e.Mul(), a, cos), g.apply(e.Mul(), b, sin))
        for op, a, b in ((e.Sub(), first, second), (e.Add(), second, first))
    )
    y = g.reshape(g.concat([g.unsqueeze(each, axis) for each in turned], axis), (*outer, 2 * half))
    return y if size == 2 * half else g.concat([y, g.slice(x, 3, 2 * half, size)], 3)


@converts("Attention", domain=RUNTIME_DOMAIN)
def attention(node: Context, g: Builder) -> Sequence[Tensor]:
    x, weights, bias = node.operand(0), node.operand(1), node.optional(2)
    projected = (
        g.apply(
            MatMul(bias=bias is not None),
            x,
            g.slice(weights, 1, *part),
            *([g.slice(bias, 0, *part)] if bias else []),
        )
        for part in _projections(node)
    )
    return _self_attention(
        node, g, list(projected), node.optional(3), node.optional(4), node.optional(5)
    )


@converts("QAttention", domain=RUNTIME_DOMAIN)
def quantised_attention(node: Context, g: Builder) -> Sequence[Tensor]:
    x_scale, scale, x_zero, zero = (parameter(node, g, index) for index in (3, 4, 6, 7))
    sums = g.apply(IntegerMatMul(), node.operand(0), node.operand(1), x_zero, zero)
    real = g.apply(e.Mul(), g.cast(sums, DType.FLOAT32), g.apply(e.Mul(), x_scale, scale))
    real = g.apply(e.Add(), real, node.operand(2))
    projected = [g.slice(real, 2, *part) for part in _projections(node)]
    return _self_attention(node, g, projected, node.optional(5), node.optional(8), None)


def _projections(node: Context) -> Iterator[tuple[Dim, Dim]]:
    """The columns of the weights that make the query, the key and the value."""
    weights = node.operand(1).type
    require(node.operand(0).type.rank == 3 and weights.rank == 2, "it needs rank 3, and a matrix")
    start: Dim = 0
    for size in node.integers("qkv_hidden_sizes", ()) or (weights.shape[1] // 3,) * 3:
        yield start, start + size
        start += size


def _self_attention(
    node: Context,
    g: Builder,
    projected: Sequence[Tensor],
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
) -> Sequence[Tensor]:
    _refuse(node, attributes=["do_rotary", "past_present_share_buffer"])
    query, key, value = (split_heads(g, each, node.integer("num_heads")) for each in projected)
    if past:
        key, value = (g.concat([g.pick(past, 0, i), t], 2) for i, t in enumerate((key, value)))
    y = _attend(node, g, (query, key, value), mask, bias)
    return (
        (y, g.concat([g.unsqueeze(each, 0) for each in (key, value)], 0)) if node.wants(1) else [y]
    )


@converts("MultiHeadAttention", domain=RUNTIME_DOMAIN)
def multi_head_attention(node: Context, g: Builder) -> Sequence[Tensor]:
    _refuse(node, inputs={8: "a shared buffer", 9: "beams"})
    if not node.has(2) or node.operand(0).type.rank != 3:
        raise UnsupportedError("its query, key and value are packed. Export them separately.")
    parts = []
    start: Dim = 0
    for x in map(node.operand, range(3)):
        # A key or a value that is already by head has had its bias.
        if x.type.rank == 3:
            stop = start + x.type.shape[2]
            x = g.apply(e.Add(), x, g.slice(node.operand(3), 0, start, stop)) if node.has(3) else x
            x, start = split_heads(g, x, node.integer("num_heads")), stop
        parts.append(x)
    if node.has(6):
        parts[1:] = (g.concat([node.operand(5 + i), parts[i]], 2) for i in (1, 2))
    return _attend(node, g, parts, node.optional(4), node.optional(5)), *parts[1:]


def _attend(
    node: Context, g: Builder, parts: Sequence[Tensor], mask: Tensor | None, bias: Tensor | None
) -> Tensor:
    """`parts` are the query, the key and the value, by head."""
    query, key, value = parts
    scores = attention_scores(g, query, key, _scale(node, query))
    queries, keys = scores.type.shape[2:]
    if bias:
        scores = g.apply(e.Add(), scores, bias)
    if mask:
        hidden = g.constant(node.number("mask_filter_value", -10000.0), scores.type.dtype)
        is_seen = _unmasked(g, mask, scores.type.shape[0], keys)
        scores = g.apply(e.Add(), scores, g.apply(e.Where(), is_seen, 0, hidden))
    if node.flag("unidirectional", False) and queries != 1:
        last = g.apply(e.Add(), positions(g, queries, 2, 4), g.dim_values(keys - queries))
        is_seen = g.apply(e.LessOrEqual(), positions(g, keys, 3, 4), last)
        scores = g.apply(e.Where(), is_seen, scores, -math.inf)
    return join_heads(g, grouped_product(g, g.apply(Softmax(3), scores), value))


def _unmasked(g: Builder, mask: Tensor, batch: Dim, keys: Dim) -> Tensor:
    """A mask has a flag for each key, or each sequence's end, or its end and then its start."""
    if mask.type.rank in (2, 3):
        by_query = mask if mask.type.rank == 3 else g.unsqueeze(mask, 1)
        return g.apply(e.Greater(), g.unsqueeze(by_query, 1), 0)
    if mask.type.shape not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"its mask is {mask.type}. Export it with a flag for each key.")
    key, limits = positions(g, keys, 3, 4), g.along(g.cast(mask, DType.INT64), 0, 4)
    is_seen = g.apply(e.Less(), key, g.slice(limits, 0, 0, batch))
    if mask.type.shape == (batch,):
        return is_seen
    has_begun = g.apply(e.GreaterOrEqual(), key, g.slice(limits, 0, batch, 2 * batch))
    return g.apply(e.And(), is_seen, has_begun)


@converts("GroupQueryAttention", domain=RUNTIME_DOMAIN)
def group_query_attention(node: Context, g: Builder) -> Sequence[Tensor]:
    unknown = {11: "sinks", 12: "a quantised cache", 14: "norms", 15: "norms", 16: "ragged queries"}
    _refuse(node, inputs=unknown, attributes=["sliding_window_cache", "kv_cache_bit_width"])
    if node.integer("smooth_softmax", 0) == 1 or not node.flag("causal", True):
        raise UnsupportedError("it must be causal, with a plain softmax. Export it as Attention.")
    query, key, value = _grouped_heads(node, g)
    batch, _, length, _ = query.type.shape
    # Each sequence's new positions follow its own past, whatever padding the cache has.
    last = g.cast(g.reshape(node.operand(5), (batch,)), DType.INT64)
    starts = g.apply(e.Max(), g.apply(e.Sub(), last, g.dim_values(length - 1)), 0)
    places = g.apply(e.Add(), g.unsqueeze(starts, 1), positions(g, length, 0, 1))
    if node.flag("do_rotary", False):
        turns = node.optional(9) or places, [node.operand(7), node.operand(8)]
        is_interleaved = node.flag("rotary_interleaved", False)
        query, key = (_rotated(g, each, *turns, is_interleaved) for each in (query, key))
    key, value = (_cached(node, g, index, new, starts) for index, new in ((3, key), (4, value)))
    scores = attention_scores(g, query, key, _scale(node, query))
    scores, keys = soft_capped(g, scores, node.number("softcap", 0.0)), key.type.shape[2]
    if bias := node.optional(10):
        scores = g.apply(e.Add(), scores, _lengthened(g, bias, 3, keys))
    age = g.apply(e.Sub(), g.reshape(places, (batch, 1, length, 1)), positions(g, keys, 3, 4))
    is_seen = g.apply(e.GreaterOrEqual(), age, 0)
    if (window := node.integer("local_window_size", -1)) >= 0:
        is_seen = g.apply(e.And(), is_seen, g.apply(e.Less(), age, window))
    weights = g.apply(Softmax(3), g.apply(e.Where(), is_seen, scores, -math.inf))
    return join_heads(g, grouped_product(g, weights, value)), key, value


def _grouped_heads(node: Context, g: Builder) -> Sequence[Tensor]:
    many, few = node.integer("num_heads"), node.integer("kv_num_heads")
    if node.has(1):
        return [split_heads(g, node.operand(i), heads) for i, heads in enumerate((many, few, few))]
    packed, ends = (
        split_heads(g, node.operand(0), many + 2 * few),
        (0, many, many + few, many + 2 * few),
    )
    return [g.slice(packed, 1, start, stop) for start, stop in pairwise(ends)]


def _cached(node: Context, g: Builder, index: int, new: Tensor, starts: Tensor) -> Tensor:
    """A cache either has room for the total length already, or grows to that."""
    past = node.optional(index)
    if past is None or past.type.shape[2] == 0:
        return new
    return g.apply(UpdateCache(2), _lengthened(g, past, 2, node.scalar(6)), new, starts)


def _lengthened(g: Builder, x: Tensor, axis: int, length: Dim) -> Tensor:
    missing, none = maximum(length - x.type.shape[axis], 0), (0,) * x.type.rank
    return x if missing == 0 else g.apply(Pad(none, resized(none, axis, missing)), x)


def _scale(node: Context, query: Tensor) -> float:
    return node.number("scale", 0.0) or 1 / math.sqrt(fixed(query.type.shape[3]))


def _refuse(node: Context, inputs: Mapping[int, str] = {}, attributes: Sequence[str] = ()) -> None:
    used = [what for index, what in inputs.items() if node.has(index)]
    used += [name for name in attributes if node.flag(name, False)]
    if used:
        raise UnsupportedError(
            f"it uses {used[0]}, which is not supported. Use the model from before optimisation."
        )
