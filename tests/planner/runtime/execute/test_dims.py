import numpy as np
import pytest

import planner
from planner import InputError, Runtime, bounded_dim
from tests.support.runs import dirty_arena
from tests.support.runtime_cases import X, onnx_model

BOTH = pytest.mark.parametrize("io", ["arena", "caller"])
N, M = bounded_dim("n", 1, 20), bounded_dim("m", 0, 5)


def joining(*shapes, **options):
    builder = planner.Builder()
    inputs = [builder.input(f"x{index}", shape) for index, shape in enumerate(shapes)]
    parts = [builder.mul(each, 2) for each in inputs]
    return planner.compile(builder.build({"y": builder.add(builder.concat(parts), 1)}), **options)


def counting(*shapes):
    return {
        f"x{index}": np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + index
        for index, shape in enumerate(shapes)
    }


@BOTH
def test_one_saved_plan_runs_every_size_in_one_arena(io, tmp_path):
    joining((N, 3), (M, 3), io=io).save(tmp_path / "join.plan")
    plan = planner.load(tmp_path / "join.plan")
    runtime = Runtime(plan, dirty_arena(plan))
    for n in [*range(1, 21), 3, 20, 3]:
        feeds = counting((n, 3), (n % 6, 3))
        expected = 2 * np.concatenate(list(feeds.values())) + 1
        assert np.array_equal(runtime.run(feeds)["y"], expected)
        assert np.array_equal(runtime.run(feeds, {"y": 0 * expected})["y"], expected)


def test_dimensions_are_solved_from_expressions():
    runtime = Runtime(joining((N + M,), (2 * N + 1,)))
    assert runtime.run(counting((6,), (9,)))["y"].shape == (15,)
    with pytest.raises(InputError, match=r"x1.*\[8\]"):
        runtime.run(counting((6,), (8,)))


@pytest.mark.parametrize(
    ("declared", "fed", "problem"),
    [
        ([(N,), (N,)], [(4,), (6,)], "x1.*n is 4 in x0"),
        ([(bounded_dim("r", 1, 4), bounded_dim("c", 1, 4))], [(2, 6)], r"covers c=1\.\.4"),
        ([(N,)], [(21,)], r"covers n=1\.\.20"),
        ([(N,)], [(0,)], r"covers n=1\.\.20"),
        ([(N, 3)], [(2, 4)], r"float32\[n,3\], but was fed the shape \[2, 4\]"),
    ],
)
def test_feeds_that_contradict_the_bounds_are_refused_before_any_write(declared, fed, problem):
    plan = joining(*declared)
    arena = dirty_arena(plan)
    with pytest.raises(InputError, match=problem):
        Runtime(plan, arena).run(counting(*fed))
    assert (arena == 0xFF).all()


def test_the_plan_is_verified_once_for_each_size_that_it_meets(monkeypatch):
    runtime, verified = Runtime(joining((N,))), []
    monkeypatch.setattr(
        "planner.runtime.execute.dims.verify",
        lambda plan, _: verified.append(plan.graph.inputs[0].type.size),
    )
    for n in (7, 13, 7, 13):
        runtime.run(counting((n,)))
    assert verified == [7, 13]


SELECTING = """
select (float[n] x) => (float[] joined, float total, int64[] again) {
    before = Neg(x)
    positive = Relu(x)
    where = NonZero(positive)
    flat = Constant<value_ints = [-1]>()
    indices = Reshape(where, flat)
    picked = Gather(x, indices)
    joined = Concat<axis = 0>(picked, before)
    total = ReduceSum<keepdims = 0>(picked)
    one = Constant<value_float = 1.0>()
    less = Sub(picked, one)
    again = NonZero(less)
}"""


@BOTH
@pytest.mark.parametrize("n", [6, (1, 6)])
def test_steps_after_a_measured_dimension_are_bound_to_it(io, n):
    plan = planner.compile(onnx_model(SELECTING), dims={"n": n}, io=io)
    runtime, random = Runtime(plan, dirty_arena(plan)), np.random.default_rng(0)
    cases = [np.zeros(6), np.full(6, 2), *(random.integers(-2, 4, 6) for _ in range(20))]
    for index, values in enumerate(cases):
        x = values[: 6 if n == 6 else 6 - index % 6].astype(np.float32)
        outputs, picked = runtime.run({"x": x}), x[x > 0]
        assert outputs["joined"].tolist() == [*picked, *-x]
        assert outputs["total"] == picked.sum()
        assert np.array_equal(outputs["again"], np.nonzero(picked - 1))
    assert planner.check(plan).tensors >= 5


def test_an_output_of_unknown_shape_takes_no_array():
    runtime = Runtime(planner.compile(onnx_model(SELECTING), dims={"n": 4}))
    total = np.zeros((), np.float32)
    assert runtime.run({"x": X}, {"total": total})["joined"].shape == (8,)
    assert total == 10
    with pytest.raises(InputError, match="joined depends on data"):
        runtime.run({"x": X}, {"joined": np.zeros(8, np.float32)})
