"""The peak memory of a whole process, beside ONNX Runtime's: `python -m benchmarks.process_memory`.

For a decoder it also times each token. docs/benchmarks.md says how each column is measured.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import planner
from benchmarks import workloads
from benchmarks.heap import call_in_child
from benchmarks.onnx_models import SEQUENCE, SUITE, model_dims, model_path
from benchmarks.onnx_suite import model_feeds

ROOT = Path(__file__).resolve().parents[1]
DECODERS = ("smollm2", "smollm2_4bit")
LENGTHS = "minilm_lengths"
BUDGET = "smollm2_budget"
STATE = {"past_key_values.*": "present.*"}
MIB = 1 << 20


def sides(name: str, plan: planner.Plan, folder: Path) -> dict[str, str]:
    """The file that each side loads. The peer is leanest with weights that it can map."""
    plan.save(folder / "model.plan")
    onnx.save(onnx.load(model_path(name)), folder / "apart.onnx", save_as_external_data=True)
    files = {"ours": folder / "model.plan", "peer": model_path(name)}
    files |= dict.fromkeys(workloads.LEAN, folder / "apart.onnx")
    return {side: str(path) for side, path in files.items()}


def peaks(files: dict[str, str], feeds: str | None) -> list[float]:
    """Ours, the peer's as it comes, and the peer's least."""
    ours, *peers = (call_in_child(workloads.__name__, "peak_mib", *e, feeds) for e in files.items())
    return [ours, peers[0], min(peers)]


def model_row(name: str, folder: Path) -> str:
    plan = planner.compile(model_path(name), target="c", dims=model_dims(name))
    np.savez(feeds := str(folder / "feeds.npz"), **model_feeds(plan))
    ours, default, lean = peaks(sides(name, plan, folder), feeds)
    sizes = f"{plan.weight_bytes / MIB:.0f} | {ours:.0f} | {default:.0f} | {lean:.0f}"
    return f"| {name} | {sizes} | {ours / lean:.2f} |"


def lengths_lines(folder: Path) -> Iterator[str]:
    dims: dict[str, int | tuple[int, int]] = {"batch_size": 1, "sequence_length": (1, SEQUENCE)}
    plan = planner.compile(model_path("minilm"), target="c", dims=dims)
    np.savez(feeds := str(folder / "feeds.npz"), **planner.seeded_feeds(plan))  # type: ignore[arg-type]
    for side, path in sides("minilm", plan, folder).items():
        added, peak = call_in_child(workloads.__name__, "mib_of_further_lengths", side, path, feeds)
        yield f"MiniLM, {side}: {SEQUENCE - 1} further lengths add {added:.1f} MiB; peak {peak:.0f}"


def decoder_lines(name: str, folder: Path) -> Iterator[str]:
    dims = {"tokens": (1, 128), "past": (0, workloads.POSITIONS)}
    plan = planner.compile(model_path(name), target="c", dims=dims, state=STATE)
    yield f"{name}: arena {plan.arena_bytes / MIB:.2f} + state {plan.state_bytes / MIB:.2f} MiB"
    files = sides(name, plan, folder)
    runs = workloads.ours(files["ours"]), workloads.peers(files["peer"])
    (tokens, seconds), (right, peers) = _timed_in_turn([*map(workloads.generated, runs)])
    ours, peer = (1000 * float(np.median(each)) for each in (seconds, peers))
    same = sum(a == b for a, b in zip(tokens, right, strict=True))
    yield f"  a token: {ours:.1f} ms, the peer {peer:.1f}: {ours / peer:.2f}x"
    yield f"  {same} of {len(right)} tokens are the peer's"
    *printed, kib = _program_output(plan, folder)
    assert printed == tokens, "the C program and the Python runtime disagree"
    python, default, leanest = peaks(files, None)
    yield f"  peak MiB: the peer {default:.0f}, and {leanest:.0f} at its leanest"
    yield f"  from Python {python:.0f}: {python / leanest:.2f}x its leanest"
    yield f"  as a C program {kib / 1024:.0f}: {kib / 1024 / leanest:.2f}x"


def budget_lines() -> Iterator[str]:
    dims = {"tokens": (1, 2048), "past": (0, 2048)}
    plan = planner.compile(
        model_path("smollm2"), target="c", dims=dims, state=STATE, budget="24MiB"
    )
    assert plan.memory.tiling
    sizes = plan.arena_bytes / MIB, plan.memory.tiling.untiled_bytes / MIB
    yield "SmolLM2, 2,048 tokens at once: {:.1f} MiB in pieces, and {:.1f} whole".format(*sizes)


def _timed_in_turn(streams: list[Iterator[int]]) -> list[tuple[list[int], list[float]]]:
    found: list[tuple[list[int], list[float]]] = [([], []) for _ in streams]
    while True:
        for stream, (tokens, seconds) in zip(streams, found, strict=True):
            started = time.thread_time()
            if (token := next(stream, None)) is None:
                return found
            tokens.append(token)
            seconds.append(time.thread_time() - started)


def _program_output(plan: planner.Plan, folder: Path) -> list[int]:
    """The example's tokens, and last its peak in KiB."""
    sources = [path for path in planner.export(plan, folder / "c").files if path.suffix == ".c"]
    sources += [ROOT / "examples/smollm2/generate.c", ROOT / "benchmarks/peak_at_exit.c"]
    flags = ["-O3", "-march=native", "-DEND_OF_TURN=-1", f"-I{folder / 'c'}"]
    program = folder / "generate"
    subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-lm", "-o", program], check=True)
    return list(map(int, subprocess.check_output([program, *map(str, workloads.PROMPT)]).split()))


def main() -> None:
    everything = (*SUITE, LENGTHS, *DECODERS, BUDGET)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(everything)}")
    names = parser.parse_args().models or everything
    if set(names) & set(SUITE):
        print("| model | weights | ours | ORT | ORT, leanest | over its leanest |\n|-|-|-|-|-|-|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            if name == LENGTHS:
                lines = lengths_lines(Path(folder))
            elif name == BUDGET:
                lines = budget_lines()
            elif name in DECODERS:
                lines = decoder_lines(name, Path(folder))
            else:
                lines = iter([model_row(name, Path(folder))])
            for line in lines:
                print(line, flush=True)


if __name__ == "__main__":
    main()
