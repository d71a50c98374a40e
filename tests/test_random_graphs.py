"""Random graphs against ONNX Runtime and against a run without reuse.

`RANDOM_GRAPHS=20000 pytest tests/test_random_graphs.py` is the long run.
"""

import os
import random

import numpy as np
import pytest

import planner
from passes.settings import Technique
from tests.support.needs import need_module
from tests.support.random_control_flow import ControlFlowGraph
from tests.support.random_graphs import RandomGraph, random_model
from tests.support.runs import dirty_arena

COUNT = int(os.environ.get("RANDOM_GRAPHS", "300"))
BATCH = 50


def random_options(seed, model):
    rng = random.Random(seed)
    computed = [name for node in model.graph.node for name in node.output]
    return {
        "io": rng.choice(["arena", "arena", "caller"]),
        "without": [each for each in Technique if rng.random() < 0.05],
        "keep": rng.sample(computed, 1) if rng.random() < 0.15 else [],
    }


def run_dirty(plan, feeds):
    runtime = planner.Runtime(plan, arena=dirty_arena(plan))
    first, second = runtime.run(feeds), runtime.run(feeds)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
    return second


def onnx_runtime_outputs(model, feeds):
    runtime = need_module("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(model.SerializeToString(), options)
    return dict(zip([o.name for o in model.graph.output], session.run(None, feeds), strict=True))


def check_seed(seed, kind=RandomGraph):
    model, feeds = random_model(seed, kind)
    given = {name: feed.copy() for name, feed in feeds.items()}
    outputs = run_dirty(planner.compile(model, **random_options(seed, model)), feeds)
    unshared = run_dirty(planner.compile(model, without=["reuse"]), feeds)
    for expected in (unshared, onnx_runtime_outputs(model, feeds)):
        assert list(outputs) == list(expected)
        for name, value in expected.items():
            tolerance = 1e-4 * max(1, np.abs(value).max())
            np.testing.assert_allclose(outputs[name], value, rtol=0, atol=tolerance, err_msg=name)
    for name, feed in feeds.items():
        np.testing.assert_array_equal(feed, given[name])


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_graphs_match_their_references(first):
    for seed in range(first, min(first + BATCH, COUNT)):
        try:
            check_seed(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("seed", range(COUNT // 5))
def test_random_graphs_with_if_and_loop_match_their_references(seed):
    check_seed(seed, ControlFlowGraph)
    model, feeds = random_model(seed, ControlFlowGraph)
    planner.check(planner.compile(model, **random_options(seed, model)), feeds)
