"""The less common kernels, on large tensors: any placement gives one result, and hides no copy.

That the result is the right one is tested against ONNX Runtime, with the importer.
"""

import platform

import numpy as np
import pytest

from benchmarks.heap import call_counted, heap_growth
from ir.dtypes import DType
from ir.errors import InputError
from ir.ops import elementwise as ops
from ir.ops.elementwise import Sigmoid, Tanh
from ir.ops.indexing import (
    GatherElements,
    GatherND,
    Leading,
    NonZero,
    ScatterElements,
    ScatterND,
    SuppressBoxes,
    UpdateCache,
)
from ir.ops.integer import DequantiseLinear, IntegerConv, IntegerMatMul, QuantiseLinear
from ir.ops.linalg import Determinant
from ir.ops.movement import Range
from ir.ops.recurrent import ACTIVATIONS, GATES, Recurrent
from ir.ops.reduction import ArgReduce, Cumulative, TopK
from ir.ops.sampling import Resize, RoiAlign
from ir.ops.signal import Fourier, Frames
from ir.ops.spatial import Window
from planner.targets.numpy.evaluate import evaluate
from planner.targets.numpy.kernel import kernel_for
from tests.support.kernels import bind_placed, node_for
from tests.support.needs import missing, need_program
from tests.support.onnx_graphs import assert_same

ALLOWANCE = 112 << 10
PLACEMENTS = ("dense", "strided", "strided", "in place")
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def integers(high, *shape, dtype=np.int64):
    return RNG.integers(0, high, shape, dtype)


def recurrent(cell, **flags):
    op = Recurrent(cell, (Sigmoid(), Tanh(), ops.Softsign())[: ACTIVATIONS[cell]], **flags)
    rows, states = GATES[cell] * 200, [floats(3, 200)] * (op.state_count + op.peepholes)
    weights = floats(rows, 200) / 20, floats(rows, 200) / 20, floats(2, rows)
    return op, floats(60, 3, 200), *weights, np.int32([60, 7, 59]), *states


IMAGE, MATRIX, ROW = floats(1, 8, 96, 128), floats(320, 320), floats(1, 100_000)
BYTES, SIGNED = integers(256, 400, 400, dtype=np.uint8), integers(99, 400, 400, dtype=np.int8)
PIXELS, ZERO = integers(256, 1, 16, 100, 100, dtype=np.uint8), np.float32(3)
SAME, RESCALE = Window.of((3, 3), padding=1), (np.int32(5), np.float32(2**-14), ZERO)

CASES = {
    "sin": (ops.Sin(), IMAGE),
    "softplus": (ops.Softplus(), IMAGE),
    "elu": (ops.Elu(), IMAGE.astype(np.float16)),
    "sign": (ops.Sign(), IMAGE),
    "round": (ops.Round(), IMAGE),
    "mod": (ops.Mod(), IMAGE, floats(128)),
    "bitcast": (ops.Bitcast(DType.INT32), IMAGE),
    "determinants": (Determinant(), floats(5000, 3, 3)),
    "determinant": (Determinant(), floats(150, 150) / 8),
    "range": (Range(100_000, 5, -3),),
    "quantise": (QuantiseLinear(DType.INT8), IMAGE, floats(8, 1, 1), ZERO),
    "dequantise": (DequantiseLinear(DType.FLOAT32), BYTES, floats(400), ZERO),
    "integer matmul": (IntegerMatMul(), BYTES, SIGNED, ZERO, np.ones(400, np.float32)),
    "requantised": (IntegerMatMul(requantised=DType.UINT8), BYTES, SIGNED, ZERO, ZERO, *RESCALE),
    "integer conv": (
        IntegerConv(SAME),
        PIXELS,
        integers(9, 8, 16, 3, 3, dtype=np.int8),
        ZERO,
        ZERO,
    ),
    "integer depthwise": (
        IntegerConv(SAME, 16, requantised=DType.UINT8),
        *(PIXELS, integers(99, 16, 1, 3, 3, dtype=np.int8), ZERO, ZERO, *RESCALE),
    ),
    "gather elements": (GatherElements(0), MATRIX, integers(320, 320, 320, dtype=np.int32)),
    "gather nd": (GatherND(), MATRIX, integers(320, 50_000, 2)),
    "gather nd rows": (GatherND(1), floats(2, 3, 50_000), integers(3, 2, 1)),
    "scatter elements": (ScatterElements(1, "max"), MATRIX, integers(320, 320, 320), MATRIX.T),
    "scatter nd": (ScatterND(), floats(3, 60_000), np.int64([[2], [0]]), floats(2, 60_000)),
    "scatter nd sums": (ScatterND("add"), MATRIX, integers(320, 50_000, 2), floats(50_000)),
    "cache": (UpdateCache(2, True), IMAGE, floats(1, 8, 90, 128), np.int64([50])),
    "argmax of rows": (ArgReduce("max", 1, last=True), ROW),
    "argmin of columns": (ArgReduce("min", 0), floats(2, 60_000)),
    "top of a row": (TopK(1, 5), ROW),
    "sorted columns": (TopK(0, 320, largest=False), MATRIX),
    "running sums": (Cumulative("sum", 1, True, True), ROW),
    "running columns": (Cumulative("prod", 0), floats(2, 60_000)),
    "non-zero": (NonZero(np.count_nonzero(PIXELS)), PIXELS),
    "leading": (Leading(300), np.int64(300), MATRIX),
    "boxes": (SuppressBoxes(9), floats(1, 50_000, 4), floats(1, 2, 50_000), ZERO / 9, ZERO / 3),
    "nearest": (Resize((2, 3), (192, 256)), IMAGE),
    "linear nhwc": (Resize((1, 2), (13, 150), "linear"), IMAGE),
    "cubic": (Resize((2, 3), (20, 30), "cubic", antialias=True), IMAGE),
    "long resize": (Resize((1,), (150_000,), "linear"), ROW),
    "regions": (
        RoiAlign((7, 7)),
        IMAGE,
        np.float32([[0, 0, 120, 90], [5, 9, 6, 70]]),
        np.int64([0, 0]),
    ),
    "frames": (Frames(1, 400, 160), ROW),
    "fourier": (Fourier(1, 2048, one_sided=True), floats(40, 2000, 1)),
    "inverse fourier": (Fourier(1, 2000, True, True), floats(60, 1001, 2)),
    "prime fourier": (Fourier(1, 251), floats(200, 251, 2)),
    "rnn": recurrent("rnn", reverse=True),
    "gru": recurrent("gru"),
    "lstm": recurrent("lstm", peepholes=True),
}


def placed(name):
    node, values = node_for(*CASES[name])
    for seed, placement in enumerate(PLACEMENTS):
        yield bind_placed(node, values, placement, np.random.default_rng(seed))


@pytest.mark.parametrize("name", CASES)
def test_every_placement_gives_the_same_result(name):
    expected = evaluate(*node_for(*CASES[name]))
    for call, _, results in placed(name):
        with np.errstate(all="ignore"):
            call()
        assert_same(results, expected)


def growths():
    """Runs in the process that has the counter."""
    np.setbufsize(1024)
    np.seterr(all="ignore")
    found = {"control": heap_growth(MATRIX.copy)}
    for name in CASES:
        evaluate(*node_for(*CASES[name]))
        found[name] = max(heap_growth(call) for call, _, _ in placed(name))
    measure = kernel_for(node_for(*CASES["non-zero"])[0]).measure
    return found | {"measuring": heap_growth(lambda: measure([PIXELS]))}


def test_no_kernel_hides_a_copy():
    need_program("cc")
    if platform.libc_ver()[0] != "glibc":
        missing("the malloc counter needs glibc")
    measured = call_counted("tests.planner.targets.numpy.kernels.test_long_tail", "growths")
    assert measured.pop("control") >= MATRIX.nbytes, "the counter misses numpy's own copies"
    assert {name: size for name, size in measured.items() if size > ALLOWANCE} == {}


def test_integer_sums_are_exact_where_float32_would_round():
    a, b = np.full((1, 30_001), 255, np.uint8), np.full((30_001, 1), -128, np.int8)
    (total,) = evaluate(*node_for(IntegerMatMul(), a, b, np.float32(0), np.float32(127)))
    assert total.item() == -255 * 255 * 30_001


@pytest.mark.parametrize(
    "case",
    [
        (GatherElements(0), floats(3), np.int64([3])),
        (GatherND(), floats(3, 2), np.int64([[0, -3]])),
        (ScatterElements(0), floats(3), np.int64([-4]), floats(1)),
        (ScatterND(), floats(3), np.int64([[3]]), floats(1)),
        (UpdateCache(1), floats(1, 4), floats(1, 2), np.int64([3])),
        (*recurrent("gru")[:5], np.int32([61, 1, 1]), floats(3, 200)),
    ],
)
def test_positions_out_of_range_are_refused(case):
    with pytest.raises(InputError, match="Feed "):
        evaluate(*node_for(*case))
