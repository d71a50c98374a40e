"""What a self-test holds: some runs' inputs, the right outputs, and how near is near enough."""

from collections.abc import Mapping
from typing import NamedTuple

from ir.dtypes import Array


class SeededRun(NamedTuple):
    """One of consecutive runs, the first of which follows a reset."""

    dims: Mapping[str, int]
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    tolerances: Mapping[str, float]
    """For each output, the most by which an element may differ."""
