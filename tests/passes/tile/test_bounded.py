"""Budgets on operators with a bounded dimension."""

from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.ops.chunked import Chunked
from passes.verify import prove, verify
from tests.support.decoders import STATE, decoded, decoder
from tests.support.graphs import graph
from tests.support.needs import need_program
from tests.support.runs import dirty_arena

TARGETS = ["numpy", pytest.param("c", marks=pytest.mark.slow)]


def feed_forward():
    random, b = np.random.default_rng(0), planner.Builder()
    x = b.input("x", (planner.bounded_dim("n", 0, 300), 8))
    up, down = (random.normal(0, 0.2, shape).astype(np.float32) for shape in ((8, 256), (256, 8)))
    return b.build({"y": b.add(x, b.matmul(b.relu(b.matmul(x, up)), down))})


def loops(plan):
    return [node.op for node in plan.memory.graph.nodes if isinstance(node.op, Chunked)]


@pytest.mark.parametrize("target", TARGETS)
def test_rows_run_in_pieces_of_the_largest_size_that_fits(target, tmp_path):
    need_program("cc")
    whole = planner.compile(feed_forward(), target=target)
    planner.compile(feed_forward(), target=target, budget="48KiB").save(tmp_path / "p")
    plan = planner.load(tmp_path / "p")
    assert whole.arena_bytes > 300 * 1024 and plan.arena_bytes <= 48 * 1024
    assert [each.size for each in loops(plan)] == [32]
    assert [(each.pieces, each.axis) for each in plan.memory.tiling.regions] == [(10, 0)]
    runtime, reference = planner.Runtime(plan, dirty_arena(plan)), planner.Runtime(whole)
    for rows in (300, 0, 1, 31, 32, 33, 64):
        feeds = {"x": np.random.default_rng(rows).normal(size=(rows, 8)).astype(np.float32)}
        np.testing.assert_allclose(runtime.run(feeds)["y"], reference.run(feeds)["y"], atol=1e-4)
    planner.check(plan)


def test_a_budget_is_met_exactly_if_the_smallest_plan_meets_it():
    least = planner.compile(feed_forward(), budget="min").arena_bytes
    assert planner.compile(feed_forward(), budget=least).arena_bytes == least
    with pytest.raises(planner.BudgetError, match=f"--budget {least}, which is met"):
        planner.compile(feed_forward(), budget=least - 1)
    assert not loops(planner.compile(feed_forward(), budget="1MiB"))
    with pytest.raises(planner.BudgetError, match="a --max-slowdown above"):
        planner.compile(feed_forward(), budget=least, max_slowdown=1.01)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_long_prefill_never_holds_all_its_scores(target):
    need_program("cc")
    source = decoder(most_tokens=200, capacity=256)
    plan = planner.compile(source, target=target, state=STATE, budget="min")
    assert plan.arena_bytes < 4 * 200 * 256 * 4 < plan.memory.tiling.untiled_bytes
    if target == "c":
        assert plan.bound_target.serves_every_size(plan.memory)
    runtime = planner.Runtime(plan, dirty_arena(plan))
    for feeds, right, _ in decoded(source, [150, 1, 33, 72]):
        np.testing.assert_allclose(runtime.run(feeds)["y"], right, atol=1e-3)


def test_what_mixes_positions_stays_whole():
    body = (
        'a = Exp(x)\nb = Softmax(a, axis=0)\nc = Cumulative(b, reduction="sum", axis=0)\nreturn c'
    )
    assert not loops(
        planner.compile(graph("x: float32[$n,4]", body, "dim n = 1..99"), budget="min")
    )


@pytest.mark.parametrize("check", [verify, prove])
def test_the_verifier_looks_inside_the_loop(check):
    plan = planner.compile(feed_forward(), target="c", budget="48KiB")
    (step,) = plan.memory.steps
    (body,) = step.bodies
    buffers = tuple(replace(each, nbytes=min(each.nbytes, 31 * 1024)) for each in body.buffers)
    steps = (replace(step, bodies=(replace(body, buffers=buffers),)),)
    with pytest.raises(planner.VerificationError, match="of a buffer of 31744"):
        check(replace(plan.memory, steps=steps), plan.bound_target)
