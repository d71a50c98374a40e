"""Seeded random uses of operators, against ONNX Runtime or numpy."""

import numpy as np
import onnx
import pytest

import planner
from tests.support.mutations import ROUNDS
from tests.support.onnx_graphs import (
    assert_like_peer,
    assert_same,
    one_node,
    parsed,
    run_planned,
)

CONTRIB = "com.microsoft"
MAKERS = []


def maker(count):
    def register(make):
        MAKERS.append(pytest.param(make, count, id=make.__name__))
        return make

    return register


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def small(rng, dtype, *shape):
    """ONNX Runtime saturates pairs of products on some processors if weights use all 8 bits."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return rng.integers(low, high, shape).astype(dtype)


def ints(rng, low, high, count):
    return rng.integers(low, high, count).tolist()


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


@maker(120)
def resize(rng):
    x = floats(rng, 2, 3, *ints(rng, 2, 40, 2))
    mode = pick(rng, "nearest", "nearest", "linear", "cubic")
    coordinates = pick(rng, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    if rng.integers(2):
        given = [None, None, [2, 3, *ints(rng, 2, 70, 2)]]
    else:
        given = [None, np.float32([1, 1, *rng.choice([0.6, 0.7, 1, 1.3, 1.5, 2, 3], 2)])]
    rounding = pick(rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    return one_node(
        "Resize",
        [x],
        given,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding,
    )


@maker(40)
def resize_by_tensorflows_half_pixels(rng):
    sizes = [1, 1, *ints(rng, 2, 70, 2)]
    scales = np.float32([1, 1, *rng.choice([0.3, 0.6, 0.7, 1, 1.1, 1.3, 1.5, 2], 2)])
    empty = np.float32([])
    return one_node(
        "Resize",
        [floats(rng, 1, 1, *ints(rng, 4, 40, 2))],
        pick(rng, [empty, empty, sizes], [empty, scales]),
        opset=11,
        mode=pick(rng, "nearest", "nearest", "nearest", "linear"),
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        nearest_mode=pick(rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    )


@maker(20)
def early_resize(rng):
    op_type, opset = pick(rng, ("Upsample", 9), ("Resize", 10))
    choices = [1, 1.5, 2, 3] if opset == 9 else [0.5, 0.75, 1.5, 2]
    scales = np.float32([1, 1, *rng.choice(choices, 2)])
    mode = pick(rng, "nearest", "linear")
    return one_node(op_type, [floats(rng, 1, 2, 7, 9)], [scales], opset=opset, mode=mode)


@maker(30)
def recurrent(rng):
    op_type, gates = pick(rng, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = pick(rng, "forward", "reverse", "bidirectional")
    sides, (time, batch, size, hidden) = 1 + (direction[0] == "b"), ints(rng, 1, 9, 4)
    lengths = rng.integers(1, time + 1, batch).astype(np.int32)
    optional = [floats(rng, sides, 2 * gates * hidden), lengths, floats(rng, sides, batch, hidden)]
    attributes = {"clip": 0.8} if rng.integers(2) else {}
    if op_type == "LSTM":
        optional += [floats(rng, sides, batch, hidden), floats(rng, sides, 3 * hidden)]
        attributes["input_forget"] = int(rng.integers(2))
    if op_type == "GRU":
        attributes["linear_before_reset"] = int(rng.integers(2))
    weights = [floats(rng, sides, gates * hidden, each) / 2 for each in (size, hidden)]
    feeds = [floats(rng, time, batch, size), *weights, *(pick(rng, v, v, None) for v in optional)]
    outputs = 2 + (op_type == "LSTM")
    return one_node(
        op_type, feeds, (), outputs, hidden_size=hidden, direction=direction, **attributes
    )


def window(rng, rank, dilated=True):
    size = ints(rng, 1, 4, rank)
    attributes = {"kernel_shape": size, "strides": ints(rng, 1, 4, rank)}
    if rng.integers(3) == 0:
        return attributes | {"auto_pad": pick(rng, "VALID", "SAME_UPPER", "SAME_LOWER")}
    dilations = {"dilations": ints(rng, 1, 3, rank)} if dilated else {}
    return attributes | dilations | {"pads": [int(rng.integers(n)) for n in size * 2]}


@maker(40)
def integer_conv(rng):
    rank, groups, channels, filters = *ints(rng, 1, 4, 2), *ints(rng, 1, 40, 2)
    attributes = window(rng, rank) | {"group": groups}
    x = small(rng, np.uint8, 2, groups * channels, *ints(rng, 5, 9, rank))
    shape = (groups * filters, channels, *attributes["kernel_shape"])
    if rng.integers(2):
        zeros = small(rng, np.uint8), small(rng, np.uint8)
        return one_node("ConvInteger", [x], [small(rng, np.uint8, *shape), *zeros], **attributes)
    # Scales that are powers of two leave no rounding to differ in.
    scales = (2.0 ** -rng.integers(7, 10, shape[0])).astype(np.float32)
    rest = [np.float32(0.25), small(rng, np.uint8), small(rng, np.int8, *shape), scales]
    rest += [np.zeros(shape[0], np.int8), np.float32(0.5), np.uint8(128)]
    bias = rng.integers(-999, 999, shape[0]).astype(np.int32)
    return one_node("QLinearConv", [x], [*rest, bias], **attributes)


@maker(15)
def integer_matmul(rng):
    rows, depth, columns = int(rng.integers(1, 70)), *ints(rng, 1, 700, 2)
    a = small(rng, np.uint8, *pick(rng, (rows,), (2, rows), ()), depth)
    zeros = small(rng, np.uint8), small(rng, np.uint8, *pick(rng, (), (columns,)))
    return one_node("MatMulInteger", [a], [small(rng, np.uint8, depth, columns), *zeros])


@maker(30)
def pool(rng):
    rank, op_type = int(rng.integers(1, 4)), pick(rng, "MaxPool", "AveragePool", "LpPool")
    attributes = window(rng, rank, dilated=op_type == "MaxPool")
    if "pads" in attributes:
        attributes["ceil_mode"] = int(rng.integers(2))
    else:
        # Where a stride skips elements, ONNX Runtime pads by a negative amount.
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    if op_type == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    x = floats(rng, 2, 3, *ints(rng, 5, 11, rank))
    return one_node(op_type, [x], outputs=1 + (op_type == "MaxPool"), **attributes)


@maker(30)
def conv_transpose(rng):
    rank = int(rng.integers(1, 3))
    attributes = window(rng, rank)
    if "auto_pad" in attributes:
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    weights = floats(rng, 4, 3, *attributes["kernel_shape"])
    x = floats(rng, 2, 4, *ints(rng, 4, 8, rank))
    return one_node("ConvTranspose", [x], [weights, floats(rng, 6)], group=2, **attributes)


@maker(60)
def slice_(rng):
    ends = [*range(-7, 8), -(2**40), 2**40]
    given = [rng.choice(ends, 2), rng.choice(ends, 2), [-1, 0], rng.choice([-3, -1, 1, 2], 2)]
    fed = pick(rng, 0, 0, 2)
    return one_node("Slice", [floats(rng, 5, 2, 6), *given[:fed]], given[fed:])


@maker(30)
def top_k(rng):
    dtype, length = pick(rng, np.float32, np.int64, np.int32), pick(rng, 5, 300, 30_000)
    x = rng.integers(-99, 99, (3, length)).astype(dtype) * (2**55 + 1 if dtype == np.int64 else 1)
    axis, count = int(rng.integers(2)), min(pick(rng, 1, 4, 200), length)
    x = x if axis else x.T.copy()
    feeds, constants = pick(rng, ([x], [[count]]), ([x], [[count]]), ([x, [count]], []))
    return one_node("TopK", feeds, constants, 2, axis=axis, largest=int(rng.integers(2)))


@maker(20)
def along_an_axis(rng):
    x = rng.integers(-9, 9, pick(rng, (3, 9000), (70, 90), (9000, 2))).astype(np.float32)
    axis, (first, second) = int(rng.integers(-2, 2)), ints(rng, 0, 2, 2)
    if rng.integers(2):
        return one_node("CumSum", [x], [axis], exclusive=first, reverse=second)
    op_type = pick(rng, "ArgMax", "ArgMin")
    return one_node(op_type, [x], axis=axis, keepdims=first, select_last_index=second)


@maker(30)
def gather_and_scatter(rng):
    data, kind = floats(rng, 30, 40, 9), rng.integers(4)
    reduction = pick(rng, "add", "max", "min", "mul")
    if kind < 2:
        axis = int(rng.integers(3))
        indices = rng.integers(-9, 9, (25, 40, 8))
        if kind:
            return one_node("GatherElements", [data, indices], axis=axis)
        feeds = [data, indices, floats(rng, *indices.shape)]
        return one_node("ScatterElements", feeds, axis=axis, reduction=reduction)
    indices = rng.integers(-9, 9, (30, 20, int(rng.integers(1, 3))))
    if kind == 2:
        return one_node("GatherND", [data, indices], batch_dims=int(rng.integers(2)))
    updates = floats(rng, 30, 20, *data.shape[indices.shape[-1] :])
    return one_node("ScatterND", [data, indices, updates], reduction=reduction)


@maker(20)
def selection(rng):
    x = rng.integers(0, 4, pick(rng, (7,), (60, 70), (3, 2000, 2))).astype(np.float32)
    match rng.integers(4):
        case 0:
            return one_node("NonZero", [x * int(rng.integers(2))])
        case 1:
            return one_node("Compress", [x, rng.random(len(x) - 1) < 0.5], axis=0)
        case 2:
            return one_node("Unique", [x], outputs=4, sorted=int(rng.integers(2)))
    feeds = [rng.random((2, 80, 4), np.float32), rng.random((2, 3, 80), np.float32)]
    limits = [[pick(rng, 3, 2**62)], np.float32([0.3]), np.float32([0.4])]
    return one_node("NonMaxSuppression", feeds, limits, center_point_box=int(rng.integers(2)))


@maker(5)
def grid_sample(rng):
    return one_node(
        "GridSample",
        [floats(rng, 2, 3, 5, 6), floats(rng, 2, 4, 7, 2) * 1.5],
        mode=pick(rng, "linear", "nearest", "cubic"),
        padding_mode=pick(rng, "zeros", "border", "reflection"),
        align_corners=int(rng.integers(2)),
    )


@maker(12)
def roi_align(rng):
    corners = rng.random((9, 2), np.float32) * 30 - 4
    regions = np.concatenate([corners, corners + rng.random((9, 2), np.float32) * 20], 1)
    return one_node(
        "RoiAlign",
        [floats(rng, 2, 5, 12, 14), regions, rng.integers(0, 2, 9)],
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
        sampling_ratio=pick(rng, 0, 2),
        coordinate_transformation_mode=pick(rng, "half_pixel", "output_half_pixel"),
    )


@maker(20)
def attention(rng):
    groups, past = pick(rng, 1, 2, 4), int(rng.integers(1, 4))
    feeds = [floats(rng, 2, 4, 5, 8), floats(rng, 2, groups, 5, 8), floats(rng, 2, groups, 5, 6)]
    mask = pick(rng, None, floats(rng, 2, 4, 5, 5 + past), floats(rng, 5, 5 + past))
    feeds += [mask, floats(rng, 2, groups, past, 8), floats(rng, 2, groups, past, 6)]
    return one_node("Attention", feeds, (), 3, opset=23, is_causal=int(rng.integers(2)))


@pytest.mark.parametrize(("make", "count"), MAKERS)
def test_random_uses_match_onnx_runtime(make, count):
    for seed in range(count * ROUNDS):
        model, feeds = make(np.random.default_rng(seed))
        try:
            assert_like_peer(model, feeds, share=2e-5)
        except Exception as error:
            error.add_note(f"seed {seed}: {model.graph.node[0]}")
            raise


def contrib_cases():
    rng = np.random.default_rng(0)
    x, gamma = floats(rng, 2, 5, 8), floats(rng, 8)
    q, w = small(rng, np.uint8, 2, 5, 8), small(rng, np.int8, 8, 4)
    first, second = (np.float32(1 / 32), np.uint8(120)), (np.float32(1 / 30.7), np.uint8(99))
    weights = [w, np.float32([0.5, 1, 2, 4]) / 64, np.zeros(4, np.int8)]
    return [
        ("Gelu", [x]),
        ("BiasGelu", [x, gamma]),
        ("FastGelu", [x, gamma]),
        ("QuickGelu", [x]),
        ("SkipLayerNormalization", [x, x * x, gamma, -gamma, gamma * 2]),
        ("SkipSimplifiedLayerNormalization", [x, x * x, gamma, gamma * 2]),
        ("QuantizeLinear", [x, *first]),
        ("DequantizeLinear", [q, *first]),
        ("QLinearAdd", [q, *first, q[0], *first, *second]),
        ("QLinearMul", [q, *first, q[0], *first, *second]),
        ("QLinearSigmoid", [q, *first, *second]),
        ("QLinearLeakyRelu", [q, *first, *second]),
        ("QLinearGlobalAveragePool", [q, *first, *second]),
        ("QLinearConcat", [*second, q, *first, q, *second]),
        ("QGemm", [q[0], *first, *weights, np.int32([1, 200, -300, 4]), *second]),
        ("QGemm", [q[0], *first, *weights]),
        ("DynamicQuantizeMatMul", [x, *weights, gamma[:4]]),
        ("MatMulIntegerToFloat", [q, w, first[0], weights[1], first[1], weights[2], gamma[:4]]),
    ]


@pytest.mark.parametrize(("op_type", "feeds"), contrib_cases())
def test_onnx_runtimes_own_operators(op_type, feeds):
    attributes = {"axis": 1} if op_type == "QLinearConcat" else {}
    assert_like_peer(*one_node(op_type, feeds, domain=CONTRIB, **attributes))


@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
@pytest.mark.parametrize("counted", [0, 1])
def test_a_quantised_average_pool(strides, counted):
    x = small(np.random.default_rng(0), np.uint8, 2, 3, 7, 8)
    rest = [np.float32(1 / 32), np.uint8(120), np.float32(1 / 30.7), np.uint8(99)]
    window = {"kernel_shape": [3, 2], "strides": strides, "pads": [1, 0, 1, 1]}
    assert_like_peer(
        *one_node(
            "QLinearAveragePool", [x], rest, domain=CONTRIB, count_include_pad=counted, **window
        )
    )


@pytest.mark.parametrize("opset", [11, 13])
def test_a_quantised_softmax(opset):
    x = small(np.random.default_rng(0), np.uint8, 2, 5, 3)
    rest = [np.float32(1 / 32), np.uint8(120), np.float32(1 / 256), np.uint8(0)]
    model, feeds = one_node("QLinearSoftmax", [x], rest, domain=CONTRIB, axis=1)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    assert_like_peer(model, feeds)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,kj->ik", [(3, 3, 4), (2, 4)]),
        ("iii", [(3, 3, 3)]),
        ("i,j", [(3,), (1,)]),
        ("ab,ab,ab->b", [(2, 3), (1, 3), (2, 1)]),
        ("Ba, c", [(2, 3), (4,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        (",->", [(), ()]),
    ],
)
def test_einsum_matches_numpy(equation, shapes):
    values = [floats(np.random.default_rng(n), *shape) for n, shape in enumerate(shapes)]
    model, feeds = one_node("Einsum", values, equation=equation)
    expected = np.asarray(np.einsum(equation, *values))
    assert_same(run_planned(planner.compile(model), feeds), [expected])


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_softmax_merges_axes_only_before_opset_13(opset):
    x = floats(np.random.default_rng(0), 2, 3, 4)
    assert_like_peer(*one_node("Softmax", [x], opset=opset, axis=1))


def test_settings_that_opset_9_gives_as_attributes():
    model = parsed(
        """g (float[1,4,6] x) => (float y, int64 at) {
            a = Slice<starts=[1], ends=[5], axes=[2]>(x)
            b = Pad<pads=[0,0,1,0,0,2], value=0.5>(a)
            c = Clip<min=-0.5, max=1.0>(b)
            d, e = Split<axis=1, split=[1,3]>(c)
            f = Squeeze<axes=[0]>(e)
            h = ReduceSum<axes=[0]>(f)
            i = Unsqueeze<axes=[0,3]>(h)
            y, at = TopK<k=1, axis=2>(i)
        }""",
        opset=9,
    )
    assert_like_peer(model, {"x": floats(np.random.default_rng(0), 1, 4, 6)})


def test_a_sequence_lives_only_during_the_import():
    model = parsed(
        """g (float[3,4] x) => (float y, int64 n) <int64 one = {1}, int64 last = {-1}> {
            rows = SplitToSequence<keepdims=0>(x)
            row = SequenceAt(rows, last)
            twice = Add(row, row)
            more = SequenceInsert(rows, twice, one)
            fewer = SequenceErase(more)
            y = ConcatFromSequence<axis=1, new_axis=1>(fewer)
            n = SequenceLength(more)
        }"""
    )
    assert_like_peer(model, {"x": floats(np.random.default_rng(0), 3, 4)})


@pytest.mark.parametrize("opset", [9, 13])
def test_a_clip_without_a_bound_makes_infinities_finite(opset):
    x, largest = np.float32([np.inf, -np.inf, 1]), np.finfo(np.float32).max
    model, feeds = one_node("Clip", [x], opset=opset)
    assert run_planned(planner.compile(model), feeds)[0].tolist() == [largest, -largest, 1]
    assert_like_peer(model, feeds)
