import numpy as np
import pytest

import planner
from ir.ops.foreign import Opaque
from ir.ops.spatial import Conv
from tests.support.tflm import MODELS, compile_bytes, import_model, random_inputs, run_tflm
from tests.support.tflm_builder import TfliteBuilder, options
from tests.support.tflm_cases import CASES, Layers, case_model
from tests.support.tflm_models import CONTROL_FLOW, small_network, with_custom_operator


def assert_runs_as_in_tflm(data, folder, runs):
    plan = compile_bytes(data, folder)
    runtime = planner.Runtime(plan)
    for inputs, expected in zip(runs, run_tflm(data, runs), strict=True):
        found = runtime.run(dict(zip(plan.inputs, inputs, strict=True)))
        for mine, theirs in zip(found.values(), expected, strict=True):
            assert mine.dtype == theirs.dtype
            if mine.dtype.kind == "f":
                np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)
            else:
                np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize("case", CASES)
def test_each_operator_means_what_it_does_in_tflm(case, tmp_path):
    data = case_model(case)
    assert_runs_as_in_tflm(data, tmp_path, random_inputs(data))


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow_and_variables_run_as_in_tflm(name, tmp_path):
    data = CONTROL_FLOW[name]()
    assert_runs_as_in_tflm(data, tmp_path, random_inputs(data, runs=6))


@pytest.mark.parametrize("name", MODELS)
def test_every_operator_of_the_public_models_is_understood(name):
    graph = import_model(name).graph
    assert not any(isinstance(node.op, Opaque) for node in graph.nodes)
    assert all(tensor.origin is not None for tensor in (*graph.inputs, *graph.outputs))
    assert len(graph.states) == {"dtln": 4, "mnist_lstm": 2, "svdf_kw": 7, "mww_okay_nabu": 6}.get(
        name, 0
    )


def test_weights_are_views_of_the_file():
    model = import_model(small_network())
    (file,) = model.attachments.values()
    convolutions = [node for node in model.graph.nodes if isinstance(node.op, Conv)]
    assert [node.op.groups for node in convolutions] == [1, 16, 1, 1]
    assert all(np.shares_memory(node.operands[1].value, file) for node in convolutions)
    assert convolutions[1].operands[1].type.quantisation.axis == 0


def test_an_operator_of_several_nodes_gives_each_its_origin():
    nodes = import_model(case_model("pack-int8")).graph.nodes
    assert [(node.op.kind, node.origin) for node in nodes] == [
        ("Reshape", 0),
        ("Reshape", 0),
        ("Concat", 0),
    ]


def test_a_custom_operator_is_opaque():
    assert import_model(with_custom_operator()).graph.nodes[1].op.kind == "Mystery"


def test_an_operator_whose_amounts_are_not_constant_is_opaque():
    model = Layers()
    amounts = [model.constant([0, 2, 0, 0]), model.input((4,), "int32")]
    data = model.build([model.op("SLICE", [model.x(), *amounts], [model.y((1, 2, 8, 4))])])
    (node,) = import_model(data).graph.nodes
    assert isinstance(node.op, Opaque)
    assert len(node.operands) == 3


def test_a_custom_operator_may_write_a_variable_tensor():
    model = TfliteBuilder()
    history = model.op("CIRCULAR_BUFFER", [model.input((1, 4))], [model.variable((3, 4))])
    graph = import_model(model.build([model.op("NEG", [history], [model.tensor((3, 4))])])).graph
    assert graph.states[0].next is graph.nodes[0].results[0] is graph.nodes[1].operands[0]


def test_tensors_that_share_a_name_stay_apart():
    model = TfliteBuilder()
    x, y = model.input((2,), name="same"), model.tensor((2,), name="same")
    data = model.build([model.op("ADD", [x, x], [y], options("AddOptions"))])
    assert list(import_model(data).graph.tensors) == ["same", "same_1"]
