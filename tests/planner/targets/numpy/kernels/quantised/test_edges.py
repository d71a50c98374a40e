"""What the interpreter can't judge: requantising copies, odd shapes, and refusals."""

import math

import numpy as np
import pytest

from ir.build.builder import GraphBuilder
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.normalisation import Softmax
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Concat, Reshape, Split
from ir.types import Quantisation
from planner.targets.numpy.kernel import kernel_for
from tests.support.kernel_runs import WAYS, run_node


def scaled(scale, zero_point=0):
    return Quantisation((scale,), (zero_point,))


UNIT = scaled(1.0)


def node_of(op, *operands, result=UNIT):
    """Operands are pairs of a value and its quantisation."""
    builder = GraphBuilder()
    tensors = [builder.constant(value, quantisation=numbers) for value, numbers in operands]
    builder.apply_many(op, *tensors, quantisation=result)
    return builder.nodes[0]


def compute(op, *operands, result=UNIT, way="tight"):
    values = [value for value, _ in operands]
    return [each.tolist() for each in run_node(node_of(op, *operands, result=result), values, way)]


def int8(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize("way", WAYS)
def test_a_concat_requantises_the_parts_that_differ(way):
    parts = (int8(2, 4, 100), scaled(0.5)), (int8(3), scaled(0.25)), (int8(3), scaled(0.25, 1))
    assert compute(Concat(0), *parts, result=scaled(0.25), way=way) == [[4, 8, 127, 3, 2]]


@pytest.mark.parametrize("way", WAYS)
def test_a_view_requantises(way):
    x = (int8(2, 4), scaled(0.5))
    assert compute(Reshape((2, 1)), x, result=scaled(0.25), way=way) == [[[4], [8]]]
    assert compute(Split(0, (1, 1)), x, result=scaled(0.25, 1), way=way) == [[5], [9]]


def test_only_a_copy_that_keeps_its_quantisation_can_be_skipped():
    x = (int8(2, 4), UNIT)
    for op in (Concat(0), Reshape((2, 1))):
        assert kernel_for(node_of(op, x)).contract.skippable
        assert not kernel_for(node_of(op, x, result=scaled(0.25))).contract.skippable


def test_only_an_operand_that_lines_up_with_the_result_is_replaced():
    whole, part = (int8(1, 2), UNIT), (int8(1), UNIT)
    assert kernel_for(node_of(ops.Add(), part, whole)).contract.in_place == (1,)
    assert kernel_for(node_of(ops.Requantise(DType.INT16), whole)).contract.in_place == ()


def test_quantising_rounds_halves_away_from_zero_and_saturates():
    x = np.float32([0.5, -0.5, 2.5, 0.49999997, 3e38, -math.inf, math.nan])
    expected = [1, -1, 3, 0, 127, -128, -128]
    assert compute(ops.Requantise(DType.INT8), (x, None)) == [expected]


def test_sums_are_exact_far_past_the_precision_of_float32():
    a, b = np.full((1, 5001), 127, np.int8), np.full((5001, 1), 127, np.int8)
    bias = np.int32([7 - 5001 * 255 * 255])
    operands = (a, scaled(1.0, -128)), (b, scaled(1.0, -128)), (bias, None)
    assert compute(MatMul(bias=True), *operands, way="roomy") == [[[7]]]


def test_counted_padding_is_the_real_number_zero():
    window = Window((2,), (1,), (1,), (1,), (1,))
    op = Pool("average", window, True, counted_before=(1,), counted_after=(0,))
    x = (int8(20, 40).reshape(1, 2, 1), scaled(1.0, 10))
    assert compute(op, x, result=x[1]) == [[[[15], [30], [40]]]]


@pytest.mark.parametrize("seed", range(12))
def test_dilated_and_grouped_windows_agree_with_the_float_kernels(seed):
    random = np.random.default_rng(seed)
    rank = 1 + seed % 3
    size, strides, dilations, before, after = random.integers(1, 4, (5, rank)).tolist()
    window = Window(*map(tuple, (size, strides, dilations, before, after)))
    x = random.integers(-1, 2, (2, 4, *(8,) * rank), np.int8)
    w = random.integers(-1, 2, (4, 2, *size), np.int8)
    for op in (Conv(window, 2), ConvTranspose(window, (1,) * rank, 2)):
        floats = ((each.astype(np.float32), None) for each in (x, w))
        expected = compute(op, *floats, result=None)
        assert compute(op, (x + 5, scaled(1.0, 5)), (w, UNIT), way="roomy") == expected


def test_scalars_and_empty_tensors():
    three, empty = (np.array(3, np.int8), UNIT), (np.zeros((2, 0), np.int8), UNIT)
    assert compute(ops.Mul(), three, three) == [9]
    assert compute(Reduce("mean", (0,), keep_dims=False), (int8(1, 5), UNIT)) == [3]
    assert compute(ops.Add(), empty, empty) == [[[], []]]
    assert compute(Softmax(1), empty, result=scaled(1 / 256, -128)) == [[[], []]]
    assert compute(Reduce("sum", (1,)), empty, result=scaled(1.0, 4)) == [[[4], [4]]]
    assert compute(MatMul(), empty, (empty[0].T, UNIT)) == [[[0, 0], [0, 0]]]


SQUARE = np.ones((2, 2), np.int8)
X, IMAGE = (SQUARE, UNIT), (SQUARE.reshape(1, 1, 2, 2), UNIT)


@pytest.mark.parametrize(
    ("op", "operands", "result", "reason"),
    [
        (ops.Exp(), [X], UNIT, "dequantise"),
        (ops.Div(), [X, X], UNIT, "no kernel"),
        (Softmax(1, log=True), [X], UNIT, "log softmax"),
        (Softmax(1), [X], UNIT, "1/256"),
        (Reduce("prod", (0,)), [X], UNIT, "product"),
        (Resize((2, 3), (4, 4), "cubic"), [IMAGE], UNIT, "modes"),
        (ops.Add(ops.Tanh()), [X, X], UNIT, "can't be fused"),
        (ops.Add(), [X, (SQUARE, None)], UNIT, "plain int8"),
        (ops.Add(), [(SQUARE.view(np.uint8), UNIT)] * 2, UNIT, "uint8"),
        (ops.Mul(), [X, X], scaled(1e-12), "factor"),
        (ops.Mul(), [X, X], scaled(0.0), "scale of zero"),
        (ops.Mul(), [X, X], scaled(math.nan), "not finite"),
        (ops.Mul(), [X, X], scaled(1.0, 300), "zero point"),
        (ops.LeakyRelu(math.nan), [X], UNIT, "factor"),
        (MatMul(addend=True), [X, X, X], UNIT, "addend"),
        (MatMul(), [(np.float32(SQUARE), None), X], None, "plain float32"),
        (MatMul(), [X, (SQUARE, Quantisation((1.0, 2.0), (0, 0), 0))], UNIT, "along axis 1"),
        (MatMul(), [X, (SQUARE, Quantisation((1.0, 2.0), (0, 1), 1))], UNIT, "zero point of 0"),
    ],
)
def test_what_cannot_be_exact_is_refused(op, operands, result, reason):
    with pytest.raises(UnsupportedError, match=reason):
        kernel_for(node_of(op, *operands, result=result))
