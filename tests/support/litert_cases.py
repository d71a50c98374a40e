"""Small models of what LiteRT runs and TensorFlow Lite Micro doesn't.

Each declares its computed shapes as placeholders, as the converter does with an open batch, so
that importing it also tests the inference of shapes.
"""

from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from planner.formats.tflite.flatbuffer import Table
from planner.formats.tflite.schema import enum_values
from tests.support.tflm_builder import RELU, SAME, VALID, TfliteBuilder, options

IMAGE = (2, 6, 8, 4)
BYTE = {"dtype": "int8", "scale": 0.05, "zero_point": -7}


class Open(TfliteBuilder):
    """Keeps a value for each input."""

    def __init__(self, parent=None):
        super().__init__(parent)
        self.random, self.feeds = np.random.default_rng(0), []

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype("float32")

    def given(self, value, dtype=None, **fields):
        self.feeds.append(np.asarray(value, dtype))
        return self.input(self.feeds[-1].shape, self.feeds[-1].dtype, **fields)

    def x(self, shape=IMAGE, dtype="float32", **fields):
        if dtype == "float32":
            return self.given(self.floats(*shape))
        return self.given(self.random.integers(256, size=shape).astype(dtype), **fields)

    def result(self, dtype="float32", **fields):
        return self.tensor((1,), dtype, shape_signature=(-1,), **fields)

    def call(self, name, *operands, given=None, **fields):
        """Operands that aren't tensors become constants."""
        tensors = [each if type(each) is int else self.constant(each) for each in operands]
        return self.op(name, tensors, [self.result(**fields)], given)


def _plain(name, *amounts, given=None, shape=IMAGE, **numbers):
    return lambda m: m.call(name, m.x(shape, **numbers), *amounts, given=given, **numbers)


def _integers(name, divisors):
    values = [-(2**31), -7, -6, -1, 0, 5, 6, 2**31 - 1]
    return lambda m: m.call(name, m.given(np.c_[values], "int32"), divisors, dtype="int32")


def _sliced(begin, end, steps, **masks):
    return _plain("STRIDED_SLICE", begin, end, steps, given=options("StridedSliceOptions", **masks))


def _row_at(m):
    masks = options("StridedSliceOptions", begin_mask=1, end_mask=1, shrink_axis_mask=2)
    ends = m.given([0, -2], "int32"), m.given([0, -1], "int32")
    return m.call("STRIDED_SLICE", m.x(), *ends, [1, 1], given=masks)


def _computed_shape(m):
    """Keras's Flatten."""
    x, masks = m.x(), options("StridedSliceOptions", shrink_axis_mask=1)
    shape = m.call("SHAPE", x, given=options("ShapeOptions", out_type=2), dtype="int32")
    batch = m.call("STRIDED_SLICE", shape, [0], [1], [1], given=masks, dtype="int32")
    flat = m.call(
        "PACK", batch, np.int32(-1), given=options("PackOptions", values_count=2), dtype="int32"
    )
    return m.call("RESHAPE", x, flat)


def _transposed_conv(m):
    given = options("TransposeConvOptions", padding=SAME, stride_w=2, stride_h=2)
    return m.call("TRANSPOSE_CONV", [2, 12, 16, 3], m.floats(3, 3, 3, 4), m.x(), given=given)


def _volume(name, m):
    given = options("Conv3DOptions", padding=VALID, stride_d=1, stride_h=2, stride_w=1)
    x, weights = m.x((1, 3, 5, 4, 2)), m.floats(2, 3, 2, 2, 2)
    operands = (x, weights) if name == "CONV_3D" else ([1, 4, 11, 5, 2], weights, x)
    return m.call(name, *operands, m.floats(2), given=given)


def _half_weights(m):
    weights, bias = (
        m.call("DEQUANTIZE", m.floats(*shape).astype("float16")) for shape in ((1, 3, 3, 4), (4,))
    )
    given = options("DepthwiseConv2DOptions", stride_w=1, stride_h=1, depth_multiplier=1)
    return m.call("DEPTHWISE_CONV_2D", m.x(), weights, bias, given=given)


def _sparse_weights(m):
    """A matrix of 4 by 8 in blocks of 1 by 4, of which three are stored."""

    def level(size, segments=None, indices=None):
        if segments is None:
            return Table("DimensionMetadata", dense_size=size)
        vectors = (Table("Uint16Vector", values=each) for each in (segments, indices))
        named = dict(zip(("array_segments", "array_indices"), vectors, strict=True))
        return Table("DimensionMetadata", format=1, **named)

    levels = [level(4), level(2, (0, 1, 1, 3, 3), (1, 0, 1)), level(4)]
    sparsity = Table(
        "SparsityParameters", traversal_order=(0, 1, 2), block_map=(1,), dim_metadata=levels
    )
    weights = m.constant(m.floats(12), sparsity=sparsity)
    m.tensors[weights] = m.tensors[weights].changed(shape=(4, 8))
    dense = m.call("DENSIFY", weights)
    return m.call("FULLY_CONNECTED", m.x((3, 8)), dense, given=options("FullyConnectedOptions"))


def _top_k(m):
    results = [m.result(), m.result("int32")]
    m.op("TOPK_V2", [m.x(), m.constant(3)], results)
    return results


def _one_hot(m):
    operands = (np.int32(4), np.float32(2), np.float32(-1))
    indices = m.given([[0, 3, -1], [2, 2, 7]], "int32")
    return m.call("ONE_HOT", indices, *operands, given=options("OneHotOptions", axis=1))


def _segments(name):
    return lambda m: m.call(name, m.x((5, 3)), m.given([2, -1, 0, 2, 0], "int32"), np.int32(4))


def _spectrum(reader, m):
    spectrum = m.call("RFFT2D", m.x((3, 2, 14)), [4, 16], dtype="complex64")
    return m.call(reader, m.call("RESHAPE", spectrum, [-1, 9], dtype="complex64"))


def _detection(m, dtype="float32", **changes):
    numbers = {} if dtype == "float32" else {"dtype": dtype, "scale": 1 / 256}
    corners = m.random.uniform(0.2, 0.6, (60, 4)) * (256 if numbers else 1)
    operands = [
        m.given(
            m.random.uniform(0, 256 if numbers else 1, (1, 60, n)), **numbers or {"dtype": dtype}
        )
        for n in (6, 4)
    ]
    operands.append(m.constant(corners.astype(dtype), scale=numbers.get("scale")))
    given = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    given |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4, **changes}
    given |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    results = [m.tensor(()) for _ in range(4)]
    data = np.frombuffer(flexbuffers.Dumps(given), np.uint8)
    m.op("TFLite_Detection_PostProcess", operands, results, custom_options=data)
    return results


def _suppression(name, m):
    corners = m.random.uniform(0, 1, (12, 2))
    boxes = m.given(np.c_[corners, corners + 0.5], "float32")
    operands = [boxes, m.x((12,)), m.constant(8), *map(m.constant, np.float32([0.2, -0.5]))]
    results = [m.result("int32"), m.tensor((), "int32")]
    if name.endswith("V5"):
        operands.append(m.constant(np.float32(0)))
        results.insert(1, m.result())
    m.op(name, operands, results)
    return results


def _mediapipe_conv(m):
    operands = [m.x(), m.constant(m.floats(3, 2, 2, 4)), m.constant(m.floats(3))]
    given = np.int32([1, 2, 2]).view(np.uint8)
    # XNNPACK, which alone runs it, needs the real shape.
    result = m.tensor((2, 12, 16, 3))
    return m.op("Convolution2DTransposeBias", operands, [result], custom_options=given)


def _four_bit_weights(m):
    weights = m.constant(m.random.integers(256, size=12).astype("uint8"), scale=0.1)
    m.tensors[weights] = m.tensors[weights].changed(
        shape=(3, 8), type=enum_values("TensorType")["INT4"]
    )
    given, result = options("FullyConnectedOptions"), {**BYTE, "scale": 0.2}
    return m.call("FULLY_CONNECTED", m.x((5, 8), **BYTE), weights, given=given, **result)


def _counted(m):
    """From 0 up to the rank, spread over the shape to which two others broadcast."""
    counts = m.call(
        "RANGE", np.int32(0), m.call("RANK", m.x(), dtype="int32"), np.int32(1), dtype="int32"
    )
    shape = m.call("BROADCAST_ARGS", [3, 1], [4], dtype="int32")
    return m.call("BROADCAST_TO", counts, shape, dtype="int32")


def _while(m, carried, step):
    """Four rounds of `step(body, counter, *carried)`, which gives what is carried next."""
    test, body = Open(m), Open(m)
    counters = [each.input((), "int32") for each in (test, body)]
    shapes = [m.tensors[each].shape for each in carried]
    _, inside = ([each.input(shape) for shape in shapes] for each in (test, body))
    test.outputs = [test.op("LESS", [counters[0], test.constant(4)], [test.tensor((), "bool")])]
    after = body.op("ADD", [counters[1], body.constant(1)], [body.tensor((), "int32")])
    body.outputs = [after, *step(body, counters[1], after, *inside)]
    results = [m.tensor((), "int32"), *(m.result() for _ in carried)]
    given = options(
        "WhileOptions", cond_subgraph_index=test.number, body_subgraph_index=body.number
    )
    m.op("WHILE", [m.constant(0), *carried], results, given)
    return results[1]


def _join(m, *parts, **fields):
    return m.call("CONCATENATION", *parts, given=options("ConcatenationOptions"), **fields)


def _join_rescaled(m):
    parts = [m.x(dtype="uint8", scale=scale, zero_point=120) for scale in (0.037, 0.0813)]
    return _join(m, *parts, dtype="uint8", scale=0.0813, zero_point=120)


def _unit_length(m):
    """Rows of every length, from none at all."""
    spread = np.geomspace(0.01, 120, 200)[:, None]
    x = m.given((m.floats(200, 5) * spread).clip(-120, 120).round() - 7, **BYTE)
    given = options("L2NormOptions")
    return m.call("L2_NORMALIZATION", x, given=given, dtype="int8", scale=1 / 128)


def stacking_loop(m):
    """As Keras's recurrent layers collect their outputs."""

    def step(body, counter, after, stack, x, factors):
        def vector(scalar, rest):
            return _join(
                body, body.call("RESHAPE", scalar, [1], dtype="int32"), rest, dtype="int32"
            )

        row = body.call("GATHER", x, counter, given=options("GatherOptions"))
        row = body.call("RESHAPE", body.call("MUL", row, factors), [1, -1])
        head = body.call("SLICE", stack, [0, 0], vector(counter, [-1]))
        tail = body.call("SLICE", stack, vector(after, [0]), [-1, -1])
        return _join(body, head, row, tail), x, factors

    return _while(m, [m.constant(m.floats(4, 3)), m.x((4, 3)), m.constant(m.floats(3))], step)


def growing_loop(m):
    return _while(m, [m.x((1, 3))], lambda b, _, __, x: [_join(b, x, b.call("TANH", x))])


def _composite(m):
    inside = Open(m)
    inside.outputs = [inside.call("TANH", inside.input(IMAGE))]
    given = options(
        "StableHLOCompositeOptions",
        name=b"test.tanh",
        decomposition_subgraph_index=inside.number,
        composite_attributes=np.frombuffer(flexbuffers.Dumps({}), np.uint8),
    )
    return m.op("STABLEHLO_COMPOSITE", [m.x()], [m.result()], builtin_options2=given)


_POOL = {"stride_w": 2, "stride_h": 1, "filter_width": 3, "filter_height": 2}
_NORM = options("LocalResponseNormalizationOptions", radius=1, bias=2.0, alpha=0.3, beta=0.75)
_REVERSAL = options("ReverseSequenceOptions", seq_dim=2, batch_dim=0)

CASES = {
    "floor_div": _integers("FLOOR_DIV", [3, -3, 1, 2**31 - 1]),
    "floor_mod": _integers("FLOOR_MOD", [3, -3, 1]),
    "div": _integers("DIV", [3, -3, 1]),
    "right_shift": _integers("RIGHT_SHIFT", [0, 3, 31]),
    "xor": _integers("BITWISE_XOR", [5, -1]),
    "sign": _plain("SIGN"),
    "atan2": lambda m: m.call("ATAN2", m.x(), m.x()),
    "bitcast": lambda m: m.call("BITCAST", m.x(), dtype="int32"),
    "select": lambda m: m.call("SELECT", m.given([True, False]), m.x(), m.x()),
    "l2_pool": _plain(
        "L2_POOL_2D", given=options("Pool2DOptions", fused_activation_function=RELU, **_POOL)
    ),
    "local_response": _plain("LOCAL_RESPONSE_NORMALIZATION", given=_NORM),
    "computed_shape": _computed_shape,
    "squeeze": _plain("SQUEEZE", given=options("SqueezeOptions"), shape=(1, 3, 1, 2)),
    "expand_dims": _plain("EXPAND_DIMS", np.int32(-2)),
    "mean": _plain("MEAN", [1, -1], given=options("ReducerOptions")),
    "arg_max": lambda m: m.call(
        "ARG_MAX", m.x(), [1], given=options("ArgMaxOptions", output_type=2), dtype="int32"
    ),
    "tile": _plain("TILE", [2, 1, 3, 2], **BYTE),
    "space_to_depth": _plain("SPACE_TO_DEPTH", given=options("SpaceToDepthOptions", block_size=2)),
    "space_to_batch": _plain("SPACE_TO_BATCH_ND", [2, 3], [[1, 1], [0, 1]], **BYTE),
    "batch_to_space": _plain("BATCH_TO_SPACE_ND", [2, 1], [[1, 2], [0, 1]]),
    "new_axis": _sliced([0, 1, 0], [0, 5, 0], [1, 2, 1], new_axis_mask=5),
    "ellipsis": _sliced([1, 0, -1], [2, 0, -9], [1, 1, -2], ellipsis_mask=2, shrink_axis_mask=1),
    "offset": _sliced([0, 2, 1, 0], [2, 3, 4, 4], [1] * 4, offset=True),
    "row_at": _row_at,
    "slice_at": lambda m: m.call("SLICE", m.x(), m.given([1, 2, 0, 1], "int32"), [1, 3, 8, 2]),
    "update_slice": lambda m: m.call(
        "DYNAMIC_UPDATE_SLICE", m.x(), m.x((2, 2, 3, 4)), m.given([0, 9, 1, 0], "int32")
    ),
    "range": lambda m: m.call("ADD", m.x(), m.call("RANGE", *np.float32([2, 0.2, -0.5]))),
    "frames": _plain("GATHER", [[0, 1, 2], [2, 3, 4]], given=options("GatherOptions", axis=1)),
    "top_k": _top_k,
    "one_hot": _one_hot,
    "scatter": lambda m: m.call(
        "SCATTER_ND", m.given([[3], [0], [3]], "int32"), m.x((3, 2)), [5, 2]
    ),
    "sparse_to_dense": lambda m: m.call(
        "SPARSE_TO_DENSE", m.given([[0, 1], [2, 0]], "int32"), [3, 2], m.x((2,)), np.float32(7)
    ),
    "segment_sum": _plain("SEGMENT_SUM", [0, 0, 1], shape=(3, 4)),
    "unsorted_sum": _segments("UNSORTED_SEGMENT_SUM"),
    "unsorted_max": _segments("UNSORTED_SEGMENT_MAX"),
    "reverse_sequence": lambda m: m.call(
        "REVERSE_SEQUENCE", m.x(), m.given([5, 8], "int32"), given=_REVERSAL
    ),
    "transposed_conv": _transposed_conv,
    "conv_3d": partial(_volume, "CONV_3D"),
    "conv_3d_transposed": partial(_volume, "CONV_3D_TRANSPOSE"),
    "half_weights": _half_weights,
    "sparse_weights": _sparse_weights,
    "magnitudes": partial(_spectrum, "COMPLEX_ABS"),
    "imaginary": partial(_spectrum, "IMAG"),
    "gelu_int8": _plain("GELU", given=options("GeluOptions"), **BYTE),
    "exp_int8": _plain("EXP", **BYTE),
    "unit_length_int8": _unit_length,
    "join_rescaled_uint8": _join_rescaled,
    "relu6_rescaled": lambda m: m.call("RELU6", m.x(**BYTE), **{**BYTE, "scale": 0.03}),
    "log_softmax_int8": lambda m: m.call(
        "LOG_SOFTMAX", m.x(**BYTE), dtype="int8", scale=1 / 16, zero_point=127
    ),
    "four_bit_weights": _four_bit_weights,
    "embedding_int8": lambda m: m.call(
        "EMBEDDING_LOOKUP",
        m.given([2, 0, 2], "int32"),
        m.constant(m.random.integers(-127, 128, (3, 5), "int8"), scale=0.1),
    ),
    "mediapipe_conv": _mediapipe_conv,
    "counted": _counted,
    "suppression": partial(_suppression, "NON_MAX_SUPPRESSION_V4"),
    "suppression_with_scores": partial(_suppression, "NON_MAX_SUPPRESSION_V5"),
    "detection": _detection,
    "detection_uint8": partial(_detection, dtype="uint8"),
    "detection_by_class": partial(_detection, use_regular_nms=True, detections_per_class=3),
    "detection_by_class_uint8": partial(_detection, dtype="uint8", use_regular_nms=True),
    "detection_of_few": partial(_detection, use_regular_nms=True, nms_score_threshold=0.98),
    "detection_with_labels": partial(_detection, max_classes_per_detection=2),
    "stacking_loop": stacking_loop,
    "growing_loop": growing_loop,
    "composite": _composite,
}


def build(*cases):
    """The file, and a value for each input."""
    model = Open()
    outputs = [index for case in cases for index in np.ravel(case(model)).tolist()]
    return model.build(outputs), model.feeds
