"""The report of a plan for several memories."""

import json
import re

import pytest

import planner
from passes.plan import Role
from planner.report.from_plan import plan_report
from planner.report.model import Kind
from tests.support.graphs import graph
from tests.support.reports import memories_plan, rings_in_memories_plan, saved
from tests.support.runs import command


def reasons(plan):
    chart = plan_report(plan).main
    return {e.name: (chart.memory_of(e), chart.blocks[e.block].reason) for e in chart.entries}


def test_offsets_count_from_the_start_of_their_memory():
    plan = memories_plan()
    chart, memory = plan_report(plan).main, plan.memory
    figures = [(each.name, each.stop, each.traffic_bytes) for each in chart.maps]
    assert figures == [(each.name, each.nbytes, each.traffic_bytes) for each in plan.memories]
    for block, buffer in zip(chart.blocks, memory.buffers, strict=True):
        assert block.memory == buffer.memory
        assert all(run.start == memory.offset_in_part(buffer) for run in block.runs)
    for index, each in enumerate(chart.maps):
        assert each.traffic_bytes == sum(b.traffic_bytes for b in chart.blocks if b.memory == index)


def test_a_ring_lies_within_its_part_of_the_loops_arena():
    plan = rings_in_memories_plan()
    whole, *loops = plan_report(plan).charts
    rings = 0
    for step, planned in enumerate(plan.memory.steps):
        for index, body in zip(whole.operations[step].bodies, planned.bodies, strict=True):
            for block, buffer in zip(loops[index - 1].blocks, body.buffers, strict=True):
                if buffer.role is Role.ARENA and block.runs:
                    outer = whole.blocks[planned.body_buffers[buffer.memory]]
                    assert (block.memory, block.reason) == (outer.memory, outer.reason)
                    assert outer.runs[0].start <= block.runs[0].start < outer.runs[0].stop
            rings += sum(entry.kind is Kind.RING for entry in loops[index - 1].entries)
    assert rings


def test_why_each_tensor_is_in_its_memory():
    found = reasons(memories_plan(2048))
    assert found["b"] == ("dtcm", "that is the fastest memory")
    assert found["wide"] == ("sram", "its buffer, 4.00 KiB, is too large for dtcm, with 2.00 KiB")
    placed = planner.compile(memories_plan(8192), place={"x": "sram"})
    assert reasons(placed)["x"] == ("sram", "--place put x there")


def test_a_full_memory_is_named_with_the_step_and_what_it_holds():
    source = graph("x: float32[16,16]", "y = MatMul(x, x)  return y")
    sizes = {"dtcm": 1536, "sram": 8192}
    plan = planner.compile(source, memories=sizes, place={"x": "dtcm"}, without=["tiling"])
    assert reasons(plan)["y"] == (
        "sram",
        "at step 0 (MatMul y) its buffer takes 1.00 KiB, and dtcm has 512 B free: "
        "it holds x (1.00 KiB)",
    )


def test_explain_draws_each_memory_and_names_a_tensors(tmp_path):
    path = saved(memories_plan(2048), tmp_path)
    out = command("explain", path, "--no-replan").out
    assert re.search(r"dtcm: .* of 2.00 KiB; traffic", out) and out.count("--^--") == 2
    assert "sram, because its buffer" in command("explain", path, "wide").out
    tensor = json.loads(command("explain", path, "wide", "--json").out)["tensor"]
    assert (tensor["memory"], tensor["traffic_bytes"]) == ("sram", 8192)
    live = json.loads(command("explain", path, "--no-replan", "--json").out)["live"]
    assert {row["memory"] for row in live} == {"dtcm", "sram"}


@pytest.mark.parametrize("fast", [0, 2048, 65536])
def test_the_picture_captions_every_memory_even_an_empty_one(fast, tmp_path):
    planner.show(memories_plan(fast), tmp_path / "map.svg")
    text = (tmp_path / "map.svg").read_text()
    assert re.findall(r">(\w+): [^<]*; traffic", text) == ["dtcm", "sram"]
    assert text.count("wide: 4,096 bytes") == 1
