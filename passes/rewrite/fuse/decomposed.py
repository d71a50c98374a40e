"""Recognising the operators that exporters write as several."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ir.graph import Node, Tensor
from ir.ops import elementwise as ops
from ir.ops.normalisation import LayerNorm, Softmax
from ir.ops.reduction import Reduce
from passes.rewrite.fuse.polynomial import Expander, is_close, term
from passes.rewrite.fuse.rewriter import Fusion, Rewriter, Rule, either_way, is_plain, scalar


@dataclass(frozen=True)
class _Gated:
    """`op(x) = x * (offset + factor * gate(inner[0] + inner[1] * x + inner[2] * x**2 ...))`."""

    op: ops.Unary
    gate: ops.Unary
    inner: tuple[float, ...]
    offset: float = 0
    factor: float = 1


_ROOT = math.sqrt(2 / math.pi)
_GATED = (
    _Gated(ops.Gelu(), ops.Erf(), (0, math.sqrt(0.5)), 0.5, 0.5),
    _Gated(ops.Gelu(approximate=True), ops.Tanh(), (0, _ROOT, 0, 0.044715 * _ROOT), 0.5, 0.5),
    _Gated(ops.Silu(), ops.Sigmoid(), (0, 1)),
    _Gated(ops.HardSwish(), ops.Clip(0, 6), (3, 1), factor=1 / 6),
    _Gated(ops.HardSwish(), ops.HardSigmoid(1 / 6, 0.5), (0, 1)),
)


def _gated_activation(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    dtype = node.results[0].type.dtype
    outer = Expander(rewriter)
    whole = outer.of_node(node) if dtype.is_float else None
    pair = max(whole, key=len) if whole else ()
    if not whole or len(pair) != 2:
        return
    share = 1e-6 if dtype.bits >= 32 else 4e-3
    for x, gated in (pair, pair[::-1]):
        gate = rewriter.producer(gated, ops.Unary)
        if gate is None or not is_plain(gate):
            continue
        inner = Expander(rewriter)
        argument = inner.of_tensor(gate.operands[0])
        for form in _GATED:
            powers = {(x,) * power: each for power, each in enumerate(form.inner)}
            if (
                _is_same_gate(gate, form.gate, share)
                and is_close(argument, powers, share)
                and is_close(whole, {(x,): form.offset, term(x, gated): form.factor}, share)
            ):
                yield Fusion.of(node, [*outer.nodes, gate, *inner.nodes], form.op, [x])


def _is_same_gate(node: Node, wanted: ops.Unary, share: float) -> bool:
    return type(node.op) is type(wanted) and all(
        math.isclose(getattr(node.op, name), value, rel_tol=share)
        for name, value in vars(wanted).items()
    )


def _layer_norm(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    """`d / sqrt(mean(d * d) + epsilon)`, where `d` may be `x - mean(x)`."""
    if not _is_bare(node) or not node.results[0].type.dtype.is_float:
        return
    for deviation, variance, group in _divisions_by_root(node, rewriter):
        padded, squared = Expander(rewriter), Expander(rewriter)
        terms = padded.of_tensor(variance)
        epsilon = terms.pop((), 0.0)
        if [(len(key), value) for key, value in terms.items()] != [(1, 1)]:
            continue
        mean = rewriter.producer(next(iter(terms))[0])
        if not mean or (axis := _averaged_from(mean)) is None:
            continue
        if squared.of_tensor(mean.operands[0]) != {(deviation, deviation): 1}:
            continue
        group += [*padded.nodes, mean, *squared.nodes]
        op = LayerNorm(axis, epsilon, scale=False, bias=False)
        if centring := _centring(deviation, axis, rewriter):
            yield Fusion.of(node, [*group, *centring], op, centring[0].operands[:1])
        yield Fusion.of(node, group, replace(op, centred=False), [deviation])


def _is_bare(node: Node) -> bool:
    return isinstance(node.op, ops.Binary) and not node.op.activation and is_plain(node)


def _divisions_by_root(
    node: Node, rewriter: Rewriter
) -> Iterator[tuple[Tensor, Tensor, list[Node]]]:
    """The ways to read the node as `a / sqrt(b)`: `a`, `b`, and the other nodes involved."""
    if isinstance(node.op, ops.Div):
        if (root := rewriter.producer(node.operands[1], ops.Sqrt)) and is_plain(root):
            yield node.operands[0], root.operands[0], [root]
        return
    for value, factor in either_way(node):
        inverse = rewriter.producer(factor, (ops.Rsqrt, ops.Reciprocal, ops.Div))
        if inverse is None or not is_plain(inverse):
            continue
        if isinstance(inverse.op, ops.Rsqrt):
            yield value, inverse.operands[0], [inverse]
        elif len(inverse.operands) == 1 or (_is_bare(inverse) and scalar(inverse.operands[0]) == 1):
            root = rewriter.producer(inverse.operands[-1], ops.Sqrt)
            if root and is_plain(root):
                yield value, root.operands[0], [inverse, root]


def _averaged_from(node: Node) -> int | None:
    """The first axis of a mean over the last axes, which it keeps."""
    op = node.op
    if not isinstance(op, Reduce) or op.reduction != "mean" or not op.keep_dims or not op.axes:
        return None
    is_trailing = sorted(op.axes) == list(range(min(op.axes), node.operands[0].type.rank))
    return min(op.axes) if is_trailing and is_plain(node) else None


def _centring(deviation: Tensor, axis: int, rewriter: Rewriter) -> list[Node]:
    difference = rewriter.producer(deviation, ops.Sub)
    if difference is None or not _is_bare(difference):
        return []
    mean = rewriter.producer(difference.operands[1])
    if mean and _averaged_from(mean) == axis and mean.operands[0] is difference.operands[0]:
        return [difference, mean]
    return []


def _layer_norm_affine(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    for value, other in either_way(node):
        norm = rewriter.producer(value)
        if not norm or not isinstance(norm.op, LayerNorm) or not _is_bare(node):
            continue
        op, is_scale = norm.op, isinstance(node.op, ops.Mul)
        if op.bias or (is_scale and op.scale) or not is_plain(norm):
            continue
        shape = value.type.shape[op.axis :]
        ones = other.type.rank - len(shape)
        if other.value is not None and ones > 0 and other.type.shape == (1,) * ones + shape:
            other = rewriter.constant(other.name, other.value[(0,) * ones])
        fused = replace(op, scale=True) if is_scale else replace(op, bias=True)
        yield Fusion.of(node, [norm], fused, (*norm.operands, other), norm)


def _replace_nan(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    """`where(isnan(x), constant, x)`."""
    condition, constant, x = node.operands
    test, value = rewriter.producer(condition, ops.IsNaN), scalar(constant)
    if test and test.operands[0] is x and value is not None and is_plain(node):
        if value == 0:
            yield from _zeroing_softmax(node, [test], x, rewriter)
        yield Fusion.of(node, [test], ops.ReplaceNaN(value), [x])


def _softmax_without_nans(node: Node, rewriter: Rewriter) -> Iterator[Fusion]:
    if node.op == ops.ReplaceNaN(0):
        yield from _zeroing_softmax(node, [], node.operands[0], rewriter)


def _zeroing_softmax(
    node: Node, group: list[Node], x: Tensor, rewriter: Rewriter
) -> Iterator[Fusion]:
    softmax = rewriter.producer(x)
    if softmax and isinstance(softmax.op, Softmax) and is_plain(softmax, node):
        fused = replace(softmax.op, zero_nans=True)
        yield Fusion.of(node, [*group, softmax], fused, softmax.operands, softmax)


RULES: tuple[Rule, ...] = (
    ((ops.Mul, ops.Div, ops.Add), _gated_activation),
    ((ops.Mul, ops.Div), _layer_norm),
    ((ops.Mul, ops.Add), _layer_norm_affine),
    (ops.Where, _replace_nan),
    (ops.ReplaceNaN, _softmax_without_nans),
)
