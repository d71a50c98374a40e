"""The targets: each is a set of kernel contracts, and a way to run or export a plan."""

import importlib

from ir.errors import InputError
from passes.target import Target

# Imported on demand, so that one target's dependencies don't burden the others.
_CLASSES = {
    "numpy": ("numpy.target", "NumpyTarget"),
    "c": ("c.target", "CTarget"),
    "tflm": ("tflm.target", "TflmTarget"),
    "tflm-reference": ("tflm.target", "TflmReferenceTarget"),
}


def find_target(name: str) -> Target:
    if name not in _CLASSES:
        raise InputError(f"unknown target {name!r}. Use one of: {', '.join(_CLASSES)}.")
    module, class_name = _CLASSES[name]
    target: Target = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)()
    return target
