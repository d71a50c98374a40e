import operator
import random

import pytest

from ir.dims import bounds, maximum, minimum, substitute, symbol
from ir.errors import InputError, UnsupportedError
from ir.layout import dense_strides, reshaped_strides
from ir.text.printer import format_dim
from ir.text.values import parse_dim

N, M = symbol("n", 1, 8), symbol("m", 0, 5)


def test_arithmetic_is_canonical():
    assert (N + 1) * (N - 1) == N * N - 1
    assert N - N == 0 and type(N - N) is int
    assert (384 * N * M) // (12 * N) == 32 * M
    assert (4 * N + 2) % 2 == 0
    assert minimum(N, 8) == N and maximum(N, 9) == 9


def test_a_comparison_is_decided_by_the_bounds_or_refused():
    assert N < 9 and N >= 1
    with pytest.raises(UnsupportedError, match="--dim n=N"):
        bool(N < 4)


def test_backwards_bounds_are_refused():
    with pytest.raises(InputError, match=r"4\.\.2"):
        symbol("n", 4, 2)


def test_expressions_agree_with_integers():
    rng = random.Random(0)
    functions = [(operator.add,) * 2, (operator.sub,) * 2, (operator.mul,) * 2]
    functions += [(minimum, min), (maximum, max)]
    for _ in range(400):
        values = {"n": rng.randint(1, 8), "m": rng.randint(0, 5)}
        pool = [(N, values["n"]), (M, values["m"]), (3, 3), (-2, -2)]
        for _ in range(4):
            (a, x), (b, y) = rng.choice(pool), rng.choice(pool)
            symbolic, plain = rng.choice(functions)
            divisor, size = rng.choice([(2, 2), (-3, -3), pool[0]])
            pool += [(symbolic(a, b), plain(x, y)), (a // divisor, x // size)]
        for dim, value in pool:
            assert substitute(dim, values) == value
            assert bounds(dim)[0] <= value <= bounds(dim)[1]
            assert parse_dim(format_dim(dim), {"n": N, "m": M}) == dim


def test_a_reshape_keeps_bounded_strides():
    heads = (N, 12, 32)
    assert reshaped_strides((N, 384), (1152, 1), heads, 1) == (1152, 32, 1)
    assert reshaped_strides(heads, (32, 32 * N, 1), (N, 384), 1) is None
    assert dense_strides((2, N, 3), 4) == (12 * N, 12, 4)


def test_a_product_of_sums_divides_by_either():
    height, width = (symbol("h", 8, 64) - 1) // 4 + 1, symbol("w", 8, 64) + 2
    assert 3 * height * width // height == 3 * width
    assert 3 * height * width // (height * width) == 3
    assert substitute((height * width + 1) // width, {"h": 9, "w": 8}) == 3


def test_equal_quotients_have_one_form():
    n = symbol("n", 1, 99)
    assert (n - 1) // 4 + 1 == (n + 3) // 4 == ((n + 1) // 2 + 1) // 2
