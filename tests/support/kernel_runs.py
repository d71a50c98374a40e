"""Running numpy kernels in the least comfortable ways that their contracts allow."""

import numpy as np

from planner.targets.numpy.kernel import kernel_for
from planner.targets.numpy.scratch import fresh_scratch

WAYS = ("roomy", "tight", "strided", "in place")


def _dirty(shape, dtype, accepts=None):
    """An array full of 0xFF. It is reversed, transposed and spaced out if `accepts` agrees."""
    dense = np.empty(shape, dtype)
    dense.reshape(-1).view(np.uint8).fill(0xFF)
    if accepts is None or not shape:
        return dense
    odd = np.empty((*reversed(shape), 2), dtype)[::-1, ..., 0].T
    odd[...] = dense
    return odd if accepts(shape, tuple(step // odd.itemsize for step in odd.strides)) else dense


def run_node(node, values, way="tight"):
    """Binds before the operands hold their values, and runs twice over dirty scratch."""
    kernel = kernel_for(node)
    contract, is_strided = kernel.contract, way == "strided"
    operands = [
        _dirty(value.shape, value.dtype, contract.reads_operand(index) if is_strided else None)
        for index, value in enumerate(values)
    ]
    results = [
        _dirty(each.static_shape, each.dtype.storage, contract.writes if is_strided else None)
        for each in node.result_types
    ]
    if way == "in place" and contract.in_place:
        results[0] = operands[contract.in_place[-1]].view(results[0].dtype)
    wanted = contract.wanted_scratch_bytes if way == "roomy" else 0
    scratch = fresh_scratch(max(contract.scratch_bytes, wanted))
    call = kernel.bind(operands, results, scratch)
    for _ in range(2):
        scratch.fill(0xFF)
        for operand, value in zip(operands, values, strict=True):
            operand[...] = value
        call()
    return results


def run_nodes(graph, runs, way):
    """For each of consecutive runs, the outputs of a graph that is computed node by node."""
    states, outputs = {state.current: state.initial.value for state in graph.states}, []
    for inputs in runs:
        values = dict(zip(graph.inputs, inputs, strict=True)) | states
        for node in graph.nodes:
            operands = [values.get(each, each.value) for each in node.operands]
            values.update(zip(node.results, run_node(node, operands, way), strict=True))
        states = {state.current: values[state.next] for state in graph.states}
        outputs.append([values[each] for each in graph.outputs])
    return outputs


def assert_matches(found, expected, label=""):
    """Integers must be equal, and floats within 1e-4."""
    assert found.dtype == expected.dtype, label
    expected = expected.reshape(found.shape)
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4, err_msg=label)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=label)
