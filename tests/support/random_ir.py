"""Seeded graphs built in the IR itself: state, bounded and zero sizes, and mixed dtypes."""

import random
from dataclasses import replace

import numpy as np

from ir.build.builder import GraphBuilder
from ir.dims import lower, symbol
from ir.dtypes import DType as D
from ir.dtypes import unpack
from ir.errors import InputError
from ir.ops.control import If, Loop
from ir.ops.elementwise import Add, Cast, Max, Neg
from ir.ops.linalg import MatMul
from ir.ops.reduction import Reduce
from ir.ops.views import Broadcast, Concat, Identity, Reshape, Slice, Split, Transpose
from ir.rewrite import specialise
from planner.targets.numpy.evaluate import evaluate

LARGEST = 5
"""Of the bounded dimension `n`."""


class _Grower:
    def __init__(self, rng, name, is_body=False):
        self.rng, self.b, self.pool, self.is_body = rng, GraphBuilder(name), [], is_body

    def pick(self, fits=lambda tensor: True):
        found = [tensor for tensor in self.pool if fits(tensor.type)]
        return self.rng.choice(found[-4:] if self.rng.random() < 0.6 else found) if found else None

    def like(self, x):
        return self.pick(lambda each: each == x.type)

    def grow(self, count):
        moves = [self.unary, self.binary, self.slice, self.concat] * 3 + [self.cast, self.split]
        moves += [self.transpose, self.reshape] * 2 + [self.broadcast, self.reduce, self.matmul]
        moves += [self.split] + ([] if self.is_body else [self.control])
        for _ in range(count):
            x = self.pick()
            move = self.cast if x.type.dtype.is_packed else self.rng.choice(moves)
            if x.type.rank or move in (self.unary, self.binary, self.broadcast, self.cast):
                try:
                    op, *operands = move(x)
                    made = self.b.apply_many(op, *operands)
                except InputError:
                    continue
                self.pool += [each for each in made if each.type.nbytes < 2048]

    def unary(self, x):
        return self.rng.choice([Neg(), Neg(), Identity()]), x

    def binary(self, x):
        other = self.like(x) if self.rng.random() < 0.7 else self.pick()
        return self.rng.choice([Add(), Max()]), *self.rng.sample([x, other], 2)

    def cast(self, x):
        return Cast(self.rng.choice([D.INT32, D.INT32, D.INT8, D.INT64, D.INT4])), x

    def slice(self, x):
        axes = []
        for dim in x.type.shape:
            choices = [(0, dim, 1)] * 3 + [(dim - 1, dim, -1), (0, (dim + 1) // 2, 2)]
            choices += [(dim // 2, dim - dim // 2, 1), (0, dim // 2, 1)]
            choices += [(1, dim - 1, 1), (dim - 1, 1, 1)] if lower(dim) > 0 else []
            axes.append(self.rng.choice(choices))
        return Slice(*zip(*axes, strict=True)), x

    def split(self, x):
        axis = self.rng.randrange(x.type.rank)
        dim = x.type.shape[axis]
        first = self.rng.choice([dim // 2, self.rng.randint(0, max(lower(dim), 0))])
        return Split(axis, (first, dim - first)), x

    def concat(self, x):
        axis = self.rng.randrange(x.type.rank)

        def rest(each):
            return each.dtype, each.rank, each.shape[:axis], each.shape[axis + 1 :]

        parts = [self.pick(lambda t: rest(t) == rest(x.type)) for _ in range(self.rng.randrange(3))]
        return Concat(axis), *self.rng.sample([x, *parts], len(parts) + 1)

    def transpose(self, x):
        return Transpose(tuple(self.rng.sample(range(x.type.rank), x.type.rank))), x

    def reshape(self, x):
        shape, size = x.type.shape, x.type.size
        return Reshape(self.rng.choice([(size,), shape[::-1], (1, *shape[:-1], shape[-1])])), x

    def broadcast(self, x):
        shape = tuple(2 if dim == 1 else dim for dim in x.type.shape)
        return Broadcast(self.rng.choice([shape, (2, *shape), (1, *shape)])), x

    def reduce(self, x):
        return Reduce("sum", (self.rng.randrange(x.type.rank),), self.rng.random() < 0.5), x

    def matmul(self, x):
        return MatMul(), x, self.pick(lambda t: t.shape[-2:-1] == x.type.shape[-1:]) or x

    def control(self, x):
        values = [x, self.like(x), self.pick()]
        flag = self.b.constant(self.rng.random() < 0.7)
        if self.rng.random() < 0.5:
            return If(self.body(values, False), self.body(values, False)), flag, *values
        return Loop(self.body(values, True), 2), self.b.constant(3, "int64"), flag, *values

    def body(self, values, is_loop):
        inner = _Grower(self.rng, "body", is_body=True)
        if is_loop:
            inner.b.input("i", (), "int64")
        inner.pool = [
            inner.b.input(f"v{i}", v.type.shape, v.type.dtype) for i, v in enumerate(values)
        ]
        inner.grow(self.rng.randrange(5))
        outputs = [inner.like(values[0]), inner.like(values[1])]
        return inner.b.build([inner.b.constant(True)] * is_loop + outputs)


def random_graph(seed):
    """A graph whose results are exact integers, and the values that `n` can take in it."""
    rng = random.Random(seed)
    low = rng.choice([0, 1, LARGEST, LARGEST, LARGEST])
    n, grower = symbol("n", low, LARGEST), _Grower(rng, "main")
    b, shape = grower.b, rng.choice([(4,), (2, 2), (4, 4), (2, 3), (2, 1, 4)])
    dtype = rng.choice(["int32", "int32", "int8"])
    varying = shape if low == LARGEST else rng.choice([(n, *shape[1:]), (*shape[:-1], n)])
    values = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    states = [b.state(f"s{i}", values + i) for i in range(rng.choice([0, 0, 1, 2, 3]))]
    grower.pool = [b.constant(values), b.input("z", shape, dtype), b.input("x", varying, dtype)]
    grower.pool += states
    grower.grow(rng.randrange(2, 18))
    for state in states:
        b.update(state, grower.like(state))
    graph = b.build([grower.pick() for _ in range(rng.randint(1, 3))])
    kept = [t for t in grower.pool if t not in states and not t.is_constant and rng.random() < 0.04]
    return replace(graph, kept=tuple(kept)), range(low, LARGEST + 1)


def random_feeds(graph, n):
    rng, inputs = np.random.default_rng(n), specialise(graph, {"n": n}).inputs
    return {t.name: rng.integers(-9, 9, t.type.shape).astype(t.type.dtype.numpy) for t in inputs}


def interpret(graph, n, feeds, state):
    """Every tensor's value by name, each in an array of its own. It updates `state`."""
    graph = specialise(graph, {"n": n})
    given = {s.current.name: s.initial.value for s in graph.states} | state | feeds
    values = _values(graph, given)
    state.update({s.current.name: values[s.next.name] for s in graph.states})
    return {
        name: unpack(values[name], tensor.type.dtype, tensor.type.shape)
        for name, tensor in graph.tensors.items()
    }


def _values(graph, given):
    values = {name: t.value for name, t in graph.tensors.items() if t.is_constant} | given
    for node in graph.nodes:
        operands = [values[tensor.name] for tensor in node.operands]
        if isinstance(node.op, If):
            results = _call(node.bodies[0 if operands[0] else 1], operands[1:])
        elif isinstance(node.op, Loop):
            results = operands[2:4]
            for index in range(operands[0] * operands[1]):
                results = _call(node.op.body, [np.array(index), *results, *operands[4:]])[1:]
        else:
            results = evaluate(node, operands)
        values.update(zip((tensor.name for tensor in node.results), results, strict=True))
    return values


def _call(body, operands):
    values = _values(body, {t.name: each for t, each in zip(body.inputs, operands, strict=True)})
    return [values[tensor.name] for tensor in body.outputs]
