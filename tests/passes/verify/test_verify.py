"""Good plans, corrupted in many ways. The verifier must name the step and the tensors."""

import random
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.errors import GraphError, VerificationError
from passes.plan import Role, View
from passes.target import dense
from passes.verify import verify
from planner.formats.options import Options
from planner.targets import target_of
from tests.support.graphs import Permissive, graph, planned
from tests.support.onnx_graphs import parsed
from tests.support.random_graphs import random_model

X = "x: float32[4,4]"
TARGET = Permissive(Softmax={"scratch_bytes": 16})


def apart(body, inputs=X, target=TARGET, **options):
    return planned(graph(inputs, body), target, without=["reuse"], **options)


def with_buffer(plan, index, **changes):
    buffers = list(plan.buffers)
    buffers[index] = replace(buffers[index], **changes)
    return replace(plan, buffers=tuple(buffers))


def with_view(plan, name, **changes):
    return replace(plan, views={**plan.views, name: replace(plan.views[name], **changes)})


def with_step(plan, index, **changes):
    steps = list(plan.steps)
    steps[index] = replace(steps[index], **changes)
    return replace(plan, steps=tuple(steps))


def onto(plan, name, other, shift=0):
    offset = plan.buffers[plan.views[other].buffer].offset + shift
    return with_buffer(plan, plan.views[name].buffer, offset=offset)


def rejection(plan, target=TARGET):
    with pytest.raises(VerificationError) as caught:
        verify(plan, target)
    return str(caught.value)


def test_a_tensor_freed_before_its_last_reader():
    plan = apart("a = Neg(x)  b = Relu(a)  y = Add(a, b)  return y")
    start = plan.address(plan.graph.tensors["a"])
    assert rejection(onto(plan, "b", "a")) == (
        f"step 2 (Add y) reads a in arena bytes [{start}:{start + 64}], which b overwrote at step 1"
    )


def test_an_output_overwritten_before_the_end():
    message = rejection(onto(apart("a = Neg(x)  b = Relu(x)  return a, b"), "b", "a"))
    assert message.startswith("the end of the run reads a") and "b overwrote at step 1" in message


def test_inputs_on_top_of_each_other():
    plan = apart("y = Add(x, z)  return y", f"{X}, z: float32[4,4]")
    assert "the start of the run reads x" in rejection(onto(plan, "z", "x"))


def test_in_place_without_the_kernels_consent():
    plan = onto(apart("y = Softmax(x, axis=0)  return y"), "y", "x")
    assert "step 0 (Softmax y) reads x" in rejection(plan)


def test_in_place_in_another_order():
    plan = onto(apart("y = Neg(x)  return y"), "y", "x")
    verify(plan, TARGET)
    assert "step 0 (Neg y) reads x" in rejection(with_view(plan, "y", byte_strides=(4, 16)))


def test_an_unused_result_is_still_written():
    plan = apart("a = Neg(x)  p, q = Split(x, axis=0, sizes=[2,2])  return a, p")
    assert "q overwrote at step 1" in rejection(onto(plan, "q", "a"))
    assert "step 1 (Split p) writes q" in rejection(onto(plan, "q", "p"))


def test_an_overlap_one_element_short_of_its_lead():
    target = Permissive(Softmax={"leads": {0: 16}})
    plan = planned(graph(X, "y = Softmax(x, axis=1)  return y"), target)
    assert "step 0 (Softmax y) reads x" in rejection(onto(plan, "x", "y", 12), target)


def test_scratch_that_is_short_missing_or_on_a_tensor():
    plan = apart("y = Softmax(x, axis=0)  return y")
    scratch = plan.steps[0].scratch
    assert "needs 16 bytes of scratch" in rejection(with_buffer(plan, scratch, nbytes=12))
    assert "needs 16 bytes of scratch" in rejection(with_step(plan, 0, scratch=None))
    for name in "xy":
        offset = plan.address(plan.graph.tensors[name])
        message = rejection(with_buffer(plan, scratch, offset=offset))
        assert message.startswith("step 0 (Softmax y)") and "scratch of Softmax y" in message


def test_a_step_skipped_wrongly():
    assert "its kernel must run" in rejection(
        with_step(apart("y = Neg(x)  return y"), 0, skipped=True)
    )
    plan = planned(graph(X, "y = Slice(x, starts=[1,0], sizes=[2,4])  return y"))
    assert "y is not where x would put it" in rejection(with_view(plan, "y", byte_offset=0))
    assert "y is not where x would put it" in rejection(with_view(plan, "y", byte_strides=(4, 4)))


def test_concat_parts_in_each_others_place():
    plan = planned(
        graph(X, "a = Relu(x)  b = Neg(x)  y = Concat(a, b, axis=1)  return y"), caller=True
    )
    swapped = with_view(with_view(plan, "a", byte_offset=16), "b", byte_offset=0)
    assert "step 2 (Concat y) is skipped" in rejection(swapped)
    assert "step 2 (Concat y) reads" in rejection(with_step(swapped, 2, skipped=False))


def test_strides_and_alignment_that_a_kernel_refuses():
    plan = planned(graph(X, "t = Slice(x, starts=[0,1], sizes=[4,3])  y = Neg(t)  return y, x"))
    assert "can't use t" in rejection(plan, Permissive(Neg={"reads": dense}))
    assert "needs t aligned to 16" in rejection(plan, Permissive(Neg={"alignment": 16}))


def test_a_result_whose_elements_collide():
    plan = with_view(apart("y = Neg(x)  return y"), "y", byte_strides=(4, 4))
    assert "writes y, whose elements overlap" in rejection(plan)


def test_anything_outside_its_memory():
    plan = apart("y = Neg(x)  return y")
    assert "outside the arena" in rejection(replace(plan, arena_bytes=124, lower_bound_bytes=0))
    assert "outside the arena" in rejection(with_buffer(plan, 0, offset=-4))
    assert "y at bytes [4:68]" in rejection(with_view(plan, "y", byte_offset=4))
    assert "y at bytes [-48:16]" in rejection(with_view(plan, "y", byte_strides=(-16, 4)))
    assert "doesn't exist" in rejection(with_view(plan, "y", buffer=9))
    assert "not aligned" in rejection(with_buffer(replace(plan, arena_bytes=999), 1, offset=130))


def test_a_stride_that_no_address_holds():
    plan = apart("y = Neg(x)  return y", "x: float32[1,4]")
    assert "no address can hold" in rejection(with_view(plan, "y", byte_strides=(1 << 70, 4)))


def test_a_write_to_the_callers_input():
    plan = apart("a = Neg(x)  y = Relu(a)  return y", caller=True)
    plan = replace(plan, views={**plan.views, "a": plan.views["x"]})
    assert "step 0 (Neg a) writes a over the caller's input" in rejection(plan)


def test_state_recycled_or_never_updated():
    plan = apart(
        "constant one: float32[4,4] = 1  state s = one  n = Add(s, x)  update s = n  return n"
    )
    lost = replace(plan, views={**plan.views, "s_next": plan.views["x"]})
    assert "doesn't find s_next in state s" in rejection(lost)
    assert "state memory" in rejection(with_buffer(plan, plan.views["s"].buffer, role=Role.ARENA))


def test_a_bounded_plan_is_checked_at_its_largest():
    plan = planned(graph("x: float32[$n]", "y = Softmax(x, axis=0)  return y", "dim n = 1..8"))
    assert "step 0 (Softmax y) reads x" in rejection(onto(plan, "y", "x", 0), Permissive())
    with pytest.raises(VerificationError, match="y at bytes"):
        verify(with_buffer(plan, plan.views["y"].buffer, nbytes=28), Permissive())


def test_a_sub_graph_that_reaches_into_its_callers_state():
    body = "graph b(v: float32[4,4]) { t = Neg(v)  w = Softmax(t, axis=0)  return w }"
    plan = apart(f"y = If(c, x, then_body={body}, else_body={body})  return y", f"c: bool[], {X}")
    taken, other = plan.steps[0].bodies
    taken = with_buffer(taken, taken.views["t"].buffer, role=Role.STATE, offset=0)
    edited = with_step(plan, 0, bodies=(replace(taken, state_bytes=64), other))
    assert "step 0 (If y) has a sub-graph that uses state memory" in rejection(edited)


def test_nodes_out_of_order():
    plan = apart("a = Neg(x)  y = Relu(a)  return y")
    with pytest.raises(GraphError, match="Relu y reads a before"):
        verify(replace(plan, graph=replace(plan.graph, nodes=plan.graph.nodes[::-1])), TARGET)


def corrupted(plan, rng):
    name = rng.choice(list(plan.views))
    view, roll = plan.views[name], rng.random()
    if roll < 0.5:
        return with_buffer(plan, view.buffer, offset=rng.randrange(0, plan.arena_bytes, 64))
    if roll < 0.65:
        return with_view(plan, name, byte_offset=view.byte_offset + rng.choice([-4, 4, 64]))
    if roll < 0.8:
        other = plan.views[rng.choice(list(plan.views))]
        moved = View(other.buffer, other.byte_offset, view.byte_strides)
        return replace(plan, views={**plan.views, name: moved})
    if roll < 0.9:
        return with_view(plan, name, byte_strides=view.byte_strides[::-1])
    step = rng.randrange(len(plan.steps))
    return with_step(plan, step, skipped=not plan.steps[step].skipped)


def test_a_random_corruption_is_rejected_or_harmless():
    rng, target, rejected = random.Random(0), target_of(Options("numpy")), 0
    for seed in range(40):
        model, feeds = random_model(seed)
        plan = planner.compile(model)
        expected = planner.Runtime(plan).run(feeds)
        for _ in range(15):
            memory = corrupted(plan.memory, rng)
            try:
                verify(memory, target)
            except VerificationError:
                rejected += 1
                continue
            for name, value in planner.Runtime(replace(plan, memory=memory)).run(feeds).items():
                np.testing.assert_allclose(value, expected[name], rtol=1e-5, atol=1e-5)
    assert rejected > 300


def test_a_measured_size_that_the_model_cannot_take_is_refused_only_when_it_is_met():
    text = "g (float[3] x) => (int64[1] y) {p = Cast<to=9>(x) s = Compress(x, p) y = ArgMax(s)}"
    runtime = planner.Runtime(planner.compile(parsed(text)))
    assert runtime.run({"x": [0, 1, 2]})["y"] == 1
    with pytest.raises(planner.InputError, match=r"doesn't work with .*=0"):
        runtime.run({"x": [0, 0, 0]})
