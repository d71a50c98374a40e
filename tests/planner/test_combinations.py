"""Options that were built apart, given together."""

import json

import numpy as np
import pytest

import planner
from tests.support.runs import command


def accumulating(batch=1):
    builder = planner.Builder()
    window, weights = planner.ops.Window.of((3,)), np.ones((2, 2, 3), np.float32)
    x = builder.input("x", (batch, 2, 20))
    inner = builder.apply(planner.ops.Conv(window), x, builder.constant(weights), name="inner")
    total = builder.add(builder.input("so_far", (1, 2, 18)), inner)
    return builder.build({"y": builder.relu(inner), "total": total})


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        (planner.bounded_dim("n", 1, 3), {"slide": {"x": (2, 2)}}, "can't slide.*--dim n=N"),
        (1, {"state": {"so_far": "total"}, "keep": ["so_far"]}, "so_far is state.*read_state"),
        (1, {"memories": {"a": 4096}, "place": {"inner": "a"}}, "inner may be.*--keep"),
    ],
)
def test_a_refusal_names_the_options_that_clash(batch, options, message):
    with pytest.raises(planner.InputError, match=message):
        planner.compile(accumulating(batch), **options)


@pytest.mark.parametrize(("io", "held"), [("arena", 0), ("caller", 592), ("stream", 0)])
def test_the_summary_shows_what_moves_to_the_caller(io, held, tmp_path):
    planner.compile(accumulating(), io=io, budget="1MiB").save(path := tmp_path / "net.plan")
    assert json.loads(command("compile", path, "--json").out)["caller_bytes"] == held
    assert ("592 bytes of inputs and outputs" in command("compile", path).out) == bool(held)
