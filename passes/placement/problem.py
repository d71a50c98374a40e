"""The placement problem: sizes and lifetimes in, offsets out. It knows nothing of graphs.

Every range is half-open.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Gap:
    """During `[lower, upper)` a buffer takes only the bytes in `window`, or none at all."""

    lower: int
    upper: int
    window: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Buffer:
    """`size` bytes that are live during `[lower, upper)`. An `offset` pins them."""

    id: str
    lower: int
    upper: int
    size: int
    alignment: int = 1
    offset: int | None = None
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True, slots=True)
class Overlap:
    """Two buffers, by index, that may share bytes if `offset[above] >= offset[below] + lead`.

    They may also simply stay apart, in either order. `lead` may be zero or negative.
    """

    below: int
    above: int
    lead: int
