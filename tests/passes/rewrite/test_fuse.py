from dataclasses import replace

import numpy as np
import pytest

from ir.errors import UnsupportedError
from ir.text import parse_graph
from ir.validate import validate
from passes.rewrite.fuse import fuse
from passes.target import Contract, Target
from planner.targets.numpy.evaluate import evaluate

CONSTANTS = """
  constant w: float32[3,3] = [1, -2, 3, 0.5, 1, -1, 2, 0, 1]
  constant k: float32[3,3,1] = [1, -2, 3, 0.5, 1, -1, 2, 0, 1]
  constant c: float32[3] = [2, -1, 0.5]
  constant column: float32[3,1] = [1, 3, -2]
  constant zero: float32[] = 0
  constant half: float32[] = 0.5
  constant one: float32[] = 1
  constant two: float32[] = 2
  constant three: float32[] = 3
  constant six: float32[] = 6
  constant root: float32[] = 1.4142135
  constant cubic: float32[] = 0.044715
  constant slope: float32[] = 0.7978846
"""
WINDOW = "window=Window(size=[1], strides=[1], dilations=[1], before=[0], after=[0])"
WIDE = "window=Window(size=[2], strides=[1], dilations=[1], before=[1], after=[0])"
PAD = "before=[0,0,1], after=[0,0,2]"
GELU = "a = Div(x, root) b = Erf(a) d = Add(b, one) e = Mul(x, d) y = Mul(e, half)"
MEAN = 'reduction="mean", axes=[2]'
CENTRE = f"m = Reduce(x, {MEAN}) d = Sub(x, m)"
VARIANCE = f"s = Pow(d, two) v = Reduce(s, {MEAN}) e = Add(v, half)"
NORM = f"{CENTRE} {VARIANCE} q = Sqrt(e) n = Div(d, q)"
SOFTMAX = "s = Softmax(x, axis=2) n = IsNaN(s)"


class Everything(Target):
    name, alignment = "everything", 1

    def contract(self, node):
        return Contract()


def graph_of(body, outputs="y"):
    inputs = "x: float32[1,3,3], r: float32[1,3,3]"
    return parse_graph(f"graph g({inputs}) {{ {CONSTANTS} {body} return {outputs} }}")


def run(graph):
    rng = np.random.default_rng(0)
    values = {t: rng.normal(0, 2, t.type.shape).astype(t.type.dtype.numpy) for t in graph.inputs}
    for node in graph.nodes:
        results = evaluate(node, [values.get(t, t.value) for t in node.operands])
        values.update(zip(node.results, results, strict=True))
    return [values[tensor] for tensor in graph.outputs]


def fused_kinds(graph, target=None):
    """The operators that are left, having checked that the results are the same."""
    fused = fuse(graph, target or Everything())
    validate(fused)
    assert fused.outputs == graph.outputs
    for found, expected in zip(run(fused), run(graph), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    return " ".join(node.op.kind for node in fused.nodes)


FUSED = [
    ("p = MatMul(x, w) a = Add(c, p) b = Add(r, a) y = Relu(b)", "MatMul"),
    ("p = MatMul(x, w) a = Sub(p, c) b = Mul(a, c) y = Add(b, c, activation=Relu())", "MatMul"),
    (f"p = Conv(x, k, c, bias=true, {WINDOW}) y = ChannelAffine(p, c, c)", "Conv"),
    (f"p = Conv(x, k, {WINDOW}) a = Mul(p, column) y = Add(a, column)", "Conv"),
    ("p = MatMul(x, w) q = MatMul(r, w) y = Add(p, q)", "MatMul MatMul"),
    (f"p = Pad(x, {PAD}) y = Conv(p, k, {WINDOW})", "Conv"),
    (f'p = Pad(x, {PAD}) y = Pool(p, reduction="average", {WIDE})', "AveragePool"),
    (f'p = Pad(x, {PAD}, value=-inf) y = Pool(p, reduction="max", {WIDE})', "MaxPool"),
    (GELU, "Gelu"),
    ("p = MatMul(r, w) " + GELU.replace("(x", "(p"), "MatMul"),
    (
        "h = Mul(x, half) a = Pow(x, three) b = Mul(a, cubic) d = Add(x, b) e = Mul(d, slope) "
        "t = Tanh(e) f = Add(t, one) y = Mul(h, f)",
        "Gelu",
    ),
    ("s = Sigmoid(x) y = Mul(s, x)", "Silu"),
    ("a = Add(x, three) b = Clip(a, low=0, high=6) d = Mul(x, b) y = Div(d, six)", "HardSwish"),
    ("s = HardSigmoid(x, alpha=0.16666667, beta=0.5) y = Mul(x, s)", "HardSwish"),
    (f"{NORM} a = Mul(n, c) y = Add(a, c)", "LayerNorm"),
    (f"d = Neg(x) {VARIANCE} q = Sqrt(e) i = Div(one, q) y = Mul(i, d)", "Neg LayerNorm"),
    (f"{CENTRE} {VARIANCE} i = Rsqrt(e) y = Mul(d, i)", "LayerNorm"),
    (f"{SOFTMAX} y = Where(n, zero, s)", "Softmax"),
    (f"{SOFTMAX} y = Where(n, one, s)", "Softmax ReplaceNaN"),
]


@pytest.mark.parametrize(("body", "kinds"), FUSED)
def test_groups_become_one_node(body, kinds):
    assert fused_kinds(graph_of(body)) == kinds


@pytest.mark.parametrize(("body", "kinds"), FUSED)
def test_a_kept_tensor_survives(body, kinds):
    graph = graph_of(body)
    for node in graph.nodes:
        kept = replace(graph, kept=node.results)
        assert node.results[0] in fuse(kept, Everything()).producers
        fused_kinds(kept)


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("p = MatMul(x, w) a = Relu(p) y = Mul(a, p)", "MatMul Relu Mul"),
        ("p = MatMul(x, w) a = Relu(p) y = Add(a, c)", "MatMul Add"),
        ("p = MatMul(x, w) a = Add(p, r) y = Mul(a, c)", "MatMul Mul"),
        ("p = MatMul(x, w) y = Sub(c, p)", "MatMul Sub"),
        ("p = MatMul(x, w) y = Add(p, p)", "MatMul Add"),
        ("p = MatMul(x, w) y = Add(p, column)", "MatMul Add"),
        ("p = MatMul(x, w) late = Neg(r) y = Add(p, late)", "MatMul Neg Add"),
        ("p = MatMul(x, w) y = ChannelAffine(p, c, c)", "MatMul ChannelAffine"),
        (f"p = Conv(x, k, {WINDOW}) y = Add(p, c)", "Conv Add"),
        (f"p = Pad(x, {PAD}, value=1) y = Conv(p, k, {WINDOW})", "Pad Conv"),
        (f'p = Pad(x, {PAD}, mode="edge") y = Conv(p, k, {WINDOW})', "Pad Conv"),
        (f"p = Pad(x, before=[1,0,0], after=[0,0,0]) y = Conv(p, k, {WINDOW})", "Pad Conv"),
        (f'p = Pad(x, {PAD}) y = Pool(p, reduction="max", {WIDE})', "Pad MaxPool"),
        (GELU.replace("root", "two"), "Div Erf Add Mul Mul"),
        (GELU.replace("Mul(x", "Mul(r"), "Div Erf Add Mul Mul"),
        ("s = Sigmoid(r) y = Mul(s, x)", "Sigmoid Mul"),
        ("s = HardSigmoid(x) y = Mul(x, s)", "HardSigmoid Mul"),
        (f"{NORM} y = Add(n, d)", "ReduceMean Sub LayerNorm Add"),
        (f"{NORM} a = Add(n, c) y = Mul(a, c)", "LayerNorm Mul"),
        (f"{NORM} y = Mul(n, column)", "LayerNorm Mul"),
        (
            f"{NORM} y = Neg(n)".replace("[2]", "[1]"),
            "ReduceMean Sub Pow ReduceMean Add Sqrt Div Neg",
        ),
        (f"{SOFTMAX} y = Where(n, zero, r)", "Softmax IsNaN Where"),
    ],
)
def test_lookalikes_are_refused(body, kinds):
    assert fused_kinds(graph_of(body)) == kinds


def test_the_target_may_refuse():
    class NoEpilogue(Everything):
        def contract(self, node):
            if getattr(node.op, "activation", None):
                raise UnsupportedError("no kernel")
            return Contract()

    graph = graph_of("p = MatMul(x, w) a = Add(p, c) y = Relu(a)")
    assert fused_kinds(graph, NoEpilogue()) == "MatMul Relu"


def test_a_fusion_that_needs_more_memory_is_refused():
    class Greedy(Everything):
        def contract(self, node):
            return Contract(scratch_bytes=64 if getattr(node.op, "activation", None) else 0)

    assert fused_kinds(graph_of("p = MatMul(x, w) y = Relu(p)"), Greedy()) == "MatMul Relu"


@pytest.mark.parametrize(
    ("zero_point", "kinds"), [(3, ["Conv", "Relu"]), (4, ["Pad", "Conv", "Relu"])]
)
def test_quantised_nodes_only_lose_padding_that_changes_no_bit(zero_point, kinds):
    graph = parse_graph(f"""
        graph g(x: int8[1,1,3]{{scales=[0.5], zero_points=[3]}}) {{
          constant k: int8[1,1,1]{{scales=[0.5], zero_points=[0]}} = [2]
          p: int8[1,1,6]{{scales=[0.5], zero_points=[{zero_point}]}} = Pad(x, {PAD})
          c = Conv(p, k, {WINDOW})
          y = Relu(c)
          return y
        }}""")
    assert [node.op.kind for node in fuse(graph, Everything()).nodes] == kinds


def test_the_work_is_linear_on_a_long_chain():
    class Counting(Everything):
        asked = 0

        def contract(self, node):
            self.asked += 1
            return Contract()

    layers = (
        f"p{i} = MatMul(a{i}, w) q{i} = Add(p{i}, r) a{i + 1} = Relu(q{i})" for i in range(500)
    )
    target = Counting()
    fused = fuse(graph_of(f"a0 = Neg(x) {' '.join(layers)}", "a500"), target)
    assert len(fused.nodes) == 501
    assert target.asked <= 10 * 500
