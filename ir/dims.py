"""Dimensions: an int, or an integer polynomial over named dimensions that have bounds.

Arithmetic gives a plain int whenever the result is constant, so code written for ints works on
both. `==` is structural: it is true only of dimensions that are equal for every value. `<` and
its kin are decided from the bounds, and refuse when the answer depends on the value.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from numbers import Integral
from typing import Literal, TypeAlias

from ir.errors import GraphError, InputError, UnsupportedError
from ir.limits import MAX_EXPRESSION_TERMS, check_limit

Bounds = tuple[int, int]


@dataclass(frozen=True)
class Symbol:
    """A named dimension that takes any value from `low` to `high`, both included."""

    name: str
    low: int
    high: int

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    @property
    def as_given(self) -> tuple[str, int]:
        """The user's name and step. A multiple of 32 is 32 times a symbol named `height/32`."""
        match = re.fullmatch(r"(.+)/([1-9][0-9]{0,8})", self.name)
        return (match[1], int(match[2])) if match else (self.name, 1)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Applied:
    """A factor that is not a polynomial."""

    function: Literal["floordiv", "min", "max"]
    left: Dim
    right: Dim

    @cached_property
    def bounds(self) -> Bounds:
        apply = FUNCTIONS[self.function]
        corners = [fixed(apply(a, b)) for a in bounds(self.left) for b in bounds(self.right)]
        return min(corners), max(corners)

    def __str__(self) -> str:
        return f"{self.function}({self.left}, {self.right})"


Monomial = tuple[Symbol | Applied, ...]


@dataclass(frozen=True, repr=False)
class Expr:
    """A sum of `coefficient * factors`, in a canonical order. Build one with `symbol`."""

    terms: tuple[tuple[Monomial, int], ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @cached_property
    def bounds(self) -> Bounds:
        low = high = 0
        for factors, coefficient in self.terms:
            corners = [coefficient]
            for factor in factors:
                corners = [a * b for a in (min(corners), max(corners)) for b in factor.bounds]
            low, high = low + min(corners), high + max(corners)
        return low, high

    def __add__(self, other: Dim) -> Dim:
        return _added(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _multiplied(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __lt__(self, other: Dim) -> bool:
        return _is_less(self, other)

    def __gt__(self, other: Dim) -> bool:
        return _is_less(other, self)

    def __le__(self, other: Dim) -> bool:
        return not _is_less(other, self)

    def __ge__(self, other: Dim) -> bool:
        return not _is_less(self, other)

    def __repr__(self) -> str:
        parts = []
        for factors, coefficient in self.terms:
            scale = [] if factors and abs(coefficient) == 1 else [abs(coefficient)]
            parts.append(("-" if coefficient < 0 else "+") + "*".join(map(str, [*scale, *factors])))
        return "".join(parts).removeprefix("+")


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]
Values: TypeAlias = Mapping[str, Dim] | Callable[[Expr], Dim]
"""What replaces bounded dimensions: a value for each name, or a function of whole formulas."""


def symbol(name: str, low: int, high: int) -> Dim:
    """A named dimension with inclusive bounds; an int if they leave it one value."""
    if not (isinstance(name, str) and isinstance(low, Integral) and isinstance(high, Integral)):
        raise InputError(
            f"dimension {name!r} has bounds {low!r}..{high!r}. Give a name and two whole numbers."
        )
    low, high = int(low), int(high)
    if not 0 <= low <= high:
        raise InputError(f"dimension {name} has bounds {low}..{high}. Give 0 <= LO <= HI.")
    return low if low == high else _factor(Symbol(name, low, high))


def multiple(name: str, low: int, high: int, step: int) -> Dim:
    """As `symbol`, for only the multiples of `step` within the bounds."""
    symbol(name, low, high)
    if not 1 <= step < 10**9 or ceildiv(low, step) > high // step:
        raise InputError(
            f"dimension {name} has no multiple of {step} from {low} to {high}. Check its bounds."
        )
    return step * symbol(f"{name}/{step}" if step > 1 else name, -(-low // step), high // step)


def bounds(dim: Dim) -> Bounds:
    """Inclusive bounds that always hold, though they may not be reached."""
    return dim.bounds if isinstance(dim, Expr) else (dim, dim)


def lower(dim: Dim) -> int:
    return dim.bounds[0] if isinstance(dim, Expr) else dim


def upper(dim: Dim) -> int:
    return dim.bounds[1] if isinstance(dim, Expr) else dim


def product(dims: Iterable[Dim]) -> Dim:
    return reduce(operator.mul, dims, 1)


def minimum(left: Dim, right: Dim) -> Dim:
    low, high = bounds(left - right)
    return left if high <= 0 else right if low >= 0 else _factor(Applied("min", left, right))


def maximum(left: Dim, right: Dim) -> Dim:
    low, high = bounds(left - right)
    return right if high <= 0 else left if low >= 0 else _factor(Applied("max", left, right))


def floordiv(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        raise GraphError(f"the dimension {dividend} is divided by zero. Check the model's shapes.")
    if not isinstance(dividend, Expr) and not isinstance(divisor, Expr):
        return dividend // divisor
    if dividend == 0 or dividend == divisor:
        return int(dividend == divisor)
    whole: Dim = 0
    if len(_terms(divisor)) == 1:
        whole = _sum(_exact_quotients(dividend, *_terms(divisor)[0]))
    else:
        whole = _polynomial_quotient(dividend, divisor)
    rest = dividend - whole * divisor
    if rest == 0:
        return whole
    if lower(divisor) <= 0 <= upper(divisor):
        raise UnsupportedError(
            f"the divisor {divisor} can be zero. Raise its lower bound with --dim NAME=1..HI."
        )
    return whole + _canonical_quotient(rest, divisor)


FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
}


def ceildiv(dividend: Dim, divisor: int) -> Dim:
    return (dividend + (divisor - 1)) // divisor


def symbols(dim: Dim) -> set[Symbol]:
    found: set[Symbol] = set()
    for factors, _ in dim.terms if isinstance(dim, Expr) else ():
        for factor in factors:
            if isinstance(factor, Symbol):
                found.add(factor)
            else:
                found |= symbols(factor.left) | symbols(factor.right)
    return found


def substitute(dim: Dim, values: Values) -> Dim:
    """`dim` with the named dimensions in `values` replaced. Others stay as they are."""
    if not isinstance(dim, Expr):
        return dim
    if callable(values):
        return values(dim)
    total: Dim = 0
    for factors, coefficient in dim.terms:
        total += coefficient * product(_substitute_factor(factor, values) for factor in factors)
    return total


def fixed(dim: Dim) -> int:
    """`dim` as an int, for the places where a bounded dimension can't be used."""
    if isinstance(dim, Expr):
        raise UnsupportedError(f"the size {dim} must be fixed here. {_how_to_fix(dim)}")
    return dim


def fixed_shape(shape: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(map(fixed, shape))


def _substitute_factor(factor: Symbol | Applied, values: Mapping[str, Dim]) -> Dim:
    if isinstance(factor, Symbol):
        return values[factor.name] if factor.name in values else _factor(factor)
    apply = FUNCTIONS[factor.function]
    return apply(substitute(factor.left, values), substitute(factor.right, values))


def _exact_quotients(
    dividend: Dim, divisors: Monomial, scale: int
) -> Iterable[tuple[Monomial, int]]:
    for factors, coefficient in _terms(dividend):
        if coefficient % scale == 0 and all(
            factors.count(factor) >= divisors.count(factor) for factor in divisors
        ):
            left = list(factors)
            for factor in divisors:
                left.remove(factor)
            yield tuple(left), coefficient // scale


def _canonical_quotient(dividend: Dim, divisor: Dim) -> Dim:
    """One form for `(n - 1) // 4 + 1`, `(n + 3) // 4` and `((n + 1) // 2 + 1) // 2`."""
    if isinstance(divisor, Expr) or divisor < 0:
        return _factor(Applied("floordiv", dividend, divisor))
    constant = dict(_terms(dividend)).get((), 0)
    match _terms(dividend - constant):
        case [([Applied("floordiv", inner, int(first))], 1)] if first > 0:
            return floordiv(inner + constant * first, first * divisor)
    whole = constant // divisor
    return whole + _factor(Applied("floordiv", dividend - whole * divisor, divisor))


def _polynomial_quotient(dividend: Dim, divisor: Dim) -> Dim:
    """The quotient by long division if that leaves nothing, and otherwise 0."""
    quotient: Dim = 0
    for _ in range(MAX_EXPRESSION_TERMS):
        leading = _sum(_exact_quotients(_sum(_terms(dividend)[:1]), *_terms(divisor)[0]))
        if leading == 0:
            break
        quotient, dividend = quotient + leading, dividend - leading * divisor
    return quotient if dividend == 0 else 0


def _is_less(left: Dim, right: Dim) -> bool:
    low, high = bounds(left - right)
    if low < 0 <= high:
        raise UnsupportedError(
            f"whether {left} < {right} depends on a bounded dimension. {_how_to_fix(left - right)}"
        )
    return high < 0


def _how_to_fix(dim: Dim) -> str:
    flags = " ".join(sorted(f"--dim {found.name}=N" for found in symbols(dim)))
    return f"Fix it with {flags}."


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), operator.index(dim)),)


# A model repeats its layers, and so the same few formulas.
@lru_cache(maxsize=1 << 14, typed=True)
def _added(left: Expr, right: Dim) -> Dim:
    return _sum([*left.terms, *_terms(right)])


@lru_cache(maxsize=1 << 14, typed=True)
def _multiplied(left: Expr, right: Dim) -> Dim:
    pairs = ((f + g, a * b) for f, a in left.terms for g, b in _terms(right))
    return _sum((tuple(sorted(factors, key=str)), coefficient) for factors, coefficient in pairs)


def _factor(factor: Symbol | Applied) -> Dim:
    low, high = factor.bounds
    return low if low == high else Expr((((factor,), 1),))


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    totals: dict[Monomial, int] = {}
    for factors, coefficient in terms:
        totals[factors] = totals.get(factors, 0) + coefficient
    kept = [term for term in totals.items() if term[1]]
    if not any(factors for factors, _ in kept):
        return totals.get((), 0)
    check_limit("a dimension's length", sum(len(f) for f, _ in kept), MAX_EXPRESSION_TERMS)
    return Expr(tuple(sorted(kept, key=lambda term: (-len(term[0]), list(map(str, term[0]))))))
