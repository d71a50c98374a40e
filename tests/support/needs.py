"""Data and tools that a fresh clone may lack. Their tests skip there, and fail in CI."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PLANNER_DATA", ROOT.parent / "shared" / "data"))


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must have it", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def need_data(relative):
    """The path of a public model or trace, such as `tflite/kws.tflite`."""
    path = DATA / relative
    if not path.exists():
        missing(f"{relative} is not in the data folder (set PLANNER_DATA)")
    return path


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(f"the Python package {name} is not installed")


def need_program(name):
    return shutil.which(name) or missing(f"the program {name} is not on PATH")
