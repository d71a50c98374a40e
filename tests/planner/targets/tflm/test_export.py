"""What an exported file holds."""

import importlib.util
import io
import struct
import subprocess
import zipfile

import numpy as np
import pytest

import planner
from planner.formats.tflite import offline_plan, schema
from planner.formats.tflite.flatbuffer import Table, encode
from tests.support.needs import need_program
from tests.support.tflm import (
    assert_identical,
    compile_bytes,
    export_bytes,
    open_file,
    random_inputs,
    run_tflm,
)
from tests.support.tflm_cases import case_model
from tests.support.tflm_models import CONTROL_FLOW, small_network, with_custom_operator


def described_network():
    model = open_file(small_network()).model
    main = model.subgraphs[0]
    signature = Table(
        "SignatureDef",
        signature_key=b"serve",
        inputs=[Table("TensorMap", name=b"image", tensor_index=main.inputs[0])],
        outputs=[Table("TensorMap", name=b"scores", tensor_index=main.outputs[0])],
    )
    return encode(
        model.changed(
            description=b"mine",
            signature_defs=[signature],
            buffers=[*model.buffers, Table("Buffer", data=np.frombuffer(b"1.2.3", np.uint8))],
            metadata=[Table("Metadata", name=b"version", buffer=len(model.buffers))],
        )
    )


def with_foreign_plan(data, offsets):
    model = open_file(data).model
    plan = Table("Buffer", data=np.array([1, 1, len(offsets), *offsets], "<i4").view(np.uint8))
    entry = Table("Metadata", name=offline_plan.PLAN_ENTRY.encode(), buffer=len(model.buffers))
    return encode(model.changed(buffers=[*model.buffers, plan], metadata=[entry]))


@pytest.mark.parametrize("budget", [None, "min"])
def test_everything_else_is_kept(budget, tmp_path):
    source = io.BytesIO(described_network())
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    data, _ = export_bytes(source.getvalue(), tmp_path, "tflm-reference", budget=budget)
    file = open_file(data)
    (signature,), main = file.model.signature_defs, file.subgraphs[0]
    assert (file.model.description, bytes(file.metadata["version"])) == (b"mine", b"1.2.3")
    assert (signature.signature_key, signature.outputs[0].name) == (b"serve", b"scores")
    assert (signature.inputs[0].tensor_index,) == main.inputs
    assert (signature.outputs[0].tensor_index,) == main.outputs
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat\ndog\n"
    start = np.frombuffer(file.data, np.uint8).ctypes.data
    filled = [each.data for each in file.model.buffers if len(each.data)]
    assert all((each.ctypes.data - start) % 16 == 0 for each in filled)
    assert all(offset == -1 or offset % 16 == 0 for offset in offline_plan.offline_offsets(file)[0])


def test_pieces_share_the_weights_and_orphan_nothing(tmp_path):
    data, done = export_bytes(small_network(), tmp_path, budget="min")
    before, after = open_file(small_network()), open_file(data)
    main = after.subgraphs[0]
    used = {index for op in main.operators for index in (*op.inputs, *op.outputs)}
    assert used == set(range(len(main.tensors)))
    assert len(main.operators) > len(before.subgraphs[0].operators)
    weights = lambda file: sum(  # noqa: E731
        len(file.buffer(each.buffer)) for each in file.subgraphs[0].tensors if each.quantization
    )
    assert weights(after) == weights(before)
    assert "CONCATENATION" in done.figures["added_operators"]
    assert any("op resolver" in note for note in done.notes)


def test_only_the_reference_target_overlaps_windows(tmp_path):
    for case in ("conv-int8", "depthwise-int8", "max_pool-int8", "pad-int8", "dequantize-int8"):
        plain, overlapped = (
            compile_bytes(case_model(case), tmp_path, target=target)
            for target in ("tflm", "tflm-reference")
        )
        assert overlapped.arena_bytes < plain.unshared_bytes
        assert plain.arena_bytes > plain.unshared_bytes - 16


def test_a_reference_only_file_says_so(tmp_path):
    data, done = export_bytes(small_network(), tmp_path, "tflm-reference")
    assert b"only with TensorFlow Lite Micro's reference kernels" in data
    assert offline_plan.REFERENCE_ONLY in done.notes


@pytest.mark.parametrize("budget", [None, "min"])
@pytest.mark.parametrize("target", ["tflm", "tflm-reference"])
def test_exporting_again_never_loses(target, budget, tmp_path):
    original = described_network()
    first, before = export_bytes(original, tmp_path, "tflm-reference", budget=budget)
    second, after = export_bytes(first, tmp_path, target)
    runs, file = random_inputs(original), open_file(second)
    assert_identical(run_tflm(second, runs), run_tflm(original, runs))
    assert len(file.model.metadata) == len(file.metadata)
    if target == "tflm":
        assert b"reference kernels" not in second
        assert any("has been removed" in note for note in after.notes)
    else:
        assert after.figures["head_bytes"] <= before.figures["head_bytes"]
        assert len(second) <= len(first)


def test_a_plan_that_cannot_help_is_left_out(tmp_path):
    data, done = export_bytes(case_model("conv-int8"), tmp_path)
    assert data == case_model("conv-int8")
    assert not done.figures["planned"]
    assert "can't make this model's arena smaller" in done.notes[0]


def test_a_custom_operator_is_exported_and_shares_nothing(tmp_path):
    data, done = export_bytes(with_custom_operator(), tmp_path, "tflm-reference")
    file = open_file(data)
    x, a, b = offline_plan.offline_offsets(file)[0]
    assert x == a
    assert b + 64 <= a or a + 16384 <= b
    assert bytes(file.subgraphs[0].operators[1].custom_options) == b"its options"
    assert any("custom operators" in note for note in done.notes)


def test_another_tools_plan_is_replaced_only_if_nothing_can_rely_on_it(tmp_path):
    wasteful = with_foreign_plan(with_custom_operator(), [0, 20_000, 40_000])
    assert export_bytes(wasteful, tmp_path)[0] == wasteful
    data, _ = export_bytes(with_foreign_plan(case_model("neg-float32"), [0, 20_000]), tmp_path)
    assert offline_plan.offline_offsets(open_file(data)) == [[0, 0]]


def test_options_that_are_newer_than_the_schema_are_kept(tmp_path, monkeypatch):
    fields = schema.fields_of("AddOptions")
    with monkeypatch.context() as patch:
        patch.setitem(fields, "future", schema.Field("future", 7, "string"))
        model = open_file(case_model("add-float32")).model
        model.subgraphs[0].operators[0].builtin_options.values["future"] = b"still here"
        source = encode(model)
    data, done = export_bytes(source, tmp_path)
    monkeypatch.setitem(fields, "future", schema.Field("future", 7, "string"))
    assert done.figures["planned"]
    assert open_file(data).subgraphs[0].operators[0].builtin_options.future == b"still here"


def test_weights_after_the_flatbuffer_move_into_it(tmp_path):
    original = case_model("conv-float32")
    model, marker = open_file(original).model, 0x1122334455667788
    weights = bytes(model.buffers[1].data)
    outside = Table("Buffer", offset=marker, size=len(weights))
    head = encode(model.changed(buffers=[model.buffers[0], outside, *model.buffers[2:]]))
    source = head.replace(struct.pack("<Q", marker), struct.pack("<Q", len(head))) + weights
    data, _ = export_bytes(source, tmp_path, "tflm-reference")
    runs = random_inputs(original)
    assert_identical(run_tflm(data, runs), run_tflm(original, runs))


@pytest.mark.parametrize("name", ["network", "loop_with_variable"])
def test_a_saved_plan_exports_the_same_file(name, tmp_path):
    source = small_network() if name == "network" else CONTROL_FLOW[name]()
    data, done = export_bytes(source, tmp_path, budget="min")
    compile_bytes(source, tmp_path, target="tflm", budget="min").save(tmp_path / "model.plan")
    (tmp_path / "model.tflite").unlink()
    planner.export(planner.load(tmp_path / "model.plan"), tmp_path / "again.tflite", measure=False)
    assert done.figures["planned"]
    assert (tmp_path / "again.tflite").read_bytes() == data


def test_the_file_is_the_same_without_tflite_micro(tmp_path, monkeypatch):
    data, _ = export_bytes(small_network(), tmp_path, budget="min")
    plan = compile_bytes(small_network(), tmp_path, target="tflm", budget="min")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    done = planner.export(plan, tmp_path / "other.tflite")
    assert done.files[0].read_bytes() == data
    assert done.figures["after"]["smallest_arena_bytes"] is None
    assert "pip install tflite-micro" in done.notes[-1]


@pytest.mark.parametrize(("compiler", "file"), [("cc", "m.c"), ("c++", "m.cc"), ("cc", "m.h")])
def test_the_c_array_compiles_to_the_files_bytes(compiler, file, tmp_path):
    plan = compile_bytes(small_network(), tmp_path, target="tflm-reference")
    planner.export(plan, tmp_path / "m.tflite", c_array=tmp_path / file, name="kws", measure=False)
    main = tmp_path / ("main.c" if compiler == "cc" else "main.cc")
    main.write_text(
        f'#include <stdio.h>\n#include "{file}"\n'
        "int main(void) { fwrite(kws_tflite, 1, kws_tflite_len, stdout); "
        "return (size_t)kws_tflite % 16; }\n"
    )
    program = tmp_path / "main"
    subprocess.run([need_program(compiler), "-Wall", "-Werror", main, "-o", program], check=True)
    assert subprocess.check_output([program]) == (tmp_path / "m.tflite").read_bytes()


def test_export_replaces_its_input_only_if_told_to(tmp_path):
    plan = compile_bytes(small_network(), tmp_path, target="tflm-reference")
    source, link = tmp_path / "model.tflite", tmp_path / "link.tflite"
    link.symlink_to(source)
    for arguments in (
        {"path": source},
        {"path": link},
        {"path": tmp_path / "x", "c_array": source},
    ):
        with pytest.raises(planner.InputError, match="--overwrite"):
            planner.export(plan, **arguments)
    assert source.read_bytes() == small_network()
    planner.export(plan, source, overwrite=True, measure=False)
    assert offline_plan.planned_for(open_file(source)) == "tflm-reference"


def test_what_tflm_cannot_do_is_refused(tmp_path):
    with pytest.raises(planner.UnsupportedError, match="--io caller"):
        compile_bytes(small_network(), tmp_path, target="tflm", io="caller")
    graph = planner.parse_graph("graph g(x: float32[4]) { a = Neg(x) return a }")
    with pytest.raises(planner.UnsupportedError, match=r"plan \.tflite files"):
        planner.compile(graph, target="tflm")
    with pytest.raises(planner.InputError, match="nothing to export"):
        planner.export(planner.compile(graph), tmp_path / "out")
