"""`--fix`, and the branches that are never taken."""

import numpy as np
import pytest

import planner
from planner.cli.model_options import _fixed
from tests.support.needs import need_data, need_program
from tests.support.onnx_graphs import parsed, run_planned

BRANCHES = """g (float[n] x, {inputs}) => (float[1] y) {{
    {condition}
    y = If(wide) <
        then_branch = a () => (float[1] p) {{ p = MatMul(x, w) }},
        else_branch = b () => (float[1] q) {{ q = MatMul(x, v) }}>
}}"""
WEIGHTS = {"w": np.ones((16, 1), "f4"), "v": np.ones((4, 1), "f4"), "usual": np.int64(16000)}
BY_RATE = parsed(
    BRANCHES.format(inputs="int64 rate", condition="wide = Equal(rate, usual)"), **WEIGHTS
)
X = np.arange(16, dtype=np.float32)


def test_a_branch_that_does_not_suit_the_shapes_names_the_input_to_fix():
    with pytest.raises(planner.PlannerError, match=r"(?s)else branch .*MatMul.* --fix rate=VALUE"):
        planner.compile(BY_RATE, dims={"n": 16})


@pytest.mark.parametrize(("rate", "size"), [(16000, 16), (8000, 4)])
def test_a_fixed_input_picks_a_branch_and_stays_fixed_in_a_saved_plan(rate, size, tmp_path):
    planner.compile(BY_RATE, dims={"n": size}, fix={"rate": rate}).save(tmp_path / "a.plan")
    plan = planner.compile(tmp_path / "a.plan", budget="min", fix={"rate": float(rate)})
    assert run_planned(plan, {"x": X[:size]})[0].tolist() == [X[:size].sum()]
    with pytest.raises(planner.PlannerError, match="fixed already"):
        planner.compile(plan, fix={"rate": 1})


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_run_fails_if_data_takes_a_branch_that_has_no_plan(target):
    need_program("cc")
    condition = "top = ReduceMax<keepdims=0>(x)\n wide = Greater(top, least)"
    model = parsed(BRANCHES.format(inputs="float least", condition=condition), **WEIGHTS)
    plan = planner.compile(model, dims={"n": 16}, fix={"least": 0}, target=target)
    assert run_planned(plan, {"x": X})[0].tolist() == [120]
    with pytest.raises(planner.PlannerError, match="branch"):
        run_planned(plan, {"x": -X})


def test_a_shape_can_be_fixed():
    model = parsed("g (float[6] x, int64[k] shape) => (float y) { y = Reshape(x, shape) }")
    with pytest.raises(planner.PlannerError, match="Give --fix shape=VALUE"):
        planner.compile(model, dims={"k": 2})
    assert run_planned(planner.compile(model, fix={"shape": [3, -1]}), {"x": X[:6]})[0].shape == (
        3,
        2,
    )


def test_an_imported_graph_loses_the_branch_that_is_not_taken():
    same = {**WEIGHTS, "v": np.full((16, 1), 2, "f4")}
    text = BRANCHES.format(inputs="int64 rate", condition="wide = Equal(rate, usual)")
    plan = planner.compile(
        planner.compile(parsed(text, **same), dims={"n": 16}), fix={"rate": 8000}
    )
    assert not any(node.bodies for node in plan.memory.graph.nodes)
    assert run_planned(plan, {"x": X})[0].tolist() == [240]


def test_a_tflite_input_can_be_fixed_except_for_tflm():
    path = need_data("tflite/hello_world.tflite")
    free = planner.compile(path)
    (given,) = free.memory.graph.inputs
    expected = run_planned(
        free, {given.name: np.full(given.type.shape, 17, given.type.dtype.numpy)}
    )
    assert run_planned(planner.compile(path, fix={given.name: 17}), {}) == expected
    with pytest.raises(planner.PlannerError, match="don't take --fix"):
        planner.compile(path, fix={given.name: 17}, target="tflm")


@pytest.mark.parametrize(
    ("fix", "message"),
    [
        ({"rat": 1}, "Did you mean rate"),
        ({"rate": 0.5}, "can't hold 0.5"),
        ({"rate": [1, 2]}, r"shape \[2\]"),
        ({"rate": "fast"}, "Give a number"),
        ({"rate": [[1], [2, 3]]}, "Give a number"),
    ],
)
def test_a_wrong_value_is_refused(fix, message):
    with pytest.raises(planner.PlannerError, match=message):
        planner.compile(BY_RATE, dims={"n": 16}, fix=fix)


def test_values_as_they_are_typed():
    typed = {"a=True": True, "a = .5": 0.5, "a=1,2": [1, 2], "a=[[1.],[-2e3]]": [[1], [-2000]]}
    assert {text: _fixed(text) for text in typed} == {k: ("a", v) for k, v in typed.items()}
    for text in ("a", "a=", "=1", "a=16k"):
        with pytest.raises(planner.PlannerError, match="INPUT=VALUE"):
            _fixed(text)
