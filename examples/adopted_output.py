"""An operator from a C shared library, whose output the runtime adopts with no copy."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import planner
from planner import ops

COUNTS = planner.TensorType(planner.DType.INT64, (256,))


def build_library(folder):
    path = Path(folder) / "libhistogram.so"
    source = Path(__file__).with_name("histogram.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", source, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.histogram.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.histogram.restype = ctypes.c_void_p
    library.histogram_release.argtypes = [ctypes.c_void_p]
    library.histogram_outstanding.restype = ctypes.c_int64
    return library


def register(library):
    @planner.custom_operator(
        "example.Histogram",
        inputs=["x"],
        outputs=["counts"],
        types=lambda x: COUNTS,
        allocates=True,
    )
    def histogram(op):
        address = library.histogram(op["x"].ctypes.data, op["x"].size)
        region = planner.Region.adopt(
            address, 256 * 8, release=lambda: library.histogram_release(address), owner=library
        )
        op.adopt("counts", region, "int64", (256,))

    return histogram


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = build_library(folder)
    graph = planner.Builder()
    counts = register(library)(graph, graph.input("image", (480, 640), "uint8"))
    plan = planner.compile(graph.build({"most": graph.apply(ops.Reduce("max", (0,)), counts)}))
    runtime = planner.Runtime(plan)
    image = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    print("the commonest value occurs", runtime.run({"image": image})["most"].item(), "times")
    print("outside the arena:", list(plan.heap_tensors))
    print("buffers not released:", library.histogram_outstanding())
