"""The builder that users get: a method for each common layer, over `GraphBuilder.apply`."""

from collections.abc import Sequence
from typing import Literal

from numpy.typing import ArrayLike

from ir.build.arguments import as_dim, as_int, as_ints, as_op, as_shape, as_tensor, as_tensors
from ir.build.builder import GraphBuilder
from ir.dims import Dim, fixed_shape, product
from ir.graph import Tensor
from ir.op import Op, require_axes
from ir.ops.elementwise import Add, Gelu, Mul, Relu, Sigmoid, Sub, Tanh, Unary
from ir.ops.linalg import MatMul
from ir.ops.normalisation import LayerNorm, Softmax
from ir.ops.reduction import Reduce
from ir.ops.spatial import Conv, Pool, Window, split_image
from ir.ops.views import Concat, Reshape, Slice, Split, Transpose

Operand = Tensor | ArrayLike
"""A tensor, or an array or a number, which becomes a constant of the other operand's dtype."""


class Builder(GraphBuilder):
    """Builds a graph layer by layer. Axes may be negative. `apply` takes any other operator."""

    def add(self, a: Tensor, b: Operand, *, name: str | None = None) -> Tensor:
        return self._layer(Add(), name, a, b)

    def sub(self, a: Tensor, b: Operand, *, name: str | None = None) -> Tensor:
        return self._layer(Sub(), name, a, b)

    def mul(self, a: Tensor, b: Operand, *, name: str | None = None) -> Tensor:
        return self._layer(Mul(), name, a, b)

    def relu(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._layer(Relu(), name, x)

    def gelu(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._layer(Gelu(), name, x)

    def sigmoid(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._layer(Sigmoid(), name, x)

    def tanh(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._layer(Tanh(), name, x)

    def softmax(self, x: Tensor, axis: int = -1, *, name: str | None = None) -> Tensor:
        return self._layer(Softmax(_axis(x, axis)), name, x)

    def layer_norm(
        self, x: Tensor, scale: Operand, bias: Operand, *, name: str | None = None
    ) -> Tensor:
        return self._layer(LayerNorm(_axis(x, -1)), name, x, scale, bias)

    def matmul(
        self, a: Tensor, b: Operand, bias: Operand | None = None, *, name: str | None = None
    ) -> Tensor:
        return self._layer(MatMul(bias=bias is not None), name, a, b, bias)

    def conv(
        self,
        x: Tensor,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        channels_last: bool = False,
        activation: Unary | None = None,
        name: str | None = None,
    ) -> Tensor:
        """The weights are `[out, in / groups, *window]`, or `[out, *window, in / groups]`."""
        weights = self._operand(weights, x)
        size = fixed_shape(split_image(weights.type.shape, channels_last)[2])
        window = _window(size, stride, padding, dilation)
        op = Conv(window, groups, channels_last, bias=bias is not None, activation=activation)
        return self._layer(op, name, x, weights, bias)

    def pool(
        self,
        x: Tensor,
        reduction: Literal["max", "average"],
        size: int,
        *,
        stride: int | None = None,
        padding: int = 0,
        channels_last: bool = False,
        name: str | None = None,
    ) -> Tensor:
        sizes = (as_int("size", size),) * (as_tensor(x).type.rank - 2)
        window = _window(sizes, size if stride is None else stride, padding, 1)
        return self._layer(Pool(reduction, window, channels_last), name, x)

    def mean(
        self, x: Tensor, axes: Sequence[int], *, keep_dims: bool = False, name: str | None = None
    ) -> Tensor:
        return self._layer(Reduce("mean", tuple(sorted(_axes(x, axes))), keep_dims), name, x)

    def reshape(self, x: Tensor, shape: Sequence[Dim], *, name: str | None = None) -> Tensor:
        """One dimension may be -1, for whatever is left."""
        shape = as_shape("the shape", shape)
        known = product(dim for dim in shape if dim != -1)
        dims = tuple(as_tensor(x).type.size // known if dim == -1 else dim for dim in shape)
        return self._layer(Reshape(dims), name, x)

    def transpose(self, x: Tensor, axes: Sequence[int], *, name: str | None = None) -> Tensor:
        return self._layer(Transpose(_axes(x, axes)), name, x)

    def slice(
        self, x: Tensor, axis: int, start: Dim, stop: Dim, *, name: str | None = None
    ) -> Tensor:
        axis, start, stop = _axis(x, axis), as_dim("start", start), as_dim("stop", stop)
        require_axes([axis], x.type.rank)
        return self._layer(Slice.along(x.type.shape, axis, start, stop), name, x)

    def split(self, x: Tensor, sizes: Sequence[Dim], axis: int = 0) -> tuple[Tensor, ...]:
        return self.apply_many(Split(_axis(x, axis), as_shape("sizes", sizes)), x)

    def concat(self, parts: Sequence[Tensor], axis: int = 0, *, name: str | None = None) -> Tensor:
        parts = as_tensors("parts", parts)
        return self.apply(Concat(_axis(parts[0], axis) if parts else 0), *parts, name=name)

    def _accepted(self, op: Op) -> Op:
        return as_op(op)

    def _layer(self, op: Op, name: str | None, first: Tensor, *others: Operand | None) -> Tensor:
        operands = [self._operand(other, first) for other in others if other is not None]
        return self.apply(op, first, *operands, name=name)

    def _operand(self, value: Operand, like: Tensor) -> Tensor:
        dtype = as_tensor(like).type.dtype
        return value if isinstance(value, Tensor) else self.constant(value, dtype)


def _axis(tensor: Tensor, axis: int) -> int:
    rank, axis = as_tensor(tensor).type.rank, as_int("the axis", axis)
    return axis + rank if axis < 0 else axis


def _axes(tensor: Tensor, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(_axis(tensor, axis) for axis in as_ints("the axes", axes))


def _window(size: tuple[int, ...], stride: int, padding: int, dilation: int) -> Window:
    moves = as_int("stride", stride), as_int("padding", padding), as_int("dilation", dilation)
    return Window.of(size, *moves)
