"""Each kernel against numpy's: dense, strided, in place, and overlapped by exactly its lead."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ir.build.builder import constant_tensor
from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops import elementwise as ops
from ir.ops.indexing import (
    GatherElements,
    GatherND,
    ScatterElements,
    ScatterND,
    SuppressBoxes,
    UpdateCache,
)
from ir.ops.integer import DequantiseLinear, IntegerConv, IntegerMatMul, QuantiseLinear
from ir.ops.linalg import MatMul
from ir.ops.movement import Gather, Pad, Range
from ir.ops.normalisation import ChannelAffine, LayerNorm, Softmax
from ir.ops.partial import Finish, PartialMatMul, PartialSum
from ir.ops.recurrent import ACTIVATIONS, GATES, Recurrent, StateFirst
from ir.ops.reduction import ArgReduce, Cumulative, Reduce, TopK
from ir.ops.sampling import Resize
from ir.ops.signal import Fourier, Frames
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window, join_image
from ir.ops.views import Broadcast, Concat, Reshape, Slice, Split, Transpose
from ir.types import Quantisation
from planner.targets.c.kernels.recurrent import with_states_first
from tests.support import quantised_cases, tflm_cases
from tests.support.c_kernels import Trials
from tests.support.c_programs import PATHS
from tests.support.tflm import import_model, random_inputs

SPECIAL = np.float32(
    [0, -0.0, 1e-30, 0.1, -0.19, 0.5, 1.5, 2.5, -7, 30, -200, np.inf, -np.inf, np.nan]
)


class Cases(Trials):
    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, True)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def op(self, op, *values, constant=(), quantised=(), result=None):
        """`quantised` has a quantisation, or None, for each of the first operands."""
        quantisations = (*quantised, *[None] * len(values))
        tensors = [
            constant_tensor(f"x{i}", v, None, quantisations[i]) for i, v in enumerate(values)
        ]
        operands = [t if i in constant else Tensor(t.name, t.type) for i, t in enumerate(tensors)]
        types = op.infer(tuple(each.type for each in operands))
        types = [replace(each, quantisation=result or each.quantisation) for each in types]
        node = Node(op, tuple(operands), tuple(Tensor(f"y{i}", t) for i, t in enumerate(types)))
        return self.add(str([v.shape for v in values]), node, [t.value for t in tensors])

    def window(self, rank):
        size, strides, dilations = (
            tuple(self.pick(*choices) for _ in range(rank))
            for choices in ((1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 1, 2))
        )
        before, after = (tuple(self.pick(*range(each)) for each in size) for _ in range(2))
        window = Window(size, strides, dilations, before, after)
        return window, tuple(window.reach(axis) + self.pick(0, 1, 4, 9) for axis in range(rank))

    def convolution(self, is_last):
        """An operator, and the shapes of its image and its weights."""
        window, spatial = self.window(self.pick(1, 2, 2, 2))
        groups, channels, filters = self.pick(
            *[(1, self.pick(1, 3, 8, 17, 70), self.pick(1, 5, 8, 16, 27, 40))] * 3,
            (self.pick(3, 8, 29, 48), 1, 1),
            (self.pick(2, 3), self.pick(1, 4), self.pick(2, 19)),
        )
        image = join_image(self.pick(1, 1, 2), groups * channels, spatial, is_last)
        if self.pick(0, 0, 1):
            extra = tuple(self.pick(0, 1) for _ in spatial)
            window = replace(window, after=(0,) * window.rank)
            weights = join_image(groups * channels, filters, window.size, is_last)
            return ConvTranspose(window, extra, groups, is_last), image, weights
        weights = join_image(groups * filters, channels, window.size, is_last)
        return Conv(window, groups, is_last), image, weights

    def float_product(self, op, a, b):
        scale, bias, addend = (self.pick(False, True) for _ in range(3))
        activation = self.pick(None, ops.Relu(), ops.Clip(-1, 2), ops.Gelu())
        shape = op.product_shape(a, b)
        channels = shape[op.channel_axis(len(shape))]
        shapes = [a, b, *[(channels,)] * (scale + bias), *[shape] * addend]
        op = replace(op, scale=scale, bias=bias, addend=addend, activation=activation)
        constant = self.pick((), (1,), (1, 2), (1, 2, 3))
        values = [self.floats(*each) for each in shapes]
        # As in a trained model, the sums are about as large as the inputs.
        values[1] /= np.float32(math.sqrt(max(math.prod(b) / channels, 1)))
        self.op(op, *values, constant=constant)

    def int8_product(self, op, a, b):
        shape = op.product_shape(a, b)
        channels = shape[op.channel_axis(len(shape))]
        x = Quantisation((0.02,), (self.pick(-128, 3, 127),))
        weights = Quantisation((0.01,), (0,))
        if isinstance(op, Conv):
            weights = Quantisation(
                tuple(self.random.uniform(0.005, 0.02, channels)), (0,) * channels, 0
            )
        result = Quantisation((0.04 * math.sqrt(math.prod(b) / channels),), (-5,))
        values = [self.integers("int8", *a), self.integers("int8", *b)]
        values += [self.integers("int16", channels).astype("int32")] * self.pick(0, 1, 1)
        op = replace(op, bias=len(values) > 2, activation=self.pick(None, None, ops.Relu()))
        constant = self.pick((1, 2), (1, 2), (1, 2), (1,), ())
        self.op(op, *values, constant=constant, quantised=(x, weights), result=result)


MATRICES = [
    ((1, 7), (7, 1)),
    ((13, 97), (97, 35)),
    ((5, 301), (301, 16)),
    ((2, 3, 5, 9), (9, 20)),
    ((2, 3, 7, 9), (2, 3, 9, 21)),
    ((2, 1, 4, 6), (3, 6, 8)),
    ((4, 6), (2, 6, 1)),
    ((2, 2, 2, 2, 3, 4), (4, 5)),
    ((3, 1), (1, 18)),
]


def float_products(cases):
    for _ in range(90):
        cases.float_product(*cases.convolution(cases.pick(False, True, True)))
    for a, b in [*MATRICES * 3, ((140, 260), (260, 200)), ((3, 0), (0, 4))]:
        cases.float_product(MatMul(), a, b)


def int8_products(cases):
    for _ in range(110):
        cases.int8_product(*cases.convolution(cases.pick(False, True, True, True, True)))
    for a, b in MATRICES * 3:
        cases.int8_product(MatMul(), a, b)


def elementwise(cases):
    x = cases.floats(3, 5, 11) * 3
    for op in (
        *(
            kind()
            for kind in (ops.Abs, ops.Erf, ops.Exp, ops.Gelu, ops.HardSwish, ops.Log, ops.Neg)
        ),
        *(
            kind()
            for kind in (ops.Reciprocal, ops.Relu, ops.Rsqrt, ops.Sigmoid, ops.Silu, ops.Sqrt)
        ),
        *(kind() for kind in (ops.Ceil, ops.Cos, ops.Floor, ops.Round, ops.Sin)),
        *(ops.Tanh(), ops.Clip(-1, 2), ops.Gelu(True), ops.HardSigmoid(0.3, 0.4), ops.IsNaN()),
        *(ops.LeakyRelu(0.2), ops.ReplaceNaN(4), ops.Elu(0.5)),
        *(ops.Elu(1.7, 1.05), ops.Sign(), ops.Softplus(), ops.Softsign()),
    ):
        cases.op(op, x)
        for value in SPECIAL:
            if math.isfinite(value) or not isinstance(op, ops.Gelu | ops.Silu | ops.HardSwish):
                cases.op(op, value[None])
    shared = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min, ops.Mod, ops.Equal, ops.Less)
    for kind in (*shared, ops.Pow, ops.PRelu, ops.LessOrEqual, ops.Greater, ops.GreaterOrEqual):
        cases.op(kind(), x, cases.floats(*cases.pick((3, 5, 11), (11,), (5, 1), ())))
        cases.op(kind(), SPECIAL[[0, 6, 8, -1], None], SPECIAL[[5, 8, -1]], constant=(1,))
    cases.op(ops.Add(ops.Tanh()), cases.floats(2, 1, 2, 1, 2, 3), cases.floats(3, 1, 2, 1, 1))
    for dtype in ("int8", "uint16", "int32", "int64"):
        a, b = cases.integers(dtype, 4, 9), cases.integers(dtype, 9) | 1
        for kind in (*shared, ops.And, ops.Or, ops.Xor):
            cases.op(kind(), a, b)
        for op in (
            ops.Not(),
            ops.Neg(),
            ops.Abs(),
            *map(ops.Cast, map(DType, ("bool", "int16", "float32"))),
        ):
            cases.op(op, a)
        cases.op(ops.Where(), a > 0, a, b)
    for dtype in (DType.BOOL, DType.INT8, DType.INT64):
        cases.op(ops.Cast(dtype), x)
    cases.op(ops.Not(), x > 0)
    cases.op(ChannelAffine(1), x, cases.floats(5), cases.floats(5), constant=(1,))


def rare_elementwise(cases):
    x, y = cases.floats(3, 7), cases.floats(7)
    rare = "Acos Acosh Asin Asinh Atan Atanh Cosh Expm1 Log1p Sinh Tan"
    for name in rare.split():
        cases.op(getattr(ops, name)(), x)
    for kind in (ops.SquaredDifference, ops.TruncatedMod):
        cases.op(kind(), x, y)
    for name in f"{rare} Abs Ceil Cos Erf Exp Floor IsNaN Log Neg Round Sin Sqrt Tanh".split():
        cases.op(getattr(ops, name)(), x.astype(float))
    for name in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Equal", "Less"]:
        cases.op(getattr(ops, name)(), x.astype(float), y.astype(float))
    for dtype in (DType.BOOL, DType.INT32, DType.FLOAT32):
        (narrow,) = cases.op(ops.Cast(dtype), 9 * x.astype(float))
        cases.op(ops.Cast(DType.FLOAT64), narrow)
    for dtype in ("int8", "uint8", "int32", "int64"):
        a, b = cases.integers(dtype, 4, 1), np.array([0, 1, 2, 7, 33, 64, -1, -2]).astype(dtype)
        for kind in (ops.Pow, ops.PRelu, ops.TruncatedMod, ops.ShiftLeft, ops.ShiftRight):
            cases.op(kind(), np.concatenate([a, b[:, None]]), b)
        for op in (ops.Sign(), ops.Relu(), ops.Clip(-3, 100), ops.Clip(high=5)):
            cases.op(op, a)
    cases.op(ops.SquaredDifference(), a, b)
    cases.op(ops.Bitcast(DType.INT32), x)
    # Every 16-bit float, and the float32 values halfway between neighbours, and beside those.
    for half in (DType.FLOAT16, DType.BFLOAT16):
        every = np.arange(1 << 16, dtype=np.uint16).view(half.numpy)
        (wide,) = cases.op(ops.Cast(DType.FLOAT32), every)
        with np.errstate(all="ignore"):
            ties = wide[1:] / 2 + wide[:-1] / 2
            near = [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), SPECIAL * 1e4]
        cases.op(ops.Cast(half), np.concatenate(near))


def movement(cases):
    for dtype in ("int8", "int16", "float32", "int64"):
        x = cases.integers("int8", 2, 5, 3, 4).astype(dtype)
        for op in (
            Transpose((3, 1, 0, 2)),
            Reshape((10, 12)),
            Slice((1, 4, 0, 1), (1, 3, 3, 2), (1, -2, 1, 2)),
            Split(1, (2, 0, 3)),
            Broadcast((2, 2, 5, 3, 4)),
            Pad((0, 1, 2, 0), (1, 0, 3, 2), value=7),
            *(Pad((0, 1, 7, 2), (1, 0, 8, 1), m) for m in ("reflect", "symmetric", "edge", "wrap")),
            *(ArgReduce(kind, 1, last) for kind in ("max", "min") for last in (False, True)),
        ):
            cases.op(op, x // 40 if isinstance(op, ArgReduce) else x)
        cases.op(Concat(2), x, x[:, :, :0], x[:, :, :2], constant=(2,))
        cases.op(Gather(1), x, np.int64([[4, -5], [0, -1]]), constant=cases.pick((), (0,), (1,)))
        cases.op(GatherND(1), x, np.int32([[[4, -1], [0, 1]], [[-5, 2], [1, 0]]]))
        cases.op(Gather(2, 1), x, np.int32([[2, 0], [1, 1]]))
    cases.op(Gather(), np.broadcast_to(cases.floats(4), (3, 4)), np.int32([2, 1]), constant=(0,))
    for mode in ("nearest", "linear"):
        for coordinates in ("half_pixel", "asymmetric", "align_corners"):
            cases.op(Resize((1, 2), (7, 3), mode, coordinates), cases.floats(2, 3, 5, 4))
        cases.op(Resize((0, 1, 2, 3), (1, 3, 8, 9), mode), cases.floats(1, 3, 4, 4))
        cases.op(Resize((1,), (9,), mode), cases.floats(3, 4))


def statistics(cases):
    x = cases.floats(3, 9, 4, 21) * 2
    for axis in range(4):
        cases.op(Softmax(axis, cases.pick(1.0, 0.5), log=axis % 2 == 1), x)
        cases.op(LayerNorm(axis, bias=False, centred=axis > 1), x, x[(0,) * axis], constant=(1,))
    cases.op(LayerNorm(3), x, x[0, 0, 0], x[0, 0, 1])
    for kind, values in (("sum", x), ("prod", x), ("sum", x.astype("int32"))):
        for flags in ((False, False), (True, True)):
            cases.op(Cumulative(kind, 2, *flags), values)
    masked = np.float32([[-np.inf] * 3, [0, -np.inf, 1], [np.nan, 1, 2]])
    for zero_nans in (False, True):
        cases.op(Softmax(1, zero_nans=zero_nans), masked)
    for reduction in ("sum", "mean", "max", "min", "prod"):
        for axes in ((), (0,), (3,), (0, 2), (1, 2), (0, 1, 2, 3))[
            : 4 if reduction == "prod" else 6
        ]:
            cases.op(Reduce(reduction, axes, cases.pick(False, True)), x + 1)
            if reduction != "mean":
                cases.op(Reduce(reduction, axes), x.astype("int32"))
    for _ in range(30):
        (window, spatial), is_last = cases.window(cases.pick(1, 2, 2)), cases.pick(False, True)
        counted = cases.pick(((), ()), (window.before, window.after))
        op = Pool(
            cases.pick("max", "average"), window, is_last, *counted, cases.pick(None, ops.Relu())
        )
        cases.op(op, cases.floats(*join_image(2, cases.pick(1, 11), spatial, is_last)))


def partial_sums(cases):
    one, weights, result = (Quantisation((s,), (z,)) for s, z in ((0.1, 9), (0.01, 0), (0.7, -3)))
    for x, kind in ((cases.floats(2, 4, 5, 19), None), (cases.integers("int8", 2, 4, 5, 19), one)):
        (totals,) = cases.op(PartialSum((1, 2)), x, quantised=(kind,))
        cases.op(PartialSum((1, 2), carried=True), x, totals, quantised=(kind,))
        summed = (constant_tensor("x", x, None, kind).type,)
        average = Pool("average", Window((4, 5), (1, 1), (1, 1), (0, 0), (0, 0)), True)
        for whole in (average, Reduce("mean", (1, 2), False), Reduce("sum", (1, 2))):
            cases.op(Finish(whole, summed), totals, result=kind and result)
    a, b, bias = (
        cases.integers("int8", 3, 40),
        cases.integers("int8", 40, 7),
        np.arange(7, dtype="i4"),
    )
    shared = {"constant": (1,), "quantised": (one, weights)}
    (totals,) = cases.op(PartialMatMul(), a, b, **shared)
    cases.op(PartialMatMul(carried=True), a, b, totals, **shared)
    kinds = zip((a, b, bias), (one, weights, None), strict=True)
    summed = tuple(constant_tensor("x", value, None, kind).type for value, kind in kinds)
    cases.op(Finish(MatMul(bias=True), summed), totals, bias, constant=(1,), result=result)


def empty_operands(cases):
    """Results that have elements, from operands that have none."""
    window, rowless = Window.of((3, 3), padding=2), cases.floats(1, 0, 4, 3)
    for constant in ((), (1,)):
        for x, weights, groups in [
            (rowless, cases.floats(20, 3, 3, 3), 1),
            (rowless, cases.floats(3, 3, 3, 1), 3),
            (cases.floats(1, 4, 4, 0), cases.floats(20, 3, 3, 0), 1),
        ]:
            cases.op(Conv(window, groups, True), x, weights, constant=constant)
        cases.op(MatMul(), cases.floats(2, 7, 0), cases.floats(2, 0, 20), constant=constant)
    one, weights, result = (Quantisation((s,), (z,)) for s, z in ((0.1, 9), (0.01, 0), (0.7, -3)))
    for op, *shapes in [
        (Conv(window, 1, True), (1, 0, 4, 3), (20, 3, 3, 3)),
        (Conv(window, 3, True), (1, 4, 0, 3), (3, 3, 3, 1)),
        (Conv(window, 1, True), (1, 4, 4, 0), (20, 3, 3, 0)),
        (MatMul(), (5, 0), (0, 20)),
    ]:
        values = (cases.integers(np.int8, *shape) for shape in shapes)
        cases.op(op, *values, constant=(1,), quantised=(one, weights), result=result)
    cases.op(Pad((0, 1, 0, 0), (0, 2, 1, 0), value=7), rowless)
    cases.op(Concat(1), rowless, cases.floats(1, 2, 4, 3), rowless)


def recurrent_layers(cases):
    gates = (ops.Sigmoid(), ops.Tanh(), ops.HardSigmoid(0.3, 0.4), ops.Softsign(), ops.Relu())
    gates += (ops.LeakyRelu(0.2), ops.Elu(0.7), ops.Softplus())
    for cell in [*GATES] * 8:
        flags = ("reverse", "sequence", "coupled", "linear_before_reset", "batch_first")
        op = Recurrent(
            cell,
            tuple(cases.pick(*gates[: 8 if index else 4]) for index in range(ACTIVATIONS[cell])),
            clip=cases.pick(None, 0.8),
            cell_clip=cases.pick(None, 0.6),
            peepholes=cell == "lstm" and cases.pick(False, True),
            **{flag: cases.pick(False, True) for flag in flags},
        )
        time, batch, size, units = (
            cases.pick(*each) for each in ((1, 4, 5), (1, 3), (1, 19), (3, 37))
        )
        rows = GATES[cell] * units
        values = (
            cases.floats(*((batch, time) if op.batch_first else (time, batch)), size),
            *(cases.floats(rows, depth) / np.float32(2 * depth**0.5) for depth in (size, units)),
            cases.floats(cases.pick(1, 2), rows) / 2,
            cases.pick(np.full(batch, time), np.int32([time - 1, 0, time])[:batch]),
            *(cases.floats(batch, units) for _ in range(op.state_count)),
            *[cases.floats(3, units)] * op.peepholes,
        )
        op = StateFirst(op) if cell == "lstm" and cases.pick(False, True) else op
        cases.op(op, *values, constant=cases.pick((), (1, 2, 3), (1, 2, 3, 4, 5)))


def indexing(cases):
    for dtype in ("int8", "float32", "int64"):
        x, updates = ((cases.floats(*shape) * 9).astype(dtype) for shape in ((3, 5, 4), (2, 6, 3)))
        indices = cases.random.integers(-5, 5, updates.shape, cases.pick("int32", "int64"))
        cases.op(GatherElements(1), x, indices, constant=cases.pick((), (0,), (1,)))
        for combination in ("none", "add", "mul", "max", "min"):
            cases.op(ScatterElements(1, combination), x, indices, updates)
            for tuples in ([[2], [-3]], [[[0, 4]], [[2, -1]], [[0, -1]]], [1, 2, 3]):
                shape = (*np.shape(tuples)[:-1], *x.shape[np.shape(tuples)[-1] :])
                given = x, np.int64(tuples), (cases.floats(*shape) * np.float32(3)).astype(dtype)
                cases.op(ScatterND(combination), *given, constant=cases.pick((), (1,), (0, 1)))
        box = np.stack(np.meshgrid([2, 0], [1, 2, 3], indexing="ij"), -1)
        cases.op(ScatterND(), x, box, x[:2, :3] + 1, constant=(1,))
        cases.op(ScatterND(), x, np.zeros((0, 1), int), x[:0])
        for axis, circular, starts in (
            (1, False, [0, 3, 1]),
            (1, True, [4, -1, 12]),
            (2, True, [3, 0, 7]),
        ):
            cases.op(UpdateCache(axis, circular), x, x.take([1, 0], axis) + 1, np.int64(starts))
        long = (cases.floats(2, 90, 2) * 9).round().astype(dtype)
        for count, largest in ((1, True), (7, False), (33, True), (90, False), (0, True)):
            cases.op(TopK(1, count, largest), long)
    for largest in (False, True):
        cases.op(TopK(0, len(SPECIAL), largest), SPECIAL[::-1].copy())
    cases.op(Range(9, -4, 3))
    cases.op(Range(5, 100, -7, DType.INT8))
    corners, scores = cases.floats(2, 30, 4), cases.floats(2, 3, 30).round(1)
    for limit, least in ((4, -np.inf), (30, 0.5), (0, 0)):
        cases.op(SuppressBoxes(limit), corners, scores, np.float32(0.2), np.float32(least))


def signals(cases):
    cases.op(Frames(1, 6, 4), cases.floats(2, 21, 2))
    for length in (1, 2, 7, 12, 64, 90, 400):
        for inverse, one_sided in ((False, False), (False, True), (True, False), (True, True)):
            parts = 1 if one_sided and not inverse else cases.pick(1, 2, 2)
            x = cases.floats(2, cases.pick(length, length + 3, length // 2 + 1), 3, parts)
            cases.op(Fourier(1, length, inverse, one_sided), x)
    x = cases.floats(2, 9, 1, 2, 3)
    for size in (4, 20):
        cases.op(Resize((1,), (size,), "cubic", exclude_outside=size > 9), x)
        cases.op(Resize((1,), (size,), "linear", antialias=True), x)
        crop = {"region": ((-0.2, 0.9),), "extrapolation": 7.0}
        cases.op(Resize((1,), (size,), "nearest", "tf_crop_and_resize", **crop), x)


def dynamic_quantisation(cases):
    def stored(*shape):
        return cases.integers(cases.pick("int8", "uint8"), *shape)

    def zero(like, *shape):
        return cases.integers(like.dtype, *shape).astype(np.float32)

    def product(op, a, b, a_zero, channels):
        given = [a, b, zero(a, *a_zero), zero(b, *cases.pick((), (channels,)))]
        if dtype := cases.pick(None, DType.INT8, DType.UINT8):
            scale = np.abs(cases.floats(channels)) / 900
            given += [cases.integers("int16", channels).astype("int32"), scale, np.float32(9)]
        cases.op(replace(op, requantised=dtype), *given, constant=cases.pick((), (1,), (1, 3)))

    x = np.concatenate([cases.floats(3, 14) * 90, [SPECIAL[[*range(13), 0]] * 3]])
    for dtype in (DType.INT8, DType.UINT8, DType.INT16):
        for scale in (np.float32(1), np.float32([[0.3], [2], [0.01], [1]])):
            (y,) = cases.op(QuantiseLinear(dtype), x, scale, np.float32(3))
            cases.op(DequantiseLinear(DType.FLOAT32), y, scale, np.float32(3))
    for a, b in [*MATRICES * 2, ((3, 0), (0, 4))]:
        product(IntegerMatMul(), stored(*a), stored(*b), cases.pick((), (a[-2], 1)), b[-1])
    for _ in range(25):
        op, image, weights = cases.convolution(False)
        if isinstance(op, Conv):
            product(
                IntegerConv(op.window, op.groups), stored(*image), stored(*weights), (), weights[0]
            )


def tflite_operators(cases):
    models = {case: tflm_cases.case_model(case) for case in tflm_cases.CASES}
    for case in quantised_cases.CASES:
        models |= {(case, seed): quantised_cases.build_case(*case, seed) for seed in range(4)}
    for label, data in models.items():
        graph = with_states_first(import_model(data).graph)
        cases.add_graph(label, graph, random_inputs(data)[0])


RARE_FAMILIES = (rare_elementwise, indexing, signals, dynamic_quantisation)
FAMILIES = (
    float_products,
    int8_products,
    elementwise,
    movement,
    statistics,
    partial_sums,
    empty_operands,
    recurrent_layers,
    *RARE_FAMILIES,
    tflite_operators,
)


@cache
def cases_of(family):
    cases = Cases()
    family(cases)
    return cases


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "family",
    [pytest.param(f, marks=[pytest.mark.slow] * (f in RARE_FAMILIES)) for f in FAMILIES],
)
def test_kernels_compute_what_numpy_does(family, path):
    cases_of(family).check(path)
