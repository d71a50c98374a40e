"""Channels that are constant or unread go, and no result changes by a bit."""

import numpy as np
import pytest

import planner
from ir.build.builder import GraphBuilder
from ir.ops.elementwise import Add, Relu, Tanh
from ir.ops.linalg import MatMul
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, Pool, Window
from ir.types import Quantisation
from planner.runtime.check.feeds import seeded_feeds
from tests.support.boards import need_emulator
from tests.support.needs import need_data

OFF = {"without": ["constant-channels"]}


class Network:
    """Quantised layers on an NHWC image, with the filters in `dead` at zero."""

    def __init__(self, seed=0, dtype="int8", arithmetic="fixed_point"):
        self.random, self.graph = np.random.default_rng(seed), GraphBuilder()
        self.dtype, self.arithmetic = dtype, arithmetic
        self.x = self.graph.input("x", (1, 5, 6, 3), dtype, self.numbers())

    def numbers(self):
        if self.dtype == "int16":
            return Quantisation([self.random.uniform(2e-4, 4e-4)], [0])
        return Quantisation([self.random.uniform(0.04, 0.08)], [self.random.integers(-100, 50)])

    def product(self, op, x, shape, axis, dead, bias):
        weights = self.random.integers(-127, 128, shape).astype(np.int8)
        np.moveaxis(weights, axis, 0)[list(dead)] = 0
        scales = self.random.uniform(0.002, 0.004, shape[axis])
        kind = Quantisation(scales, [0] * len(scales), axis)
        operands = [x, self.graph.constant(weights, quantisation=kind)]
        if op.bias:
            reals = self.random.normal(size=len(scales)) if bias is None else bias
            whole = reals / scales / x.type.quantisation.scale
            operands.append(self.graph.constant(whole.astype(f"int{4 * x.type.dtype.bits}")))
        return self.graph.apply(op, *operands, quantisation=self.numbers())

    def conv(self, x, filters, dead=(), size=1, bias=None, depthwise=False, has_bias=True):
        channels = x.type.shape[-1]
        window, groups = Window.of((size, size), padding=size // 2), channels if depthwise else 1
        op = Conv(
            window, groups, True, bias=has_bias, activation=Relu(), arithmetic=self.arithmetic
        )
        return self.product(op, x, (filters, size, size, channels // groups), 0, dead, bias)

    def dense(self, x, columns, dead=()):
        op = MatMul(bias=self.random.random() < 0.5, arithmetic=self.arithmetic)
        return self.product(op, x, (x.type.shape[-1], columns), 1, dead, None)

    def widths(self, y, **options):
        """The channels of each step's result, once the plan is seen to be exact."""
        graph = self.graph.build([y])
        plan, whole = planner.compile(graph, **options), planner.compile(graph, **OFF)
        for seed in range(2):
            feeds = seeded_feeds(plan, seed)
            found, expected = (planner.Runtime(each).run(feeds)[y.name] for each in (plan, whole))
            assert (found == expected).all()
        return [node.results[0].type.shape[-1] for node in plan.memory.graph.nodes]


def test_a_constant_goes_into_the_next_bias():
    net = Network()
    hidden = net.conv(net.x, 6, dead=(1, 4), bias=1.0)
    assert net.widths(net.conv(hidden, 4, has_bias=False)) == [4, 4]


@pytest.mark.parametrize(("bias", "widths"), [(1.0, [6, 4]), (-1.0, [4, 4])])
def test_only_a_zero_can_go_before_a_padded_window(bias, widths):
    net = Network()
    assert net.widths(net.conv(net.conv(net.x, 6, dead=(1, 4), bias=bias), 4, size=3)) == widths


def test_a_padded_depthwise_layer_keeps_a_constant_whose_borders_differ():
    net = Network()
    hidden = net.conv(net.x, 4, dead=(0, 1, 2), bias=np.array([1.0, -1, 1, 0]))
    hidden = net.conv(hidden, 4, dead=(2,), size=3, depthwise=True, bias=2.0)
    assert net.widths(net.conv(hidden, 5)) == [2, 2, 5]


def test_what_only_dead_filters_read_goes_too():
    net = Network()
    hidden = net.conv(net.conv(net.x, 6), 6, dead=(0, 1, 2), size=3, depthwise=True)
    assert net.widths(net.conv(hidden, 2)) == [3, 3, 2]


def test_outputs_and_kept_tensors_stay_whole():
    net = Network()
    hidden = net.conv(net.x, 6, dead=(1, 4))
    assert net.widths(net.conv(hidden, 4, dead=(0,)), keep=[hidden.name]) == [6, 4]


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_are_exact(seed):
    net = Network(seed, ("int8", "int8", "int16")[seed % 3], ("fixed_point", "float32")[seed % 2])
    random, apply = net.random, net.graph.apply

    def dead():
        return np.flatnonzero(random.random(8) < 0.6)

    x = net.conv(net.x, 8, dead())
    for _ in range(4):
        y = net.conv(x, 8, dead(), int(random.choice([1, 3])), depthwise=random.random() < 0.4)
        match random.integers(4):
            case 0:
                y = apply(Add(), x, y, quantisation=net.numbers())
            case 1:
                y = apply(Pool("average", Window.of((3, 3), padding=1), True), y)
            case 2:
                y = apply(
                    Tanh(), y, quantisation=Quantisation([2.0 ** (1 - y.type.dtype.bits)], [0])
                )
        x = y
    mean = apply(Reduce("mean", (1, 2), False), x, quantisation=net.numbers())
    assert min(net.widths(net.dense(net.dense(mean, 8, dead()), 8))) < 8


@pytest.mark.slow
def test_vww_fits_80_000_bytes_of_flash_and_every_tensor_is_checked():
    from planner.runtime.check.board import run_on_board

    need_emulator("cortex-m4")
    plan = planner.compile(need_data("tflite/vww.tflite"), target="c", cpu="cortex-m4")
    assert plan.weight_bytes < 42_000
    assert run_on_board(plan, seeded_feeds(plan)).measured.flash_bytes < 80_000
    checked = planner.check(plan)
    assert checked.tensors == checked.model_tensors
