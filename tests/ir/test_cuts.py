"""Each piece that an operator offers, along every axis, equals that range of its whole result."""

import itertools

import numpy as np
import pytest

from ir.build.builder import GraphBuilder
from ir.cuts import Reach
from ir.dtypes import DType
from ir.ops.elementwise import Add, Where
from ir.ops.integer import IntegerConv, IntegerMatMul
from ir.ops.linalg import MatMul
from ir.ops.movement import Gather, Pad
from ir.ops.normalisation import ChannelAffine, LayerNorm, Softmax
from ir.ops.reduction import ArgReduce, Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Broadcast, Concat, Reshape, Slice, Transpose
from ir.pieces import constant_part, divide, piece_node
from planner.targets.numpy.evaluate import evaluate

NUMBERS = np.random.default_rng(0)
WINDOW = Window((3, 2), (2, 1), (2, 1), (5, 0), (6, 1))
SPREAD = Window((3, 1), (2, 2), (1, 1), (1, 0), (0, 0))


def real(*shape):
    return NUMBERS.normal(size=shape).astype("float32")


def whole(*shape, dtype="int8"):
    return NUMBERS.integers(0, 4, shape).astype(dtype)


def parameters(*shape):
    zeros = whole(dtype="float32"), whole(*shape, dtype="float32")
    return *zeros, whole(*shape, dtype="int32"), np.abs(real(*shape)), whole(dtype="float32")


CASES = [
    (Add(), (real(3, 1, 4), real(2, 1)), {0, 1, 2}),
    (Where(), (whole(3, 1, dtype="bool"), real(4), real(3, 4)), {0, 1}),
    (
        MatMul(bias=True, addend=True),
        (real(2, 3, 4), real(4, 5), real(5), real(2, 3, 5)),
        {0, 1, 2},
    ),
    (Conv(WINDOW, 2, scale=True), (real(2, 6, 7, 3), real(4, 3, 3, 2), real(4)), {0, 1, 2, 3}),
    (ConvTranspose(SPREAD, (1, 0)), (real(1, 2, 4, 3), real(2, 3, 3, 1)), {1, 2}),
    (Pool("average", Window.of((3,), 2, 2), False, (1,), (2,)), (real(1, 2, 8),), {1, 2}),
    (Pad((2, 0), (3, 0), "edge"), (real(3, 2),), {0, 1}),
    (Pad((2, 0), (1, 0), "reflect"), (real(4, 2),), {1}),
    (Pad((2, 1), (1, 0), "reflect"), (real(9, 2),), {0}),
    (Pad((2, 0), (3, 0), "symmetric"), (real(9, 2),), {0, 1}),
    (Pad((2, 0), (1, 0), "wrap"), (real(9, 2),), {1}),
    (Gather(1), (real(2, 4, 3), whole(2, 3, dtype="int64")), {0, 1, 2, 3}),
    (Gather(2, batch_rank=1), (real(2, 3, 4), whole(2, 3, dtype="int64")), {0, 1, 2}),
    (Softmax(1), (real(2, 3, 4),), {0, 2}),
    (LayerNorm(1), (real(2, 3, 4), real(3, 4), real(3, 4)), {0}),
    (ChannelAffine(1), (real(2, 3), real(3), real(3)), {0, 1}),
    (Reduce("max", (1,), keep_dims=False), (real(2, 3, 4),), {0, 1}),
    (ArgReduce("max", 1), (real(2, 3, 4),), {0, 2}),
    (Reshape((4, 3, 2)), (real(6, 4),), {0}),
    (Reshape((2, 12)), (real(2, 3, 4),), {0, 1}),
    (Transpose((2, 0, 1)), (real(2, 3, 4),), {0, 1, 2}),
    (Slice((1, 3), (3, 2), (2, -1)), (real(7, 4),), {0}),
    (Broadcast((2, 3, 4)), (real(3, 1),), {0, 1, 2}),
    (Concat(1), (real(2, 3), real(2, 1)), {0}),
    (Resize((1, 2), (12, 9)), (real(2, 3, 3),), {0, 1, 2}),
    (Resize((1,), (6,), "linear"), (real(2, 3),), {0, 1}),
    (Resize((0, 1), (14, 9), "linear", "align_corners"), (real(7, 3),), {0, 1}),
    (Resize((0,), (12,), "cubic", "asymmetric", exclude_outside=True), (real(8, 2),), {0, 1}),
    (Resize((0,), (5,), "linear", antialias=True), (real(20, 2),), {0, 1}),
    (
        IntegerConv(WINDOW, 2, requantised=DType.INT8),
        (whole(1, 4, 7, 3), whole(4, 2, 3, 2), *parameters(4)),
        {1, 2, 3},
    ),
    (IntegerMatMul(requantised=DType.INT8), (whole(3, 4), whole(4, 5), *parameters(5)), {0, 1}),
]


def computed(node):
    return evaluate(node, [each.value for each in node.operands])[0]


def pieces(division):
    length, grain = division.cut.length, division.cut.grain
    for start, stop in itertools.combinations([*range(0, length, grain), length], 2):
        if start <= division.last_start and stop >= division.first_stop:
            yield start, stop


@pytest.mark.parametrize(("op", "values", "axes"), CASES, ids=[case[0].kind for case in CASES])
def test_every_piece_is_that_range_of_the_whole(op, values, axes):
    builder = GraphBuilder()
    result = builder.apply(op, *map(builder.constant, values))
    (node,) = builder.nodes
    cuts = [op.cut(node.operand_types, result.type, axis) for axis in range(result.type.rank)]
    divisions = [each for axis, cut in enumerate(cuts) if (each := divide(node, axis, cut))]
    assert {each.axis for each in divisions} == axes
    for division in divisions:
        for start, stop in pieces(division):
            piece = piece_node(
                division, start, stop, lambda x, *part: constant_part(x, "x", *part), type(result)
            )
            assert piece.op.infer(piece.operand_types) == piece.result_types
            expected = computed(node).take(range(start, stop), division.axis)
            np.testing.assert_allclose(computed(piece), expected, atol=1e-5)


def test_a_window_reads_its_halo_and_pads_only_at_the_edges():
    reach = Window.of((3, 3), stride=2, padding=1).reads(2, channels_last=False)
    assert reach == Reach(2, stride=2, first=-1, last=1)
    assert [reach.within(*piece, 9) for piece in [(0, 2), (2, 5)]] == [(0, 4), (3, 9)]
    assert [reach.padding(*piece, 9) for piece in [(0, 2), (2, 5)]] == [(1, 0), (0, 1)]
