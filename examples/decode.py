"""Token-by-token decoding of a small transformer, whose KV cache is state updated in place."""

import numpy as np

import planner
from planner import ops

VOCABULARY, WIDTH, HEADS, LAYERS, CONTEXT = 256, 64, 4, 2, 256
DEPTH = WIDTH // HEADS


def seeded_weights():
    random = np.random.default_rng(0)
    shapes = {"tokens": (VOCABULARY, WIDTH), "positions": (CONTEXT, WIDTH)}
    shapes["logits"] = (WIDTH, VOCABULARY)
    for layer in range(LAYERS):
        shapes |= {f"{name}{layer}": (WIDTH, WIDTH) for name in ("query", "key", "value", "mix")}
        shapes |= {f"up{layer}": (WIDTH, 4 * WIDTH), f"down{layer}": (4 * WIDTH, WIDTH)}
    return {name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}


def normalised(graph, x):
    return graph.layer_norm(x, np.ones(WIDTH), np.zeros(WIDTH))


def attention(graph, x, position, hidden, weights, layer):
    def heads(name):
        return graph.reshape(graph.matmul(x, weights[f"{name}{layer}"]), (1, HEADS, 1, DEPTH))

    def cached(name):
        cache = graph.state(f"{name}s{layer}", np.zeros((1, HEADS, CONTEXT, DEPTH), np.float32))
        updated = graph.apply(ops.UpdateCache(axis=2), cache, heads(name), position)
        graph.update(cache, updated)
        return updated

    keys, values = cached("key"), cached("value")
    query = graph.mul(heads("query"), DEPTH**-0.5)
    scores = graph.matmul(query, graph.transpose(keys, (0, 1, 3, 2)))
    scores = graph.apply(ops.Where(), hidden, graph.constant(-np.inf), scores)
    mixed = graph.reshape(graph.matmul(graph.softmax(scores), values), (1, WIDTH))
    return graph.matmul(mixed, weights[f"mix{layer}"])


def decoder(weights):
    """One token in, and the next token's logits out."""
    graph = planner.Builder("decoder")
    token = graph.input("token", (1,), "int64")
    position = graph.state("position", np.zeros(1, np.int64))
    graph.update(position, graph.add(position, 1))
    hidden = graph.apply(ops.Greater(), graph.constant(np.arange(CONTEXT)), position)
    x = graph.add(
        graph.apply(ops.Gather(), graph.constant(weights["tokens"]), token),
        graph.apply(ops.Gather(), graph.constant(weights["positions"]), position),
    )
    for layer in range(LAYERS):
        x = graph.add(x, attention(graph, normalised(graph, x), position, hidden, weights, layer))
        wide = graph.gelu(graph.matmul(normalised(graph, x), weights[f"up{layer}"]))
        x = graph.add(x, graph.matmul(wide, weights[f"down{layer}"]))
    return graph.build({"logits": graph.matmul(normalised(graph, x), weights["logits"])})


def generate(runtime, token, count):
    tokens = []
    for _ in range(count):
        token = int(runtime.run({"token": [token]})["logits"].argmax())
        tokens.append(token)
    return tokens


if __name__ == "__main__":
    plan = planner.compile(decoder(seeded_weights()))
    print(f"{plan.state_bytes:,} bytes of state, and an arena of {plan.arena_bytes:,}")
    runtime = planner.Runtime(plan)
    *prompt, last = b"Once upon a time"
    for token in prompt:
        runtime.run({"token": [token]})
    after_prompt = runtime.read_state()
    print("generated:", generate(runtime, last, 12))
    runtime.set_state(after_prompt)
    print("and again:", generate(runtime, last, 12))
