import pickle

import numpy as np
import pytest

import planner
from tests.support.needs import need_data
from tests.support.placements import hard_problem

ARRAYS = {"lower": [0, 1, 2], "upper": [2, 3, 4], "size": [8, 4, 8]}


def test_objects_lists_and_arrays_give_one_result():
    buffers = [planner.Buffer(str(row), *row) for row in zip(*ARRAYS.values(), strict=True)]
    solution = planner.solve(buffers)
    assert (solution.height, solution.lower_bound, solution.optimal) == (12, 12, True)
    assert planner.solve(**ARRAYS) == solution
    for dtype in (np.int16, np.uint64):
        assert planner.solve(**{k: np.array(v, dtype) for k, v in ARRAYS.items()}) == solution


def test_arrays_take_alignments_and_pins():
    assert planner.solve(**ARRAYS, alignment=16, offset=[-1, 0, -1]).offsets == (16, 0, 16)


def test_infeasible_is_said_only_with_a_proof():
    with pytest.raises(planner.CapacityError, match="at least 12 bytes") as caught:
        planner.solve(**ARRAYS, capacity=11)
    assert pickle.loads(pickle.dumps(caught.value)).infeasible

    bound = planner.solve(hard_problem(), nodes=0).lower_bound
    with pytest.raises(planner.CapacityError, match="one may exist") as caught:
        planner.solve(hard_problem(), capacity=bound + 10, nodes=0)
    assert not caught.value.infeasible
    assert caught.value.solution.height > bound + 10


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"size": None}, "size= is missing"),
        ({"size": [1, 2]}, "don't match"),
        ({"size": [1]}, "don't match"),
        ({"size": [[1, 2, 3]]}, "don't match"),
        ({"size": np.array([1, 2.5, 3])}, "not an integer"),
        ({"size": [1, 2**63, 3]}, "buffer '1' has a value past"),
        ({"buffers": []}, "Give only one"),
        ({"buffers": [(0, 1, 2)], "lower": None, "upper": None, "size": None}, "planner.Buffer"),
        ({"capacity": -1}, "capacity is -1"),
        ({"capacity": "lots"}, "not a size"),
        ({"nodes": 1.5}, "nodes is 1.5"),
        ({"time_limit": float("nan")}, "time limit is nan"),
    ],
)
def test_bad_arguments_are_explained(arguments, complaint):
    with pytest.raises(planner.PlannerError, match=complaint):
        planner.solve(**{**ARRAYS, **arguments})


@pytest.mark.parametrize("name", "ABCDEFGHIJK")
def test_minimallocs_challenging_traces_fit(name):
    path = need_data(f"lifetimes/{name}.1048576.csv")
    assert planner.solve(path, capacity="1MiB", nodes=2_000_000).height <= 1048576


@pytest.mark.parametrize("name", ["G_1", "resnet50", "tiny_bert", "Y_1"])
def test_model_traces_reach_the_bound(name):
    assert planner.solve(need_data(f"lifetimes/{name}.csv"), nodes=2_000_000).optimal


@pytest.mark.parametrize("gaps", [None, [(0, 1)], [planner.Gap(0, 1, 4)]])
def test_gaps_of_the_wrong_type(gaps):
    with pytest.raises(planner.PlannerError, match="buffer 'a' has the gaps"):
        planner.solve([planner.Buffer("a", 0, 2, 4, gaps=gaps)])
