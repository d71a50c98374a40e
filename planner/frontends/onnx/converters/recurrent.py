"""RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence

from ir.build.builder import constant_tensor
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.op import require
from ir.ops.elementwise import (
    Elu,
    HardSigmoid,
    LeakyRelu,
    Relu,
    Sigmoid,
    Softplus,
    Softsign,
    Tanh,
    Unary,
)
from ir.ops.integer import DequantiseLinear
from ir.ops.recurrent import ACTIVATIONS, Cell, Recurrent
from passes.rewrite.quantise.signed import signed_type, signed_values
from passes.rewrite.quantise.weights import linear_type
from planner.frontends.onnx.builder import Builder
from planner.frontends.onnx.context import Context
from planner.frontends.onnx.registry import RUNTIME_DOMAIN, converts

_CELLS: dict[str, tuple[Cell, tuple[str, ...]]] = {
    "RNN": ("rnn", ("Tanh",)),
    "GRU": ("gru", ("Sigmoid", "Tanh")),
    "LSTM": ("lstm", ("Sigmoid", "Tanh", "Tanh")),
}
_QUANTISED = "DynamicQuantizeLSTM"
# Each takes what it needs from the lists of alphas and betas.
_ACTIVATIONS: dict[str, Callable[[Iterator[float], Iterator[float]], Unary]] = {
    "relu": lambda alphas, betas: Relu(),
    "tanh": lambda alphas, betas: Tanh(),
    "sigmoid": lambda alphas, betas: Sigmoid(),
    "softsign": lambda alphas, betas: Softsign(),
    "softplus": lambda alphas, betas: Softplus(),
    "elu": lambda alphas, betas: Elu(next(alphas, 1.0)),
    "leakyrelu": lambda alphas, betas: LeakyRelu(next(alphas, 0.01)),
    "hardsigmoid": lambda alphas, betas: HardSigmoid(next(alphas, 0.2), next(betas, 0.5)),
}


@converts(*_CELLS)
@converts(_QUANTISED, domain=RUNTIME_DOMAIN)
def recurrent(node: Context, g: Builder) -> Sequence[Tensor | None]:
    ops = _directions(node)
    require(
        all(node.operand(index).type.rank == 3 for index in range(3)),
        f"its input and weights need three axes, and its input is {node.operand(0).type}",
    )
    require(node.operand(1).type.shape[:1] == (len(ops),), "it needs weights for each direction")
    runs = [g.apply_many(op, *_operands(node, g, op, index)) for index, op in enumerate(ops)]
    dtype, is_batch_first = node.operand(0).type.dtype, node.flag("layout", False)

    def stacked(index: int, axis: int) -> Tensor:
        y = g.cast(g.concat([g.unsqueeze(run[index], axis) for run in runs], axis), dtype)
        return g.move_axis(y, axis + 1, 0) if is_batch_first else y

    states = [stacked(index, 0) for index in range(ops[0].state_count)]
    return stacked(-1, 1) if node.wants(0) else None, *states


def _directions(node: Context) -> list[Recurrent]:
    cell, usual = _CELLS.get(node.op_type, _CELLS["LSTM"])
    direction = node.choice("direction", ("forward", "reverse", "bidirectional"), "forward")
    reverses = (False, True) if direction == "bidirectional" else (direction == "reverse",)
    names = node.strings("activations", usual * len(reverses))
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            known = ", ".join(_ACTIVATIONS)
            raise UnsupportedError(f"its activation {name} is not supported. Use one of: {known}.")
    lists = [iter(node.numbers(f"activation_{each}", ())) for each in ("alpha", "beta")]
    activations = tuple(_ACTIVATIONS[name.lower()](*lists) for name in names)
    count = ACTIVATIONS[cell]
    return [
        Recurrent(
            cell,
            activations[index * count : (index + 1) * count],
            reverse,
            sequence=node.wants(0),
            clip=node.number("clip") if "clip" in node.attributes else None,
            peepholes=node.has(7),
            coupled=node.flag("input_forget", False),
            linear_before_reset=node.flag("linear_before_reset", False),
        )
        for index, reverse in enumerate(reverses)
    ]


def _operands(node: Context, g: Builder, op: Recurrent, direction: int) -> list[Tensor]:
    wide = DType.FLOAT64 if node.operand(0).type.dtype is DType.FLOAT64 else DType.FLOAT32
    batch_first = int(node.flag("layout", False))

    def part(index: int, axis: int = 0) -> Tensor:
        return g.cast(g.pick(node.operand(index), axis, direction), wide)

    def weights(index: int) -> Tensor:
        """ONNX Runtime also rounds what these multiply, on each step. Here that stays real."""
        if node.op_type != _QUANTISED:
            return part(index)
        scale, zero = (part(6 + 2 * index + each) for each in (0, 1))
        stored = g.pick(node.operand(index), 0, direction)
        real = g.apply(DequantiseLinear(wide), stored, scale, zero)
        narrow = _narrow_rows(Node(DequantiseLinear(wide), (stored, scale, zero), (real,)), g)
        return narrow or g.transpose(real, (1, 0))

    x = g.move_axis(g.cast(node.operand(0), wide), batch_first, 0)
    time, batch, _ = x.type.shape
    input_weights, state_weights = weights(1), weights(2)
    rows, hidden = state_weights.type.shape
    biases = g.reshape(part(3), (2, rows)) if node.has(3) else g.full((2, rows), 0, wide)
    lengths = node.optional(4) or g.broadcast(g.dim_values(time), (batch,))
    states = [
        part(index, batch_first) if node.has(index) else g.full((batch, hidden), 0, wide)
        for index in range(5, 5 + op.state_count)
    ]
    peepholes = [g.reshape(part(7), (3, hidden))] if op.peepholes else []
    return [x, input_weights, state_weights, biases, lengths, *states, *peepholes]


def _narrow_rows(widening: Node, g: Builder) -> Tensor | None:
    """Constant weights `[depth, rows]` as int8 `[rows, depth]`, with their scales on their type."""
    stored = widening.operands[0]
    kind = linear_type(widening, stored.type)
    if kind is None or stored.value is None or kind.dtype.bits != 8:
        return None
    values = signed_values(stored.value, kind.dtype).T
    rows = signed_type(kind).permuted((1, 0))
    return constant_tensor(g.fresh("weights"), values, None, rows.quantisation)
