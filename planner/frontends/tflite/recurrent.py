"""Converters for the operators that keep a state in variable tensors."""

from ir.build.gates import as_recurrent
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Tensor
from ir.ops.elementwise import Tanh
from ir.ops.recurrent import SequenceLstm, Svdf
from ir.validate import infer
from planner.formats.tflite.windows import ACTIVATIONS
from planner.frontends.tflite.scope import Context, Converter, NoEquivalentError, expressible

_LSTM_OPERANDS = (*range(9), *range(12, 16), 18, 19)


def _operands(context: Context, reads_int8: bool = False) -> list[Tensor]:
    """A dynamic-range model's weights are dequantised, unless the operator reads them as int8."""
    if not context.operand(0).type.dtype.is_float:
        return list(context.operands())
    operands = list(map(context.signed, context.operands()))
    narrow = [each for each in operands if each.type.quantisation]
    if reads_int8 and all(t.type.dtype is DType.INT8 and t.is_constant for t in narrow):
        return operands
    return list(map(context.real, operands))


def _lstm(context: Context) -> Tensor:
    options = context.options("UnidirectionalSequenceLSTMOptions")
    given = tuple(filter(context.has, range(len(context.operator.inputs))))
    expressible(given == _LSTM_OPERANDS and not options.diagonal_recurrent_tensors)
    expressible(ACTIVATIONS.get(options.fused_activation_function) == Tanh())
    operands = _operands(context, reads_int8=True)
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
