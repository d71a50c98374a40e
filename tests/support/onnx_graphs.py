"""Small ONNX models for tests, and running them here and in ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import planner
from ir.validate import validate
from planner.frontends import read_model
from planner.targets.numpy.evaluate import evaluate
from tests.support.needs import need_module
from tests.support.runs import dirty_arena

IR_VERSION = 10


def parsed(text, opset=21, **constants):
    """A model from ONNX's text syntax. Functions can be in the domain `local`."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def one_node(op_type, feeds, constants=(), outputs=1, opset=21, domain="", **attributes):
    """A model, and its named feeds. The node reads the feeds, then the constants.

    None is an absent input.
    """
    values = [None if each is None else np.asarray(each) for each in (*feeds, *constants)]
    names = ["" if each is None else f"x{index}" for index, each in enumerate(values)]
    given = {name: each for name, each in zip(names, values, strict=True) if name}
    fed = {name: given[name] for name in names[: len(feeds)] if name}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        "one",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in fed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(each, name) for name, each in given.items() if name not in fed],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), fed


def imported(source, **dims):
    """The graph as the importer gives it, before any pass."""
    graph = read_model(source, dims, evaluate).graph
    validate(graph)
    return graph


def run_planned(plan, feeds):
    return list(planner.Runtime(plan, arena=dirty_arena(plan)).run(feeds).values())


def peer_session(model):
    """Unoptimised, so that it computes what the model says."""
    runtime = need_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual, expected, share=1e-5):
    """Integers are exact, and floats within a share of the largest value."""
    for mine, theirs in zip(actual, expected, strict=True):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        if mine.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=share * largest)
        else:
            np.testing.assert_array_equal(mine, theirs)


def assert_like_peer(model, feeds, share=1e-5, **options):
    expected = peer_session(model).run(None, feeds)
    assert_same(run_planned(planner.compile(model, **options), feeds), expected, share)
