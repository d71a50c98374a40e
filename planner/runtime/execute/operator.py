"""An operator that is bound to its tensors once, and then only computes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ir.dtypes import Array, DType
from ir.errors import BindingError, OperandCountError, OperandTypeError, StorageError
from ir.types import TensorType
from planner.runtime.memory.allocator import TensorAllocator
from planner.runtime.memory.arrays import address_of, whole_numbers
from planner.runtime.memory.region import Region, Storage
from planner.runtime.memory.statistics import Statistics
from planner.targets.numpy.kernel import Kernel, Thunk

Tensors = Mapping[str, TensorAllocator] | Sequence[TensorAllocator]
Found = TypeVar("Found")

_NO_SCRATCH = Region.allocate(0).typed("uint8", 0)


class KernelContext:
    """What a kernel is given: its arrays by name, its scratch and its attributes."""

    def __init__(
        self,
        operator: "Operator",
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        scratch: Array,
    ) -> None:
        self.inputs = dict(zip(operator.inputs, map(_read_only, inputs), strict=True))
        # Replacing an entry would leave the real output unwritten.
        self.outputs = MappingProxyType(dict(zip(operator.outputs, outputs, strict=False)))
        """Empty for an operator that allocates its outputs."""
        self.scratch = scratch
        self.attributes = operator.attributes
        self._arrays = self.outputs | self.inputs
        self._name = operator.name
        self._adopters = operator._outputs if operator.allocates else {}
        self._statistics = operator._statistics

    def __getitem__(self, name: str) -> Array:
        """An input, which is read-only, or an output."""
        return self._find(name, self._arrays, "tensor")

    def readable_block(self, name: str, start: int, count: int) -> Array:
        """Up to `count` of a tensor's elements, from flat index `start` to its end at most."""
        return _read_only(self._block(name, self[name], start, count))

    def writable_block(self, name: str, start: int, count: int) -> Array:
        """The same for an output, to write into."""
        return self._block(name, self._find(name, self.outputs, "output"), start, count)

    def adopt(
        self, name: str, region: Region, dtype: DType | DTypeLike, shape: Sequence[int]
    ) -> None:
        """Hand over an output that the kernel allocated. If it is refused, it is released."""
        if not isinstance(region, Region) or region.kind is not Storage.ADOPTED:
            raise StorageError(f"{self._name} gave {region!r} for {name}. Use Region.adopt.")
        for other, tensor in self._adopters.items():
            if tensor.region and region.nbytes and tensor.region.address == region.address:
                region._disown(tensor.region)
                raise StorageError(
                    f"{self._name} gave one buffer for both {other} and {name}. "
                    "Allocate one for each output."
                )
        try:
            tensor = self._find(name, self._adopters, "allocated output")
            self._check_adopted(name, tensor.type, region, DType.of(dtype), shape)
            tensor.root.import_memory(region)
        except BaseException:
            region.release()
            raise
        region._count_in(self._statistics)

    def _check_adopted(
        self, name: str, expected: TensorType, region: Region, dtype: DType, shape: Sequence[int]
    ) -> None:
        shape = whole_numbers(shape, f"the shape of {name}")
        if (dtype, shape, region.nbytes) != (expected.dtype, expected.shape, expected.nbytes):
            raise OperandTypeError(
                f"{self._name} gave {dtype}{list(shape)} in {region.nbytes:,} bytes for {name}, "
                f"which is declared {expected} in {expected.nbytes:,}. Make them agree."
            )
        array = region.typed(dtype, shape)
        for other, lent in (*self.inputs.items(), ("its scratch", self.scratch)):
            if np.may_share_memory(array, lent):
                raise StorageError(
                    f"{self._name} gave the memory of {other} for {name}, and later steps may "
                    "reuse that. Allocate a new buffer."
                )

    def _check_returned(self, value: object) -> None:
        """A kernel that returns its result has left its output as it found it."""
        first = value[0] if isinstance(value, tuple | list) and value else value
        if not (isinstance(first, np.ndarray | np.generic) and first.size and self.outputs):
            return
        if not any(np.may_share_memory(first, each) for each in self.outputs.values()):
            raise BindingError(
                f"{self._name} returned an array, which nothing reads. Write into its output, "
                f"as in op[{next(iter(self.outputs))!r}][...] = result."
            )

    def _find(self, name: str, among: Mapping[str, Found], role: str) -> Found:
        if name not in among:
            known = ", ".join(among) or "none"
            raise BindingError(f"{self._name} has no {role} named {name!r}. It has: {known}.")
        return among[name]

    def _block(self, name: str, array: Array, start: int, count: int) -> Array:
        start, count = whole_numbers((start, count), "the block's start and count")
        if not 0 <= start <= array.size or count < 0:
            raise BindingError(
                f"{self._name} asked for {count} elements of {name} from {start}, "
                f"but it has {array.size}. Start the block inside it."
            )
        if not array.flags.c_contiguous:
            raise BindingError(f"{name} is not dense, so it has no blocks. Index it instead.")
        return array.reshape(-1)[start : start + count]


class Operator:
    """A kernel with named inputs and outputs. `bind` checks them, and `eval` only computes."""

    def __init__(
        self,
        name: str,
        inputs: Mapping[str, TensorType],
        outputs: Mapping[str, TensorType],
        kernel: Callable[[KernelContext], object] | Kernel,
        *,
        scratch_bytes: int = 0,
        attributes: Mapping[str, Any] | None = None,
        allocates: bool = False,
        statistics: Statistics | None = None,
    ) -> None:
        """With `allocates`, the kernel hands each output over with `KernelContext.adopt`."""
        if not isinstance(inputs, Mapping) or not isinstance(outputs, Mapping):
            raise OperandTypeError(f"{name}'s tensors need names. Give dicts from name to type.")
        for role, declared in (*inputs.items(), *outputs.items()):
            if not isinstance(declared, TensorType):
                raise OperandTypeError(
                    f"{name} declares {role} as {declared!r}. Give a TensorType."
                )
        self.name = name
        self.inputs, self.outputs = inputs, outputs
        self.scratch_bytes = scratch_bytes
        self.attributes = attributes or {}
        self.allocates = allocates
        self._kernel = kernel
        self._statistics = statistics
        self._inputs: dict[str, TensorAllocator] = {}
        self._outputs: dict[str, TensorAllocator] = {}
        self._scratch: TensorAllocator | None = None
        self._is_bound = False
        self._call: Thunk | None = None
        self._versions: tuple[tuple[TensorAllocator | Region, int], ...] = ()
        """What the call's arrays were made from, as it was then."""

    def bind(
        self, inputs: Tensors, outputs: Tensors, scratch: TensorAllocator | None = None
    ) -> None:
        """Give the tensors, by name or in order. They may get their memory later, or move."""
        checked_inputs = self._checked("input", self.inputs, inputs)
        checked_outputs = self._checked("output", self.outputs, outputs)
        if not isinstance(scratch, TensorAllocator | None):
            raise OperandTypeError(f"{self.name}'s scratch has no type. Bind a TensorAllocator.")
        given = 0 if scratch is None else scratch.type.nbytes
        if given < self.scratch_bytes:
            raise OperandTypeError(
                f"{self.name} needs {self.scratch_bytes:,} bytes of scratch, "
                f"but was given {given:,}. Bind a larger one."
            )
        self._inputs, self._outputs, self._scratch = checked_inputs, checked_outputs, scratch
        self._is_bound = True
        self._forget()
        self._prepare_if_ready()

    def eval(self) -> None:
        for source, version in self._versions:
            if source._version != version:
                self._forget()
                break
        (self._call or self._prepare())()

    def _forget(self) -> None:
        """Drop the arrays, whose memory may be gone. The next `eval` makes them again."""
        self._call, self._versions = None, ()

    def _prepare_if_ready(self) -> None:
        if self._call is None and all(tensor.is_bound for tensor in self._needed()):
            self._prepare()

    def _needed(self) -> list[TensorAllocator]:
        outputs = () if self.allocates else self._outputs.values()
        return [*self._inputs.values(), *outputs, *([self._scratch] if self._scratch else [])]

    def _prepare(self) -> Thunk:
        if not self._is_bound:
            raise BindingError(f"{self.name} has no tensors yet. Call bind() before eval().")
        inputs = [tensor.array for tensor in self._inputs.values()]
        outputs = [] if self.allocates else [self._output(t) for t in self._outputs.values()]
        scratch = _NO_SCRATCH
        if self._scratch is not None:
            scratch = self._output(self._scratch).reshape(-1, copy=False).view(np.uint8)
        if isinstance(self._kernel, Kernel):
            self._require_aligned(self._kernel.contract.alignment)
            call = self._kernel.bind(inputs, outputs, scratch)
        else:
            inputs = list(map(_dense_if_constant, self._inputs.values(), inputs))
            call = partial(
                _users_kernel, self._kernel, KernelContext(self, inputs, outputs, scratch)
            )
        if self.allocates:
            call = partial(_allocating, self.name, call, self._outputs)
        sources: dict[int, TensorAllocator | Region] = {}
        for tensor in self._needed():
            assert tensor.region is not None
            for source in (tensor.root, tensor.region, tensor.region._whole):
                sources[id(source)] = source
        self._versions = tuple((source, source._version) for source in sources.values())
        self._call = call
        return call

    def _output(self, tensor: TensorAllocator) -> Array:
        array = tensor.array
        if not array.flags.writeable:
            raise StorageError(f"{self.name} writes {tensor.name}, which is read-only. Rebind it.")
        return array

    def _require_aligned(self, alignment: int) -> None:
        for tensor in self._needed() if alignment > 1 else ():
            array = tensor.array
            if array.size and not _is_constant(tensor) and address_of(array) % alignment:
                raise StorageError(f"{self.name} needs {tensor.name} aligned to {alignment} bytes.")

    def _checked(
        self, role: str, declared: Mapping[str, TensorType], given: Tensors
    ) -> dict[str, TensorAllocator]:
        if not isinstance(given, Mapping | Sequence):
            raise OperandCountError(f"{self.name} takes its {role}s as a list or a dict. Give one.")
        if len(given) != len(declared) or (isinstance(given, Mapping) and set(given) ^ {*declared}):
            found = ", ".join(given) if isinstance(given, Mapping) else len(given)
            raise OperandCountError(
                f"{self.name} takes {len(declared)} {role}(s) ({', '.join(declared)}), "
                f"but was given {found}. Bind one tensor to each."
            )
        ordered = [given[name] for name in declared] if isinstance(given, Mapping) else given
        tensors = dict(zip(declared, ordered, strict=True))
        for name, tensor in tensors.items():
            expected = declared[name]
            actual = tensor.type if isinstance(tensor, TensorAllocator) else None
            if actual is None or (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                raise OperandTypeError(
                    f"{self.name}'s {role} {name} is declared {expected}, but was given "
                    f"{actual or type(tensor).__name__}. Bind a TensorAllocator of that type."
                )
        return tensors


def _is_constant(tensor: TensorAllocator) -> bool:
    return tensor.region is not None and tensor.region.kind is Storage.CONSTANT


def _dense_if_constant(tensor: TensorAllocator, array: Array) -> Array:
    """A folded constant may have any strides, and a user's kernel may pass its address to C."""
    return np.require(array, requirements=["C", "A"]) if _is_constant(tensor) else array


def _users_kernel(kernel: Callable[[KernelContext], object], context: KernelContext) -> None:
    try:
        returned = kernel(context)
    except Exception as error:
        error.add_note(f"It was raised by the kernel of {context._name}.")
        raise
    context._check_returned(returned)


def _allocating(name: str, call: Thunk, outputs: Mapping[str, TensorAllocator]) -> None:
    """Run a kernel that allocates. It delivers every output, or none is left allocated."""
    for tensor in outputs.values():
        tensor.root.free()
    try:
        call()
        if missing := [output for output, tensor in outputs.items() if not tensor.is_bound]:
            raise OperandCountError(
                f"{name} gave no buffer for {', '.join(missing)}. Call adopt() for each output."
            )
    except BaseException:
        for tensor in outputs.values():
            tensor.root.free()
        raise


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
