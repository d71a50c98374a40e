"""The targets: each is a set of kernel contracts, and a way to run or export a plan."""

import importlib
from typing import Protocol, runtime_checkable

from ir.errors import InputError
from ir.graph import Graph
from passes.target import Target
from planner.frontends.model import Model
from planner.options import Options

# Imported on demand, so that one target's dependencies don't burden the others.
_CLASSES = {
    "numpy": ("numpy.target", "NumpyTarget"),
    "c": ("c.target", "CTarget"),
    "tflm": ("tflm.target", "TflmTarget"),
    "tflm-reference": ("tflm.target", "TflmReferenceTarget"),
}


@runtime_checkable
class ReadsSource(Protocol):
    """A target whose runtime reads the model's own file, and so has its own view of it."""

    def source_graph(self, model: Model, options: Options) -> Graph:
        """What is planned, in place of the graph as imported. Its tensors have the same names."""


def find_target(name: str) -> Target:
    if name not in _CLASSES:
        raise InputError(f"unknown target {name!r}. Use one of: {', '.join(_CLASSES)}.")
    module, class_name = _CLASSES[name]
    target: Target = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)()
    return target
