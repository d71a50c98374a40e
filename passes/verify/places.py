"""Where a tensor's elements really are, and the checks that need nothing but that."""

from functools import lru_cache
from typing import NamedTuple

from ir.dims import Shape, fixed, fixed_shape
from ir.graph import Tensor
from ir.layout import Layout, is_dense, same_strides
from ir.types import TensorType
from passes.plan import MemoryPlan, Role
from passes.target import Accepts
from passes.verify.ledger import Footprint

AddressSpace = tuple[Role, int]
ARENA: AddressSpace = (Role.ARENA, 0)
_LARGEST_AMOUNT = 1 << 62


class Fault(Exception):
    """What is wrong, as the rest of a sentence that the replay begins with the step."""


class Place(NamedTuple):
    """Elements at absolute addresses in one memory."""

    name: str
    memory: AddressSpace
    type: TensorType
    layout: Layout
    footprint: Footprint
    is_dense: bool

    @staticmethod
    def at(name: str, memory: AddressSpace, tensor: TensorType, layout: Layout) -> "Place":
        footprint, dense = _pattern(tensor.storage_shape, layout.strides, tensor.itemsize)
        return Place(name, memory, tensor, layout, footprint.moved(fixed(layout.offset)), dense)

    @property
    def role(self) -> Role:
        return self.memory[0]

    def is_same_as(self, other: "Place") -> bool:
        """Whether element `i` of one is the very bytes of element `i` of the other."""
        if (self.type.size, self.type.dtype.bits) != (other.type.size, other.type.dtype.bits):
            return False
        if not self.type.nbytes:
            return True
        if (self.memory, self.layout.offset) != (other.memory, other.layout.offset):
            return False
        if self.type.storage_shape == other.type.storage_shape:
            return same_strides(self.type.storage_shape, self.layout.strides, other.layout.strides)
        return self.is_dense and other.is_dense

    def require_strides(self, accepts: Accepts, verb: str) -> None:
        if self.is_dense:
            return
        strides = self.layout.strides
        if not accepts(self.type.shape, tuple(stride // self.type.itemsize for stride in strides)):
            raise Fault(f"can't {verb} {self.name} with byte strides {list(strides)}")

    def require_one_to_one(self) -> None:
        if not self.footprint.is_one_to_one:
            raise Fault(f"writes {self.name}, whose elements overlap each other")

    def require_home(self, memory: AddressSpace) -> None:
        is_at_start = memory[0] is Role.STATE or self.layout.offset == 0
        if self.memory != memory or not self.is_dense or not is_at_start:
            raise Fault(f"doesn't find {self.name} whole in its {memory[0]} memory")


def locate(plan: MemoryPlan, tensor: Tensor) -> Place:
    """Where the plan puts the tensor, if that is inside its buffer and suits its dtype."""
    view, kind, name = plan.views[tensor.name], tensor.type, tensor.name
    buffer = plan.buffers[view.buffer]
    memory, base, room = _memory_of(plan, name)
    layout = Layout(base + view.byte_offset, view.byte_strides)
    place = Place.at(name, memory, kind, layout)
    start, stop = place.footprint.start - base, place.footprint.stop - base
    if start < stop and not 0 <= start <= stop <= room:
        raise Fault(f"has {name} at bytes [{start}:{stop}] of a buffer of {room}")
    itemsize = kind.itemsize
    for amount in (layout.offset, *layout.strides):
        if amount % itemsize:
            raise Fault(f"has the elements of {name} misaligned")
        # An axis of one element or none reaches no byte, but its stride is still handed on.
        if abs(fixed(amount)) > _LARGEST_AMOUNT:
            raise Fault(f"has {name} at an offset or a stride that no address can hold")
    is_on_heap = buffer.role is Role.HEAP
    if kind.dtype.is_object and not is_on_heap:
        raise Fault(f"has the objects of {name} in raw bytes")
    if (is_on_heap or kind.dtype.is_packed) and not place.is_dense:
        raise Fault(f"has {name} strided, which it can't be")
    if is_on_heap and (layout.offset != 0 or buffer.name != name):
        raise Fault(f"has {name} in heap memory that is not its own")
    return place


def _memory_of(plan: MemoryPlan, name: str) -> tuple[AddressSpace, int, int]:
    """The memory that holds a tensor's buffer, where in it that starts, and its true size."""
    view = plan.views[name]
    buffer = plan.buffers[view.buffer]
    if buffer.role in (Role.ARENA, Role.STATE):
        return (buffer.role, 0), buffer.offset, buffer.nbytes
    if buffer.role is Role.HEAP:
        return (buffer.role, view.buffer), 0, buffer.nbytes
    owners = plan.graph.inputs if buffer.role is Role.INPUT else plan.graph.outputs
    owner = owners[buffer.offset]
    if plan.views.get(owner.name, view).buffer != view.buffer:
        raise Fault(f"has {name} in the caller's memory for another tensor")
    room = owner.type.nbytes if owner.type.nbytes <= buffer.nbytes else buffer.nbytes
    return (buffer.role, buffer.offset), 0, room


@lru_cache(maxsize=4096)
def _pattern(shape: Shape, strides: Shape, itemsize: int) -> tuple[Footprint, bool]:
    """The footprint at offset 0, and whether it is dense. A graph has few distinct ones."""
    footprint = Footprint.of(0, fixed_shape(shape), fixed_shape(strides), itemsize)
    return footprint, is_dense(shape, strides, itemsize)
