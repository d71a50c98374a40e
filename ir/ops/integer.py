"""Quantised arithmetic whose scales and zero points are operands, so that a run may compute them.

The tensors are plain integers, with no `Quantisation`. Scales and zero points are float32.
"""

from dataclasses import dataclass, replace

from ir.cuts import Cut, broadcast_reach
from ir.dims import Shape
from ir.dtypes import DType
from ir.op import Op, Types, broadcast_shapes, require, require_count
from ir.ops.elementwise import Elementwise
from ir.ops.linalg import MatMul
from ir.ops.spatial import Conv, Window
from ir.types import TensorType

BYTES = (DType.INT8, DType.UINT8)


@dataclass(frozen=True)
class LinearMap(Elementwise, abstract=True):
    """Operands: x, a scale and a zero point."""

    dtype: DType

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        _require_float32(operands[1:])
        return (TensorType(self.dtype, broadcast_shapes(*(each.shape for each in operands))),)


class QuantiseLinear(LinearMap):
    """`round(x / scale) + zero`, with halves to even, and clipped to the integer `dtype`."""


class DequantiseLinear(LinearMap):
    """`(x - zero) * scale`."""


@dataclass(frozen=True, kw_only=True)
class IntegerProduct(Op, abstract=True):
    """`product(a - a_zero, b - b_zero)` of 8-bit operands, summed exactly in int32.

    With `requantised`, three more operands follow, an int32 `bias`, a `scale` and a `zero`, and the
    result is `round((sum + bias) * scale) + zero`, clipped to that dtype.
    """

    requantised: DType | None = None

    @property
    def plain(self) -> MatMul | Conv:
        """The same product of real numbers."""
        raise NotImplementedError

    def parameter_shapes(self, a: Shape, b: Shape, result: Shape) -> tuple[Shape, Shape, Shape]:
        """What `a_zero`, `b_zero` and the last three operands must broadcast to."""
        raise NotImplementedError

    def parameter_axes(self, a: int | None, b: int | None, result: int) -> tuple[int | None, ...]:
        """The axis of each of those shapes that is cut along with these axes."""
        raise NotImplementedError

    def infer(self, operands: Types) -> Types:
        require_count(operands, 7 if self.requantised else 4)
        a, b, *parameters = operands
        dtypes = {a.dtype, b.dtype, self.requantised or a.dtype}
        require(dtypes <= set(BYTES), "it works on int8 and uint8")
        require(all(each.dtype is DType.INT32 for each in operands[4:5]), "its bias must be int32")
        _require_float32((*operands[2:4], *operands[5:]))
        shape = self.plain.product_shape(a.shape, b.shape)
        wholes = self.parameter_shapes(a.shape, b.shape, shape)
        for each, whole in zip(parameters, (*wholes, wholes[2], wholes[2]), strict=False):
            require(
                broadcast_shapes(each.shape, whole) == whole,
                f"its scale or zero point {each} must broadcast to {list(whole)}",
            )
        return (TensorType(self.requantised or DType.INT32, shape),)

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return self.plain.multiply_accumulates(operands, results)

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        cut = self.plain.cut(operands[:2], result, axis)
        if cut is None:
            return None
        a, b = (None if reach is None else reach.axis for reach in cut.reads)
        wholes = self.parameter_shapes(operands[0].shape, operands[1].shape, result.shape)
        places = list(zip(wholes, self.parameter_axes(a, b, axis), strict=True))
        reads = (
            None if along is None else broadcast_reach(each.shape, len(whole), along)
            for each, (whole, along) in zip(operands[2:], [*places, *places[2:] * 2], strict=False)
        )
        return replace(cut, reads=(*cut.reads, *reads))


@dataclass(frozen=True)
class IntegerMatMul(IntegerProduct):
    @property
    def plain(self) -> MatMul:
        return MatMul()

    def parameter_shapes(self, a: Shape, b: Shape, result: Shape) -> tuple[Shape, Shape, Shape]:
        return a, b, result

    def parameter_axes(self, a: int | None, b: int | None, result: int) -> tuple[int | None, ...]:
        return a, b, result


@dataclass(frozen=True)
class IntegerConv(IntegerProduct):
    """On NCHW images. There is one `a_zero`, and one of each other parameter for each filter."""

    window: Window
    groups: int = 1

    @property
    def plain(self) -> Conv:
        return Conv(self.window, self.groups)

    def parameter_shapes(self, a: Shape, b: Shape, result: Shape) -> tuple[Shape, Shape, Shape]:
        return (), b[:1], b[:1]

    def parameter_axes(self, a: int | None, b: int | None, result: int) -> tuple[int | None, ...]:
        return None, b, b

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> Op:
        plain = self.plain.piece(operands[:2], result, axis, start, stop)
        assert isinstance(plain, Conv)
        return replace(self, window=plain.window, groups=plain.groups)


def _require_float32(parameters: Types) -> None:
    require(
        all(each.dtype is DType.FLOAT32 for each in parameters),
        "its scales and zero points must be float32",
    )
