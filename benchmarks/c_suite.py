"""Measures the C target: `python -m benchmarks.c_suite [speed] [rows] [neon] [arena]`.

docs/c.md, docs/processors.md and docs/narrow-weights.md say what the columns are.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

import planner
from benchmarks import onnx_models
from benchmarks.onnx_suite import fastest, model_feeds, peer_session, relative_error
from benchmarks.tflm_suite import print_row
from planner.runtime.check.board import run_on_board
from tests.support.tflm import SEVEN, TWELVE, model_path, random_inputs, run_tflm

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


def decoder_layers(kind: str, layers: int) -> onnx.ModelProto:
    """Matrix products of the sizes that SmolLM2-135M has, for any number of rows."""
    random, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    for index, (depth, columns) in enumerate(((576, 576), (576, 1536), (1536, 576)) * layers):
        matrix = (random.random((depth, columns), np.float32) - 0.5) * np.float32(3.4 / depth**0.5)
        names = [x, f"w{index}"]
        if kind == "4-bit blocks":
            codes = random.integers(0, 256, (columns, depth // 32, 16), np.uint8)
            arrays, names = [codes, matrix.T[:, : depth // 32] / 4], [*names, f"s{index}"]
            sizes = {"K": depth, "N": columns, "bits": 4, "block_size": 32}
            node = make_node("MatMulNBits", names, [f"y{index}"], domain="com.microsoft", **sizes)
        else:
            is_transposed = kind.endswith("transposed")
            arrays = [matrix.T if is_transposed else matrix]
            node = make_node("Gemm", names, [f"y{index}"], transB=int(is_transposed))
        weights += map(onnx.numpy_helper.from_array, arrays, names[1:])
        nodes.append(node)
        (x,) = node.output
    ends = ([make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["rows", 576])] for n in ("x", x))
    opsets = [make_opsetid("", 21), make_opsetid("com.microsoft", 1)]
    graph = make_graph(nodes, "layers", *ends, weights)
    return make_model(graph, opset_imports=opsets, ir_version=10)


def rows(seconds: float) -> None:
    """One plan serves both row counts, from weights that are too large for the caches."""
    print_head("weights", "rows", "ms", "ONNX Runtime's ms", "ratio", "error")
    for kind, layers in (("float32", 12), ("float32, transposed", 12), ("4-bit blocks", 30)):
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(decoder_layers(kind, layers), path := Path(folder, "layers.onnx"))
            plan = planner.compile(path, target="c", dims={"rows": (1, 64)})
            runtime, peer = planner.Runtime(plan), peer_session(path)
            for count in (1, 64):
                feeds = {"x": np.random.default_rng(0).standard_normal((count, 576), np.float32)}
                run, run_peer = partial(runtime.run, feeds), partial(peer.run, None, feeds)
                error = relative_error(list(run().values()), run_peer())
                own, other = fastest((run, run_peer), seconds)
                times = (f"{each * 1000:.3g}" for each in (own, other))
                print_row(kind, count, *times, f"{own / other:.2f}", f"{error:.0e}")


def neon() -> None:
    """Millions of instructions. Every run is checked against the numpy target."""
    print_head("model", "portable", "NEON", "ratio", "with dot products", "ratio")

    def ratios(name: str, path: Path) -> list[float]:
        plan = planner.compile(path, target="c", cpu="aarch64")
        portable, plain, dot = (
            run_on_board(plan, planner.seeded_feeds(plan), flags).measured.instructions / 1e6
            for flags in ("-DKERNELS_PORTABLE", "-march=armv8-a", "")
        )
        cells = (
            text for each in (plain, dot) for text in (f"{each:.3g}", f"{each / portable:.3f}")
        )
        print_row(name, f"{portable:.3g}", *cells)
        return [plain / portable, dot / portable]

    columns = zip(*(ratios(name, model_path(name)) for name in SEVEN), strict=True)
    plain, dot = (f"**{statistics.geometric_mean(each):.3f}**" for each in columns)
    print_row("geometric mean", "", "", plain, "", dot)
    ratios("mobilenetv2, float", onnx_models.model_path("mobilenetv2"))


def tflm_head(name: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        stock = planner.compile(model_path(name), target="tflm")
        return planner.export(stock, Path(folder, "m.tflite")).figures["before"]["head_bytes"]


def arena() -> None:
    print_head("model", "TFLM's head", "default", "`--budget min`", "and `--io caller`")
    settings = ({}, {"budget": "min"}, {"budget": "min", "io": "caller"})
    shares = []
    for name in TWELVE:
        head = tflm_head(name)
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
    tables = {
        "speed": partial(speed, arguments.seconds),
        "rows": partial(rows, arguments.seconds),
        "neon": neon,
        "arena": arena,
    }
    for name in set(arguments.tables) - set(tables):
        parser.error(f"unknown table {name!r}. Use any of: {', '.join(tables)}.")
    for name in arguments.tables or tables:
        tables[name]()


if __name__ == "__main__":
    main()
