from dataclasses import replace

import numpy as np
import pytest

import planner
from passes.plan import Role
from planner import VerificationError, check, custom_operator, ops, seeded_feeds
from tests.support.needs import need_data, need_program
from tests.support.runtime_cases import X, compiled, onnx_model

LATE_READ = "a = Exp(x)\nb = Neg(a)\nc = Mul(b, b)\ny = Add(c, a)\nreturn y"


def with_buffer(plan, name, **changes):
    """The plan with a fault that the verifier would have refused."""
    memory = plan.memory
    buffers = list(memory.buffers)
    index = memory.views[name].buffer
    buffers[index] = replace(buffers[index], **changes)
    return replace(plan, memory=replace(memory, buffers=tuple(buffers)))


def test_a_good_plan_passes_with_every_tensor_compared():
    result = check(compiled("x: float32[4]", LATE_READ, without=["fusion"]), {"x": X})
    assert (result.tensors, result.runs, result.largest_error) == (4, 1, 0)


def test_an_overwritten_tensor_is_named_where_it_is_read():
    plan = compiled("x: float32[4]", LATE_READ, without=["reuse"])
    offset = plan.memory.address(plan.memory.graph.tensors["a"])
    with pytest.raises(VerificationError, match=r"step 3 \(Add y\) reads a wrong a: element \[3\]"):
        check(with_buffer(plan, "c", offset=offset), {"x": X})


def test_poison_shows_a_lifetime_that_ends_too_soon_though_nothing_reuses_it():
    broken = with_buffer(compiled("x: float32[4]", LATE_READ, without=["reuse"]), "a", upper=2)
    assert np.isfinite(planner.Runtime(broken).run({"x": X})["y"]).all()
    with pytest.raises(VerificationError, match=r"wrong y: element \[0\] is nan"):
        check(broken, {"x": X})


def reversing(dtype, in_place):
    @custom_operator("reverse", inputs="x", outputs="y", types=lambda x: x, in_place=in_place)
    def reverse(op):
        for index in range(2):
            op["y"][index] = op["x"][1 - index]

    builder = planner.Builder()
    x = builder.apply(ops.Neg(), builder.input("x", (2,), dtype))
    saturated = builder.apply(ops.Relu(), reverse(builder, x))
    return planner.compile(builder.build({"y": saturated}))


@pytest.mark.parametrize(
    ("dtype", "values"), [("int64", [2**60, 2**60 + 1]), ("float32", [1, 1.001])]
)
def test_a_false_promise_is_caught_though_the_output_hides_it(dtype, values):
    check(reversing(dtype, []), {"x": values})
    with pytest.raises(VerificationError, match=r"\(reverse reverse\) gives a wrong"):
        check(reversing(dtype, ["x"]), {"x": values})


def test_state_is_compared_after_each_run():
    body = "p = Add(u, x)\nq = Mul(v, x)\ny = Add(p, q)\nreturn p, q, y"
    inputs, state = "x: float32[4], u: float32[4], v: float32[4]", {"u": "p", "v": "q"}
    plan = compiled(inputs, body, state=state, without=["reuse"])
    assert check(plan).runs == 3
    first = next(each for each in plan.memory.buffers if each.role is Role.STATE)
    with pytest.raises(VerificationError, match="run 1 gives a wrong u"):
        check(with_buffer(plan, "v", offset=first.offset))


def tiled(**options):
    builder, random = planner.Builder(), np.random.default_rng(0)
    x = builder.input("x", (1, 2, 24, 24))
    wide = builder.relu(builder.conv(x, random.normal(size=(32, 2, 3, 3)), padding=1), name="wide")
    narrow = builder.conv(wide, random.normal(size=(2, 32, 3, 3)), padding=1, name="narrow")
    graph = builder.build({"y": narrow})
    return planner.compile(
        graph, budget=planner.compile(graph, **options).arena_bytes // 2, **options
    )


def test_a_piece_that_a_loop_overwrites_is_reported():
    plan = tiled()
    steps = list(plan.memory.steps)
    index = next(index for index, step in enumerate(steps) if step.bodies)
    (body,) = steps[index].bodies
    stacked = (replace(b, offset=0) if b.role == "arena" else b for b in body.buffers)
    steps[index] = replace(steps[index], bodies=(replace(body, buffers=tuple(stacked)),))
    steps[index] = replace(steps[index], scratch=None)
    with pytest.raises(VerificationError, match=r"piece \d+ of Conv.* a wrong (wide|y)"):
        check(replace(plan, memory=replace(plan.memory, steps=tuple(steps))))


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_pieces_and_permuted_tensors_are_compared(target):
    need_program("cc")
    result = check(tiled(target=target))
    # The first convolution's own result is fused away.
    assert (result.tensors, result.model_tensors) == (2, 3)
    assert "2 of the model's 3" in str(result)


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_fault_in_a_rewrite_is_reported_at_the_first_tensor_that_it_spoils(target, monkeypatch):
    need_program("cc")
    piece = ops.Conv.piece
    monkeypatch.setattr(ops.Conv, "piece", lambda *a: replace(piece(*a), activation=None))
    plan = tiled(target=target)
    with pytest.raises(VerificationError, match="a wrong wide: element"):
        check(plan)


def test_every_tensor_of_a_tiled_public_model_is_compared():
    result = check(planner.compile(need_data("tflite/resnet.tflite"), budget="24KiB"))
    assert result.tensors == result.model_tensors == 16


@pytest.mark.parametrize("name", ["micro_speech", "svdf_kw"])
def test_quantised_models_pass_exactly(name):
    plan = planner.compile(need_data(f"tflite/{name}.tflite"))
    result = check(plan)
    assert result.tensors >= 3
    assert result.largest_error == 0


def test_seeded_feeds_are_valid_and_repeatable():
    text = """g (int32[2,n] ids, int64[2,n] attention_mask, int8[4000] pixels, float[9] gain)
        => (float[] y, float[] z, float[] root) <float[7] table = {0, 1, 2, 3, 4, 5, 6}> {
        flat = Flatten(ids)
        wide = Cast<to = 7>(flat)
        y = Gather(table, wide)
        z = Cast<to = 1>(pixels)
        root = Sqrt(gain)
    }"""
    plan = planner.compile(onnx_model(text), dims={"n": (1, 100)})
    feeds = seeded_feeds(plan)
    assert feeds["ids"].shape == (2, 100)
    assert set(feeds["ids"].flat) == set(range(7))
    assert (feeds["attention_mask"] == 1).all()
    assert (feeds["pixels"].min(), feeds["pixels"].max()) == (-128, 127)
    assert np.isfinite(planner.Runtime(plan).run(feeds)["root"]).all()
    np.testing.assert_equal(seeded_feeds(plan), feeds)
    assert not np.array_equal(seeded_feeds(plan, 1)["ids"], feeds["ids"])


def test_a_mean_that_cancels_is_judged_by_the_rounding_of_its_terms():
    need_program("cc")
    assert check(planner.compile(need_data("cases/keras_attention.tflite"), target="c")).tensors
