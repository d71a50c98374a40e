"""RNN, GRU and LSTM layers, and TensorFlow Lite's SVDF."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace

from ir.dims import Shape
from ir.dtypes import DType
from ir.graph import Graph, Node, Tensor
from ir.ops.elementwise import Tanh, Unary
from ir.ops.recurrent import Recurrent, StateFirst, Svdf, is_whole_length, swapped
from passes.target import Contract, dense, dense_inner
from planner.targets.c.kernel import (
    ELEMENTS,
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
from planner.targets.c.operands import Operand, table
from planner.targets.shared.fixed_point.products import ProductParameters
from planner.targets.shared.fixed_point.recurrent import (
    GATE_INPUT,
    lstm_parameters,
    svdf_parameters,
)
from planner.targets.shared.fixed_point.scaling import supported

_GATE_FUNCTIONS = (
    "Sigmoid",
    "Tanh",
    "Relu",
    "LeakyRelu",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
)
_HIDDEN, _CELL = 5, 6


def with_states_first(graph: Graph) -> Graph:
    """Lets each recurrent layer update its largest state in place."""

    def reordered(node: Node) -> Node:
        if not _has_state_second(node.op):
            return node
        return replace(node, op=StateFirst(node.op), results=swapped(node.results))

    return replace(graph, nodes=tuple(map(reordered, graph.nodes)))


def _has_state_second(op: object) -> bool:
    return isinstance(op, Svdf) or (isinstance(op, Recurrent) and op.cell == "lstm")


def _replaceable(node: Node, index: int) -> tuple[int, ...]:
    """A state that is not also another of the node's operands."""
    return (index,) if node.operands.count(node.operands[index]) == 1 else ()


@kernel(StateFirst, numbers="any")
def state_first(node: Node) -> Kernel:
    op = node.op
    assert isinstance(op, StateFirst)
    supported(_has_state_second(op.op), "it is not a recurrent layer")
    layer = kernel_for(replace(node, op=op.op, results=swapped(node.results)))

    def calls(bound: Bound) -> Iterable[Entry]:
        return layer.calls(bound._replace(results=swapped(bound.results)))

    state = len(node.operands) - 1 if isinstance(op.op, Svdf) else _CELL
    return Kernel(replace(layer.contract, in_place=_replaceable(node, state)), calls)


def _dense_rows(shape: Shape, strides: Shape) -> bool:
    """A sequence's rows may lie anywhere. States and weights are dense."""
    return (dense_inner(1) if len(shape) == 3 else dense)(shape, strides)


@kernel(Recurrent, numbers="any")
def recurrent(node: Node) -> Kernel:
    op, is_quantised = node.op, bool(node.operands[0].type.quantisation)
    assert isinstance(op, Recurrent)
    fields = _integer_fields(node, op) if is_quantised else _float_fields(node, op)
    row = node.results[0].type.with_shape(node.results[0].type.shape[1:])
    needs_rows = (not op.sequence, op.cell == "gru" and not op.linear_before_reset)

    def calls(bound: Bound) -> Iterator[Call]:
        sizes, tensors = _sequence(op, bound)
        if is_quantised:
            yield Call("lstm_int", {"sizes": sizes, **fields}, (*tensors, squash_table()))
            return
        rows = _scratch_rows(bound, needs_rows, row.nbytes)
        optional = (
            None if is_whole_length(node) else bound.whole(4),
            bound.whole(-1 if op.peepholes else None),
        )
        tensors += (*optional, *rows, _row_scales(node.operands[1:3]))
        yield Call("recurrent_f32", {"sizes": sizes, **fields}, tuple(tensors))

    contract = Contract(
        _dense_rows,
        _dense_rows,
        in_place=_replaceable(node, _HIDDEN),
        scratch_bytes=sum(needs_rows) * row.nbytes,
    )
    return Kernel(contract, calls)


def _sequence(op: Recurrent, bound: Bound) -> tuple[Fields, list[Operand | None]]:
    """The sizes and the tensors of sequence.h."""
    x, y = bound.operands[0].whole(), bound.results[-1] if op.sequence else None
    time, batch = (1, 0) if op.batch_first else (0, 1)
    sizes: Fields = {
        "batches": x.shape[batch],
        "steps": x.shape[time],
        "inputs": x.shape[2],
        "units": bound.results[0].shape[1],
        **{
            name: {"step": each.strides[time], "batch": each.strides[batch]}
            for name, each in (("x", x), ("y", y))
            if each
        },
    }
    cell = (bound.whole(_CELL), bound.results[1]) if op.cell == "lstm" else (None, None)
    return sizes, [x, *map(bound.whole, (1, 2, 3, _HIDDEN)), bound.results[0], *cell, y]


def _scratch_rows(bound: Bound, needs: Iterable[bool], nbytes: int) -> Iterator[Operand | None]:
    starts = itertools.count(0, nbytes)
    for is_needed in needs:
        start = next(starts) if is_needed else 0
        yield (
            bound.scratch.sliced(0, range(start, start + nbytes))
            if is_needed and bound.scratch
            else None
        )


def _row_scales(weights: Sequence[Tensor]) -> Operand | None:
    """Each `struct row_scale`, if the weights are int8."""
    numbers: list[float] = []
    for each in weights:
        if kind := each.type.quantisation:
            pairs = itertools.chain(*zip(kind.scales, kind.zero_points, strict=True))
            numbers += [*pairs] * (each.type.static_shape[0] if kind.axis is None else 1)
    return table(f"{weights[0].name}.scales", numbers, DType.FLOAT32) if numbers else None


def _float_fields(node: Node, op: Recurrent) -> Fields:
    def activation(function: Unary) -> Fields:
        supported(function.kind in _GATE_FUNCTIONS, f"no C kernel has {function.kind} as a gate")
        named = zip(("alpha", "beta"), map(float, astuple(function)), strict=False)
        return {"function": f"FUNCTION_{function.kind.upper()}", **dict(named)}

    x, *weights, biases = node.operands[:4]
    require_dtypes((x, biases), DType.FLOAT32)
    kinds = [each.type.quantisation for each in weights]
    require_dtypes(weights, DType.INT8 if all(kinds) else DType.FLOAT32)
    is_by_row = not any(kind and kind.axis for kind in kinds)
    supported(is_by_row, "its weights need one scale, or one for each row")
    require_dtypes(node.operands[4:5], *ELEMENTS)
    return {
        "cell": f"CELL_{op.cell.upper()}",
        "is_reversed": op.reverse,
        "is_coupled": op.coupled,
        "has_state_biases": biases.type.shape[0] == 2,
        "length_element": element(node.operands[4].type.dtype),
        "clip": math.inf if op.clip is None else float(op.clip),
        "cell_clip": math.inf if op.cell_clip is None else float(op.cell_clip),
        "activations": [activation(each) for each in op.activations],
    }


def _integer_fields(node: Node, op: Recurrent) -> Fields:
    def gate(product: ProductParameters) -> Fields:
        rescale = rescale_fields(product.rescale)
        return {"weight_zero_point": product.weight_zero_points[0], "rescale": rescale}

    parameters = lstm_parameters(node)
    return {
        "element": element(node.operands[0].type.dtype),
        "bias_element": element(node.operands[3].type.dtype),
        "x_zero_point": parameters.from_input[0].input_zero_point,
        "is_cell_gate_tanh": op.activations[1] == Tanh(),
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
