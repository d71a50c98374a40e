import itertools
import random

from passes.memories.assignment import Item, assign
from passes.placement import Overlap
from passes.plan import PlannedBuffer, Role


def item(nbytes, lower, upper, traffic, memory=None):
    return Item(PlannedBuffer("", Role.ARENA, nbytes, 0, lower, upper), traffic, memory)


def cost(items, homes, capacities):
    for step, (memory, capacity) in itertools.product(range(9), enumerate(capacities)):
        held = (each for each, home in zip(items, homes, strict=True) if home == memory)
        if sum(each.bytes_at(step) for each in held) > capacity:
            return None
    return sum(home * each.traffic_bytes for each, home in zip(items, homes, strict=True))


def test_the_traffic_is_the_least_that_brute_force_finds():
    solved = 0
    for seed in range(60):
        rng = random.Random(seed)
        starts = [rng.randrange(5) for _ in range(6)]
        items = [
            item(rng.randint(1, 9), s, s + rng.randint(2, 4), rng.randint(1, 50)) for s in starts
        ]
        capacities = [rng.randint(4, 14) for _ in range(rng.randint(2, 3))]
        every = itertools.product(range(len(capacities)), repeat=len(items))
        costs = [c for homes in every if (c := cost(items, homes, capacities)) is not None]
        homes = assign(items, [], capacities)
        assert (homes and cost(items, homes, capacities)) == min(costs, default=None)
        solved += bool(costs)
    assert 15 < solved < 60


def test_a_buffer_stays_where_it_must():
    assert assign([item(4, 0, 2, 99, memory=1), item(4, 0, 1, 1)], [], [8, 8]) == [1, 0]
    assert assign([item(9, 0, 2, 1, memory=0)], [], [8, 99]) is None


def test_an_overlap_counts_only_within_one_memory():
    items = [item(10, 0, 2, 20), item(10, 1, 3, 20)]
    assert assign(items, [Overlap(1, 0, 2)], [12, 10]) == [0, 0]
    assert sorted(assign(items, [Overlap(1, 0, 3)], [12, 10])) == [0, 1]
