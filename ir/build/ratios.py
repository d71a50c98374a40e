"""Following bounded dimensions through floats, as in `int(floor(float(height) * 1.5))`.

A value is followed only while exact arithmetic is sure to agree with float32's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ir.build.symbolic import follow_op, is_small
from ir.dims import Dim, Expr, bounds, ceildiv, fixed, lower
from ir.dtypes import Array, DType
from ir.errors import UnsupportedError
from ir.graph import Node
from ir.op import Op, ViewOp
from ir.ops.elementwise import Add, Cast, Ceil, Div, Floor, Mul, Sub
from ir.ops.views import Concat

_DTYPES = (DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64)
_EXACT = 1 << 23


@dataclass(frozen=True)
class Ratio:
    above: Dim
    below: int

    def __post_init__(self) -> None:
        if not 0 < self.below < _EXACT or max(map(abs, bounds(self.above))) >= _EXACT:
            raise UnsupportedError("float32 may round it")

    @staticmethod
    def of(value: "Ratio | Dim | float") -> "Ratio":
        if isinstance(value, Ratio):
            return value
        if isinstance(value, float) and not math.isfinite(value):
            raise UnsupportedError("it is not finite")
        return (
            Ratio(value, 1)
            if isinstance(value, Expr)
            else Ratio(*Fraction(value).as_integer_ratio())
        )

    @property
    def is_rounded(self) -> bool:
        """Such a quotient still has the right floor and ceiling, but further arithmetic may not."""
        return self.below.bit_count() > 1


def _truncate(x: Ratio) -> Dim:
    if lower(x.above) < 0:
        raise UnsupportedError("it may be negative")
    return x.above // x.below


_FUNCTIONS: dict[type[Op], Callable[..., Ratio]] = {
    Add: lambda a, b: Ratio(a.above * b.below + b.above * a.below, a.below * b.below),
    Sub: lambda a, b: Ratio(a.above * b.below - b.above * a.below, a.below * b.below),
    Mul: lambda a, b: Ratio(a.above * b.above, a.below * b.below),
    Div: lambda a, b: Ratio(a.above * b.below, a.below * fixed(b.above)),
    Floor: lambda x: Ratio(x.above // x.below, 1),
    Ceil: lambda x: Ratio(ceildiv(x.above, x.below), 1),
}


def follow_ratios(node: Node, values: Sequence[Array]) -> Array | None:
    """The only result: ratios if it is a float, and dimensions if it is an integer."""
    if len(node.results) != 1 or not is_small(node, _DTYPES):
        return None
    try:
        ratios = [_map(Ratio.of, value.astype(object)) for value in values]
        result = _follow(node.op, ratios, node.results[0].type.dtype)
    except UnsupportedError:
        return None
    return None if result is None else result.reshape(node.results[0].type.static_shape)


def _follow(op: Op, ratios: list[Array], dtype: DType) -> Array | None:
    if isinstance(op, Cast):
        return ratios[0] if dtype.is_float else _map(_truncate, ratios[0])
    if not dtype.is_float:
        return None
    if isinstance(op, ViewOp | Concat):
        moved = follow_op(op, ratios)
        return moved[0] if moved else None
    is_rounded = any(each.is_rounded for array in ratios for each in array.flat)
    if type(op) not in _FUNCTIONS or (is_rounded and not isinstance(op, Floor | Ceil)):
        return None
    return _map(_FUNCTIONS[type(op)], *ratios)


def _map(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
