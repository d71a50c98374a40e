"""Following small integer tensors whose elements are bounded dimensions.

Exporters compute shapes with ordinary operators. Their values are kept here as object arrays of
`Dim`, so that the Reshape at the end of such a chain gets a shape that a plan can use.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ir.build.folding import view_of
from ir.dims import Dim, Expr, bounds, floordiv, maximum, minimum, upper
from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import Op, ViewOp
from ir.ops import elementwise as e
from ir.ops.elementwise import Mod
from ir.ops.movement import Gather
from ir.ops.reduction import Reduce
from ir.ops.views import Concat

_MOST_ELEMENTS = 256
_DTYPES = (DType.BOOL, DType.INT32, DType.INT64)


def _equal(left: Dim, right: Dim) -> bool:
    return left == right or not (left < right or left > right)


def _divide(left: Dim, right: Dim) -> Dim:
    """Rounding toward zero."""
    signs = [-1 if upper(each) <= 0 or each < 0 else 1 for each in (left, right)]
    return floordiv(left * signs[0], right * signs[1]) * signs[0] * signs[1]


_ELEMENTWISE: dict[type[Op], Callable[..., Any]] = {
    e.Add: operator.add,
    e.Sub: operator.sub,
    e.Mul: operator.mul,
    e.Div: _divide,
    Mod: lambda left, right: left - floordiv(left, right) * right,
    e.Neg: operator.neg,
    e.Abs: lambda x: maximum(x, -x),
    e.Max: maximum,
    e.Min: minimum,
    e.Equal: _equal,
    e.Less: operator.lt,
    e.LessOrEqual: operator.le,
    e.Greater: operator.gt,
    e.GreaterOrEqual: operator.ge,
    e.Where: lambda condition, a, b: a if condition else b,
}
_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": maximum,
    "min": minimum,
}


def follow(node: Node, values: Sequence[Array]) -> Sequence[Array] | None:
    """The results as object arrays, or None if they can only be found at run time."""
    if not is_small(node, _DTYPES):
        return None
    try:
        results = follow_op(node.op, [value.astype(object) for value in values])
    except UnsupportedError:
        # A comparison whose answer depends on the dimension's value.
        return None
    if results is None:
        return None
    return [
        np.asarray(value, object).reshape(each.type.static_shape)
        for value, each in zip(results, node.results, strict=True)
    ]


def is_small(node: Node, dtypes: Sequence[DType]) -> bool:
    return all(
        each.dtype in dtypes and each.is_static and each.size <= _MOST_ELEMENTS
        for each in (*node.operand_types, *node.result_types)
    )


def is_symbolic(value: Array) -> bool:
    return any(isinstance(each, Expr) for each in value.flat)


def follow_op(op: Op, values: list[Array]) -> Sequence[Any] | None:
    if type(op) in _ELEMENTWISE:
        return [np.frompyfunc(_ELEMENTWISE[type(op)], len(values), 1)(*values)]
    match op:
        case ViewOp():
            return view_of(op, values[0].copy())
        case Concat(axis):
            return [np.concatenate(values, axis)]
        case Gather(axis, 0) if not is_symbolic(values[1]):
            return [np.take(values[0], values[1].astype(np.int64), axis)]
        case e.Cast(DType.BOOL):
            return [np.frompyfunc(lambda x: not _equal(x, 0), 1, 1)(values[0])]
        case e.Cast(dtype):
            limits = np.iinfo(dtype.numpy)
            ends = [end for each in values[0].flat for end in bounds(each)]
            return values if all(limits.min <= end <= limits.max for end in ends) else None
        case Reduce(kind, axes) if kind in _REDUCTIONS and len(axes) == values[0].ndim:
            return [reduce(_REDUCTIONS[kind], values[0].flat)]
    return None
