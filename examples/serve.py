"""Eight threads serve two models from a pool of two arenas, with one copy of the weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import planner


def perceptron(width):
    random = np.random.default_rng(width)
    graph = planner.Builder()
    x = graph.input("x", (64, 32))
    hidden = graph.relu(graph.matmul(x, random.normal(size=(32, width))))
    return graph.build({"y": graph.matmul(hidden, random.normal(size=(width, 4)))})


plans = [planner.compile(perceptron(width)) for width in (128, 512)]
pool = planner.ArenaPool(*plans, count=2)


def serve(worker):
    plan = plans[worker % 2]
    runtime = planner.Runtime(plan, arena=pool)  # Each run waits for a free arena.
    answers = [runtime.run(planner.seeded_feeds(plan, seed))["y"] for seed in range(20)]
    return float(np.sum(answers))


with ThreadPoolExecutor(8) as threads:
    print("totals:", [round(total) for total in threads.map(serve, range(8))])
print("arenas needed:", [plan.arena_bytes for plan in plans])
print("the pool:", pool.statistics)
