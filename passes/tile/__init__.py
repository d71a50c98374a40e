"""Fitting a budget by running regions of a graph piece by piece.

`chain` finds the nodes that can run in pieces together, `timetable` orders their pieces, and
`rewrite` turns them into ordinary nodes. `search` chooses regions from a `catalogue` of estimates,
and `fit` confirms its choices by allocating them.
"""

from passes.tile.fitting import fit

__all__ = ["fit"]
