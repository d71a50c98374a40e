"""What is found in a case is true for every value in it."""

import itertools
import random

import pytest

from ir.cases import Case, CaseSplit, by_cases, dim_of
from ir.dims import maximum, minimum, substitute, symbol
from ir.errors import UnsupportedError

N, M = symbol("n", 0, 9), symbol("m", 1, 7)
VALUES = [{"n": n, "m": m} for n, m in itertools.product(range(10), range(1, 8))]


def formula(rng, depth=3):
    if not depth:
        return rng.choice([N, M, N, M, rng.randint(-3, 6)])
    a, b = formula(rng, depth - 1), formula(rng, rng.randrange(depth))
    step = rng.randint(2, 5)
    return rng.choice([a + b, a - b, a * b, a // step, a % step, minimum(a, b), maximum(a, b)])


def outcome_at(tree, values):
    while isinstance(tree, CaseSplit):
        tree = tree.below if substitute(tree.dim, values) <= tree.limit else tree.above
    return tree


@pytest.mark.parametrize("seed", range(60))
def test_code_gives_in_each_case_what_it_gives_for_its_values(seed):
    rng = random.Random(seed)
    dims = [formula(rng, 2) for _ in range(3)]

    def code(a, b, c):
        return max(a, b) * 2 if c == 1 or not a else abs(b - c) + (a >= 3)

    tree = by_cases(lambda case: code(*map(case.size, dims)), Case())
    for values in VALUES:
        exact, found = [substitute(dim, values) for dim in dims], outcome_at(tree, values)
        assert substitute(dim_of(found.value), values) == code(*exact)
        for dim, value in zip(dims, exact, strict=True):
            low, high = found.case.bounds(dim)
            assert low <= value <= high


def test_bounds_see_what_cancels():
    assert Case().bounds(N * M - N) == (0, 54)
    assert Case().bounds(N % 4) == (0, 3)
    assert Case().bounds(minimum(N + M, 9) - M)[0] == 0


def test_code_that_needs_a_value_gets_a_case_for_each_up_to_a_limit():
    tree = by_cases(lambda case: len(range(case.size(M))), Case())
    assert [outcome_at(tree, {"m": m}).value for m in range(1, 8)] == list(range(1, 8))
    with pytest.raises(UnsupportedError, match="--dim long=N"):
        by_cases(lambda case: range(case.size(symbol("long", 0, 999))), Case())
