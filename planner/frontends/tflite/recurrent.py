"""Converters for the operators that keep a state in variable tensors."""

from ir.build.gates import as_recurrent
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.ops.elementwise import Tanh
from ir.ops.recurrent import SequenceLstm, Svdf
from ir.validate import infer
from planner.formats.tflite.windows import ACTIVATIONS
from planner.frontends.tflite.scope import Context, Converter, NoEquivalentError, expressible

_LSTM_OPERANDS = (*range(9), *range(12, 16), 18, 19)


def _operands(context: Context) -> list[Tensor]:
    """With a dynamic-range model's weights dequantised: these kernels read only floats."""
    is_float = context.operand(0).type.dtype.is_float
    return [context.real(context.signed(x)) if is_float else x for x in context.operands()]


def _lstm(context: Context) -> Tensor:
    options = context.options("UnidirectionalSequenceLSTMOptions")
    given = tuple(filter(context.has, range(len(context.operator.inputs))))
    expressible(given == _LSTM_OPERANDS and not options.diagonal_recurrent_tensors)
    expressible(ACTIVATIONS.get(options.fused_activation_function) == Tanh())
    operands = _operands(context)
    gates = SequenceLstm(options.time_major, options.cell_clip)
    infer(gates, tuple(each.type for each in operands), context.label)
    try:
        op, stacked = as_recurrent(gates, operands, context.scope.names, context.apply)
    except UnsupportedError as error:
        raise NoEquivalentError(str(error)) from None
    hidden, cell, output = context.apply_many(op, *stacked)
    context.update(18, hidden)
    context.update(19, cell)
    return output


def _svdf(context: Context) -> Tensor:
    options = context.options("SVDFOptions")
    expressible(options.fused_activation_function in ACTIVATIONS and context.has(4))
    op = Svdf(options.rank, context.has(3), ACTIVATIONS[options.fused_activation_function])
    output, state = context.apply_many(op, *_operands(context))
    context.update(4, state)
    return output


CONVERTERS: dict[str, Converter] = {"SVDF": _svdf, "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
