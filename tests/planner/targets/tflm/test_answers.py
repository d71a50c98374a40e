"""An export computes what the original means, or the user is told why it won't."""

import json
import re

import numpy as np
import pytest

import planner
from planner.cli import main
from planner.formats.tflite.flatbuffer import Table, encode
from planner.targets.tflm.target import TflmReferenceTarget
from tests.support.needs import need_module
from tests.support.tflm import (
    assert_identical,
    case_path,
    compile_bytes,
    export_bytes,
    open_file,
    random_inputs,
    run_tflm,
)
from tests.support.tflm_builder import TANH, options
from tests.support.tflm_cases import IMAGE, Layers, case_model
from tests.support.tflm_models import small_network


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    return stop.value.code, out + err


@pytest.mark.parametrize("measure", [False, True])
def test_weights_after_the_flatbuffer_move_into_it_even_without_a_plan(measure, tmp_path):
    path, litert = case_path("appended_weights"), need_module("ai_edge_litert.interpreter")
    done = planner.export(
        planner.compile(path, target="tflm"), tmp_path / "m.tflite", measure=measure
    )
    assert not done.figures["planned"]
    assert all(each.offset <= 1 for each in open_file(done.files[0]).model.buffers)
    peer, runs = litert.Interpreter(str(path)), random_inputs(path)
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], runs[0][0])
    peer.invoke()
    expected = peer.get_tensor(peer.get_output_details()[0]["index"])
    np.testing.assert_allclose(run_tflm(done.files[0], runs)[0][0], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("target", "budget"), [("tflm", None), ("tflm-reference", "min")])
def test_weights_are_decompressed_directly_before_their_reader(target, budget, tmp_path):
    path = case_path("compressed_branches")
    data, done = export_bytes(path, tmp_path, target, budget=budget)
    file, runs = open_file(data), random_inputs(path)
    operators = file.subgraphs[0].operators
    decoding = [i for i, each in enumerate(operators) if file.operator_name(each) == "TFLM_DECODE"]
    assert len(decoding) == 4
    assert all(operators[i].outputs[0] in operators[i + 1].inputs for i in decoding)
    assert done.figures["head_bytes"] < done.figures["before"]["head_bytes"]
    for nbytes in (0, 4096):
        found = run_tflm(data, runs, alt_decompression_memory_size=nbytes)
        assert_identical(found, run_tflm(path, runs))


def test_compressed_weights_may_keep_a_scale_for_each_channel(tmp_path):
    model = open_file(case_path("compressed_branches")).model
    (main_graph,) = model.subgraphs
    scales = Table("QuantizationParameters", scale=[0.01] * 16, zero_point=[0] * 16)
    tensors = [
        each.changed(quantization=scales) if i == 1 else each
        for i, each in enumerate(main_graph.tensors)
    ]
    data = encode(model.changed(subgraphs=[main_graph.changed(tensors=tensors)]))
    assert export_bytes(data, tmp_path)[1].figures["planned"]


@pytest.mark.parametrize("target", ["numpy", "c", "tflm", "tflm-reference"])
def test_a_rescaling_relu6_is_warned_of_everywhere(target, tmp_path, capsys):
    path, saved = case_path("relu6_rescaled"), tmp_path / "m.plan"
    plan = planner.compile(path, target=target)
    plan.save(saved)
    (warning,) = (note for note in plan.notes if "RELU6" in note)
    assert warning.startswith("Warning") and warning in planner.load(saved).notes
    assert warning in json.loads(command(capsys, "compile", saved, "--json")[1])["notes"]
    commands = [["compile"], *[["run"]] * (target != "c")]
    if target != "numpy":
        commands.append(["export", "--no-measure", "-o", tmp_path / "out"])
        assert warning in planner.export(plan, tmp_path / "other", measure=False).notes
    for name, *flags in commands:
        status, said = command(capsys, name, saved, *flags)
        assert (status, said.count("Warning: RELU6")) == (0, 1)


def fused_tanh():
    model = Layers("float32")
    return model.build([model.dense(model.x(), 48, (4, 5), fused_activation_function=TANH)])


def rescaling_concatenation():
    model = Layers("int16")
    ends = [model.x(), model.x()], [model.y((2, *IMAGE[1:]), scale=2)]
    return model.build([model.op("CONCATENATION", *ends, options("ConcatenationOptions"))])


def without_a_kernel():
    model = Layers("float32")
    return model.build([model.op("GELU", [model.x()], [model.y()])])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("space_to_batch_int8", "SPACE_TO_BATCH_ND .* is wrong in"),
        (lambda: case_model("space_to_batch-float32"), "SPACE_TO_BATCH_ND .* unless the arena"),
        (fused_tanh, "FULLY_CONNECTED .* ignores a fused activation"),
        (rescaling_concatenation, "CONCATENATION .* doesn't rescale"),
        (without_a_kernel, "GELU .* has no kernel"),
        ("dynamic_range", "weights alone are quantised"),
        ("uint8_conv", "CONV_2D .* no uint8"),
        ("f16_weights", "DEQUANTIZE .* no float16"),
    ],
)
def test_what_tflm_gets_wrong_or_cannot_run_is_named(source, expected, tmp_path):
    _, done = export_bytes(case_path(source) if isinstance(source, str) else source(), tmp_path)
    assert [note for note in done.notes if re.match(f"Warning: .*{expected}", note)]


@pytest.mark.parametrize("case", ["relu6-int8", "concat-int16", "dense-int8", "maximum-int8"])
def test_what_tflm_gets_right_has_no_warning(case, tmp_path):
    assert compile_bytes(case_model(case), tmp_path, target="tflm").notes == ()


def test_a_wrong_overlap_is_caught_and_nothing_is_written(tmp_path, monkeypatch, capsys):
    need_module("tflite_micro")
    model, out = tmp_path / "in.tflite", tmp_path / "out.tflite"
    model.write_bytes(small_network())
    arguments = (
        "export",
        model,
        "--target",
        "tflm-reference",
        "-o",
        out,
        "--c-array",
        tmp_path / "m.h",
    )
    with monkeypatch.context() as patch:
        patch.setattr(TflmReferenceTarget, "lead", lambda target, node: 0)
        status, said = command(capsys, *arguments)
    assert (status, "differs from the original's" in said) == (1, True)
    assert list(tmp_path.iterdir()) == [model]
    status, said = command(capsys, *arguments, "--json")
    assert (status, json.loads(said)["outputs_compared"]) == (0, True)


def test_a_tiled_file_claims_no_open_batch(tmp_path):
    model = open_file(small_network()).model
    (main_graph,) = model.subgraphs
    tensors = [
        each if each.buffer else each.changed(shape_signature=(-1, *each.shape[1:]))
        for each in main_graph.tensors
    ]
    data = encode(model.changed(subgraphs=[main_graph.changed(tensors=tensors)]))
    for budget, is_open in ((None, True), ("min", False)):
        written, _ = export_bytes(data, tmp_path, "tflm-reference", budget=budget)
        assert open_file(written).has_open_shapes == is_open
