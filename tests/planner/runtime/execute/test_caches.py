"""State that grows along a bounded dimension."""

import numpy as np
import pytest

import planner
from ir.ops.cache import Append
from passes.plan import Role
from tests.support.decoders import HEADS, STATE, WIDTH, decoded, decoder
from tests.support.graphs import graph
from tests.support.needs import need_program
from tests.support.runs import command, dirty_arena


@pytest.fixture(scope="module", params=["numpy", pytest.param("c", marks=pytest.mark.slow)])
def plan(request):
    if request.param == "c":
        need_program("cc")
    return planner.compile(decoder(layers=1), target=request.param, state=STATE)


def test_one_plan_serves_prefill_and_decode_until_the_cache_is_full(plan):
    runtime = planner.Runtime(plan, dirty_arena(plan))
    runs = list(decoded(decoder(layers=1), [3, 1, 1, 4, 1]))
    for _ in range(2):
        assert runtime.read_state()["past.0.key"].shape == (1, HEADS, 0, WIDTH)
        for feeds, right, _ in runs:
            np.testing.assert_allclose(runtime.run(feeds)["y"], right, atol=1e-4)
        with pytest.raises(planner.InputError, match="from 10 positions to 11, but it holds 10"):
            runtime.run({"x": feeds["x"], "mask": np.zeros((1, 11), np.float32)})
        state, cache = runtime.read_state(), runs[-1][2]
        assert state.keys() == cache.keys()
        np.testing.assert_allclose(state["past.0.value"], cache["past.0.value"], atol=1e-4)
        runtime.reset_state()


def test_a_cache_is_appended_to_in_place(plan):
    memory = plan.memory
    appends = [node for node in memory.graph.nodes if isinstance(node.op, Append)]
    assert len(appends) == 2
    for node in appends:
        assert memory.buffer_of(node.results[0]).role is Role.STATE
        assert memory.views[node.results[0].name] == memory.views[node.operands[0].name]
    assert 0 < plan.state_bytes - 2 * HEADS * 10 * WIDTH * 4 <= 64


def test_a_cache_is_saved_set_and_checked(plan, tmp_path):
    (first, _, _), (second, right, _) = decoded(decoder(layers=1), [3, 2])
    plan.save(tmp_path / "net.plan")
    runtime, other = planner.Runtime(plan), planner.Runtime(planner.load(tmp_path / "net.plan"))
    runtime.run(first)
    runtime.save_state(tmp_path / "state.npz")
    other.load_state(tmp_path / "state.npz")
    with pytest.raises(planner.InputError, match="Give every cache along past the same length"):
        other.set_state({"past.0.key": np.zeros((1, HEADS, 1, WIDTH), np.float32)})
    with pytest.raises(planner.InputError, match="but was given the shape"):
        other.set_state({"past.0.key": np.zeros((1, HEADS, 11, WIDTH), np.float32)})
    with pytest.raises(planner.InputError, match="past is 3 in the state"):
        other.run({**second, "mask": first["mask"]})
    np.testing.assert_allclose(other.run(second)["y"], right, atol=1e-4)
    assert planner.check(plan).runs == 3


@pytest.mark.parametrize(
    ("update", "right"),
    [("Concat(x, old, axis=0)", [2, 1]), ("Concat(old, x, x, axis=0)", [1, 1, 2, 2])],
)
def test_a_next_value_that_is_no_plain_append_is_copied(update, right):
    body = f"new = {update}\ny = Neg(old)\nreturn new, y"
    source = graph("old: int32[$n], x: int32[1]", body, "dim n = 0..6")
    runtime = planner.Runtime(planner.compile(source, state={"old": "new"}))
    assert runtime.run({"x": [1]})["y"].tolist() == []
    assert runtime.run({"x": [2]})["y"].tolist() == [-1] * right.count(1)
    assert runtime.read_state()["old"].tolist() == right


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"state": {"passed.*": "present.*"}}, "no input matches passed"),
        ({"state": {"past.*": "present.0.key"}}, "as many \\* as the other"),
        ({"state": {"past.*": "gift.*"}}, "no output named gift.0.key"),
        ({"state": STATE, "dims": {"past": (1, 10)}}, "starts empty.*--dim past=0..10"),
        ({"state": STATE, "dims": {"past": (0, 3)}}, "can add 4 positions to a cache that holds 3"),
        ({"state": {"past.0.key": "y"}}, "but is updated with"),
    ],
)
def test_a_wrong_cache_is_refused_with_its_cause(options, cause):
    with pytest.raises(planner.InputError, match=cause):
        planner.compile(decoder(layers=1), **options)


def test_the_command_takes_a_pattern(tmp_path):
    (source := tmp_path / "net.graph").write_text(planner.format_graph(decoder(layers=1)))
    done = command("run", source, "--state", "past.*=present.*", "--check")
    assert done.status == 0 and "over 3 runs" in done.out


def test_a_dimension_may_be_the_sum_of_two_others(tmp_path):
    dims = "dim past = 0..6\ndim new = 1..2\ndim total = 1..8"
    body = "c = Concat(old, x, axis=0)\ny = Neg(mask)\nreturn c, y"
    source = graph("old: int32[$past], x: int32[$new], mask: int32[$total]", body, dims)
    (path := tmp_path / "net.graph").write_text(planner.format_graph(source))
    flags = ("--dim", "past=0..4", "--dim", "new=1..2", "--dim", "total=past + new")
    assert command("compile", path, *flags, "--state", "old=c", "-o", tmp_path / "p").status == 0
    runtime = planner.Runtime(planner.load(tmp_path / "p"))
    assert runtime.run({"x": [5, 6], "mask": [1, 2]})["y"].tolist() == [-1, -2]
    with pytest.raises(planner.InputError, match="so make the feeds agree"):
        runtime.run({"x": [5], "mask": [1, 2]})
    refused = command("compile", path, "--dim", "total=past+old")
    assert refused.status == 2 and "'past' has no size or bounds" in refused.err


def test_a_dimension_may_be_a_multiple():
    source = graph("x: float32[$n]", "y = Neg(x)\nreturn y", "dim n = 1..200")
    plan = planner.compile(source, dims={"n": (20, 100, 32)})
    assert plan.options.dim_texts == {"n": "32..96:32"} and plan.inputs["x"].nbytes == 4 * 96
    assert planner.Runtime(plan).run({"x": np.ones(64, np.float32)})["y"].shape == (64,)
    with pytest.raises(planner.InputError, match=r"covers n=32\.\.96, in multiples of 32"):
        planner.Runtime(plan).run({"x": np.ones(65, np.float32)})
    assert planner.compile(plan, dims={"n": 64}).inputs["x"].shape == (64,)
    with pytest.raises(planner.InputError, match=r"bounded dimensions are: n=32\.\.96:32"):
        planner.compile(plan, dims={"n": (32, 64)})
    with pytest.raises(planner.InputError, match="no multiple of 32 from 1 to 31"):
        planner.compile(source, dims={"n": (1, 31, 32)})


def test_sizes_that_do_not_match_suggest_a_multiple_or_a_sum():
    b, n, m = planner.Builder(), planner.bounded_dim("n", 2, 9), planner.bounded_dim("m", 2, 9)
    x = b.input("x", (n,))
    with pytest.raises(planner.GraphError, match=r"--dim n=LO\.\.HI:STEP"):
        b.add(x, b.input("y", (n // 2 * 2,)))
    with pytest.raises(planner.GraphError, match="If one of m, n follows from others"):
        b.add(x, b.input("z", (m,)))
