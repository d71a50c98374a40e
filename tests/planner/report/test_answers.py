"""The model of the answers, against the plan that it describes."""

from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.names import brief
from passes.plan import Role
from planner.api.show import with_savings
from planner.report.findings import describe_change, describe_replan, findings, refusals_at_peak
from planner.report.from_plan import plan_report
from planner.report.model import Kind, Use
from planner.report.savings import measure_savings
from tests.support.graphs import graph
from tests.support.needs import need_data
from tests.support.random_control_flow import ControlFlowGraph
from tests.support.random_graphs import RandomGraph, random_model
from tests.support.reports import (
    branching_plan,
    fused_names_plan,
    image_plan,
    skip_plan,
    tiled_plan,
)


def entries_of(chart):
    return {entry.name: entry for entry in chart.entries}


def test_the_peak_and_what_keeps_each_buffer_alive():
    chart = plan_report(skip_plan()).main
    rows = {row.entry.name: row for row in chart.peak if not row.entry.is_temporary}
    assert chart.peak_step == 2
    assert {name: (row.nbytes, row.use) for name, row in rows.items()} == {
        "wide": (4096, Use.WRITTEN),
        "b": (1024, Use.READ),
        "a": (1024, Use.WAITING),
    }
    assert rows["a"].entry.keeper == "last read at step 4, by Sub d"
    assert "only waits is a (1.00 KiB)" in findings(chart)[1]
    assert entries_of(chart)["flat"].keeper == "an output, read after the run"
    (refused,) = refusals_at_peak(chart)
    assert refused.sentence == "b is not written over a"
    assert refused.refusal == "a is read later, by Sub d at step 4"


def test_kinds_say_how_a_tensor_came_by_its_bytes():
    kinds = {name: e.kind for name, e in entries_of(plan_report(skip_plan()).main).items()}
    expected = {"x": "boundary", "a": "in-place", "b": "tensor", "d": "in-place", "flat": "view"}
    assert expected.items() <= kinds.items()


def test_a_concat_result_is_a_staircase():
    body = "a = MatMul(x, x)  b = MatMul(a, x)  y = Concat(a, b, axis=0)  return y"
    chart = plan_report(planner.compile(graph("x: float32[8,8]", body))).main
    entries = entries_of(chart)
    runs = chart.blocks[entries["y"].block].runs
    assert [(run.lower, run.upper, run.stop - run.start) for run in runs] == [
        (0, 1, 256),
        (1, 3, 512),
    ]
    assert entries["a"].kind is entries["b"].kind is Kind.CONCAT


def test_state_and_sub_graphs():
    report = plan_report(branching_plan())
    assert [chart.name for chart in report.charts] == ["whole model", "If y: yes", "If y: no"]
    assert report.main.operations[0].bodies == (1, 2)
    assert entries_of(report.main)["total"].kind is Kind.STATE
    assert "total" not in [row.entry.name for row in report.main.peak]
    assert entries_of(report.charts[1])["inner"].source == "inner"


def test_a_loop_has_a_chart_in_which_a_tensor_takes_only_its_ring():
    whole, trip = plan_report(tiled_plan()).charts
    (tile,) = whole.tiles
    assert whole.operations[tile.lower].bodies == (1,)
    wide = next(entry for entry in trip.entries if entry.name == "wide")
    assert wide.source == "wide" and "positions of axis" in wide.keeper
    assert wide.offset + wide.nbytes <= trip.arena_bytes < 256 * 128 * 4 / 2


def check_against_bytes(chart, memory):
    """The curve is the number of distinct bytes that the live rows cover."""
    for step in range(len(chart.operations)):
        covered = np.zeros(chart.arena_bytes, bool)
        for row in chart.live_at(step):
            covered[row.offset : row.offset + row.nbytes] = True
        assert covered.sum() == chart.needed_at(step) <= chart.peak_bytes
    tensors = [entry for entry in chart.entries if not entry.is_temporary]
    for entry in tensors:
        tensor = memory.graph.tensors[entry.name]
        buffer = memory.buffer_of(tensor)
        if buffer.role is Role.ARENA:
            assert entry.offset == memory.address(tensor)
        for run in entry.runs:
            start, stop = buffer.taken_at(run.lower)
            assert start <= run.start < run.stop <= stop
        # Two tensors of a lane meet only at the operator that reads one and writes the other.
        later = [other for other in tensors[tensors.index(entry) + 1 :] if other.lane == entry.lane]
        assert all(other.lower >= entry.upper - 1 for other in later)


@pytest.mark.parametrize("kind", [RandomGraph, ControlFlowGraph])
def test_random_plans_are_described_truly(kind):
    for seed in range(25):
        plan = planner.compile(random_model(seed, kind)[0], io=("arena", "caller")[seed % 2])
        report = plan_report(plan)
        check_against_bytes(report.main, plan.memory)
        assert all(findings(chart) for chart in report.charts)


def test_overlapped_bytes_count_once():
    plan = planner.compile(need_data("tflite/vww.tflite"), target="tflm-reference")
    chart = plan_report(plan).main
    check_against_bytes(chart, plan.memory)
    assert sum(row.nbytes for row in chart.peak) > plan.arena_bytes >= chart.peak_bytes
    assert "that overlap" in findings(chart)[0]


def test_scratch_that_fills_idle_room_is_not_the_peak():
    builder = planner.Builder()
    x = builder.input("x", (1, 4, 32, 32))
    y = builder.conv(x, np.ones((4, 4, 3, 3), np.float32), name="early")
    z = builder.matmul(y, np.ones((30, 256), np.float32), name="late")
    plan = planner.compile(builder.build(z))
    scratch = plan.memory.buffers[plan.memory.steps[0].scratch]
    assert scratch.spare_bytes > 0 and plan.memory.peak_step == 1
    assert plan.memory.needed_bytes[0] == plan.memory.live_bytes[0] - scratch.spare_bytes


def test_what_is_on_the_heap_is_said():
    plan = planner.compile(graph("words: string[2]", "return words"))
    assert "not counted in the arena: words." in findings(plan_report(plan).main)[-1]


def savings_of(plan):
    savings = with_savings(plan_report(plan), plan, None).savings
    return {row.flags: row for row in (*savings.techniques, *savings.options)}


def test_savings_are_those_of_real_plans():
    plan = skip_plan()
    rows = savings_of(plan)
    assert "--without fusion" not in rows
    for technique in ("liveness", "in-place", "views", "concat", "overlap"):
        other = planner.compile(plan, without=["fusion", technique])
        assert rows[f"--without {technique}"].arena_bytes == other.arena_bytes
    assert rows["--without liveness"].change_bytes > 0
    assert rows["--io caller"].arena_bytes == planner.compile(plan, io="caller").arena_bytes
    assert rows["--budget min"].arena_bytes == planner.compile(plan, budget="min").arena_bytes
    assert rows["no --without"].arena_bytes == planner.compile(plan, without=[]).arena_bytes


def test_a_tiled_plan_is_compared_with_the_untiled_one():
    plan = tiled_plan()
    untiled = planner.compile(plan.model.graph)
    rows = savings_of(plan)
    assert rows["--without tiling"].change_bytes == untiled.arena_bytes - plan.arena_bytes > 0
    assert rows["--without search"].change_bytes == 0


def test_no_needless_replan_is_made_and_a_refused_one_is_reported():
    plan, asked = skip_plan(io="caller"), []

    def refuse(options, progress):
        asked.append(options)
        raise planner.BudgetError("it does not fit")

    smallest = replace(plan, options=replace(plan.options, budget="min"))
    savings = measure_savings(smallest, refuse, print)
    turned_off = {str(technique) for options in asked for technique in options.without}
    assert "liveness" in turned_off and not turned_off & {"concat", "overlap"}
    assert all(options.io == "caller" for options in asked)
    assert {(row.arena_bytes, row.note) for row in savings.used} == {(None, "it does not fit")}


def test_wording():
    changes = [describe_change(*pair) for pair in [(8, 8), (8, 2), (1000, 1025), (4, 10), (0, 5)]]
    assert changes == ["the same", "-75%", "+2.5%", "2.5x", "+5 B"]
    assert brief("net/Relu;net/BatchNorm;net/Conv2D[0:4] is a;b") == "net/Relu;...[0:4] is a;b"


def test_a_shortened_name_can_be_kept_unless_it_fits_several():
    builder, fused = planner.Builder(), ";net/BatchNorm;net/Conv2D"
    value = builder.input("x", (4,))
    for name in (f"a{fused}", f"b{fused}1", f"b{fused}2", "y"):
        value = builder.sigmoid(value, name=name)
    source = builder.build(value)
    kept = planner.compile(source, keep=["a;..."]).memory.graph.kept
    assert [tensor.name for tensor in kept] == [f"a{fused}"]
    with pytest.raises(planner.InputError, match=r"fits several tensors.*b;\.\.\.Conv2D1"):
        planner.compile(source, keep=["b;..."])
    kept = planner.compile(source, keep=["b;...Conv2D2"]).memory.graph.kept
    assert [tensor.name for tensor in kept] == [f"b{fused}2"]


def test_every_name_as_it_is_printed_is_distinct_and_can_be_kept():
    plan = fused_names_plan()
    labels = {e.label: e.name for e in plan_report(plan).main.entries if not e.is_temporary}
    twins = [f"split;...Conv2D{number}" for number in (1, 2, 12)]
    assert list(labels) == ["x", "net/Relu;...", *twins]
    for label in list(labels)[:-1]:
        (kept,) = planner.compile(plan, keep=[label]).memory.graph.kept
        assert kept.name == labels[label]


@pytest.mark.parametrize("target", ["numpy", "c", "tflm"])
def test_every_tensor_of_a_real_model_has_its_own_label_and_a_word_on_sharing(target):
    chart = plan_report(planner.compile(need_data("tflite/rnnoise.tflite"), target=target)).main
    assert len({entry.label for entry in chart.entries}) == len(chart.entries)
    for index, entry in enumerate(chart.entries):
        if entry.producer is not None and entry.kind is Kind.TENSOR:
            assert entry.unshared or any(s.step == entry.producer for s in chart.shares_of(index))


def test_why_a_share_was_never_tried():
    entries = entries_of(plan_report(planner.compile(skip_plan(), without=["reuse"])).main)
    assert "--without turned off in-place" in entries["a"].unshared
    assert entries["flat"].unshared.startswith("--without turned off views")
    entries = entries_of(plan_report(skip_plan()).main)
    assert "MatMul kernel can't write over its operands" in entries["wide"].unshared
    assert entries["a"].unshared == entries["b"].unshared == ""


def test_a_row_says_when_its_numbers_are_the_buffers():
    body = "a = MatMul(x, x)  b = MatMul(a, x)  y = Concat(a, b, axis=0)  return y"
    chart = plan_report(planner.compile(graph("x: float32[8,8]", body))).main
    rows = {row.label: row.nbytes for row in chart.live_at(1)}
    assert (rows["x"], rows["buffer of b"], entries_of(chart)["b"].nbytes) == (256, 512, 256)


def test_a_tiled_plan_says_what_tiling_cost_without_any_replan():
    plan = image_plan(budget="min")
    (cost,) = plan_report(plan).costs
    assert f"{plan.memory.tiling.estimated_slowdown:.2f}x the untiled time" in cost


def test_moving_bytes_to_the_caller_is_not_called_a_saving():
    plan = image_plan(budget="min")
    rows, ends = savings_of(plan), 4 * (4 * 48 * 16 + 44 * 12)
    caller = rows["--io caller"]
    assert caller.change_bytes < 0 <= caller.total_change_bytes == caller.change_bytes + ends
    assert not describe_replan(caller).startswith("-") and "14.06 KiB" in caller.note
    assert rows["--io stream"].total_change_bytes < 0 and "14.06 KiB" in rows["--io stream"].note


@pytest.mark.parametrize("options", [{}, {"budget": 30_000}, {"io": "stream"}])
def test_each_point_of_the_curve_is_the_plan_that_its_option_gives(options):
    plan = image_plan(**options)
    points = with_savings(plan_report(plan), plan, None).savings.budgets
    assert len(points) > 2 and sum(point.is_this_plan for point in points) == 1
    sizes = [point.total_bytes for point in points]
    assert sizes == sorted(sizes, reverse=True) and points[0].estimated_slowdown == 1
    for point in points:
        flag, value = point.flags.split()
        typed = {"--budget": {"budget": value}, "--without": {"without": [value]}, "no": {}}[flag]
        again = planner.compile(plan.model.graph, io=plan.options.io, **typed)
        assert again.arena_bytes == point.total_bytes
