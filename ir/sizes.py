"""Running code that was written for fixed shapes on bounded dimensions, once for all their values.

A `Size` stands in for an int. Arithmetic on it builds a formula. A comparison is answered if the
answer is the same throughout a `Case`, which is a range for each dimension. If it isn't, `by_cases`
splits the range where the answer changes, and runs the code again on each part. So whatever the
code makes in a case is right for every value in that case.

The one exception is equality with anything but 0 and 1: two different formulas count as unequal,
even if they meet at some values. Code asks that to find a shortcut, which it then doesn't take.
"""

from __future__ import annotations

import copy
import operator
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from ir.dims import (
    FUNCTIONS,
    Applied,
    Bounds,
    Dim,
    Expr,
    Monomial,
    Symbol,
    bounds,
    product,
    symbols,
)
from ir.errors import UnsupportedError
from ir.graph import Graph, Node, Tensor
from ir.types import Quantisation, TensorType

MOST_CASES = 256

T = TypeVar("T")


@dataclass(frozen=True)
class Case:
    """Narrower bounds for some dimensions. The others keep their own."""

    narrowed: tuple[Symbol, ...] = ()

    def symbol(self, dim: Symbol) -> Symbol:
        return next((each for each in self.narrowed if each.name == dim.name), dim)

    def within(self, dim: Symbol, low: int, high: int) -> Case:
        others = (each for each in self.narrowed if each.name != dim.name)
        return Case(tuple(sorted((*others, Symbol(dim.name, low, high)), key=str)))

    def bounds(self, dim: Dim) -> Bounds:
        """Inclusive. They are tighter than the dimension's own, for a formula such as `n*m - n`."""
        return _bounds(dim, self) if isinstance(dim, Expr) else (dim, dim)

    def size(self, dim: Dim) -> int:
        """What stands in for the dimension. It passes for an int, with the type checker too."""
        return cast(int, _size(dim, self)) if isinstance(dim, Expr) else dim

    def node(self, node: Node) -> Node:
        """With a `Size` for each bounded dimension. Sub-graphs stay as they are."""
        tensors = {each: self._tensor(each) for each in (*node.operands, *node.results)}
        operands, results = ((*map(tensors.__getitem__, t),) for t in (node.operands, node.results))
        return replace(node, op=self._field(node.op), operands=operands, results=results)

    def _tensor(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.type.is_static else replace(tensor, type=self._field(tensor.type))

    def _field(self, value: Any) -> Any:
        if isinstance(value, Expr):
            return self.size(value)
        if isinstance(value, TensorType):
            return _sized_type(value, self)
        if isinstance(value, tuple):
            changed = [self._field(item) for item in value]
            return value if all(map(operator.is_, changed, value)) else tuple(changed)
        if not is_dataclass(value) or isinstance(value, type | Graph | Quantisation):
            return value
        sized = value
        for each in fields(value):
            if (new := self._field(old := getattr(value, each.name))) is not old:
                # The record's own checks passed on the formulas, and would refuse a stand-in.
                sized = copy.copy(sized)
                object.__setattr__(sized, each.name, new)
        return sized


class Undecided(BaseException):
    """The answer differs within the case. No handler of errors may take this for one."""

    def __init__(self, dim: Expr, is_decided: Callable[[int, int], bool]) -> None:
        self.dim, self.is_decided = dim, is_decided


class Size:
    """Get one from `Case.size`."""

    __slots__ = ("_hash", "_results", "bounds", "case", "dim")

    def __init__(self, dim: Expr, case: Case) -> None:
        self.dim, self.case, self.bounds = dim, case, case.bounds(dim)
        self._hash = hash((dim, case))
        self._results: dict[tuple[object, ...], int] = {}

    def _apply(self, function: Callable[[Dim, Dim], Dim], other: Any, swap: bool = False) -> Any:
        # A model repeats its layers, and formulas are slow to work with.
        is_size = isinstance(other, Size)
        if not is_size and not hasattr(other, "__index__"):
            return function(*(int(self), other)[:: -1 if swap else 1])
        key = (function, swap, is_size, other)
        if key not in self._results:
            pair = (self.dim, other.dim if is_size else int(other))[:: -1 if swap else 1]
            self._results[key] = self.case.size(function(*pair))
        return self._results[key]

    def __add__(self, other: Any) -> Any:
        return self._apply(operator.add, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, tuple | list):
            return other * int(self)
        return self._apply(operator.mul, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self._apply(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._apply(operator.sub, other, swap=True)

    def __floordiv__(self, other: Any) -> Any:
        return self._apply(operator.floordiv, _as_divisor(self.dim, other))

    def __rfloordiv__(self, other: Any) -> Any:
        return other // int(self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other % int(self)

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __lt__(self, other: Any) -> bool:
        return _is_positive(other - self)

    def __gt__(self, other: Any) -> bool:
        return _is_positive(self - other)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self is other or (self.case == other.case and self.dim == other.dim)
        if not isinstance(other, int):
            return False
        if other in (0, 1):
            return not self < other and not self > other
        return self.bounds == (other, other)

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        if self.bounds[0] != self.bounds[1]:
            raise Undecided(self.dim, operator.eq)
        return self.bounds[0]

    def __repr__(self) -> str:
        return repr(self.dim)


def dim_of(size: int) -> Dim:
    """The formula that a stand-in has, or else the int itself."""
    return size.dim if isinstance(size, Size) else operator.index(size)


def largest(size: int) -> int:
    """What a stand-in can be in any case, for a choice that must not differ between cases."""
    return bounds(dim_of(size))[1]


class Split(NamedTuple):
    """The cases in which a dimension is at most `limit`, and those in which it is above."""

    dim: Symbol
    limit: int
    below: Split | Outcome[Any]
    above: Split | Outcome[Any]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    case: Case
    value: T


def by_cases(work: Callable[[Case], T], case: Case) -> Split | Outcome[T]:
    """What `work` gives, in as few parts of the case as it needs to tell apart."""
    budget = iter(range(MOST_CASES - 1))

    def explore(case: Case) -> Split | Outcome[T]:
        try:
            return Outcome(case, work(case))
        except Undecided as question:
            dim, limit = _split_point(case, question)
        if next(budget, None) is None:
            raise UnsupportedError(
                f"it works in another way for each value of {dim.name}. Fix that with "
                f"--dim {dim.name}=N, or bound it to fewer than {MOST_CASES} values."
            )
        below, above = case.within(dim, dim.low, limit), case.within(dim, limit + 1, dim.high)
        return Split(dim, limit, explore(below), explore(above))

    return explore(case)


def outcomes(tree: Split | Outcome[T]) -> Iterator[Outcome[T]]:
    if isinstance(tree, Outcome):
        yield tree
    else:
        yield from (*outcomes(tree.below), *outcomes(tree.above))


def _split_point(case: Case, question: Undecided) -> tuple[Symbol, int]:
    """The end of the longest run of a dimension's least or greatest values that has one answer."""
    ranges = map(case.symbol, sorted(symbols(question.dim), key=str))
    dims = [dim for dim in ranges if dim.low < dim.high]

    def is_decided(dim: Symbol, low: int, high: int) -> bool:
        return question.is_decided(*case.within(dim, low, high).bounds(question.dim))

    if question.is_decided is not operator.eq:
        for dim in dims:
            limits = range(dim.low, dim.high)
            if count := bisect_left(limits, True, key=lambda at: not is_decided(dim, dim.low, at)):
                return dim, limits[count - 1]
            first = bisect_left(limits, True, key=lambda at: is_decided(dim, at + 1, dim.high))
            if first < len(limits):
                return dim, limits[first]
    widest = max(dims, key=lambda dim: dim.high - dim.low)
    return widest, (widest.low + widest.high) // 2


def _is_positive(size: Any) -> bool:
    if not isinstance(size, Size):
        return bool(size > 0)
    if size.bounds[0] <= 0 < size.bounds[1]:
        raise Undecided(size.dim, lambda low, high: not low <= 0 < high)
    return size.bounds[0] > 0


def _as_divisor(dividend: Dim, divisor: Any) -> Any:
    """A formula can't be divided by one that may be zero in another case, unless it is a factor."""
    if isinstance(divisor, Size):
        try:
            dividend // divisor.dim
        except UnsupportedError:
            return int(divisor)
    return divisor


class _SizedType(TensorType):
    __slots__ = ()

    def __post_init__(self) -> None:
        is_static = not any(isinstance(dim, Size) for dim in self.shape)
        object.__setattr__(self, "is_static", is_static)
        object.__setattr__(self, "nbytes", (product(self.shape) * self.dtype.bits + 7) // 8)

    def with_dtype(self, dtype: Any) -> TensorType:
        return _SizedType(dtype, self.shape)


@lru_cache(maxsize=4096)
def _sized_type(kind: TensorType, case: Case) -> TensorType:
    if kind.is_static:
        return kind
    return _SizedType(kind.dtype, tuple(map(case.size, kind.shape)), kind.quantisation)


@lru_cache(maxsize=1 << 14)
def _size(dim: Expr, case: Case) -> Size:
    return Size(dim, case)


@lru_cache(maxsize=1 << 14)
def _bounds(dim: Expr, case: Case) -> Bounds:
    """Each factor is its least value plus a rest, and the formula is multiplied out in the rests.

    A rest is never negative, so terms that cancel at the least values cancel in the bounds too.
    """
    ranges = {
        factor: _factor_bounds(factor, case) for factors, _ in dim.terms for factor in factors
    }
    terms: dict[Monomial, int] = {}
    for factors, coefficient in dim.terms:
        for rests, share in _multiplied_out(factors, ranges).items():
            terms[rests] = terms.get(rests, 0) + coefficient * share
    least = terms.pop((), 0)
    reaches = [
        coefficient * cast(int, product(ranges[f][1] - ranges[f][0] for f in rests))
        for rests, coefficient in terms.items()
    ]
    return least + sum(min(r, 0) for r in reaches), least + sum(max(r, 0) for r in reaches)


def _multiplied_out(
    factors: Monomial, ranges: Mapping[Symbol | Applied, Bounds]
) -> dict[Monomial, int]:
    terms: dict[Monomial, int] = {(): 1}
    for factor in factors:
        grown: dict[Monomial, int] = {}
        for rests, coefficient in terms.items():
            grown[rests] = grown.get(rests, 0) + coefficient * ranges[factor][0]
            grown[*rests, factor] = grown.get((*rests, factor), 0) + coefficient
        terms = grown
    return terms


def _factor_bounds(factor: Symbol | Applied, case: Case) -> Bounds:
    if isinstance(factor, Symbol):
        return case.symbol(factor).bounds
    apply = FUNCTIONS[factor.function]
    lefts, rights = case.bounds(factor.left), case.bounds(factor.right)
    corners = [cast(int, apply(left, right)) for left in lefts for right in rights]
    return min(corners), max(corners)
