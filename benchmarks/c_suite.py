"""Measures the C target: `python -m benchmarks.c_suite [speed] [arena]`.

docs/c.md says what the columns are.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import planner
from benchmarks import onnx_models
from benchmarks.onnx_suite import fastest, model_feeds, peer_session, relative_error
from benchmarks.tflm_suite import print_row
from tests.support.tflm import TWELVE, model_path, random_inputs, run_tflm

Run = Callable[[], object]


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*"-" * len(titles))


def beside_litert(name: str) -> tuple[Run, Run, float]:
    """Both copy the input in and the output out. The error is against TFLM."""
    plan, ((value,),) = planner.compile(model_path(name), target="c"), random_inputs(name)
    peer = Interpreter(str(model_path(name)), num_threads=1)
    peer.allocate_tensors()
    source, result = peer.get_input_details()[0]["index"], peer.get_output_details()[0]["index"]

    def run_peer() -> object:
        peer.set_tensor(source, value)
        peer.invoke()
        return peer.get_tensor(result)

    run = partial(planner.Runtime(plan).run, dict.fromkeys(plan.inputs, value))
    (found,), ((expected,),) = run().values(), run_tflm(name, [[value]])
    return run, run_peer, float(np.abs(found.astype(int) - expected).max())


def beside_onnx_runtime(name: str) -> tuple[Run, Run, float]:
    path = onnx_models.model_path(name)
    plan = planner.compile(path, target="c", dims=onnx_models.model_dims(name))
    feeds = model_feeds(plan)
    run, run_peer = (
        partial(planner.Runtime(plan).run, feeds),
        partial(peer_session(path).run, None, feeds),
    )
    return run, run_peer, relative_error(list(run().values()), run_peer())


def speed(seconds: float) -> None:
    print_head("model", "peer", "ms", "peer's ms", "ratio", "error")
    for peer, prepare, names in (
        ("LiteRT with XNNPACK", beside_litert, ("kws", "vww", "resnet")),
        ("ONNX Runtime", beside_onnx_runtime, ("mobilenetv2", "unet", "minilm")),
    ):
        ratios = []
        for name in names:
            *runs, error = prepare(name)
            own, other = fastest(runs, seconds)
            ratios.append(own / other)
            times = (f"{each * 1000:.3g}" for each in (own, other))
            print_row(name, peer, *times, f"{ratios[-1]:.2f}", f"{error:.0e}" if error else 0)
        print_row("geometric mean", "", "", "", f"**{statistics.geometric_mean(ratios):.2f}**", "")


def arena() -> None:
    print_head("model", "TFLM's head", "default", "`--budget min`", "and `--io caller`")
    settings = ({}, {"budget": "min"}, {"budget": "min", "io": "caller"})
    shares = []
    for name in TWELVE:
        with tempfile.TemporaryDirectory() as folder:
            stock = planner.compile(model_path(name), target="tflm")
            head = planner.export(stock, Path(folder, "m.tflite")).figures["before"]["head_bytes"]
        sizes = [planner.compile(model_path(name), target="c", **s).arena_bytes for s in settings]
        shares.append([size / head for size in sizes])
        print_row(name, *(f"{size:,}" for size in (head, *sizes)))
    means = map(statistics.geometric_mean, zip(*shares, strict=True))
    print_row("geometric mean", 1, *(f"**{mean:.3f}**" for mean in means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=float, default=3, help="to spend timing each model")
    arguments = parser.parse_args()
    tables = {"speed": partial(speed, arguments.seconds), "arena": arena}
    for name in set(arguments.tables) - set(tables):
        parser.error(f"unknown table {name!r}. Use any of: {', '.join(tables)}.")
    for name in arguments.tables or tables:
        tables[name]()


if __name__ == "__main__":
    main()
