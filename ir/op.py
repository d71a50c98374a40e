"""What every operator is: frozen, typed data that holds only what is true on every target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from ir.cuts import Cut
from ir.dims import Shape, Symbol, upper
from ir.errors import GraphError
from ir.fields import VARIANTS, conform
from ir.layout import Layout
from ir.types import TensorType

Types = tuple[TensorType, ...]
_T = TypeVar("_T")

OPS: dict[str, type["Op"]] = {}
"""Every operator class, by the name that the text form gives it."""


class SumStep(NamedTuple):
    """One step of a sum taken in pieces: an operator, and which of the node's operands it reads."""

    op: "Op"
    operands: tuple[int, ...]


class Permuted(NamedTuple):
    """An operator for tensors whose axes are in another order."""

    op: "Op"
    operands: tuple[bool, ...]
    """Which of them are in that order. The others stay as they were."""
    results: bool = True
    """Whether they are, too."""


@dataclass(frozen=True)
class Op:
    """Subclass this as a frozen dataclass.

    Fields are typed with ints, floats, bools, strings, literals, `Dim`, `DType`, `TensorType`,
    `Graph`, other frozen dataclasses, and tuples and unions of those; each is converted to its
    annotation when the operator is made, or refused. Axes are never negative. No operand is ever
    absent: an operator with optional operands has fields that say which it was given.
    """

    has_effects: ClassVar[bool] = False
    """The node matters even when nothing reads its results: it is never removed or folded."""

    def __init_subclass__(cls, abstract: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not abstract:
            OPS[cls.__name__] = cls

    def __post_init__(self) -> None:
        conform(self)

    @property
    def kind(self) -> str:
        """The operator's name, for people."""
        return type(self).__name__

    def infer(self, operands: Types) -> Types:
        """The results' types, or a `GraphError` if the operands or the fields are invalid.

        Kernels rely on it for every size that they assume. A node's results may have another
        quantisation than this gives, but no other dtype or shape.
        """
        raise NotImplementedError

    def measured_dims(self) -> tuple[Symbol, ...]:
        """The bounded dimensions whose values this operator finds from its operands' data."""
        return ()

    def own_dims(self) -> tuple[Symbol, ...]:
        """The bounded dimensions that it sets itself, for its sub-graphs."""
        return ()

    def multiply_accumulates(self, operands: Types, results: Types) -> int:
        return 0

    # What follows lets passes rewrite a graph without knowing its operators.

    def permuted(self, operands: Types, order: tuple[int, ...]) -> Permuted | None:
        """The operator for images whose axis `i` is what was their axis `order[i]`."""
        return None

    def is_idle(self, operands: Types) -> bool:
        """Whether its only result is just its only operand."""
        return False

    def composed(self, earlier: "Op") -> "Op | None":
        """One operator that does `earlier` and then this one, whose only operand that gives."""
        return None

    # What follows lets an operator with one result and fixed shapes run in pieces.

    def cut(self, operands: Types, result: TensorType, axis: int) -> Cut | None:
        """What a range of the result's `axis` reads. None if it can't be computed alone."""
        return None

    def piece(self, operands: Types, result: TensorType, axis: int, start: int, stop: int) -> "Op":
        """The operator that computes that range from just what `cut` says it reads."""
        return self

    def sums(self, operands: Types) -> tuple[Cut, ...]:
        """The axes that it sums over and can take a range at a time."""
        return ()

    def partial(self, operands: Types, first: bool, last: bool) -> SumStep:
        """Adds one range to the totals, which it takes as a last operand unless it is first."""
        raise NotImplementedError

    def finish(self, operands: Types, result: TensorType) -> SumStep | None:
        """Makes the result from the totals, its first operand. None if they are the result."""
        return None


VARIANTS[Op] = OPS


@dataclass(frozen=True)
class ViewOp(Op, abstract=True):
    """Each result is its only operand's elements, picked through an affine index map."""

    def result_layouts(self, operand: TensorType, layout: Layout) -> tuple[Layout, ...] | None:
        """Where the results' elements are if the operand's are at `layout`, in bytes.

        None if no strides describe that, which is never so for a dense operand.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class JoinOp(Op, abstract=True):
    """The result is made of its operands, each of which fills one part of it."""

    def operand_layouts(self, operands: Types, layout: Layout) -> tuple[Layout, ...]:
        """Where each operand's part is if the result is at `layout`, in bytes."""
        raise NotImplementedError


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise GraphError(problem)


def require_count(operands: Types, count: int) -> None:
    if len(operands) != count:
        raise GraphError(f"it takes {count} operand(s), but was given {len(operands)}")


def require_axes(axes: Sequence[int], rank: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
        raise GraphError(f"axes {list(axes)} must be distinct, and from 0 to {rank - 1}")


def require_same_dtype(operands: Types) -> None:
    if any(operand.dtype is not operands[0].dtype for operand in operands):
        raise GraphError("its operands must have one dtype; cast them first")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's broadcasting. Bounded dimensions match only if they are always equal."""
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        sizes = set(dims) - {1}
        if len(sizes) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise GraphError(f"the shapes {listed} don't broadcast")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


def element_count(tensor: TensorType) -> int:
    return upper(tensor.size)


def in_order(values: Sequence[_T], order: tuple[int, ...]) -> tuple[_T, ...]:
    """From a value for each axis, those of the permuted axes."""
    return tuple(values[axis] for axis in order)
