import _thread
import random
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

from passes.placement import Buffer, Gap, Overlap, Problem, ProblemError, lower_bound, place
from passes.placement.validate import find_violation
from tests.support.placements import fits_by_brute_force, hard_problem, is_valid, random_problem


def checked(buffers, **options):
    problem = Problem.of(buffers)
    solution = place(problem, **options)
    assert find_violation(problem, np.array(solution.offsets), solution.height) is None
    return solution


def test_the_optimum_equals_brute_force():
    solved = above_bound = 0
    for seed in range(4000):
        buffers, overlaps = random_problem(seed)
        problem = Problem.of(buffers, overlaps)
        try:
            best = place(problem, nodes=None, seed=seed)
        except ProblemError as error:
            pins = [buffers[index] for index in error.buffers]
            assert not is_valid(pins, [pin.offset for pin in pins])
            continue
        greedy = place(problem, nodes=0)
        assert is_valid(buffers, best.offsets, overlaps), seed
        assert is_valid(buffers, greedy.offsets, overlaps), seed
        assert best.height == max(o + b.size for o, b in zip(best.offsets, buffers, strict=True))
        assert lower_bound(problem) <= best.lower_bound == best.height <= greedy.height, seed
        assert not fits_by_brute_force(buffers, overlaps, best.height - 1), seed
        assert place(problem, capacity=best.height, nodes=None).height == best.height, seed
        assert place(problem, capacity=best.height - 1, nodes=None).lower_bound == best.height, seed
        solved += 1
        above_bound += best.height > lower_bound(problem)
    assert solved > 3500
    assert above_bound > 300


def test_nothing_takes_nothing():
    solution = place(Problem.of([]))
    assert (solution.offsets, solution.height, solution.optimal) == ((), 0, True)


def test_a_chain_of_overlaps_descends_by_its_leads():
    buffers = [Buffer(str(step), step, step + 2, 100) for step in range(4)]
    overlaps = [Overlap(below=step + 1, above=step, lead=10) for step in range(3)]
    solution = place(Problem.of(buffers, overlaps))
    assert (solution.offsets, solution.optimal) == ((30, 20, 10, 0), True)


def test_a_long_chain_of_overlaps_is_solved_to_a_proof():
    rng = random.Random(0)
    sizes = [16 * rng.randint(20, 200) for _ in range(250)]
    buffers = [Buffer(str(i), i, i + 2, size, 16) for i, size in enumerate(sizes)]
    overlaps = [
        Overlap(i + 1, i, max(0, sizes[i + 1] - sizes[i]) + 16 * rng.randint(1, 20))
        for i in range(249)
    ]
    problem = Problem.of(buffers, overlaps)
    solution = place(problem)
    assert solution.optimal
    assert solution.height < place(problem, nodes=0).height
    assert is_valid(buffers, solution.offsets, overlaps)


def test_a_growing_output_nests_under_a_shrinking_input():
    rows, row = 200, 64
    read = tuple(Gap(t, t + 1, (t * row, rows * row)) for t in range(rows))
    written = tuple(Gap(t, t + 1, (0, (t + 1) * row)) for t in range(rows))
    buffers = [Buffer("in", 0, rows, rows * row, gaps=read)]
    buffers += [Buffer("out", 0, rows + 1, rows * row, gaps=written)]
    buffers += [Buffer(f"row {t}", t, t + 1, 16) for t in range(rows)]
    assert checked(buffers).height == rows * row + row + 16


def test_the_bound_counts_padding_between_aligned_buffers():
    buffers = [Buffer(str(index), 0, 1, 1, alignment=64) for index in range(100)]
    assert lower_bound(Problem.of(buffers)) == 99 * 64 + 1


@pytest.mark.parametrize(
    "upper", [lambda i: i + 2, lambda i: 20_000, lambda i: max(i + 2, 20_000 - i - i % 3 * 20_000)]
)
def test_large_regular_graphs_reach_the_bound(upper):
    rng = random.Random(0)
    buffers = [Buffer(str(i), i, upper(i), 64 * rng.randint(1, 1000)) for i in range(20_000)]
    assert checked(buffers).optimal


def test_a_total_just_under_2_to_the_63_does_not_overflow():
    sizes = [2**62, 2**61 + 1, 2**61 - 2]
    solution = checked([Buffer(str(size), -(2**63) + 1, 2**63 - 1, size) for size in sizes])
    assert (solution.height, solution.optimal) == (2**63 - 1, True)


def test_a_seed_and_a_budget_fix_the_result():
    first, again, other = (checked(hard_problem(), nodes=10_000, seed=s) for s in (1, 1, 2))
    assert first == again != other
    assert not first.optimal
    assert 10_000 <= first.nodes < 11_000


def test_no_time_at_all_still_gives_a_valid_placement():
    buffers = hard_problem()
    buffers[0] = replace(buffers[0], offset=0)
    assert checked(buffers, nodes=None, time_limit=0).nodes == 0


def test_the_time_limit_ends_an_unlimited_search_that_reports_progress():
    reports = []
    solution = checked(
        hard_problem(), nodes=None, time_limit=1, progress=lambda *report: reports.append(report)
    )
    assert reports
    assert all(bound <= solution.lower_bound < solution.height <= high for high, bound in reports)


@pytest.fixture
def interruptible():
    """A process that was started in the background inherits an ignored SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_another_thread_runs_meanwhile_and_ctrl_c_stops_the_search(interruptible):
    searching = threading.Event()
    thread = threading.Thread(target=lambda: searching.wait() and _thread.interrupt_main())
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        place(Problem.of(hard_problem()), nodes=None, progress=lambda *_: searching.set())
    thread.join()


@pytest.mark.parametrize(
    ("buffer", "complaint"),
    [
        (Buffer("x", 0, 1, -1), "negative size"),
        (Buffer("x", 2, 1, 1), "ends before it starts"),
        (Buffer("x", 0, 1, 1.5), "not an integer"),
        (Buffer("x", 0, 1, "8"), "not an integer"),
        (Buffer("x", 0, 1, 2**63), "past 2\\^63"),
        (Buffer("x", 0, 1, 2**63 - 4), "total"),
        (Buffer("x", 0, 1, 1, alignment=0), "alignment below 1"),
        (Buffer("x", 0, 1, 1, offset=-1), "negative offset"),
        (Buffer("x", 0, 1, 1, alignment=4, offset=2), "multiple of its alignment"),
        (Buffer("x", 0, 4, 8, gaps=(Gap(3, 5),)), "outside its lifetime"),
        (Buffer("x", 0, 4, 8, gaps=(Gap(3, 2),)), "gap that ends before"),
        (Buffer("x", 0, 4, 8, gaps=(Gap(1, 2, (4, 9)),)), "window"),
        (Buffer("x", 0, 4, 8, gaps=(Gap(1, 3), Gap(0, 2))), "two gaps"),
    ],
)
def test_a_senseless_buffer_is_named(buffer, complaint):
    with pytest.raises(ProblemError, match=f"buffer 'x' .*{complaint}") as caught:
        place(Problem.of([Buffer("fine", 0, 1, 8), buffer]))
    assert caught.value.buffers == (1,)


@pytest.mark.parametrize("overlap", [Overlap(0, 0, 0), Overlap(0, 1, 0), Overlap(-1, 0, 0)])
def test_an_overlap_must_name_two_buffers(overlap):
    with pytest.raises(ProblemError, match="two different indices"):
        Problem.of([Buffer("x", 0, 1, 8)], [overlap])
