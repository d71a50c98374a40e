"""A loop's size doesn't depend on its trips, and the verifier proves each of them."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

import planner
from ir.errors import BudgetError, GraphError, UnsupportedError, VerificationError
from ir.ops.movement import Pad
from ir.ops.sampling import Resize
from ir.ops.tiled import Tiled
from ir.text import format_graph, parse_graph
from passes.verify import loops as proof
from passes.verify import verify
from planner.runtime.check.compare import check
from planner.targets.c.generate import model_files
from tests.support.needs import need_data
from tests.support.runs import command
from tests.support.tiling import (
    RandomNetwork,
    assert_same_outputs,
    convolutions,
    evaluated,
    random_feeds,
    random_loops,
    run_dirty,
    signal_filter,
    transformer_layer,
)

SEEDS = int(os.environ.get("RANDOM_TILINGS", "6"))


def loops(plan):
    return [node.op for node in plan.memory.graph.nodes if isinstance(node.op, Tiled)]


def test_a_million_samples_take_the_arena_the_code_and_the_proof_of_a_few(monkeypatch):
    sampled, telling = [], proof._Proof._telling_trips

    def counted(self):
        sampled.append(len(trips := telling(self)))
        return trips

    monkeypatch.setattr(proof._Proof, "_telling_trips", counted)
    plans = [
        planner.compile(signal_filter(samples), target="c", io="caller", budget="min")
        for samples in (256, 4096, 65536, 1_000_000)
    ]
    assert len({plan.arena_bytes for plan in plans}) == 1 and plans[0].arena_bytes < 2944
    assert loops(plans[-1])[0].trips > 100_000 and max(sampled) < 100
    lengths = [len(model_files(plan.memory, "model")["model.c"]) for plan in plans]
    assert max(lengths) < 1.1 * min(lengths)


def test_unrelated_nodes_do_not_shorten_a_chain():
    def smallest(others):
        builder, y = convolutions(rows=128, layers=47, channels=8)
        tiny = builder.input("tiny", (1,))
        for _ in range(others):
            tiny = builder.softmax(tiny)
        return planner.compile(builder.build([y, tiny]), target="c", budget="min", io="caller")

    alone, among = smallest(1), smallest(500)
    assert among.arena_bytes <= alone.arena_bytes + 16
    assert len(loops(among)[0].body.nodes) == len(loops(alone)[0].body.nodes)


def test_a_cheap_expansion_is_computed_again_only_if_that_is_allowed():
    builder, numbers = planner.Builder(), np.random.default_rng(0)
    x = builder.input("x", (1, 64, 32, 4))
    for _ in range(3):
        for shape, groups in (((48, 1, 1, 4), 1), ((48, 3, 3, 1), 48), ((4, 1, 1, 48), 1)):
            weights = (numbers.normal(size=shape) / 4).astype("float32")
            x = builder.conv(x, weights, padding=shape[1] // 2, groups=groups, channels_last=True)
    graph = builder.build(x)
    options = {"budget": "min", "io": "caller", "max_slowdown": 1e6}
    once, again = (planner.compile(graph, max_recompute=share, **options) for share in (0, 1))
    assert again.arena_bytes < 0.7 * once.arena_bytes
    products = (
        n.op.multiply_accumulates(n.operand_types, n.result_types) for n in again.memory.graph.nodes
    )
    tiling = again.memory.tiling
    assert sum(products) == tiling.untiled_multiply_accumulates + tiling.extra_multiply_accumulates
    assert once.memory.tiling.extra_multiply_accumulates == 0 < tiling.extra_multiply_accumulates
    check(again)


def between_convolutions(op):
    builder, _ = convolutions(layers=1, channels=8)
    middle = builder.apply(op, builder.nodes[0].results[0], name="middle")
    return builder.build(convolutions(builder=builder, x=middle, layers=0)[1])


@pytest.mark.parametrize(
    "op",
    [
        Resize((1, 2), (128, 32), "linear"),
        Resize((1, 2), (128, 32), "linear", "align_corners"),
        Pad((0, 2, 2, 0), (0, 2, 2, 0), "reflect"),
    ],
    ids=["half_pixel", "align_corners", "reflect"],
)
def test_linear_resizes_and_mirrored_padding_tile_by_rows(op):
    plan = planner.compile(between_convolutions(op), budget="min", io="caller", max_slowdown=1e6)
    (loop,) = loops(plan)
    assert op in [node.op for node in loop.body.nodes]
    assert plan.arena_bytes < plan.memory.tiling.untiled_bytes / 4
    assert check(plan).tensors == 3


def test_a_refusal_names_the_operator_that_blocks_tiling():
    crop = Resize((1, 2), (256, 32), "linear", "tf_crop_and_resize", region=((0.0, 1.0),) * 2)
    with pytest.raises(BudgetError, match="Resize middle blocks tiling"):
        planner.compile(between_convolutions(crop), budget=1000, io="caller", max_recompute=0)


def test_the_cap_on_time_can_be_lowered_and_lifted(tmp_path):
    builder, y = convolutions(rows=512)
    (tmp_path / "a.graph").write_text(format_graph(graph := builder.build(y)))
    plans = [planner.compile(graph, budget="min", io="caller", max_slowdown=c) for c in (2, np.inf)]
    assert (
        plans[0].memory.tiling.estimated_slowdown <= 2 < plans[1].memory.tiling.estimated_slowdown
    )
    given = ("compile", tmp_path / "a.graph", "--io", "caller", "--budget", plans[1].arena_bytes)
    assert "a --max-slowdown above 1.6, or none" in command(*given).err
    assert command(*given, "--max-slowdown", "none", "-o", tmp_path / "a.plan").status == 0
    assert planner.load(tmp_path / "a.plan").options == replace(plans[1].options, budget=given[-1])
    assert "not a factor" in command(*given, "--max-slowdown", "0.5").err


def test_turning_reordering_off_does_not_win():
    model = need_data("cases/reorder_worse.onnx")
    sizes = [planner.compile(model, budget="min", without=w).arena_bytes for w in ([], ["reorder"])]
    assert sizes[0] <= sizes[1]


def test_a_graph_that_is_tiled_already_is_refused():
    builder, y = convolutions()
    text = format_graph(planner.compile(builder.build(y), budget="min").memory.graph)
    with pytest.raises(UnsupportedError, match="already tiled"):
        planner.compile(parse_graph(text))


def spoiled(memory, rng):
    """With one number of a loop, or the place of one buffer, changed a little."""
    index = rng.choice([index for index, step in enumerate(memory.steps) if step.bodies])
    node, step = memory.graph.nodes[index], memory.steps[index]
    op, (body,) = node.op, step.bodies

    def nudged(records, names, amounts=(-2, -1, 1, 2)):
        at = rng.choice([at for at, each in enumerate(records) if each] or [None])
        if at is None:
            return records
        name = rng.choice(names)
        value = getattr(records[at], name)
        value = (
            rng.choice(["never", "late", "early"])
            if name == "turns"
            else value + rng.choice(amounts)
        )
        return (*records[:at], replace(records[at], **{name: value}), *records[at + 1 :])

    match rng.randrange(4):
        case 0:
            op = replace(op, paces=nudged(op.paces, ["delay", "second", "again", "count", "every"]))
        case 1:
            op = replace(op, rings=nudged(op.rings, ["pieces", "before", "after", "turns"]))
        case 2:
            body = replace(body, buffers=nudged(body.buffers, ["offset"], (-256, -64, 64, 256)))
        case 3:
            memory = replace(memory, buffers=nudged(memory.buffers, ["offset"], (-256, -64, 64)))
    nodes, steps = list(memory.graph.nodes), list(memory.steps)
    nodes[index], steps[index] = replace(node, op=op), replace(step, bodies=(body,))
    return replace(memory, graph=replace(memory.graph, nodes=tuple(nodes)), steps=tuple(steps))


def test_a_spoiled_loop_is_refused_unless_it_still_computes_the_right_results():
    refused = 0
    for seed in range(SEEDS):
        rng, graph = random.Random(seed), RandomNetwork(seed, seed % 2 == 0, False).build()
        plan, feeds = random_loops(graph, rng), random_feeds(graph)
        expected = evaluated(graph, feeds)
        for _ in range(30 if loops(plan) else 0):
            memory = spoiled(plan.memory, rng)
            try:
                verify(memory, plan.bound_target)
            except (VerificationError, GraphError):
                refused += 1
                continue
            assert_same_outputs(run_dirty(replace(plan, memory=memory), feeds), expected)
    assert refused > 10 * SEEDS


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_piece_may_trail_its_operand_but_not_get_ahead_of_it(target):
    model = (
        transformer_layer(64, 4) if target == "numpy" else need_data("cases/slow_when_tiled.tflite")
    )
    plan = planner.compile(model, budget="min", target=target, max_slowdown=50)
    memory = plan.memory
    overlaps = [
        (index, body, body.views[node.results[0].name].buffer, body.buffer_of(operand))
        for index, step in enumerate(memory.steps)
        for body in step.bodies
        for node in body.graph.nodes
        if node.op.kind in ("Nested", "Conv")
        for operand in node.operands[:1]
        for own, other in [(body.buffer_of(node.results[0]), body.buffer_of(operand))]
        if own.role == other.role == "arena"
        and own.offset <= other.offset < own.offset + own.nbytes
    ]
    index, body, own, other = overlaps[0]
    buffers = list(body.buffers)
    buffers[own] = replace(buffers[own], offset=other.offset + 64)
    steps = list(memory.steps)
    steps[index] = replace(steps[index], bodies=(replace(body, buffers=tuple(buffers)),))
    with pytest.raises(VerificationError, match=r"overwrite|outside"):
        verify(replace(memory, steps=tuple(steps)), plan.bound_target)


def test_a_result_that_catches_up_with_its_operand_only_in_the_last_trips_is_refused():
    builder = planner.Builder()
    x = builder.input("x", (1, 20_000, 8))
    y = builder.conv(x, np.ones((9, 3, 8), "float32"), padding=1, channels_last=True, name="y")
    plan = planner.compile(builder.build(y), budget="min", max_slowdown=50)
    memory, index = plan.memory, plan.memory.views["x"].buffer
    assert plan.arena_bytes < 1.1 * y.type.nbytes and loops(plan)[0].trips > 100
    buffers = list(memory.buffers)
    buffers[index] = replace(buffers[index], offset=buffers[index].offset - 128)
    with pytest.raises(VerificationError, match=r"in trip \d{3,}, which overwrites x"):
        verify(replace(memory, buffers=tuple(buffers)), plan.bound_target)
