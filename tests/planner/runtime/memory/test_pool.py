import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import planner
from planner import ArenaPool, BusyError, MemoryGroup, Region, Runtime, TensorAllocator
from tests.support.runtime_cases import PATIENCE, PausedRun, X, calling, chain, compiled


def test_models_take_turns_in_an_arena_sized_for_the_largest():
    small, large = chain(), compiled("x: float32[1000]", "y = Neg(x)\nreturn y")
    pool = ArenaPool(small, large)
    assert pool.arena_bytes == large.arena_bytes == pool.statistics.peak_bytes
    first, second = Runtime(small, pool), Runtime(large, pool)
    for _ in range(2):
        assert first.run({"x": X})["y"].tolist() == [0, 2, 6, 12]
        assert (second.run({"x": np.ones(1000, np.float32)})["y"] == -1).all()
    assert first.statistics.allocations == 0
    with pytest.raises(planner.StorageError, match=str(large.arena_bytes)):
        Runtime(large, ArenaPool(small))


def test_two_arenas_serve_eight_threads_two_at_a_time():
    together, free = threading.Barrier(2, timeout=PATIENCE), []
    plan = calling(lambda: (together.wait(), free.append(pool.available), together.wait()))
    pool = ArenaPool(plan, count=2)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda n: Runtime(plan, pool).run({"x": n * X}), range(40)))
    assert [each["y"].tolist() for each in results] == [(n * X).tolist() for n in range(40)]
    assert (set(free), pool.available, pool.statistics.allocations) == ({0}, 2, 2)


def test_runtimes_read_the_plans_own_weights():
    seen, weights = [], np.ones(4, np.float32)
    probe = planner.custom_operator("test.Probe", inputs="w", outputs="y", types=lambda w: w)
    builder = planner.Builder()
    y = probe(lambda op: seen.append(op["w"].ctypes.data))(builder, builder.constant(weights))
    plan = planner.compile(builder.build(y))
    for _ in range(2):
        Runtime(plan).run({})
    assert seen == [weights.ctypes.data] * 2


def test_a_failed_run_gives_its_lease_back():
    plan = calling(lambda: 1 / 0)
    pool = ArenaPool(plan)
    with pytest.raises(ZeroDivisionError):
        Runtime(plan, pool).run({"x": X})
    assert pool.available == 1


def test_a_lease_times_out_and_never_waits_for_its_own_thread():
    paused = PausedRun()
    pool = ArenaPool(paused.plan)
    with paused.of(Runtime(paused.plan, pool)), pytest.raises(BusyError, match="came free"):
        pool.lease(timeout=0.01).__enter__()
    with pool.lease() as arena:
        assert Runtime(paused.plan, arena).run({"x": X})["y"].tolist() == X.tolist()
        with pytest.raises(BusyError, match="for ever"):
            Runtime(paused.plan, pool).run({"x": X})


def test_concurrent_use_of_a_runtime_is_refused():
    paused = PausedRun()
    runtime = Runtime(paused.plan)
    with paused.of(runtime):
        for use in (lambda: runtime.run({"x": -X}), runtime.reset_state):
            with pytest.raises(BusyError, match="runtime is in use"):
                use()


def test_concurrent_use_of_the_same_bytes_is_refused():
    paused, memory = PausedRun(), Region.allocate(1024)
    same, partly, apart = (Runtime(chain(), memory.typed("uint8", 512, at)) for at in (0, 64, 512))
    with paused.of(Runtime(paused.plan, memory)):
        for runtime in (same, partly):
            with pytest.raises(BusyError, match="arena is in use"):
                runtime.run({"x": -X})
        with pytest.raises(planner.StorageError, match="in use"):
            memory.release()
        assert apart.run({"x": X})["y"].tolist() == [0, 2, 6, 12]
    assert same.run({"x": X})["y"].tolist() == [0, 2, 6, 12]


def test_a_group_is_bound_only_while_it_holds_an_arena():
    first, second, alias = TensorAllocator((3,)), TensorAllocator((3,)), TensorAllocator((2,))
    group = MemoryGroup()
    group.manage(first)
    group.manage(second)
    group.manage(alias, 68)
    pool = ArenaPool(group)
    assert pool.arena_bytes == 76
    with pytest.raises(KeyError), group.acquire(pool):
        second.array[...] = 1, 2, 3
        assert alias.array.tolist() == [2, 3]
        with pytest.raises(BusyError), group.acquire(Region.allocate(76)):
            pass
        raise KeyError
    assert pool.available == 1
    with pytest.raises(planner.StorageError, match="larger"), group.acquire(Region.allocate(75)):
        pass
    assert not first.is_bound


@pytest.mark.parametrize(("users", "count"), [((), 1), ((64,), 0), (("big",), 1), ((-1,), 1)])
def test_a_pool_needs_a_size_and_a_count(users, count):
    with pytest.raises(planner.InputError):
        ArenaPool(*users, count=count)


def test_a_group_leaves_its_arena_even_if_a_tensor_is_locked():
    group, tensors = MemoryGroup(), [TensorAllocator((4,), name=name) for name in "ab"]
    for tensor in tensors:
        group.manage(tensor)
    pool = ArenaPool(group)
    with ExitStack() as locks:
        with pytest.raises(planner.BindingError, match="a is still locked"), group.acquire(pool):
            locks.enter_context(tensors[0].lock())
        assert pool.available == 1
        assert not any(tensor.is_bound for tensor in tensors)


def test_a_past_holder_cannot_take_an_arena_from_the_pool():
    pool = ArenaPool(chain())
    with pool.lease() as arena:
        pass
    with pytest.raises(planner.StorageError, match="in use"):
        arena.release()
    assert Runtime(chain(), arena=pool).run({"x": X})["y"].tolist() == [0, 2, 6, 12]


def test_a_timeout_is_any_number_of_seconds():
    pool = ArenaPool(64)

    def wait():
        with pool.lease(float("inf")) as arena:
            return arena.nbytes

    with ThreadPoolExecutor(1) as threads:
        with pool.lease():
            waiting = threads.submit(wait)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        assert waiting.result(PATIENCE) == 64
    with pytest.raises(planner.InputError, match="timeout"), pool.lease("1"):
        pass
