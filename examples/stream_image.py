"""Filters a large image from one file into another, and never holds either in memory."""

import tempfile
from pathlib import Path

import numpy as np

import planner

ROWS, COLUMNS = 1080, 1920

# Blur each colour, and then find its edges. The image is NCHW: three planes, one after another.
graph = planner.Builder("edges")
image = graph.input("image", (1, 3, ROWS, COLUMNS))
blur = np.full((3, 1, 3, 3), 1 / 9, np.float32)
laplace = np.tile(np.float32([[0, 1, 0], [1, -4, 1], [0, 1, 0]]), (3, 1, 1, 1))
blurred = graph.conv(image, blur, padding=1, groups=3)
edges = graph.conv(blurred, laplace, padding=1, groups=3, name="edges")
plan = planner.compile(graph.build(edges), io="stream")

with tempfile.TemporaryDirectory() as folder:
    source_path, result_path = Path(folder, "image.raw"), Path(folder, "edges.raw")
    with source_path.open("wb") as made:
        for row in range(3 * ROWS):  # One byte a value: dark above, and light below.
            made.write(bytes([200 if row % ROWS >= ROWS // 2 else 20]) * COLUMNS)

    with source_path.open("rb") as source, result_path.open("wb") as result:

        def read(name: str, offset: int, into: memoryview) -> None:
            values = np.frombuffer(into, np.float32)
            source.seek(offset // values.itemsize)
            values[:] = np.frombuffer(source.read(values.size), np.uint8) / np.float32(255)

        def write(name: str, offset: int, data: memoryview) -> None:
            result.seek(offset)
            result.write(data)

        planner.Runtime(plan).run_stream(read, write)

    column = np.memmap(result_path, np.float32, "r", shape=(3, ROWS, COLUMNS))[0, 3:-3, 100]
    print(f"the image takes {image.type.nbytes:,} bytes, and the arena {plan.arena_bytes:,}")
    print("the edge is in rows", (np.flatnonzero(abs(column) > 0.1) + 3).tolist())
