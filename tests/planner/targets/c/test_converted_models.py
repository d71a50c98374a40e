"""Files as converters wrote them export as C, build, and match LiteRT or ONNX Runtime."""

import pytest

from benchmarks import coverage
from tests.support.needs import need_data, need_module, need_program

FILES = (
    *(f"cases/{name}.tflite" for name in ("keras_dilated", "keras_upsample", "floor_div")),
    *(f"cases/{name}.tflite" for name in ("f16_weights", "dynamic_range", "uint8_conv")),
    *(f"corpus/{name}.tflite" for name in ("blazeface_f16", "detect_post", "kws_hybrid")),
    *("corpus/mbv1_025_uint8.tflite", "corpus/dtln1_onnx.onnx", "corpus/gtcrn_stream.onnx"),
)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_converted_model_matches_its_peer(name):
    need_program("cc")
    need_module("ai_edge_litert")
    verdict, cells = coverage.measure(need_data(name), (None,), "c")
    assert verdict == "matches", cells
