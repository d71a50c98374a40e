"""The ways in which memory planners go wrong, each as a tiny graph with all sharing on.

Those about state, control flow and bounded dimensions are with the runtime's tests.
"""

import tracemalloc

import numpy as np
import pytest

import planner
from tests.support.graphs import graph
from tests.support.runs import dirty_arena

PRELUDE = """constant one: float32[] = 1  constant two: float32[] = 2  constant ten: float32[] = 10
             a = Add(x, one)  b = Mul(x, ten)  A = Reshape(a, shape=[2,2])"""

CASES = {
    "freed before its last reader": (
        "c = Mul(a, two)  d = Mul(c, c)  y = Add(d, a)  return y",
        [[18, 39, 68, 105]],
    ),
    "an unused result is still written": (
        """p, q = Split(b, axis=0, sizes=[2,2])  h = Slice(a, starts=[0], sizes=[2])
           y = Add(p, h)  return y""",
        [[12, 23]],
    ),
    "an output is a view of a recycled base": (
        "y = Neg(b)  return A, y",
        [[[2, 3], [4, 5]], [-10, -20, -30, -40]],
    ),
    "an input is an output, and an output repeats": (
        "again = Identity(a)  return a, x, again",
        [[2, 3, 4, 5], [1, 2, 3, 4], [2, 3, 4, 5]],
    ),
    "one name is returned twice": ("return a, x, a", [[2, 3, 4, 5], [1, 2, 3, 4]]),
    "a constant is an output": ("return ten, a", [10, [2, 3, 4, 5]]),
    "the caller's input is overwritten": ("y = Neg(a)  return y", [[-2, -3, -4, -5]]),
    "in place while a view is live": (
        "n = Neg(a)  N = Reshape(n, shape=[2,2])  y = Mul(A, N)  return y",
        [[[-4, -9], [-16, -25]]],
    ),
    "equal size mistaken for in-place safety": (
        "t = Transpose(A, permutation=[1,0])  y = Reshape(t, shape=[4])  return t, y",
        [[[2, 4], [3, 5]], [2, 4, 3, 5]],
    ),
    "an operand overlaps the result in another order": (
        "t = Transpose(A, permutation=[1,0])  y = Add(A, t)  return y",
        [[[4, 7], [7, 10]]],
    ),
    "one tensor needs two homes": (
        """p = Concat(a, b, axis=0)  q = Concat(b, a, axis=0)  r = Concat(a, a, axis=0)
           return p, q, r""",
        [[2, 3, 4, 5, 10, 20, 30, 40], [10, 20, 30, 40, 2, 3, 4, 5], [2, 3, 4, 5, 2, 3, 4, 5]],
    ),
    "a concat operand is a constant or an input": (
        "constant seven: float32[1] = 7  c = Concat(x, seven, axis=0)  y = Neg(c)  return y",
        [[-1, -2, -3, -4, -7]],
    ),
    "an inner-axis part is taken as contiguous": (
        "n = Neg(A)  y = Concat(A, n, axis=1)  return y",
        [[[2, 3, -2, -3], [4, 5, -4, -5]]],
    ),
    "an offset is lost along a chain of views": (
        """c = Concat(a, b, axis=0)  s = Slice(c, starts=[4], sizes=[2])
           y = Reshape(s, shape=[2,1])  return y""",
        [[[10], [20]]],
    ),
    "an empty tensor": (
        "e = Slice(a, starts=[2], sizes=[0])  y = Concat(e, a, axis=0)  return y, e",
        [[2, 3, 4, 5], []],
    ),
    "a kernel assumes zeroed memory": (
        "p = Pad(a, before=[1], after=[1])  m = MatMul(A, A)  return p, m",
        [[0, 2, 3, 4, 5, 0], [[16, 21], [28, 37]]],
    ),
}


@pytest.mark.parametrize("options", [{}, {"io": "caller"}, {"without": ["views"]}], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_hazard(case, options):
    body, expected = CASES[case]
    plan = planner.compile(graph("x: float32[4]", f"{PRELUDE}\n{body}"), **options)
    runtime = planner.Runtime(plan, arena=dirty_arena(plan))
    x = np.array([1, 2, 3, 4], np.float32)
    first, second = runtime.run({"x": x}), runtime.run({"x": x})
    runtime.run({"x": 2 * x})
    for outputs in (first, second):
        assert [value.tolist() for value in outputs.values()] == expected
    assert x.tolist() == [1, 2, 3, 4]


def test_a_packed_dtype_takes_its_true_size():
    assert planner.compile(graph("x: int4[1024]", "return x")).arena_bytes == 512


def test_twelve_gibibytes_are_planned_in_little_memory():
    inputs = "a: float32[32768,32768], b: float32[32768,32768]"
    source = graph(inputs, "y = MatMul(a, b)  return y")
    planner.compile(source)
    tracemalloc.start()
    plan = planner.compile(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert plan.arena_bytes == 12 << 30
    assert peak < 1 << 20


def test_the_reported_size_is_exactly_enough():
    b = planner.Builder()
    source = b.build({"y": b.conv(b.input("x", (1, 2, 6, 6)), np.ones((3, 2, 3, 3)))})
    plan = planner.compile(source)
    assert plan.memory.steps[0].scratch is not None
    outputs = planner.Runtime(plan, arena=dirty_arena(plan)).run({"x": np.ones((1, 2, 6, 6), "f")})
    assert (outputs["y"] == 18).all()
    with pytest.raises(planner.PlannerError, match=f"{plan.arena_bytes:,}|{plan.arena_bytes}"):
        planner.Runtime(plan, arena=dirty_arena(plan)[:-1])
