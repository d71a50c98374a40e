"""Seeded placement problems, and slow but obvious ways to check and to solve them."""

import random
from itertools import combinations, permutations

from passes.placement import Buffer, Gap, Overlap


def bytes_taken(buffer, time, offset):
    if not buffer.lower <= time < buffer.upper:
        return set()
    low, high = 0, buffer.size
    for gap in buffer.gaps:
        if gap.lower <= time < gap.upper:
            low, high = gap.window or (0, 0)
    return set(range(offset + low, offset + high))


def clash(buffers, overlaps, offsets, i, j):
    if any(
        {o.below, o.above} == {i, j} and offsets[o.above] >= offsets[o.below] + o.lead
        for o in overlaps
    ):
        return False
    a, b = buffers[i], buffers[j]
    return any(
        bytes_taken(a, time, offsets[i]) & bytes_taken(b, time, offsets[j])
        for time in range(max(a.lower, b.lower), min(a.upper, b.upper))
    )


def is_valid(buffers, offsets, overlaps=()):
    return all(
        offset >= 0 and offset % buffer.alignment == 0 and buffer.offset in (None, offset)
        for buffer, offset in zip(buffers, offsets, strict=True)
    ) and not any(
        clash(buffers, overlaps, offsets, i, j) for i, j in combinations(range(len(buffers)), 2)
    )


def fits_by_brute_force(buffers, overlaps, capacity):
    """Tries every offset of every buffer."""
    clashes = {
        (i, j): {
            distance
            for distance in range(-buffers[j].size, buffers[i].size + 1)
            if clash(buffers, overlaps, {i: 0, j: distance}, i, j)
        }
        for i, j in permutations(range(len(buffers)), 2)
    }

    def can_place(options):
        if not options:
            return True
        i = min(options, key=lambda each: len(options[each]))
        others = [j for j in options if j != i]
        return any(
            can_place({j: [x for x in options[j] if x - at not in clashes[i, j]] for j in others})
            for at in options[i]
        )

    return can_place(
        {
            i: [x for x in range(0, capacity - b.size + 1, b.alignment) if b.offset in (None, x)]
            for i, b in enumerate(buffers)
        }
    )


def random_problem(seed, most=6):
    """Buffers and overlaps. The seed's low bits turn on alignment, pins, gaps and overlaps."""
    rng = random.Random(seed)
    aligned, pinned, gapped, overlapping = (seed >> bit & 1 for bit in range(4))
    unit = rng.choice([1, 1, 2])
    buffers = []
    for index in range(rng.randint(2, most)):
        lower = rng.randint(-1, most - 2)
        upper, size = lower + rng.choice([0, 1, 2, 2, 3, 3, 4, 7]), rng.randint(0, 4)
        alignment = rng.choice([1, 2, 3, 4]) if aligned else 1
        pin = alignment * rng.randint(0, 4) if pinned and rng.random() < 0.25 else None
        gaps = [
            Gap(time, time + 1, tuple(sorted(unit * rng.randint(0, size) for _ in range(2))))
            for time in range(lower, upper)
            if gapped and rng.random() < 0.4
        ]
        buffers.append(Buffer(str(index), lower, upper, unit * size, alignment, pin, tuple(gaps)))
    overlaps = [
        Overlap(*rng.sample(range(len(buffers)), 2), rng.randint(-3, 4))
        for _ in range(len(buffers) * overlapping)
    ]
    return buffers, overlaps


def hard_problem():
    """Far too tangled to be solved to a proof within a test."""
    rng = random.Random(0)
    lowers = [rng.randrange(60) for _ in range(400)]
    return [
        Buffer(str(index), lower, lower + rng.randint(1, 12), size, rng.choice([1, 3, 7, 64]))
        for index, lower in enumerate(lowers)
        for size in [rng.randint(100, 999)]
    ]
