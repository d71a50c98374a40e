"""Seeded random ONNX models, heavy in aliasing: views, in-place candidates and concats."""

import math
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MAX_ELEMENTS = 3000


class RandomGraph:
    """Each `grow_*` method adds a node or a few, or nothing if no tensor suits it."""

    def __init__(self, rng, prefix="t"):
        self.rng = rng
        self.prefix = prefix
        self.shapes = {}
        self.nodes = []
        self.constants = []

    def pick(self, suits=lambda shape: True):
        names = [name for name, shape in self.shapes.items() if suits(shape)]
        if not names:
            return None, None
        name = self.rng.choice(names[-3:] if self.rng.random() < 0.65 else names)
        return name, self.shapes[name]

    def constant(self, value):
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def weights(self, *shape, fan_in=1):
        values = np.random.default_rng(self.rng.getrandbits(32)).uniform(-1, 1, shape)
        return self.constant((values / math.sqrt(fan_in)).astype(np.float32))

    def add(self, op, inputs, *shapes, **attributes):
        if any(math.prod(shape) > MAX_ELEMENTS for shape in shapes):
            return None
        names = [f"{self.prefix}{len(self.nodes)}_{i}" for i in range(len(shapes))]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        self.shapes.update(zip(names, map(tuple, shapes), strict=True))
        return names[0]

    def grow(self, count):
        moves = [name for name in dir(self) if name.startswith("grow_")]
        weights = [{"grow_unary": 3, "grow_binary": 4, "grow_concat": 3}.get(m, 1) for m in moves]
        for move in self.rng.choices(moves, weights, k=count):
            getattr(self, move)()

    def grow_unary(self):
        x, shape = self.pick()
        self.add(self.rng.choice(["Neg", "Relu", "Tanh", "Abs", "Sigmoid", "Identity"]), [x], shape)

    def grow_binary(self):
        x, shape = self.pick()
        y, _ = self.pick(lambda other: _broadcasts_to(other, shape))
        if self.rng.random() < 0.2:
            y = self.weights(*shape[self.rng.randint(0, len(shape)) :])
        op = self.rng.choice(["Add", "Sub", "Mul", "Max"])
        result = self.add(op, self.rng.sample([x, y], 2), shape)
        if op == "Mul":
            # Repeated products would grow until rounding swamped the comparison.
            self.add("Tanh", [result], shape)
            del self.shapes[result]

    def grow_reshape(self):
        x, shape = self.pick()
        left, dims = math.prod(shape), []
        for _ in range(self.rng.randint(0, 3)):
            dims.append(self.rng.choice([d for d in range(1, min(left, 64) + 1) if left % d == 0]))
            left //= dims[-1]
        self.add("Reshape", [x, self.ints([*dims, left])], [*dims, left])

    def grow_transpose(self):
        x, shape = self.pick()
        order = self.rng.sample(range(len(shape)), len(shape))
        self.add("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def grow_slice(self):
        x, shape = self.pick()
        axis = self.rng.randrange(len(shape))
        start = self.rng.randrange(shape[axis])
        step = self.rng.choice([1, 1, 1, 2, -1])
        stop = self.rng.randint(start + 1, shape[axis]) if step > 0 else -shape[axis] - 1
        size = len(range(shape[axis])[start:stop:step])
        operands = [x, *(self.ints([each]) for each in (start, stop, axis, step))]
        self.add("Slice", operands, _resized(shape, axis, size))

    def grow_split(self):
        x, shape = self.pick(lambda shape: max(shape) > 1)
        if x:
            axis = self.rng.choice([axis for axis, dim in enumerate(shape) if dim > 1])
            first = self.rng.randint(1, shape[axis] - 1)
            sizes = [first, shape[axis] - first]
            parts = [_resized(shape, axis, size) for size in sizes]
            self.add("Split", [x, self.ints(sizes)], *parts, axis=axis)

    def grow_concat(self):
        x, shape = self.pick()
        axis = self.rng.randrange(len(shape))
        rest = _resized(shape, axis, 0)
        parts = [x]
        for _ in range(self.rng.randint(1, 2)):
            parts.append(self.pick(lambda s: len(s) > axis and _resized(s, axis, 0) == rest)[0])
            if self.rng.random() < 0.5:
                parts[-1] = self.add("Neg", parts[-1:], self.shapes[parts[-1]])
        size = sum(self.shapes[part][axis] for part in parts)
        if self.rng.random() < 0.15:
            parts, size = [*parts, self.weights(*shape)], size + shape[axis]
        self.rng.shuffle(parts)
        self.add("Concat", parts, _resized(shape, axis, size), axis=axis)

    def grow_broadcast(self):
        x, shape = self.pick(lambda shape: len(shape) < 4 or 1 in shape)
        if x:
            wider = [3 if dim == 1 else dim for dim in shape] if 1 in shape else [2, *shape]
            self.add("Expand", [x, self.ints(wider)], wider)

    def grow_matmul(self):
        x, shape = self.pick(lambda shape: len(shape) >= 2)
        if x:
            y, other = self.pick(lambda s: s[:-1] == (*shape[:-2], shape[-1]))
            if y is None or self.rng.random() < 0.5:
                other = (shape[-1], self.rng.randint(1, 8))
                self.add(
                    "MatMul", [x, self.weights(*other, fan_in=other[0])], (*shape[:-1], other[1])
                )
            elif result := self.add("MatMul", [x, y], (*shape[:-1], other[-1])):
                self.add("Softmax", [result], self.shapes.pop(result), axis=-1)

    def grow_reduce(self):
        x, shape = self.pick()
        axis = self.rng.randrange(len(shape))
        op = self.rng.choice(["ReduceMean", "ReduceMax"])
        self.add(op, [x, self.ints([axis])], _resized(shape, axis, 1))

    def grow_pad(self):
        x, shape = self.pick()
        pads = [self.rng.choice([0, 0, 1]) for _ in range(2 * len(shape))]
        grown = [dim + pads[i] + pads[i + len(shape)] for i, dim in enumerate(shape)]
        self.add("Pad", [x, self.ints(pads)], grown)

    def grow_windows(self):
        for _ in range(self.rng.randint(1, 3)):
            x, shape = self.pick(lambda shape: len(shape) == 4 and min(shape[2:]) >= 3)
            if x is None:
                return
            size, stride = self.rng.choice([1, 2, 3]), self.rng.choice([1, 1, 2])
            pad = self.rng.randint(0, size // 2)
            spatial = [(dim + 2 * pad - size) // stride + 1 for dim in shape[2:]]
            window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
            if self.rng.random() < 0.25:
                op = self.rng.choice(["MaxPool", "AveragePool"])
                self.add(op, [x], [*shape[:2], *spatial], **window)
                continue
            groups = self.rng.choice([1, shape[1]])
            filters = shape[1] if groups > 1 else self.rng.choice([shape[1], 2, 6])
            depth = shape[1] // groups
            kernel = self.weights(filters, depth, size, size, fan_in=depth * size * size)
            operands = [x, kernel, self.weights(filters)][: self.rng.randint(2, 3)]
            self.add("Conv", operands, [shape[0], filters, *spatial], group=groups, **window)

    def values(self, names):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, self.shapes[n]) for n in names]


def random_model(seed, kind=RandomGraph):
    """A model, and feeds for it."""
    rng = random.Random(seed)
    graph = kind(rng)
    for index in range(rng.randint(1, 2)):
        shape = [rng.randint(1, 5) for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.35:
            shape = [1, rng.randint(1, 4), rng.randint(5, 16), rng.randint(4, 9)]
        graph.shapes[f"x{index}"] = tuple(shape)
    inputs = list(graph.shapes)
    graph.grow_unary()
    graph.grow(rng.randint(3, 22))
    computed = [name for name in graph.shapes if name not in inputs]
    read = {name for node in graph.nodes for name in node.input}
    outputs = [n for n in computed if rng.random() < (0.06 if n in read else 0.8)] or computed[-1:]
    body = helper.make_graph(
        graph.nodes, "random", graph.values(inputs), graph.values(outputs), graph.constants
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    numbers = np.random.default_rng(seed)
    return model, {n: numbers.uniform(-1, 1, graph.shapes[n]).astype(np.float32) for n in inputs}


def _resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def _broadcasts_to(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(a in (1, b) for a, b in pairs)
