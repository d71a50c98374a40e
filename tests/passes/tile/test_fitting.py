import json
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.dims import symbol
from ir.errors import BudgetError
from ir.ops.control import If
from ir.ops.elementwise import Abs, Neg
from ir.ops.foreign import Opaque
from ir.text import format_graph
from passes.pipeline import plan_memory
from passes.settings import Settings
from passes.target import Target, TilingCosts
from passes.tile.catalogue import Candidates
from planner.runtime.check.compare import check
from planner.targets.numpy.target import NumpyTarget
from tests.support.runs import command
from tests.support.tiling import (
    RandomNetwork,
    assert_same_outputs,
    convolutions,
    evaluated,
    random_feeds,
    run_dirty,
    transformer_layer,
)


@pytest.fixture(scope="module")
def graph():
    builder, y = convolutions()
    return builder.build(y)


@pytest.fixture(scope="module")
def smallest(graph):
    return planner.compile(graph, budget="min")


class Quick(NumpyTarget):
    """Steps cost so little that small graphs are worth tiling finely."""

    tiling = TilingCosts(per_step=1, max_slowdown=10)
    step_cost = Target.step_cost


def test_the_smallest_plan_is_far_below_the_untiled_bound_and_right(graph, smallest):
    assert smallest.arena_bytes < planner.compile(graph).lower_bound_bytes / 3
    feeds = random_feeds(graph)
    assert_same_outputs(run_dirty(smallest, feeds), evaluated(graph, feeds))
    check(smallest)


def test_a_budget_that_the_untiled_plan_meets_tiles_nothing(graph):
    plan = planner.compile(graph, budget=planner.compile(graph).arena_bytes)
    assert plan.memory.tiling is None
    assert not any(node.tile for node in plan.memory.graph.nodes)


def test_every_budget_down_to_the_smallest_is_met_and_a_looser_one_is_quicker(graph, smallest):
    budgets = np.geomspace(planner.compile(graph).arena_bytes - 1, smallest.arena_bytes, 5).round()
    plans = [planner.compile(graph, budget=int(budget)) for budget in budgets]
    assert all(plan.arena_bytes <= budget for plan, budget in zip(plans, budgets, strict=True))
    slowdowns = [plan.memory.tiling.estimated_slowdown for plan in plans]
    assert slowdowns == sorted(slowdowns) and slowdowns[0] < slowdowns[-1] / 3


def test_estimates_that_are_too_low_are_corrected_by_what_was_allocated(graph, monkeypatch):
    """The quickest candidates are made to look as if they fit, and only a trial shows otherwise."""
    budget = plan_memory(graph, Quick(), Settings()).arena_bytes // 2
    honest = Candidates.__init__

    def hopeful(self, rows):
        honest(self, rows)
        self.peaks[self.peaks < 1.5 * budget] = budget // 2

    monkeypatch.setattr(Candidates, "__init__", hopeful)
    assert plan_memory(graph, Quick(), Settings(budget=budget)).arena_bytes <= budget


def test_the_search_is_repeatable(graph, smallest):
    again = planner.compile(graph, budget="min")
    assert again.memory.buffers == smallest.memory.buffers
    assert again.memory.tiling == smallest.memory.tiling


def test_a_budget_that_cannot_be_met_says_what_was_reached_and_what_would_help(graph, smallest):
    with pytest.raises(BudgetError) as refusal:
        planner.compile(graph, budget=1000)
    memory, message = smallest.memory, str(refusal.value)
    assert f"takes {smallest.arena_bytes:,} bytes" in message
    assert memory.graph.nodes[memory.peak_step].label in message
    assert "--io caller" in message
    assert f"--budget {smallest.arena_bytes}" in message


def test_the_refusal_shortens_fused_names_and_blames_no_cap_that_was_not_met():
    builder = planner.Builder()
    result = builder.relu(builder.input("x", (64,)), name="net/Relu;net/BatchNorm;net/Conv2D")
    with pytest.raises(BudgetError) as refusal:
        planner.compile(builder.build(result), budget=8, max_recompute=0)
    assert "net/Relu;..." in str(refusal.value) and "Conv2D" not in str(refusal.value)
    assert "cap on" not in str(refusal.value) and "--max-recompute" not in str(refusal.value)


@pytest.mark.parametrize(
    ("costs", "words"),
    [
        ({"max_slowdown": 1.0}, "cap on run time"),
        ({"loops": False}, "(?s)cap on recomputation.*--max-recompute above 10%"),
    ],
)
def test_the_refusal_names_the_cap_that_stopped_the_search(graph, costs, words):
    class Capped(Quick):
        tiling = replace(Quick.tiling, **costs)

    with pytest.raises(BudgetError, match=words):
        plan_memory(graph, Capped(), Settings(budget=1000, max_recompute=0.1))


def test_without_tiling_a_budget_is_only_a_check(graph):
    untiled = planner.compile(graph).arena_bytes
    assert planner.compile(graph, budget="min", without=["tiling"]).arena_bytes == untiled
    with pytest.raises(BudgetError, match="--without tiling"):
        planner.compile(graph, budget=untiled - 1, without=["tiling"])


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_recomputation_keeps_to_its_cap(graph, share):
    class Recomputing(Quick):
        tiling = replace(Quick.tiling, loops=False)

    def products(each):
        return sum(n.multiply_accumulates for n in each.nodes)

    plan = plan_memory(graph, Recomputing(), Settings(budget="min", max_recompute=share))
    extra = products(plan.graph) - products(graph)
    assert extra == (plan.tiling.extra_multiply_accumulates if plan.tiling else 0)
    assert extra <= share * products(graph)
    assert extra > 0.1 * products(graph) or share <= 0.1


def test_a_targets_overhead_counts_against_the_budget(graph):
    class Free(Quick):
        tiling = replace(Quick.tiling, loops=False)

    class Taxed(Free):
        def overhead_bytes(self, graph):
            return 3000 * len(graph.nodes)

    free, taxed = (plan_memory(graph, each, Settings(budget="min")) for each in (Free(), Taxed()))
    size = taxed.arena_bytes + 3000 * len(taxed.steps)
    assert size < min(free.arena_bytes + 3000 * len(free.steps), taxed.tiling.untiled_bytes)
    with pytest.raises(BudgetError, match="for the runtime"):
        plan_memory(graph, Taxed(), Settings(budget=taxed.arena_bytes))


def test_no_node_is_made_that_the_target_lacks(graph):
    class NoSlices(Quick):
        def supports(self, node):
            return node.op.kind != "Slice"

    plan = plan_memory(graph, NoSlices(), Settings(budget="min"))
    assert "Slice" not in {node.op.kind for node in plan.graph.nodes}


@pytest.mark.parametrize("target", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
def test_attention_runs_by_head_and_row_block_and_the_mlp_by_columns(target):
    rows, heads = 256, 8
    graph = transformer_layer(rows, heads, depth=16)
    plan = planner.compile(graph, budget="min", target=target)
    # Less than the residual, queries, keys and values, or than the residual and one head's scores.
    residual = graph.inputs[0].type.nbytes
    assert plan.arena_bytes < min(4 * residual, 2 * residual + rows * rows * 4)
    assert "Nested" in {node.op.kind for each in plan.memory.graph.walk() for node in each.nodes}
    feeds = random_feeds(graph)
    assert_same_outputs(run_dirty(plan, feeds), evaluated(graph, feeds))


def test_a_graph_with_sub_graphs_is_tiled_around_them():
    def branch(op):
        inner = planner.Builder(type(op).__name__)
        return inner.build(inner.apply(op, inner.input("value", y.type.shape)))

    builder, y = convolutions()
    chosen = builder.apply(If(branch(Neg()), branch(Abs())), builder.input("flag", (), "bool"), y)
    graph = builder.build(chosen)
    plans = planner.compile(graph, budget="min"), planner.compile(graph)
    assert plans[0].arena_bytes < plans[1].arena_bytes / 2
    for flag in (True, False):
        feeds = {**random_feeds(graph), "flag": np.array(flag)}
        assert_same_outputs(*(run_dirty(plan, feeds) for plan in plans))


def test_the_search_reports_its_progress(graph):
    messages = []
    planner.compile(graph, budget="min", progress=messages.append)
    assert len({each for each in messages if each.startswith("tiling")}) > 2


def test_the_output_is_written_over_input_rows_that_are_finished_with():
    builder = planner.Builder()
    x = builder.input("x", (1, 4, 256, 16))
    weights = np.ones((4, 4, 3, 3), "float32")
    graph = builder.build(builder.conv(x, weights, padding=1))
    plan = plan_memory(graph, Quick(), Settings(budget="min"))
    assert plan.arena_bytes < 1.2 * x.type.nbytes


@pytest.mark.parametrize("is_int8", [False, True], ids=["float", "int8"])
def test_random_networks_are_never_worse_than_untiled(is_int8):
    tiled = 0
    for seed in range(4, 10):
        graph = RandomNetwork(seed, seed % 2 == 0, is_int8).build()
        plan, feeds = planner.compile(graph, budget="min", without=["search"]), random_feeds(graph)
        assert plan.arena_bytes <= planner.compile(graph, without=["search"]).arena_bytes
        assert_same_outputs(run_dirty(plan, feeds), evaluated(graph, feeds))
        tiled += plan.memory.tiling is not None
    assert tiled >= 3


def test_state_survives_tiling():
    builder = planner.Builder()
    x = builder.input("x", (1, 64, 16, 2))
    memory = builder.state("memory", np.ones(x.type.shape, "float32"))
    _, y = convolutions(builder=builder, x=builder.add(x, memory))
    builder.update(memory, y)
    graph = builder.build(builder.add(y, memory))
    plans = planner.compile(graph, budget="min"), planner.compile(graph)
    assert plans[0].arena_bytes < plans[1].arena_bytes / 2
    runtimes = [planner.Runtime(plan) for plan in plans]
    for seed in range(3):
        assert_same_outputs(*(runtime.run(random_feeds(graph, seed)) for runtime in runtimes))


def test_only_the_fixed_part_of_a_graph_with_bounded_dimensions_is_tiled():
    builder, y = convolutions()
    gains = builder.input("gains", (symbol("n", 1, 2), 1, 1, 1))
    graph = builder.build(builder.mul(y, gains))
    plans = planner.compile(graph, budget="min"), planner.compile(graph)
    assert plans[0].arena_bytes < plans[1].arena_bytes / 2
    for count in (1, 2):
        feeds = {"x": np.ones((1, 64, 16, 2), "float32"), "gains": np.ones((count, 1, 1, 1), "f")}
        assert_same_outputs(*(planner.Runtime(plan).run(feeds) for plan in plans))


def test_a_kept_tensor_can_be_read_after_a_tiled_run(graph):
    name = graph.nodes[1].results[0].name
    plans = planner.compile(graph, budget="min", keep=[name]), planner.compile(graph, keep=[name])
    assert plans[0].memory.tiling is not None
    runtimes = [planner.Runtime(plan) for plan in plans]
    for runtime in runtimes:
        runtime.run(random_feeds(graph))
    assert_same_outputs(*({name: runtime.read(name)} for runtime in runtimes))


def test_nothing_moves_past_an_opaque_node():
    builder, y = convolutions()
    middle = builder.apply(Opaque("Probe", (y.type,)), y)
    plan = planner.compile(builder.build(convolutions(builder=builder, x=middle)[1]), budget="min")
    regions = [node.tile.region if node.tile else None for node in plan.memory.graph.nodes]
    step = [node.op.kind for node in plan.memory.graph.nodes].index("Probe")
    assert set(regions[:step]) and set(regions[:step]).isdisjoint(set(regions[step:]) - {None})


def test_what_was_traded_is_saved_and_summarised(graph, smallest, tmp_path):
    smallest.save(tmp_path / "a.plan")
    loaded = planner.load(tmp_path / "a.plan")
    assert loaded.memory.tiling == smallest.memory.tiling
    feeds = random_feeds(graph)
    assert_same_outputs(run_dirty(loaded, feeds), evaluated(graph, feeds))
    (tmp_path / "a.ir").write_text(format_graph(graph))
    assert "region" in command("compile", tmp_path / "a.ir", "--budget", "min").out
    printed = json.loads(command("compile", tmp_path / "a.ir", "--budget", "min", "--json").out)
    assert printed["tiling"]["untiled_bytes"] == planner.compile(graph).arena_bytes
    assert printed["tiling"]["regions"][0]["pieces"] == smallest.memory.tiling.regions[0].pieces
    refused = command("compile", tmp_path / "a.ir", "--budget", "1KiB")
    assert refused.status == 1
    assert "smallest plan found" in refused.err
