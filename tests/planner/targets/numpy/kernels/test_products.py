import ml_dtypes
import numpy as np
import pytest

from ir.errors import UnsupportedError
from ir.ops.elementwise import Clip, HardSwish, Relu
from ir.ops.linalg import MatMul
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from planner.targets.numpy.kernel import kernel_for
from tests.support.kernels import assert_computes, node_for, onnx_runtime

DTYPES = [np.float32] * 4 + [np.float64, np.float16, ml_dtypes.bfloat16, np.int32]
ACTIVATIONS = {
    None: lambda x: x,
    Relu(): lambda x: np.maximum(x, 0),
    Clip(-5, 9): lambda x: np.clip(x, -5, 9),
    HardSwish(): lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def whole_numbers(rng, *shape):
    """Every dtype holds these, and their sums in float32 are exact in any order."""
    return rng.integers(-3, 4, shape).astype(np.float32)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_window(rng, rank):
    def each(low, high):
        return tuple(int(n) for n in rng.integers(low, high, rank))

    ones, zeros = (1,) * rank, (0,) * rank
    if rng.random() < 0.2:
        return Window(ones, ones, ones, zeros, zeros)
    strides = pick(rng, [ones, each(1, 4)])
    return Window(each(1, 4), strides, pick(rng, [ones, each(1, 3)]), each(0, 4), each(0, 4))


def random_spatial(rng, window):
    longest = {1: 40, 2: 12, 3: 4}[window.rank]
    padded = zip(range(window.rank), window.before, window.after, strict=True)
    return [max(window.reach(i) - a - b, 1) + rng.integers(longest) for i, a, b in padded]


def attributes(window):
    return {
        "kernel_shape": window.size,
        "strides": window.strides,
        "dilations": window.dilations,
        "pads": window.before + window.after,
    }


def check_with_epilogue(rng, make_op, a, b, product, axis):
    dtype = pick(rng, DTYPES)
    flags = {name: bool(rng.integers(2)) for name in ("scale", "bias", "addend")}
    activation = pick(rng, list(ACTIVATIONS)[: 3 if dtype == np.int32 else 4])
    values, expected = [a, b], np.moveaxis(product.astype(np.float64), axis, -1)
    for name, combine in (("scale", np.multiply), ("bias", np.add)):
        if flags[name]:
            values.append(whole_numbers(rng, expected.shape[-1]))
            expected = combine(expected, values[-1])
    expected = np.moveaxis(expected, -1, axis)
    if flags["addend"]:
        values.append(whole_numbers(rng, *expected.shape))
        expected = expected + values[-1]
    op = make_op(**flags, activation=activation)
    values = [each.astype(dtype) for each in values]
    assert_computes(op, values, ACTIVATIONS[activation](expected), rng.integers(1000))


def check_in_either_layout(rng, op_class, x, weights, product, **fields):
    last = bool(rng.integers(2))
    if last:
        x, weights, product = (np.moveaxis(each, 1, -1) for each in (x, weights, product))

    def make_op(**epilogue):
        return op_class(**fields, channels_last=last, **epilogue)

    check_with_epilogue(rng, make_op, x, weights, product, -1 if last else 1)


@pytest.mark.parametrize("seed", range(120))
def test_conv_matches_onnx_runtime(seed):
    rng = np.random.default_rng(seed)
    window = random_window(rng, pick(rng, [1, 2, 2, 2, 3]))
    groups, channels, filters = (int(pick(rng, [1, 1, 2, 5])) for _ in range(3))
    x = whole_numbers(rng, rng.integers(1, 3), groups * channels, *random_spatial(rng, window))
    weights = whole_numbers(rng, groups * filters, channels, *window.size)
    product = onnx_runtime("Conv", x, weights, group=groups, **attributes(window))
    check_in_either_layout(rng, Conv, x, weights, product, window=window, groups=groups)


@pytest.mark.parametrize("seed", range(30))
def test_conv_with_a_wide_dilation(seed):
    rng = np.random.default_rng(seed)
    rank, groups, channels = (int(pick(rng, [1, 2, 3])) for _ in range(3))
    dilations = tuple(rng.integers(7, 12, rank).tolist())
    before, after = (tuple(rng.integers(0, 14, rank).tolist()) for _ in range(2))
    size, strides = (3, 2, 1)[:rank], random_window(rng, rank).strides
    window = Window(size, strides, dilations, before, after)
    x = whole_numbers(rng, 2, groups * channels, *random_spatial(rng, window))
    weights = whole_numbers(rng, groups * 2, channels, *size)
    product = onnx_runtime("Conv", x, weights, group=groups, **attributes(window))
    check_in_either_layout(rng, Conv, x, weights, product, window=window, groups=groups)


def test_a_convs_scratch_does_not_grow_with_its_dilation():
    def least(dilation):
        spread = (dilation, dilation)
        op = Conv(Window((3, 3), (1, 1), spread, spread, spread))
        x, weights = np.ones((1, 64, 33, 33), np.float32), np.ones((8, 64, 3, 3), np.float32)
        return kernel_for(node_for(op, x, weights)[0]).contract.least_scratch_bytes

    assert least(36) <= least(1)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_depthwise_conv_in_many_blocks(stride, seed):
    rng, window = np.random.default_rng(seed), Window.of((3, 3), stride, padding=1)
    x, weights = whole_numbers(rng, 1, 37, 60, 45), whole_numbers(rng, 37, 1, 3, 3)
    product = onnx_runtime("Conv", x, weights, group=37, **attributes(window))
    check_in_either_layout(rng, Conv, x, weights, product, window=window, groups=37)


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose_matches_onnx_runtime(seed):
    rng = np.random.default_rng(seed)
    window = random_window(rng, pick(rng, [1, 2, 2, 3]))
    groups, channels, filters = (int(pick(rng, [1, 2, 3])) for _ in range(3))
    spatial = [a + b + rng.integers(1, 4) for a, b in zip(window.before, window.after, strict=True)]
    extra = tuple(int(rng.integers(stride)) for stride in window.strides)
    x = whole_numbers(rng, rng.integers(1, 3), groups * channels, *spatial)
    weights = whole_numbers(rng, groups * channels, filters, *window.size)
    product = onnx_runtime(
        "ConvTranspose", x, weights, group=groups, output_padding=extra, **attributes(window)
    )
    fields = {"window": window, "groups": groups, "extra": extra}
    check_in_either_layout(rng, ConvTranspose, x, weights, product, **fields)


@pytest.mark.parametrize("seed", range(80))
def test_matmul_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = (pick(rng, [0, 1, 1, 2, 7, 7, 33, 33, 70, 130]) for _ in range(3))
    left, right = pick(rng, [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3))])
    a, b = whole_numbers(rng, *left, rows, depth), whole_numbers(rng, *right, depth, columns)
    check_with_epilogue(rng, MatMul, a, b, a @ b, -1)


@pytest.mark.parametrize("seed", range(80))
def test_pool_matches_onnx_runtime(seed):
    rng = np.random.default_rng(seed)
    rank = pick(rng, [1, 2, 2, 3])
    size = tuple(int(n) for n in rng.integers(1, pick(rng, [4, 7]), rank))
    before, after = (tuple(int(rng.integers(n)) for n in size) for _ in range(2))
    moves = random_window(rng, rank)
    window = Window(size, moves.strides, moves.dilations, before, after)
    spatial = [window.reach(axis) + rng.integers(pick(rng, [1, 8])) for axis in range(rank)]
    x = whole_numbers(rng, 2, 3, *spatial)
    reduction, counted, last = pick(rng, ["max", "average"]), *map(bool, rng.integers(2, size=2))
    options = {} if reduction == "max" else {"count_include_pad": counted}
    expected = onnx_runtime(f"{reduction.title()}Pool", x, **attributes(window), **options)
    if last:
        x, expected = np.moveaxis(x, 1, -1), np.moveaxis(expected, 1, -1)
    activation = pick(rng, list(ACTIVATIONS))
    op = Pool(reduction, window, last, *((before, after) if counted else ((), ())), activation)
    dtype = pick(rng, [np.float32, np.float16])
    assert_computes(op, [x.astype(dtype)], ACTIVATIONS[activation](expected), seed)


def test_an_average_counts_only_the_padding_that_it_is_told_to():
    op = Pool("average", Window((3,), (2,), (1,), (1,), (2,)), False, (1,), (1,))
    assert_computes(op, [np.float32([[[3, 6, 9, 12]]])], [[[3, 9, 6]]])


def test_max_pool_of_integers_ignores_padding():
    x = np.int8([[[-128, -5, -7]]])
    assert_computes(Pool("max", Window.of((2,), padding=1)), [x], [[[-128, -5, -5, -7]]])


def test_a_convolution_over_no_channels_gives_its_bias():
    x, weights = np.zeros((1, 0, 4, 4), np.float32), np.zeros((2, 0, 3, 3), np.float32)
    expected = np.float32([1, 2]).reshape(1, 2, 1, 1) + np.zeros((1, 2, 2, 2))
    assert_computes(Conv(Window.of((3, 3)), bias=True), [x, weights, np.float32([1, 2])], expected)


def test_half_floats_are_summed_in_single_precision():
    ones = np.ones((1, 5000), np.float16)
    assert_computes(MatMul(), [ones, ones.T], [[5000]])


def test_scratch_is_small_beside_the_node():
    for size in (8, 64, 512):
        x = np.zeros((1, 16, size, size), np.float32)
        node, _ = node_for(Conv(Window.of((3, 3), padding=1)), x, np.zeros((16, 16, 3, 3), "f"))
        assert kernel_for(node).contract.scratch_bytes <= min(2.5 * x.nbytes, 448 << 10)


def test_matrices_of_bools_are_refused():
    node, _ = node_for(MatMul(), np.ones((2, 2), bool), np.ones((2, 2), bool))
    with pytest.raises(UnsupportedError, match="bool"):
        kernel_for(node)
