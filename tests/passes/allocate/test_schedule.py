import random
from dataclasses import replace

import networkx as nx
import numpy as np

import planner
from examples.networks import branchy_network
from ir.build.layers import Builder
from passes.allocate.search import arrange, scheduled
from passes.settings import Settings
from tests.support.graphs import Permissive, graph, planned
from tests.support.random_graphs import random_model


def small_graph(seed):
    """Products of many sizes, with in-place sums, views and scratch."""
    rng, b = random.Random(seed), Builder()
    tensors = [b.input("x", (1, rng.randint(1, 9)))]
    for _ in range(rng.randint(4, 7)):
        x, roll = rng.choice(tensors), rng.random()
        if roll < 0.55:
            tensors.append(b.matmul(x, np.ones((x.type.shape[1], rng.choice([1, 2, 8, 20])))))
        elif roll < 0.9:
            tensors.append(b.add(x, rng.choice([t for t in tensors if t.type == x.type])))
        else:
            tensors.append(b.reshape(x, x.type.shape))
    read = {operand for node in b.nodes for operand in node.operands}
    return b.build([tensor for tensor in tensors if tensor not in read])


def every_order(source):
    edges = nx.DiGraph()
    edges.add_nodes_from(range(len(source.nodes)))
    for step, node in enumerate(source.nodes):
        edges.add_edges_from(
            (source.producers[t], step) for t in node.operands if t in source.producers
        )
    for order in nx.all_topological_sorts(edges):
        yield replace(source, nodes=tuple(source.nodes[step] for step in order))


def test_the_order_equals_brute_force_on_small_graphs():
    target, settings = Permissive(MatMul={"scratch_bytes": 12}), Settings()
    improved = 0
    for seed in range(80):
        source = small_graph(seed)
        peaks = [arrange(each, target, settings).lower_bound_bytes for each in every_order(source)]
        found = arrange(scheduled(source, target, settings), target, settings).lower_bound_bytes
        assert found == min(peaks), seed
        improved += found < arrange(source, target, settings).lower_bound_bytes
    assert improved >= 10


def test_reordering_wins_on_a_branchy_network():
    network = branchy_network()
    given = planner.compile(network, without=["reorder"]).arena_bytes
    assert planner.compile(network).arena_bytes <= 0.7 * given


def test_the_order_is_never_worse_than_the_files():
    for seed in range(60):
        model, _ = random_model(seed)
        given = planner.compile(model, without=["reorder"]).arena_bytes
        assert planner.compile(model).arena_bytes <= given, seed


def test_a_graph_wider_than_the_search_window_is_still_reordered():
    wide = "\n".join(f"a{i} = Softmax(x, axis=0)" for i in range(600))
    narrow = "\n".join(f'r{i} = Reduce(a{i}, reduction="sum", axes=[0])' for i in range(600))
    outputs = ", ".join(f"r{i}" for i in range(600))
    plan = planned(graph("x: float32[1000]", f"{wide}\n{narrow}\nreturn {outputs}"))
    assert plan.arena_bytes <= 2 * 4000 + 600 * 4


def test_an_order_that_cannot_be_improved_is_kept():
    source = graph("x: float32[4]", "a = Softmax(x, axis=0)  b = Neg(x)  y = Add(a, b)  return y")
    assert planned(source).graph.nodes == source.nodes
