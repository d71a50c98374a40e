"""The kernels with ONNX's float32 arithmetic give numpy's integers, ties and all."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ir.dtypes import DType
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.normalisation import Softmax
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Pool, join_image
from ir.types import Quantisation
from tests.planner.targets.c import test_kernels as kernels
from tests.support.boards import need_emulator
from tests.support.c_programs import PATHS, WARNINGS

EVERY_INT8 = np.arange(-128, 128).astype(np.int8)


class Cases(kernels.Cases):
    def numbers(self, dtype, span=4.0):
        """Round scales make ties."""
        limits = np.iinfo(dtype)
        scale = span / 2 ** (limits.bits - 1) * self.pick(1, 0.5, 1.5, self.random.uniform(0.3, 3))
        return Quantisation([np.float32(scale)], [self.random.integers(limits.min, limits.max)])

    def real(self, op, *values, span=4.0, dtype=None, **options):
        quantised = [None if v.dtype.kind == "f" else self.numbers(v.dtype) for v in values]
        result = self.numbers(dtype or values[0].dtype, span)
        self.op(
            replace(op, arithmetic="float32"),
            *values,
            quantised=quantised,
            result=result,
            **options,
        )


def elementwise(cases):
    for op in (ops.Add(), ops.Sub(ops.Relu()), ops.Mul(), ops.Mul(ops.Clip(-1, 1))) * 2:
        cases.real(
            op, EVERY_INT8[:, None], EVERY_INT8[:: cases.pick(5, 7)], span=cases.pick(0.01, 4, 4)
        )
    for op in (ops.Add(), ops.Mul(), ops.Div(), ops.Max(), ops.Min(), ops.PRelu()):
        for dtype in (np.int8, np.int16):
            cases.real(op, cases.integers(dtype, 3, 40), cases.integers(dtype, 3, 40))
            cases.real(op, cases.integers(dtype, 3, 40), cases.floats(40), constant=(1,))
    halves = np.concatenate([np.arange(-300, 300, dtype=np.float32) / 64, kernels.SPECIAL])
    for dtype in ("int8", "uint8", "int16", "uint16") * 2:
        cases.real(ops.Requantise(DType(dtype)), halves, dtype=dtype)
        cases.real(ops.Requantise(DType(dtype)), cases.integers(np.int16, 99), dtype=dtype)


def images(cases):
    for dtype in (np.int8, np.int16) * 4:
        (window, spatial), is_last = cases.window(cases.pick(1, 2)), cases.pick(False, True)
        counted = cases.pick(((), ()), (window.before, window.after))
        x = cases.integers(dtype, *join_image(2, 3, spatial, is_last))
        cases.real(Pool("average", window, is_last, *counted), x)
        cases.real(Reduce(cases.pick("sum", "mean"), (1, 2)), x)
        cases.real(Softmax(cases.pick(1, 2)), x, span=0.5)
        coordinates = cases.pick("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
        axes = cases.pick((1,), (1, 2))
        sizes = tuple(cases.pick(1, 2 * x.shape[axis], 7) for axis in axes)
        cases.real(Resize(axes, sizes, cases.pick("nearest", "linear", "linear"), coordinates), x)


def products(cases):
    """What the tuned kernels leave to the general one."""
    for x_dtype, w_dtype, y_dtype in [
        ("int8", "int8", "int8"),
        ("int8", "int8", "int16"),
        ("int8", "int8", "float32"),
        ("int16", "int8", "int16"),
        ("int16", "int16", "int8"),
        ("int16", "int16", "float32"),
    ]:
        is_float = y_dtype == "float32"
        scales = [cases.numbers(w_dtype, 0.2).scale for _ in range(9)]
        weights = Quantisation(scales, cases.integers(np.int8, 9), 1)
        op = MatMul(bias=True, arithmetic="float32", dtype=DType(y_dtype))
        bias = cases.floats(9) if is_float else cases.integers(np.int16, 9).astype(np.int32)
        values = cases.integers(x_dtype, 40, 5), cases.integers(w_dtype, 5, 9), bias
        result = None if is_float else cases.numbers(y_dtype)
        cases.op(
            op, *values, constant=(1, 2), quantised=(cases.numbers(x_dtype), weights), result=result
        )


@cache
def all_cases():
    cases = Cases()
    for family in (elementwise, images, products):
        family(cases)
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
def test_kernels_compute_what_numpy_does(path):
    all_cases().check(path)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m3"])
def test_with_fused_multiply_adds_and_with_no_float_unit(cpu):
    all_cases().check(need_emulator(cpu, f"{WARNINGS} -ffp-contract=fast"))
