"""Open dimensions and signatures, for the targets that run a model and for TFLM."""

import numpy as np
import pytest

import planner
from planner.formats.tflite.flatbuffer import Table
from tests.support.litert import run_litert
from tests.support.litert_cases import CASES, Open, build
from tests.support.tflm import compile_bytes, export_bytes, open_file, run_tflm
from tests.support.tflm_builder import SAME, options


def open_convolution(signature):
    model = Open()
    x = model.input([max(dim, 1) for dim in signature], shape_signature=signature, name="image")
    given = options("Conv2DOptions", padding=SAME, stride_w=1, stride_h=1)
    y = model.call("CONV_2D", x, model.floats(8, 3, 3, 3), model.floats(8), given=given)
    model.tensors[y] = model.tensors[x].changed(shape=(*model.tensors[x].shape[:3], 8), name=b"y")
    return model.build([y])


def two_signatures():
    model = Open()
    other = Open(model)
    signatures = []
    for graph, key, name, size in ((model, b"encode", "TANH", 4), (other, b"decode", "ABS", 4096)):
        x = graph.input((1, size))
        graph.outputs = [graph.op(name, [x], [graph.tensor((1, size))])]
        ends = {
            role: [Table("TensorMap", name=b"x", tensor_index=index)]
            for role, index in (("inputs", x), ("outputs", graph.outputs[0]))
        }
        signatures.append(
            Table("SignatureDef", signature_key=key, subgraph_index=graph.number, **ends)
        )
    return model.build(model.outputs, signature_defs=signatures)


def assert_runs_as_in_litert(plan, data, shape):
    x = Open().floats(*shape)
    (found,) = planner.Runtime(plan).run({"image": x}).values()
    np.testing.assert_allclose(found, run_litert(data, [[x]])[0][0], atol=1e-5)


@pytest.mark.parametrize("target", ["numpy", "c", "tflm"])
def test_an_open_image_size_is_asked_for(target, tmp_path):
    with pytest.raises(planner.InputError, match="--dim image_dim1=N --dim image_dim2=N"):
        compile_bytes(open_convolution((1, -1, -1, 3)), tmp_path, target=target)


def test_an_open_image_size_is_taken_fixed_or_bounded(tmp_path):
    data = open_convolution((1, -1, -1, 3))
    plan = compile_bytes(data, tmp_path, dims={"image_dim1": 5, "image_dim2": (2, 9)})
    assert not plan.notes
    for width in (2, 7):
        assert_runs_as_in_litert(plan, data, (1, 5, width, 3))


def test_given_sizes_are_written_into_an_export_for_tflm(tmp_path):
    data, x = open_convolution((1, -1, -1, 3)), Open().floats(1, 5, 7, 3)
    exported, _ = export_bytes(data, tmp_path, dims={"image_dim1": 5, "image_dim2": 7})
    assert not open_file(exported).has_open_shapes
    found, expected = run_tflm(exported, [[x]]), run_litert(data, [[x]])
    np.testing.assert_allclose(found[0][0], expected[0][0], atol=1e-5)


def test_an_open_batch_is_one_with_a_note_unless_given(tmp_path):
    data = open_convolution((-1, 4, 4, 3))
    (note,) = compile_bytes(data, tmp_path).notes
    assert "planned for 1" in note
    assert "--dim batch=N" in note
    plan = compile_bytes(data, tmp_path, dims={"batch": 3})
    assert not plan.notes
    assert_runs_as_in_litert(plan, data, (3, 4, 4, 3))


def test_a_shape_is_computed_from_a_bounded_batch(tmp_path):
    model = Open()
    y = CASES["computed_shape"](model)
    model.tensors[0] = model.tensors[0].changed(shape_signature=(-1, 6, 8, 4))
    runtime = planner.Runtime(compile_bytes(model.build([y]), tmp_path, dims={"batch": (1, 4)}))
    x = model.floats(3, 6, 8, 4)
    np.testing.assert_array_equal(*runtime.run({"t0": x}).values(), x.reshape(3, -1))


def test_an_unknown_dimension_is_refused_with_the_real_ones(tmp_path):
    with pytest.raises(planner.InputError, match=r"no dimension named n\. It has: batch"):
        compile_bytes(open_convolution((-1, 4, 4, 3)), tmp_path, dims={"n": 3})


@pytest.mark.parametrize(
    ("case", "remedy"),
    [("tile", "batch_size=1"), ("stacking_loop", "batch_size=1"), ("sparse_weights", "sparsity")],
)
def test_what_tflm_would_misread_is_refused(case, remedy, tmp_path):
    with pytest.raises(planner.UnsupportedError, match=remedy):
        compile_bytes(build(CASES[case])[0], tmp_path, target="tflm")


def test_a_shape_that_only_a_run_knows_is_noted_or_refused(tmp_path):
    model = Open()
    found = model.call("Mystery", model.x())
    (note,) = compile_bytes(model.build([found]), tmp_path).notes
    assert "shapes that Mystery gives" in note
    with pytest.raises(planner.UnsupportedError, match="the shape that Mystery gives"):
        compile_bytes(model.build([model.call("RESHAPE", found, [2, 3])]), tmp_path)


def test_the_first_signature_is_planned_with_a_note(tmp_path):
    plan = compile_bytes(two_signatures(), tmp_path)
    (note,) = plan.notes
    assert "encode, decode" in note
    assert "--signature" in note
    assert plan.model.graph.inputs[0].type.shape == (1, 4)


def test_a_signature_is_chosen_and_saved(tmp_path):
    x = Open().floats(1, 4096)
    compile_bytes(two_signatures(), tmp_path, signature="decode").save(tmp_path / "a.plan")
    plan = planner.load(tmp_path / "a.plan")
    assert not plan.notes
    np.testing.assert_array_equal(*planner.Runtime(plan).run({"t0": x}).values(), np.abs(x))
    with pytest.raises(planner.InputError, match="can't be changed"):
        planner.compile(plan, signature="encode")


@pytest.mark.parametrize(("signature", "size"), [("encode", 4), ("decode", 4096)])
def test_an_export_for_tflm_holds_only_the_chosen_signature(signature, size, tmp_path):
    data, x = two_signatures(), Open().floats(1, size)
    exported, done = export_bytes(data, tmp_path, signature=signature)
    assert done.figures["head_bytes"] == 4 * size
    expected = run_litert(data, [[x]], signature)[0][0]
    np.testing.assert_allclose(run_tflm(exported, [[x]])[0][0], expected, atol=1e-6)


def test_a_wrong_signature_is_refused_with_the_real_ones(tmp_path):
    with pytest.raises(planner.InputError, match="It has: encode, decode"):
        compile_bytes(two_signatures(), tmp_path, signature="predict")
    builder = planner.Builder()
    with pytest.raises(planner.InputError, match="only a TFLite file"):
        planner.compile(builder.build(builder.input("x", [1])), signature="predict")
