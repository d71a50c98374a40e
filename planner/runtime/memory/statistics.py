"""Counting the memory that is allocated or adopted."""

import threading


class Statistics:
    """Counts the regions that are made with it. Threads may share one."""

    def __init__(self) -> None:
        self.bytes_in_use = 0
        self.peak_bytes = 0
        self.allocations = 0
        # Re-entrant, since the garbage collector may release a region in the middle of a count.
        self._lock = threading.RLock()

    def _add(self, nbytes: int) -> None:
        with self._lock:
            self.allocations += 1
            self.bytes_in_use += nbytes
            self.peak_bytes = max(self.peak_bytes, self.bytes_in_use)

    def _remove(self, nbytes: int) -> None:
        with self._lock:
            self.bytes_in_use -= nbytes

    def __repr__(self) -> str:
        return (
            f"Statistics(bytes_in_use={self.bytes_in_use}, peak_bytes={self.peak_bytes}, "
            f"allocations={self.allocations})"
        )
