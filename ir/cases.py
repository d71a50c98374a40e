"""Running code that was written for fixed shapes on bounded dimensions, once for all their values.

A `Size` stands in for an int. Arithmetic on it builds a formula. A comparison is answered if the
answer is the same throughout a `Case`, which is a part of the dimensions' ranges. If it isn't,
`by_cases` splits the case where the answer changes, and runs the code again on each part. So
whatever the code finds in a case is true for every value in that case.

The one exception is equality with anything but 0 and 1: two formulas that meet only at some values
count as unequal. Code asks that to find a shortcut, which it then doesn't take.
"""

from __future__ import annotations

import itertools
import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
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
    symbols,
)
from ir.errors import UnsupportedError

MOST_CASES = 256

T = TypeVar("T")


@dataclass(frozen=True)
class Case:
    """Narrower bounds for some formulas, most often for single dimensions."""

    narrowed: frozenset[tuple[Expr, Bounds]] = frozenset()

    @cached_property
    def known(self) -> dict[Expr, Bounds]:
        return dict(self.narrowed)

    def within(self, dim: Expr, low: int, high: int) -> Case:
        return Case(frozenset({**self.known, dim: (low, high)}.items()))

    def bounds(self, dim: Dim) -> Bounds:
        """Inclusive. They are tighter than the dimension's own, for a formula such as `n*m - n`."""
        return _bounds(dim, self) if isinstance(dim, Expr) else (dim, dim)

    def size(self, dim: Dim) -> int:
        """What stands in for the dimension. It passes for an int, with the type checker too."""
        return cast(int, _size(dim, self)) if isinstance(dim, Expr) else dim


class Undecided(BaseException):
    """The answer differs within the case. No handler of errors may take this for one."""

    def __init__(self, dim: Expr, wants_value: bool = False) -> None:
        """The question is whether `dim` is above zero, or else what its value is."""
        self.dim, self.wants_value = dim, wants_value


class Size:
    """Get one from `Case.size`."""

    __slots__ = ("_hash", "_results", "bounds", "case", "dim")

    def __init__(self, dim: Expr, case: Case) -> None:
        self.dim, self.case, self.bounds = dim, case, case.bounds(dim)
        # Never an int's hash: a cache must not answer an int with a formula.
        self._hash = hash((self.bounds, case))
        self._results: dict[tuple[object, ...], int] = {}

    def _apply(self, function: Callable[[Any, Any], Any], other: Any, swap: bool = False) -> Any:
        order = -1 if swap else 1
        if not isinstance(other, int | Size | Integral):
            return function(*(int(self), other)[::order])
        # A model repeats its layers, and formulas are slow to work with.
        key = (function, swap, dim_of(cast(int, other)))
        if key not in self._results:
            self._results[key] = self.case.size(function(*(self.dim, key[2])[::order]))
        return self._results[key]

    def __add__(self, other: Any) -> Any:
        return self._apply(operator.add, other)

    def __mul__(self, other: Any) -> Any:
        return self._apply(operator.mul, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self._apply(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._apply(operator.sub, other, swap=True)

    def __floordiv__(self, other: Any) -> Any:
        try:
            return self._apply(operator.floordiv, other)
        except UnsupportedError:
            # No formula divides by what may be zero, though that is in another case.
            return self // int(other)

    def __rfloordiv__(self, other: Any) -> Any:
        try:
            return self._apply(operator.floordiv, other, swap=True)
        except UnsupportedError:
            return other // int(self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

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
            return self is other or (self.case == other.case and span(self - other) == (0, 0))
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
            raise Undecided(self.dim, wants_value=True)
        return self.bounds[0]

    def bit_length(self) -> int:
        return next(bits for bits in itertools.count() if abs(self) < 1 << bits)

    def __repr__(self) -> str:
        return repr(self.dim)


def dim_of(size: int) -> Dim:
    """The formula that a stand-in has, or else the int itself."""
    return size.dim if isinstance(size, Size) else operator.index(size)


def span(size: int) -> Bounds:
    """The least and the most that it is in its case. Asking this splits no case."""
    return size.bounds if isinstance(size, Size) else (size, size)


def largest(size: int) -> int:
    """The most that it is in any case, for a choice that must not differ between them."""
    return bounds(dim_of(size))[1]


class CaseSplit(NamedTuple):
    """The cases in which a formula is at most `limit`, and those in which it is above."""

    dim: Expr
    limit: int
    below: CaseSplit | Outcome[Any]
    above: CaseSplit | Outcome[Any]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    case: Case
    value: T


def by_cases(work: Callable[[Case], T], case: Case) -> CaseSplit | Outcome[T]:
    """What `work` gives, in as few parts of the case as it needs to tell apart."""
    budget = iter(range(MOST_CASES - 1))

    def explore(case: Case) -> CaseSplit | Outcome[T]:
        try:
            return Outcome(case, work(case))
        except Undecided as question:
            dim, limit = _split_point(case, question)
        if next(budget, None) is None:
            name = min(each.name for each in symbols(dim))
            raise UnsupportedError(
                f"it works in another way for each value of {name}. Fix that with "
                f"--dim {name}=N, or bound it to fewer values."
            )
        low, high = case.bounds(dim)
        below, above = case.within(dim, low, limit), case.within(dim, limit + 1, high)
        return CaseSplit(dim, limit, explore(below), explore(above))

    return explore(case)


def _split_point(case: Case, question: Undecided) -> tuple[Expr, int]:
    """A dimension's range is split if that decides the question, since the parts are then exact."""
    dims = [_alone(each) for each in sorted(symbols(question.dim), key=str)]
    dims = [dim for dim in dims if operator.lt(*case.bounds(dim))]

    def is_decided(dim: Expr, low: int, high: int) -> bool:
        least, most = case.within(dim, low, high).bounds(question.dim)
        return not least <= 0 < most

    if not question.wants_value:
        for dim in dims:
            low, high = case.bounds(dim)
            if low <= 1 and (is_decided(dim, low, low) or is_decided(dim, low + 1, high)):
                return dim, low
        if len(dims) == 1:
            limits = range(low, high)
            count = bisect_left(limits, True, key=lambda at: not is_decided(dim, low, at))
            return dim, limits[max(count - 1, 0)]
    core, scale, constant = _core(question.dim)
    if question.wants_value:
        return core, sum(case.bounds(core)) // 2
    return core, -constant // scale if scale > 0 else (constant - 1) // -scale


def _is_positive(size: Any) -> bool:
    least, most = span(size)
    if least <= 0 < most:
        raise Undecided(size.dim)
    return bool(least > 0)


def _alone(factor: Symbol | Applied) -> Expr:
    return Expr((((factor,), 1),))


def _core(dim: Expr) -> tuple[Expr, int, int]:
    """The formula as `core * scale + constant`, with one core for all its multiples."""
    varying = [(factors, coefficient) for factors, coefficient in dim.terms if factors]
    scale = math.gcd(*(each for _, each in varying)) * (1 if varying[0][1] > 0 else -1)
    core = Expr(tuple((factors, coefficient // scale) for factors, coefficient in varying))
    return core, scale, dict(dim.terms).get((), 0)


@lru_cache(maxsize=1 << 14)
def _size(dim: Expr, case: Case) -> Size:
    return Size(dim, case)


@lru_cache(maxsize=1 << 14)
def _bounds(dim: Expr, case: Case) -> Bounds:
    found = [_polynomial_bounds(dim, case), *_opened_bounds(dim, case)]
    core, scale, constant = _core(dim)
    if core in case.known:
        low, high = sorted(end * scale + constant for end in case.known[core])
        found.append((low, high))
    return max(low for low, _ in found), min(high for _, high in found)


def _opened_bounds(dim: Expr, case: Case) -> Iterator[Bounds]:
    """With a min, a max or a quotient spelled out, so that its parts can cancel with the rest."""
    applied = (f for factors, _ in dim.terms for f in factors if isinstance(f, Applied))
    factor = next(applied, None)
    if factor is None or any(factors.count(factor) > 1 for factors, _ in dim.terms):
        return
    having = ((factors, each) for factors, each in dim.terms if factor in factors)
    scale = sum(
        math.prod((_alone(f) for f in factors if f != factor), start=each)
        for factors, each in having
    )
    rest = dim - scale * _alone(factor)
    if factor.function != "floordiv":
        ends = [case.bounds(rest + scale * each) for each in (factor.left, factor.right)]
        least, most = case.bounds(scale)
        lows, highs = [low for low, _ in ends], [high for _, high in ends]
        is_least = least >= 0 if factor.function == "min" else most <= 0
        is_most = most <= 0 if factor.function == "min" else least >= 0
        yield (max if is_most else min)(lows), (min if is_least else max)(highs)
    elif isinstance(divisor := factor.right, int) and divisor > 0:
        remainders = (0, divisor - 1)
        ends = [case.bounds(rest * divisor + scale * (factor.left - each)) for each in remainders]
        yield -(-min(low for low, _ in ends) // divisor), max(high for _, high in ends) // divisor


def _polynomial_bounds(dim: Expr, case: Case) -> Bounds:
    """Each factor is its least value plus a rest, and the formula is multiplied out in the rests.

    A rest is never negative, so terms that cancel at the least values cancel in the bounds too.
    """
    ranges = {f: _factor_bounds(f, case) for factors, _ in dim.terms for f in factors}
    terms: dict[Monomial, int] = {}
    for factors, coefficient in dim.terms:
        for rests, share in _multiplied_out(factors, ranges).items():
            terms[rests] = terms.get(rests, 0) + coefficient * share
    least = terms.pop((), 0)
    reaches = [
        coefficient * math.prod(ranges[f][1] - ranges[f][0] for f in rests)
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
    low, high = case.known.get(_alone(factor), factor.bounds)
    if isinstance(factor, Symbol):
        return low, high
    apply = FUNCTIONS[factor.function]
    lefts, rights = case.bounds(factor.left), case.bounds(factor.right)
    corners = [cast(int, apply(left, right)) for left in lefts for right in rights]
    return max(low, min(corners)), min(high, max(corners))
