"""Weights that a file stores narrow stay so, and give what ONNX Runtime gives."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

import planner
from ir.build.builder import GraphBuilder
from ir.ops.linalg import MatMul
from ir.types import Quantisation
from tests.support.needs import need_program
from tests.support.onnx_graphs import assert_same, one_node, parsed, peer_session, run_planned

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max + 1, shape).astype(dtype)


def weight_bytes(plan):
    values = {t.name: t.value for t in plan.memory.graph.tensors.values() if t.is_constant}
    # The C target takes a 3-D convolution's weights apart.
    return sum(value.nbytes for value in values.values() if value.ndim > 3) or max(
        value.nbytes for value in values.values()
    )


def check(model, feeds, nbytes, target="numpy", **options):
    """`nbytes` is the size of the weights, without their scales."""
    plan = planner.compile(model, target=target, **options)
    assert_same(run_planned(plan, feeds), peer_session(model).run(None, feeds))
    assert weight_bytes(plan) == nbytes
    return plan


@pytest.fixture(params=["numpy", pytest.param("c", marks=pytest.mark.slow)])
def target(request):
    need_program("cc")
    return request.param


READERS = {
    "Conv": ("y = Conv<pads=[1,1,1,1]>(x, w)", (1, 8, 5, 5), (24, 8, 3, 3), 0),
    "depthwise": ("y = Conv<group=24>(x, w)", (1, 24, 5, 5), (24, 1, 3, 3), 0),
    "ConvTranspose": ("y = ConvTranspose<group=2>(x, w)", (1, 8, 3, 3), (8, 24, 2, 2), 1),
    "3-D": ("y = Conv(x, w)", (1, 4, 4, 3, 3), (24, 4, 2, 2, 2), 0),
    "MatMul": ("y = MatMul(x, w)", (3, 48), (48, 24), 1),
    "Gemm": ("y = Gemm<transB=1>(x, w)", (3, 48), (24, 48), 0),
}


def model_of(body, x, **constants):
    kind = "int64" if x.dtype.kind == "i" else "float"
    shape = ",".join(map(str, x.shape))
    model = parsed(f"g ({kind}[{shape}] x) => (float y) {{ {body} }}", **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model, {"x": x}


@pytest.mark.parametrize("reader", READERS)
def test_products_read_halves_and_bytes(reader, target):
    body, x, shape, axis = READERS[reader]
    size, scales = np.prod(shape), floats(24)
    halves = floats(*shape).astype(np.float16)
    check(*model_of(f"w = Cast<to=1>(q) {body}", floats(*x), q=halves), 2 * size, target)
    body = f"w = DequantizeLinear<axis={axis}>(q, s, z) {body}"
    cases = [("int8", scales, np.zeros(24, "int8")), ("uint8", scales[0], np.uint8(120))]
    cases += [("uint8", scales, codes("uint8", 24))] * (reader != "ConvTranspose")
    for dtype, s, z in cases:
        check(*model_of(body, floats(*x), q=codes(dtype, *shape), s=s, z=z), size, target)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("depth", [64, 72])
def test_blocks_of_dequantize_linear(dtype, depth, target):
    blocks, nbytes = -(-depth // 16), depth * 10 * ml_dtypes.iinfo(dtype).bits // 8
    parts = {"q": codes(dtype, depth, 10), "s": floats(blocks, 10), "z": codes(dtype, blocks, 10)}
    body = "w = DequantizeLinear<axis=0, block_size=16>(q, s, z) y = MatMul(x, w)"
    check(*model_of(body, floats(2, depth), **parts), nbytes, target)
    rows = {name: each.T.copy() for name, each in parts.items()}
    body = "w = DequantizeLinear<axis=1, block_size=16>(q, s, z) y = "
    check(*model_of(body + "Gemm<transB=1>(x, w)", floats(2, depth), **rows), nbytes, target)
    check(*model_of(body + "Gather(w, x)", np.int64([[3, -1]]), **rows), nbytes, target)


def test_tables_of_halves_and_bytes(target):
    picks, halves = np.int64([5, -2, 5]), floats(9, 20).astype(np.float16)
    check(*model_of("w = Cast<to=1>(q) y = Gather(w, x)", picks, q=halves), 360, target)
    body = "w = DequantizeLinear<axis=0>(q, s) y = Gather(w, x)"
    for scales in (floats(9), floats(9)[0]):
        check(*model_of(body, picks, q=codes("int8", 9, 20), s=scales), 180, target)


def test_other_readers_get_floats(target):
    body = "w = DequantizeLinear<axis=1, block_size=4>(q, s) a = MatMul(x, w) y = Add(a, w)"
    check(*model_of(body, floats(8, 8), q=codes("int8", 8, 8), s=floats(8, 2)), 256, target)


@pytest.mark.parametrize(("bits", "zeros"), [*product((2, 4, 8), (None, "packed")), (4, "float")])
def test_matmul_nbits(bits, zeros, target):
    depth, blocks, columns = 80, 3, 7
    given = {
        None: None,
        "packed": codes("uint8", columns, -(-blocks * bits // 8)),
        "float": floats(columns, blocks) + 8,
    }[zeros]
    parts = [codes("uint8", columns, blocks, 4 * bits), floats(columns, blocks), given]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32, "domain": "com.microsoft"}
    model = one_node("MatMulNBits", [floats(2, 3, depth)], [*parts, None, floats(7)], **sizes)
    check(*model, depth * columns * (32 if zeros == "float" else max(bits, 4)) // 8, target)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.uint8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(dtype, has_zeros, target):
    columns, zeros = (48, 2) if dtype is np.uint8 else (96, 3)
    parts = [floats(5, 3), codes(dtype, 5, zeros)][: 1 + has_zeros]
    attributes = {"block_size": 32, "domain": "com.microsoft"}
    inputs = [np.int64([4, 0, -2])], [codes(dtype, 5, columns), *parts]
    model, feeds = one_node("GatherBlockQuantized", *inputs, **attributes)
    names = model.graph.node[0].input
    names[0], names[1] = names[1], names[0]
    check(model, feeds, 5 * 48, target)


def test_blocks_run_in_pieces(target):
    """The widest tensor is cut between the two products: by columns, and then by whole blocks."""
    parts = {"a": codes(ml_dtypes.int4, 32, 4096), "b": codes(ml_dtypes.int4, 4096, 32)}
    body = """
        v = DequantizeLinear<axis=0, block_size=32>(a, s) h = MatMul(x, v) r = Relu(h)
        w = DequantizeLinear<axis=0, block_size=32>(b, t) y = MatMul(r, w)"""
    model, feeds = model_of(body, floats(1, 32), s=floats(1, 4096), t=floats(128, 32), **parts)
    plan = planner.compile(model, target=target, budget="min")
    assert_same(run_planned(plan, feeds), peer_session(model).run(None, feeds))
    assert target == "numpy" or plan.arena_bytes < 4096


def test_weights_with_a_quantisation_of_their_own(target):
    g, q, scales = GraphBuilder(), codes("int8", 40, 6), floats(6) ** 2
    weights = g.constant(q, quantisation=Quantisation(scales, [3] * 6, 1))
    plan = planner.compile(
        g.build(g.apply(MatMul(), g.input("x", (2, 40)), weights)), target=target
    )
    x = floats(2, 40)
    assert_same(run_planned(plan, {"x": x}), [x @ ((q.astype("float32") - 3) * scales)])
    assert weight_bytes(plan) == q.nbytes
