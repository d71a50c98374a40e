"""The bare-metal example, on an emulated Cortex-M4."""

import pytest

import planner
from tests.support.c_board import run_on_board
from tests.support.tflm import model_path, random_inputs, run_tflm


@pytest.mark.parametrize("budget", [None, "min"])
@pytest.mark.parametrize("name", ["kws", "vww"])
def test_the_board_gives_the_output_of_tflm(name, budget, tmp_path):
    plan, runs = planner.compile(model_path(name), target="c", budget=budget), random_inputs(name)
    output, figures = run_on_board(plan, runs[0][0], tmp_path / "board")
    assert output == run_tflm(name, runs)[0][0].tobytes()
    assert figures["statics"] == figures["arena"] == plan.arena_bytes
    assert 0 < figures["stack"] < 2048
    assert figures["flash"] < 2 * plan.weight_bytes + 32768
