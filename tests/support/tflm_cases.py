"""Small models of one operator each, for every kind of operator that has a converter."""

import numpy as np

from tests.support.tflm_builder import RELU, RELU6, SAME, VALID, TfliteBuilder, options

IMAGE = (1, 6, 8, 4)
_SCALES = {"int8": 0.05, "int16": 0.0005}


class Layers(TfliteBuilder):
    """Adds layers with seeded weights, all of one dtype."""

    def __init__(self, dtype="int8", seed=0, parent=None):
        super().__init__(parent)
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def shape(self, tensor):
        return self.tensors[tensor].shape

    def quantisation(self, scale=1.0, zero_point=3):
        if self.dtype not in _SCALES:
            return {}
        zero_point = zero_point if self.dtype == "int8" else 0
        return {"scale": _SCALES[self.dtype] * scale, "zero_point": zero_point}

    def x(self, shape=IMAGE):
        return self.input(shape, self.dtype, **self.quantisation())

    def y(self, shape=IMAGE, scale=1.0, zero_point=3):
        return self.tensor(shape, self.dtype, **self.quantisation(scale, zero_point))

    def like(self, x, shape=None):
        """A tensor with the quantisation of `x`."""
        self.tensors.append(self.tensors[x].changed(shape=shape or self.shape(x), name=None))
        return len(self.tensors) - 1

    def weights(self, shape, axis=0, per_channel=True):
        """Weights and a bias, scaled so that a result is seldom saturated."""
        channels, fan_in = shape[axis], np.prod(shape) / shape[axis]
        if self.dtype == "float32":
            values = (self.random.standard_normal(size, "float32") for size in (shape, channels))
            return [self.constant(each / np.float32(np.sqrt(fan_in))) for each in values]
        scales = self.random.uniform(0.5, 1, channels if per_channel else 1) / 90 / np.sqrt(fan_in)
        weights = self.random.integers(-127, 128, shape, "int8")
        bias = self.random.integers(
            -500, 500, channels, "int32" if self.dtype == "int8" else "int64"
        )
        return [
            self.constant(weights, scale=scales, axis=axis),
            self.constant(bias, scale=scales * _SCALES[self.dtype]),
        ]

    def _windowed(self, x, channels, size, stride, dilation, padding):
        batch, *spatial, _ = self.shape(x)
        lost = 0 if padding == SAME else (size - 1) * dilation
        shape = (batch, *(-(-(dim - lost) // stride) for dim in spatial), channels)
        return shape, {"padding": padding, "stride_w": stride, "stride_h": stride}

    def conv(
        self,
        x,
        filters,
        size=3,
        stride=1,
        dilation=1,
        padding=SAME,
        depthwise=False,
        groups=1,
        rows=None,
    ):
        """`rows` is the window's height, if it is not `size`. It needs SAME padding."""
        shape, fields = self._windowed(x, filters, size, stride, dilation, padding)
        fields.update(dilation_w_factor=dilation, dilation_h_factor=dilation)
        depth = self.shape(x)[3]
        if depthwise:
            weights = self.weights((1, rows or size, size, filters), axis=3)
            given = options("DepthwiseConv2DOptions", depth_multiplier=filters // depth, **fields)
            return self.op("DEPTHWISE_CONV_2D", [x, *weights], [self.y(shape)], given)
        weights = self.weights((filters, rows or size, size, depth // groups))
        return self.op(
            "CONV_2D", [x, *weights], [self.y(shape)], options("Conv2DOptions", **fields)
        )

    def pool(self, x, kind="MAX", size=3, stride=2, padding=SAME):
        shape, fields = self._windowed(x, self.shape(x)[3], size, stride, 1, padding)
        given = options("Pool2DOptions", filter_width=size, filter_height=size, **fields)
        return self.op(f"{kind}_POOL_2D", [x], [self.like(x, shape)], given)

    def pad(self, x, amounts):
        shape = tuple(int(n) for n in np.sum(amounts, axis=1) + self.shape(x))
        return self.op("PAD", [x, self.constant(amounts)], [self.like(x, shape)])

    def add(self, a, b):
        return self.op("ADD", [a, b], [self.y(self.shape(a), 2)], options("AddOptions"))

    def dense(self, x, depth, shape, **fields):
        weights = self.weights((shape[-1], depth), per_channel=False)
        given = options("FullyConnectedOptions", **fields)
        return self.op("FULLY_CONNECTED", [x, *weights], [self.y(shape)], given)


def _simple(name, constants=(), shape=IMAGE, kind=None, arity=1, scale=1.0, zero_point=3, **fields):
    def build(model):
        inputs = [*(model.x() for _ in range(arity)), *map(model.constant, constants)]
        given = options(kind, **fields) if kind else None
        return model.op(name, inputs, [model.y(shape, scale, zero_point)], given)

    return build


def _bounded(name, steps, zero_point, kind=None, **fields):
    """An operator whose result must have a certain scale: `steps` int8 steps to 1.0."""

    def build(model):
        scale = {"int8": 1 / steps, "int16": 2.0**-15}.get(model.dtype)
        y = model.tensor(IMAGE, model.dtype, scale, zero_point * (model.dtype == "int8"))
        return model.op(name, [model.x()], [y], options(kind, **fields) if kind else None)

    return build


def _compare(name):
    return lambda m: m.op(name, [m.x(), m.x()], [m.tensor(IMAGE, "bool")])


def _split(name):
    def build(m):
        parts = [m.y((1, 3, 8, 4)), m.y((1, 3, 8, 4))]
        axis, sizes = m.constant(1), m.constant([3, -1]) if name == "SPLIT_V" else None
        inputs = [axis, m.x()] if sizes is None else [m.x(), sizes, axis]
        kind = "SplitOptions" if sizes is None else "SplitVOptions"
        m.op(name, inputs, parts, options(kind, num_splits=2))
        return parts

    return build


def _unpack(m):
    parts = [m.y((2, 5)) for _ in range(3)]
    m.op("UNPACK", [m.x((2, 3, 5))], parts, options("UnpackOptions", num=3, axis=1))
    return parts


def _transpose_conv(padding, size):
    def build(m):
        shape = (1, *size, 5)
        weights, bias = m.weights((5, 3, 3, 4))
        given = options("TransposeConvOptions", padding=padding, stride_w=2, stride_h=2)
        return m.op(
            "TRANSPOSE_CONV", [m.constant(shape), weights, m.x(), bias], [m.y(shape)], given
        )

    return build


def _pad_v2(m):
    value = m.constant(np.array([7], m.dtype), **m.quantisation())
    amounts = m.constant([[0, 0], [1, 0], [2, 1], [0, 0]])
    return m.op("PADV2", [m.x(), amounts, value], [m.y((1, 7, 11, 4))])


def _prelu(m):
    slopes = m.constant(np.array([[[1, 5, -7, 20]]], m.dtype), **m.quantisation(zero_point=0))
    return m.op("PRELU", [m.x(), slopes], [m.y()])


def _batch_matmul(m):
    given = options("BatchMatMulOptions", adj_x=True)
    return m.op("BATCH_MATMUL", [m.x((2, 5, 3)), m.x((2, 5, 4))], [m.y((2, 3, 4), 8)], given)


def _batch_to_space(m):
    amounts = m.constant([2, 3]), m.constant([[1, 0], [0, 2]])
    return m.op("BATCH_TO_SPACE_ND", [m.x((12, 3, 2, 4)), *amounts], [m.y((2, 5, 4, 4))])


def _resize(name, kind, **fields):
    return _simple(name, [[9, 13]], (1, 9, 13, 4), kind, **fields)


def _reduce(name):
    return _simple(name, [[1, -2]], (1, 4), "ReducerOptions")


_ALL, _FLOAT, _BYTE = ("float32", "int8", "int16"), ("float32",), ("float32", "int8")
_AMOUNTS = [[0, 0], [1, 2], [2, 0], [0, 0]]
_NEAREST = ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions")
_BILINEAR = ("RESIZE_BILINEAR", "ResizeBilinearOptions")

_CASES = {
    "conv": (_ALL, lambda m: m.conv(m.x(), 7, stride=2)),
    "conv_dilated": (_BYTE, lambda m: m.conv(m.x(), 6, dilation=2, padding=VALID, groups=2)),
    "depthwise": (_ALL, lambda m: m.conv(m.x(), 8, depthwise=True)),
    "transpose_conv": (_ALL, _transpose_conv(SAME, (12, 16))),
    "transpose_conv_valid": (_BYTE, _transpose_conv(VALID, (14, 17))),
    "max_pool": (_ALL, lambda m: m.pool(m.x())),
    "average_pool": (_ALL, lambda m: m.pool(m.x(), "AVERAGE")),
    "dense": (_ALL, lambda m: m.dense(m.x(), 48, (4, 5), fused_activation_function=RELU)),
    "dense_kept": (_BYTE, lambda m: m.dense(m.x(), 4, (1, 6, 8, 3), keep_num_dims=True)),
    "batch_matmul": (_BYTE, _batch_matmul),
    "add": (_ALL, _simple("ADD", kind="AddOptions", arity=2, fused_activation_function=RELU6)),
    "sub": (_ALL, _simple("SUB", kind="SubOptions", arity=2, scale=2)),
    "mul": (_ALL, lambda m: m.op("MUL", [m.x(), m.x((4,))], [m.y(scale=4)], options("MulOptions"))),
    "div": (_FLOAT, _simple("DIV", kind="DivOptions", arity=2)),
    "add_n": (_FLOAT, _simple("ADD_N", arity=3)),
    "maximum": (_ALL, _simple("MAXIMUM", arity=2)),
    "minimum": (_ALL, _simple("MINIMUM", arity=2)),
    "squared_difference": (_FLOAT, _simple("SQUARED_DIFFERENCE", arity=2)),
    "less": (_BYTE, _compare("LESS")),
    "not_equal": (_BYTE, _compare("NOT_EQUAL")),
    "prelu": (_BYTE, _prelu),
    "relu": (_ALL, _simple("RELU", scale=0.7)),
    "relu6": (_BYTE, _simple("RELU6")),
    "leaky_relu": (_ALL, _simple("LEAKY_RELU", kind="LeakyReluOptions", alpha=0.25)),
    "hard_swish": (_BYTE, _simple("HARD_SWISH")),
    "abs": (_BYTE, _simple("ABS")),
    "neg": (_FLOAT, _simple("NEG")),
    "exp": (_FLOAT, _simple("EXP")),
    **{
        name: (_FLOAT, _simple(name.upper()))
        for name in ("sin", "cos", "elu", "ceil", "floor", "round")
    },
    "floor_div": (_FLOAT, _simple("FLOOR_DIV", arity=2)),
    "floor_mod": (_FLOAT, _simple("FLOOR_MOD", arity=2)),
    "l2_normalisation": (_FLOAT, _simple("L2_NORMALIZATION", kind="L2NormOptions")),
    "cumsum": (_FLOAT, _simple("CUMSUM", [2], kind="CumsumOptions", reverse=True)),
    "square": (_FLOAT, _simple("SQUARE")),
    "logistic": (_ALL, _bounded("LOGISTIC", 256, -128)),
    "tanh": (_ALL, _bounded("TANH", 128, 0)),
    "softmax": (_ALL, _bounded("SOFTMAX", 256, -128, "SoftmaxOptions", beta=1.0)),
    "log_softmax": (_FLOAT, _simple("LOG_SOFTMAX")),
    "quantize": (("int8",), lambda m: m.op("QUANTIZE", [m.input(IMAGE)], [m.y()])),
    "requantize": (("int8", "int16"), _simple("QUANTIZE", scale=1.7, zero_point=-9)),
    "dequantize": (("int8", "int16"), lambda m: m.op("DEQUANTIZE", [m.x()], [m.tensor(IMAGE)])),
    "cast": (_FLOAT, lambda m: m.op("CAST", [m.x()], [m.tensor(IMAGE, "int32")])),
    "mean": (_ALL, _reduce("MEAN")),
    "sum": (_BYTE, _reduce("SUM")),
    "reduce_max": (_BYTE, _reduce("REDUCE_MAX")),
    "reduce_min": (_BYTE, _reduce("REDUCE_MIN")),
    "nearest": (_ALL, _resize(*_NEAREST)),
    "nearest_corners": (_BYTE, _resize(*_NEAREST, align_corners=True)),
    "nearest_centres": (_BYTE, _resize(*_NEAREST, half_pixel_centers=True)),
    "bilinear": (_BYTE, _resize(*_BILINEAR)),
    "bilinear_corners": (_BYTE, _resize(*_BILINEAR, align_corners=True)),
    "bilinear_centres": (_BYTE, _resize(*_BILINEAR, half_pixel_centers=True)),
    "reshape": (_BYTE, _simple("RESHAPE", [[-1, 4]], (48, 4))),
    "reshape_rescaled": (("int8",), _simple("RESHAPE", [[-1, 4]], (48, 4), scale=2)),
    "squeeze": (_BYTE, _simple("SQUEEZE", (), IMAGE[1:], "SqueezeOptions", squeeze_dims=(0,))),
    "expand_dims": (_BYTE, _simple("EXPAND_DIMS", [[0]], (1, *IMAGE))),
    "transpose": (_BYTE, _simple("TRANSPOSE", [[0, 3, 1, 2]], (1, 4, 6, 8))),
    "slice": (_ALL, _simple("SLICE", [[0, 2, 0, 0], [1, 3, -1, 4]], (1, 3, 8, 4))),
    "strided_slice": (
        _ALL,
        _simple(
            "STRIDED_SLICE",
            [[0, -2, 6, 0], [1, 0, 0, 9], [1, 1, -2, 3]],
            (1, 4, 2),
            "StridedSliceOptions",
            end_mask=4,
            shrink_axis_mask=2,
        ),
    ),
    "reverse": (_BYTE, _simple("REVERSE_V2", [[2]])),
    "split": (_BYTE, _split("SPLIT")),
    "split_v": (_BYTE, _split("SPLIT_V")),
    "unpack": (_BYTE, _unpack),
    "pack": (_BYTE, _simple("PACK", (), (2, *IMAGE), "PackOptions", 2, values_count=2)),
    "concat": (
        _ALL,
        _simple("CONCATENATION", (), (1, 12, 8, 4), "ConcatenationOptions", 2, axis=-3),
    ),
    "pad": (_ALL, lambda m: m.pad(m.x(), _AMOUNTS)),
    "pad_v2": (_BYTE, _pad_v2),
    "mirror_pad": (_BYTE, _simple("MIRROR_PAD", [_AMOUNTS], (1, 9, 10, 4), "MirrorPadOptions")),
    "gather": (_BYTE, _simple("GATHER", [[5, 0, 5]], (1, 6, 3, 4), "GatherOptions", axis=2)),
    "space_to_depth": (
        _BYTE,
        _simple("SPACE_TO_DEPTH", (), (1, 3, 4, 16), "SpaceToDepthOptions", block_size=2),
    ),
    "depth_to_space": (
        _BYTE,
        _simple("DEPTH_TO_SPACE", (), (1, 12, 16, 1), "DepthToSpaceOptions", block_size=2),
    ),
    "gather_nd": (_BYTE, _simple("GATHER_ND", [[[0, 5], [0, 1]]], (2, 8, 4))),
    # For int8, TFLM pads with a value that it never sets. We pad with the zero point.
    "space_to_batch": (
        _FLOAT,
        _simple("SPACE_TO_BATCH_ND", [[2, 3], [[1, 1], [0, 1]]], (6, 4, 3, 4)),
    ),
    "batch_to_space": (_BYTE, _batch_to_space),
    "broadcast_to": (_BYTE, _simple("BROADCAST_TO", [[3, 6, 8, 4]], (3, 6, 8, 4))),
    "zeros_like": (_FLOAT, _simple("ZEROS_LIKE")),
    "shape": (_FLOAT, lambda m: m.op("SHAPE", [m.x()], [m.tensor((4,), "int32")])),
}

CASES = [f"{name}-{dtype}" for name, (dtypes, _) in _CASES.items() for dtype in dtypes]


def case_model(case, copies=1):
    name, dtype = case.split("-")
    model = Layers(dtype)
    return model.build(np.ravel([_CASES[name][1](model) for _ in range(copies)]).tolist())
