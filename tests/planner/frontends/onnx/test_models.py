"""Whole models, against ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import planner
from benchmarks.onnx_models import cache_folder, model_path
from tests.support.needs import missing
from tests.support.onnx_graphs import (
    assert_like_peer,
    assert_same,
    parsed,
    peer_session,
    run_planned,
)

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
SMALL_CNNS = ["densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet"]
LARGE_CNNS = ["bvlc_alexnet", "vgg19", "zfnet512"]


def seed_weights(graph, rng):
    """The files fill each weight with one value, which would hide a wrong order of anything."""
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in [each for each in graph.node if each.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        value = rng.random(shape, np.float32) + 0.5
        if len(shape) > 1:
            value = (value - 1) * np.float32(4 / np.sqrt(shape[1:].prod()))
        graph.initializer.append(numpy_helper.from_array(value, node.output[0]))
        graph.node.remove(node)


@pytest.mark.parametrize("name", SMALL_CNNS + LARGE_CNNS)
def test_the_cnns_that_onnx_ships(name):
    model, rng = onnx.load(LIGHT / f"light_{name}.onnx"), np.random.default_rng(0)
    if name in SMALL_CNNS:
        model.ir_version = 4
        seed_weights(model.graph, rng)
    # A softmax of huge scores says little about them.
    del model.graph.output[:]
    model.graph.output.append(helper.make_empty_tensor_value_info(model.graph.node[-1].input[0]))
    plan = planner.compile(model)
    feeds = {key: rng.random(each.shape, np.float32) for key, each in plan.inputs.items()}
    assert_same(run_planned(plan, feeds), peer_session(model).run(None, feeds), 1e-4)


def minilm(name):
    """It is downloaded only in CI."""
    if not (cache_folder() / f"{name}.onnx").exists() and not os.environ.get("CI"):
        missing(f"{name}.onnx is not among the benchmarks' models (set PLANNER_MODELS)")
    return model_path(name)


def sentence(length):
    ids = np.random.default_rng(length).integers(1000, 20_000, (1, length))
    mask = (np.arange(length) <= 0.9 * length).astype(np.int64)[None]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


BOUNDS = {"batch_size": 1, "sequence_length": (1, 128)}


def test_minilm_runs_any_length_from_one_small_plan():
    path = minilm("minilm")
    plan, peer = planner.compile(path, dims=BOUNDS), peer_session(onnx.load(path))
    assert plan.arena_bytes <= 2.2 * 2**20
    for feeds in map(sentence, (1, 2, 13, 127, 128)):
        assert_same(run_planned(plan, feeds), peer.run(None, feeds), 1e-4)
    with pytest.raises(planner.PlannerError, match="sequence_length"):
        run_planned(plan, sentence(129))


def test_quantised_minilm_runs_any_length_from_one_plan():
    """The last bit of a float decides a rounding now and then, and later layers amplify that.

    So the whole is held to ONNX Runtime's distance from the float model. The next test is exact.
    """
    path = minilm("minilm_quantized")
    plan = planner.compile(path, dims=BOUNDS)
    peers = [peer_session(onnx.load(each)) for each in (path, minilm("minilm"))]
    for feeds in map(sentence, (1, 13, 64, 128)):
        (mine,), (theirs,), (true,) = run_planned(plan, feeds), *(p.run(None, feeds) for p in peers)
        assert np.linalg.norm(mine - true) < 1.25 * np.linalg.norm(theirs - true)


def test_quantised_minilm_is_exact_given_the_same_floats():
    model = onnx.load(minilm("minilm_quantized"))
    graph = model.graph
    nodes = [n for n in graph.node if n.op_type in ("DynamicQuantizeLinear", "MatMulInteger")]
    floats = [n.input[0] for n in nodes if n.op_type == "DynamicQuantizeLinear"]
    results = [name for n in nodes for name in n.output]
    graph.output.extend(map(helper.make_empty_tensor_value_info, floats + results))
    found = peer_session(model).run(floats + results, sentence(64))
    feeds = dict(zip(floats, found, strict=False))
    inputs = [
        helper.make_tensor_value_info(k, onnx.TensorProto.FLOAT, v.shape) for k, v in feeds.items()
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, results))
    part = helper.make_graph(nodes, "part", inputs, outputs, graph.initializer)
    plan = planner.compile(helper.make_model(part, opset_imports=model.opset_import))
    assert_same(run_planned(plan, feeds), found[len(floats) :], share=0)


@pytest.mark.parametrize(
    "update", ["TensorScatter<axis=1>(cache, new, at)", "ScatterND(cache, place, new)"]
)
def test_a_cache_is_updated_in_place(update):
    model = parsed(
        f"""g (float[1,4096,16] cache, float[1,1,16] new, int64[1] at, int64[1,1,2] place)
            => (float[1,4096,16] updated) {{ updated = {update} }}""",
        opset=24,
    )
    feeds = {
        "new": np.ones((1, 1, 16), np.float32),
        "at": np.int64([7]),
        "place": np.int64([[[0, 7]]]),
    }
    cache = np.zeros((1, 4096, 16), np.float32)
    assert planner.compile(model).arena_bytes < cache.nbytes + 1024
    assert planner.compile(model, state={"cache": "updated"}).arena_bytes < 1024
    assert_like_peer(model, feeds | {"cache": cache})


def test_a_scatter_may_read_its_updates_from_its_own_data():
    model = parsed(
        """g (float[5000] x, int64[5000] at) => (float[5000] y) {
            a = Neg(x)  same = Identity(a)  y = ScatterElements(a, at, same)
        }"""
    )
    x = np.arange(5000, dtype=np.float32)
    assert_like_peer(model, {"x": x, "at": np.arange(5000)[::-1].copy()})
