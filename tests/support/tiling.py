"""Seeded chains of windowed operators, and ways to run a graph with regions of a test's choice."""

import math
import random
from contextlib import suppress
from unittest import mock

import numpy as np

import planner
from ir.build.builder import GraphBuilder
from ir.errors import UnsupportedError
from ir.ops.elementwise import Add, Relu
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window, join_image, split_image
from ir.ops.views import Concat, Reshape
from ir.types import Quantisation
from passes.allocate.search import allocate, arrange
from passes.settings import Settings
from passes.target import Target, TilingCosts
from passes.tile.baseline import Baseline
from passes.tile.chain import chains_to
from passes.tile.emit import LoopWriter, with_loops
from passes.tile.probe import Prober
from passes.tile.segment import Segment, TileSize
from passes.tile.timetable import timetable
from planner.targets.numpy.evaluate import evaluate
from planner.targets.numpy.target import NumpyTarget


class RandomNetwork:
    """Each `grow_*` method takes an image and gives another."""

    def __init__(self, seed, channels_last, is_int8):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.last, self.is_int8 = channels_last, is_int8
        self.builder = GraphBuilder()
        self.outputs = []

    def build(self):
        rng = self.rng
        spatial = (rng.randint(9, 31), rng.randint(3, 9))
        shape = join_image(rng.choice([1, 1, 2]), rng.randint(1, 4), spatial, self.last)
        x = self.builder.input("x", shape, "int8" if self.is_int8 else "float32", self.scale())
        moves = [name for name in dir(self) if name.startswith("grow_")]
        for move in rng.choices([*moves, "grow_conv", "grow_conv"], k=rng.randint(2, 5)):
            x = getattr(self, move)(x)
            if rng.random() < 0.1:
                self.outputs.append(x)
        x = rng.choice([lambda x: x, self.end_in_mean, self.end_in_pool, self.end_in_dense])(x)
        return self.builder.build(list(dict.fromkeys([*self.outputs, x])))

    def scale(self):
        pair = (self.rng.uniform(0.02, 0.04),), (self.rng.randint(-20, 20),)
        return Quantisation(*pair) if self.is_int8 else None

    def image(self, x):
        return split_image(x.type.shape, self.last)[1:]

    def window(self, spatial):
        rng, axes = self.rng, []
        for dim in spatial:
            size, dilation = rng.randint(1, 5), rng.choice([1, 1, 2, 3])
            reach = (size - 1) * dilation + 1
            before = rng.randint(0, reach)
            after = max(rng.randint(0, reach), reach - dim - before)
            axes.append((size, rng.choice([1, 1, 2, 3]), dilation, before, after))
        return Window(*zip(*axes, strict=True))

    def product(self, op, x, shape, channels, axis=0):
        fan_in = math.prod(shape) / channels
        if not self.is_int8:
            weights = self.numbers.normal(size=shape) / math.sqrt(fan_in)
            values = weights, self.numbers.normal(size=channels)
            constants = [self.builder.constant(each, "float32") for each in values]
            return self.builder.apply(op, x, *constants)
        scales = tuple((self.numbers.uniform(0.5, 1, channels) / 80 / math.sqrt(fan_in)).tolist())
        quantisation = Quantisation(scales, (0,) * channels, axis)
        weights = self.numbers.integers(-127, 128, shape)
        constants = (
            self.builder.constant(weights, "int8", quantisation=quantisation),
            self.builder.constant(self.numbers.integers(-500, 500, channels), "int32"),
        )
        return self.builder.apply(op, x, *constants, quantisation=self.scale())

    def conv(self, x, window, filters, groups=1):
        shape = join_image(filters, self.image(x)[0] // groups, window.size, self.last)
        activation = self.rng.choice([None, Relu()])
        op = Conv(window, groups, self.last, bias=True, activation=activation)
        return self.product(op, x, shape, filters)

    def grow_conv(self, x):
        channels, spatial = self.image(x)
        groups = self.rng.choice([g for g in (1, 2, channels) if channels % g == 0])
        filters = groups * self.rng.randint(1, max(8 // groups, 1))
        return self.conv(x, self.window(spatial), filters, groups)

    def same_conv(self, x, filters):
        size = self.rng.choice([1, 3, 5])
        return self.conv(x, Window.of((size, size), padding=size // 2), filters)

    def grow_residual(self, x):
        branch = self.same_conv(self.same_conv(x, 6), self.image(x)[0])
        return self.builder.apply(Add(), x, branch, quantisation=self.scale())

    def grow_concat(self, x):
        if self.is_int8:
            return self.grow_residual(x)
        return self.builder.apply(Concat(3 if self.last else 1), x, self.same_conv(x, 2))

    def grow_pool(self, x):
        size = min(self.rng.randint(2, 3), *self.image(x)[1])
        window = Window.of((size, size), self.rng.randint(1, 2), self.rng.randrange(size))
        counted = self.rng.choice([(), window.before]) if not self.is_int8 else ()
        op = Pool(self.rng.choice(["max", "average"]), window, self.last, counted, counted)
        return self.builder.apply(op, x)

    def grow_pad(self, x):
        before, after = (
            join_image(0, 0, (self.rng.randint(0, 4), self.rng.randint(0, 1)), self.last)
            for _ in range(2)
        )
        mode = (
            "constant"
            if self.is_int8
            else self.rng.choice(["constant", "edge", "reflect", "symmetric"])
        )
        return self.builder.apply(Pad(before, after, mode), x)

    def grow_larger(self, x):
        rng, (channels, spatial) = self.rng, self.image(x)
        if spatial[0] > 40:
            return x
        if self.is_int8 or rng.random() < 0.5:
            rows = max(int(spatial[0] * rng.choice([2, 2, 3, 1.5, 0.5])), 2)
            axes, sizes = (1, 2) if self.last else (2, 3), (rows, spatial[1])
            modes = [("nearest", "asymmetric", "floor"), ("linear",), ("linear", "align_corners")]
            return self.builder.apply(Resize(axes, sizes, *rng.choice(modes)), x)
        size, stride = rng.randint(2, 4), rng.randint(1, 3)
        cut = (rng.randrange(size // 2 + size % 2), 0), (rng.randrange(size // 2 + 1), 0)
        window = Window((size, 1), (stride, 1), (rng.randint(1, 2), 1), *cut)
        op = ConvTranspose(window, (rng.randrange(stride), 0), 1, self.last, bias=True)
        return self.product(op, x, join_image(channels, 3, window.size, self.last), 3)

    def end_in_mean(self, x):
        op = Reduce(self.rng.choice(["mean", "mean", "sum"]), (1, 2) if self.last else (2, 3))
        return self.builder.apply(op, x, quantisation=self.scale())

    def end_in_pool(self, x):
        return self.builder.apply(Pool("average", Window.of(self.image(x)[1]), self.last), x)

    def end_in_dense(self, x):
        batch = x.type.shape[0]
        flat = self.builder.apply(Reshape((batch, x.type.size // batch)), x)
        return self.product(MatMul(bias=True), flat, (flat.type.shape[1], 5), 5, axis=1)


def random_feeds(graph, seed=0):
    numbers = np.random.default_rng(seed)
    return {
        each.name: (
            numbers.normal(size=each.type.shape)
            if each.type.dtype.is_float
            else numbers.integers(-128, 128, each.type.shape)
        ).astype(each.type.dtype.numpy)
        for each in graph.inputs
    }


def evaluated(graph, feeds):
    """The outputs, with every node run on fresh arrays: no plan is involved."""
    values = {each: feeds[each.name] for each in graph.inputs}
    for node in graph.nodes:
        operands = [each.value if each.is_constant else values[each] for each in node.operands]
        values.update(zip(node.results, evaluate(node, operands), strict=True))
    return {each.name: values[each] for each in graph.outputs}


def run_dirty(plan, feeds):
    raw = np.full(plan.arena_bytes + 64, 0xFF, np.uint8)
    return planner.Runtime(plan, raw[-raw.ctypes.data % 64 :][: plan.arena_bytes]).run(feeds)


def assert_same_outputs(found, expected):
    assert list(found) == list(expected)
    for name, value in expected.items():
        tolerance = 1e-5 * max(1, np.abs(value).max()) if value.dtype.kind == "f" else 0
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)


def baseline(graph, target=None, settings=None):
    target, settings = target or NumpyTarget(), settings or Settings()
    return Baseline(graph, arrange(graph, target, settings), Prober(target, settings))


class Unrolling(NumpyTarget):
    """It tiles as a runtime without loops does."""

    tiling = TilingCosts(loops=False)
    step_cost = Target.step_cost


def random_segments(base, rng):
    segments, sink = [], len(base.graph.nodes) - 1
    while sink >= 0:
        if chains := list(chains_to(base, sink)):
            chain = rng.choice([*chains, *[max(chains, key=lambda each: len(each.members))] * 3])
            again = frozenset(rng.sample(range(1, 6), rng.choice([0, 0, 2])))
            size = TileSize(rng.choice([2, 3, 5, 12, 99]), rng.choice([1, 600, 1 << 30]), again)
            steps = [each.step for each in timetable(chain, size)] if base.costs.loops else None
            steps = steps or list(chain.members)
            sink = rng.choice([min(steps), min(steps), rng.choice(steps)])
            segments.append(Segment(chain, sink, size))
        sink -= 1
    return segments[::-1]


def looped(graph, choose, **options):
    """A plan with the loops that `choose` picks from the baseline, in place of the search's."""

    def fit(prepared, target, settings):
        base = baseline(prepared, target, settings)
        return allocate(with_loops(base, choose(base)), target, settings)

    with mock.patch("passes.pipeline.fit", fit):
        return planner.compile(graph, budget="min", **options)


def random_loops(graph, rng, **options):
    def can_run(base, segment):
        with suppress(UnsupportedError):
            return bool(LoopWriter(base).nodes(segment))

    def choose(base):
        return [each for each in random_segments(base, rng) if can_run(base, each)]

    return looped(graph, choose, **options)


def convolutions(rows=64, channels=16, layers=3, builder=None, x=None):
    """A thin image that is widened for a few 3x3 layers, and thinned again."""
    builder, numbers = builder or planner.Builder(), np.random.default_rng(0)
    x = x or builder.input("x", (1, rows, 16, 2))
    for filters in [channels] * layers + [2]:
        depth = x.type.shape[-1]
        weights = numbers.normal(size=(filters, 3, 3, depth)) / math.sqrt(9 * depth)
        x = builder.conv(x, weights.astype("float32"), padding=1, channels_last=True)
    return builder, x


def signal_filter(samples):
    """Four convolutions along one long axis."""
    builder, numbers = planner.Builder(), np.random.default_rng(0)
    x = builder.input("x", (1, samples, 1))
    for filters in (32, 32, 32, 1):
        weights = numbers.normal(size=(filters, 5, x.type.shape[-1])).astype("float32")
        x = builder.conv(x, weights / 8, padding=2, channels_last=True)
    return builder.build(x)


def transformer_layer(rows, heads, depth=8):
    builder, numbers = planner.Builder(), np.random.default_rng(0)
    width = heads * depth

    def dense(x, columns):
        weights = numbers.normal(size=(x.type.shape[-1], columns)) / math.sqrt(x.type.shape[-1])
        bias = numbers.normal(size=columns)
        return builder.matmul(x, weights.astype("float32"), bias.astype("float32"))

    def by_head(x, order):
        return builder.transpose(builder.reshape(dense(x, width), (rows, heads, depth)), order)

    def normalised(x):
        return builder.layer_norm(x, np.ones(width, "float32"), np.zeros(width, "float32"))

    x = builder.input("x", (rows, width))
    normal = normalised(x)
    q, k, v = (by_head(normal, order) for order in [(1, 0, 2), (1, 2, 0), (1, 0, 2)])
    mixed = builder.transpose(builder.matmul(builder.softmax(builder.matmul(q, k)), v), (1, 0, 2))
    x = builder.add(x, dense(builder.reshape(mixed, (rows, width)), width))
    hidden = builder.gelu(dense(normalised(x), 4 * width))
    return builder.build(builder.add(x, dense(hidden, width)))
