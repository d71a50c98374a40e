"""TensorFlow Lite's LSTM and SVDF."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ir.dtypes import DType
from ir.graph import Node, Tensor
from ir.ops.elementwise import Sigmoid, Tanh
from ir.ops.recurrent import Recurrent, Svdf, is_whole_length
from ir.types import Quantisation
from planner.targets.shared.fixed_point.products import ProductParameters, check_rescale
from planner.targets.shared.fixed_point.scaling import (
    Affine,
    Rescale,
    affine,
    power_of_two,
    require_symmetric,
    scales_of,
    single,
    supported,
)
from planner.targets.shared.fixed_point.unary import SigmoidInput

GATE_INPUT = SigmoidInput(3, 0)
"""For the sigmoid or the tanh of an LSTM's gate."""

_BEFORE_ACTIVATION = Affine(2.0**-12, 0, -32768, 32767)
_GATE_SCALE = 2.0**-15
_LSTMS = [Recurrent("lstm", (Sigmoid(), each, Tanh())) for each in (Tanh(), Sigmoid())]


@dataclass(frozen=True, slots=True)
class LstmParameters:
    """A gate is the activation of two products' sum, saturated to int16. The first has the bias.

    Then `cell = clamp(forget(f * cell) + update(i * g), cell_low, cell_high)`, and
    `hidden = output(tanh(cell) * o)`.
    """

    from_input: tuple[ProductParameters, ...]
    from_hidden: tuple[ProductParameters, ...]
    """For the gates i, o, f and g, in the order of their rows."""
    forget: Rescale
    update: Rescale
    output: Rescale
    cell_low: int
    cell_high: int
    cell_tanh: SigmoidInput


@dataclass(frozen=True, slots=True)
class SvdfParameters:
    """The newest state is the `feature` product plus `state_zero_point`, wrapped to its dtype.

    The result is `output(sum((state - state_zero_point) * time weights) + bias)`.
    """

    feature: ProductParameters
    state_zero_point: int
    output: Rescale


def lstm_parameters(node: Node) -> LstmParameters:
    op, (x, weights, state_weights, biases, _, *states) = node.op, node.operands
    assert isinstance(op, Recurrent)
    supported(bool(x.type.quantisation), "its weights are quantised, and its input is not")
    supported(
        replace(op, batch_first=False, cell_clip=None) in _LSTMS and is_whole_length(node),
        "a quantised recurrent layer must be a forward LSTM of whole sequences, with no options",
    )
    source, hidden, cell = affine(x), affine(states[0]), affine(states[1], (DType.INT16,))
    require_symmetric(states[1])
    wide = x.type.dtype is DType.INT16
    bias = DType.INT64 if wide else DType.INT32
    supported(
        biases.type.dtype is bias and biases.type.shape[0] == 1,
        f"its biases must be one row of {bias}",
    )
    shift = power_of_two(cell.scale)[0] + 12
    supported(-30 <= shift <= 14, f"its cell state's scale, {cell.scale:g}, is out of range")
    clip = int(min(single(op.cell_clip) / cell.scale, cell.high)) if op.cell_clip else None
    return LstmParameters(
        from_input=tuple(_gates(source, weights, wide)),
        from_hidden=tuple(_gates(hidden, state_weights, wide)),
        forget=cell.rescale(_GATE_SCALE),
        update=cell.rescale(_GATE_SCALE**2 / cell.scale),
        output=hidden.rescale(_GATE_SCALE**2 / hidden.scale),
        cell_low=cell.low if clip is None else -clip,
        cell_high=cell.high if clip is None else clip,
        cell_tanh=SigmoidInput(3 << max(shift, 0), max(-shift, 0)),
    )


def _gates(source: Affine, stacked: Tensor, wide: bool) -> Iterator[ProductParameters]:
    scales, kind = scales_of(stacked, (DType.INT8,)), stacked.type.quantisation
    assert kind
    pairs, units = list(zip(scales, kind.zero_points, strict=True)), len(scales) // 4
    for gate in range(4):
        (scale, zero), *others = set(pairs[gate * units :][:units] if units else pairs)
        supported(not others and kind.axis != 1, f"{stacked.name} needs one scale for each gate")
        one = replace(stacked.type, quantisation=Quantisation((scale,), (zero,)))
        weights = affine(replace(stacked, type=one))
        factor = source.scale * weights.scale / _BEFORE_ACTIVATION.scale
        rescale = _BEFORE_ACTIVATION.rescale(factor, wide=wide)
        check_rescale(rescale)
        yield ProductParameters(source.zero_point, (weights.zero_point,), rescale)


def svdf_parameters(node: Node) -> SvdfParameters:
    op, operands = node.op, node.operands
    assert isinstance(op, Svdf)
    source, feature, result = (affine(t, (DType.INT8,)) for t in (*operands[:2], node.results[0]))
    time, state = affine(operands[2]), affine(operands[-1], (operands[2].type.dtype,))
    require_symmetric(*operands[1:3])
    supported(not op.bias or operands[3].type.dtype is DType.INT32, "its bias must be int32")
    centred = Affine(state.scale, 0, state.low, state.high)
    to_state = centred.rescale(source.scale * feature.scale / state.scale)
    return SvdfParameters(
        ProductParameters(source.zero_point, (0,), to_state),
        state.zero_point,
        result.rescale(state.scale * time.scale / result.scale),
    )
