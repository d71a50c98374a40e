"""Dynamic-range and float16 models compute what a float model with the same weights does."""

import numpy as np
import pytest

import planner
from planner.formats.tflite.file import tensor_type
from planner.formats.tflite.flatbuffer import Table, encode
from planner.formats.tflite.schema import enum_values
from tests.support.needs import need_data, need_program
from tests.support.quantised_cases import build_case
from tests.support.tflm import compile_bytes, open_file, random_inputs, run_tflm
from tests.support.tflm_cases import case_model

_STEP = 2.0**-7


def with_weights(data, stored):
    """The model with its weights rounded to steps, and stored as this type."""
    file = open_file(data)
    tensors, buffers = list(file.subgraphs[0].tensors), list(file.model.buffers)
    for index, table in enumerate(tensors):
        kind = tensor_type(table)
        if file.has_data(table) and kind.dtype.is_float and kind.rank >= 2:
            steps = (file.value(table, kind) / _STEP).round().clip(-127, 127)
            value = steps * _STEP if stored == "FLOAT32" else steps.astype("int8")
            buffers[table.buffer] = Table("Buffer", data=np.frombuffer(value.tobytes(), "uint8"))
            numbers = Table("QuantizationParameters", scale=[_STEP], zero_point=[0])
            tensors[index] = table.changed(
                type=enum_values("TensorType")[stored], quantization=numbers
            )
    main = file.subgraphs[0].changed(tensors=tensors)
    return encode(file.model.changed(subgraphs=[main], buffers=buffers))


@pytest.mark.parametrize("stored", ["INT8", "UINT8"])
@pytest.mark.parametrize("case", ["conv", "depthwise", "transpose_conv", "dense", "LSTM", "SVDF"])
def test_int8_weights_meet_float_activations(case, stored, tmp_path):
    data = build_case(case, "float32", 0) if case.isupper() else case_model(f"{case}-float32")
    plan, runs = compile_bytes(with_weights(data, stored), tmp_path), random_inputs(data)
    found = planner.Runtime(plan).run(dict(zip(plan.inputs, runs[0], strict=True))).values()
    for mine, theirs in zip(found, run_tflm(with_weights(data, "FLOAT32"), runs)[0], strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_an_lstms_int8_weights_stay_int8_in_c(tmp_path):
    need_program("cc")
    data = with_weights(build_case("LSTM", "float32", 0), "INT8")
    wide = compile_bytes(data, tmp_path)
    narrow, feeds = planner.compile(wide, target="c"), planner.seeded_feeds(wide)
    (layer,) = (node for node in narrow.memory.graph.nodes if "LSTM" in node.op.kind)
    assert [str(each.type.dtype) for each in layer.operands[:3]] == ["float32", "int8", "int8"]
    found, expected = (planner.Runtime(each).run(feeds) for each in (narrow, wide))
    for name, value in found.items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "nbytes"), [("f16_weights", 4096), ("dynamic_range", 144)])
def test_weights_stay_narrow_and_out_of_the_arena(name, nbytes):
    graph = planner.compile(need_data(f"cases/{name}.tflite"), target="c").memory.graph
    (product,) = graph.nodes
    assert product.operands[1].is_constant
    assert product.operands[1].type.nbytes == nbytes
