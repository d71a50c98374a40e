"""Takes models to C and compares them with a peer: `python -m benchmarks.coverage [PATH...]`.

Each model is exported, built with `cc`, and run on seeded inputs, with and without `--budget min`.
The peer is LiteRT for a .tflite file, and ONNX Runtime for an .onnx file. Without paths, it takes
`corpus/` and `cases/` of the data folder. docs/coverage.md has the results.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import planner
from benchmarks.tflm_suite import print_row
from ir.dtypes import DType
from ir.ops.integer import IntegerProduct
from planner.runtime.check.feeds import seeded_feeds
from tests.support.litert import run_litert
from tests.support.needs import DATA
from tests.support.onnx_graphs import peer_session

Arrays = Sequence[np.ndarray]
NO_PEER = "the peer refuses it"
RUNS = 2
"""In a row, so that state is carried."""


@dataclass(frozen=True)
class Kind:
    name: str
    tolerance: float
    """Of an output's range of magnitudes. A quantised output's is its dtype's range."""


FLOAT = Kind("float", 1e-4)
HALF = Kind("float16", 2e-3)
"""Two steps of float16. Both compute in float32, but round at different operators."""
DYNAMIC = Kind("dynamic range", 0.05)
"""The peer quantises activations on the fly. Where we do too, a last bit may flip a rounding."""
QUANTISED = Kind("quantised", 0.012)
"""Three steps of 8 bits. LiteRT and TFLM, which we follow, round some operators differently."""

OPTIONS: dict[str, dict[str, Any]] = {
    "if_dead_branch": {"dims": {"n": 8}, "fix": {"wide": True}},
    "kws_m_qdq": {"dims": {"unk__68": 1}},
    "silero_vad": {
        "dims": {"input_dim0": 1, "input_dim1": 576, "state_dim1": 1},
        "fix": {"sr": 16000},
    },
    "open_image_size": {"dims": {"t0_dim1": 24, "t0_dim2": 32}},
}
"""What a model needs to be told, by its file's stem."""


def kind_of(plan: planner.Plan) -> Kind:
    graphs = (*plan.model.graph.walk(), *plan.memory.graph.walk())
    quantised = [t for graph in graphs for t in graph.tensors.values() if t.type.quantisation]
    if any(not each.is_constant for each in quantised):
        return QUANTISED
    nodes = [node for graph in plan.model.graph.walk() for node in graph.nodes]
    if quantised or any(isinstance(node.op, IntegerProduct) for node in nodes):
        return DYNAMIC
    results = (each for node in nodes for each in node.result_types)
    return HALF if any(each.dtype is DType.FLOAT16 for each in results) else FLOAT


def peer_runs(path: Path, names: Sequence[str], runs: Sequence[Arrays]) -> list[Arrays]:
    if path.suffix == ".tflite":
        return run_litert(path.read_bytes(), runs)
    # Optimised, its 8-bit sums saturate on some processors, and it disagrees with itself.
    session, fixed = peer_session(onnx.load(path)), OPTIONS.get(path.stem, {}).get("fix", {})
    fixed = {name: np.asarray(value) for name, value in fixed.items()}
    return [session.run(None, dict(zip(names, each, strict=True)) | fixed) for each in runs]


def peer_takes(path: Path) -> bool:
    try:
        peer_runs(path, (), ())
    except Exception:  # The peers' errors share no other base.
        return False
    return True


def exported_runs(plan: planner.Plan, runs: Sequence[Arrays]) -> list[Arrays]:
    """Through the export's own functions, as a user's program would call them."""
    with tempfile.TemporaryDirectory() as folder:
        planner.export(plan, Path(folder, "c"))
        sources, built = sorted(Path(folder, "c").glob("*.c")), Path(folder, "model.so")
        flags = ("-O1", "-shared", "-fPIC", "-I", Path(folder, "c"))
        subprocess.run(["cc", *flags, *sources, "-lm", "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.model_input.restype = library.model_output.restype = ctypes.c_void_p
    memories = [np.empty(size + 64, np.uint8) for size in (plan.arena_bytes, plan.state_bytes)]
    arena, state = (ctypes.c_void_p(-(-each.ctypes.data // 64) * 64) for each in memories)
    library.model_reset(state)
    results = []
    for inputs in runs:
        for index, value in enumerate(inputs):
            ctypes.memmove(library.model_input(arena, index), value.tobytes(), value.nbytes)
        if status := library.model_run(arena, state):
            raise planner.PlannerError(f"model_run returned {status}")
        outputs = []
        for index, kind in enumerate(each.type for each in plan.memory.graph.outputs):
            data = ctypes.string_at(library.model_output(arena, index), kind.nbytes)
            outputs.append(np.frombuffer(data, kind.dtype.numpy).reshape(kind.static_shape))
        results.append(outputs)
    return results


def numpy_runs(plan: planner.Plan, runs: Sequence[Arrays]) -> list[Arrays]:
    runtime = planner.Runtime(plan)
    return [[*runtime.run(dict(zip(plan.inputs, each, strict=True))).values()] for each in runs]


def error(found: np.ndarray, expected: np.ndarray) -> float:
    """As a share: of a narrow integer's range, of a float's largest, or of indices that differ."""
    if found.shape != expected.shape:
        return np.inf
    if found.dtype.kind != "f" and (found.itemsize > 2 or found.dtype.kind == "b"):
        return float(np.mean(found != expected))
    scale = np.abs(expected).max(initial=1e-30) if found.dtype.kind == "f" else 256**found.itemsize
    return float(np.abs(found.astype(float) - expected).max(initial=0) / scale)


def measure(path: Path, budgets: Sequence[str | None], target: str) -> tuple[str, list[str]]:
    """The verdict, and the row's other cells."""
    if not peer_takes(path):
        return NO_PEER, []
    options = OPTIONS.get(path.stem, {})
    try:
        plans = [planner.compile(path, target=target, budget=each, **options) for each in budgets]
        runs = [list(seeded_feeds(plans[0], seed).values()) for seed in range(RUNS)]
        found = [(exported_runs if target == "c" else numpy_runs)(plan, runs) for plan in plans]
    except planner.PlannerError as refusal:
        return "REFUSED", [" ".join(str(refusal).split())[:200]]
    expected = peer_runs(path, list(plans[0].inputs), runs)
    kind = kind_of(plans[0])
    pairs = (zip(a, b, strict=True) for each in found for a, b in zip(each, expected, strict=True))
    worst = float(np.max([error(*pair) for run in pairs for pair in run]))
    cells = [kind.name, f"{worst:.1e}" if worst else "0", *(f"{p.arena_bytes:,}" for p in plans)]
    return "matches" if worst <= kind.tolerance else "DIFFERS", cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--target", choices=("c", "numpy"), default="c")
    parser.add_argument("--untiled", action="store_true", help="leave out --budget min")
    arguments = parser.parse_args()
    paths = arguments.paths or [*sorted(DATA.glob("corpus/*")), *sorted(DATA.glob("cases/*"))]
    titles = ("model", "verdict", "kind", "error", "arena", "with `--budget min`")
    print_row(*titles)
    print_row(*"-" * len(titles))
    verdicts = []
    for path in paths:
        verdict, cells = measure(path, (None, "min")[: 2 - arguments.untiled], arguments.target)
        print_row(path.name, verdict, *cells)
        verdicts.append(verdict)
    matched, compared = verdicts.count("matches"), len(paths) - verdicts.count(NO_PEER)
    print(f"\n{matched} of the {compared} that a peer runs match it.")
    sys.exit(matched < compared)


if __name__ == "__main__":
    main()
