"""Random one-operator .tflite models. `build_case(name, dtype, seed)` gives the bytes of one."""

import math
import zlib
from functools import partial

import numpy as np

from tests.support.tflm_builder import SAME, TANH, VALID, TfliteBuilder, options

INT8, INT16, BOTH = ("int8",), ("int16",), ("int8", "int16")


class Case(TfliteBuilder):
    """A builder that draws shapes, scales and weights. Real values are mostly within 8."""

    def __init__(self, dtype, seed):
        super().__init__()
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def between(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def shape(self, rank=None, most=6):
        return tuple(self.between(1, most) for _ in range(rank or self.between(1, 4)))

    def image(self, channels=None):
        return (self.between(1, 2), *self.shape(2, 11), channels or self.between(1, 9))

    def numbers(self, span=8.0, dtype=None):
        """The arguments of a tensor. Powers of two are frequent, since they make ties."""
        dtype = dtype or self.dtype
        if dtype == "float32":
            return {"dtype": dtype}
        levels = 1 << (8 if "8" in dtype else 16)
        scale = 2 * span / levels * 2 ** self.pick(0, *self.random.uniform(-2, 1, 2))
        zero_point = self.between(-60, 60) + 128 * (dtype == "uint8") if "8" in dtype else 0
        return {"dtype": dtype, "scale": scale, "zero_point": zero_point}

    def weights(self, shape, axis=None, dtype="int8", span=1.0, zero_point=0):
        """Per-channel half of the time, if given an axis."""
        if self.dtype == "float32":
            return self.constant(self.random.uniform(-span, span, shape).astype("float32"))
        top = np.iinfo(dtype).max
        count = shape[axis] if axis is not None and self.pick(True, False) else 1
        scales = 2.0 ** np.round(np.log2(span / top) + self.random.uniform(-1, 1, count))
        scales *= self.pick(1, self.random.uniform(0.7, 1.4, count))
        values = self.random.integers(-top - 1, top, shape, dtype, endpoint=True)
        return self.constant(values, scale=scales, axis=axis or 0, zero_point=zero_point)

    def bias(self, count, x, weights, dtype=None):
        if self.dtype == "float32":
            return self.weights((count,))
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        scales = np.multiply(*(self.tensors[each].quantization.scale for each in (x, weights)))
        values = np.clip(self.random.uniform(-2, 2, count) / scales, -(2**30), 2**30)
        return self.constant(values.astype(dtype), scale=scales)

    def activation(self):
        return {"fused_activation_function": self.pick(0, 0, 1, 2, 3)}

    def slide(self, spatial, size, dilations=(1, 1)):
        """Options for a window, and the positions that it takes."""
        strides = self.shape(2, 3)
        reach = [(k - 1) * d + 1 for k, d in zip(size, dilations, strict=True)]
        fits = all(r <= n for r, n in zip(reach, spatial, strict=True))
        padding = self.pick(SAME, VALID) if fits else SAME
        positions = [
            -(-(n if padding == SAME else n - r + 1) // s)
            for n, r, s in zip(spatial, reach, strides, strict=True)
        ]
        fields = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
        return {**fields, **self.activation()}, positions


def _conv(case, depthwise=False):
    groups = case.between(1, 12) if depthwise else case.pick(1, 1, 2, 3)
    inputs, outputs = (1, case.pick(1, 1, 3)) if depthwise else (case.pick(1, 3, 40), 5)
    image, size, dilations = case.image(groups * inputs), case.shape(2, 4), case.shape(2, 2)
    filters = groups * outputs
    fields, positions = case.slide(image[1:3], size, dilations)
    fields.update(dilation_h_factor=dilations[0], dilation_w_factor=dilations[1])
    x, span = case.input(image, **case.numbers()), 1 / math.sqrt(math.prod(size) * inputs)
    y = case.tensor((image[0], *positions, filters), **case.numbers())
    if depthwise:
        w = case.weights((1, *size, filters), 3, span=span)
        chosen = options("DepthwiseConv2DOptions", depth_multiplier=outputs, **fields)
        return case.op("DEPTHWISE_CONV_2D", [x, w, case.bias(filters, x, w)], [y], chosen)
    w = case.weights((filters, *size, inputs), 0, span=span)
    bias = case.bias(filters, x, w, case.pick("int32", None))
    return case.op("CONV_2D", [x, w, bias], [y], options("Conv2DOptions", **fields))


def _transpose_conv(case):
    grown, size, inputs = case.image(), case.shape(2, 4), case.between(1, 9)
    fields, positions = case.slide(grown[1:3], size)
    x = case.input((grown[0], *positions, inputs), **case.numbers())
    w = case.weights((grown[3], *size, inputs), 0, span=0.3)
    operands = [case.constant(grown), w, x, *case.pick([], [case.bias(grown[3], x, w)])]
    y = case.tensor(grown, **case.numbers())
    return case.op("TRANSPOSE_CONV", operands, [y], options("TransposeConvOptions", **fields))


def _fully_connected(case):
    rows, depth, units = case.between(1, 5), case.pick(1, 7, 64, 1500), case.between(1, 20)
    x = case.input((rows, depth), **case.numbers())
    layout = case.pick({"axis": 0}, {"zero_point": case.between(-9, 9)})
    w = case.weights((units, depth), span=1 / math.sqrt(depth), **layout)
    bias = case.pick(None, case.bias(units, x, w), case.bias(units, x, w, "int32"))
    y = case.tensor((rows, units), **case.numbers())
    chosen = options("FullyConnectedOptions", **case.activation())
    return case.op("FULLY_CONNECTED", [x, w, bias], [y], chosen)


def _batch_matmul(case):
    batch, (rows, depth, columns) = case.shape(case.between(1, 2), 3), case.shape(3, 12)
    adj_x, adj_y = case.pick(True, False), case.pick(True, False)
    left, right = (rows, depth)[:: -1 if adj_x else 1], (depth, columns)[:: -1 if adj_y else 1]
    a = case.input((*batch, *left), **case.numbers())
    b = case.input((*case.pick(batch, ()), *right), **case.numbers(0.5))
    y = case.tensor((*batch, rows, columns), **case.numbers())
    chosen = options("BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)
    return case.op("BATCH_MATMUL", [a, b], [y], chosen)


def _pool(name, case):
    image, size, numbers = case.image(), case.shape(2, case.pick(3, 10)), case.numbers()
    fields, positions = case.slide(image[1:3], size)
    x, y = case.input(image, **numbers), case.tensor((image[0], *positions, image[3]), **numbers)
    chosen = options("Pool2DOptions", filter_height=size[0], filter_width=size[1], **fields)
    return case.op(name, [x], [y], chosen)


def _binary(name, case, kind=None, result=None):
    shape = case.shape()
    other = case.pick(shape, tuple(case.pick(1, n) for n in shape[case.between(0, len(shape)) :]))
    a, b = (case.input(each or (1,), **case.numbers()) for each in (shape, other))
    y = case.tensor(shape, **(result or case.numbers(16)))
    return case.op(
        name, case.pick([a, b], [b, a]), [y], kind and options(kind, **case.activation())
    )


def _prelu(case):
    image = case.image()
    x, y = case.input(image, **case.numbers()), case.tensor(image, **case.numbers())
    slope = case.input((1, 1, image[3]), **case.numbers(1, "int8"))
    return case.op("PRELU", [x, slope], [y])


def _unary(name, case):
    shape, chosen, result = (3, 700), None, case.numbers()
    if name == "LEAKY_RELU":
        chosen = options("LeakyReluOptions", alpha=case.pick(0.25, case.random.uniform(-1, 2)))
    if name in ("LOGISTIC", "TANH"):
        fixed = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}[name]
        result["scale"], result["zero_point"] = fixed if case.dtype == "int8" else (2**-15, 0)
    numbers = case.numbers(case.pick(1, 8, 8, 16, 40))
    # TFLM's RELU6 ignores its result's quantisation, so LiteRT is the oracle for any other.
    x, result = case.input(shape, **numbers), numbers if name == "RELU6" else result
    return case.op(name, [x], [case.tensor(shape, **result)], chosen)


def _rsqrt(case):
    x = case.input((3, 700), **case.numbers(case.pick(0.01, 1, 40)) | {"zero_point": -128})
    return case.op("RSQRT", [x], [case.tensor((3, 700), **case.numbers(case.pick(1, 8, 40)))])


def _softmax(case):
    shape = (*case.shape(2, 4), case.pick(1, 2, 10, 300))
    result = case.pick(("int8", 2**-8, -128), ("int16", 2**-16, -32768))
    y = case.tensor(shape, *(result if case.dtype == "int8" else ("int16", 2**-15, 0)))
    x = case.input(shape, **case.numbers(case.pick(1, 8, 40, 5000)))
    return case.op("SOFTMAX", [x], [y], options("SoftmaxOptions", beta=case.pick(1.0, 0.3)))


def _reduce(name, case):
    shape, keep, numbers = case.shape(most=9), case.pick(True, False), case.numbers()
    axes = [axis for axis in range(len(shape)) if case.pick(True, False)] or [0]
    reduced = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
    result = {"MEAN": case.numbers(2), "SUM": case.numbers(60)}.get(name, numbers)
    operands = [case.input(shape, **numbers), case.constant(axes)]
    chosen = options("ReducerOptions", keep_dims=keep)
    return case.op(name, operands, [case.tensor(reduced, **result)], chosen)


def _arg_extreme(name, case):
    shape = case.shape(case.between(2, 4), 30 // case.between(2, 4))
    axis = case.between(0, len(shape) - 1)
    operands = [case.input(shape, **case.numbers()), case.constant([axis])]
    return case.op(name, operands, [case.tensor(shape[:axis] + shape[axis + 1 :], "int32")])


def _convert(case, *targets):
    shape, (source, target) = (5, 300), (case.dtype, case.pick(*targets))
    x = case.input(shape, **case.numbers(2, source))
    y = case.tensor(shape, **case.numbers(2, target))
    return case.op("DEQUANTIZE" if target == "float32" else "QUANTIZE", [x], [y])


def _quantize(case):
    targets = {
        "float32": BOTH,
        "int8": (*BOTH, "uint8", "int32"),
        "int16": (*BOTH, "int32"),
        "uint8": INT8,
    }
    return _convert(case, *targets[case.dtype])


def _resize(name, kind, case):
    image, size, numbers = case.image(), case.shape(2, case.pick(4, 50)), case.numbers()
    flags = case.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    y = case.tensor((image[0], *size, image[3]), **numbers)
    operands = [case.input(image, **numbers), case.constant(size)]
    return case.op(name, operands, [y], options(kind, **flags))


def _pad(case):
    shape, numbers = case.shape(4), case.numbers()
    amounts = case.random.integers(0, 3, (4, 2)).astype("int32")
    operands = [case.input(shape, **numbers), case.constant(amounts)]
    y = case.tensor((amounts.sum(1) + shape).tolist(), **numbers)
    if case.pick(True, False):
        return case.op("PAD", operands, [y])
    value = np.array([case.between(-128, 127)], numbers.pop("dtype"))
    return case.op("PADV2", [*operands, case.constant(value, **numbers)], [y])


def _gather(case):
    shape, numbers = case.shape(3), case.numbers()
    axis = case.between(0, 2)
    indices = case.constant(case.random.integers(0, shape[axis], 4).astype("int32"))
    y = case.tensor((*shape[:axis], 4, *shape[axis + 1 :]), **numbers)
    operands = [case.input(shape, **numbers), indices]
    return case.op("GATHER", operands, [y], options("GatherOptions", axis=axis))


def _lstm(case):
    (batch, steps), (inputs, units) = case.shape(2, 3), case.shape(2, 20)
    time_major, numbers = case.pick(True, False), case.numbers(1)
    outer = (steps, batch) if time_major else (batch, steps)
    x = case.input((*outer, inputs), **case.numbers(2))
    weights = [case.weights((units, depth)) for depth in (inputs, units) for _ in range(4)]
    biases = [case.bias(units, x, each) for each in weights[:4]]
    cell = {"dtype": "int16", "scale": 2.0 ** case.between(-15, -9)}
    states = [
        case.variable((batch, units), **each)
        for each in (numbers, numbers if case.dtype == "float32" else cell)
    ]
    chosen = options(
        "UnidirectionalSequenceLSTMOptions",
        fused_activation_function=TANH,
        time_major=time_major,
        cell_clip=case.pick(0.0, 0.7, 10.0),
    )
    operands = [x, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    y = case.tensor((*outer, units), **numbers)
    return case.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y], chosen)


def _svdf(case):
    (batch, rank), (inputs, units, memory) = case.shape(2, 3), case.shape(3, 12)
    filters, kind = rank * units, "float32" if case.dtype == "float32" else case.pick(*BOTH)
    x = case.input((batch, inputs), **case.numbers())
    state = case.variable((batch, filters * memory), **case.numbers(dtype=kind))
    feature = case.weights((filters, inputs), span=0.3)
    time = case.weights((filters, memory), dtype=kind, span=0.3)
    operands = [x, feature, time, case.bias(units, state, time), state]
    chosen = options("SVDFOptions", rank=rank, fused_activation_function=case.pick(0, 1))
    return case.op("SVDF", operands, [case.tensor((batch, units), **case.numbers())], chosen)


_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")

OPERATORS = {
    "CONV_2D": (_conv, BOTH),
    "DEPTHWISE_CONV_2D": (partial(_conv, depthwise=True), BOTH),
    "TRANSPOSE_CONV": (_transpose_conv, BOTH),
    "FULLY_CONNECTED": (_fully_connected, BOTH),
    "BATCH_MATMUL": (_batch_matmul, BOTH),
    **{name: (partial(_pool, name), BOTH) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{
        name: (partial(_binary, name, kind=f"{name.title()}Options"), BOTH)
        for name in ("ADD", "SUB", "MUL")
    },
    **{
        name: (partial(_binary, name), BOTH)
        for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    },
    **{name: (partial(_binary, name, result={"dtype": "bool"}), INT8) for name in _COMPARISONS},
    "PRELU": (_prelu, BOTH),
    **{
        name: (partial(_unary, name), BOTH)
        for name in ("ABS", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH")
    },
    **{name: (partial(_unary, name), INT8) for name in ("ELU", "HARD_SWISH")},
    "RSQRT": (_rsqrt, INT8),
    "SOFTMAX": (_softmax, BOTH),
    **{name: (partial(_reduce, name), BOTH) for name in ("MEAN", "SUM")},
    **{name: (partial(_reduce, name), INT8) for name in ("REDUCE_MAX", "REDUCE_MIN")},
    **{name: (partial(_arg_extreme, name), INT8) for name in ("ARG_MAX", "ARG_MIN")},
    "QUANTIZE": (_quantize, (*BOTH, "uint8", "float32")),
    "DEQUANTIZE": (lambda case: _convert(case, "float32"), (*BOTH, "uint8")),
    "RESIZE_BILINEAR": (partial(_resize, "RESIZE_BILINEAR", "ResizeBilinearOptions"), INT8),
    "RESIZE_NEAREST_NEIGHBOR": (
        partial(_resize, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
        (*BOTH, "float32"),
    ),
    "PAD": (_pad, BOTH),
    "GATHER": (_gather, INT8),
    "LSTM": (_lstm, (*BOTH, "float32")),
    "SVDF": (_svdf, ("int8", "float32")),
}

CASES = [(name, dtype) for name, (_, dtypes) in OPERATORS.items() for dtype in dtypes]


def build_case(name, dtype, seed):
    case = Case(dtype, [seed, zlib.crc32(name.encode())])
    return case.build([OPERATORS[name][0](case)])
