"""A tensor's type: dtype, shape and quantisation. Nothing about where it lives."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ir.cases import Size
from ir.dims import Dim, Expr, Shape, Values, ceildiv, fixed_shape, product, substitute, upper
from ir.dtypes import DType
from ir.errors import GraphError
from ir.limits import MAX_RANK, MAX_TENSOR_BYTES, check_limit

_VARYING = (Expr, Size)


@dataclass(frozen=True, slots=True)
class Quantisation:
    """`real = scale * (stored - zero_point)`: one pair in all, or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "scales", tuple(map(float, self.scales)))
            object.__setattr__(self, "zero_points", tuple(map(operator.index, self.zero_points)))
        except (TypeError, ValueError):
            raise GraphError(
                "a quantisation takes a list of scales and a list of whole zero points, "
                "as in Quantisation([0.5], [0])"
            ) from None
        if not self.scales or len(self.scales) != len(self.zero_points):
            raise GraphError("a quantisation needs as many zero points as scales, and at least one")

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape
    quantisation: Quantisation | None = None

    is_static: bool = field(init=False, compare=False, repr=False)
    nbytes: int = field(init=False, compare=False, repr=False)
    """The most bytes that the tensor can take, whatever its bounded dimensions are."""

    def __post_init__(self) -> None:
        check_limit("a tensor's rank", len(self.shape), MAX_RANK)
        # Products overflow if a dimension is a numpy integer.
        shape = tuple(dim if isinstance(dim, _VARYING) else int(dim) for dim in self.shape)
        largest = [upper(dim) for dim in shape]
        if any(dim < 0 for dim in largest):
            raise GraphError(f"the shape {list(shape)} has a negative dimension")
        span = upper(product(dim or 1 for dim in largest)) * self.dtype.bits // 8
        check_limit("a tensor's size in bytes", span, MAX_TENSOR_BYTES)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "is_static", not any(isinstance(dim, _VARYING) for dim in shape))
        object.__setattr__(self, "nbytes", (upper(product(largest)) * self.dtype.bits + 7) // 8)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        return fixed_shape(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element of `storage_shape`."""
        return self.dtype.storage.itemsize

    @property
    def storage_shape(self) -> Shape:
        """The shape of the array in memory: a packed tensor is a flat run of bytes."""
        return (ceildiv(self.size * self.dtype.bits, 8),) if self.dtype.is_packed else self.shape

    def with_shape(self, shape: Iterable[Dim]) -> "TensorType":
        shape = tuple(shape)
        return self if shape == self.shape else replace(self, shape=shape)

    def permuted(self, order: tuple[int, ...]) -> "TensorType":
        """With its axes in that order, after leading axes of one element, if it has too few."""
        added, quantisation = len(order) - self.rank, self.quantisation
        if quantisation and quantisation.axis is not None:
            quantisation = replace(quantisation, axis=order.index(quantisation.axis + added))
        shape = (1,) * added + self.shape
        return TensorType(self.dtype, tuple(shape[axis] for axis in order), quantisation)

    def with_dtype(self, dtype: DType) -> "TensorType":
        return TensorType(dtype, self.shape)

    def substitute(self, values: Values) -> "TensorType":
        if self.is_static:
            return self
        return self.with_shape(substitute(dim, values) for dim in self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"
