"""Kernels hide no allocation: counted at malloc, on tensors far larger than the allowance."""

import ml_dtypes
import numpy as np
import pytest

from benchmarks.heap import call_counted, heap_growth
from ir.dtypes import DType
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.movement import Gather, Pad
from ir.ops.normalisation import ChannelAffine, LayerNorm, Softmax
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Broadcast, Concat, Reshape, Slice, Split, Transpose
from tests.support.kernels import PLACEMENTS, bind_placed, need_malloc_counter, node_for

ALLOWANCE = 96 << 10
IMAGE, LAST, MATRIX, ROW = (1, 8, 96, 128), (1, 96, 128, 8), (320, 320), (1, 100_000)
SAME, HALVING, POINT = Window.of((3, 3), padding=1), Window.of((2, 2), stride=2), Window.of((1, 1))
DILATED = Window((3, 3), (1, 1), (6, 6), (6, 6), (6, 6))
EPILOGUE = {"scale": True, "bias": True, "addend": True, "activation": ops.Gelu()}
INDICES = np.arange(100_000, dtype=np.int32) % 320

CASES = {
    "add": (ops.Add(), IMAGE, IMAGE),
    "broadcast add": (ops.Add(ops.Relu()), IMAGE, (8, 1, 128)),
    "gelu": (ops.Gelu(), IMAGE),
    "less": (ops.Less(), IMAGE, IMAGE),
    "where": (ops.Where(), np.ones(IMAGE, bool), IMAGE, IMAGE),
    "affine": (ChannelAffine(), IMAGE, (8,), (8,)),
    "cast": (ops.Cast(DType.INT32), IMAGE),
    "float8 cast": (ops.Cast(DType.FLOAT8_E4M3), IMAGE),
    "packing cast": (ops.Cast(DType.INT4), IMAGE),
    "transpose": (Transpose((0, 3, 1, 2)), IMAGE),
    "reshape": (Reshape((1, 4, 192, 128)), IMAGE),
    "slice": (Slice((0, 0, 0, 127), (1, 8, 96, 127), (1, 1, 1, -1)), IMAGE),
    "split": (Split(3, (120, 8)), IMAGE),
    "broadcast": (Broadcast(IMAGE), (1, 8, 1, 128)),
    "concat": (Concat(3), IMAGE, IMAGE),
    "pad": (Pad((0, 0, 90, 120), (0, 1, 1, 120), "reflect"), IMAGE),
    "gather rows": (Gather(1), MATRIX, INDICES[:320]),
    "gather elements": (Gather(0), (320,), INDICES),
    "sum": (Reduce("sum", (0,)), (2, 320, 320)),
    "mean": (Reduce("mean", (1, 3)), IMAGE),
    "softmax": (Softmax(1, zero_nans=True), IMAGE),
    "log softmax": (Softmax(1, log=True), ROW),
    "log softmax of short rows": (Softmax(1, log=True), (50_000, 2)),
    "layer norm": (LayerNorm(1), ROW, ROW[1:], ROW[1:]),
    "layer norm of planes": (LayerNorm(2), IMAGE, IMAGE[2:], IMAGE[2:]),
    "matmul": (MatMul(), MATRIX, MATRIX),
    "matmul with epilogue": (MatMul(**EPILOGUE), MATRIX, MATRIX, (320,), (320,), MATRIX),
    "matrix by vector": (MatMul(), MATRIX, (320, 1)),
    "outer product": (MatMul(), (320, 1), (1, 320)),
    "conv": (Conv(SAME, **EPILOGUE), IMAGE, (8, 8, 3, 3), (8,), (8,), IMAGE),
    "conv nhwc": (Conv(SAME, channels_last=True), LAST, (8, 3, 3, 8)),
    "dilated conv": (Conv(DILATED), (1, 32, 16, 16), (16, 32, 3, 3)),
    "deep conv": (Conv(SAME), (1, 256, 6, 6), (128, 256, 3, 3)),
    "depthwise": (Conv(SAME, groups=8), IMAGE, (8, 1, 3, 3)),
    "pointwise": (Conv(POINT, addend=True), IMAGE, (8, 8, 1, 1), IMAGE),
    "conv transpose": (ConvTranspose(SAME, (0, 0)), IMAGE, (8, 8, 3, 3)),
    "overlap-add": (ConvTranspose(Window.of((1024,), stride=256), (0,)), (1, 8, 20), (8, 1, 1024)),
    "max pool": (Pool("max", SAME), IMAGE),
    "average pool": (Pool("average", HALVING, channels_last=True), LAST),
}


def growths():
    """Runs in the process that has the counter."""
    np.setbufsize(1024)
    np.seterr(all="ignore")
    x = np.ones(MATRIX, np.float32)
    found = {"control": heap_growth(lambda: np.add(x, x.T, out=x))}
    for name, (op, *operands) in CASES.items():
        found[name] = 0
        for seed, dtype in enumerate((np.float32, np.float32, ml_dtypes.bfloat16)):
            values = [
                np.ones(each, dtype) if isinstance(each, tuple) else each for each in operands
            ]
            node, stored = node_for(op, *values)
            for placement in PLACEMENTS:
                call, _, _ = bind_placed(node, stored, placement, np.random.default_rng(seed))
                call()
                found[name] = max(found[name], heap_growth(call))
    return found


@pytest.fixture(scope="module")
def measured():
    need_malloc_counter()
    return call_counted("tests.planner.targets.numpy.test_heap", "growths")


def test_no_kernel_hides_a_copy(measured):
    assert measured.pop("control") >= 320 * 320 * 4, "the counter misses numpy's own copies"
    assert {name: size for name, size in measured.items() if size > ALLOWANCE} == {}
