"""Computing nodes and whole graphs with awkwardly placed kernels, to compare with an oracle."""

import numpy as np

from planner.targets.numpy.kernel import kernel_for
from tests.support.kernels import PLACEMENTS, bind_placed

WAYS = (*PLACEMENTS, "tight", "roomy")
"""The last two are dense, with the least and the most scratch."""


def run_node(node, values, way="tight", seed=0):
    contract, random = kernel_for(node).contract, np.random.default_rng(seed)
    least, wanted = contract.least_scratch_bytes, contract.wanted_scratch_bytes
    scratch_bytes = {"tight": least, "roomy": max(least, wanted)}.get(way)
    placement = way if way in PLACEMENTS else "dense"
    call, _, results = bind_placed(node, values, placement, random, scratch_bytes)
    call()
    return results


def run_nodes(graph, runs, way, seed=0):
    """For each of consecutive runs, the outputs of a graph that is computed node by node."""
    states, outputs = {state.current: state.initial.value for state in graph.states}, []
    for inputs in runs:
        values = dict(zip(graph.inputs, inputs, strict=True)) | states
        for node in graph.nodes:
            operands = [values.get(each, each.value) for each in node.operands]
            values.update(zip(node.results, run_node(node, operands, way, seed), strict=True))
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
