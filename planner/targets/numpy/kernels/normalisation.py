"""Softmax and layer normalisation: a few passes over as many rows as the cache holds."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ir.dtypes import Array
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.ops.normalisation import LayerNorm, Softmax
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.formulas import working_type
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.scratch import (
    CACHE_BYTES,
    Scratch,
    blocks,
    scratch_range,
    scratch_size,
)
from planner.targets.numpy.strided import TEMPORARY_BYTES, copy_calls

# So that a temporary value for each row is small.
_MOST_ROWS = 2048

Rows = Callable[..., None]
"""Called with some rows, their result, which may be the same array, an array for one statistic
of each row, and the node's other operands."""


def _row_kernel(node: Node, axes: range, compute: Rows) -> Kernel:
    """A row is the elements along `axes`, which `compute` sees as the last ones."""
    x = node.operands[0].type
    wide = working_type(x.dtype)
    if wide.kind != "f":
        raise UnsupportedError(f"no kernel normalises {x.dtype}. Cast it to a float first")
    others = [axis for axis in range(x.rank) if axis not in axes]
    length = math.prod(x.static_shape[axis] for axis in axes)
    staged = length if wide != x.dtype.numpy else 0
    most_rows = min(max(CACHE_BYTES // 2 // max(length * wide.itemsize, 1), 16), _MOST_ROWS)

    def need(rows: int) -> int:
        return scratch_size(rows, wide) + scratch_size(rows * staged, wide)

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        values, out = (a.transpose(*others, *axes)[None] for a in (operands[0], results[0]))
        if np.may_share_memory(values, out):
            yield from copy_calls(values, out)
            values = out
        fitting = bisect_right(range(1, most_rows + 1), scratch.size, key=need)
        for block in blocks(out.shape[: -len(axes)], fitting):
            room, part = Scratch(scratch), out[block]
            statistic = room.take((*part.shape[: -len(axes)], *(1,) * len(axes)), wide)
            source, result = part if values is out else values[block], part
            if staged:
                result = room.take(part.shape, wide)
                yield from copy_calls(source, result)
                source = result
            yield partial(compute, source, result, statistic, *operands[1:])
            yield from copy_calls(result, part)

    rows = min(math.prod(x.static_shape[axis] for axis in others), most_rows)
    scratch_needs = scratch_range(node, need(1), need(rows))
    contract = Contract(
        reads=any_strides,
        writes=any_strides,
        in_place=() if node.operands[0] in node.operands[1:] else (0,),
        interleaves=all(each.is_constant for each in node.operands[1:]),
        **scratch_needs,
    )
    return Kernel(contract, binder(work))


@kernel(Softmax)
@shared
def _softmax_kernel(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Softmax)
    return _row_kernel(node, range(op.axis, op.axis + 1), partial(_softmax, op))


def _softmax(op: Softmax, x: Array, out: Array, statistic: Array) -> None:
    if op.beta != 1:
        x = np.multiply(x, op.beta, out)
    np.maximum.reduce(x, -1, out=statistic, keepdims=True)
    np.subtract(x, statistic, out)
    if op.log:
        _log_sum_exp(out, statistic)
        out -= statistic
    else:
        np.exp(out, out)
        np.add.reduce(out, -1, out=statistic, keepdims=True)
        out *= np.divide(1, statistic, statistic)
    # One NaN in a row makes all of it NaN, and its statistic too.
    if op.zero_nans and math.isnan(statistic.sum()):
        np.copyto(out, 0, where=np.isnan(statistic))


def _log_sum_exp(x: Array, total: Array) -> None:
    """Of rows whose largest value is 0. They can't hold their own exponentials, so it takes
    small pieces. The largest's 1 is left out of the sum, since it would swamp tiny terms.
    """
    peaks = np.full_like(total, -1)
    total.fill(0)
    for block in blocks(x.shape, TEMPORARY_BYTES // 2 // x.itemsize):
        is_peak = x[block] == 0
        terms = np.exp(x[block])
        terms -= is_peak
        total[block[:-1]] += terms.sum(-1, keepdims=True)
        peaks[block[:-1]] += is_peak.sum(-1, total.dtype, keepdims=True)
    total += peaks
    np.log1p(total, total)


@kernel(LayerNorm)
@shared
def _layer_norm_kernel(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, LayerNorm)
    return _row_kernel(node, range(op.axis, node.operands[0].type.rank), partial(_layer_norm, op))


def _layer_norm(op: LayerNorm, x: Array, out: Array, statistic: Array, *affine: Array) -> None:
    # The rows have one more leading axis than the node's operand.
    axes = tuple(range(op.axis + 1, x.ndim))
    length = x.size // statistic.size
    if op.centred:
        np.add.reduce(x, axes, out=statistic, keepdims=True)
        statistic /= length
        x = np.subtract(x, statistic, out)
    squares = statistic.squeeze(axes)
    if len(axes) == 1:
        np.vecdot(x, x, squares)
    else:
        every = list(range(x.ndim))
        np.einsum(x, every, x, every, every[: axes[0]], out=squares)
    statistic /= length
    statistic += op.epsilon
    np.multiply(x, np.divide(1, np.sqrt(statistic, statistic), statistic), out)
    if op.scale:
        out *= affine[0]
    if op.bias:
        out += affine[-1]
