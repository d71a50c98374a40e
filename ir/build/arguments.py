"""Checks on what users hand to the builder, so that a slip is named where it is made."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ir.dims import Dim, Expr
from ir.dtypes import Array, DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.op import Op


def as_tensor(given: object) -> Tensor:
    if not isinstance(given, Tensor):
        raise GraphError(
            f"{_shown(given)} is not a tensor. Give what input(), constant() or a layer returns."
        )
    return given


def as_tensors(what: str, given: object) -> list[Tensor]:
    return [as_tensor(each) for each in _items(what, given)]


def as_int(what: str, given: object) -> int:
    if not isinstance(given, Integral):
        raise GraphError(f"{what} is {_shown(given)}. Give one whole number.")
    return int(given)


def as_ints(what: str, given: object) -> tuple[int, ...]:
    return tuple(as_int(f"one of {what}", each) for each in _items(what, given))


def as_dim(what: str, given: object) -> Dim:
    if not isinstance(given, Integral | Expr):
        raise GraphError(
            f"{what} is {_shown(given)}. "
            "Give a whole number, or planner.bounded_dim(name, low, high) for one that varies."
        )
    return given if isinstance(given, Expr) else int(given)


def as_shape(what: str, given: object) -> tuple[Dim, ...]:
    return tuple(as_dim(f"a dimension of {what}", each) for each in _items(what, given))


def as_op(given: object) -> Op:
    if not isinstance(given, Op):
        raise GraphError(
            f"{_shown(given)} is not an operator. Give one such as planner.ops.Relu()."
        )
    return given


def as_array(given: ArrayLike, dtype: DType | None) -> Array:
    """With no copy, if it has the dtype. Floats may round, but no other value may change."""
    try:
        array = np.asarray(given)
        if dtype is None or array.dtype == dtype.numpy:
            return array
        with np.errstate(invalid="ignore"):
            converted = array.astype(dtype.numpy)
        is_exact = dtype.is_integer or dtype is DType.BOOL
        if not is_exact or np.array_equal(converted, array):
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    raise GraphError(
        f"{_shown(given)} can't be a constant of {dtype or 'any dtype'}. "
        "Give an array of values that its dtype holds."
    )


def _items(what: str, given: object) -> list[object]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise GraphError(f"{what} is {_shown(given)}. Give a list.")
    return list(given)


def _shown(given: object) -> str:
    return (
        f"tensor {given.name}" if isinstance(given, Tensor) else " ".join(repr(given).split())[:60]
    )
