"""Every valid graph gets a plan that the verifier accepts, and that computes what it should."""

import random

import numpy as np
import pytest

import planner
from passes.settings import Boundary
from passes.target import dense, dense_inner
from passes.verify import verify
from tests.support.graphs import Permissive, graph, planned
from tests.support.random_ir import interpret, random_feeds, random_graph

STRICTER = {
    "reads": [dense, dense_inner(1)],
    "writes": [dense, dense_inner(1)],
    "alignment": [16],
    "in_place": [()],
    "leads": [{0: 0}, {0: 8}, {0: -4}],
    "interleaves": [False],
    "skippable": [False],
    "scratch_bytes": [24],
    "body_boundary": [Boundary(True, True), Boundary(True, False), Boundary(False, True)],
}


@pytest.mark.parametrize("seed", range(60))
def test_runs_match_an_interpreter_that_shares_nothing(seed):
    source, sizes = random_graph(seed)
    runtime = planner.Runtime(planner.compile(source, io=("arena", "caller")[seed % 2]))
    state = {}
    for n in (*sizes, sizes[-1]):
        feeds = random_feeds(source, n)
        expected = interpret(source, n, feeds, state)
        found = runtime.run(feeds) | {kept.name: runtime.read(kept.name) for kept in source.kept}
        for name, value in found.items():
            np.testing.assert_array_equal(value, expected[name], strict=True)
        np.testing.assert_equal(runtime.read_state(), state)


@pytest.mark.parametrize("seed", range(60, 160))
def test_any_contracts_are_met_at_every_size(seed):
    (source, sizes), rng = random_graph(seed), random.Random(seed)
    kinds = sorted({node.op.kind for each in source.walk() for node in each.nodes})
    changes = {
        kind: {name: rng.choice(values) for name, values in STRICTER.items() if rng.random() < 0.2}
        for kind in kinds
    }
    target = Permissive(16, **changes)
    plan = planned(source, target, caller=seed % 2 == 0)
    for n in sizes if plan.dims else ():
        verify(plan.specialise({"n": n}), target)


def test_a_constant_output_beside_a_sub_graph():
    body = "graph b(v: float32[2]) { w = Neg(v)  return w }"
    text = f"constant k: float32[2] = 7  y = If(c, k, then_body={body}, else_body={body})"
    plan = planner.compile(graph("c: bool[]", f"{text}  return y, k"))
    np.testing.assert_equal(planner.Runtime(plan).run({"c": True}), {"y": [-7, -7], "k": [7, 7]})


def test_a_plan_is_optimal_only_if_its_sub_graphs_are():
    def plan(seed):
        rng, lines = random.Random(seed), ["t0 = Neg(v)"]
        for at in range(1, 14):
            first, second = rng.randrange(at), rng.randrange(at)
            lines.append(f"c{at} = Concat(t{first}, t{second}, axis=0)")
            lines.append(f"t{at} = Slice(c{at}, starts=[0], sizes=[{rng.randint(1, 2)}])")
        body = f"graph b(v: float32[3]) {{ {' '.join(lines)} return t13 }}"
        text = f"y = If(c, x, then_body={body}, else_body={body})  return y"
        without = ["search", "views", "concat", "reorder"]
        return planned(graph("c: bool[], x: float32[3]", text), without=without)

    unproved = next(p for p in map(plan, range(200)) if not p.steps[0].bodies[0].optimal)
    body = unproved.steps[0].bodies[0]
    assert not unproved.optimal
    excess = unproved.arena_bytes - unproved.lower_bound_bytes
    assert excess == body.arena_bytes - body.lower_bound_bytes


def test_a_join_that_leaves_parts_in_place_overlaps_nothing():
    source = graph(
        "x: float32[16]", "constant k: float32[4] = 1  y = Concat(x, k, axis=0) return y"
    )
    plan = planned(source, Permissive(Concat={"leads": {0: 16}}), without=["concat"])
    assert plan.arena_bytes == 64 + 80


def test_a_size_between_the_samples_at_which_a_kernel_would_like_more_scratch():
    source = graph("x: float32[12,$n,$n]", "y = Softmax(x, axis=2)  return y", "dim n = 1..512")
    runtime = planner.Runtime(planner.compile(source))
    for n in (32, 64, 128):
        y = runtime.run({"x": np.zeros((12, n, n), np.float32)})["y"]
        np.testing.assert_array_equal(y, np.float32(1 / n))


def test_a_kernel_that_needs_more_when_one_dimension_is_one():
    class Picky(Permissive):
        def contract(self, node):
            self.changes = {"Neg": {"scratch_bytes": 32 * (node.results[0].type.shape == (1, 8))}}
            return super().contract(node)

    source = graph("x: float32[$n,$m]", "y = Neg(x)  return y", "dim n = 0..8  dim m = 0..8")
    verify(planned(source, Picky()).specialise({"n": 1, "m": 8}), Picky())
