"""Asking the real TFLM, if it is installed, what a model gives and how much arena it needs."""

import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ir.errors import MissingToolError, UnsupportedError
from planner.formats.tflite.builtins import DECODE, DETECTION
from planner.formats.tflite.file import TfliteFile
from planner.targets.tflm.footprint import Footprint, all_operators, footprint
from planner.targets.tflm.kernels import library_of
from planner.targets.tflm.kernels.reference import aligned

_SECONDS = 180
_SPARE_BYTES = 16 << 20


@dataclass(frozen=True)
class Probe:
    """Of a 64-bit build with the reference kernels."""

    footprint: Footprint | None
    """If it was asked for."""
    outputs: list[list[str]] | None
    """For each seeded run, a digest of each output. None if such inputs don't suit the model."""


def probe(file: TfliteFile, data: bytes, measures: bool) -> Probe:
    """`data` is the file, encoded."""
    if importlib.util.find_spec("tflite_micro") is None:
        raise MissingToolError(
            "Run `pip install tflite-micro` to have the outputs compared with the original's, and "
            "the sizes confirmed."
        )
    request = {
        "ample_bytes": aligned(footprint(file, library_of(None)).needed_bytes + _SPARE_BYTES),
        "measures": measures,
        "decoded_bytes": _decoded_bytes(file),
        "counted_by": _counted_by(file),
    }
    # With -P, the script's neighbours can't shadow the standard library's modules.
    script = Path(__file__).with_name("probe_process.py")
    command = [sys.executable, "-P", str(script), json.dumps(request)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command, input=data, capture_output=True, timeout=_SECONDS, env=environment, check=True
        )
        found = json.loads(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        found = {"error": "it failed to start or to finish"}
    if "error" in found:
        raise UnsupportedError(
            f"The installed tflite-micro can't run this model ({found['error'].strip()}), so "
            "neither its outputs nor its sizes were checked. Check them on your device."
        )
    return Probe(Footprint(*found["sizes"]) if measures else None, found["outputs"])


def _decoded_bytes(file: TfliteFile) -> int:
    """Enough to decompress any one operator's weights outside the arena, as firmware may."""
    decoded = (each.results for each in all_operators(file) if each.name == DECODE)
    return max((sum(aligned(r.nbytes) + 16 for r in results) for results in decoded), default=0)


def _counted_by(file: TfliteFile) -> list[int | None]:
    """For each output that is written only in part, the output that says how many rows are."""
    main, counts = file.subgraphs[0], dict[int, int]()
    for operator in main.operators:
        if file.operator_name(operator) == DETECTION and operator.outputs[-1] in main.outputs:
            counts |= dict.fromkeys(operator.outputs[:-1], main.outputs.index(operator.outputs[-1]))
    return [counts.get(index) for index in main.outputs]
