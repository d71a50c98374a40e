"""Small plans for the runtime's tests."""

import threading

import numpy as np
from onnx import parser

import planner
from tests.support.graphs import graph

X = np.array([1, 2, 3, 4], np.float32)
PATIENCE = 60
"""Seconds after which a thread that should have been woken fails its test."""


def compiled(inputs, body, dims="", **options):
    return planner.compile(graph(inputs, body, dims), **options)


def chain(**options):
    """`y = (x * x) - x`, by way of `square`."""
    return compiled("x: float32[4]", "square = Mul(x, x)\ny = Sub(square, x)\nreturn y", **options)


def onnx_model(text, opset=18):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "test": 1]>\n{text}')


def hooked(hook):
    """A custom operator that calls `hook`, and then copies its input."""

    @planner.custom_operator("test.Hook", inputs=["x"], outputs=["y"], types=lambda x: x)
    def operator(op):
        hook()
        np.copyto(op["y"], op["x"])

    return operator


def calling(hook):
    builder = planner.Builder()
    return planner.compile(builder.build({"y": hooked(hook)(builder, builder.input("x", (4,)))}))


class PausedRun:
    """Within the block, another thread is in the middle of `runtime.run`."""

    def __init__(self):
        self._inside, self._go_on = threading.Event(), threading.Event()
        self.plan = calling(lambda: (self._inside.set(), self._go_on.wait(PATIENCE)))

    def of(self, runtime):
        self._thread = threading.Thread(target=lambda: setattr(self, "y", runtime.run({"x": X})))
        return self

    def __enter__(self):
        self._thread.start()
        assert self._inside.wait(PATIENCE)

    def __exit__(self, *exception):
        self._go_on.set()
        self._thread.join(PATIENCE)
        assert np.array_equal(self.y["y"], X)
