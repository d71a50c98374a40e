"""QDQ and QLinear models become integer operators, and give what ONNX Runtime gives."""

import json
import sys
from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest

import planner
from passes.rewrite.quantise.tables import EVERY_INT8
from passes.rewrite.quantise.weights import with_whole_bias
from planner.cli.summary import summary_json
from planner.runtime.check.feeds import seeded_feeds
from tests.support import quantised_onnx as nets
from tests.support.mutations import ROUNDS
from tests.support.needs import need_data, need_program
from tests.support.onnx_graphs import parsed, peer_session, run_planned

slow = pytest.mark.slow
OPTIONS = {
    "int8": {},
    "uint8": {"activations": "QUInt8", "weights": "QUInt8", "per_channel": True},
    "qlinear": {"form": "QOperator", "activations": "QUInt8", "per_channel": True},
    "int16": {"activations": "QInt16", "per_channel": True},
}
RARER_OPTIONS = {
    "symmetric": {"ActivationSymmetric": True},
    "dedicated": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True, "per_channel": True},
    "float bias": {"QuantizeBias": False, "QDQKeepRemovableActivations": True},
    "asymmetric weights": {"WeightSymmetric": False, "ForceQuantizeNoInputCheck": True},
    "uint16": {"activations": "QUInt16", "weights": "QUInt8"},
    "int16 weights": {"activations": "QInt16", "weights": "QInt16", "UseQDQContribOps": True},
    "int4 weights": {"weights": "QInt4", "per_channel": True},
    "qlinear int8": {"form": "QOperator"},
}
NETWORKS = ("classifier", "segmenter", "attention")


@cache
def model_of(network, options):
    return nets.quantised(getattr(nets, network)(), **(OPTIONS | RARER_OPTIONS)[options])


def kinds(plan):
    return [node.op.kind for node in plan.memory.graph.nodes]


def assert_each_operator_agrees(model, options):
    cut, feeds, expected = nets.cut_apart(model, nets.feeds_for(model, 9))
    if not expected:
        return None
    plan = planner.compile(cut, without=["search", "reorder"])
    found = planner.Runtime(plan).run(feeds)
    for node in cut.graph.node:
        for name in set(node.output) & set(expected):
            # The peer truncates a linear resize of plain integers, where ONNX's reference rounds.
            steps = 0 if options.startswith("qlinear") and node.op_type != "Resize" else 1
            assert np.abs(found[name].astype(int) - expected[name]).max() <= steps, name
    return plan


def in_floats(plan):
    return json.loads(json.dumps(summary_json(plan, 0)))["float_operators"]


@pytest.mark.parametrize(
    "options", [*OPTIONS, *(pytest.param(o, marks=slow) for o in RARER_OPTIONS)]
)
@pytest.mark.parametrize("network", NETWORKS)
def test_each_operator_is_within_a_step_and_qlinear_is_exact(network, options):
    model = model_of(network, options)
    plan = assert_each_operator_agrees(model, options)
    # Only 8 bits have tables, and the quantiser has no QLinear form of a ConvTranspose.
    allowed = (
        {"Sigmoid"} if "16" in options else {"ConvTranspose"} if "qlinear" in options else set()
    )
    assert {label.split()[0] for label in in_floats(plan)} <= allowed


@slow
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("network", NETWORKS)
def test_c_and_tiling_give_the_same_bits(network, options):
    need_program("cc")
    model = model_of(network, options)
    feeds = nets.feeds_for(model, 9)
    plan = planner.compile(model, target="c", budget="min", io="caller")
    planner.check(plan, feeds)
    stored = sum(onnx.numpy_helper.to_array(each).nbytes for each in model.graph.initializer)
    assert plan.weight_bytes <= stored
    (expected,) = peer_session(model).run(None, feeds)
    assert np.abs(run_planned(plan, feeds)[0] - expected).max() <= 0.02 * np.abs(expected).max()


@slow
def test_fuzzed_networks_agree_operator_by_operator():
    for seed in range(20 * ROUNDS):
        random = np.random.default_rng(seed)
        options = random.choice([*OPTIONS, *RARER_OPTIONS])
        try:
            model = nets.quantised(
                nets.random_network(random), **(OPTIONS | RARER_OPTIONS)[options]
            )
            peer_session(model)
        except Exception:
            assert seed >= 20, "the first networks are ones that the peer can quantise"
            continue
        assert_each_operator_agrees(model, options)
        planner.check(planner.compile(model, io=random.choice(["arena", "caller"])))


def test_a_bounded_batch_is_quantised_too():
    model = onnx.ModelProto.FromString(model_of("classifier", "uint8").SerializeToString())
    del model.graph.value_info[:]
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "n"
    plan = planner.compile(model, dims={"n": (1, 4)})
    feeds = {"x": np.float32(np.random.default_rng(0).standard_normal((3, 3, 16, 16)))}
    (expected,) = peer_session(model).run(None, feeds)
    assert in_floats(plan) == []
    assert np.abs(run_planned(plan, feeds)[0] - expected).max() <= 1 / 255


CASES = {
    "cases/qdq_dense": 1e-6,
    "cases/kws_qdq": 1 / 255,
    "cases/vww_qdq": 1 / 255,
    "cases/keyword_pt2e": 0.01,
    "cases/keyword_qoperator": 0,
    "corpus/kws_m_qdq": 1 / 255,
    "corpus/kws_m_qoperator": 0,
}


@pytest.mark.parametrize("target", ["numpy", pytest.param("c", marks=slow)])
@pytest.mark.parametrize("name", CASES)
def test_real_files_run_in_int8(name, target):
    path = need_data(f"{name}.onnx")
    model = onnx.load(path)
    dims = {
        dim.dim_param: 1 for dim in model.graph.input[0].type.tensor_type.shape.dim if dim.dim_param
    }
    plan = planner.compile(path, target=target, dims=dims)
    assert in_floats(plan) == [] and plan.notes == ()
    assert plan.weight_bytes < path.stat().st_size
    feeds = seeded_feeds(plan)
    (expected,) = peer_session(model).run(None, feeds)
    assert np.abs(run_planned(plan, feeds)[0] - expected).max() <= CASES[name]


@pytest.mark.parametrize("name", ["kws", pytest.param("vww", marks=slow)])
def test_qdq_has_the_layers_and_the_arena_of_tflite(name):
    options = {"target": "c", "cpu": "cortex-m4", "io": "caller"}
    files = need_data(f"cases/{name}_qdq.onnx"), need_data(f"tflite/{name}.tflite")
    ours, theirs = (planner.compile(each, **options) for each in files)
    for kind in ("Conv", "MatMul", "Softmax"):
        assert Counter(kinds(ours))[kind] == Counter(kinds(theirs))[kind]
    assert ours.arena_bytes <= 1.1 * theirs.arena_bytes


def test_with_quantised_io_vww_fits_in_the_arena_of_tflite():
    options = {"target": "c", "cpu": "cortex-m4"}
    budget = int(1.1 * planner.compile(need_data("tflite/vww.tflite"), **options).arena_bytes)
    path = need_data("cases/vww_qdq.onnx")
    plan = planner.compile(path, quantised_io=True, budget=budget, **options)
    assert plan.arena_bytes <= budget and plan.inputs["x"].nbytes == 3 * 96 * 96


@pytest.mark.parametrize(
    "options", [{}, {"io": "caller"}, pytest.param({"target": "c"}, marks=slow)]
)
@pytest.mark.parametrize("zero", [np.int8(-5), np.uint8(120)])
def test_quantised_io_takes_and_gives_the_models_own_integers(zero, options, tmp_path):
    text = """g (float[1,3,3,4] x, float[2] other) => (y, plain) {
        t = Transpose<perm = [0,3,1,2]>(x)  tq = QuantizeLinear(t, s, z)
        a = DequantizeLinear(tq, s, z)  k = DequantizeLinear(w, ws)  b = Conv(a, k)
        bq = QuantizeLinear(b, s, z)  c = DequantizeLinear(bq, s, z)  y = Flatten(c)
        plain = Neg(other) }"""
    model = parsed(text, s=np.float32(0.02), z=zero, w=WEIGHTS, ws=np.float32(0.01))
    planner.compile(model, quantised_io=True, **options).save(tmp_path / "a.plan")
    plan = planner.load(tmp_path / "a.plan")
    kinds = [str(each.dtype) for each in (*plan.inputs.values(), *plan.outputs.values())]
    assert kinds == [zero.dtype.name, "float32"] * 2
    assert plan.inputs["x"].quantisation.zero_point == zero
    feeds = seeded_feeds(plan)
    planner.check(plan, feeds)
    reals = feeds | {"x": (np.float32(feeds["x"]) - zero) * np.float32(0.02)}
    expected = run_planned(planner.compile(plan, quantised_io=False), reals)[0]
    assert (run_planned(plan, feeds)[0] == np.rint(expected / 0.02) + zero).all()


def test_quantised_io_is_refused_where_it_would_change_nothing():
    with pytest.raises(planner.InputError, match="nothing to change"):
        planner.compile(nets.attention(), quantised_io=True)
    path = need_data("cases/relu6_rescaled.tflite")
    assert planner.compile(path, quantised_io=True).inputs != planner.compile(path).inputs
    with pytest.raises(planner.InputError, match="inference_input_type"):
        planner.compile(path, target="tflm", quantised_io=True)


def between_pairs(body, shape="1,4,3,3", **constants):
    """`body` computes `b` from `a`, which are between two pairs of Q and DQ."""
    text = f"""g (float[{shape}] x) => (y) {{
        xq = QuantizeLinear(x, s, z)
        a = DequantizeLinear(xq, s, z)
        {body}
        yq = QuantizeLinear(b, t, z)
        y = DequantizeLinear(yq, t, z)
    }}"""
    numbers = {"s": np.float32(0.02), "t": np.float32(0.03), "z": np.int8(-5)}
    return parsed(text, **(numbers | constants))


def steps_from_peer(model, **options):
    plan, feeds = planner.compile(model, **options), nets.feeds_for(model, 0)
    (expected,) = peer_session(model).run(None, feeds)
    return plan, round(float(np.abs(run_planned(plan, feeds)[0] - expected).max() / 0.03))


def inner_kinds(plan):
    return [kind for kind in kinds(plan) if kind not in ("Requantise", "Transpose")]


def test_a_chain_on_one_int8_tensor_is_one_table():
    body = """g = Sigmoid(a)  gq = QuantizeLinear(g, fine, z)  h = DequantizeLinear(gq, fine, z)
        m = Mul(a, h)  b = Add(m, s)"""
    plan, steps = steps_from_peer(between_pairs(body, fine=np.float32(1 / 128)))
    assert (inner_kinds(plan), steps) == (["Lookup"], 0)


WEIGHTS = np.random.default_rng(0).integers(-127, 128, (4, 4, 1, 1)).astype(np.int8)
CONV = "k = DequantizeLinear<axis = 0>(w, ws)  "


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (CONV + "c = Conv(a, k, v)  b = Clip(c, s, top)", ["Conv"]),
        (CONV + "c = Conv(a, k)  d = Add(c, column)  b = Relu(d)", ["Conv"]),
        (
            CONV + "c = Conv(a, k)  d = Relu(c)  b = MaxPool<kernel_shape = [2,2]>(d)",
            ["Conv", "MaxPool"],
        ),
        ("b = BatchNormalization(a, v, v, v, ws)", ["Conv"]),
        ("b = AveragePool<kernel_shape = [3,3]>(a)", ["ReduceMean"]),
        ("b = Div(a, column)", ["Div"]),
    ],
)
def test_what_lies_between_two_pairs_is_folded(body, expected):
    v = np.float32([0.5, -1, 0.25, 2])
    constants = {"v": v, "column": v.reshape(4, 1, 1), "top": np.float32(1.51)}
    plan, steps = steps_from_peer(between_pairs(body, w=WEIGHTS, ws=np.abs(v) / 100, **constants))
    assert inner_kinds(plan) == expected and steps <= 1 and not plan.notes


def spoilt_bias(op, x, weights, bias, y):
    weights, values = with_whole_bias(op, x, weights, bias, y)
    return weights, values + 400


@pytest.mark.parametrize(
    ("where", "fault", "tensor"),
    [
        ("fold.with_whole_bias", spoilt_bias, "cq"),
        ("fold._clamp", lambda op, kind: None, "cq"),
        ("tables.EVERY_INT8", np.roll(EVERY_INT8, 9), "yq"),
    ],
)
@pytest.mark.parametrize("dims", [{"n": 1}, {"n": (1, 3)}])
def test_check_reports_a_fault_of_the_fold_at_the_first_tensor(
    where, fault, tensor, dims, monkeypatch
):
    body = """c = Conv(a, k, v)  r = Relu(c)  cq = QuantizeLinear(r, s, z)
        d = DequantizeLinear(cq, s, z)  b = Sigmoid(d)"""
    constants = {"w": WEIGHTS, "ws": np.float32([0.01] * 4), "v": np.float32([0.5, -1, 0, 1])}
    model = between_pairs(CONV + body, "n,4,3,3", **constants)
    planner.check(planner.compile(model, dims=dims))
    monkeypatch.setattr(f"passes.rewrite.quantise.{where}", fault)
    with pytest.raises(planner.VerificationError, match=f"a wrong {tensor}: .* as imported"):
        planner.check(planner.compile(model, dims=dims))


def test_check_reports_weights_that_were_narrowed_wrongly(monkeypatch):
    text = "g (float[1,4,3,3] x) => (y) {" + CONV + "c = Conv(x, k)  y = Softmax(c) }"
    model = parsed(text, w=WEIGHTS, ws=np.float32([0.01] * 4))
    assert "2 of the model's 2" in str(planner.check(planner.compile(model)))
    monkeypatch.setattr("passes.rewrite.narrow._common", lambda zeros: 1)
    with pytest.raises(planner.VerificationError, match="a wrong c: element"):
        planner.check(planner.compile(model))


def test_a_bias_too_large_for_a_dead_channels_scale_is_still_right():
    scales, bias = np.float32([1e-12, 0, 0.01, 0.01]), np.float32([2, -1.5, 0.5, 0])
    plan, steps = steps_from_peer(
        between_pairs(CONV + "b = Conv(a, k, v)", w=WEIGHTS, ws=scales, v=bias)
    )
    assert inner_kinds(plan) == ["Conv"] and steps <= 1
    assert plan.memory.graph.nodes[-3].results[0].type.dtype.bits == 8


def test_what_runs_in_floats_is_named():
    plan, steps = steps_from_peer(
        between_pairs("[norm] b = LayerNormalization(a, v)", v=np.float32([1, 2, 3]))
    )
    assert steps <= 1 and in_floats(plan) == ["LayerNorm norm"]
    assert plan.notes == (
        "The model is quantised, but these operators run in floats: LayerNorm norm.",
    )
    assert in_floats(planner.compile(nets.attention())) == []


def test_a_kept_float_is_still_computed():
    model = between_pairs(CONV + "b = Conv(a, k)", w=WEIGHTS, ws=np.float32([0.01] * 4))
    plan, steps = steps_from_peer(model, keep=["b", "xq"])
    assert steps <= 1
    assert [str(each.type.dtype) for each in plan.memory.graph.kept] == ["float32", "int8"]


def test_weights_that_a_branch_captures_are_constants_there():
    body = """k = DequantizeLinear<axis = 0>(w, ws)  m = ReduceSum<keepdims = 0>(a)  c = Less(m, s)
        b = If(c) <then_branch = t () => (p) { p = Conv(a, k) },
            else_branch = e () => (q) { q = Neg(a) }>"""
    plan, steps = steps_from_peer(between_pairs(body, w=WEIGHTS, ws=np.float32([0.01] * 4)))
    (branch,) = (node for node in plan.memory.graph.nodes if node.bodies)
    assert steps <= 1 and len(branch.operands) == 2


@slow
def test_the_estimated_slowdown_follows_the_calls_that_numpy_gets():
    """Calls stand in for time, which they are nearly all of. The benchmark measures that."""

    def calls(plan):
        runtime, feeds, counts = planner.Runtime(plan), seeded_feeds(plan), Counter()
        runtime.run(feeds)
        sys.setprofile(lambda frame, event, argument: counts.update([event]))
        try:
            runtime.run(feeds)
        finally:
            sys.setprofile(None)
        return counts["call"] + counts["c_call"]

    path = need_data("cases/keyword_qoperator.onnx")
    whole, tiled = planner.compile(path), planner.compile(path, budget="min")
    assert 0.5 < calls(tiled) / calls(whole) / tiled.memory.tiling.estimated_slowdown < 2
