"""What TensorFlow Lite Micro can't run, with LiteRT as the oracle."""

import numpy as np
import pytest

import planner
from ir.ops.control import Loop
from tests.support.c_kernels import Trials
from tests.support.c_programs import Exported
from tests.support.litert import run_litert
from tests.support.litert_cases import CASES, build, growing_loop, stacking_loop
from tests.support.tflm import compile_bytes, import_model


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(mine, theirs)


def run(plan, feeds):
    return list(planner.Runtime(plan).run(dict(zip(plan.inputs, feeds, strict=True))).values())


@pytest.mark.parametrize("case", CASES)
def test_each_operator_means_what_it_does_in_litert(case, tmp_path):
    data, feeds = build(CASES[case])
    # The reference kernel leaves the last channel out of its window, unlike the usual one.
    (expected,) = run_litert(data, [feeds], reference=case != "local_response")
    assert_same(run(compile_bytes(data, tmp_path), feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [None, "min"])
def test_each_operator_runs_in_c(budget, tmp_path):
    data, feeds = build(*CASES.values())
    (found,) = Exported(compile_bytes(data, tmp_path, target="c", budget=budget)).run(
        [feeds], "portable"
    )
    assert_same(found, run(compile_bytes(data, tmp_path), feeds))


@pytest.mark.slow
def test_the_c_kernels_of_these_operators_keep_to_their_contracts():
    trials = Trials()
    for name in (
        each for each in CASES if each.startswith(("detection", "floor_div", "unit_length"))
    ):
        data, feeds = build(CASES[name])
        trials.add_graph(name, import_model(data).graph, feeds)
    trials.check("portable")


def test_a_loop_that_writes_rows_stays_a_loop_and_holds_its_constants():
    (loop,) = [n for n in import_model(build(stacking_loop)[0]).graph.nodes if n.bodies]
    assert isinstance(loop.op, Loop)
    assert loop.op.carried == 3


def test_a_loop_whose_shapes_change_is_unrolled():
    model = import_model(build(growing_loop)[0])
    graph = model.graph
    assert not model.notes
    assert not any(node.bodies for node in graph.nodes)
    assert graph.outputs[0].type.shape == (16, 3)
