"""Random graphs that also branch and loop, with bodies that are random graphs themselves."""

import math

import numpy as np
from onnx import TensorProto, helper

from tests.support.random_graphs import MAX_ELEMENTS, RandomGraph

MAX_DEPTH = 2


class ControlFlowGraph(RandomGraph):
    """A body sees every tensor of the graphs around it."""

    depth = 0

    def body(self, role, inputs=()):
        inner = ControlFlowGraph(self.rng, f"{self.prefix}{len(self.nodes)}{role}")
        inner.depth = self.depth + 1
        own = [f"{inner.prefix}in{index}" for index in range(len(inputs))]
        inner.shapes = self.shapes | dict(zip(own, inputs, strict=True))
        inner.grow(self.rng.randint(0, 4))
        return inner, own

    def results(self, shapes):
        """A tensor for each shape: perhaps only a copy of a capture, an input or another result."""
        names = []
        for shape in shapes:
            x, _ = self.pick(lambda other, shape=shape: other == shape)
            names.append(self.add(self.rng.choice(["Identity", "Tanh"]), [x], shape))
        return names

    def finished(self, inputs, outputs):
        return helper.make_graph(self.nodes, self.prefix, inputs, outputs, self.constants)

    def condition(self, value):
        """A bool that only a run knows, which rounding can't change."""
        x, _ = self.pick()
        largest = self.untracked("ReduceMax", [x], keepdims=0)
        limit = self.constant(np.float32(np.inf if value else -np.inf))
        return self.untracked("Less", [largest, limit])

    def untracked(self, op, inputs, **attributes):
        """A node whose result no other move may pick."""
        name = self.add(op, inputs, (), **attributes)
        del self.shapes[name]
        return name

    def some(self):
        return zip(*(self.pick() for _ in range(self.rng.randint(1, 3))), strict=True)

    def grow_if(self):
        if self.depth < MAX_DEPTH:
            _, shapes = self.some()
            condition, branches = self.condition(self.rng.random() < 0.5), {}
            for role in ("then", "else"):
                inner, _ = self.body(role)
                branches[f"{role}_branch"] = inner.finished([], inner.values(inner.results(shapes)))
            self.add("If", [condition], *shapes, **branches)

    def grow_loop(self):
        if self.depth >= MAX_DEPTH:
            return
        initial, shapes = self.some()
        count, stop = self.rng.randint(0, 3), self.rng.choice([None, 0, 1])
        inner, carried = self.body("loop", shapes)
        iteration, condition = f"{inner.prefix}i", f"{inner.prefix}go"
        if stop is None:
            goes_on = inner.untracked("Identity", [condition])
        else:
            goes_on = inner.untracked("Less", [iteration, inner.ints(stop)])
        # Other moves need fixed shapes, which a stack has only if the loop runs to its count.
        stacks = count and stop is None and math.prod(shapes[0]) * count <= MAX_ELEMENTS
        rows = shapes[:1] if stacks else ()
        outputs = inner.results([*shapes, *rows])
        body = inner.finished(
            [_scalar(iteration, TensorProto.INT64), _scalar(condition), *inner.values(carried)],
            [_scalar(goes_on), *inner.values(outputs)],
        )
        operands = [self.ints(count), self.constant(True), *initial]
        self.add("Loop", operands, *shapes, *((count, *row) for row in rows), body=body)


def _scalar(name, dtype=TensorProto.BOOL):
    return helper.make_tensor_value_info(name, dtype, [])
