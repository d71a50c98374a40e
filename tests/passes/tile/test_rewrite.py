"""Any region, divided in any way, computes what its nodes did: whether or not a search wants it."""

import os
import random

import pytest

import planner
from ir.validate import validate
from passes.tile.chain import chains_to
from passes.tile.rewrite import Segment, rewrite
from passes.tile.timetable import TileSize, timetable
from tests.support.random_graphs import random_model
from tests.support.tiling import (
    RandomNetwork,
    assert_same_outputs,
    baseline,
    convolutions,
    evaluated,
    random_feeds,
    run_dirty,
    transformer_layer,
)

SEEDS = int(os.environ.get("RANDOM_TILINGS", "25"))


def random_regions(graph, rng):
    base, regions, sink = baseline(graph), [], len(graph.nodes) - 1
    while sink >= 0:
        chains = list(chains_to(base, sink))
        if chains:
            chain = rng.choice([*chains, max(chains, key=lambda each: len(each.members))])
            first = rng.choice([min(chain.members), rng.choice(list(chain.members))])
            tile_size = TileSize(rng.randint(2, 12), rng.choice([None, None, 1, 600, 1 << 30]))
            regions.append(Segment(chain, first, tile_size))
            sink = first
        sink -= 1
    return regions[::-1]


def check_tiling(graph, feeds, seed, levels=1):
    rng, tiled = random.Random(seed), graph
    try:
        for _ in range(levels):
            tiled = rewrite(tiled, random_regions(tiled, rng))
        validate(tiled)
        plan = planner.compile(tiled, io=rng.choice(["arena", "caller"]), without=["search"])
        assert_same_outputs(run_dirty(plan, feeds), evaluated(graph, feeds))
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return len(tiled.nodes) - len(graph.nodes)


@pytest.mark.parametrize("is_int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "nhwc"])
def test_windowed_chains_give_the_same_results(channels_last, is_int8):
    graphs = (RandomNetwork(seed, channels_last, is_int8).build() for seed in range(SEEDS))
    added = [check_tiling(each, random_feeds(each), seed) for seed, each in enumerate(graphs)]
    assert sum(count > 0 for count in added) > 0.9 * SEEDS


def test_graphs_full_of_views_give_the_same_results():
    added = 0
    for seed in range(SEEDS):
        model, feeds = random_model(seed)
        added += check_tiling(planner.compile(model, without=["reuse"]).memory.graph, feeds, seed)
    assert added > 10 * SEEDS


@pytest.mark.parametrize("seed", range(4))
def test_pieces_of_pieces_give_the_same_results(seed):
    graph = planner.compile(transformer_layer(rows=5, heads=3, depth=2)).memory.graph
    assert check_tiling(graph, random_feeds(graph), seed, levels=2) > 0


def by_rows(piece_bytes):
    builder, y = convolutions(rows=12, layers=2)
    graph = builder.build(y)
    chain = next(c for c in chains_to(baseline(graph), 2) if c.members[2].axis == 1)
    return graph, Segment(chain, 0, TileSize(3, piece_bytes))


def rows_computed(region):
    entries = timetable(region.chain, region.tile_size)
    return [list(zip(e.pieces.starts, e.pieces.stops, strict=True)) for e in entries]


def test_line_buffers_compute_each_row_once():
    assert rows_computed(by_rows(1 << 30)[1]) == [
        [(0, 4), (4, 8), (8, 12)],
        [(0, 5), (5, 9), (9, 12)],
        [(0, 6), (6, 10), (10, 12)],
    ]


def test_without_line_buffers_halos_are_computed_again():
    assert rows_computed(by_rows(None)[1]) == [
        [(0, 4), (4, 8), (8, 12)],
        [(0, 5), (3, 9), (7, 12)],
        [(0, 6), (2, 10), (6, 12)],
    ]


def test_a_region_keeps_its_result_and_marks_its_nodes():
    graph, region = by_rows(None)
    tiled = rewrite(graph, [region])
    assert tiled.nodes[-1].results == graph.outputs
    assert {(node.tile.region, node.tile.piece) for node in tiled.nodes} == {(0, 0), (0, 1), (0, 2)}


def test_a_result_that_is_both_windowed_and_kept_exists_once():
    builder, y = convolutions(layers=1)
    wide = builder.nodes[0].results[0]
    graph = builder.build([wide, y])
    chain = next(c for c in chains_to(baseline(graph), 1) if c.members[1].axis == 1)
    plan = planner.compile(rewrite(graph, [Segment(chain, 0, TileSize(16, 1 << 30))]))
    assert plan.arena_bytes < 1.5 * wide.type.nbytes
