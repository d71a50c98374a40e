"""Arenas that are leased in turn, and groups of tensors that live in whichever one they get."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ir.errors import BindingError, BusyError, InputError, StorageError
from planner.api.plan import Plan
from planner.runtime.memory.allocator import TensorAllocator
from planner.runtime.memory.arrays import whole_numbers
from planner.runtime.memory.claims import Claim
from planner.runtime.memory.region import DEFAULT_ALIGNMENT, Region, as_region
from planner.runtime.memory.statistics import Statistics
from planner.runtime.runnable import runnable


class ArenaPool:
    """`count` arenas, each large enough for any of the plans, groups or byte counts given."""

    def __init__(self, *users: "Plan | MemoryGroup | int", count: int = 1) -> None:
        (count,) = whole_numbers([count], "the count")
        if not users or count < 1:
            raise InputError("a pool needs a plan or a size, and a count of at least 1.")
        self.arena_bytes = max(map(_bytes_for, users))
        self.count = count
        self.statistics = Statistics()
        groups = (user._alignment for user in users if isinstance(user, MemoryGroup))
        alignment = max(groups, default=DEFAULT_ALIGNMENT)
        self._free = [
            Region.allocate(self.arena_bytes, alignment=alignment, statistics=self.statistics)
            for _ in range(count)
        ]
        for arena in self._free:
            # For good, since whoever has had a lease could release or resize it afterwards.
            arena._locks += 1
        self._holders: list[int] = []
        self._changed = threading.Condition()

    @property
    def available(self) -> int:
        """The arenas that are not leased now."""
        return len(self._free)

    @contextmanager
    def lease(self, timeout: float | None = None) -> Iterator[Region]:
        """An arena until the block ends, however it ends. Waits up to `timeout` seconds for one."""
        if not isinstance(timeout, int | float | None):
            raise InputError(f"the timeout is {timeout!r}. Give a number of seconds, or None.")
        if timeout is not None and not timeout < threading.TIMEOUT_MAX:
            timeout = None
        thread = threading.get_ident()
        with self._changed:
            if self._holders.count(thread) == self.count:
                raise BusyError(
                    "this thread holds every arena of the pool, and would wait for ever. "
                    "End a lease first, or raise the pool's count."
                )
            if not self._changed.wait_for(lambda: self._free, timeout):
                raise BusyError(f"no arena came free in {timeout} s. Raise the pool's count.")
            arena = self._free.pop()
            self._holders.append(thread)
        try:
            yield arena
        finally:
            with self._changed:
                self._free.append(arena)
                self._holders.remove(thread)
                self._changed.notify()


class MemoryGroup:
    """Tensors at fixed offsets in an arena. They are bound only while the group holds one."""

    def __init__(self) -> None:
        self.nbytes = 0
        """The arena that the group needs."""
        self._alignment = DEFAULT_ALIGNMENT
        self._members: list[tuple[TensorAllocator, int]] = []
        self._in_use = threading.Lock()

    def manage(self, tensor: TensorAllocator, byte_offset: int | None = None) -> None:
        """Put a tensor at `byte_offset`, or after the others. Tensors may share bytes."""
        if not isinstance(tensor, TensorAllocator):
            raise BindingError(
                f"a group can't manage a {type(tensor).__name__}. Give an allocator."
            )
        if tensor._is_managed:
            raise BindingError(f"{tensor.name} is in a group already. A tensor has only one.")
        tensor._require_root("manage")
        if tensor.is_bound or self._in_use.locked():
            raise BindingError(f"{tensor.name} or the group has memory already. Free it first.")
        if tensor.type.dtype.is_object:
            raise StorageError(
                f"{tensor.name} is {tensor.type}, which no arena holds. Allocate it."
            )
        alignment = tensor._alignment or DEFAULT_ALIGNMENT
        if byte_offset is None:
            byte_offset = self.nbytes + -self.nbytes % alignment
        (offset,) = whole_numbers([byte_offset], "the offset")
        if offset < 0:
            raise BindingError(f"{tensor.name} can't be at offset {offset}. Give 0 or more.")
        tensor._is_managed = True
        self._members.append((tensor, offset))
        self._alignment = max(self._alignment, alignment)
        self.nbytes = max(self.nbytes, offset + tensor.type.nbytes)

    @contextmanager
    def acquire(self, arena: Any) -> Iterator[Region]:
        """Bind the tensors for the block: to a buffer, a region, or a lease from a pool."""
        if not self._in_use.acquire(blocking=False):
            raise BusyError("the group is acquired already. Give each thread its own group.")
        try:
            with leased(arena) as region, Claim(region, self.nbytes), region._locked():
                try:
                    self._bind(region)
                    yield region
                finally:
                    self._unbind()
        finally:
            self._in_use.release()

    def _bind(self, arena: Region) -> None:
        for tensor, offset in self._members:
            tensor._attach(arena, offset)

    def _unbind(self) -> None:
        """The arena goes to its next user, so even a locked tensor must leave it."""
        for tensor, _ in self._members:
            tensor._unbind()
        if locked := [tensor.name for tensor, _ in self._members if tensor._locks]:
            raise BindingError(
                f"{', '.join(locked)} is still locked as its group gives the arena up. "
                "End the lock first, and don't use its array any more."
            )


def leased(arena: Any) -> AbstractContextManager[Region]:
    return arena.lease() if isinstance(arena, ArenaPool) else nullcontext(as_region(arena))


def _bytes_for(user: "Plan | MemoryGroup | int") -> int:
    if isinstance(user, Plan):
        return runnable(user).arena_bytes
    return user.nbytes if isinstance(user, MemoryGroup) else whole_numbers([user], "the size")[0]
