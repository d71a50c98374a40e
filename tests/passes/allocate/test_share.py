"""Each sharing rule, with the cases that it must refuse."""

import pytest

import planner
from passes.plan import Role
from passes.target import dense
from tests.support.graphs import Permissive, graph, planned, refusal, shares
from tests.support.needs import need_data
from tests.support.random_graphs import random_model

X = "x: float32[4,4]"


@pytest.mark.parametrize(
    ("op", "offset", "strides"),
    [
        ("Reshape(a, shape=[2,8])", 0, (32, 4)),
        ("Transpose(a, permutation=[1,0])", 0, (4, 16)),
        ("Slice(a, starts=[3,1], sizes=[2,2], steps=[-1,2])", 52, (-16, 8)),
        ("Broadcast(a, shape=[3,4,4])", 0, (0, 16, 4)),
    ],
)
def test_a_view_needs_no_step(op, offset, strides):
    plan = planned(graph(X, f"a = Neg(x)  v = {op}  return v, a"))
    assert shares(plan, "v", "a") and plan.steps[1].skipped
    assert plan.views["v"].layout == (offset, strides)


def test_a_view_is_refused_when_no_strides_give_it():
    body = "t = Transpose(x, permutation=[1,0])  r = Reshape(t, shape=[16])  return r"
    assert "no strides" in refusal(planned(graph(X, body)), "r", "t")


def test_a_view_is_refused_when_a_reader_needs_it_dense():
    source = graph(X, "t = Transpose(x, permutation=[1,0])  y = Neg(t)  return y")
    plan = planned(source, Permissive(Neg={"reads": dense}))
    assert refusal(plan, "t", "x") == "Neg y can't use t with these strides"


def test_a_view_is_refused_when_it_must_requantise():
    source = graph(
        "x: int8[4]{scales=[0.5], zero_points=[0]}",
        "y: int8[4]{scales=[0.25], zero_points=[0]} = Identity(x)  return y",
    )
    assert "requantised" in refusal(planned(source), "y", "x")


def test_a_thin_view_is_copied_when_that_frees_its_source():
    body = """s = Slice(x, starts=[0,0], sizes=[64,1])
              b = Broadcast(s, shape=[64,64])  y = Softmax(b, axis=1)  return y"""
    assert planned(graph("x: float32[64,64]", body)).arena_bytes == 4 * (64 * 64 + 64)


def test_a_chain_runs_in_place():
    assert planned(graph(X, "a = Neg(x)  b = Mul(a, a)  y = Relu(b)  return y")).arena_bytes == 64


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Neg(x)  z = Add(y, x)  return z", "x is read later, by Add z at step 1"),
        ("y = Neg(x)  return y, x", "x is read after the run"),
        ("y = Neg(x)  keep x  return y", "x is read after the run"),
        ("v = Reshape(x, shape=[16])  y = Neg(x)  return y, v", "v, which shares bytes with x,"),
        ("y = Cast(x, dtype=float64)  return y", "another size"),
    ],
)
def test_in_place_is_refused(body, reason):
    assert reason in refusal(planned(graph(X, body), without=["reorder"]), "y", "x")


def test_in_place_is_refused_over_an_operand_read_in_another_order():
    plan = planned(graph(X, "t = Transpose(x, permutation=[1,0])  y = Add(x, t)  return y"))
    assert "also reads those bytes through t" in refusal(plan, "y", "x")


def test_in_place_is_refused_over_a_broadcast():
    plan = planned(graph(X, "b = Broadcast(x, shape=[2,4,4])  y = Neg(b)  return y"))
    assert "broadcast" in refusal(plan, "y", "b")


def test_in_place_takes_one_part_while_the_other_is_live():
    body = "p, q = Split(x, axis=1, sizes=[2,2])  n = Neg(p)  y = Add(n, q)  return y"
    assert planned(graph(X, body)).arena_bytes == 64


def test_the_callers_input_is_never_written():
    plan = planned(graph(X, "a = Neg(x)  y = Relu(a)  return y"), caller=True)
    assert "caller's input" in refusal(plan, "a", "x")
    assert plan.arena_bytes == 0
    assert plan.buffer_of(plan.graph.tensors["a"]).role is Role.OUTPUT


@pytest.mark.parametrize(("axis", "layout"), [(0, (64, (16, 4))), (1, (16, (32, 4)))])
def test_operands_are_written_straight_into_a_concat(axis, layout):
    body = (
        f"a = Softmax(x, axis=0)  b = Softmax(a, axis=1)  y = Concat(a, b, axis={axis})  return y"
    )
    plan = planned(graph(X, body), caller=True)
    assert plan.steps[2].skipped and plan.views["b"].layout == layout


def test_a_concat_takes_an_operand_through_its_transpose():
    body = """a = Softmax(x, axis=0)  t = Transpose(a, permutation=[1,0])
              b = Softmax(x, axis=1)  y = Concat(t, b, axis=1)  return y"""
    plan = planned(graph(X, body), caller=True)
    assert plan.views["a"].layout == (0, (4, 32))


def test_a_concat_holds_only_the_parts_written_so_far():
    body = """a = Softmax(x, axis=0)  b = Softmax(a, axis=0)  c = Softmax(b, axis=0)
              y = Concat(a, c, axis=0)  return y"""
    plan = planned(graph(X, body))
    assert plan.live_bytes == [128, 128, 192, 128] and plan.arena_bytes == 192


def test_a_concat_is_copied_when_its_unwritten_middle_would_raise_the_peak():
    body = """a = Softmax(x, axis=0)  c = Softmax(a, axis=0)  wide = Broadcast(c, shape=[9,4,4])
              w = Softmax(wide, axis=0)  b = Reduce(w, reduction="sum", axes=[0], keep_dims=false)
              m = Softmax(b, axis=0)  y = Concat(a, m, m, c, axis=0)  return y"""
    plan = planned(graph(X, body))
    assert plan.arena_bytes == 12 * 64 and "during the peak" in refusal(plan, "a", "y")


def test_pieces_updated_in_place_are_joined_for_free():
    body = """p = Slice(x, starts=[0,0], sizes=[2,4])  a = Neg(p)
              q = Slice(x, starts=[2,0], sizes=[2,4])  b = Relu(q)
              y = Concat(a, b, axis=0)  return y"""
    plan = planned(graph(X, body))
    assert plan.arena_bytes == 64 and plan.steps[-1].skipped


def test_an_operand_has_one_home():
    plan = planned(graph(X, "a = Neg(x)  y = Concat(a, a, axis=0)  return y"))
    assert "already has its place" in refusal(plan, "a", "y") and not plan.steps[1].skipped


def test_a_misaligned_part_is_copied():
    source = graph(
        "p: int8[3], q: int8[5]", "a = Neg(p)  b = Neg(q)  y = Concat(a, b, axis=0)  return y"
    )
    plan = planned(source, Permissive(16, Neg={"alignment": 16}))
    assert shares(plan, "a", "y") and "aligned to 16" in refusal(plan, "b", "y")


def test_a_kernel_that_cannot_interleave_keeps_its_operand_apart():
    source = graph(
        X, "a = Softmax(x, axis=0)  b = Softmax(a, axis=1)  y = Concat(a, b, axis=1)  return y"
    )
    plan = planned(source, Permissive(Softmax={"interleaves": False}), caller=True)
    assert "interleaved" in refusal(plan, "b", "y")


def test_a_result_overlaps_its_operand_by_the_lead():
    target = Permissive(Softmax={"leads": {0: 16}})
    source = graph(X, "y = Softmax(x, axis=1)  return y")
    assert planned(source, target).arena_bytes == 80
    assert planned(source, target, without=["overlap"]).arena_bytes == 128
    kept = planned(graph(X, "y = Softmax(x, axis=1)  return y, x"), target)
    assert kept.arena_bytes == 128 and "read later" in refusal(kept, "y", "x")


def test_state_is_updated_in_place_unless_its_old_value_is_still_needed():
    start = "constant one: float32[4,4] = 1  state s = one  n = Add(s, x)  update s = n"
    assert planned(graph(X, f"{start}  y = Neg(n)  return y")).steps[-1].skipped
    assert not planned(graph(X, f"{start}  y = Mul(n, s)  return y")).steps[-1].skipped


def test_scratch_grows_into_idle_bytes_only():
    target = Permissive(Relu={"scratch_bytes": 8, "wanted_scratch_bytes": 1000})
    plan = planned(graph(X, "a = Softmax(x, axis=0)  y = Relu(a)  return y"), target)
    assert plan.arena_bytes == 128 and plan.buffers[plan.steps[1].scratch].nbytes == 64


@pytest.mark.parametrize(
    "technique", ["views", "in-place", "concat", "liveness", "scratch", "reuse"]
)
def test_each_technique_can_be_turned_off(technique):
    source = graph(
        X,
        """a = Softmax(x, axis=0)  b = Softmax(a, axis=0)  c = Concat(a, b, axis=0)
           r = Reshape(c, shape=[32])  y = Neg(r)  return y""",
    )
    target = Permissive(Softmax={"scratch_bytes": 8})
    assert planned(source, target, [technique]).arena_bytes > planned(source, target).arena_bytes


def test_without_reuse_every_tensor_has_its_own_bytes():
    source = graph(X, "a = Neg(x)  r = Reshape(a, shape=[16])  y = Relu(r)  return y")
    assert planned(source, without=["reuse"]).arena_bytes == 4 * 64


@pytest.mark.parametrize("technique", ["views", "concat", "in-place", "reorder"])
def test_turning_a_technique_off_does_not_win(technique):
    sources = [(random_model(seed)[0], "numpy") for seed in (*range(12), 84, 251, 262)]
    for source, target in [*sources, (need_data("cases/views_worse.onnx"), "c")]:
        plain = planner.compile(source, target=target, without=[technique])
        assert planner.compile(source, target=target).arena_bytes <= plain.arena_bytes
