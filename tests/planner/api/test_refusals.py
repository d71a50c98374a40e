"""A refusal uses the file's names, gives the cause, fits a screen, and leads somewhere."""

import numpy as np
import pytest

import planner
from tests.support.onnx_graphs import parsed
from tests.support.tflm_builder import TfliteBuilder

SELECTING = """g (float[4] x, bool[4] mask, float[2,2] m) => (float y, float z, float d) {
    [keep_loud] y = Compress(x, mask)
    [keep_once] z = Unique(x)
    [volume] d = Det(m)
}"""


def refusal(source, **options):
    with pytest.raises(planner.UnsupportedError) as caught:
        planner.compile(source, **options)
    return str(caught.value)


def tflite_file(path, *operators, dtype="float32"):
    builder = TfliteBuilder()
    x = builder.input((1, 4), dtype)
    for name in operators:
        x = builder.op(name, [x], [builder.tensor((1, 4), dtype)])
    path.write_bytes(builder.build([x]))
    return path


def test_it_names_the_files_operators_and_the_target_that_runs_them():
    lines = refusal(parsed(SELECTING), target="c").splitlines()
    assert lines[1].startswith("  Compress keep_loud: its result's size depends on the data")
    assert lines[2].startswith("  Unique keep_once: its result's size")
    assert lines[3] == "  Det volume: there is no C kernel for it"
    assert [line.split()[1] for line in lines if line.startswith("--target")] == ["numpy"]


def test_the_parts_of_one_operator_count_once_under_its_name():
    model = parsed("g (double[2,3] x) => (double y) { [norm] y = ReduceL2(x) }")
    assert refusal(model, target="c").splitlines()[1:-2] == [
        "  ReduceL2 norm: no C kernel for float64 tensors"
    ]


def test_a_target_is_suggested_only_if_it_takes_the_model():
    assert refusal(parsed("g (float[4] x) => (float y) { y = Relu(x) }"), target="tflm").endswith(
        "or use --target c."
    )
    assert "use --target" not in refusal(parsed(SELECTING), target="tflm")


def test_a_tflite_operator_with_no_kernel_is_left_to_tflm(tmp_path):
    text = refusal(tflite_file(tmp_path / "a.tflite", "RELU", "LSH_PROJECTION"), target="c")
    assert text.splitlines()[1].startswith("  LSH_PROJECTION ")
    assert "--target tflm" in text and "--target numpy" not in text


def test_a_tflite_operator_keeps_its_name(tmp_path):
    text = refusal(
        tflite_file(tmp_path / "a.tflite", "LOGISTIC", "LOGISTIC", dtype="int32"), target="c"
    )
    assert "  LOGISTIC " in text and " and 1 more: " in text


def test_many_refusals_fit_a_screen():
    kinds = [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Max",
        "Min",
        "Mod",
        "BitwiseAnd",
        "BitwiseOr",
        "BitwiseXor",
    ]
    nodes = "\n".join(f"[{'n' * 300}{i}] x{i + 1} = {kinds[i % 10]}(x{i}, c)" for i in range(50))
    model = parsed(f"g (uint64[4] x0) => (uint64 x50) {{ {nodes} }}", c=np.uint64(3))
    lines = refusal(model, target="c").splitlines()
    assert len(lines) <= 12 and max(map(len, lines)) < 160
    assert "  and 3 more kinds" in lines


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x18\0\0\0ET12", "ExecuTorch"),
        (b'\x40\0\0\0\0\0\0\0{"__metadata__"', "safetensors"),
    ],
)
def test_another_kind_of_file_is_named(start, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(start + bytes(40))
    with pytest.raises(planner.InputError, match=message):
        planner.compile(tmp_path / "model.onnx")
