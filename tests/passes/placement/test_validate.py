import random

import numpy as np

from passes.placement import Buffer, Problem
from passes.placement.validate import find_violation
from tests.support.placements import clash, is_valid, random_problem


def test_it_agrees_with_comparing_every_byte():
    verdicts = []
    for seed in range(1500):
        buffers, _ = random_problem(seed, most=12)
        rng = random.Random(seed)
        offsets = [
            rng.randrange(25) * b.alignment if b.offset is None else b.offset for b in buffers
        ]
        violation = find_violation(Problem.of(buffers), np.array(offsets))
        assert (violation is None) == is_valid(buffers, offsets), seed
        assert violation is None or clash(buffers, (), offsets, *violation.buffers), seed
        verdicts.append(violation is None)
    assert 400 < sum(verdicts) < 1100


def test_each_fault_names_its_buffers():
    problem = Problem.of([Buffer("a", 0, 5, 8, alignment=4), Buffer("b", 3, 9, 8, offset=8)])

    def complaint(offsets, capacity=None):
        return find_violation(problem, np.array(offsets), capacity).message

    assert complaint([4, 8]) == "buffers 'a' and 'b' both take bytes [8, 12) at time 3"
    assert complaint([-8, 8]) == "buffer 'a' is at a negative offset"
    assert complaint([18, 8]) == "buffer 'a' is at an offset that breaks its alignment"
    assert complaint([0, 9]) == "buffer 'b' is not where it is pinned"
    assert complaint([0, 8], 15) == "buffer 'b' ends past the capacity of 15 bytes"
