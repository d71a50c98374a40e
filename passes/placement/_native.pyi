from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

class PinConflict(Exception):
    """Its arguments are the indices of two pinned buffers that clash."""

def lower_bound(
    buffers: NDArray[np.int64], gaps: NDArray[np.int64], overlaps: NDArray[np.int64], /
) -> int: ...
def place(
    buffers: NDArray[np.int64],
    gaps: NDArray[np.int64],
    overlaps: NDArray[np.int64],
    offsets: NDArray[np.int64],
    capacity: int,
    steps: int,
    seconds: float,
    seed: int,
    progress: Callable[[int, int], object],
    /,
) -> tuple[int, int, int]:
    """Fills `offsets`, and returns the height, the bound and the steps spent searching.

    The tables are those of a `Problem`. A negative capacity means to minimise.
    """
