"""The integer kernels of 32-bit cores: in plain C under the sanitizers, and on each emulator."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, Pool, Window
from ir.types import Quantisation
from planner.targets.c.kernels.recurrent import with_states_first
from planner.targets.shared.cpus import CPUS
from tests.planner.targets.c import test_kernels as kernels
from tests.support import quantised_cases
from tests.support.boards import need_emulator
from tests.support.c_programs import WARNINGS
from tests.support.tflm import import_model, random_inputs


def one_scale(scale, zero_point=0):
    return Quantisation((scale,), (zero_point,))


class Cases(kernels.Cases):
    def product(self, op, a, b, dtype="int8"):
        """Any rounding, range and zero points. Powers of two make halves, and large biases wrap."""
        channels = op.product_shape(a, b)[-1]
        depth, is_int8 = math.prod(b) // channels, dtype == "int8"
        op = replace(
            op,
            bias=True,
            arithmetic=self.pick("fixed_point", "fixed_point", "float32"),
            activation=self.pick(None, None, ops.Relu(), ops.Clip(-20, 50)),
        )
        may_shift = is_int8 or op.arithmetic == "float32"
        zero, shrink = self.pick(0, 0, 0, 0, 9, -128) * may_shift, self.pick(1, 1, 1, 1, 64)
        powers = self.random.integers(-9, -6, channels) - depth.bit_length() // 2
        scales = 2.0**powers * shrink**2
        scales *= self.random.choice([1, 1.37, 1e-12], channels, p=[0.5, 0.45, 0.05])
        weights, axis = one_scale(scales[0], zero), 0 if isinstance(op, Conv) else len(b) - 1
        if not zero and (getattr(op, "groups", 1) == 1 or axis == 0):
            weights = Quantisation(scales, (0,) * channels, axis)
        bias = self.integers("int32", channels) >> self.random.choice([1, *[22] * 9], channels)
        bias = bias.astype("int32" if may_shift or self.pick(True, False) else "int64")
        values = (self.integers(dtype, *a) // shrink, self.integers("int8", *b) // shrink, bias)
        source = one_scale(1, self.pick(-128, 0, 3, 127) // shrink * may_shift)
        result = one_scale(1, self.pick(-128, -5, 100) * may_shift)
        self.op(op, *values, constant=(1, 2), quantised=(source, weights), result=result)

    def layer(self, size, channels, filters=None, dtype="int8"):
        """Depthwise, if no filters are given."""
        padding = self.pick(0, (size[1] - 1) // 2 * (size[0] > 1), 1)
        window = Window.of(size, self.pick(1, 1, 2), padding)
        grown = [each + self.pick(0, 0, 1, 3, 6) for each in size]
        op = Conv(window, groups=1 if filters else channels, channels_last=True)
        weights = (filters, *size, channels) if filters else (channels, *size, 1)
        self.product(op, (self.pick(1, 1, 2), *grown, channels), weights, dtype)


def convolutions(cases):
    """Depths on each side of a part's, and counts of filters on each side of a block's."""
    for dtype, count in (("int8", 40), ("int16", 12)):
        for _ in range(count):
            cases.product(*cases.convolution(True), dtype)
            size = cases.pick((1, 1), (1, 1), (3, 3), (3, 3), (1, 5), (4, 1))
            channels = cases.pick(1, 3, 8, 16, 27, 32, *[80, 96, 97, 144] * (size == (1, 1)))
            cases.layer(size, channels, cases.pick(1, 7, 16, 17, 33, 66), dtype)
        for rows in range(1, 8):
            depth = cases.pick(5, 64, 250, 640)
            cases.product(MatMul(), (rows, depth), (depth, cases.pick(2, 19, 40)), dtype)


def depthwise(cases):
    for dtype, count in (("int8", 50), ("int16", 10)):
        for _ in range(count):
            size = cases.pick((3, 3), (3, 3), (5, 5), (7, 1), (1, 3), (2, 3))
            channels = cases.pick(2, 3, 4, 7, 8, 13, 24, 50, 75, *[145, 151] * (size[0] < 5))
            cases.layer(size, channels, dtype=dtype)


def others(cases):
    for _ in range(45):
        activation = cases.pick(None, ops.Relu(), ops.Clip(-2, 3))
        op = cases.pick(ops.Add, ops.Sub, ops.Mul)(activation)
        a, b, y = (
            one_scale(cases.pick(0.125, 0.125, 0.25, 0.013, 0.124), cases.pick(-128, 0, 31))
            for _ in range(3)
        )
        count = cases.pick(1, 43, 300)
        other = cases.pick((3, count), (3, count), (count,), (3, 1))
        values = cases.integers("int8", 3, count), cases.integers("int8", *other)
        cases.op(op, *values, quantised=(a, b), result=y)
    kind = one_scale(0.1, -3)
    for channels in (1, 6, 35, 131):
        image = cases.integers("int8", 2, 5, 4, channels)
        for reduction, activation in (("max", None), ("max", ops.Clip(0, 9)), ("average", None)):
            window = Window.of((3, 2), cases.pick(1, 2), cases.pick(0, 1))
            pool = Pool(reduction=reduction, window=window, channels_last=True)
            cases.op(replace(pool, activation=activation), image, quantised=(kind,), result=kind)
        cases.op(Reduce("mean", (1, 2)), image, quantised=(kind,), result=one_scale(0.03, 5))
    for count in (3, 37, 64):
        cases.op(Pad((1, 0), (0, 5), value=7), cases.integers("int8", 2, count))
    halves = np.float32([0.5, 1.5, 2.5, 126.5, 0.49999997, 1e9, np.inf])
    near = np.concatenate([halves, np.nextafter(halves, np.float32(0))])
    cases.op(ops.Requantise("int8"), np.concatenate([near, -near]), result=one_scale(1))


def recurrent(cases):
    for name, dtype in quantised_cases.CASES:
        for seed in range(4 * any(word in name.upper() for word in ("LSTM", "SVDF"))):
            data = quantised_cases.build_case(name, dtype, seed)
            graph = with_states_first(import_model(data).graph)
            cases.add_graph(name, graph, random_inputs(data)[0])


@cache
def cases_for(instruction_set):
    """One program holds them all, since building takes longer than running."""
    cases = Cases(cpu=next(cpu for cpu in CPUS.values() if cpu.instruction_set == instruction_set))
    for family in (convolutions, depthwise, others, recurrent, kernels.partial_sums):
        family(cases)
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", ["dsp", "helium"])
def test_plain_c_keeps_the_contracts(instruction_set):
    """Without the DSP extension, that folder's loops are the scalar ones."""
    cases_for(instruction_set).check("portable")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "flags"),
    [
        ("cortex-m0plus", ""),
        ("cortex-m3", "-Os"),
        ("rv32imac", ""),
        ("cortex-m4", ""),
        ("cortex-m33", "-O0"),
        ("cortex-m55", ""),
        ("cortex-m55", "-O0 -mcpu=cortex-m55+nomve.fp"),
    ],
)
def test_each_core_keeps_the_contracts(cpu, flags):
    emulator = need_emulator(cpu, f"{WARNINGS} -Wshadow -Wstack-usage=1024 {flags}")
    cases_for(CPUS[cpu].instruction_set).check(emulator)
