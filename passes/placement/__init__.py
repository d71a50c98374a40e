"""Placement: give every buffer an offset, so that the arena is as small as can be found."""

from passes.placement.problem import Buffer, Gap, Overlap, Problem, ProblemError
from passes.placement.solver import DEFAULT_NODES, Solution, lower_bound, place

__all__ = [
    "DEFAULT_NODES",
    "Buffer",
    "Gap",
    "Overlap",
    "Problem",
    "ProblemError",
    "Solution",
    "lower_bound",
    "place",
]
