"""Float networks, and what ONNX Runtime's quantiser makes of them."""

import logging
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from tests.support.needs import need_module
from tests.support.onnx_graphs import parsed, peer_session


def _weights(**shapes):
    random = np.random.default_rng(0)
    return {
        name: np.float32(random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) or 1))
        for name, shape in shapes.items()
    }


def classifier():
    text = """g (float[1,3,16,16] x) => (float[1,5] y) {
        a = Conv<pads = [1,1,1,1]>(x, w0, b0)
        b = Clip(a, zero, six)
        c = Conv<pads = [1,1,1,1], group = 8>(b, w1, b1)
        d = Relu(c)
        e = Conv(d, w2)
        f = Add(e, b)
        g = MaxPool<kernel_shape = [2,2], strides = [2,2]>(f)
        h = Sigmoid(g)
        i = Mul(g, h)
        j = AveragePool<kernel_shape = [3,3], pads = [1,1,1,1], count_include_pad = 1>(i)
        k = GlobalAveragePool(j)
        gate = Sigmoid(k)
        l = Mul(j, gate)
        m = LeakyRelu(l)
        n = Flatten(m)
        o = Gemm<transB = 1>(n, w3, b3)
        y = Softmax(o)
    }"""
    shapes = {"w0": (8, 3, 3, 3), "w1": (8, 1, 3, 3), "w2": (8, 8, 1, 1), "w3": (5, 512)}
    weights = _weights(**shapes, b0=(8,), b1=(8,), b3=(5,))
    return parsed(text, zero=np.float32(0), six=np.float32(6), **weights)


def segmenter():
    text = """g (float[1,2,12,12] x) => (float[1,3,24,24] y) {
        a = Pad(x, pads)
        b = Conv(a, w0, b0)
        c = Relu(b)
        d = Conv<strides = [2,2], pads = [1,1,1,1]>(c, w1)
        e = ConvTranspose<strides = [2,2]>(d, w2, b2)
        f = Resize(d, , twice)
        g = Concat<axis = 1>(c, e, f)
        h, i = Split<axis = 1, num_outputs = 2>(g)
        j = Add(h, i)
        k = Conv(j, w3)
        y = Resize<mode = "linear">(k, , twice)
    }"""
    shapes = {"w0": (4, 2, 3, 3), "w1": (6, 4, 3, 3), "w2": (6, 4, 2, 2), "w3": (3, 7, 1, 1)}
    constants = {"pads": np.int64([0, 0, 1, 1] * 2), "twice": np.float32([1, 1, 2, 2])}
    return parsed(text, **constants, **_weights(**shapes, b0=(4,), b2=(4,)))


def attention():
    text = """g (float[1,6,8] x) => (float[1,6,8] y) {
        a = MatMul(x, w0)
        q = Add(a, b0)
        k = MatMul(x, w1)
        t = Transpose<perm = [0,2,1]>(k)
        s = MatMul(q, t)
        u = Mul(s, share)
        p = Softmax(u)
        y = MatMul(p, k)
    }"""
    return parsed(text, share=np.float32(0.35), **_weights(w0=(8, 8), w1=(8, 8), b0=(8,)))


def feeds_for(model, seed):
    random = np.random.default_rng(seed)
    shapes = {each.name: each.type.tensor_type.shape.dim for each in model.graph.input}
    return {
        name: np.float32(random.standard_normal([dim.dim_value for dim in dims]))
        for name, dims in shapes.items()
    }


def quantised(model, form="QDQ", activations="QInt8", weights="QInt8", per_channel=False, **extra):
    """Weights have 7 bits where ONNX Runtime would saturate sums of uint8 by int8 on some CPUs."""
    tool = need_module("onnxruntime.quantization")
    samples = (feeds_for(model, seed) for seed in range(4))

    class Reader(tool.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
            onnx.save(model, source)
            tool.quantize_static(
                source,
                result,
                Reader(),
                tool.QuantFormat[form],
                per_channel=per_channel,
                reduce_range=(form, activations) == ("QOperator", "QUInt8"),
                activation_type=tool.QuantType[activations],
                weight_type=tool.QuantType[weights],
                extra_options=extra,
            )
            return onnx.load(result)
    finally:
        logging.disable(logging.NOTSET)


def cut_apart(model, feeds):
    """Each operator on its own: all integer tensors are outputs, and their readers get the peer's
    values for them as inputs. Returns that model, its feeds, and the peer's outputs."""
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    graph, constants = cut.graph, {each.name for each in model.graph.initializer}
    del graph.output[:], graph.value_info[:]
    computed = (node for node in graph.node if node.input[0] not in constants)
    graph.output.extend(helper.make_empty_tensor_value_info(t) for n in computed for t in n.output)
    values = zip(graph.output, peer_session(cut).run(None, feeds), strict=True)
    expected = {each.name: value for each, value in values if value.dtype.kind in "iu"}
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, expected))
    for name, value in expected.items():
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(f"{name}.fed", dtype, value.shape))
    for node in graph.node:
        node.input[:] = [f"{name}.fed" if name in expected else name for name in node.input]
    return cut, feeds | {f"{name}.fed": value for name, value in expected.items()}, expected


_STEPS = (
    "{y} = Conv<pads = [1,1,1,1]>({a}, full, bias)",
    "{y} = Conv<pads = [0,2,2,0], group = 4>({a}, single)",
    "{y} = ConvTranspose<pads = [1,1,1,1]>({a}, full, bias)",
    "{y} = MatMul({a}, square)",
    "{y} = MatMul({a}, {b})",
    "{y} = BatchNormalization({a}, bias, bias, bias, positive)",
    "{y} = Add({a}, {b})",
    "{y} = Add({a}, column)",
    "{y} = Sub({a}, {b})",
    "{y} = Mul({a}, {b})",
    "{y} = Mul({a}, half)",
    "{y} = Max({a}, {b})",
    "{y} = PRelu({a}, column)",
    "{y} = Relu({a})",
    "{y} = Clip({a}, , half)",
    "{y} = Tanh({a})",
    "{y} = HardSwish({a})",
    "{y} = Softmax<axis = 1>({a})",
    "{y} = Transpose<perm = [0,1,3,2]>({a})",
    "{y} = MaxPool<kernel_shape = [2,2], pads = [0,0,1,1]>({a})",
    "{y} = AveragePool<kernel_shape = [2,3], pads = [1,1,0,1]>({a})",
    "{y}0 = GlobalAveragePool({a})  {y} = Mul({b}, {y}0)",
    "{y}0 = Less({a}, half)  {y} = Where({y}0, {a}, {b})",
    "{y}0 = Concat<axis = 1>({a}, {b})  {y} = Gather<axis = 1>({y}0, picks)",
    "{y}0 = Pad({a}, pads)  {y} = Conv({y}0, full)",
    "{y}0 = Resize({a}, , twice)  {y} = MaxPool<kernel_shape = [3,3], strides = [2,2], "
    "pads = [1,1,1,1]>({y}0)",
    "{y}0 = Flatten({a})  {y} = Reshape({y}0, shape)",
)


def random_network(random):
    """Steps that keep one shape, and share their weights."""
    names, lines = ["x"], []
    for name in (*(f"t{letter}" for letter in "abcdef"), "y"):
        lines.append(random.choice(_STEPS).format(y=name, a=names[-1], b=random.choice(names)))
        names.append(name)
    shapes = {"full": (4, 4, 3, 3), "single": (4, 1, 3, 3), "square": (6, 6), "column": (4, 1, 1)}
    constants = _weights(**shapes, bias=(4,)) | {
        "positive": np.float32([1, 2, 0.5, 1]),
        "half": np.float32(0.5),
        "picks": np.int64([0, 5, 2, 7]),
        "pads": np.int64([0, 0, 1, 1] * 2),
        "twice": np.float32([1, 1, 2, 2]),
        "shape": np.int64([1, 4, 6, 6]),
    }
    body = "  ".join(lines)
    used = {name: value for name, value in constants.items() if name in re.findall(r"\w+", body)}
    return parsed(f"g (float[1,4,6,6] x) => (float[1,4,6,6] y) {{ {body} }}", **used)
