"""Any segment, divided in any way, computes what its nodes did: even if no search wants it."""

import os
import random

import pytest

import planner
from ir.ops.tiled import Ring, Tiled
from ir.text import format_graph, parse_graph
from ir.validate import validate
from passes.tile.chain import chains_to
from passes.tile.emit import with_loops
from passes.tile.segment import Segment, TileSize
from passes.tile.unrolled.emit import unrolled
from passes.tile.unrolled.timetable import timetable
from planner.runtime.check.compare import check
from tests.support.random_graphs import random_model
from tests.support.tiling import (
    RandomNetwork,
    Unrolling,
    assert_same_outputs,
    baseline,
    convolutions,
    evaluated,
    looped,
    random_feeds,
    random_loops,
    random_segments,
    run_dirty,
    transformer_layer,
)

SEEDS = int(os.environ.get("RANDOM_TILINGS", "12"))


def check_loops(graph, feeds, seed, target="numpy"):
    """Gives the number of nodes that ran in loops."""
    rng = random.Random(seed)
    try:
        plan = random_loops(graph, rng, target=target, io=rng.choice(["arena", "caller"]))
        assert_same_outputs(run_dirty(plan, feeds), evaluated(graph, feeds))
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return sum(len(body.nodes) for node in plan.memory.graph.nodes for body in node.bodies)


def check_unrolled(graph, feeds, seed, levels=1):
    rng, tiled = random.Random(seed), graph
    try:
        for _ in range(levels):
            tiled = unrolled(tiled, random_segments(baseline(tiled, Unrolling()), rng))
        validate(tiled)
        plan = planner.compile(tiled, io=rng.choice(["arena", "caller"]), without=["search"])
        assert_same_outputs(run_dirty(plan, feeds), evaluated(graph, feeds))
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return len(tiled.nodes) - len(graph.nodes)


@pytest.mark.parametrize("check_tiling", [check_loops, check_unrolled])
@pytest.mark.parametrize("is_int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "nhwc"])
def test_windowed_chains_give_the_same_results(channels_last, is_int8, check_tiling):
    graphs = (RandomNetwork(seed, channels_last, is_int8).build() for seed in range(SEEDS))
    added = [check_tiling(each, random_feeds(each), seed) for seed, each in enumerate(graphs)]
    assert sum(count > 0 for count in added) > 0.8 * SEEDS


@pytest.mark.slow
@pytest.mark.parametrize("is_int8", [False, True], ids=["float", "int8"])
def test_loops_give_the_same_results_in_c(is_int8):
    graphs = (
        RandomNetwork(seed, not is_int8 or seed % 2, is_int8).build() for seed in range(SEEDS)
    )
    added = [check_loops(each, random_feeds(each), seed, "c") for seed, each in enumerate(graphs)]
    assert sum(count > 0 for count in added) > 0.8 * SEEDS


@pytest.mark.parametrize("check_tiling", [check_loops, check_unrolled])
def test_graphs_full_of_views_give_the_same_results(check_tiling):
    added = 0
    for seed in range(SEEDS):
        model, feeds = random_model(seed)
        added += check_tiling(planner.compile(model, without=["reuse"]).memory.graph, feeds, seed)
    assert added > 2 * SEEDS


@pytest.mark.parametrize("seed", range(3))
def test_pieces_of_pieces_give_the_same_results(seed):
    graph = planner.compile(transformer_layer(rows=5, heads=3, depth=2)).memory.graph
    assert check_unrolled(graph, random_feeds(graph), seed, levels=2) > 0


def by_rows(target=None, recomputed=frozenset()):
    builder, y = convolutions(rows=12, layers=2)
    base = baseline(builder.build(y), target)
    chain = next(c for c in chains_to(base, 2) if c.members[2].axis == 1)
    return base, Segment(chain, 0, TileSize(3, 1 << 30, recomputed))


def loop_in(graph):
    (op,) = (node.op for node in graph.nodes if isinstance(node.op, Tiled))
    return op


def rows_computed(op):
    return [[pace.span(piece) for piece in range(pace.count)] for pace in reversed(op.paces)]


def test_a_loop_computes_each_row_once_and_keeps_two_from_trip_to_trip():
    base, segment = by_rows()
    op = loop_in(with_loops(base, [segment]))
    assert rows_computed(op) == [
        [(0, 4), (4, 8), (8, 12)],
        [(0, 1), (1, 5), (5, 9), (9, 12)],
        [(0, 2), (2, 6), (6, 10), (10, 12)],
    ]
    assert op.rings == (Ring(1, 2, 0, "late"), Ring(1, 2, 0, "late"), None)


def test_a_node_that_is_computed_again_keeps_nothing():
    base, segment = by_rows(recomputed=frozenset({1}))
    op = loop_in(with_loops(base, [segment]))
    assert rows_computed(op)[1] == [(0, 5), (3, 9), (7, 12)]
    assert op.rings[1].turns == "never"


def test_a_loop_survives_the_text_form():
    base, segment = by_rows()
    text = format_graph(with_loops(base, [segment]))
    assert format_graph(parse_graph(text)) == text
    assert loop_in(parse_graph(text)).rings[0] == Ring(1, 2, 0, "late")


def test_unrolled_pieces_compute_their_halos_again():
    _, segment = by_rows(Unrolling())
    entries = timetable(segment.chain, segment.tile_size)
    assert [list(zip(e.pieces.starts, e.pieces.stops, strict=True)) for e in entries] == [
        [(0, 4), (4, 8), (8, 12)],
        [(0, 5), (3, 9), (7, 12)],
        [(0, 6), (2, 10), (6, 12)],
    ]


def test_an_unrolled_region_keeps_its_result_and_marks_its_nodes():
    base, segment = by_rows(Unrolling())
    tiled = unrolled(base.graph, [segment])
    assert tiled.nodes[-1].results == base.graph.outputs
    assert {(node.tile.region, node.tile.piece) for node in tiled.nodes} == {(0, 0), (0, 1), (0, 2)}


def test_a_result_that_is_both_windowed_and_kept_exists_once():
    builder, y = convolutions(layers=1)
    wide = builder.nodes[0].results[0]

    def choose(base):
        chain = next(c for c in chains_to(base, 1) if c.members[1].axis == 1)
        return [Segment(chain, 0, TileSize(16, 1 << 30))]

    plan = looped(builder.build([wide, y]), choose)
    assert plan.arena_bytes < 1.5 * wide.type.nbytes
    check(plan)
