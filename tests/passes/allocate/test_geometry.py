"""The sharing pass's and the verifier's separate notions of overlap, against listed bytes."""

import itertools
import random

from ir.dtypes import DType
from ir.layout import Layout
from ir.types import TensorType
from passes.allocate.liveness import Hold, lifetime
from passes.allocate.share.geometry import may_share_bytes
from passes.plan import PlannedBuffer, Role
from passes.verify.ledger import Footprint, Ledger, Write


def random_view(rng):
    shape = tuple(rng.randint(1, 4) for _ in range(rng.randint(0, 3)))
    strides = tuple(2 * rng.choice([-8, -1, 0, 1, 2, 3, 4, 8, 16]) for _ in shape)
    return 160 + 2 * rng.randint(0, 30), shape, strides


def listed(offset, shape, strides):
    indices = itertools.product(*map(range, shape))
    starts = [offset + sum(i * s for i, s in zip(index, strides, strict=True)) for index in indices]
    return [start + byte for start in starts for byte in range(2)]


def test_the_verifier_is_exact_and_sharing_is_cautious():
    rng = random.Random(0)
    for _ in range(3000):
        a, b = random_view(rng), random_view(rng)
        meet = bool(set(listed(*a)) & set(listed(*b)))
        assert Footprint.of(*a, 2).meets(Footprint.of(*b, 2)) == meet, (a, b)
        placed = [(TensorType(DType.INT16, v[1]), Layout(v[0], v[2])) for v in (a, b)]
        assert may_share_bytes(*placed) or not meet, (a, b)
        if Footprint.of(*a, 2).is_one_to_one:
            assert len(set(listed(*a))) == len(listed(*a))


def test_the_ledger_agrees_with_a_record_of_every_byte():
    rng = random.Random(1)
    for _ in range(100):
        ledger, written = Ledger(), {}
        for time in range(1, 12):
            view = random_view(rng)
            ledger.record(Write(time, Footprint.of(*view, 2), "t", time))
            written.update(dict.fromkeys(listed(*view), time))
            read, since = random_view(rng), rng.randint(0, time)
            is_stale = any(written.get(byte, 0) > since for byte in listed(*read))
            assert (ledger.written_since(Footprint.of(*read, 2), since) is not None) == is_stale


def test_a_lifetime_is_the_hull_of_its_holds_at_each_step():
    rng = random.Random(2)
    for _ in range(500):
        holds = [
            Hold(*sorted(rng.sample(range(12), 2)), *sorted(rng.sample(range(9), 2)))
            for _ in range(rng.randint(1, 6))
        ]
        buffer = PlannedBuffer("b", Role.ARENA, 8, 0, *lifetime(holds, 8))
        for step in range(12):
            live = [hold for hold in holds if hold.lower <= step < hold.upper]
            hull = (min(h.start for h in live), max(h.stop for h in live)) if live else None
            assert buffer.taken_at(step) == hull
