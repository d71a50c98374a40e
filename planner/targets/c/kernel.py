"""What ties a node to the C library: a contract for the planner, and the calls that run it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from ir.cases import largest
from ir.dims import Dim, Symbol
from ir.dtypes import DType
from ir.errors import UnsupportedError
from ir.graph import Node, Tensor
from ir.op import Op
from passes.target import Contract
from planner.targets.c.operands import Operand
from planner.targets.shared.cpus import Cpu
from planner.targets.shared.fixed_point.scaling import Multiplier, Rescale, supported
from planner.targets.shared.registry import Numbers, Registry

Value: TypeAlias = "int | float | str | Sequence[Value] | Mapping[str, Value]"
"""A C initialiser: a number, an enumerator's name, an array or a struct."""

Fields: TypeAlias = Mapping[str, Value]

LARGEST_INT = (1 << 31) - 1
"""The kernels count in 32 bits."""

ELEMENTS = (
    DType.BOOL,
    DType.INT8,
    DType.UINT8,
    DType.INT16,
    DType.UINT16,
    DType.INT32,
    DType.UINT32,
    DType.INT64,
    DType.FLOAT32,
)
"""What the kernels can compute with, as `enum element` lists them."""


class Call(NamedTuple):
    kernel: str
    """The stem of its files in the library."""
    fields: Fields
    """Its descriptor. Fields that are left out are zero."""
    tensors: Sequence[Operand | None]


class Label:
    """A place in a table of calls."""


class Jump(NamedTuple):
    to: Label
    unless: Operand | None = None
    """One bool."""
    when: Dim | None = None
    """In place of `unless`: it jumps only if this is above zero."""


class Assign(NamedTuple):
    """Sets one of a run's variables, such as a loop's counter."""

    variable: Symbol
    value: Dim


class Due(NamedTuple):
    """Goes on only in a loop's trips `delay + piece * every`, for the pieces `[first, stop)`."""

    variables: tuple[Symbol, Symbol, Symbol]
    """The trip, and two that it sets: the piece, and how many follow it."""
    delay: int
    every: int
    first: int
    stop: int
    otherwise: Label


class Watch(NamedTuple):
    """Shows a checked run that one of a loop's calls has computed a piece. Exports leave it out."""

    call: int
    piece: Symbol


class Stage(NamedTuple):
    """What runs one step of a plan, or resets one state."""

    label: str
    calls: "Sequence[Entry]"


Entry: TypeAlias = Call | Jump | Assign | Due | Watch | Label | Stage

Body: TypeAlias = Callable[[Sequence[Operand], Sequence[Operand]], Iterable[Stage]]
"""A sub-graph's stages, for these dense inputs and outputs."""


class Bound(NamedTuple):
    """Where the plan has put one node's tensors."""

    operands: Sequence[Operand]
    results: Sequence[Operand]
    scratch: Operand | None = None
    """Flat bytes."""
    bodies: Sequence[Body] = ()

    def whole(self, index: int | None) -> Operand | None:
        """An optional operand, made dense if it is a constant."""
        return None if index is None else self.operands[index].whole()


@dataclass(frozen=True)
class Kernel:
    contract: Contract
    calls: Callable[[Bound], Iterable[Entry]]
    """Never asked when all the results are empty."""

    def entries(self, bound: Bound) -> list[Entry]:
        # The verifier bounds a scratch from below only by what the contract asks for.
        needs = (self.contract.scratch_bytes, self.contract.wanted_scratch_bytes)
        return list(self.calls(bound if any(map(largest, needs)) else bound._replace(scratch=None)))


Entries: TypeAlias = Callable[[Node, Bound], list[Entry]]
"""What runs a node whose tensors are there."""

Factory: TypeAlias = Callable[[Node], Kernel]
"""It raises `UnsupportedError` with the reason. Planning calls it often: keep it cheap."""

CpuFactory: TypeAlias = Callable[[Node, Cpu | None], Kernel]
"""With no CPU, the kernel must suit any processor."""

_REGISTRY = Registry[Callable[[Cpu | None], Kernel]](f"{__package__}.kernels", "C kernel")


def cpu_kernel(*ops: type[Op], numbers: Numbers = "plain") -> Callable[[CpuFactory], CpuFactory]:
    """Decorates a factory whose contract, packing or calls depend on the CPU."""

    def add(factory: CpuFactory) -> CpuFactory:
        _REGISTRY.register(*ops, numbers=numbers)(lambda node: partial(factory, node))
        return factory

    return add


def kernel(*ops: type[Op], numbers: Numbers = "plain") -> Callable[[Factory], Factory]:
    """Decorates a factory that is the same for every CPU."""

    def add(factory: Factory) -> Factory:
        cpu_kernel(*ops, numbers=numbers)(lambda node, _: factory(node))
        return factory

    return add


def kernel_for(node: Node, cpu: Cpu | None = None) -> Kernel:
    for kind in (*node.operand_types, *node.result_types):
        if kind.dtype.is_packed or kind.dtype.is_object or kind.itemsize > 8:
            raise UnsupportedError(f"no C kernel for {kind.dtype} tensors")
        supported(kind.nbytes <= LARGEST_INT, "the C kernels take tensors of under 2 GiB")
    return _REGISTRY.kernel_for(node)(cpu)


def require_dtypes(tensors: Iterable[Tensor], *dtypes: DType) -> None:
    for tensor in tensors:
        if tensor.type.dtype not in dtypes:
            raise UnsupportedError(f"no C kernel for {tensor.type.dtype} tensors")


def element(dtype: DType) -> str:
    return f"ELEMENT_{dtype.name}"


def multiplier_fields(multiplier: Multiplier) -> Fields:
    return {"value": multiplier.value, "shift": multiplier.shift}


def rescale_fields(rescale: Rescale) -> Fields:
    """For `struct rescale`, which has room for the first multiplier."""
    return {
        "multiplier": multiplier_fields(rescale.multipliers[0]),
        "zero_point": rescale.zero_point,
        "low": rescale.low,
        "high": rescale.high,
        "is_wide": rescale.wide,
        "in_floats": rescale.in_floats,
    }
