"""Random graphs across targets, budgets and technique switches, against runs without reuse and
against ONNX Runtime or TFLM. `RANDOM_GRAPHS` says how many; `make fuzz` runs 20,000.
"""

import os
import random

import numpy as np
import pytest

import planner
from passes.settings import Technique
from tests.support import tflm
from tests.support.needs import need_module, need_program
from tests.support.random_control_flow import ControlFlowGraph
from tests.support.random_graphs import RandomGraph, random_model
from tests.support.runs import dirty_arena
from tests.support.tflm_models import random_network
from tests.support.tiling import RandomNetwork, assert_same_outputs, random_feeds

COUNT = int(os.environ.get("RANDOM_GRAPHS", "400"))
BATCH = 10


def random_options(seed, computed, tiled=0.15, native=0.03):
    rng = random.Random(seed)
    target = "c" if rng.random() < native else "numpy"
    if target == "c":
        need_program("cc")
    return {
        "target": target,
        "budget": "min" if rng.random() < tiled else None,
        "io": rng.choice(["arena", "arena", "caller"]),
        "without": [each for each in Technique if rng.random() < 0.05],
        "keep": rng.sample(computed, 1) if rng.random() < 0.15 else [],
    }


def run_twice(plan, feeds):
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


def check_onnx(seed, kind, native):
    model, feeds = random_model(seed, kind)
    given = {name: feed.copy() for name, feed in feeds.items()}
    computed = [name for node in model.graph.node for name in node.output]
    plan = planner.compile(model, **random_options(seed, computed, native=native))
    outputs = run_twice(plan, feeds)
    unshared = run_twice(planner.compile(model, without=["reuse"]), feeds)
    for expected in (unshared, onnx_runtime_outputs(model, feeds)):
        assert list(outputs) == list(expected)
        for name, value in expected.items():
            tolerance = 1e-4 * max(1, np.abs(value).max())
            np.testing.assert_allclose(outputs[name], value, rtol=0, atol=tolerance, err_msg=name)
    for name, feed in feeds.items():
        np.testing.assert_array_equal(feed, given[name])
    return plan, feeds


def aliasing(seed, folder):
    check_onnx(seed, RandomGraph, native=0.03)


def control_flow(seed, folder):
    # The C target has no loops with stacked outputs.
    planner.check(*check_onnx(seed, ControlFlowGraph, native=0))


def images(seed, folder):
    graph = RandomNetwork(seed, channels_last=seed % 2 == 0, is_int8=seed % 4 == 0).build()
    computed = [tensor.name for tensor in graph.producers]
    plan = planner.compile(graph, **random_options(seed, computed, tiled=0.8, native=0.2))
    feeds, unshared = random_feeds(graph), planner.compile(graph, without=["reuse"])
    assert_same_outputs(run_twice(plan, feeds), run_twice(unshared, feeds))


def microcontroller(seed, folder):
    data, options = random_network(seed), random_options(seed, ["unused"], tiled=0.4, native=0)
    target = ("tflm", "tflm-reference")[seed // 3 % 2]
    exported, _ = tflm.export_bytes(
        data, folder, target, budget=options["budget"], without=options["without"]
    )
    runs = tflm.random_inputs(data)
    tflm.assert_identical(tflm.run_tflm(exported, runs), tflm.run_tflm(data, runs))


PERCENT = {aliasing: 88, control_flow: 8, images: 2, microcontroller: 2}
BATCHES = [
    pytest.param(check, range(first, min(first + BATCH, count)), id=f"{check.__name__}-{first}")
    for check, percent in PERCENT.items()
    for count in [COUNT * percent // 100]
    for first in range(0, count, BATCH)
]


@pytest.mark.parametrize(("check", "seeds"), BATCHES)
def test_random_graphs_match_their_references(check, seeds, tmp_path):
    for seed in seeds:
        try:
            check(seed, tmp_path)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
