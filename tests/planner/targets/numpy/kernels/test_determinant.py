import numpy as np
import pytest

import planner
from tests.support.onnx_graphs import assert_same, one_node, run_planned


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (0, 0), (0, 2, 2), (3, 400, 3, 3), (2, 70, 70)])
def test_determinants_match_numpy(shape, dtype):
    x = (np.random.default_rng(0).standard_normal(shape) / 4).astype(dtype)
    model, feeds = one_node("Det", [x])
    plan = planner.compile(model)
    assert_same(run_planned(plan, feeds), [np.asarray(np.linalg.det(x))])
    planner.check(plan, feeds)


def test_a_swap_changes_the_sign_and_a_singular_matrix_gives_zero():
    x = np.array([[[0, 2], [3, 0]], [[0, 1], [0, 5]], [[1, 2], [2, 4]]], np.float16)
    model, feeds = one_node("Det", [x])
    assert run_planned(planner.compile(model), feeds)[0].tolist() == [-6, 0, 0]


def test_the_matrices_must_be_square():
    with pytest.raises(planner.GraphError, match="square"):
        planner.compile(one_node("Det", [np.ones((2, 3), np.float32)])[0])
