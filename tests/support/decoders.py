"""A small decoder with a cache that goes in as `past.*` and comes out longer as `present.*`."""

import numpy as np

import planner
from ir.ops.movement import Range
from ir.ops.views import Broadcast

HEADS, SHARED, WIDTH = 2, 2, 8
STATE = {"past.*": "present.*"}


def decoder(most_tokens=4, capacity=10, layers=2):
    """Each head of keys and values serves `SHARED` heads of queries."""
    random, b = np.random.default_rng(0), planner.Builder()
    tokens = planner.bounded_dim("tokens", 1, most_tokens)
    past, size = planner.bounded_dim("past", 0, capacity), HEADS * SHARED * WIDTH
    total, outputs = past + tokens, {}

    def project(x, heads):
        weights = random.normal(0, 0.3, (size, heads * WIDTH)).astype(np.float32)
        return b.transpose(b.reshape(b.matmul(x, weights), (1, tokens, heads, WIDTH)), (0, 2, 1, 3))

    def cached(name, x):
        old = b.input(f"past.{name}", (1, HEADS, past, WIDTH))
        new = outputs[f"present.{name}"] = b.concat([old, project(x, HEADS)], 2)
        spread = Broadcast((1, HEADS, SHARED, total, WIDTH))
        repeated = b.apply(spread, b.reshape(new, (1, HEADS, 1, total, WIDTH)))
        return b.reshape(repeated, (1, HEADS * SHARED, total, WIDTH))

    mask, x = b.input("mask", (1, total)), b.input("x", (1, tokens, size))
    rows = b.reshape(b.apply(Range(tokens, past)), (tokens, 1))
    is_future = b.apply(planner.ops.Less(), rows, b.apply(Range(total)))
    bias = b.apply(planner.ops.Where(), is_future, b.constant(np.float32(-1e9)), mask)
    for layer in range(layers):
        keys = b.mul(b.transpose(cached(f"{layer}.key", x), (0, 1, 3, 2)), 0.35)
        shares = b.softmax(b.add(b.matmul(project(x, HEADS * SHARED), keys), bias))
        mixed = b.transpose(b.matmul(shares, cached(f"{layer}.value", x)), (0, 2, 1, 3))
        x = b.add(x, b.reshape(mixed, (1, tokens, size)))
    return b.build({"y": x, **outputs})


def decoded(graph, counts):
    """The feeds and the right result of each run, with the cache fed back by hand."""
    runtime, random = planner.Runtime(planner.compile(graph)), np.random.default_rng(1)
    names = [tensor.name for tensor in graph.inputs if tensor.name.startswith("past")]
    cache, length = dict.fromkeys(names, np.zeros((1, HEADS, 0, WIDTH), np.float32)), 0
    for count in counts:
        length += count
        feeds = {
            "mask": random.normal(size=(1, length)).astype(np.float32),
            "x": random.normal(size=(1, count, HEADS * SHARED * WIDTH)).astype(np.float32),
        }
        outputs = runtime.run(feeds | cache)
        cache = {name: outputs[name.replace("past", "present")] for name in names}
        yield feeds, outputs["y"], cache
