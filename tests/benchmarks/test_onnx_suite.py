import numpy as np
from onnx import parser, save

from tests.support.kernels import need_malloc_counter
from tests.support.needs import need_module

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
tiny (float[64,64] x) => (float[64,64] y) {
    product = MatMul(x, x)
    y = Softmax(product)
}
"""


def test_the_suite_measures_a_cached_model(tmp_path, monkeypatch):
    need_malloc_counter()
    need_module("onnxruntime")
    need_module("threadpoolctl")
    from benchmarks.onnx_suite import measure, relative_error

    save(parser.parse_model(MODEL), tmp_path / "unet.onnx")
    monkeypatch.setenv("PLANNER_MODELS", str(tmp_path))
    row = measure("unet", seconds=0)
    assert row.arena_bytes == row.bound_bytes == 2 * 64 * 64 * 4
    assert row.error < 1e-4
    assert 0 < row.heap_bytes <= 128 << 10
    assert row.own_array_bytes < 1024 < row.object_bytes
    assert np.isnan(relative_error([np.ones(1), np.full(1, np.nan)], [np.ones(1)] * 2))
