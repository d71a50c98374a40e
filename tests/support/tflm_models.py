"""Small whole models: networks, control flow, variables and custom operators."""

import numpy as np

from tests.support.tflm_builder import SAME, VALID, TfliteBuilder, options
from tests.support.tflm_cases import Layers

VECTOR = (64,)


def small_network(dtype="int8", **fields):
    """Its peak is at a convolution whose operand and result can overlap, or be tiled."""
    model = Layers(dtype)
    wide = model.conv(model.x((1, 48, 32, 3)), 16)
    narrow = model.conv(model.conv(wide, 16, stride=2, depthwise=True), 8, size=1)
    pooled = model.pool(model.add(narrow, model.conv(narrow, 8)), size=4, stride=4)
    return model.build([model.dense(pooled, 6 * 4 * 8, (1, 5))], **fields)


def random_network(seed):
    """Windows of every size, stride, dilation and padding, on images of odd sizes."""
    model = Layers(("int8", "float32", "int16")[seed % 3], seed)
    pick = lambda *choices: int(model.random.choice(choices))  # noqa: E731
    x = model.x((pick(1, 1, 2), pick(33, 40, 47), pick(16, 21, 32), pick(1, 3, 4)))
    x = model.conv(x, pick(8, 12), pick(1, 3))
    for _ in range(pick(3, 4, 5)):
        size, channels = pick(1, 2, 3, 5), model.shape(x)[3]
        fits = min(model.shape(x)[1:3]) > 2 * size
        stride, padding = pick(1, 1, 2, 3), pick(SAME, VALID) if fits else SAME
        match pick(0, 1, 2, 3, 4, 5):
            case 0:
                x = model.conv(x, pick(3, 8, 13), size, stride, pick(1, 2), padding)
            case 1:
                filters = channels * (pick(1, 2) if channels < 16 else 1)
                x = model.conv(x, filters, size, stride, pick(1, 2), padding, depthwise=True)
            case 2:
                x = model.pool(x, ("MAX", "AVERAGE")[pick(0, 1)], size, stride, padding)
            case 3:
                margins = [[0, 0], [pick(0, 1, 2), 1], [1, pick(0, 2)], [0, pick(0, 0, 1)]]
                x = model.pad(x, margins)
            case _:
                x = model.add(x, model.conv(model.conv(x, 2 * channels, 1), channels, size))
    return model.build([model.pool(x, size=4, stride=4)])


def wide_network(seed):
    """A small input, then wide layers, then a small result: what the tflm targets really tile.

    Among the layers are those that ask for scratch, and the file may have a tensor that is unused.
    """
    model = Layers(("int8", "float32", "int16", "int8")[seed % 4], seed)
    pick = lambda *choices: int(model.random.choice(choices))  # noqa: E731
    x = model.x((1, pick(1, 20, 24, 27, 32), pick(12, 16, 21, 28), pick(1, 3, 3, 4)))
    x = model.conv(x, pick(16, 16, 24, 32), pick(1, 1, 3))
    for _ in range(pick(0, 1, 1, 2, 2, 3)):
        x = _wide_layer(model, x, pick)
    _, height, width, channels = model.shape(x)
    if pick(0, 0, 0, 1):
        model.constant([0])
    match pick(0, 1, 2, 3, 4):
        case 0:
            axes, shape = ([3], (1, height, width)) if pick(0, 1) else ([1, 2], (1, channels))
            ends = [x, model.constant(axes)], [model.y(shape)]
            x = model.op("MEAN", *ends, options("ReducerOptions"))
        case 1:
            x = model.pool(x, ("MAX", "AVERAGE")[pick(0, 1)], size=4, stride=4)
            x = model.dense(x, int(np.prod(model.shape(x))), (1, pick(2, 10)))
        case 2:
            x = model.conv(x, pick(2, 4), 3, stride=pick(2, 3))
        case _:
            x = model.conv(model.conv(x, channels, 3, pick(2, 3), depthwise=True), 4, 1)
    return model.build([x])


def _wide_layer(model, x, pick):
    shape, size = model.shape(x), pick(3, 3, 5)
    channels, padding = shape[3], pick(SAME, VALID) if min(shape[1:3]) > 2 * size else SAME
    match pick(0, 1, 2, 3, 4, 5, 6):
        case 0:
            return model.conv(x, pick(8, 16, 32), 1)
        case 1:
            return model.conv(x, channels, size, pick(1, 1, 2), pick(1, 1, 2), padding, True)
        case 2:
            return model.pool(x, ("MAX", "AVERAGE")[pick(0, 1)], pick(2, 3), pick(1, 2), padding)
        case 3:
            padded = model.pad(x, [[0, 0], [pick(0, 1), 2], [pick(0, 1), 2], [0, 0]])
            return model.conv(padded, channels, 3, pick(1, 2), padding=VALID, depthwise=True)
        case 4:
            return model.add(x, model.conv(x, channels, 3, depthwise=True))
        case 5:
            parts, joined = [x, model.conv(x, 8, 1)], model.like(x, (*shape[:3], channels + 8))
            model.tensors[parts[1]] = model.tensors[x].changed(shape=(*shape[:3], 8), name=b"part")
            return model.op(
                "CONCATENATION", parts, [joined], options("ConcatenationOptions", axis=3)
            )
    return model.op("RELU", [x], [model.like(x)])


def _arithmetic(graph, name, a, b, shape=VECTOR, dtype="float32"):
    given = options(f"{name.title()}Options")
    return graph.op(name, [a, b], [graph.tensor(shape, dtype)], given)


def _chain(graph, x, factor):
    for _ in range(3):
        x = _arithmetic(graph, "MUL", x, graph.constant([factor]))
    return x


def _is_positive(graph, x):
    return graph.op("GREATER", [x, graph.constant([0.0])], [graph.tensor((1,), "bool")])


def _branch(model, condition, x, bodies):
    then, otherwise = (body.number for body in bodies)
    given = options("IfOptions", then_subgraph_index=then, else_subgraph_index=otherwise)
    return model.op("IF", [condition, x], [model.tensor(VECTOR)], given)


def branches(calls=1):
    """`x * 8 + x` if the second input is positive, else `x + x`. That branch returns its input."""
    model = TfliteBuilder()
    then, otherwise = model.subgraph(), model.subgraph()
    then.outputs = [_chain(then, then.input(VECTOR), 2.0)]
    otherwise.outputs = [otherwise.input(VECTOR)]
    x, condition = model.input(VECTOR), _is_positive(model, model.input((1,)))
    y = x
    for _ in range(calls):
        y = _branch(model, condition, y, (then, otherwise))
    return model.build([_arithmetic(model, "ADD", y, x)])


def _handle(graph, name=b"total"):
    given = options("VarHandleOptions", container=b"", shared_name=name)
    return graph.op("VAR_HANDLE", [], [graph.tensor((), "resource")], given)


def _read(graph, handle):
    return graph.op("READ_VARIABLE", [handle], [graph.tensor(VECTOR)])


def _initialise(model):
    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [_handle(start), start.constant(np.ones(VECTOR, "float32"))], [])
    model.op("CALL_ONCE", [], [], options("CallOnceOptions", init_subgraph_index=start.number))


def loop(has_variable=False):
    """Three rounds of `u, v = v, u * 0.125 + v`, each of which may add `v` to a variable."""
    model = TfliteBuilder()
    test, body = model.subgraph(), model.subgraph()
    test.outputs = [_is_positive(test, test.input((1,)))]
    test.input(VECTOR), test.input(VECTOR)
    rounds, u, v = body.input((1,)), body.input(VECTOR), body.input(VECTOR)
    left = _arithmetic(body, "SUB", rounds, body.constant([1.0]), (1,))
    body.outputs = [left, v, _arithmetic(body, "ADD", _chain(body, u, 0.5), v)]
    if has_variable:
        _initialise(model)
        handle = _handle(body)
        body.op("ASSIGN_VARIABLE", [handle, _arithmetic(body, "ADD", _read(body, handle), v)], [])
    given = options(
        "WhileOptions", cond_subgraph_index=test.number, body_subgraph_index=body.number
    )
    inputs = [model.constant([3.0]), model.input(VECTOR), model.input(VECTOR)]
    results = [model.tensor((1,)), model.tensor(VECTOR), model.tensor(VECTOR)]
    model.op("WHILE", inputs, results, given)
    return model.build(results[1:] + [_read(model, _handle(model)) for _ in range(has_variable)])


def variable_read_twice():
    """Reading late would save memory, but the first read must come before the write."""
    model = TfliteBuilder()
    _initialise(model)
    handle, x = _handle(model), model.input(VECTOR)
    old = _read(model, handle)
    model.op("ASSIGN_VARIABLE", [handle, x], [])
    new = _read(model, _handle(model))
    joined = model.op(
        "CONCATENATION", [new] * 4, [model.tensor((256,))], options("ConcatenationOptions")
    )
    total = model.op(
        "SUM", [joined, model.constant([0])], [model.tensor(())], options("ReducerOptions")
    )
    return model.build([_arithmetic(model, "ADD", old, total)])


def with_custom_operator(**fields):
    model = TfliteBuilder()
    shape = (4096,)
    a = model.op("NEG", [model.input(shape)], [model.tensor(shape)])
    secret = np.frombuffer(b"its options", np.uint8)
    b = model.op("Mystery", [a], [model.tensor((16,))], custom_options=secret)
    return model.build([b], **fields)


CONTROL_FLOW = {
    "branches": branches,
    "shared_branches": lambda: branches(calls=2),
    "loop": loop,
    "loop_with_variable": lambda: loop(has_variable=True),
    "variable_read_twice": variable_read_twice,
}
