import ml_dtypes
import numpy as np
import pytest

from ir.ops.normalisation import LayerNorm, Softmax
from ir.ops.reduction import Reduce
from planner.targets.numpy.evaluate import evaluate
from tests.support.kernels import assert_computes, node_for, onnx_runtime

DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def case(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 19], rng.integers(1, 5))
    x = rng.normal(1, 3, shape).astype(DTYPES[seed % 4])
    return rng, x, int(rng.integers(x.ndim))


def widened(x):
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32)


@pytest.mark.parametrize("seed", range(32))
def test_softmax_matches_onnx_runtime(seed):
    rng, x, axis = case(seed)
    log, beta = bool(rng.integers(2)), float(rng.choice([1, -2]))
    expected = onnx_runtime("LogSoftmax" if log else "Softmax", widened(x) * beta, axis=axis)
    assert_computes(Softmax(axis, beta, log), [x], expected, seed)


def test_softmax_of_extreme_and_masked_rows():
    x = np.float32([[1e4, 1e4], [-1e4, -1e4], [-np.inf, -np.inf], [0, -np.inf], [np.nan, 0]])
    half, nans = [0.5, 0.5], [np.nan, np.nan]
    assert_computes(Softmax(1), [x], [half, half, nans, [1, 0], nans])
    assert_computes(Softmax(1, zero_nans=True), [x], [half, half, [0, 0], [1, 0], [0, 0]])


def test_log_softmax_keeps_a_tiny_log_probability():
    (found,) = evaluate(*node_for(Softmax(0, log=True), np.float32([0, -18, -18])))
    np.testing.assert_allclose(found, [-2 * np.exp(-18.0), -18, -18], rtol=1e-6)


@pytest.mark.parametrize("seed", range(32))
def test_layer_norm_matches_its_definition(seed):
    rng, x, axis = case(seed)
    scale, bias, centred = map(bool, rng.integers(2, size=3))
    affine = [rng.normal(size=x.shape[axis:]).astype(x.dtype) for _ in range(scale + bias)]
    axes, y = tuple(range(axis, x.ndim)), x.astype(np.float64)
    y = y - y.mean(axes, keepdims=True) * centred
    y = y / np.sqrt((y * y).mean(axes, keepdims=True) + 0.1)
    y = y * (widened(affine[0]) if scale else 1) + (widened(affine[-1]) if bias else 0)
    assert_computes(LayerNorm(axis, 0.1, scale, bias, centred), [x, *affine], y, seed)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min", "prod"])
@pytest.mark.parametrize("seed", range(8))
def test_reduce_matches_numpy(reduction, seed):
    rng, x, _ = case(seed)
    if reduction == "prod":
        x = (1 + x / 200).astype(x.dtype)
    axes, keep = tuple(a for a in range(x.ndim) if rng.integers(2)), bool(rng.integers(2))
    expected = getattr(np, reduction)(x.astype(np.float64), axes, keepdims=keep)
    assert_computes(Reduce(reduction, axes, keep), [x], expected, seed)


@pytest.mark.parametrize(
    ("reduction", "x", "expected"),
    [
        ("max", np.zeros((0, 1), np.float32), [-np.inf]),
        ("min", np.zeros((0, 1), np.int8), [127]),
        ("prod", np.zeros((0, 1), np.int32), [1]),
        ("max", np.array([[True, False], [False, False]]), [True, False]),
        ("mean", np.int8([[100, -3], [101, -4]]), [100, -3]),
        ("sum", np.int64([[2**62], [1]]), [2**62 + 1]),
        ("sum", np.ones((5000, 2), np.float16), [5000, 5000]),
    ],
)
def test_reduce_edge_values(reduction, x, expected):
    assert_computes(Reduce(reduction, (0,), keep_dims=False), [x], expected)
