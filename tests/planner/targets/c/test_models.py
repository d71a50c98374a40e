"""Whole models: exported and sanitized beside TensorFlow Lite Micro, and behind the runtime."""

import pytest

import planner
from tests.support.c_programs import PATHS, Exported
from tests.support.kernel_runs import assert_matches
from tests.support.runs import dirty_arena
from tests.support.tflm import (
    MODELS,
    kept_channels,
    model_path,
    random_inputs,
    run_tflm,
    trace_tflm,
)


def runs_for(name, plan):
    return random_inputs(name, 3 if plan.state_bytes else 1)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [None, "min"])
@pytest.mark.parametrize("name", MODELS)
def test_every_tensor_matches_tflm_under_the_sanitizers(name, budget):
    """A saturated output can hide a corrupt tensor, so all that exist whole are compared."""
    plan = planner.compile(model_path(name), target="c", budget=budget)
    runs, exported = runs_for(name, plan), Exported(plan)
    traces = trace_tflm(name, runs)
    for path in PATHS:
        for found, expected in zip(exported.trace(runs, path), traces, strict=True):
            assert all(each.origin in expected for each in plan.memory.graph.outputs)
            for tensor, value in found.items():
                if tensor.origin in expected:
                    right = kept_channels(tensor, expected[tensor.origin])
                    assert_matches(value, right, f"{path}: {tensor.name}")


@pytest.mark.parametrize("io", ["arena", "caller"])
@pytest.mark.parametrize("name", ["kws", "magic_wand_f32", "mww_okay_nabu", "rnnoise"])
def test_the_public_functions_and_the_runtime_match_tflm(name, io):
    plan = planner.compile(model_path(name), target="c", io=io, budget="min")
    runs, runtime = random_inputs(name, 3), planner.Runtime(plan, dirty_arena(plan))
    exported = Exported(plan).run(runs, "portable")
    for inputs, outputs, expected in zip(runs, exported, run_tflm(name, runs), strict=True):
        hosted = runtime.run(dict(zip(plan.inputs, inputs, strict=True)))
        for first, second, right in zip(outputs, hosted.values(), expected, strict=True):
            assert_matches(first, right)
            assert_matches(second, right)


def test_the_pieces_of_a_tiled_model_share_their_weights():
    whole, tiled = (
        Exported(planner.compile(model_path("kws"), target="c", budget=budget))
        for budget in (None, "min")
    )
    assert tiled.memory.tiling.regions[0].pieces > 3
    sizes = [len(each.files["model_weights.c"]) for each in (whole, tiled)]
    assert sizes[1] < 1.1 * sizes[0]
