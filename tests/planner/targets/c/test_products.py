"""The product kernels of the application processors, and Helium's floats, on every path."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import planner
from ir.build.builder import GraphBuilder
from ir.dims import symbol
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.movement import Gather
from ir.ops.narrow import Narrow, NarrowGather
from ir.ops.spatial import Conv, ConvTranspose, Window
from ir.types import Quantisation
from planner.targets.c.generate import host_files
from planner.targets.c.weights import Weights
from tests.planner.targets.c import test_kernels as kernels
from tests.support.boards import need_emulator
from tests.support.c_programs import PATHS, WARNINGS

LARGE = (301, 667)
"""A matrix that is too large to be packed for a few rows, even as bytes."""


class Cases(kernels.Cases):
    def codes(self, dtype, *shape):
        if dtype == "float16":
            return (self.floats(*shape) * 60).astype(dtype)
        return self.integers(dtype, *shape) if dtype != "float32" else self.floats(*shape) * 60

    def stored_product(self, op, a, weights, depth):
        """With a random epilogue, whose scale makes the sums about as large as the inputs."""
        bias, addend = self.pick(False, True), self.pick(False, True)
        activation = self.pick(None, ops.Relu(), ops.Clip(-1, 2))
        op = replace(op, scale=True, bias=bias, addend=addend, activation=activation)
        shape = op.product_shape(a, weights[0].shape)
        channels = shape[op.channel_axis(len(shape))]
        scale = self.random.uniform(0.5, 1, channels).astype("float32") / 100 / math.sqrt(depth)
        rest = [self.floats(*each) for each in [(channels,)] * bias + [shape] * addend]
        self.op(op, self.floats(*a), *weights, scale, *rest, constant=range(1, len(weights) + 2))

    def narrow_product(self, op, a, b, dtype, order="C"):
        codes = np.asarray(self.codes(dtype, *b), order=order)
        shape = op.product_shape(a, b)
        channels = shape[op.channel_axis(len(shape))]
        zero = self.pick(0, 100, None) if codes.dtype.kind != "f" else 0
        zero = 5 if zero is None and isinstance(op, ConvTranspose) else zero
        zeros = [self.codes(dtype, channels)] * (zero is None)
        narrow = None if dtype == "float32" else Narrow(zero)
        self.stored_product(replace(op, narrow=narrow), a, [codes, *zeros], codes.size / channels)

    def quantised_product(self, op, a, b):
        """Any rounding and zero points. Powers of two make halves, and large biases wrap."""
        shape = op.product_shape(a, b)
        channels, depth = shape[-1], math.prod(b) // shape[-1]
        op = replace(op, bias=True, arithmetic=self.pick("fixed_point", "fixed_point", "float32"))
        zero, size = self.pick(0, 0, 0, 9, -128), self.pick(1, 1, 64)
        scales = size * 2.0 ** (self.random.integers(-9, -6, channels) - depth.bit_length() // 2)
        scales *= self.random.choice([1, 1.37, 1e-12], channels, p=[0.5, 0.4, 0.1])
        axis = 0 if isinstance(op, Conv) else len(b) - 1
        weights = Quantisation(scales[:1], (zero,))
        if not zero and getattr(op, "groups", 1) in (1, channels * (axis == 0)):
            weights = Quantisation(scales, (0,) * channels, axis)
        bias = self.integers("int32", channels) >> self.random.choice([1, 20, 20, 26], channels)
        x = self.integers("int8", *a) // size
        values = (x, self.integers("int8", *b) // self.pick(1, size), bias.astype("int32"))
        quantised = (Quantisation((1,), (self.pick(-128, 0, 3, 127) // size,)), weights)
        result = Quantisation((1,), (self.pick(-128, -5, 100),))
        self.op(op, *values, constant=(1, 2), quantised=quantised, result=result)

    def in_blocks(self, rows, depth):
        """A format, and its operands with a row for each channel."""
        nibbles, block = self.pick(False, True, True), self.pick(2, 16, 32, 32, 44, 128)
        narrow = Narrow(self.pick(0, 8, None), block, nibbles)
        dtype, shape = (
            "uint8" if nibbles else self.pick("int8", "uint8"),
            (rows, -(-depth // block)),
        )
        scales = self.pick(self.floats(*shape), np.broadcast_to(self.floats(1), shape))
        zeros = [self.codes(dtype, *shape) & 15] * (narrow.zero is None)
        return narrow, [self.codes(dtype, rows, narrow.code_count(depth)), scales, *zeros]


def narrow_weights(cases):
    for dtype in ("float16", "int8", "uint8"):
        for _ in range(14):
            cases.narrow_product(*cases.convolution(cases.pick(False, True, True)), dtype)
        for a, b in kernels.MATRICES[:4]:
            cases.narrow_product(MatMul(), a, b, dtype)
    for _ in range(40):
        depth, filters = cases.pick(1, 32, 64, 77, 160), cases.pick(1, 6, 19)
        narrow, rows = cases.in_blocks(filters, depth)
        weights = [np.asarray(each.T, order=cases.pick("K", "K", "C")) for each in rows]
        a = cases.pick((1, depth), (1, depth), (2, depth), (2, 7, depth))
        cases.stored_product(MatMul(narrow=narrow), a, weights, depth)
        indices = cases.random.integers(-filters, filters, (2, 3))
        cases.op(NarrowGather(narrow, depth), indices, *rows, constant=(1, 2, 3))
    every_half = np.arange(1 << 16, dtype=np.uint16).view("float16").reshape(64, -1)
    for row in (0, 1, 15, 30, 31, 32, 63):
        table = every_half[row : row + 1, 3:]
        cases.op(NarrowGather(Narrow(), table.size), np.int32(0), table, constant=(1,))


def few_rows(cases):
    """Weights that are read as they are stored, by rows or by columns."""
    for dtype in ("float32", "float16", "int8", "uint8"):
        for order, rows, b in (
            ("C", 1, LARGE),
            ("F", 1, (304, 667)),
            (cases.pick(*"CF"), 3, LARGE),
        ):
            cases.narrow_product(MatMul(), (rows, b[0]), b, dtype, order)
    for _ in range(25):
        rows, depth, columns = cases.pick(1, 2, 4, 7), cases.pick(3, 16, 64), cases.pick(1, 9, 64)
        batch = cases.pick((), (3,), (2, 2))
        cases.float_product(MatMul(), (*batch, rows, depth), (*batch, depth, columns))


def blocks_of_channels(cases):
    for _ in range(70):
        cases.quantised_product(*cases.convolution(True))
    for size, stride, padding, channels, filters in [
        *((1, 1, 0, 8, 16), (1, 1, 0, 17, 8), (1, 2, 0, 96, 40), (3, 2, 1, 3, 8)),
        *((3, 1, 1, 16, 16), (3, 1, 0, 5, 21), (3, 1, 1, 27, 33), (2, 2, 0, 6, 4)),
    ] * 3:
        op = Conv(Window.of((size, size), stride, padding), channels_last=True)
        image = (cases.pick(1, 2), cases.pick(3, 5), cases.pick(7, 8, 22), channels)
        cases.quantised_product(op, image, (filters, size, size, channels))
        cases.quantised_product(replace(op, groups=channels), image, (channels, size, size, 1))
    for a, b in kernels.MATRICES[:4] * 4:
        cases.quantised_product(MatMul(), a, b)
    a, b, y = (Quantisation((s,), (z,)) for s, z in ((0.5, 3), (0.13, -128), (0.25, -9)))
    for op in (ops.Add(), ops.Sub(ops.Relu()), ops.Mul()):
        for other in ((5, 43), (5, 1)):
            values = cases.integers("int8", 5, 43), cases.integers("int8", *other)
            cases.op(op, *values, quantised=(a, b), result=y)


FLOAT_FAMILIES = (narrow_weights, few_rows)


@cache
def cases_of(family):
    cases = Cases()
    family(cases)
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("family", [*FLOAT_FAMILIES, blocks_of_channels])
def test_kernels_compute_what_numpy_does(family, path):
    cases_of(family).check(path)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["aarch64", "cortex-m55"])
@pytest.mark.parametrize(
    "family", [*FLOAT_FAMILIES, kernels.float_products, kernels.elementwise, kernels.statistics]
)
def test_float_kernels_on_arm(family, cpu):
    cases_of(family).check(need_emulator(cpu, WARNINGS))


@pytest.mark.slow
@pytest.mark.parametrize("extensions", ["-march=armv8-a", "-march=armv8.2-a+dotprod"])
def test_integer_kernels_on_neon(extensions):
    cases_of(blocks_of_channels).check(need_emulator("aarch64", f"{WARNINGS} {extensions}"))


def packed_and_borrowed(builder, result, **options):
    plan, layout = (
        planner.compile(builder.build(result), target="c", **options),
        Weights(borrows=True),
    )
    _, image = host_files(plan.memory, None, layout)
    return image.nbytes, layout.borrowed


@pytest.mark.parametrize("rows", [1, symbol("rows", 1, 64)])
def test_a_decoder_reads_one_tied_table_where_it_is(rows):
    g, values = GraphBuilder(), np.zeros((1000, 64), np.float32)
    x = g.apply(Gather(), g.constant(values), g.input("tokens", (rows,), "int32"))
    packed, borrowed = packed_and_borrowed(g, g.apply(MatMul(), x, g.constant(values.T)))
    assert packed < 1024 and [each.ctypes.data for each in borrowed] == [values.ctypes.data]


def test_pieces_of_any_height_share_one_copy_of_narrow_weights():
    g, random = GraphBuilder(), np.random.default_rng(0)
    x, halves = g.input("x", (43, 64)), random.random((2, 64, 2048)).astype(np.float16)
    for each in (halves[0], halves[1].T):
        x = g.apply(MatMul(narrow=Narrow()), x, g.constant(each))
    packed, borrowed = packed_and_borrowed(g, x, budget=100_000)
    assert not borrowed and halves.nbytes < packed < halves.nbytes + 1024
