"""Fitting a budget by running regions of a graph piece by piece.

`chain` finds the nodes that can run in pieces together, `timetable` paces them, and `emit` turns
them into a loop. `search` chooses from a `catalogue` of estimates, and `fit` confirms its choices
by allocating them. `unrolled` does the timetable, the estimate and the rest for a target without
loops. Along a bounded dimension, `chunks` makes loops without rings, and `bounded` sizes them.
"""

from passes.tile.bounded import fit

__all__ = ["fit"]
