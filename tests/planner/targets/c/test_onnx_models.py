"""What reaches the C kernels only through a rewrite or a sub-graph, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

import planner
from benchmarks import coverage
from ir.dtypes import DType
from ir.ops.recurrent import SequenceLstm
from tests.support.c_programs import PATHS, Exported
from tests.support.needs import need_data
from tests.support.onnx_graphs import assert_same, one_node, parsed, peer_session, run_planned

RANDOM = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def side_by_side(models):
    """One model of many, so that C is built once."""
    graphs, feeds = [], {}
    for index, (model, fed) in enumerate(models):
        graphs.append(onnx.compose.add_prefix(model, f"m{index}_").graph)
        feeds |= {f"m{index}_{name}": value for name, value in fed.items()}
    parts = (
        [each for g in graphs for each in getattr(g, part)]
        for part in ("node", "input", "output", "initializer")
    )
    nodes, *rest = parts
    graph = helper.make_graph(nodes, "all", *rest)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=10), feeds


def assert_c_like_peer(model, feeds, share=1e-5, paths=("portable",), **options):
    """As a program under the sanitizers, in exactly its arena."""
    plan = planner.compile(model, target="c", without=["reorder"], **options)
    expected = peer_session(model).run(None, feeds)
    for path in paths:
        (found,) = Exported(plan).run([[feeds[name] for name in plan.inputs]], path)
        assert_same(found, expected, share)
    return plan


@pytest.mark.slow
def test_windows_over_three_axes_and_resizes_by_any_filter():
    x, moves = floats(2, 4, 5, 6, 4), {"strides": [2, 1, 2], "pads": [1, 0, 1, 2, 1, 0]}
    pool = {"kernel_shape": [3, 2, 2], **moves}
    sizes = [None, None, np.int64([2, 4, 7, 3, 9])]
    models = [
        one_node(
            "Conv", [x], [floats(6, 2, 3, 2, 3), floats(6)], group=2, dilations=[2, 1, 1], **moves
        ),
        one_node("Conv", [x, floats(3, 4, 1, 1, 2)]),
        one_node(
            "ConvTranspose",
            [x],
            [floats(4, 3, 3, 2, 2), floats(3)],
            output_padding=[1, 0, 0],
            **moves,
        ),
        one_node(
            "ConvTranspose",
            [x],
            [floats(4, 1, 2, 2, 2)],
            strides=[3, 2, 2],
            pads=[2, 0, 0, 0, 0, 0],
        ),
        one_node("MaxPool", [x], **pool),
        one_node("AveragePool", [x], **pool),
        one_node("AveragePool", [x], count_include_pad=1, **pool),
        one_node("Resize", [x], sizes, mode="linear"),
        one_node("Resize", [x], sizes, mode="nearest"),
        one_node("Resize", [x[0]], [None, None, np.int64([4, 5, 11, 3])], mode="cubic"),
        one_node(
            "Resize", [x[0]], [None, None, np.int64([4, 5, 2, 3])], mode="linear", antialias=1
        ),
    ]
    assert_c_like_peer(*side_by_side(models))


@pytest.mark.slow
def test_scans_and_loops_that_stack():
    model = parsed(
        """g (float[2,3] h, float[4,2,3] x)
            => (float[2,3] last, float[4,2,3] seen, float[2,3] end, float[3,2,3] rows) {
            last, seen = Scan(h, x) <num_scan_inputs = 1, scan_input_directions = [1], body =
                step (float[2,3] s, float[2,3] row) => (float[2,3] next, float[2,3] out) {
                    sum = Add(s, row)
                    next = Tanh(sum)
                    out = Mul(s, h)
                }>
            end, rows = Loop(count, , last) <body =
                round (int64 i, bool on, float[2,3] v)
                    => (bool still, float[2,3] more, float[2,3] old) {
                    still = Identity(on)
                    picked = Gather(x, i)
                    more = Sub(picked, v)
                    old = Neg(v)
                }>
        }""",
        count=np.int64(3),
    )
    assert_c_like_peer(model, {"h": floats(2, 3), "x": floats(4, 2, 3)})


@pytest.mark.slow
def test_a_float16_model_computes_in_float32_and_keeps_its_weights_narrow():
    shapes = {"table": (50, 8), "w": (8, 8), "scale": (8,)}
    model = parsed(
        """g (int64[3] ids, float16[3,8] x) => (float16 y, float16 joined, int64 best) {
            rows = Gather(table, ids)
            weight = Cast<to = 10>(ids)
            sum = Add(rows, x)
            product = MatMul(sum, w)
            normal = LayerNormalization(product, scale)
            turned = Transpose(normal)
            y = Mul(turned, weight)
            joined = Concat<axis = 0>(x, normal)
            best = ArgMax(y)
        }""",
        **{name: floats(*shape, dtype=np.float16) for name, shape in shapes.items()},
    )
    feeds = {"ids": np.int64([4, 49, 1]), "x": floats(3, 8, dtype=np.float16)}
    plan = assert_c_like_peer(model, feeds, share=2e-3)
    constants = [t.type for t in plan.memory.graph.tensors.values() if t.is_constant]
    assert [each.dtype for each in constants if each.rank == 2] == [DType.FLOAT16] * 2


@pytest.mark.slow
def test_a_dynamically_quantised_lstm_keeps_its_weights_in_bytes():
    def layer(dtype, zero, *each_row):
        weights = [(RANDOM.integers(-60, 60, (2, n, 44)) + zero).astype(dtype) for n in (19, 11)]
        scales = np.abs(floats(2, *each_row)) / 400, np.full((2, *each_row), zero, dtype)
        rest = [*weights, floats(2, 88), None, None, None, None, *scales, *scales]
        settings = {"domain": "com.microsoft", "hidden_size": 11, "direction": "bidirectional"}
        return one_node("DynamicQuantizeLSTM", [floats(4, 2, 19)], rest, 3, **settings)

    model, feeds = side_by_side([layer(np.int8, 0, 44), layer(np.uint8, 100)])
    # The peer also rounds the inputs and the states, so numpy is the closer test.
    plan = assert_c_like_peer(model, feeds, share=0.02, paths=PATHS)
    assert_same(run_planned(plan, feeds), run_planned(planner.compile(model), feeds), 1e-5)
    assert plan.weight_bytes <= sum(len(each.raw_data) for each in model.graph.initializer) + 400


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_an_lstm_with_an_operand_for_each_gate_is_the_same_layer(target):
    x, hidden, cell = floats(3, 2, 5), floats(2, 4), floats(2, 4)
    weights, state_weights, biases = floats(4, 4, 5), floats(4, 4, 4), floats(4, 4)
    b = planner.Builder()
    fed = [b.input(f"w{gate}", (4, 5), "float32") for gate in range(4)]
    rest = map(b.constant, (*state_weights, *biases, hidden, cell))
    results = b.apply_many(
        SequenceLstm(time_major=True), b.input("x", x.shape, "float32"), *fed, *rest
    )
    feeds = {"x": x} | {f"w{gate}": each for gate, each in enumerate(weights)}
    found = run_planned(planner.compile(b.build(results), target=target), feeds)
    stacked = [each[[0, 3, 1, 2]].reshape(1, 16, -1) for each in (weights, state_weights, biases)]
    both = np.pad(stacked[2][..., 0], ((0, 0), (0, 16)))
    model, feeds = one_node(
        "LSTM", [x], [*stacked[:2], both, None, hidden[None], cell[None]], 3, hidden_size=4
    )
    sequence, *states = peer_session(model).run(None, feeds)
    assert_same(found, [sequence[:, 0], *(each[0] for each in states)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["cases/gru", "cases/lstm", "cases/if_dead_branch", "cases/ort_optimised", "corpus/silero_vad"],
)
def test_a_public_model_exports_and_matches(name):
    verdict, cells = coverage.measure(need_data(f"{name}.onnx"), (None, "min"), "c")
    assert verdict == "matches", cells
