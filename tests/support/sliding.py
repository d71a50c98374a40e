"""Random networks over time, and running a sliding plan beside its whole-window model."""

import numpy as np

import planner
from ir.build.builder import GraphBuilder
from ir.ops import elementwise as ops
from ir.ops.linalg import MatMul
from ir.ops.movement import Pad
from ir.ops.reduction import Reduce
from ir.ops.sampling import Resize
from ir.ops.spatial import Conv, ConvTranspose, Pool, Window
from ir.ops.views import Concat, Reshape, Slice, Split, Transpose
from ir.types import Quantisation


class TimeNetwork(GraphBuilder):
    """Of `[batch, time, feature, channel]` tensors in int8 or float32."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick("int8", "int8", "float32")
        self.numbers = Quantisation([0.05], [self.pick(0, -9)]) if self.dtype == "int8" else None
        self.stride = 1

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def weights(self, shape, channels, fan_in):
        if self.dtype == "float32":
            values = (self.random.standard_normal(each, "float32") for each in (shape, channels))
            return [self.constant(each / np.float32(fan_in**0.5)) for each in values]
        scale = 1 / 70 / fan_in**0.5
        return [
            self.constant(
                self.random.integers(-127, 128, shape, "int8"),
                quantisation=Quantisation([scale], [0]),
            ),
            self.constant(
                self.random.integers(-900, 900, channels, "int32"),
                quantisation=Quantisation([scale * 0.05], [0]),
            ),
        ]

    def window(self, x, keeps_length=False, dilations=(1, 1, 2, 5)):
        size, dilation = self.pick(1, 2, 3, 3), self.pick(*dilations)
        stride = 1 if keeps_length or self.stride > 3 else self.pick(1, 1, 2, 3)
        reach = (size - 1) * dilation
        ends = [(reach, 0), (reach // 2, reach - reach // 2)]
        is_valid = not keeps_length and x.type.shape[1] > 2 * reach + 2 and self.pick(0, 1)
        before, after = (0, 0) if is_valid else self.pick(*ends)
        self.stride *= stride
        return Window((size, 1), (stride, 1), (dilation, 1), (before, 0), (after, 0))

    def conv(self, x, keeps_shape=False):
        window, depth = self.window(x, keeps_shape), x.type.shape[3]
        groups = self.pick(1, depth)
        filters = depth if keeps_shape or groups > 1 else self.pick(2, 4, 5)
        shape = (filters, *window.size, depth // groups)
        op = Conv(window, groups, True, bias=True, activation=self.pick(None, ops.Relu()))
        return self.apply(op, x, *self.weights(shape, filters, np.prod(shape[1:])))

    def pool(self, x):
        return self.apply(Pool(self.pick("max", "average"), self.window(x, False, (1,)), True), x)

    def residual(self, x):
        return self.apply(ops.Add(), x, self.conv(self.conv(x, True), True))

    def cropped_residual(self, x):
        length = x.type.shape[1]
        if length < 8:
            return x
        late, early = (
            self.apply(Slice.along(x.type.shape, 1, a, length - 3 + a), x) for a in (3, 0)
        )
        return self.apply(ops.Sub(), late, self.conv(early, True))

    def padded(self, x):
        mode = self.pick("constant", "edge", "reflect") if x.type.shape[1] > 2 else "constant"
        return self.conv(self.apply(Pad((0, 2, 0, 0), (0, self.pick(0, 1), 0, 0), mode), x))

    def gated(self, x):
        depth = x.type.shape[3]
        both = self.apply(Concat(3), x, self.conv(x, True))
        return self.apply(ops.Max(), *self.apply_many(Split(3, (depth, depth)), both))

    def enlarged(self, x):
        _, length, _, depth = x.type.shape
        if length > 40:
            return x
        if self.pick(0, 1):
            coordinates = self.pick("half_pixel", "asymmetric", "align_corners")
            sizes = (self.pick(2, 2, 3, 4) * length, x.type.shape[2])
            return self.apply(Resize((1, 2), sizes, "linear", coordinates), x)
        if self.pick(0, 1):
            return self.apply(
                Resize(
                    (1, 2),
                    (2 * length, x.type.shape[2]),
                    "nearest",
                    "asymmetric",
                    "floor",
                    single_precision=True,
                ),
                x,
            )
        window = Window((3, 1), (2, 1), (1, 1), (1, 0), (0, 0))
        op = ConvTranspose(window, (0, 0), channels_last=True, bias=True)
        return self.apply(op, x, *self.weights((depth, 3, 1, depth), depth, 2 * depth))

    def turned(self, x):
        turn = Transpose((0, 3, 2, 1))
        return self.apply(turn, self.apply(ops.Relu(), self.apply(turn, x)))

    def head(self, x):
        kind, (batch, length, *_) = self.pick("frames", "last", "mean", "dense"), x.type.shape
        if kind == "last":
            return self.apply(Slice.along(x.type.shape, 1, length - 1, length), x)
        if kind == "mean":
            return self.apply(Reduce("mean", (1, 2)), x)
        if kind == "dense":
            x = self.apply(Reshape((batch, depth := x.type.size // batch)), x)
            return self.apply(MatMul(bias=True), x, *self.weights((depth, 3), 3, depth))
        return x


def random_time_network(seed):
    """The graph, and a hop along axis 1 that suits it."""
    g = TimeNetwork(seed)
    shape = (g.pick(1, 1, 2), int(g.random.integers(24, 70)), g.pick(1, 2), g.pick(1, 3))
    frame = g.pick(1, 1, shape[2] * shape[3])
    x = g.input("x", shape if frame == 1 else (shape[0], shape[1] * frame), g.dtype, g.numbers)
    x = x if frame == 1 else g.apply(Reshape(shape), x)
    layers = (g.conv, g.conv, g.pool, g.residual, g.cropped_residual, g.padded, g.gated)
    for _ in range(g.random.integers(1, 6)):
        x = g.pick(*layers, g.enlarged, g.turned)(x)
    return g.build({"y": g.head(x)}), frame * g.stride * g.pick(1, 1, 2)


def noise(random, kind, shape):
    if kind.dtype.is_float:
        return random.standard_normal(shape).astype(kind.dtype.numpy)
    limits = np.iinfo(kind.dtype.numpy)
    return random.integers(limits.min, limits.max, shape, kind.dtype.numpy, True)


def hops_and_outputs(source, axis, hop, extra_runs=3):
    """Seeded hops of the only input, and the unchanged model's outputs after each.

    The window starts as zeros, and is filled once over before the extra runs.
    """
    whole = planner.compile(source)
    ((name, kind),) = whole.inputs.items()
    runtime, random = planner.Runtime(whole), np.random.default_rng(0)
    zero = kind.quantisation.zero_point if kind.quantisation else 0
    window, length = np.full(kind.shape, zero, kind.dtype.numpy), kind.shape[axis]
    hops, outputs = [], []
    for _ in range(-(-length // hop) + extra_runs):
        hops.append(noise(random, kind, (*kind.shape[:axis], hop, *kind.shape[axis + 1 :])))
        window = np.concatenate([window, hops[-1]], axis).take(range(hop, hop + length), axis)
        outputs.append(list(runtime.run({name: window}).values()))
    return hops, outputs


def assert_same_outputs(found, expected):
    for run, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
        for a, b in zip(mine, theirs, strict=True):
            slack = 1e-5 * np.abs(b).max(initial=1) if b.dtype.kind == "f" else 0
            np.testing.assert_allclose(a, b, rtol=0, atol=slack, err_msg=f"run {run}", strict=True)


def assert_slides(source, axis, hop, **options):
    plan = planner.compile(source, slide=(axis, hop), **options)
    runtime, (name,) = planner.Runtime(plan), plan.inputs
    hops, expected = hops_and_outputs(source, axis, hop)
    assert_same_outputs([list(runtime.run({name: each}).values()) for each in hops], expected)
    return plan
