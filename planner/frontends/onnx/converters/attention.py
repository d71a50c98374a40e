"""Attention, written out so that the keys and values of a cache are never scaled or repeated."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from ir.dims import Dim, fixed, upper
from ir.dtypes import DType
from ir.graph import Tensor
from ir.op import require
from ir.ops import elementwise as e
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.normalisation import Softmax
from ir.ops.reduction import Reduce
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.converters.constants import positions
from planner.frontends.onnx.registry import converts

_MASK, _PAST_KEY, _PAST_VALUE, _LENGTHS = 3, 4, 5, 6


@converts("Attention")
def attention(node: Context, g: Builder) -> Sequence[Tensor]:
    require(node.has(_PAST_KEY) == node.has(_PAST_VALUE), "it needs both past inputs, or neither")
    query = _by_head(node, g, 0, "q_num_heads")
    key, value = (_by_head(node, g, index, "kv_num_heads") for index in (1, 2))
    if node.has(_PAST_KEY):
        key = g.concat([node.operand(_PAST_KEY), key], 2)
        value = g.concat([node.operand(_PAST_VALUE), value], 2)
    dtype = query.type.dtype

    scale = node.number("scale", 1 / math.sqrt(fixed(query.type.shape[3])))
    raw = attention_scores(g, query, key, scale)
    capped = soft_capped(g, raw, node.number("softcap"))
    masked = _masked(node, g, capped)
    precise = g.cast(masked, node.dtype("softmax_precision", dtype))
    weights = g.cast(_softmax(g, precise, may_be_empty=masked is not capped), dtype)

    y = g.cast(grouped_product(g, g.cast(weights, value.type.dtype), value), dtype)
    if node.operand(0).type.rank == 3:
        y = join_heads(g, y)
    stage = node.integer("qk_matmul_output_mode")
    require(0 <= stage <= 3, "its qk_matmul_output_mode must be from 0 to 3")
    return y, key, value, (raw, capped, masked, weights)[stage]


def _by_head(node: Context, g: Builder, index: int, attribute: str) -> Tensor:
    """An operand as `[batch, head, position, size]`."""
    x = node.operand(index)
    require(x.type.rank == node.operand(0).type.rank in (3, 4), "it needs inputs of rank 3, or 4")
    return x if x.type.rank == 4 else split_heads(g, x, node.integer(attribute))


def split_heads(g: Builder, x: Tensor, heads: Dim) -> Tensor:
    require(x.type.rank == 3 and upper(heads) > 0, "it needs [batch, position, size], and heads")
    batch, length, hidden = x.type.shape
    return g.transpose(g.reshape(x, (batch, length, heads, hidden // heads)), (0, 2, 1, 3))


def join_heads(g: Builder, x: Tensor) -> Tensor:
    batch, heads, length, size = x.type.shape
    return g.reshape(g.transpose(x, (0, 2, 1, 3)), (batch, length, heads * size))


def soft_capped(g: Builder, x: Tensor, cap: float) -> Tensor:
    return g.apply(e.Mul(), g.apply(e.Tanh(), g.apply(e.Div(), x, cap)), cap) if cap > 0 else x


def attention_scores(g: Builder, query: Tensor, key: Tensor, scale: float) -> Tensor:
    if query.type.dtype.bits == 16:
        # ONNX shares the scale between both sides, so that 16 bits neither overflow nor vanish.
        scale = math.sqrt(scale)
        key = g.apply(e.Mul(), key, scale)
    return grouped_product(g, g.apply(e.Mul(), query, scale), g.transpose(key, (0, 1, 3, 2)))


def grouped_product(g: Builder, many: Tensor, few: Tensor) -> Tensor:
    """Each head of `few` serves a run of the heads of `many`."""
    (batch, heads, rows, inner), groups = many.type.shape, few.type.shape[1]
    if groups in (1, heads):
        return g.apply(MatMul(), many, few)
    grouped = g.reshape(many, (batch, groups, heads // groups, rows, inner))
    y = g.apply(MatMul(), grouped, g.unsqueeze(few, 2))
    return g.reshape(y, (batch, heads, rows, few.type.shape[3]))


def _masked(node: Context, g: Builder, scores: Tensor) -> Tensor:
    shape = scores.type.shape
    conditions = list(_visibility(node, g, shape[2], shape[3]))
    if mask := node.optional(_MASK):
        is_bool = mask.type.dtype is DType.BOOL
        if (missing := shape[3] - mask.type.shape[-1]) != 0:
            none = (0,) * mask.type.rank
            mask = g.apply(Pad(none, (*none[1:], missing), value=0 if is_bool else -math.inf), mask)
        if is_bool:
            conditions.append(mask)
        else:
            scores = g.apply(e.Add(), scores, g.cast(mask, scores.type.dtype))
    if conditions:
        is_visible = reduce(lambda a, b: g.apply(e.And(), a, b), conditions)
        scores = g.apply(e.Where(), is_visible, scores, -math.inf)
    require(scores.type.shape == shape, f"its mask must broadcast to {list(shape)}")
    return scores


def _visibility(node: Context, g: Builder, queries: Dim, keys: Dim) -> Iterator[Tensor]:
    """The conditions that positions alone put on which keys a query sees."""
    key = positions(g, keys, 3, 4)
    past = node.optional(_PAST_KEY)
    offset = g.dim_values(past.type.shape[2] if past else 0)
    if node.has(_LENGTHS):
        require(not past, "it can't have both past inputs and lengths")
        lengths = g.along(node.operand(_LENGTHS), 0, 4)
        offset = g.apply(e.Sub(), lengths, g.dim_values(queries))
        yield g.apply(e.Less(), key, lengths)
    query = g.apply(e.Add(), positions(g, queries, 2, 4), offset)
    left, right = node.integer("left_window_size", -1), node.integer("right_window_size", -1)
    if node.flag("is_causal"):
        right = 0
    if left >= 0:
        yield g.apply(e.GreaterOrEqual(), key, g.apply(e.Sub(), query, left))
    if right >= 0:
        yield g.apply(e.LessOrEqual(), key, g.apply(e.Add(), query, right))


def _softmax(g: Builder, x: Tensor, may_be_empty: bool) -> Tensor:
    """A query that sees no key gets zeros."""
    if x.type.dtype.bits > 16:
        return g.apply(Softmax(3, zero_nans=may_be_empty), x)
    # ONNX states the precision of this softmax, and the fused kernel would work in float32.
    powers = g.apply(e.Exp(), g.apply(e.Sub(), x, g.apply(Reduce("max", (3,)), x)))
    weights = g.apply(e.Div(), powers, g.apply(Reduce("sum", (3,)), powers))
    return g.apply(e.ReplaceNaN(), weights) if may_be_empty else weights
