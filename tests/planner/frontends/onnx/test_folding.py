"""What is computed at import, and what is left for the run."""

import tracemalloc

import numpy as np
import pytest

import planner
from ir.build import folding
from ir.dims import symbol
from tests.support.onnx_graphs import assert_same, imported, parsed, peer_session, run_planned


def kinds(model, **dims):
    return [node.op.kind for node in imported(model, **dims).nodes]


def test_a_huge_fill_stays_one_element():
    model = parsed(
        """g (float[40000,40000] x) => (float y) <float two = {2}, int64[1] axes = {0}> {
            shape = Shape(x)
            ones = ConstantOfShape<value = float[1] {1}>(shape)
            twos = Mul(ones, two)
            lifted = Unsqueeze(twos, axes)
            y = Add(x, lifted)
        }"""
    )
    (add,) = imported(model).nodes
    assert add.operands[1].value.strides == (0, 0, 0) and add.operands[1].value[0, 7, 9] == 2


MASK = """g (float[n,n] x) => (float y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
    shape = Shape(x)  n = Gather(shape, zero)  columns = Range(zero, n, one)
    rows = Unsqueeze(columns, last)  is_seen = LessOrEqual(columns, rows)
    ones = ConstantOfShape<value = float[1] {1}>(shape)  total = ReduceSum(ones)
    y = Where(is_seen, x, total)
}"""


def test_folding_never_costs_in_proportion_to_activations():
    assert kinds(parsed(MASK), n=16) == ["Where"]
    tracemalloc.start()
    found = kinds(parsed(MASK), n=50_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["LessOrEqual", "ReduceSum", "Where"]
    assert peak < 4 << 20


def test_folding_stops_at_its_limit(monkeypatch):
    model = parsed(
        "g (float[100] x) => (float y) { a = Neg(w)  b = Abs(a)  y = Add(x, b) }",
        w=np.ones(100, np.float32),
    )
    assert kinds(model) == ["Add"]
    monkeypatch.setattr(folding, "MAX_FOLDED_BYTES", 500)
    assert kinds(model) == ["Abs", "Add"]


CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] rest = {-1}, int64[1] end = {9223372036854775807}>"""
CHAINS = {
    "reshape": "s = Shape<end=1>(x)  t = Concat<axis=0>(rest, s)  y = Reshape(x, t)",
    "expand": """s = Shape<end=1>(x)  t = Concat<axis=0>(s, rest, rest)  r = Shape(t)
        ones = ConstantOfShape<value = int64[1] {1}>(r)  minus = Mul(ones, rest)
        is_open = Equal(t, minus)  u = Where(is_open, ones, t)  y = Expand(x, u)""",
    "range": """s = Shape(x)  n = Gather(s, zero)  m = Mul(n, two)  r = Range(n, m, one)
        y = Cast<to=1>(r)""",
    "halves": """s = Shape<end=1>(x)  half = Div(s, two)  a = Slice(x, half, end, first)
        b = Slice(x, first, half, first)  y = Concat<axis=0>(a, b)""",
    "product of sums": """p = Constant<value_ints=[1,0,0,0]>()  a = Pad(x, p)  s = Shape<end=1>(a)
        t = Concat<axis=0>(s, rest)  y = Reshape(a, t)""",
    "last row": "y = Gather(x, rest)",
    "pad to even": """s = Shape<end=1>(x)  odd = Mod(s, two)
        pads = Concat<axis=0>(first, odd)  y = Pad(x, pads, , first)""",
    "size as data": "n = Size(x)  f = Cast<to=1>(n)  y = Div(x, f)",
    "undecided": """n = Size(x)  twelve = Constant<value_int=12>()  big = Greater(n, twelve)
        minus = Neg(x)  y = Where(big, x, minus)""",
    "tile": "s = Shape<end=1>(x)  t = Concat<axis=0>(second, s)  y = Tile(x, t)",
    "through floats": """s = Shape<end=1>(x)  f = Cast<to=1>(s)  k = Constant<value_float=1.5>()
        scaled = Mul(f, k)  whole = Floor(scaled)  n = Cast<to=7>(whole)  y = ConstantOfShape(n)""",
    "thirds": """s = Shape<end=1>(x)  f = Cast<to=1>(s)  k = Constant<value_float=3.0>()
        part = Div(f, k)  whole = Ceil(part)  n = Cast<to=7>(whole)
        a = Slice(x, first, n, first)  y = Mul(a, part)""",
    "found": """z = Constant<value_float=0.0>()  positive = Greater(x, z)  at = NonZero(positive)
        pairs = Transpose(at)  picked = GatherND(x, pairs)  s = Shape(picked)
        ones = ConstantOfShape<value = float[1] {1}>(s)  y = Add(picked, ones)""",
    "one mask twice": """column = Gather<axis=1>(x, zero)  z = Constant<value_float=0.0>()
        keep = Greater(column, z)  a = Compress<axis=0>(x, keep)  minus = Neg(x)
        at = NonZero(keep)  b = Gather(minus, at)  y = Mul(a, b)""",
    "first found": """z = Constant<value_float=-9.0>()  keep = Greater(x, z)  at = NonZero(keep)
        last = Gather<axis=1>(at, rest)  y = Cast<to=1>(last)""",
    "only the count": """z = Constant<value_float=0.0>()  positive = Greater(x, z)
        at = NonZero(positive)  n = Size(at)  y = Cast<to=1>(n)""",
}


@pytest.mark.parametrize("name", CHAINS)
def test_shape_arithmetic_serves_every_bounded_size(name, tmp_path):
    model = parsed(f"g (float[rows,4] x) => (float y) {CONSTANTS} {{ {CHAINS[name]} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    planner.compile(model, dims={"rows": (1, 6)}).save(tmp_path / "plan")
    plan, peer = planner.load(tmp_path / "plan"), peer_session(model)
    for rows in range(1, 7):
        feeds = {"x": np.random.default_rng(rows).standard_normal((rows, 4), np.float32)}
        assert_same(run_planned(plan, feeds), peer.run(None, feeds))


def test_shape_arithmetic_leaves_no_nodes():
    model = parsed(f"g (float[rows,4] x) => (float y) {CONSTANTS} {{ {CHAINS['expand']} }}")
    assert kinds(model, rows=symbol("rows", 1, 6)) == ["Broadcast"]
