"""Converters for the Fourier transform, and for what reads its complex result."""

from functools import partial

from ir.graph import Tensor
from ir.ops.elementwise import Mul, Sqrt
from ir.ops.reduction import Reduce
from ir.ops.signal import Fourier
from ir.ops.views import Reshape, Slice
from planner.frontends.tflite.scope import Context, Converter, expressible


def _fourier(context: Context) -> Tensor:
    x, (rows, columns) = context.operand(0), context.dims(1, 2)
    expressible(context.scope.spectra.intersection(context.operator.outputs))
    axis = context.axis(-2, x.type.rank)
    y = context.apply(
        Fourier(axis + 1, columns, one_sided=True), context.reshaped(x, (*x.type.shape, 1))
    )
    return y if rows == x.type.shape[axis] == 1 else context.apply(Fourier(axis, rows), y)


def _pairs(context: Context) -> Tensor:
    x = context.operand(0)
    expressible(context.operator.inputs[0] in context.scope.spectra)
    return x


def _magnitude(context: Context) -> Tensor:
    x = _pairs(context)
    power = context.apply(Reduce("sum", (x.type.rank - 1,), False), context.apply(Mul(), x, x))
    return context.apply(Sqrt(), power)


def _part(index: int, context: Context) -> Tensor:
    x = _pairs(context)
    part = context.apply(Slice.along(x.type.shape, x.type.rank - 1, index, index + 1), x)
    return context.apply(Reshape(x.type.shape[:-1]), part)


CONVERTERS: dict[str, Converter] = {
    "COMPLEX_ABS": _magnitude,
    "IMAG": partial(_part, 1),
    "REAL": partial(_part, 0),
    "RFFT2D": _fourier,
}
