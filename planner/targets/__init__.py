"""The targets: each is a set of kernel contracts, and a way to run or export a plan."""

import importlib

from ir.errors import InputError
from passes.target import Target
from planner.formats.options import Options
from planner.targets.shared.cpus import Cpu, find_cpu

# Imported on demand, so that one target's dependencies don't burden the others.
_CLASSES = {
    "numpy": ("numpy.target", "NumpyTarget"),
    "c": ("c.target", "CTarget"),
    "tflm": ("tflm.target", "TflmTarget"),
    "tflm-reference": ("tflm.target", "TflmReferenceTarget"),
}


def target_of(options: Options) -> Target:
    if options.target not in _CLASSES:
        raise InputError(f"unknown target {options.target!r}. Use one of: {', '.join(_CLASSES)}.")
    module, class_name = _CLASSES[options.target]
    kind = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)
    target: Target = kind(cpu_of(options))
    return target


def cpu_of(options: Options) -> Cpu | None:
    return None if options.cpu is None else find_cpu(options.cpu)
