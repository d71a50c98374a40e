import math

import ml_dtypes
import numpy as np
import pytest

from ir.dtypes import DType, pack
from ir.errors import InputError, UnsupportedError
from ir.ops import elementwise as ops
from ir.ops.normalisation import ChannelAffine
from planner.targets.numpy.evaluate import evaluate
from tests.support.kernels import assert_computes, every_result, node_for, onnx_runtime

SHAPES = [(), (0, 3), (7,), (3, 5, 40)]
FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16]
UNARY = [
    *((op(), op.__name__, {}) for op in (ops.Abs, ops.Erf, ops.Exp, ops.HardSwish, ops.Log)),
    *((op(), op.__name__, {}) for op in (ops.Neg, ops.Reciprocal, ops.Relu, ops.Sigmoid)),
    *((op(), op.__name__, {}) for op in (ops.Sqrt, ops.Tanh, ops.Gelu, ops.IsNaN)),
    (ops.Gelu(approximate=True), "Gelu", {"approximate": "tanh"}),
    (ops.LeakyRelu(1.5), "LeakyRelu", {"alpha": 1.5}),
    (ops.HardSigmoid(0.3, 0.4), "HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
]
BINARY = [ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min, ops.Equal, ops.Less]
BINARY += [ops.LessOrEqual, ops.Greater, ops.GreaterOrEqual]


def numbers(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).normal(0, 3, shape)).astype(dtype)


@pytest.mark.parametrize(("op", "name", "attributes"), UNARY)
def test_unary_matches_onnx_runtime(op, name, attributes):
    for shape, dtype in zip([*SHAPES, (9, 30), (9, 30)], FLOATS[:1] * 3 + FLOATS, strict=True):
        x = numbers(shape, dtype)
        assert_computes(op, [x], onnx_runtime(name, x.astype(np.float32), **attributes))


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize("dtype", [*FLOATS, np.float64, np.int32, np.int64])
def test_binary_matches_onnx_runtime(op, dtype):
    wide = np.float32 if dtype in FLOATS else dtype
    for left, right in [((), ()), ((4, 9, 5), (4, 9, 5)), ((3, 1, 5), (4, 1)), ((), (2, 30))]:
        a, b = numbers(left, dtype), numbers(right, dtype, seed=1)
        b[b == 0] = 2
        assert_computes(op(), [a, b], onnx_runtime(op.__name__, a.astype(wide), b.astype(wide)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_and_gelu_are_accurate_over_the_whole_range(dtype):
    x = np.concatenate([np.linspace(-12, 12, 4001), [-1e30, -1e4, 1e-20, 1e4, 1e30]]).astype(dtype)
    erf = np.vectorize(math.erf)
    tolerance = 3e-7 if dtype == np.float32 else 1e-15
    (found,) = evaluate(*node_for(ops.Erf(), x))
    np.testing.assert_allclose(found, erf(x.astype(float)), rtol=0, atol=tolerance)
    (found,) = evaluate(*node_for(ops.Gelu(), x))
    np.testing.assert_allclose(
        found / x.clip(1),
        x / x.clip(1) * (1 + erf(x / np.sqrt(2.0))) / 2,
        atol=tolerance,
        rtol=tolerance,
    )


@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [
        (ops.Div(), [np.int8([-7, 7, -7, -128]), np.int8([2, -2, -2, 3])], [-3, -3, 3, -42]),
        (ops.Div(), [np.uint64([2**64 - 1]), np.uint64([2])], [2**63 - 1]),
        (ops.Pow(), [np.int32([2, 2, -1, 1, 0]), np.int32([5, -1, -3, -2, 0])], [32, 0, -1, 1, 1]),
        (ops.PRelu(), [np.float32([-2, 3]), np.float32([4, np.inf])], [-8, 3]),
        (ops.Max(), [np.float32([1, np.nan]), np.float32([np.nan, 1])], [np.nan, np.nan]),
        (ops.Sub(ops.Clip(0, 6)), [np.float16([1, 5, 9]), np.float16(2)], [0, 3, 6]),
        (ops.Clip(low=-1), [np.int64([-5, 2**63 - 1])], [-1, 2**63 - 1]),
        (ops.Clip(3, 1), [np.float32([0, 5])], [1, 1]),
        (ops.Relu(), [np.float32([np.nan, -1, np.inf])], [np.nan, 0, np.inf]),
        (ops.Not(), [np.array([True, False])], [False, True]),
        (ops.Xor(), [np.uint8([12]), np.uint8([10])], [6]),
        (ops.Rsqrt(), [np.float32([4, 0])], [0.5, np.inf]),
        (ops.Silu(), [np.float32([0, -200, 200])], [0, 0, 200]),
        (ops.ReplaceNaN(2), [np.float32([np.nan, 1])], [2, 1]),
        (ops.Equal(), [np.array(["a", "b"], object), np.array("b", object)], [False, True]),
        (
            ChannelAffine(0),
            [np.ones((2, 1), "f"), np.float32([2, 3]), np.float32([1, 0])],
            [[3], [3]],
        ),
    ],
)
def test_edge_values(op, values, expected):
    assert_computes(op, values, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.int8, object])
@pytest.mark.parametrize("seed", range(4))
def test_where(dtype, seed):
    condition = numbers((6, 20), seed=seed) > 0
    yes, no = (numbers((6, 20), np.int8, seed + i).astype(dtype) for i in (1, 2))
    assert_computes(ops.Where(), [condition, yes, no], np.where(condition, yes, no), seed)


NUMERIC = [each for each in DType if not each.is_object and each.numpy.kind != "c"]


@pytest.mark.parametrize("source", NUMERIC, ids=str)
def test_every_cast_keeps_the_values_that_both_dtypes_hold(source):
    for target in NUMERIC:
        lowest = DType.FLOAT8_E8M0 in (source, target)
        values = np.random.default_rng(0).integers(lowest, 2, (3, 67)).astype(np.float32)
        x, expected = (values.astype(each.numpy) for each in (source, target))
        for (result,) in every_result(ops.Cast(target), x):
            assert result.tobytes() == pack(expected, target).tobytes(), target


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        (ops.Cast(DType.INT32), np.float32([-1.9, 2.9]), [-1, 2]),
        (ops.Cast(DType.BOOL), np.float16([0, 0.1, np.nan]), [0, 1, 1]),
        (ops.Cast(DType.FLOAT8_E4M3), np.float32([1e6, -np.inf]), [448, -448]),
        (ops.Cast(DType.FLOAT8_E5M2, saturate=False), np.float32([1e6]), [np.inf]),
        (ops.Cast(DType.FLOAT8_E8M0), np.float32([1.1, 4, np.nan]), [2, 4, np.nan]),
        (ops.Cast(DType.FLOAT32), np.array([-8, 7, -1], ml_dtypes.int4), [-8, 7, -1]),
        (ops.Cast(DType.FLOAT32), np.array(["1e3", "-INF"], object), [1000, -np.inf]),
        (ops.Cast(DType.INT64), np.array(["9007199254740993"], object), [2**53 + 1]),
    ],
)
def test_cast_rounding(op, x, expected):
    for (result,) in every_result(op, x):
        np.testing.assert_array_equal(result.astype(np.asarray(expected).dtype), expected)


def test_numbers_become_text_and_bad_text_is_named():
    assert_computes(ops.Cast(DType.STRING), [np.float32([0.1, np.nan])], ["0.1", "NaN"])
    with pytest.raises(InputError, match="'seven'"):
        evaluate(*node_for(ops.Cast(DType.INT32), np.array(["seven"], object)))


@pytest.mark.parametrize("x", [np.array(["a"], object), np.ones(2, ml_dtypes.int4)])
def test_arithmetic_on_text_or_packed_values_is_refused(x):
    with pytest.raises(UnsupportedError):
        evaluate(*node_for(ops.Neg(), x))
