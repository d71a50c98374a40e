import tracemalloc

import numpy as np
import pytest

import planner
from planner import Runtime, ops
from tests.support.needs import need_module
from tests.support.onnx_graphs import assert_same, peer_session
from tests.support.runs import dirty_arena
from tests.support.runtime_cases import X, onnx_model

A_AND_B = """
    one = Constant<value_float = 1.0>()
    ten = Constant<value_float = 10.0>()
    a = Add(x, one)
    b = Mul(x, ten)
"""
OPTIONS = pytest.mark.parametrize("options", [{}, {"io": "caller"}, {"without": ["reuse"]}])


def branch(name, nodes):
    return f"{name}_branch = {name}_body () => (float[] out) {{ {nodes} }}"


def choice(then, otherwise="out = Identity(x)"):
    return f"If<{branch('then', then)}, {branch('else', otherwise)}>(c)"


def runner(text, **options):
    plan = planner.compile(onnx_model(text), **options)
    runtime = Runtime(plan, dirty_arena(plan))

    def run(**feeds):
        outputs = runtime.run(feeds)
        planner.check(plan, feeds)
        return [each.tolist() for each in outputs.values()]

    return run


@OPTIONS
@pytest.mark.parametrize("depth", [1, 3])
def test_liveness_sees_what_a_branch_captures(depth, options):
    nodes = "out = Neg(a)"
    for _ in range(depth - 1):
        nodes = f"out = {choice(nodes)}"
    body = f"{A_AND_B} p = {choice(nodes)} y = Add(p, b)"
    run = runner(f"g (float[4] x, bool c) => (float[4] y) {{ {body} }}", **options)
    assert run(x=X, c=True) == [[8, 17, 26, 35]]
    assert run(x=X, c=False) == [[11, 22, 33, 44]]


@OPTIONS
def test_a_branch_leaves_a_live_result_alone(options):
    body = f"p = {choice('out = Identity(a)')} q = {choice('out = Identity(b)')} y = Add(p, q)"
    run = runner(f"g (float[4] x, bool c) => (float[4] y) {{ {A_AND_B} {body} }}", **options)
    assert run(x=X, c=True) == [[12, 23, 34, 45]]


def test_branches_share_their_bytes():
    heavy = "t = Tanh(x) u = MatMul(t, t) v = MatMul(u, t) out = ReduceMax(v)"
    light = "out = ReduceMax(x)"
    signature = "g (float[64,64] x, bool c) => (float[] y)"
    both, one, neither = (
        planner.compile(onnx_model(f"{signature} {{ y = {choice(*pair)} }}")).arena_bytes
        for pair in ((heavy, heavy), (heavy, light), (light, light))
    )
    assert both == one > neither


def test_a_known_condition_leaves_only_its_branch():
    chosen = choice("out = Neg(x)", "out = Concat<axis = 0>(x, x)")
    text = f"g (float[4] x) => (float[] y) {{ c = Constant<value = bool {{0}}>() y = {chosen} }}"
    assert runner(text)(x=X) == [2 * X.tolist()]


def test_a_branch_may_measure_a_dimension_of_its_own():
    counted = "w = NonZero(x) f = Cast<to = 1>(w) out = ReduceSum<keepdims = 0>(f)"
    chosen = choice(counted, "out = ReduceMax<keepdims = 0>(x)")
    run = runner(f"g (float[n] x, bool c) => (float y) {{ y = {chosen} }}", dims={"n": (1, 4)})
    assert [run(x=x, c=True) for x in (X, X - 2, X[:2])] == [[6], [5], [1]]


FIBONACCI = """
g (int64 n, float u, float v) => (float p, float q) {
    p, q = Loop<body = step (int64 i, bool c, float a, float b) => (bool c, float b, float sum) {
        sum = Add(a, b)
    }>(n, "", u, v)
}"""


@OPTIONS
def test_a_carried_value_is_not_overwritten_early(options):
    run = runner(FIBONACCI, **options)
    assert [run(n=n, u=1, v=2) for n in (3, 0, -1, 1)] == [[5, 8], [1, 2], [1, 2], [2, 3]]


@OPTIONS
def test_carried_values_can_swap(options):
    text = FIBONACCI.replace("float sum)", "float a)")
    assert [runner(text, **options)(n=n, u=1, v=2) for n in (3, 4)] == [[2, 1], [1, 2]]


@OPTIONS
def test_a_value_can_be_both_carried_and_captured(options):
    text = """g (int64 n, float[4] x) => (float[4] y) {
        a = Neg(x)
        y = Loop<body = step (int64 i, bool c, float[4] s) => (bool c, float[4] t) {
            t = Add(s, a)
        }>(n, "", a)
    }"""
    assert runner(text, **options)(n=3, x=X) == [(-4 * X).tolist()]


def test_iterations_allocate_nothing_that_lasts():
    runtime = Runtime(planner.compile(onnx_model(FIBONACCI)))
    runtime.run({"n": 1, "u": 0, "v": 0})
    peaks = []
    for n in (10, 2000):
        tracemalloc.start()
        runtime.run({"n": n, "u": 0, "v": 0})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1024
    assert runtime.statistics.allocations == 1


DOUBLING = """
g (float x, float limit, bool go) => (float last, float[] seen, int64[] rounds) {
    n = Constant<value_int = 5>()
    last, seen, rounds = Loop<
        body = step (int64 i, bool c, float s) => (bool more, float t, float s, int64 i) {
            t = Add(s, s)
            more = Less(t, limit)
        }
    >(n, go, x)
}"""


@OPTIONS
def test_stacks_have_a_row_for_each_iteration_that_ran(options):
    run = runner(DOUBLING, **options)
    assert run(x=1, limit=7, go=True) == [8, [1, 2, 4], [0, 1, 2]]
    assert run(x=1, limit=1000, go=True) == [32, [1, 2, 4, 8, 16], [0, 1, 2, 3, 4]]
    assert run(x=1, limit=7, go=False) == [1, [], []]


def test_stacks_need_a_bound():
    endless = DOUBLING.replace("= 5", f"= {2**63 - 1}")
    for text in (endless, DOUBLING.replace("(n, go", '("", go')):
        with pytest.raises(planner.UnsupportedError, match=r"Loop last.*nothing bounds"):
            runner(text)


def test_the_user_can_bound_a_count_that_only_the_run_knows(tmp_path):
    text = DOUBLING.replace("n = Constant<value_int = 5>()", "").replace("g (", "g (int64 n, ")
    planner.compile(onnx_model(text), dims={"iterations": 4}).save(tmp_path / "loop.plan")
    plan = planner.load(tmp_path / "loop.plan")
    runtime, feeds = Runtime(plan), {"x": 1, "limit": 1000, "go": True}
    with pytest.raises(planner.InputError, match="past the 4 iteration"):
        runtime.run(feeds | {"n": 5})
    assert [runtime.run(feeds | {"n": n})["seen"].tolist() for n in (2, 4)] == [
        [1, 2],
        [1, 2, 4, 8],
    ]
    # The outputs, the count of iterations, and the two stacks before they are cut.
    assert planner.check(plan).tensors == 6


def test_a_bounded_dimension_can_be_the_trip_count():
    text = """g (float[n] x) => (float[] y) {
        count = Size(x)
        y = Loop<body = step (int64 i, bool c) => (bool d, float square) {
            d = Identity(c)
            picked = Gather(x, i)
            square = Mul(picked, picked)
        }>(count, "")
    }"""
    assert str(planner.compile(onnx_model(text), dims={"n": (1, 4)}).outputs["y"]) == "float32[n]"
    run = runner(text, dims={"n": (1, 4)})
    assert [run(x=X[:n]) for n in (4, 2)] == [[[1, 4, 9, 16]], [[1, 4]]]


def test_a_carried_value_keeps_its_shape():
    text = """g (int64 n, float[4] x) => (float[] y) {
        y = Loop<body = step (int64 i, bool c, float[] s) => (bool c, float[] t) {
            t = Concat<axis = 0>(s, x)
        }>(n, "", x)
    }"""
    with pytest.raises(planner.UnsupportedError, match=r"Loop y: it carries.*float32\[8\]"):
        runner(text)


def test_a_short_loop_whose_shapes_change_is_unrolled():
    text = """g (float[4] x) => (float[] y, float[] sums) {
        n = Constant<value_int = 3>()
        y, sums = Loop<body = step (int64 i, bool c, float[] s) => (bool c, float[] t, float sum) {
            t = Concat<axis = 0>(s, x)
            sum = ReduceSum<keepdims = 0>(t)
        }>(n, "", x)
    }"""
    assert runner(text)(x=X) == [4 * X.tolist(), [20, 30, 40]]
    with pytest.raises(planner.UnsupportedError, match="it carries"):
        runner(text.replace("= 3", "= 3000"))


@OPTIONS
@pytest.mark.parametrize("length", [3, (1, 5)])
def test_a_scan_with_axes_and_directions_matches_onnx_runtime(length, options):
    text = """g (float[2] h, float[2,n] x, float[n,2] z)
        => (float[2] last, float[2,n] y, float[n,2] w) {
        last, y, w = Scan<
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = step (float[2] s, float[2] a, float[2] b) => (float[] t, float[] u, float[] v) {
                m = Mul(s, a)
                t = Add(m, b)
                u = Add(t, h)
                v = Neg(s)
            }
        >(h, x, z)
    }"""
    values = np.arange(6, dtype=np.float32)
    feeds = {"h": X[:2], "x": values.reshape(2, 3), "z": values.reshape(3, 2)}
    session = need_module("onnxruntime").InferenceSession(onnx_model(text).SerializeToString())
    expected = [each.tolist() for each in session.run(None, feeds)]
    assert runner(text, dims={"n": length}, **options)(**feeds) == expected


def test_nested_control_flow_survives_the_text_form_and_a_plan_file(tmp_path):
    plan = planner.compile(onnx_model(DOUBLING))
    plan.save(tmp_path / "loop.plan")
    parsed = planner.parse_graph(planner.format_graph(plan.model.graph))
    for each in (planner.load(tmp_path / "loop.plan"), planner.compile(parsed)):
        assert Runtime(each).run({"x": 3, "limit": 7, "go": True})["seen"].tolist() == [3, 6]


def squares(dtype="int64"):
    body = planner.Builder("step")
    i = body.input("i", (), dtype)
    return body.build([body.constant(True), body.mul(i, i)])


def test_a_built_loop_zeroes_unused_rows_and_never_passes_its_last():
    builder = planner.Builder()
    operands = builder.input("n", (), "int64"), builder.constant(True)
    plan = planner.compile(
        builder.build({"y": builder.apply(ops.Loop(squares(), 0, 4), *operands)})
    )
    runtime = Runtime(plan, dirty_arena(plan))
    with pytest.raises(planner.InputError, match="Loop y goes past the 4 iteration"):
        runtime.run({"n": 5})
    assert runtime.run({"n": 3})["y"].tolist() == [0, 1, 4, 0]


@pytest.mark.parametrize(
    ("op", "dtypes", "problem"),
    [
        (ops.If(squares(), squares()), ["int64", "int64"], "one bool"),
        (ops.If(squares(), squares()), ["bool", "int32"], "its body step takes"),
        (ops.Loop(squares("int32"), 0), ["int64", "bool"], "iteration first"),
        (ops.Loop(squares(), 1), ["int64", "bool"], "a count and a condition"),
        (ops.Scan(squares(), 0, 1), ["int64"], "first axes"),
    ],
)
def test_operands_must_suit_the_bodies(op, dtypes, problem):
    builder = planner.Builder()
    operands = [builder.input(f"x{index}", (), dtype) for index, dtype in enumerate(dtypes)]
    with pytest.raises(planner.GraphError, match=problem):
        builder.apply_many(op, *operands)


@OPTIONS
@pytest.mark.parametrize(
    ("then", "otherwise"),
    [
        ("out = Concat<axis = 1>(x, x)", "out = Neg(x)"),
        ("out = Transpose(x)", "out = Identity(x)"),
        ("out = Abs(x)", "s = Constant<value_ints = [0, 3]>() out = ConstantOfShape(s)"),
        ("r = Relu(x) found = NonZero(r) out = Cast<to = 1>(found)", "out = Neg(x)"),
    ],
)
@pytest.mark.parametrize("rows", [2, (1, 4)])
def test_branches_may_give_different_shapes(then, otherwise, rows, options, tmp_path):
    model = onnx_model(f"""g (float[n, 3] x, bool c) => (float[] y, float[] z) {{
        y = {choice(then, otherwise)}
        squares = Mul(y, y)
        z = Add(squares, y)
    }}""")
    planner.compile(model, dims={"n": rows}, **options).save(tmp_path / "if.plan")
    plan, peer = planner.load(tmp_path / "if.plan"), peer_session(model)
    runtime = Runtime(plan, arena=dirty_arena(plan))
    for c in (True, False, True):
        feeds = {"x": np.array([[1, -2, 3], [-4, 5, 6]], np.float32), "c": np.array(c)}
        assert_same(runtime.run(feeds).values(), peer.run(None, feeds))
        planner.check(plan, feeds)


def test_branches_must_give_one_rank():
    text = f"g (float[4] x, bool c) => (float[] y) {{ y = {choice('out = Flatten(x)')} }}"
    with pytest.raises(planner.UnsupportedError, match="one dtype and rank"):
        planner.compile(onnx_model(text))
