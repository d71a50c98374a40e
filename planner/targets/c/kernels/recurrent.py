"""TensorFlow Lite's LSTM and SVDF."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ir.dtypes import DType
from ir.graph import Graph, Node
from ir.ops.recurrent import LastResultFirst, SequenceLstm, Svdf
from passes.target import Contract
from planner.targets.c.kernel import (
    Bound,
    Call,
    Entry,
    Fields,
    Kernel,
    element,
    kernel,
    kernel_for,
    require_dtypes,
    rescale_fields,
)
from planner.targets.c.kernels.elementwise import Activation
from planner.targets.c.kernels.quantised import squash_fields, squash_table
from planner.targets.c.operands import Constant, Operand
from planner.targets.shared.fixed_point.products import ProductParameters
from planner.targets.shared.fixed_point.recurrent import (
    GATE_INPUT,
    lstm_parameters,
    svdf_parameters,
)
from planner.targets.shared.fixed_point.scaling import supported


def with_states_first(graph: Graph) -> Graph:
    """Lets each recurrent layer update its largest state in place."""

    def reordered(node: Node) -> Node:
        if not isinstance(node.op, SequenceLstm | Svdf):
            return node
        results = (node.results[-1], *node.results[:-1])
        return replace(node, op=LastResultFirst(node.op), results=results)

    return replace(graph, nodes=tuple(map(reordered, graph.nodes)))


@kernel(LastResultFirst, numbers="any")
def state_first(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, LastResultFirst)
    supported(isinstance(op.op, SequenceLstm | Svdf), "it is not a recurrent layer")
    layer = kernel_for(replace(node, op=op.op, results=(*node.results[1:], node.results[0])))

    def calls(bound: Bound) -> Iterable[Entry]:
        return layer.calls(bound._replace(results=(*bound.results[1:], bound.results[0])))

    return Kernel(Contract(in_place=(len(node.operands) - 1,)), calls)


@kernel(SequenceLstm, numbers="any")
def lstm(node: Node) -> Kernel:
    op, is_quantised = node.op, bool(node.operands[0].type.quantisation)
    assert isinstance(op, SequenceLstm)
    is_fixed = all(each.is_constant for each in node.operands[1 : op.HIDDEN])
    supported(is_fixed, "the C kernel needs its weights and biases to be constants")
    if is_quantised:
        name, fields = "lstm_int", _integer_lstm_fields(node, op)
    else:
        require_dtypes(node.operands, DType.FLOAT32)
        name, fields = "lstm_f32", {"cell_clip": op.cell_clip if op.cell_clip > 0 else math.inf}

    def calls(bound: Bound) -> Iterator[Call]:
        x, hidden, cell = (bound.operands[i].whole() for i in (0, op.HIDDEN, op.CELL))
        (batches, units), steps = hidden.shape, x.shape[0 if op.time_major else 1]
        sizes = {
            "batches": batches,
            "steps": steps,
            "inputs": x.shape[2],
            "units": units,
            "batch_rows": 1 if op.time_major else steps,
            "step_rows": batches if op.time_major else 1,
        }
        gates = (bound.operands[i] for i in (op.INPUT_WEIGHTS, op.RECURRENT_WEIGHTS, op.BIASES))
        tensors = (x, hidden, cell, *bound.results, *map(_stacked, gates))
        shared: Fields = {"sizes": sizes, "is_cell_gate_tanh": op.cell_gate == "tanh"}
        yield Call(name, {**shared, **fields}, (*tensors, squash_table() if is_quantised else None))

    return Kernel(Contract(), calls)


def _stacked(gates: Sequence[Operand]) -> Operand:
    first = gates[0]
    assert isinstance(first.base, Constant)
    name = f"{first.base.name} and the other gates'"
    stack = Constant(tuple(gates), name, lambda: np.stack([each.values() for each in gates]))
    return Operand(stack, first.dtype, (), ())


def _integer_lstm_fields(node: Node, op: SequenceLstm) -> Fields:
    def gate(product: ProductParameters) -> Fields:
        rescale = rescale_fields(product.rescale)
        return {"weight_zero_point": product.weight_zero_points[0], "rescale": rescale}

    parameters = lstm_parameters(node)
    return {
        "element": element(node.operands[0].type.dtype),
        "bias_element": element(node.operands[op.BIASES][0].type.dtype),
        "x_zero_point": parameters.from_input[0].input_zero_point,
        "from_input": [gate(each) for each in parameters.from_input],
        "from_hidden": [gate(each) for each in parameters.from_hidden],
        "forget": rescale_fields(parameters.forget),
        "update": rescale_fields(parameters.update),
        "output": rescale_fields(parameters.output),
        "cell_low": parameters.cell_low,
        "cell_high": parameters.cell_high,
        "gate_squash": squash_fields(GATE_INPUT),
        "cell_squash": squash_fields(parameters.cell_tanh),
    }


@kernel(Svdf, numbers="any")
def svdf(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, Svdf)
    fields: Fields = {}
    if node.operands[0].type.quantisation:
        name, activation, fields = "svdf_s8", Activation(None), _integer_svdf_fields(node)
    else:
        require_dtypes(node.operands, DType.FLOAT32)
        name, activation = "svdf_f32", Activation(op.activation)
        fields = activation.clamp

    def calls(bound: Bound) -> Iterator[Call]:
        x, feature, time, *_, state = (each.whole() for each in bound.operands)
        y = bound.results[0]
        sizes = {
            "batches": x.shape[0],
            "inputs": x.shape[1],
            "units": y.shape[1],
            "rank": op.rank,
            "memory": time.shape[1],
        }
        tensors = (x, feature, time, bound.whole(3 if op.bias else None), state, *bound.results)
        yield Call(name, {**sizes, **fields}, tensors)
        yield from activation.calls(y)

    return Kernel(Contract(), calls)


def _integer_svdf_fields(node: Node) -> Fields:
    parameters = svdf_parameters(node)
    return {
        "state_element": element(node.operands[-1].type.dtype),
        "x_zero_point": parameters.feature.input_zero_point,
        "state_zero_point": parameters.state_zero_point,
        "feature": rescale_fields(parameters.feature.rescale),
        "output": rescale_fields(parameters.output),
    }
