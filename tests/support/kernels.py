"""Running one numpy kernel as awkwardly as its contract allows, and the same node in a peer."""

import math
import platform

import numpy as np

from ir.build.builder import constant_tensor
from ir.graph import Node, Tensor
from ir.types import TensorType
from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.scratch import fresh_scratch
from tests.support.needs import missing, need_module, need_program

PLACEMENTS = ("dense", "strided", "in place", "interleaved")


def need_malloc_counter():
    need_program("cc")
    if platform.libc_ver()[0] != "glibc":
        missing("the malloc counter needs glibc")


def node_for(op, *values):
    """A node of `op` over inputs like these values, and the values as they are stored."""
    constants = [constant_tensor(f"x{i}", value) for i, value in enumerate(values)]
    operands = tuple(Tensor(each.name, each.type) for each in constants)
    types = op.infer(tuple(each.type for each in operands))
    results = tuple(Tensor(f"y{i}", each) for i, each in enumerate(types))
    return Node(op, operands, results), [each.value for each in constants]


def _dirty(shape, dtype):
    if dtype.hasobject:
        return np.empty(shape, dtype)
    return np.full(math.prod(shape) * dtype.itemsize, 0xFF, np.uint8).view(dtype).reshape(shape)


def _accepted(array, accepts):
    return accepts(array.shape, tuple(stride // array.itemsize for stride in array.strides))


def _scattered(tensor: TensorType, accepts, rng, may_reverse):
    """An array with its axes stored in a random order, with gaps, and some reversed."""
    shape, dtype = tensor.storage_shape, tensor.dtype.storage
    for _ in range(20):
        order = rng.permutation(len(shape))
        steps = rng.choice([1, 1, 1, 2, -1 if may_reverse else 1], len(shape))
        whole = _dirty([shape[a] * abs(steps[a]) + rng.integers(2) for a in order], dtype)
        spread = whole.transpose(np.argsort(order))[*(slice(None, None, s) for s in steps), ...]
        array = spread[*map(slice, shape), ...]
        if _accepted(array, accepts):
            return array
    return _dirty(shape, dtype)


def _interleave(operands, results, contract):
    """Make the first operand and the first result two column ranges of one array."""
    x, out = operands[0], results[0]
    if not contract.interleaves or x.dtype != out.dtype or not 1 < x.ndim == out.ndim:
        return
    outer = map(max, x.shape[:-1], out.shape[:-1])
    whole = _dirty((*outer, x.shape[-1] + out.shape[-1]), x.dtype)
    left = whole[*map(slice, x.shape)]
    right = whole[..., x.shape[-1] :][*map(slice, out.shape)]
    if _accepted(left, contract.reads_operand(0)) and _accepted(right, contract.writes):
        operands[0], results[0] = left, right


def bind_placed(node, values, placement, rng, scratch_bytes=None):
    """The bound call, its operands and its results. All other memory starts as 0xFF."""
    kernel = kernel_for(node)
    contract = kernel.contract

    def place(tensor, accepts, is_operand):
        if placement == "dense" or (placement != "strided" and rng.integers(2)):
            return _dirty(tensor.storage_shape, tensor.dtype.storage)
        return _scattered(tensor, accepts, rng, is_operand)

    operands = [place(t, contract.reads_operand(i), True) for i, t in enumerate(node.operand_types)]
    results = [place(t, contract.writes, False) for t in node.result_types]
    if placement == "in place" and contract.in_place:
        index = rng.choice(contract.in_place)
        operands[index] = results[0].view(operands[index].dtype)
    if placement == "interleaved":
        _interleave(operands, results, contract)
    if scratch_bytes is None:
        extra = max(contract.wanted_scratch_bytes - contract.scratch_bytes, 0)
        scratch_bytes = contract.scratch_bytes + int(extra * rng.choice([0, rng.random(), 1]))
    scratch = fresh_scratch(scratch_bytes)
    call = kernel.bind(operands, results, scratch)
    scratch.fill(0xFF)
    for operand, value in zip(operands, values, strict=True):
        operand[...] = value
    return call, operands, results


def every_result(op, *values, seed=0):
    """The operator's results under each placement. Operands must survive, unless replaced."""
    node, stored = node_for(op, *values)
    rng = np.random.default_rng(seed)
    for placement in PLACEMENTS:
        call, operands, results = bind_placed(node, stored, placement, rng)
        with np.errstate(all="ignore"):
            call()
        for operand, value in zip(operands, stored, strict=True):
            if not np.shares_memory(operand, results[0]):
                assert operand.tobytes() == value.tobytes(), placement
        yield results


def assert_computes(op, values, expected, seed=0):
    """Integers must be exact. Floats get a few roundings, relative to the largest value."""
    expected = np.asarray(expected)
    for (result,) in every_result(op, *values, seed=seed):
        assert result.shape == expected.shape
        if "float" not in result.dtype.name or result.itemsize == 1:
            np.testing.assert_array_equal(result, expected)
            continue
        share = {"float64": 1e-12, "float32": 3e-6, "float16": 1e-3, "bfloat16": 8e-3}
        wide = expected.astype(np.float64)
        tolerance = share[result.dtype.name] * np.abs(wide[np.isfinite(wide)]).max(initial=1)
        np.testing.assert_allclose(result.astype(np.float64), wide, rtol=0, atol=tolerance)


def onnx_runtime(op_type, *values, **attributes):
    """The first result of one ONNX operator. An absent operand is None."""
    onnx, runtime = need_module("onnx"), need_module("onnxruntime")
    helper = onnx.helper
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    feeds = {name: np.array(value) for name, value in zip(names, values, strict=True) if name}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for name, v in feeds.items()
    ]
    node = helper.make_node(op_type, names, ["y"], **attributes)
    graph = helper.make_graph([node], "one", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]
