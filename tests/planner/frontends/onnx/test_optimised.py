"""The operators that ONNX Runtime's optimisers write, against ONNX Runtime."""

import numpy as np
import pytest

import planner
from tests.support.onnx_graphs import (
    assert_like_peer,
    assert_same,
    one_node,
    peer_session,
    run_planned,
)

RANDOM = np.random.default_rng(0)
CASES = {}


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def case(op_type, feeds, constants=(), **attributes):
    attributes = {"domain": "com.microsoft", **attributes}
    CASES[f"{op_type}-{len(CASES)}"] = one_node(op_type, feeds, constants, **attributes)


def products():
    image, filters = floats(1, 3, 6, 5), [floats(4, 3, 3, 3), floats(4)]
    case("FusedConv", [image], filters, activation="Relu", pads=[1, 0, 1, 0])
    for name, given in (("Clip", [0.0, 6.0]), ("HardSigmoid", [0.2, 0.4]), ("LeakyRelu", [0.3])):
        added = [*filters, floats(1, 4, 4, 3)]
        case("FusedConv", [image], added, activation=name, activation_params=given)
    x, weights = floats(3, 5), [floats(4, 5), floats(4)]
    case("FusedGemm", [x], weights, activation="Tanh", transB=1, alpha=0.5)
    case("FusedGemm", [x], weights, activation="LeakyRelu", transB=1, activation_alpha=0.2)
    selu = {"activation_alpha": 1.5, "activation_gamma": 1.2}
    case("FusedGemm", [x], weights, activation="Selu", transB=1, **selu)
    case("FusedMatMul", [floats(2, 5, 3), floats(4, 5)], transA=1, transB=1, alpha=0.3)
    case(
        "FusedMatMul",
        [floats(3, 2, 6, 5), floats(4, 2, 6, 5)],
        transBatchA=1,
        transBatchB=1,
        transB=1,
    )


def norms():
    x, vectors = floats(2, 3, 8), [floats(8), floats(8)]
    case("LayerNormalization", [x], vectors, domain="", opset=12, epsilon=0.1)
    case("SimplifiedLayerNormalization", [x], vectors[:1], domain="", opset=14, epsilon=0.1)
    ids, tables = np.int32([[1, 6, 2], [0, 3, 3]]), [floats(7, 8), floats(5, 8), floats(2, 8)]
    mask = np.int32([[1, 1, 1], [1, 0, 0]])
    case("EmbedLayerNormalization", [ids, ids % 2], [*tables, *vectors, mask], outputs=3)
    places = [*tables[:2], None, *vectors, None, ids[:1] % 5]
    case("EmbedLayerNormalization", [ids, None], places, outputs=2)


def attention():
    x, layer = floats(2, 3, 8), [floats(8, 24) / 3, floats(24)]
    flags = np.int32([[1, 1, 0], [1, 1, 1]])
    for mask in (
        None,
        flags,
        np.int32([2, 3]),
        np.int32([2, 3, 0, 1]),
        np.tile(flags[:, None], (1, 3, 1)),
    ):
        case("Attention", [x], [*layer, mask], num_heads=2)
    case("Attention", [x], [*layer, None, None, floats(1, 2, 3, 3)], num_heads=2, scale=0.3)
    case("Attention", [x], layer, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
    past = floats(2, 2, 2, 4, 4)
    case("Attention", [x], [*layer, None, past], num_heads=2, unidirectional=1, outputs=2)
    stored = RANDOM.integers(0, 256, x.shape, np.uint8), RANDOM.integers(-64, 64, (8, 24), np.int8)
    scales = np.float32(0.01), np.abs(floats(24)) / 90
    rest = [stored[1], layer[1], *scales, flags, np.uint8(120)]
    case("QAttention", stored[:1], rest, num_heads=2)
    parts = [x, floats(2, 5, 8), floats(2, 5, 12)]
    case("MultiHeadAttention", parts, [floats(28), np.int32([4, 5])], num_heads=2)
    case("MultiHeadAttention", [x, *past], num_heads=2)
    given = [x, x + 1, x - 1, None, None, floats(2, 1, 3, 7), *past]
    case("MultiHeadAttention", given, num_heads=2, unidirectional=1, outputs=3)


def rotary():
    for interleaved in (0, 1):
        tables = [floats(9, 4), floats(9, 4)]
        case("RotaryEmbedding", [floats(2, 3, 16), np.int64([4])], tables, interleaved=interleaved)
        places = np.int64([[0, 1, 2], [8, 3, 5]])
        part = {"rotary_embedding_dim": 8, "num_heads": 2, "interleaved": interleaved}
        case("RotaryEmbedding", [floats(2, 2, 3, 12), places], tables, **part)


def grouped_attention():
    def step(length, room, lasts, total, is_packed=False, **attributes):
        batch = len(lasts)
        parts = [floats(batch, length, 16 * heads) for heads in (4, 2, 2)]
        parts = [np.concatenate(parts, 2), None, None] if is_packed else parts
        # The part of a cache that holds nothing yet is zeros.
        is_filled = np.arange(room)[:, None] < np.reshape(lasts, (-1, 1, 1, 1)) + 1 - length
        caches = [floats(batch, 2, room, 16) * is_filled for _ in range(2)]
        tables = [floats(9, 8), floats(9, 8)] if "do_rotary" in attributes else []
        heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
        feeds = [*parts, *caches, np.int32(lasts)]
        case("GroupQueryAttention", feeds, [np.int32(total), *tables], **heads, **attributes)

    step(4, 0, [3], 4, do_rotary=1)
    step(4, 8, [3, 3], 4, is_packed=True, softcap=2.0)
    step(1, 5, [5], 6, do_rotary=1, rotary_interleaved=1)
    step(1, 8, [2, 6], 7, do_rotary=1, local_window_size=3)
    step(1, 5, [5, 2], 6)
    step(3, 4, [6], 7, scale=0.1)


for family in (products, norms, attention, rotary, grouped_attention):
    family()


@pytest.mark.parametrize("name", CASES)
def test_an_operator_matches_onnx_runtime(name):
    model, feeds = CASES[name]
    assert_like_peer(model, feeds, without=["reorder"])
    planner.compile(model, target="c", without=["reorder"])


def test_a_dynamically_quantised_lstm_is_within_the_rounding_of_its_inputs():
    weights = [RANDOM.integers(-64, 64, (2, size, 20), np.int8) for size in (6, 5)]
    scales = np.abs(floats(2, 20)) / 200, np.zeros((2, 20), np.int8)
    rest = [
        *weights,
        floats(2, 40),
        None,
        None,
        None,
        None,
        *scales,
        np.float32([0.01, 0.005]),
        np.int8([0, 0]),
    ]
    settings = {"domain": "com.microsoft", "hidden_size": 5, "direction": "bidirectional"}
    model, feeds = one_node("DynamicQuantizeLSTM", [floats(4, 2, 6)], rest, 3, **settings)
    expected = peer_session(model).run(None, feeds)
    assert_same(run_planned(planner.compile(model), feeds), expected, share=0.01)


def test_a_model_laid_out_for_one_processor_is_refused_with_the_level_to_use():
    model, _ = one_node("ReorderInput", [floats(1, 8, 2, 2)], domain="com.microsoft.nchwc")
    with pytest.raises(planner.PlannerError, match="ORT_ENABLE_EXTENDED"):
        planner.compile(model)
