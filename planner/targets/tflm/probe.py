"""Asking the real TFLM, if it is installed, how much arena a model needs."""

import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ir.errors import MissingToolError, UnsupportedError
from planner.targets.tflm.footprint import Footprint
from planner.targets.tflm.scratch import aligned

_SECONDS = 120
_SPARE_BYTES = 16 << 20


@dataclass(frozen=True)
class ArenaSizes:
    """The arena that a 64-bit build of TFLM with the reference kernels needs for one file."""

    head_bytes: int
    """Activations and scratch."""
    tail_bytes: int
    """What the interpreter keeps. Unless measured, an estimate that errs on the high side."""
    smallest_arena_bytes: int | None = None
    """If measured, the least in which it starts and runs, which can exceed the other two's sum."""

    @property
    def total_bytes(self) -> int:
        return self.head_bytes + self.tail_bytes

    def exceeds(self, other: "ArenaSizes") -> bool:
        """Whether both were measured, and this needs more, while it starts or once it runs."""
        mine, theirs = self.smallest_arena_bytes, other.smallest_arena_bytes
        if mine is None or theirs is None:
            return False
        return mine > theirs or self.total_bytes > other.total_bytes


def measure(model: bytes, expected: Footprint) -> ArenaSizes:
    if importlib.util.find_spec("tflite_micro") is None:
        raise MissingToolError(
            "Run `pip install tflite-micro` to measure the tail and the smallest arena."
        )
    ample = aligned(expected.total_bytes + expected.planning_bytes + _SPARE_BYTES)
    # With -P, the script's neighbours can't shadow the standard library's modules.
    command = [sys.executable, "-P", str(Path(__file__).with_name("probe_process.py")), str(ample)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command, input=model, capture_output=True, timeout=_SECONDS, env=environment, check=True
        )
        found = json.loads(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        found = {"error": "it failed to start or to finish"}
    if "error" in found:
        raise UnsupportedError(
            f"The installed tflite-micro can't run this model ({found['error'].strip()}), "
            "so measure its arena on your device."
        )
    return ArenaSizes(**found)
