"""Which memory is in use by a run, so that a second user is refused and never races the first."""

import threading
import weakref

from ir.errors import BusyError
from planner.runtime.memory.region import Region

_lock = threading.Lock()
_held: "set[Claim]" = set()
_remembered: "weakref.WeakSet[Claim]" = weakref.WeakSet()


class Claim:
    """Sole use of an arena's first `nbytes`, while it is entered.

    Claims are compared by address, since one memory may be behind many buffer objects.
    """

    def __init__(self, arena: Region, nbytes: int, *, remembers: bool = False) -> None:
        self._start, self._stop = arena.address, arena.address + nbytes
        self._is_last = False
        self._remembers = remembers

    def __enter__(self) -> bool:
        """With `remembers`, whether nobody else has used the bytes since this claim last did."""
        with _lock:
            if any(self._overlaps(other) for other in _held):
                raise BusyError(
                    "the arena is in use by another run. Wait for that to end, "
                    "or give each thread its own arena, as an ArenaPool does."
                )
            _held.add(self)
            is_intact = self._is_last
            for other in _remembered or ():
                other._is_last = other._is_last and not self._overlaps(other)
            if self._remembers:
                self._is_last = True
                _remembered.add(self)
            return is_intact

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _held.remove(self)

    def _overlaps(self, other: "Claim") -> bool:
        return max(self._start, other._start) < min(self._stop, other._stop)
