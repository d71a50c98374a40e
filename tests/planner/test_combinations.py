"""Options that were built apart, given together."""

import json

import numpy as np
import pytest

import planner
from tests.support.c_programs import WARNINGS, shell
from tests.support.needs import need_program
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


def test_memories_that_are_too_small_for_a_bounded_model_suggest_its_bounds():
    with pytest.raises(planner.BudgetError, match="narrower bounds, or --dim n=N"):
        planner.compile(accumulating(planner.bounded_dim("n", 1, 3)), memories={"a": 8})


@pytest.mark.parametrize("io", ["arena", "caller", "stream"])
@pytest.mark.parametrize("lacks", ["inputs", "outputs"])
def test_a_self_test_builds_for_a_model_that_lacks_an_end(lacks, io, tmp_path):
    builder = planner.Builder()
    total = builder.state("total", np.float32([1, 2]))
    added = builder.add(total, 1.0 if lacks == "inputs" else builder.input("x", (2,)))
    builder.update(total, added)
    graph = builder.build({} if lacks == "outputs" else {"y": added})
    planner.export(planner.compile(graph, target="c", io=io), tmp_path, self_test=True)
    shell(f"{need_program('cc')} -std=c99 {WARNINGS} -c model_self_test.c", tmp_path)
