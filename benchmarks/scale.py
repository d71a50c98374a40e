"""How compile time grows with the number of nodes: `python -m benchmarks.scale`.

The peer of each large graph is the same graph at a tenth of its size, in the same run.
"""

import argparse
import random
import time

import planner


def chain(b, x, count):
    for index in range(count):
        x = b.softmax(x) if index % 2 else b.tanh(x)
    return x


def wide(b, x, count):
    return b.concat([b.tanh(b.softmax(x)) for _ in range(count // 2)])


def long_skips(b, x, count):
    """Every tensor of the first half is read again in the second, as in training."""
    rng, saved = random.Random(0), []
    for _ in range(count // 2):
        saved.append(x)
        x = b.softmax(x)
    for _ in range(count // 2):
        x = b.add(x, saved.pop(max(0, len(saved) - rng.randint(1, 50))))
    return x


def compile_seconds(shape, count):
    b = planner.Builder()
    graph = b.build(shape(b, b.input("x", (4, 64)), count))
    started = time.process_time()
    planner.compile(graph)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    count = parser.parse_args().nodes
    compile_seconds(chain, 10)
    print(f"| graph | {count // 10:,} nodes, s | {count:,} nodes, s | ratio |\n|-|-|-|-|")
    for shape in (chain, wide, long_skips):
        small, large = compile_seconds(shape, count // 10), compile_seconds(shape, count)
        name = shape.__name__.replace("_", " ")
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
